package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/convert"
	"github.com/sluice-rules/sluice/pipeline/inspect"
)

type inspectOptions struct {
	JSON bool `flag:"json" help:"print one JSON object, for programs"`
	inspect.Options
}

func inspectCommand(screen *screen) *cli.Command {
	return command("inspect", "show a file's format, fields and first rows", "PATH... [options]",
		func(c *cli.Context, options inspectOptions) error {
			options.Logger = screen.console().Logger
			report, err := inspect.Run(c.Context, options.Options, os.Stdin)
			if report == nil {
				return err
			}
			if options.JSON {
				return cmp.Or(printJSON(report, nil), err)
			}
			_, printErr := fmt.Print(report)
			return cmp.Or(printErr, err)
		})
}

func convertCommand(screen *screen) *cli.Command {
	return command("convert", "write events as NDJSON, Arrow, Parquet or Avro", "PATH... [--output-path FILE] [options]",
		func(c *cli.Context, options convert.Options) error {
			options.ConfigPath = c.String(configFlag)
			if options.Stdin && c.IsSet("path") {
				screen.say("the paths are not read, because --stdin is given")
			}
			report, err := convert.Run(c.Context, options, screen.console())
			if report != nil && !readerLeft(err) && (err != nil || screen.terminal || !report.Whole()) {
				screen.say(report.String())
			}
			return err
		})
}
