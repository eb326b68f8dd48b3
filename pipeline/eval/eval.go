// Package eval runs rules over files, as the sluice command does: [Run] is
// "sluice eval", [Validate] is "sluice validate" and [Describe] is "sluice info".
package eval

import (
	"cmp"
	"context"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/closing"
	"github.com/sluice-rules/sluice/pipeline/internal/destination"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Report is what a run did.
type Report struct{ pipeline.Stats }

// Run decides on the events and prints the result. Once the events are being
// read it returns a report, with an error too: that counts what was written.
func Run(ctx context.Context, options Options, console Console) (report *Report, err error) {
	hostOptions, err := options.HostOptions(console.Logger)
	if err != nil {
		return nil, err
	}
	mode, err := options.mode(console)
	if err != nil {
		return nil, err
	}
	if options.Stdin {
		options.Paths = []string{"-"}
	}
	options.Logger = cmp.Or(options.Logger, console.Logger)
	source, err := events.Open(ctx, options.Paths, console.Stdin, options.Options)
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, source)
	loader := &engine.Loader{Resolver: storage.New(options.AWS), Warn: console.Warn}
	rules, err := loader.Load(ctx, options.Rules, hostOptions)
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, rules)

	var to destination.Set
	defer closing.Into(&err, &to)
	err = to.Open(destination.Plan{
		Reads: source.Reads(options.ConfigPath, loader.Files()), OutputPath: options.OutputPath, Stdout: console.Stdout,
		Silent: mode.Name == output.None, DeadLetterLog: options.DeadLetterLog, DecisionLog: options.DecisionLog,
	})
	if err != nil {
		return nil, err
	}
	printer, err := output.NewPrinter(to.Main, rules, output.Options{
		Mode: mode.Name, Keep: options.Keep, MatchedRules: options.MatchedRules, Only: options.Only, WithSource: options.WithSource,
	})
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, printer)
	options.warnOfIdleOptions(mode, console)

	if mode.Streams && !to.OnDisk {
		console.Progress = nil
	}
	config := options.RunnerConfig(rules)
	// The logs come first, so that no output is ever ahead of them.
	config.Sinks, config.CountMatches = append(to.Logs, printer), mode.NeedsMatches
	stats, err := source.Run(ctx, config, console.Warn, console.Progress)
	if err == nil {
		err = printer.Finish(stats)
	}
	for _, warning := range printer.Warnings() {
		console.warnf("%s", warning)
	}
	if err == nil {
		err = to.Commit()
	}
	source.WarnOfArrival(rules, options.Rules, console.Warn)
	warnOfFindings(&stats, options.DeadLetterLog, err == nil, console)
	if err != nil && to.Staged {
		console.warnf("%s was not written, because the run did not complete", options.OutputPath)
	}
	return &Report{stats}, err
}

func (o *Options) mode(console Console) (output.Mode, error) {
	name, terminal := cmp.Or(o.Output, output.ModeOf(o.OutputPath)), console.Terminal && destination.IsStdout(o.OutputPath)
	switch {
	case name != "":
	case terminal:
		name = output.Table
	case o.OutputPath != "" || len(o.Keep) > 0 || len(o.Only) > 0 || o.MatchedRules || o.WithSource:
		name = output.DecisionsJSONL
	default:
		name = output.Summary
	}
	mode, err := output.ParseMode(name)
	if terminal && mode.Binary {
		err = destination.NotForTerminals(mode.Name)
	}
	return mode, err
}
