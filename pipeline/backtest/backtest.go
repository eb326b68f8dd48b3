// Package backtest runs two rule files over the same events, in one pass, and says
// how their decisions differ. [Run] is "sluice backtest"; see docs/backtest.md.
package backtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/closing"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/storage"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/destination"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// Options are the settings of [Run]. Engine.Rules is not used. An empty Engine.Now
// means "event" for a rule file that has time.field, and else the start of the run.
type Options struct {
	_              settings.Like[eval.Options]
	RulesA         string `flag:"rules-a" help:"the rule {FILE} in use today"`
	RulesB         string `flag:"rules-b" help:"the rule {FILE} to compare with it"`
	Paths          []string
	LabelColumn    string   `flag:"label-column" help:"compute precision and recall against this {FIELD} (a.b), which holds true or false, or 1 or 0"`
	PositiveLabels []string `flag:"positive-label" help:"count this {VALUE} of the label as positive and all others as negative"`
	Labels         []string `flag:"labels" help:"join the labels at {PATH}, in any format; without --label-column every key there is positive"`
	LabelKey       string   `flag:"label-key" help:"the {FIELD} that joins events to --labels, or EVENT=LABEL if the two names differ"`
	Unlabelled     string   `flag:"unlabelled" enum:"skip,negative" help:"{WHAT} a record with no label counts as: %s (default: negative beside a bare list of keys, else skip)"`
	WeightColumn   string   `flag:"weight-column" help:"also weigh the figures by the amount in this {FIELD}"`
	WarmUp         string   `flag:"warm-up" help:"fill the windows but compare no record for this {PERIOD} from the first record, such as 30d, or until this time"`
	Samples        int      `flag:"samples" default:"5" max:"1000" help:"show the first {N} records of each kind of change"`
	Keep           []string `flag:"keep" is:"split" help:"show these {FIELDS} (a,b.c or '*') in samples (default: the first 6 that the rules read)"`
	Report         string   `flag:"report" help:"write a self-contained HTML report to {FILE}, which appears only if the run completes"`
	JSON           bool     `flag:"json" help:"print JSON even at a terminal"`
	eval.Engine
}

func (o *Options) check() error {
	switch {
	case o.RulesA == "" || o.RulesB == "":
		return errors.New("a backtest compares two rule files: name them with --rules-a and --rules-b")
	case len(o.Paths) == 0:
		return errors.New("no events: name a file with --path, or - for standard input")
	case len(o.PositiveLabels) > 0 && o.LabelColumn == "":
		return errors.New("--positive-label needs --label-column")
	case o.LabelColumn == pipeline.KeepAll:
		return errors.New("--label-column takes the name of one field")
	case o.WeightColumn == pipeline.KeepAll:
		return errors.New("--weight-column takes the name of one field")
	case (len(o.Labels) > 0) != (o.LabelKey != ""):
		return errors.New("--labels and --label-key go together: name the file, and the field that joins it to the events")
	case o.LabelKey != "" && (strings.Trim(o.LabelKey, "=") != o.LabelKey || strings.Contains(o.LabelKey, pipeline.KeepAll)):
		return errors.New("--label-key takes the name of one field, or EVENT=LABEL")
	case o.Unlabelled != "" && !o.labelled():
		return errors.New("--unlabelled needs --label-column or --labels")
	case slices.Contains(o.Keep, ""):
		return errors.New("--keep has an empty field name")
	case o.Report != "" && destination.IsStdout(o.Report):
		return errors.New("--report takes a file, since standard output has the result")
	}
	return settings.Check(o)
}

// Run compares the rule files and prints the result: as text on a terminal, and
// else as one line of JSON. After an error it has written no report.
func Run(ctx context.Context, options Options, console eval.Console) (_ *Result, err error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	options.Rules = options.RulesA
	hostOptions, err := options.HostOptions(console.Logger)
	if err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, console.Logger)
	source, err := events.Open(ctx, options.Paths, console.Stdin, options.Options)
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, source)

	loader := &engine.Loader{Resolver: storage.New(options.AWS), Warn: console.Warn}
	start := time.Now().UTC().Truncate(time.Second)
	a, b := &side{path: options.RulesA, now: options.Now}, &side{path: options.RulesB, now: options.Now}
	errA, errB := a.load(ctx, loader, hostOptions, start), b.load(ctx, loader, hostOptions, start)
	defer closing.Into(&err, a)
	defer closing.Into(&err, b)
	if errA != nil && errB != nil && errA.Error() == errB.Error() {
		errB = nil
	}
	if err := errors.Join(errA, errB); err != nil {
		return nil, err
	}
	sink, reads := newSink(&options, [2]*side{a, b}), source.Reads(options.ConfigPath, loader.Files())
	if sink.warmUp, err = options.findWarmUp(ctx, sink.sides, source.Size() >= 0 && options.Paths[0] != "-"); err != nil {
		return nil, err
	}
	if len(options.Labels) > 0 {
		budget := host.ProcessMemory().State
		sink.labels = new(labelTable)
		defer func() { budget.Add(-keyBytes * int64(len(sink.labels.labels))) }()
		paths, err := options.readLabels(ctx, sink.labels, budget)
		if err != nil {
			return nil, fmt.Errorf("--labels: %w", err)
		}
		reads = append(reads, destination.Named("the labels", paths...)...)
	}
	var to destination.Set
	defer closing.Into(&err, &to)
	if err := to.Open(destination.Plan{Reads: reads, Stdout: console.Stdout, Report: options.Report}); err != nil {
		return nil, err
	}

	config := options.RunnerConfig(a.rules)
	config.Candidate, config.CandidateLedger, config.Sinks = func() *host.Ruleset { return b.rules }, &sink.troubles, []pipeline.Sink{sink}
	stats, err := source.Run(ctx, config, console.Warn, console.Progress)
	if err != nil {
		return nil, err
	}
	result := sink.result(&stats)
	for _, warning := range result.Warnings {
		if console.Warn != nil {
			console.Warn(warning)
		}
	}
	if err := sink.checkFields(result); err != nil {
		return nil, err
	}
	if to.Report != nil {
		if err := result.WriteHTML(to.Report); err != nil {
			return nil, err
		}
	}
	if err := to.Commit(); err != nil {
		return nil, err
	}
	if console.Terminal && !options.JSON {
		return result, result.WriteText(to.Main)
	}
	encoder := json.NewEncoder(to.Main)
	encoder.SetEscapeHTML(false)
	return result, encoder.Encode(result)
}

// readLabels fills a table from --labels, and returns the files that it read. The flags
// that say how to read the events do not apply to them.
func (o *Options) readLabels(ctx context.Context, table *labelTable, budget *host.Budget) (paths []string, err error) {
	source, err := events.Open(ctx, o.Labels, nil, input.Options{AWS: o.AWS, Logger: o.Logger})
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, source)
	return source.Paths(), table.read(ctx, source, o, budget)
}

func (o *Options) labelled() bool { return o.LabelColumn != "" || len(o.Labels) > 0 }

// absentLabel is what a record with no label counts as.
func (o *Options) absentLabel() truth {
	if strings.EqualFold(o.Unlabelled, "negative") || o.Unlabelled == "" && len(o.Labels) > 0 && o.LabelColumn == "" {
		return negative
	}
	return unlabelled
}

func (o *Options) stopsAtFault() bool { return strings.EqualFold(o.IngestErrorMode, eval.HardFail) }
