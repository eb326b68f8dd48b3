package main

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/convert"
	"github.com/sluice-rules/sluice/pipeline/inspect"
)

func inspectCommand(screen *screen) *cli.Command {
	return command("inspect", "show a file's format, fields and first rows", "PATH... [options]",
		func(c *cli.Context, options printing[inspect.Options]) error {
			options.Options.Logger = screen.console().Logger
			report, err := inspect.Run(c.Context, options.Options, os.Stdin)
			if report == nil {
				return err
			}
			return cmp.Or(show(report, nil, options.JSON), err)
		})
}

func convertCommand(screen *screen) *cli.Command {
	return command("convert", "write events as NDJSON, Arrow, Parquet or Avro", "PATH... [--output-path FILE] [options]",
		func(c *cli.Context, options convert.Options) error {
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
