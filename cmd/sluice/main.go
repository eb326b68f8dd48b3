// Command sluice decides on events with YAML rules and WebAssembly plugins.
// See docs/cli.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	_ "github.com/sluice-rules/sluice/cmd/sluice/internal/heap"
	"github.com/sluice-rules/sluice/pipeline/eval"
)

// Exit codes. The last two are what a shell reports for SIGINT and SIGPIPE.
const (
	exitFailed      = 1
	exitError       = 2
	exitInterrupted = 130
	exitClosedPipe  = 141
)

// errFailed ends a command that has run, and printed that a check did not pass.
var errFailed = errors.New("a check failed")

func main() { os.Exit(run(os.Args)) }

func run(args []string) (code int) {
	screen := newScreen()
	defer func() {
		if p := recover(); p != nil {
			screen.say(fmt.Sprint("internal error: ", p))
			code = exitError
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal kills the process, in case it is stuck in a write.
	context.AfterFunc(ctx, stop)
	// A closed pipe becomes an error of the write, so that clean-up still runs.
	signal.Ignore(syscall.SIGPIPE)

	app := newApp(commandsFor(args, screen))
	if len(args) > 2 && args[1] == completeWord {
		fmt.Print(completions(app, args[2:]))
		return 0
	}
	args, err := normalize(app, args)
	if err == nil {
		err = app.RunContext(ctx, args)
	}
	switch _, told := errors.AsType[reported](err); {
	case err == nil:
		return 0
	case errors.Is(err, errFailed):
		return exitFailed
	case told:
	case ctx.Err() != nil:
		screen.say("interrupted")
		return exitInterrupted
	case readerLeft(err):
		return exitClosedPipe
	default:
		screen.complain(err)
	}
	return exitError
}

// readerLeft spots the end of "sluice ... | head", which needs no message.
func readerLeft(err error) bool {
	write, ok := errors.AsType[*os.PathError](err)
	return ok && write.Path == os.Stdout.Name() && errors.Is(write, syscall.EPIPE)
}

func newApp(commands []*cli.Command) *cli.App {
	cli.VersionPrinter = func(c *cli.Context) { fmt.Fprintln(c.App.Writer, c.App.Version) }
	return &cli.App{
		Name:           "sluice",
		Usage:          "decide on events with YAML rules and WebAssembly plugins",
		Version:        eval.Version,
		ExitErrHandler: func(*cli.Context, error) {},
		Commands:       commands,
	}
}

// commandsFor spares eval, whose start-up counts, the making of every other command's flags.
func commandsFor(args []string, screen *screen) []*cli.Command {
	if len(args) > 1 && args[1] == "eval" {
		return []*cli.Command{evalCommand(screen)}
	}
	return slices.Concat(
		[]*cli.Command{
			initCommand(), inspectCommand(screen), validateCommand(screen), testCommand(screen), explainCommand(screen), backtestCommand(screen),
			evalCommand(screen), streamCommand(screen), convertCommand(screen), pluginCommand(screen), serveCommand(screen), demoCommand(screen),
		},
		remoteCommands(),
		[]*cli.Command{
			schemaCommand(), completionCommand(),
			command("info", "show the version and what this build can do", "[options]",
				func(_ *cli.Context, options eval.InfoOptions) error { return printJSON(eval.Describe(options)) }),
		})
}

type evalOptions struct {
	eval.Options
	blazeRulesRunFlags
}

func evalCommand(screen *screen) *cli.Command {
	return command("eval", "decide on a file of events", "--rules FILE (--path FILE | --stdin) [options]",
		func(c *cli.Context, options evalOptions) error {
			// Here the flag wins over a config file's input.stdin as well.
			options.Stdin = options.Stdin && (c.IsSet("stdin") || !c.IsSet("path"))
			if options.Stdin && c.IsSet("path") {
				screen.say("--path is not read, because --stdin is given")
			}
			report, err := eval.Run(c.Context, options.Options, screen.console())
			if report != nil && !readerLeft(err) && (err != nil || screen.terminal || !report.Whole()) {
				screen.say(report.String())
			}
			return err
		})
}

// cacheDir is the folder for compiled plugins, or "" if there is none.
func cacheDir() string {
	if dir, ok := os.LookupEnv("SLUICE_CACHE_DIR"); ok {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "sluice")
}

type jsonFlag struct {
	JSON bool `flag:"json" help:"print one JSON object, for programs"`
}

// show prints a report, unless making it failed.
func show(report fmt.Stringer, err error, asJSON bool) error {
	if err != nil || asJSON {
		return printJSON(report, err)
	}
	_, err = fmt.Print(report)
	return err
}

func printJSON(value any, err error) error {
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
