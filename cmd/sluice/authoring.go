package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/starter"
)

func validateCommand(screen *screen) *cli.Command {
	return command("validate", "check a rule file, and warn of rules that cannot match or win", "--rules FILE [--sample FILE] [options]",
		func(c *cli.Context, options eval.ValidateOptions) error {
			complete(&options.Engine, c)
			validation, err := eval.Validate(c.Context, options, screen.console())
			err = printJSON(validation, err)
			if err == nil && !validation.OK {
				return errFailed
			}
			return err
		})
}

func initCommand() *cli.Command {
	return plainCommand("init", "start a project with rules, tests and sample events", "[DIR]", func(dir string) error {
		project, err := starter.Init(cmp.Or(dir, "."))
		return show(project, err, false)
	})
}

func schemaCommand() *cli.Command {
	return plainCommand("schema", "print the JSON Schema of rule files, for editors", "", func(string) error {
		_, err := os.Stdout.Write(host.JSONSchema())
		return err
	})
}

// plainCommand has no settings, and at most one argument, which is "" when left out.
func plainCommand(name, usage, argument string, action func(string) error) *cli.Command {
	command := &cli.Command{
		Name: name, Usage: usage, UsageText: strings.TrimSpace("sluice " + name + " " + argument), ArgsUsage: argument, HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			given := c.StringSlice("path")
			if len(given) > 1 {
				return fmt.Errorf("%s takes one argument, not %d", name, len(given))
			}
			return action(strings.Join(given, ""))
		},
	}
	if argument != "" {
		command.Flags = []cli.Flag{&cli.StringSliceFlag{Name: "path", Hidden: true, KeepSpace: true}}
	}
	return command
}
