package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/budget"
	"github.com/sluice-rules/sluice/host/internal/decide"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/model"
	"github.com/sluice-rules/sluice/host/internal/plan"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// LoadError lists everything that is wrong with a rule file and the files that it names.
type LoadError struct {
	Problems []Problem
	// Globs are those under include that were followed; see [Ruleset.Globs].
	Globs []Glob
}

// Error gives one problem a line.
func (e *LoadError) Error() string {
	lines := make([]string, len(e.Problems))
	for i, problem := range e.Problems {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// Problem is one fault in a file.
type Problem struct {
	File string
	// Line and Column count from 1, and are 0 when they are not known.
	Line, Column int
	// Rule is the id of the rule that holds the fault, if any.
	Rule    string
	Message string
	// Suggestion is the valid word nearest to a misspelt one, if any.
	Suggestion string
}

// String gives the problem in the form that editors can follow.
func (p Problem) String() string {
	text := p.File
	for _, n := range [...]int{p.Line, p.Column} {
		if n > 0 {
			text += fmt.Sprintf(":%d", n)
		}
	}
	if p.Rule != "" {
		text += fmt.Sprintf(": rule %q", p.Rule)
	}
	text += ": " + p.Message
	if p.Suggestion != "" {
		text += fmt.Sprintf("; did you mean %q?", p.Suggestion)
	}
	return text
}

// Load compiles the rule file at path, with its includes, lookups, plugins and models.
// It needs no data, and reports all faults at once as a [*LoadError].
func Load(path string, opts Options) (*Ruleset, error) {
	return LoadContext(context.Background(), path, opts)
}

// LoadContext is [Load] with a context that bounds the loading alone. It returns as
// soon as ctx ends. The load stops when the step under way does, and frees all that it has
// made. A step is reading one file, compiling one pattern, indexing one lookup or list,
// opening a model, or reading one compiled plugin.
func LoadContext(ctx context.Context, path string, opts Options) (*Ruleset, error) {
	type loaded struct {
		rules *Ruleset
		err   error
	}
	done := make(chan loaded)
	go func() {
		rules, err := load(ctx, path, opts)
		select {
		case done <- loaded{rules, err}:
		case <-ctx.Done():
			if rules != nil {
				rules.Close()
			}
		}
	}()
	select {
	case l := <-done:
		return l.rules, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func load(ctx context.Context, path string, opts Options) (_ *Ruleset, err error) {
	kernels, err := kernel.Choose(opts.SIMD)
	if err != nil {
		return nil, err
	}
	if opts.Resolver == nil {
		opts.Resolver = LocalFiles{}
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	ttl := int64(cmp.Or(opts.DedupeTTL, 24*time.Hour) / time.Second)
	if ttl < 1 || ttl > syntax.MaxWindowSeconds || slices.Contains(opts.DedupeKeys, "") {
		return nil, fmt.Errorf("de-duplication needs the names of fields, and a span of 1 to %d seconds", syntax.MaxWindowSeconds)
	}
	account := cmp.Or(opts.Limits.Memory, ProcessMemory().State).budget.Open(ctx)
	_, eventBytes := ProcessMemory().Events.Bytes()
	l := &loader{path: path, opts: opts, digest: sha256.New(), models: map[string]loadedModel{}, inputs: plan.Inputs{
		Lookups: map[*syntax.Lookup]plan.Set{}, Plugins: map[*syntax.Plugin]*sandbox.Module{},
		Kernels: kernels, EventNow: opts.EventNow, DedupeKeys: opts.DedupeKeys, DedupeSeconds: ttl,
		Account: account, RowBytes: int(eventBytes / 4),
		Coerce: opts.Mismatch == Coerce, Reject: opts.Mismatch >= DeadLetterOnTypeError,
	}}
	l.inputs.Score = func(e *syntax.Model) (model.Score, *syntax.Problem) { return l.score(ctx, e) }
	rules := &Ruleset{opts: opts, plugins: l.inputs.Plugins, models: l.models, account: account}
	// A rule set that is dropped without Close gives its memory back too.
	runtime.AddCleanup(rules, (*budget.Account).Close, account)
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case budget.Stop:
			err = cmp.Or(ctx.Err(), error(&LoadError{[]Problem{{File: path, Message: fault.Err.Error()}}, l.globs}))
		default:
			err = fmt.Errorf("%s: internal error: %v", path, fault)
		}
		if err != nil {
			rules.Close()
		}
	}()
	src, _, err := l.read(ctx, RuleFile, path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the rule file: %w", err)
	}
	var problems []syntax.Problem
	rules.file, problems = syntax.Parse(path, src, includes{ctx, l}, account)
	if rules.file != nil && l.allowRules(rules.file) {
		for _, declared := range rules.file.Lookups {
			if !l.allowEntries(declared, l.loadLookup(ctx, declared)) {
				break
			}
		}
		for _, declared := range rules.file.Plugins {
			l.loadPlugin(ctx, declared)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		var more []syntax.Problem
		rules.plan, more = plan.Compile(rules.file, l.inputs)
		problems = append(problems, more...)
	}
	l.problems = append(l.problems, l.placed(problems)...)
	if len(l.problems) > 0 {
		slices.SortStableFunc(l.problems, func(a, b Problem) int {
			return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
		})
		return nil, cmp.Or(ctx.Err(), error(&LoadError{l.problems, l.globs}))
	}
	rules.hash, rules.policy = hex.EncodeToString(l.digest.Sum(nil)), decide.NewPolicy(rules.file)
	rules.files, rules.globs = l.files, l.globs
	l.checkLabels(rules.file)
	rules.warnings = slices.Concat(l.placed(rules.file.Doubts), l.warnings)
	for _, declared := range rules.file.Lookups {
		rules.lookups = append(rules.lookups, Lookup{declared.Name, l.inputs.Lookups[declared].Len()})
	}
	rules.describe()
	return rules, nil
}

type loader struct {
	path string
	opts Options
	// digest covers the hash of every file read, in order.
	digest             hash.Hash
	inputs             plan.Inputs
	models             map[string]loadedModel
	files              []File
	globs              []Glob
	problems, warnings []Problem
	entries            int64 // of the lookups
}

// fetch reads a file, whose hash the caller adds to the digest.
func (l *loader) fetch(ctx context.Context, kind FileKind, path string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, err := l.opts.Resolver.Read(ctx, kind, path)
	if err != nil || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	l.files = append(l.files, File{kind, path})
	return data, nil
}

func (l *loader) read(ctx context.Context, kind FileKind, path string) (data []byte, sum string, err error) {
	if data, err = l.fetch(ctx, kind, path); err != nil {
		return nil, "", err
	}
	own := sha256.Sum256(data)
	l.digest.Write(own[:])
	return data, hex.EncodeToString(own[:]), nil
}

func (l *loader) problem(at syntax.Pos, format string, args ...any) {
	l.problems = append(l.problems, Problem{File: at.File, Line: at.Line, Column: at.Column, Message: fmt.Sprintf(format, args...)})
}

// placed converts what the parser or the planner found. A problem with no place is the root file's.
func (l *loader) placed(found []syntax.Problem) (problems []Problem) {
	for _, p := range found {
		problems = append(problems, Problem{cmp.Or(p.File, l.path), p.Line, p.Column, p.Rule, p.Message, p.Suggestion})
	}
	return problems
}

// checkLabels warns of a label under decisions that no rule gives and that is
// nearly one that a rule could. Any word is a valid label, so it is no error.
func (l *loader) checkLabels(f *syntax.File) {
	var known []string
	for action := range syntax.Block + 1 {
		known = append(known, action.Label())
	}
	for _, rule := range f.Rules {
		known = append(known, rule.Label)
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for _, label := range f.Precedence {
		if nearest := human.Nearest(label, known); nearest != "" && !slices.Contains(known, label) {
			l.warnings = append(l.warnings, Problem{File: l.path, Suggestion: nearest,
				Message: fmt.Sprintf("decisions names %s, which is no action and no rule's label", label)})
		}
	}
}

func (l *loader) loadPlugin(ctx context.Context, declared *syntax.Plugin) {
	limits := l.opts.Limits
	perRow, rowOK := l.fuel(declared, "fuel_per_row", declared.FuelPerRow, sandbox.DefaultFuelPerRow, limits.FuelPerRow)
	perByte, byteOK := l.fuel(declared, "fuel_per_byte", declared.FuelPerByte, sandbox.DefaultFuelPerByte, limits.FuelPerByte)
	if !rowOK || !byteOK {
		return
	}
	wasm, sum, err := l.read(ctx, PluginFile, beside(declared.File, declared.Path))
	if err != nil {
		l.problem(declared.Pos, "cannot read plugin %q: %v", declared.Name, err)
		return
	}
	if declared.SHA256 != "" && declared.SHA256 != sum {
		l.problem(declared.Pos, "plugin %q has sha256 %s, but the rule file pins %s", declared.Name, sum, declared.SHA256)
		return
	}
	module, err := sandbox.Compile(ctx, wasm, sandbox.Options{
		Name: declared.Name, Config: declared.Config, Logger: l.opts.Logger, CacheDir: l.opts.CacheDir,
		Memory: declared.Memory, FuelPerRow: perRow, FuelPerByte: perByte, Quota: limits.PluginMemory.pluginQuota(),
		Account: l.inputs.Account,
	})
	if err != nil {
		l.problem(declared.Pos, "plugin %q: %v", declared.Name, err)
		return
	}
	l.inputs.Plugins[declared] = module
}
