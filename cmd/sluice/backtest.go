package main

import (
	"reflect"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/backtest"
)

type backtestOptions struct {
	backtest.Options
	blazeRulesRunFlags
}

// Retag implements [settings.Retagger].
func (backtestOptions) Retag() map[string]reflect.StructTag {
	return map[string]reflect.StructTag{
		"Rules":           noFlag,
		"Now":             `help:"pin the clock to {TIME} (RFC 3339 or epoch milliseconds), or to each record's own with \"event\" (default: event, for a rule file with time.field)"`,
		"IngestErrorMode": `help:"{MODE} for bad records: skip_and_count, or hard_fail to stop at the first"`,
		"MaxErrorSamples": `help:"name the first {N} bad records on standard error"`,
	}
}

func backtestCommand(screen *screen) *cli.Command {
	return command("backtest", "compare two rule files on the same events", "--rules-a FILE --rules-b FILE --path PATH [options]",
		func(c *cli.Context, options backtestOptions) error {
			console := screen.console()
			_, err := backtest.Run(c.Context, options.Options, console)
			if err == nil && console.Terminal && options.Report != "" {
				screen.say("wrote " + options.Report)
			}
			return err
		})
}
