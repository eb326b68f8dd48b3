package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/settings"
)

// normalize checks the command line and rewrites each flag as --name=value. The
// flag package alone would take the "false" of "--flag false" for an argument,
// a forgotten value's neighbour for the value, and suggest nothing. Arguments
// become the command's argumentFlag.
func normalize(app *cli.App, args []string) ([]string, error) {
	command, depth, err := findCommand(app, args)
	if command == nil {
		return args, err
	}

	positional := argumentFlag(command)
	normal, flagsEnded := slices.Clone(args[:depth]), false
	// last has the latest value of each flag.
	last := map[*settingFlag]string{}
	for rest := args[depth:]; len(rest) > 0; {
		arg := rest[0]
		rest = rest[1:]
		if arg == "--" && !flagsEnded {
			flagsEnded = true
			continue
		}
		if flagsEnded || arg == "-" || !strings.HasPrefix(arg, "-") {
			if positional == nil {
				return nil, stray(arg, normal, depth)
			}
			if _, twice := last[positional]; twice && !positional.setting.Repeats() {
				return nil, fmt.Errorf("unexpected argument %q; %s takes one %s, as in: %s",
					arg, strings.Join(args[1:depth], " "), positional.setting.Tag.Get("kind"), command.UsageText)
			}
			normal, last[positional] = append(normal, "--"+positional.Names()[0]+"="+arg), arg
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if name == "help" || name == "h" {
			return append(normal[:depth], "--help"), nil
		}
		flag := flagNamed(command, name)
		if flag == nil {
			return nil, settings.Unknown("flag", "--"+name, flagNames(command))
		}
		boolean := !flag.TakesValue()
		switch {
		case joined:
		case boolean && positional != nil && name != "stdin" && len(rest) > 0 && !settings.IsBool(rest[0]):
			value = "true"
		case len(rest) > 0 && !strings.HasPrefix(rest[0], "--") && (!boolean || !strings.HasPrefix(rest[0], "-")):
			value, rest = rest[0], rest[1:]
		case boolean:
			value = "true"
		default:
			return nil, fmt.Errorf("--%s needs a value", name)
		}
		// The last of a repeated flag wins, which would pass over a rule file.
		if before, twice := last[flag]; twice && !flag.setting.Repeats() && (flag == positional || strings.HasPrefix(name, "rules")) {
			return nil, fmt.Errorf("--%s is given twice, as %q and %q; it takes one file", name, before, value)
		}
		normal, last[flag] = append(normal, "--"+flag.Names()[0]+"="+value), value
	}
	return normal, nil
}

// flagNames lists the names that a command's help shows, with their dashes.
func flagNames(command *cli.Command) []string {
	names := []string{"--help"}
	for _, flag := range command.VisibleFlags() {
		names = append(names, "--"+flag.Names()[0])
	}
	return names
}

// findCommand follows the first arguments down to a command that takes flags,
// which start at depth. It finds none when they ask for help or the version.
func findCommand(app *cli.App, args []string) (_ *cli.Command, depth int, _ error) {
	commands, valid := app.Commands, []string{"help", "--help", "--version"}
	for depth = 1; depth < len(args); depth++ {
		name := args[depth]
		if slices.Contains(valid, name) || name == "-h" || name == "-v" && depth == 1 {
			return nil, 0, nil
		}
		for _, c := range commands {
			valid = append(valid, c.Name)
		}
		i := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.Name == name })
		switch {
		case i < 0:
			return nil, 0, settings.Unknown("command", name, valid)
		case len(commands[i].Subcommands) == 0:
			return commands[i], depth + 1, nil
		}
		commands, valid = commands[i].Subcommands, []string{"--help"}
	}
	if depth > 1 {
		missing := "a command"
		if args[1] == "stream" {
			missing = "a transport"
		}
		return nil, 0, fmt.Errorf("%s needs %s, as in: sluice %[1]s %[3]s", args[1], missing, commands[0].Name)
	}
	return nil, 0, nil
}

// stray refuses an argument that follows no flag. One after a Kafka setting may
// be a password, and is not shown.
func stray(arg string, before []string, depth int) error {
	if flag, _, _ := strings.Cut(before[len(before)-1], "="); strings.HasSuffix(flag, "-conf") {
		return fmt.Errorf("unexpected argument after %s; write each setting as %[1]s KEY=VALUE", flag)
	}
	return fmt.Errorf("unexpected argument %q; every value follows a flag (see sluice %s --help)", arg, strings.Join(before[1:depth], " "))
}
