// Package cases runs the test cases of rule files. [Run] is "sluice test".
package cases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/engine"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/explain"
	"github.com/sluice-rules/sluice/pipeline/internal/destination"
	"github.com/sluice-rules/sluice/pipeline/internal/reasons"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Options are the settings of [Run].
type Options struct {
	// Engine's Rules is not used.
	eval.Engine
	Files    []string `flag:"rules" key:"rules" is:"argument" help:"test the rule file, or all in the folder or glob, at {PATH}"`
	Coverage bool     `flag:"coverage" help:"list the rules and branches that no case has seen both true and false"`
	JUnit    string   `flag:"junit" help:"also write the results to {FILE}, as JUnit XML"`
}

// Run runs every case. A report comes with an error too when only some rule files
// could not be tested. A case that fails is no error: see [Report.Failed].
func Run(ctx context.Context, options Options, console eval.Console) (*Report, error) {
	if len(options.Files) == 0 {
		return nil, errors.New("no rules: name a rule file or a folder, as in: sluice test rules.yaml")
	} else if options.JUnit == "-" {
		return nil, errors.New("--junit takes a file, since the results go to standard output")
	}
	options.Rules = options.Files[0]
	r := &runner{engine: options.Engine, console: console, store: storage.New(options.AWS)}
	r.loader = &engine.Loader{Resolver: r.store, Warn: console.Warn}
	var err error
	if r.options, err = options.HostOptions(console.Logger); err != nil {
		return nil, err
	}
	r.start = time.Now()
	if r.options.Now != nil {
		r.start = r.options.Now()
	}
	r.options.Now = func() time.Time { return r.now }
	files, err := findRules(ctx, r.store, options.Files)
	if err != nil {
		return nil, err
	}

	report := &Report{coverage: options.Coverage}
	for _, file := range files {
		suite := Suite{File: file}
		suite.Err = r.test(ctx, &suite)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		report.Suites, err = append(report.Suites, suite), errors.Join(err, suite.Err)
	}
	if options.JUnit != "" {
		err = errors.Join(err, r.save(report, options.JUnit))
	}
	return report, err
}

type runner struct {
	engine  eval.Engine
	console eval.Console
	options host.Options
	store   *storage.Store
	// loader reads the files of cases too, so that it lists all that must not be overwritten.
	loader *engine.Loader
	// The clock stands still at now. A case that does not set it begins at start.
	start, now time.Time
}

func (r *runner) save(report *Report, path string) (err error) {
	var to destination.Set
	defer func() { err = errors.Join(err, to.Close()) }()
	reads := destination.Settings(r.engine.ConfigPath, r.loader.Files())
	if err := to.Open(destination.Plan{Reads: reads, OutputPath: path, OutputFlag: "--junit", Stdout: r.console.Stdout}); err != nil {
		return err
	}
	if err := report.WriteJUnit(to.Main); err != nil {
		return err
	}
	return to.Commit()
}

// casesBeside reads the files of cases that lie beside a rule file.
func (r *runner) casesBeside(ctx context.Context, file string) ([]string, error) {
	base, isCases := stem(file)
	if isCases {
		return nil, nil
	}
	beside, err := existing(ctx, r.store, base+".test", extensions)
	for _, file := range beside {
		if _, err := r.loader.Read(ctx, host.RuleFile, file); err != nil {
			return nil, err
		}
	}
	return beside, err
}

// readCases returns the cases in some rule files and beside them.
func (r *runner) readCases(ctx context.Context, files []string, known vocabulary) (cases []testCase, err error) {
	for _, file := range files {
		own, ownErr := parse(file, r.loader.Text(file), false, known)
		beside, besideErr := r.casesBeside(ctx, file)
		cases, err = append(cases, own...), errors.Join(err, ownErr, besideErr)
		for _, file := range beside {
			if slices.Contains(files, path.Clean(file)) || slices.Contains(files, file) {
				continue // A glob has included it.
			}
			more, parseErr := parse(file, r.loader.Text(file), true, known)
			cases, err = append(cases, more...), errors.Join(err, parseErr)
			if len(more) == 0 && err == nil {
				err = fmt.Errorf("%s: no cases; list them under tests: in this file", file)
			}
		}
	}
	return cases, err
}

func (r *runner) test(ctx context.Context, suite *Suite) (err error) {
	// They are read first, so that they are listed even if the rules do not load.
	if _, err := r.casesBeside(ctx, suite.File); err != nil {
		return err
	}
	rules, err := r.loader.Load(ctx, suite.File, r.options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rules.Close()) }()

	known := vocabulary{rules.Rules(), rules.Labels(), rules.Fields(), rules.Values()}
	cases, err := r.readCases(ctx, rules.RuleFiles(), known)
	if err != nil {
		return err
	} else if len(cases) == 0 {
		base, _ := stem(suite.File)
		return fmt.Errorf("%s: no cases; list them under tests: in this file, or in %s.test.yaml", suite.File, base)
	}

	events, err := explain.NewEvents(ctx, rules)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, events.Close()) }()
	seen := tracker{}
	for _, c := range cases {
		result, err := r.run(ctx, c, rules, events, seen)
		if err != nil {
			return err
		}
		suite.Cases = append(suite.Cases, result)
	}
	suite.Coverage = seen.coverage(rules.Rules())
	return nil
}

// run stops at the first event that fails, since later ones depend on it.
func (r *runner) run(ctx context.Context, c testCase, rules *host.Ruleset, events *explain.Events, seen tracker) (Result, error) {
	result := Result{Name: c.name, File: c.file, Line: c.line}
	if r.options.EventNow && !c.now.IsZero() {
		return result, fmt.Errorf("%s:%d: the case sets now, which --now event would ignore", c.file, c.line)
	}
	r.now = c.now
	if c.now.IsZero() {
		r.now = r.start
	}
	state, number := host.NewState(r.engine.Budget()), 0
	defer state.Clear()
	// Each note is given once, at the first step that earns it.
	var noted []string
	note := func(s step, text string) {
		if !slices.Contains(noted, text) {
			noted, result.Notes = append(noted, text), append(result.Notes, Note{s.line, text})
		}
	}
	timers := newTimers(rules, state, seen)
	defer timers.close()
	for _, s := range c.steps {
		if s.wait > 0 {
			r.now = r.now.Add(s.wait)
			wrong, err := timers.pass(s)
			if wrong != nil || err != nil {
				result.Wrong, result.Line = wrong, s.line
				return result, err
			}
			continue
		}
		if field := rules.TimeField(); field != "" && len(rules.Windows()) > 0 && (s.later != 0 || !s.at.IsZero()) {
			note(s, "at does not move the windows, which count by time.field; set "+field+" in the event")
		}
		for range s.repeat {
			r.now, number = cmp.Or(s.at, r.now.Add(s.later)), number+1
			x, err := events.Explain(ctx, s.event, host.Step{State: state})
			if err != nil {
				return result, fmt.Errorf("%s:%d: %w", c.file, s.line, err)
			}
			seen.see(x)
			result.Wrong, result.Detail = judge(s.checks, x)
			wrong, err := timers.pass(s)
			if err != nil {
				return result, err
			}
			result.Wrong = append(result.Wrong, wrong...)
			if result.Wrong == nil {
				for _, kind := range x.WindowNotes {
					note(s, reasons.WindowNote(kind))
				}
				continue
			}
			result.Detail = reasons.Notes(x) + result.Detail
			if len(c.steps) > 1 || s.repeat > 1 {
				result.Line, result.Event = s.line, number
			}
			return result, nil
		}
	}
	return result, nil
}
