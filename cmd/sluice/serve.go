package main

import (
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/server"
)

type serveOptions struct {
	server.Options
	LogFormat string `flag:"log-format" key:"log.format" default:"text" help:"the {FORMAT} of the log on standard error: text or json"`
	LogLevel  string `flag:"log-level" key:"log.level" default:"info" help:"log from this {LEVEL} up: debug, info, warn or error"`
}

func serveCommands(screen *screen) []*cli.Command {
	return []*cli.Command{command("serve", "host tenants' streams and jobs, with an API and a console", "--data-dir DIR [--listen ADDRESS] [options]",
		func(c *cli.Context, options serveOptions) error {
			logging := kafkaOptions{LogFormat: options.LogFormat, LogLevel: options.LogLevel}
			logger, structured, err := logging.logger(screen)
			if err != nil {
				return err
			}
			options.Logger = logger
			// Most of a server's heap is its jobs, which Go's default would double.
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(50)
			}
			switch err = server.Run(c.Context, options.Options); {
			case err == nil:
				return nil
			case structured:
				logger.Error(err.Error())
			default:
				screen.complain(err)
			}
			return reported{err}
		})}
}
