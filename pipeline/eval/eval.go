// Package eval runs rules over files, as the sluice command does: [Run] is
// "sluice eval", [Validate] is "sluice validate" and [Describe] is "sluice info".
package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/closing"
	"github.com/sluice-rules/sluice/pipeline/internal/destination"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Report is what a run did.
type Report struct{ pipeline.Stats }

// Run decides on the events and prints the result. Once the events are being
// read it returns a report, with an error too: that counts what was written.
func Run(ctx context.Context, options Options, console Console) (report *Report, err error) {
	p, err := options.plan(console.Logger)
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
	source, err := events.Open(ctx, options.Paths, console.Stdin, p.input)
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, source)
	// No output may be one of the files that folders and globs turn out to hold.
	options.Stdin, options.Paths = options.readsStdin(), append(source.Paths(), storage.LocalPath(p.Schema), storage.LocalPath(p.Descriptor))
	rules, err := p.load(ctx, console)
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, rules)

	var to destination.Set
	defer closing.Into(&err, &to)
	if err := to.Open(options.destinations(p.files.paths, console)); err != nil {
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
	// The logs come first, so that no output is ever ahead of them.
	config := pipeline.Config{Sinks: append(to.Logs, printer), CountMatches: mode.NeedsMatches}
	watch := &events.Watch{Files: source, Stdin: options.Stdin}
	stats, err := p.run(ctx, rules, watch, config, console)
	if err == nil {
		err = printer.Finish(stats)
	}
	for _, warning := range printer.Warnings() {
		console.warnf("%s", warning)
	}
	if err == nil {
		err = to.Commit()
	}
	watch.WarnOfArrival(rules, p.Rules, console.Warn)
	warnOfFindings(&stats, options.DeadLetterLog, err == nil, console)
	if err != nil && to.Staged {
		console.warnf("%s was not written, because the run did not complete", options.OutputPath)
	}
	return &Report{stats}, err
}

// run completes config from the plan, and runs the source to its end.
func (p *plan) run(ctx context.Context, rules *host.Ruleset, source *events.Watch, config pipeline.Config, console Console) (_ pipeline.Stats, err error) {
	config.Rules = func() *host.Ruleset { return rules }
	config.Executor = pipeline.NewExecutor(p.Workers)
	defer config.Executor.Close()
	config.StopAtFault = strings.EqualFold(p.IngestErrorMode, HardFail)
	config.MaxSamples, config.Budget = p.MaxErrorSamples, p.Budget()
	config.Observe = func(_ pipeline.Totals, samples []pipeline.Fault) {
		for i := range samples {
			console.warnf("%v", &samples[i])
		}
		if console.Progress != nil {
			console.Progress.Update(source.Position(), source.Size())
		}
	}
	if console.Progress != nil {
		defer console.Progress.Clear()
	}
	runner := pipeline.NewRunner(config)
	defer closing.Into(&err, runner)
	err = runner.Run(ctx, source)
	if fault, ok := errors.AsType[*pipeline.Fault](err); ok {
		err = fmt.Errorf("stopped at %w", fault)
	}
	return runner.Stats(), err
}

func (o *Options) readsStdin() bool { return o.Stdin || len(o.Paths) == 1 && o.Paths[0] == "-" }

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
