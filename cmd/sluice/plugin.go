package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/plugin"
)

// printing adds --json to the options of a command that prints a report.
type printing[T any] struct {
	jsonFlag
	Options T `is:"inline"`
}

func pluginCommand(screen *screen) *cli.Command {
	completed := func(options plugin.Options) plugin.Options {
		options.CacheDir, options.Logger = cacheDir(), screen.console().Logger
		return options
	}
	return group("plugin", "write, build and examine WebAssembly plugins", "COMMAND [PATH] [options]",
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
			func(c *cli.Context, path string, options printing[plugin.Options]) error {
				info, err := plugin.Inspect(c.Context, path, completed(options.Options))
				return show(info, err, options.JSON)
			}),
		pluginTool("check", "test that a module keeps to the ABI", "[FILE | DIR]",
			func(c *cli.Context, path string, options printing[plugin.Options]) error {
				report, err := plugin.Check(c.Context, path, completed(options.Options))
				err = show(report, err, options.JSON)
				if err == nil && report.Failed > 0 {
					return reported{errors.New("a check failed")}
				}
				return err
			}),
		pluginTool("bench", "measure the time and fuel that a row takes", "[FILE | DIR]",
			func(c *cli.Context, path string, options printing[plugin.BenchOptions]) error {
				bench := options.Options
				bench.Options = completed(bench.Options)
				costs, err := plugin.Bench(c.Context, path, bench)
				return show(costs, err, options.JSON)
			}))
}

// pluginTool is a command on one path, by default the working folder. It reads no
// config file: here --config is the plugin's.
func pluginTool[T any](name, usage, synopsis string, action func(*cli.Context, string, T) error) *cli.Command {
	return plainCommand("plugin "+name, usage, synopsis+" [options]", func(c *cli.Context, o onePath[T]) error {
		return action(c, cmp.Or(o.Path, "."), o.Options)
	})
}
