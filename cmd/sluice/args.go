package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/settings"
)

// normalize checks the command line and rewrites each flag as --name=value. The
// flag package alone would take the "false" of "--flag false" for an argument,
// a forgotten value's neighbour for the value, and suggest nothing. Arguments
// become the command's positionalFlag.
func normalize(app *cli.App, args []string) ([]string, error) {
	command, depth, err := findCommand(app, args)
	if command == nil {
		return args, err
	}

	flags, names := map[string]cli.Flag{}, []string{"--help"}
	for _, flag := range command.Flags {
		for _, name := range flag.Names() {
			flags[name] = flag
			if flag.(cli.VisibleFlag).IsVisible() {
				names = append(names, "--"+name)
			}
		}
	}
	positional := positionalFlag(command)
	normal, takesPaths, flagsEnded := slices.Clone(args[:depth]), flags[positional] != nil, false
	var bare string
	for rest := args[depth:]; len(rest) > 0; {
		arg := rest[0]
		rest = rest[1:]
		if arg == "--" && !flagsEnded {
			flagsEnded = true
			continue
		}
		if flagsEnded || arg == "-" || !strings.HasPrefix(arg, "-") {
			if !takesPaths {
				return nil, stray(arg, normal, depth)
			}
			normal, bare = append(normal, "--"+positional+"="+arg), arg
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if name == "help" || name == "h" {
			return append(normal[:depth], "--help"), nil
		}
		flag := flags[name]
		if flag == nil {
			return nil, settings.Unknown("flag", "--"+name, names)
		}
		_, boolean := flag.(*cli.BoolFlag)
		switch {
		case joined:
		case boolean && takesPaths && name != "stdin" && len(rest) > 0 && !isBool(rest[0]):
			value = "true"
		case len(rest) > 0 && !strings.HasPrefix(rest[0], "--") && (!boolean || !strings.HasPrefix(rest[0], "-")):
			value, rest = rest[0], rest[1:]
		case boolean:
			value = "true"
		default:
			return nil, fmt.Errorf("--%s needs a value", name)
		}
		if boolean {
			on, ok := parseBool(value)
			if !ok {
				return nil, fmt.Errorf("--%s takes true or false, not %q", name, value)
			}
			value = strconv.FormatBool(on)
		}
		normal = append(normal, "--"+flag.Names()[0]+"="+value)
	}
	// The last of a repeated flag wins, which would pass over rule files, or most of what a glob gave.
	for name, flag := range flags {
		values := valuesOf(normal, name)
		if _, single := flag.(*cli.StringFlag); !single || len(values) < 2 {
			continue
		}
		if name == positional && bare != "" {
			return nil, fmt.Errorf("unexpected argument %q; %s takes one file", bare, command.Name)
		}
		if strings.HasPrefix(name, "rules") {
			return nil, fmt.Errorf("--%s is given twice, as %q and %q; it takes one file", name, values[0], values[1])
		}
	}
	return normal, nil
}

// valuesOf returns what a flag is set to, each time that normalized arguments set it.
func valuesOf(args []string, name string) (values []string) {
	for _, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

// positionalFlag names the flag that a command's bare arguments stand for, if it has that flag.
func positionalFlag(command *cli.Command) string {
	switch {
	case flagNamed(command, argumentFlag) != nil:
		return argumentFlag
	case command.Name == "test" || command.Name == "validate":
		return "rules"
	}
	return "path"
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

func isBool(text string) bool {
	_, ok := parseBool(text)
	return ok
}
