package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/settings"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Options are the settings of [Run]. Give Event, or Paths and Row.
type Options struct {
	_ settings.Like[eval.Options]
	eval.Engine
	Event string `flag:"event" help:"explain this {JSON} object, or with - the one on standard input"`
	Paths []string
	Row   string   `flag:"row" help:"explain the record whose row is {N} in the output of eval, from 0; windows count all rows before it"`
	Only  []string `flag:"rule" help:"show only the rule with this {ID}"`
}

// Report is an explanation, with the place of its record if that came from a file.
type Report struct {
	Row    *int64 `json:"row,omitempty"`
	Source string `json:"source,omitempty"`
	*host.Explanation
	// chosen says that the user named the rules, so that none may be left out.
	chosen bool
}

// Run loads the rules and explains the event.
func Run(ctx context.Context, options Options, console eval.Console) (_ *Report, err error) {
	row, err := options.row()
	if err != nil {
		return nil, err
	}
	hostOptions, err := options.HostOptions(console.Logger)
	if err != nil {
		return nil, err
	}
	loader := &engine.Loader{Resolver: storage.New(options.AWS), Warn: console.Warn}
	rules, err := loader.Load(ctx, options.Rules, hostOptions)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rules.Close()) }()
	var ids []string
	for _, rule := range rules.Rules() {
		ids = append(ids, rule.ID)
	}
	for _, id := range options.Only {
		if !slices.Contains(ids, id) {
			return nil, suggest.Unknown("or disabled rule", id, ids)
		}
	}

	report := &Report{chosen: len(options.Only) > 0}
	if options.Event != "" {
		report.Explanation, err = options.event(ctx, rules, console.Stdin)
	} else {
		report.Row = &row
		report.Explanation, report.Source, err = options.seek(ctx, rules, row, console)
	}
	if err != nil {
		return nil, err
	}
	if report.chosen {
		report.Rules = slices.DeleteFunc(report.Rules, func(r host.RuleExplanation) bool { return !slices.Contains(options.Only, r.ID) })
	}
	return report, nil
}

func (o *Options) row() (int64, error) {
	switch {
	case o.Event != "" && o.Row != "":
		return 0, errors.New("give --event, or --path and --row, not both")
	case o.Event != "":
		return 0, nil
	case o.Row == "" || len(o.Paths) == 0:
		return 0, errors.New("nothing to explain: give --event JSON, or --path FILE and --row N")
	}
	row, err := strconv.ParseInt(o.Row, 10, 64)
	if err != nil || row < 0 {
		return 0, fmt.Errorf("--row is %q; it takes a whole number from 0", o.Row)
	}
	return row, nil
}

func (o *Options) event(ctx context.Context, rules *host.Ruleset, stdin io.Reader) (_ *host.Explanation, err error) {
	event := []byte(o.Event)
	if o.Event == "-" && stdin != nil {
		if event, err = io.ReadAll(io.LimitReader(stdin, codecs.MaxRecordBytes+1)); err != nil {
			return nil, err
		} else if len(event) > codecs.MaxRecordBytes {
			return nil, fmt.Errorf("the event is larger than %d MiB", codecs.MaxRecordBytes>>20)
		}
	}
	events, err := newEvents(ctx, rules, o.Records)
	if err != nil {
		return nil, err
	}
	x, err := events.Explain(ctx, event, host.Step{DryRun: true})
	return x, errors.Join(err, events.Close())
}

func (o *Options) seek(ctx context.Context, rules *host.Ruleset, row int64, console eval.Console) (_ *host.Explanation, place string, _ error) {
	o.Logger = cmp.Or(o.Logger, console.Logger)
	source, err := events.Open(ctx, o.Paths, console.Stdin, o.Options)
	if err != nil {
		return nil, "", err
	}
	x, at, err := pipeline.Explain(ctx, source, rules, row, o.Budget())
	source.WarnOfArrival(rules, o.Rules, console.Warn)
	return x, at.String(), errors.Join(err, source.Close())
}
