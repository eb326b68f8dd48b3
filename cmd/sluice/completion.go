package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/settings"
)

// completeWord is the hidden command through which a shell asks what may come next.
// Its arguments are the words so far, of which the last is being typed. It prints
// a candidate a line, or else anyFile.
const (
	completeWord = "__complete"
	anyFile      = ":files\n"
)

var (
	shells       = []string{"bash", "zsh", "fish"}
	shellScripts = []string{`_sluice() {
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
`, `#compdef sluice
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
`, `function __sluice_complete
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
)

func completionCommand() *cli.Command {
	return plainCommand("completion", "print a script that completes commands in a shell", strings.Join(shells, "|"), func(shell string) error {
		if shell == "" {
			return errors.New("name the shell, as in: sluice completion bash")
		}
		i, err := settings.Choose("shell", shell, shells)
		if err == nil {
			_, err = fmt.Print(shellScripts[i])
		}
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
	switch valued := awaitsValue(command, before); {
	case valued != nil && filePlaceholder.MatchString(valued.GetUsage()):
		return anyFile
	case valued != nil:
		candidates = choicesOf(valued.GetUsage())
	case strings.HasPrefix(typed, "-"):
		candidates = []string{"--help"}
		for _, flag := range command.VisibleFlags() {
			candidates = append(candidates, "--"+flag.Names()[0])
		}
	case len(command.Subcommands) > 0:
		for _, sub := range command.VisibleCommands() {
			candidates = append(candidates, sub.Name)
		}
	case strings.Contains(command.ArgsUsage, "|"):
		candidates = strings.Split(command.ArgsUsage, "|")
	case positionalFlag(command) != argumentFlag && flagNamed(command, positionalFlag(command)) != nil:
		return anyFile
	}
	var lines strings.Builder
	for _, candidate := range candidates {
		if strings.HasPrefix(candidate, typed) {
			lines.WriteString(candidate + "\n")
		}
	}
	return lines.String()
}

func flagNamed(command *cli.Command, name string) cli.DocGenerationFlag {
	for _, flag := range command.Flags {
		if documented, ok := flag.(cli.DocGenerationFlag); ok && slices.Contains(flag.Names(), name) {
			return documented
		}
	}
	return nil
}

// awaitsValue returns the flag whose value comes after these words, if any.
func awaitsValue(command *cli.Command, words []string) cli.DocGenerationFlag {
	if len(words) > 0 {
		name, isFlag := strings.CutPrefix(words[len(words)-1], "-")
		if flag := flagNamed(command, strings.TrimPrefix(name, "-")); isFlag && flag != nil && flag.TakesValue() {
			return flag
		}
	}
	return nil
}

var (
	filePlaceholder = regexp.MustCompile("`(FILE|PATH|DIR)`")
	aside           = regexp.MustCompile(` \([^)]*\)`)
	// choiceList is how help lists a flag's values: "MODE ...: a, b or c".
	choiceList = regexp.MustCompile("(?:`[A-Z]+`[^:;]*: |^`[A-Z]+` )([^:;]+ or [^:;]+)")
	separator  = regexp.MustCompile(`,? or |, `)
	// choice is one of them, perhaps with what it is for.
	choice = regexp.MustCompile(`^([\w-]+)(?:$| for | to )`)
)

// choicesOf returns the values that a flag's help lists.
func choicesOf(help string) (choices []string) {
	if list := choiceList.FindStringSubmatch(aside.ReplaceAllString(help, "")); list != nil {
		for _, item := range separator.Split(list[1], -1) {
			if word := choice.FindStringSubmatch(item); word != nil {
				choices = append(choices, word[1])
			}
		}
	}
	return choices
}
