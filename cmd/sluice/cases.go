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

// retag implements retagger. Cases hold their own events, so nothing is read as input.
func (testOptions) retag() map[string]reflect.StructTag {
	tags := withoutRunFlags()
	tags["Rules"] = noFlag
	for field := range reflect.TypeFor[input.Options]().Fields() {
		tags[field.Name] = noFlag
	}
	return tags
}

type explainOptions struct {
	JSON bool `flag:"json" help:"print one JSON object, for programs"`
	explain.Options
}

// retag implements retagger.
func (explainOptions) retag() map[string]reflect.StructTag { return withoutRunFlags() }

const noFlag reflect.StructTag = `flag:"" env:""`

// withoutRunFlags drops the flags that mean nothing to one event at a time.
func withoutRunFlags() map[string]reflect.StructTag {
	return map[string]reflect.StructTag{"Workers": noFlag, "IngestErrorMode": noFlag, "MaxErrorSamples": noFlag, "OutputDetail": noFlag}
}

func caseCommands(screen *screen) []*cli.Command {
	return []*cli.Command{
		command("test", "run the test cases of rule files", "RULES... [--coverage] [--junit FILE] [options]",
			func(c *cli.Context, options testOptions) error {
				complete(&options.Engine, c)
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
			}),
		command("explain", "show how the rules decide on one event", "--rules FILE (--event JSON | --path FILE --row N) [options]",
			func(c *cli.Context, options explainOptions) error {
				complete(&options.Engine, c)
				if c.IsSet("event") && c.IsSet("path") {
					return errors.New("give --event, or --path and --row, not both")
				}
				report, err := explain.Run(c.Context, options.Options, screen.console())
				if err != nil || options.JSON {
					return printJSON(report, err)
				}
				_, err = fmt.Print(report)
				return err
			}),
	}
}
