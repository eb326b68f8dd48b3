package main

import (
	"cmp"
	"os"
	"reflect"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/starter"
)

type validateOptions struct {
	eval.ValidateOptions
	blazeRulesRunFlags
}

// Retag implements [settings.Retagger].
func (validateOptions) Retag() map[string]reflect.StructTag {
	return map[string]reflect.StructTag{"Rules": `is:"argument" kind:"file"`}
}

// onePath is the options of a command that takes at most one path, and those of T.
type onePath[T any] struct {
	Path    string `flag:"path" is:"argument,hidden" kind:"path" help:"{PATH}"`
	Options T      `is:"inline"`
}

func validateCommand(screen *screen) *cli.Command {
	return command("validate", "check a rule file, and warn of rules that cannot match or win", "--rules FILE [--sample FILE] [options]",
		func(c *cli.Context, options validateOptions) error {
			validation, err := eval.Validate(c.Context, options.ValidateOptions, screen.console())
			err = printJSON(validation, err)
			if err == nil && !validation.OK {
				return errFailed
			}
			return err
		})
}

type initOptions struct {
	Example string `flag:"example" default:"starter" offer:"@examples" help:"the example {NAME} to start from; fraud and devices have the cookbook's recipes"`
}

func initCommand() *cli.Command {
	return plainCommand("init", "start a project with rules, tests and sample events", "[DIR] [--example NAME]", func(_ *cli.Context, o onePath[initOptions]) error {
		project, err := starter.InitExample(cmp.Or(o.Path, "."), o.Options.Example)
		return show(project, err, false)
	})
}

func schemaCommand() *cli.Command {
	return plainCommand("schema", "print the JSON Schema of rule files, for editors", "", func(*cli.Context, struct{}) error {
		_, err := os.Stdout.Write(host.JSONSchema())
		return err
	})
}
