package eval

import (
	"cmp"
	"context"
	"os"
	"sync"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/inspect"
	"github.com/sluice-rules/sluice/pipeline/internal/closing"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// ValidateOptions are the settings of [Validate].
type ValidateOptions struct {
	Engine
	Sample string `flag:"sample" help:"also run the rules on the events in {FILE} (- for standard input), and report what does not fit"`
	Strict bool   `flag:"strict" help:"exit with 1 if there are warnings"`
}

// Validation describes a rule file that loads. Its JSON is the output of
// "sluice validate".
type Validation struct {
	// OK is false when there are warnings and ValidateOptions.Strict is set.
	OK             bool   `json:"ok"`
	RulesetVersion string `json:"ruleset_version"`
	// Conflicts, Subsumptions and DeadRules count the rule set's findings.
	Conflicts    int `json:"conflicts"`
	Subsumptions int `json:"subsumptions"`
	DeadRules    int `json:"dead_rules"`
	// SampleRecords and SampleSkipped count the sample's decided and rejected
	// records. They are nil without a sample.
	SampleRecords *int64 `json:"sample_records,omitempty"`
	SampleSkipped *int64 `json:"sample_skipped,omitempty"`
	// Warnings are the first thousand, and WarningCount counts them all.
	Warnings     []host.Lint `json:"warnings,omitempty"`
	WarningCount int         `json:"warning_count,omitempty"`
}

// The most warnings that are told to the console, and kept in a Validation.
const (
	maxWarningsTold = 50
	maxWarningsKept = 1000
)

// Validate loads the rules with their lookups and plugins, and runs them on the
// sample if there is one. It warns of what is valid but probably not meant.
func Validate(ctx context.Context, options ValidateOptions, console Console) (_ *Validation, err error) {
	hostOptions, err := options.HostOptions(console.Logger)
	if err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, console.Logger)
	loader := &engine.Loader{Resolver: storage.New(options.AWS), Warn: console.Warn}
	rules, err := loader.Load(ctx, options.Rules, hostOptions)
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, rules)
	v := &Validation{OK: true, RulesetVersion: rules.Version()}
	var counting sync.WaitGroup
	counting.Go(func() { v.Conflicts, v.Subsumptions, v.DeadRules = rules.CountFindings() })
	defer counting.Wait()
	var warnings []host.Lint
	if options.Sample != "" {
		stats, err := options.try(ctx, rules, console)
		if err != nil {
			return nil, err
		}
		v.SampleRecords, v.SampleSkipped = &stats.Decided, &stats.Rejected
		if len(stats.AbsentFields) > 0 {
			warnings = rules.LintFields(stats.AbsentFields, options.sampleFields(ctx))
		}
	}
	warnings = append(warnings, rules.Lint()...)
	for _, w := range warnings[:min(len(warnings), maxWarningsTold)] {
		console.warnf("warning: %v", w.Problem(options.Rules))
	}
	if more := len(warnings) - maxWarningsTold; more > 0 {
		console.warnf("and %s; the JSON has the first %d", words.Plural(int64(more), "more warning"), min(len(warnings), maxWarningsKept))
	}
	// Loading has told of its own warnings already.
	var loading []host.Lint
	for _, w := range rules.Warnings() {
		loading = append(loading, host.Lint{Kind: "doubt", Message: w.String()})
	}
	warnings = append(loading, warnings...)
	v.Warnings, v.WarningCount = warnings[:min(len(warnings), maxWarningsKept)], len(warnings)
	v.OK = !options.Strict || len(warnings) == 0
	return v, nil
}

// try runs the rules on a sample, and warns of all but the fields that it lacks.
func (o *ValidateOptions) try(ctx context.Context, rules *host.Ruleset, console Console) (stats pipeline.Stats, err error) {
	source, err := events.Open(ctx, []string{o.Sample}, console.Stdin, o.Options)
	if err != nil {
		return stats, err
	}
	defer closing.Into(&err, source)
	stats, err = source.Run(ctx, o.RunnerConfig(rules), console.Warn, console.Progress)
	source.WarnOfArrival(rules, o.Rules, console.Warn)
	told := stats
	told.AbsentFields = nil
	warnOfFindings(&told, "", err == nil, console)
	return stats, err
}

// sampleFields names the fields of a sample's first records. They serve only as
// suggestions, so there are none after an error, or from a pipe, which cannot be
// read twice.
func (o *ValidateOptions) sampleFields(ctx context.Context) (names []string) {
	if info, err := os.Stat(storage.LocalPath(o.Sample)); o.Sample == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return nil
	}
	if report, _ := inspect.Run(ctx, inspect.Options{Paths: []string{o.Sample}, Sample: 1000, Options: o.Options}, nil); report != nil {
		for _, field := range report.Fields {
			names = append(names, field.Name)
		}
	}
	return names
}
