package main

import (
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/server"
)

type serveOptions struct {
	server.Options
	logOptions
}

func serveCommand(screen *screen) *cli.Command {
	return command("serve", "host tenants' streams and jobs, with an API and a console", "--data-dir DIR [--listen ADDRESS] [options]",
		func(c *cli.Context, options serveOptions) error {
			log := options.openLog(screen)
			options.Logger = log.Logger
			// Most of a server's heap is its jobs, which Go's default would double.
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(50)
			}
			return log.report(server.Run(c.Context, options.Options))
		})
}
