package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/plugin"
)

type examineOptions struct {
	JSON bool `flag:"json" help:"print one JSON object, for programs"`
	plugin.Options
}

type benchOptions struct {
	JSON bool `flag:"json" help:"print one JSON object, for programs"`
	plugin.BenchOptions
}

func pluginCommand(screen *screen) *cli.Command {
	completed := func(options plugin.Options) plugin.Options {
		options.CacheDir, options.Logger = cacheDir(), screen.console().Logger
		return options
	}
	return &cli.Command{
		Name: "plugin", Usage: "write, build and examine WebAssembly plugins", UsageText: "sluice plugin COMMAND [PATH] [options]",
		HideHelpCommand: true,
		Subcommands: []*cli.Command{
			pluginTool("init", "start a project, with the SDK inside it", "--lang LANGUAGE DIR",
				func(c *cli.Context, dir string, options plugin.InitOptions) error {
					if !c.IsSet("path") {
						return errors.New("name the project's folder, as in: sluice plugin init --lang go mine")
					}
					project, err := plugin.Init(dir, options)
					return show(project, err, false)
				}),
			pluginTool("build", "compile a project to plugin.wasm", "[DIR]",
				func(c *cli.Context, dir string, options plugin.Options) error {
					info, err := plugin.Build(c.Context, dir, completed(options), os.Stderr)
					if err == nil {
						_, err = fmt.Printf("Built %s: %s\n", output.Printable(filepath.Join(dir, "plugin.wasm")), info.Summary())
					}
					return err
				}),
			pluginTool("inspect", "show a module's functions, imports, size and hash", "[FILE | DIR]",
				func(c *cli.Context, path string, options examineOptions) error {
					info, err := plugin.Inspect(c.Context, path, completed(options.Options))
					return show(info, err, options.JSON)
				}),
			pluginTool("check", "test that a module keeps to the ABI", "[FILE | DIR]",
				func(c *cli.Context, path string, options examineOptions) error {
					report, err := plugin.Check(c.Context, path, completed(options.Options))
					err = show(report, err, options.JSON)
					if err == nil && report.Failed > 0 {
						return reported{errors.New("a check failed")}
					}
					return err
				}),
			pluginTool("bench", "measure the time and fuel that a row takes", "[FILE | DIR]",
				func(c *cli.Context, path string, options benchOptions) error {
					options.Options = completed(options.Options)
					costs, err := plugin.Bench(c.Context, path, options.BenchOptions)
					return show(costs, err, options.JSON)
				}),
		},
	}
}

// pluginTool is a command on one path, by default the working folder. It reads no
// config file: here --config is the plugin's.
func pluginTool[T any](name, usage, synopsis string, action func(*cli.Context, string, T) error) *cli.Command {
	flags := []cli.Flag{&cli.StringSliceFlag{Name: "path", Hidden: true, KeepSpace: true}}
	for _, s := range settingsOf[T]() {
		flags = append(flags, s.flag())
	}
	return &cli.Command{
		Name: name, Usage: usage, UsageText: "sluice plugin " + name + " " + synopsis + " [options]", Flags: flags, HideHelpCommand: true,
		OnUsageError: func(_ *cli.Context, err error, _ bool) error { return err },
		Action: func(c *cli.Context) error {
			options, err := fill[T](c, nil)
			if err != nil {
				return err
			}
			switch paths := c.StringSlice("path"); len(paths) {
			case 0:
				return action(c, ".", options)
			case 1:
				return action(c, paths[0], options)
			default:
				return fmt.Errorf("plugin %s takes one path, not %d", name, len(paths))
			}
		},
	}
}

// show prints a report, unless making it failed.
func show(report fmt.Stringer, err error, asJSON bool) error {
	if err != nil || asJSON {
		return printJSON(report, err)
	}
	_, err = fmt.Print(report)
	return err
}
