package main

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/cases"
	"github.com/sluice-rules/sluice/pipeline/explain"
	"github.com/sluice-rules/sluice/pipeline/input"
)

type testOptions struct{ cases.Options }

// Retag implements [settings.Retagger]. Cases hold their own events, so nothing is read as input.
func (testOptions) Retag() map[string]reflect.StructTag {
	tags := withoutRunFlags()
	tags["Rules"] = noFlag
	for field := range reflect.TypeFor[input.Options]().Fields() {
		tags[field.Name] = noFlag
	}
	return tags
}

type explainOptions struct {
	jsonFlag
	explain.Options
}

// Retag implements [settings.Retagger].
func (explainOptions) Retag() map[string]reflect.StructTag { return withoutRunFlags() }

const noFlag reflect.StructTag = `flag:"" env:""`

// withoutRunFlags drops the flags that mean nothing to one event at a time.
func withoutRunFlags() map[string]reflect.StructTag {
	return map[string]reflect.StructTag{"Workers": noFlag, "IngestErrorMode": noFlag, "MaxErrorSamples": noFlag}
}

func testCommand(screen *screen) *cli.Command {
	return command("test", "run the test cases of rule files", "RULES... [--coverage] [--junit FILE] [options]",
		func(c *cli.Context, options testOptions) error {
			report, err := cases.Run(c.Context, options.Options, screen.console())
			if report == nil {
				return err
			}
			_, printErr := fmt.Print(report)
			err = cmp.Or(err, printErr)
			if err == nil && report.Failed() > 0 {
				return errFailed
			}
			return err
		})
}

func explainCommand(screen *screen) *cli.Command {
	return command("explain", "show how the rules decide on one event", "--rules FILE (--event JSON | --path FILE --row N) [options]",
		func(c *cli.Context, options explainOptions) error {
			if c.IsSet("event") && c.IsSet("path") {
				return errors.New("give --event, or --path and --row, not both")
			}
			report, err := explain.Run(c.Context, options.Options, screen.console())
			return show(report, err, options.JSON)
		})
}
