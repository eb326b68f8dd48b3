package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// completeWord is the hidden command through which a shell asks what may come next.
// Its arguments are the words so far, of which the last is being typed. It prints
// a candidate a line, or else anyFile.
const (
	completeWord = "__complete"
	anyFile      = ":files\n"
)

var shellScripts = map[string]string{"bash": `_sluice() {
	local found word=${COMP_WORDS[COMP_CWORD]} before=("${COMP_WORDS[@]:1:COMP_CWORD-1}")
	# Bash makes a word of the = in --flag=value.
	if [[ $word == = ]]; then
		word=
	elif [[ ${COMP_WORDS[COMP_CWORD-1]} == = ]]; then
		before=("${COMP_WORDS[@]:1:COMP_CWORD-2}")
	fi
	found=$(command sluice __complete "${before[@]}" "$word" 2>/dev/null)
	if [[ $found == :files ]]; then
		compopt -o default 2>/dev/null
		COMPREPLY=()
	else
		COMPREPLY=($found)
	fi
}
complete -F _sluice sluice
`, "zsh": `#compdef sluice
_sluice() {
	local -a before=("${(@)words[2,CURRENT-1]}") found
	compset -P 1 '--*=' && before+=("${IPREFIX%=}")
	found=(${(f)"$(command sluice __complete "${(@)before}" "$PREFIX" 2>/dev/null)"})
	if [[ $found == :files ]]; then
		_files
	else
		compadd -a found
	fi
}
if [[ $funcstack[1] == _sluice ]]; then
	_sluice "$@"
else
	compdef _sluice sluice
fi
`, "fish": `function __sluice_complete
    set -l before (commandline -opc)
    set -e before[1]
    set -l word (commandline -ct)
    set -l flag ''
    if string match -qr -- '^--[^=]+=' "$word"
        set -l parts (string split -m1 = -- $word)
        set -a before $parts[1]
        set flag $parts[1]=
        set word $parts[2]
    end
    set -l found (command sluice __complete $before "$word" 2>/dev/null)
    if test "$found" = :files
        set found (__fish_complete_path "$word")
    end
    string join \n -- $flag$found
end
complete -c sluice -f -a '(__sluice_complete)'
`}

type completionOptions struct {
	Shell string `flag:"shell" is:"argument,hidden" kind:"shell" enum:"bash,zsh,fish"`
}

func completionCommand() *cli.Command {
	return plainCommand("completion", "print a script that completes commands in a shell", "bash|zsh|fish", func(_ *cli.Context, o completionOptions) error {
		if o.Shell == "" {
			return errors.New("name the shell, as in: sluice completion bash")
		}
		_, err := fmt.Print(shellScripts[o.Shell])
		return err
	})
}

// completions answers completeWord from the command tree.
func completions(app *cli.App, words []string) string {
	before, typed := words[:len(words)-1], words[len(words)-1]
	command := &cli.Command{Subcommands: app.Commands}
	for len(before) > 0 && len(command.Subcommands) > 0 {
		command = command.Command(before[0])
		if command == nil {
			return ""
		}
		before = before[1:]
	}
	var candidates []string
	valued := awaitsValue(command, before)
	switch {
	case valued != nil:
	case strings.HasPrefix(typed, "-"):
		candidates = flagNames(command)
	default:
		valued = argumentFlag(command)
		for _, sub := range command.VisibleCommands() {
			candidates = append(candidates, sub.Name)
		}
	}
	if valued != nil {
		if slices.Contains([]string{"FILE", "PATH", "DIR"}, valued.setting.Placeholder()) {
			return anyFile
		}
		candidates = valued.setting.Choices()
	}
	var lines strings.Builder
	for _, candidate := range candidates {
		if strings.HasPrefix(candidate, typed) {
			lines.WriteString(candidate + "\n")
		}
	}
	return lines.String()
}

// awaitsValue returns the flag whose value comes after these words, if any.
func awaitsValue(command *cli.Command, words []string) *settingFlag {
	if len(words) > 0 {
		name, isFlag := strings.CutPrefix(words[len(words)-1], "-")
		if flag := flagNamed(command, strings.TrimPrefix(name, "-")); isFlag && flag != nil && flag.TakesValue() {
			return flag
		}
	}
	return nil
}
