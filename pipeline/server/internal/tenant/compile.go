package tenant

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// compiled is a rule set, with the fuel that the quotas allowed for a row and for a byte.
type compiled struct {
	*host.Ruleset
	fuel [2]int64
}

func (c *compiled) hold() *compiled {
	c.Retain()
	return c
}

// release takes nil too.
func (c *compiled) release() {
	if c != nil {
		_ = c.Close() // It only frees memory.
	}
}

func (t *terms) fuel() [2]int64 { return [2]int64{t.quotas.FuelPerRow, t.quotas.FuelPerByte} }

// fits reports whether loading the rules again under the terms would give the same. It takes nil too.
func (c *compiled) fits(terms *terms) bool {
	return c != nil && (len(c.Plugins()) == 0 || c.fuel == terms.fuel())
}

// size is what rules count against the quotas.
type size struct {
	Rules         int64 `json:"rules,omitempty"`
	LookupEntries int64 `json:"lookup_entries,omitempty"`
}

func (s size) plus(other size) size {
	return size{s.Rules + other.Rules, s.LookupEntries + other.LookupEntries}
}

// outline is what the checks need to know of a revision's rules. It is stored, so that
// they hold for a job that is not loaded.
type outline struct {
	size
	Fields  []string    `json:"fields,omitempty"`
	Outputs []string    `json:"outputs,omitempty"`
	Models  bool        `json:"models,omitempty"`
	Globs   []host.Glob `json:"globs,omitempty"`
}

func (c *compiled) outline() outline {
	o := outline{size: size{Rules: int64(len(c.Rules()))}, Fields: c.RecordFields(), Models: len(c.Models()) > 0, Globs: c.Globs()}
	for _, output := range c.Outputs() {
		o.Outputs = append(o.Outputs, output.Name)
	}
	for _, lookup := range c.Lookups() {
		o.LookupEntries += int64(lookup.Entries)
	}
	return o
}

// source is what to compile.
type source struct {
	job   spec.Job
	files *uploads
	// logger hears the plugins, and memory is their budget.
	logger *slog.Logger
	memory *host.Budget
}

// compile loads rules when it is the caller's turn. An error with the code
// Unavailable or Full says nothing of the rules.
func (t *scope) compile(ctx context.Context, from source) (*compiled, error) {
	ctx, cancel := t.within(ctx)
	defer cancel()
	if err := t.compiling.enter(ctx); err != nil {
		return nil, err
	}
	defer t.compiling.leave()
	return t.compileNow(from)
}

// compileNow does not hear a caller hang up. The step under way would go on, so that would let loads pile up.
func (t *scope) compileNow(from source) (_ *compiled, err error) {
	defer t.catchPanic(&err)
	ctx, definition, terms := t.ctx, from.job, t.terms.Load()
	if definition.Rules == "" {
		return nil, apierror.Errorf(apierror.Invalid, "a job needs rules: the name of an uploaded rule file")
	}
	definition.Spelling, definition.CacheDir = spec.Spelling, filepath.Join(t.server.dir, "plugins")
	options, err := definition.HostOptions(from.logger)
	if err := cmp.Or(settings.CheckAPI(definition.Settings), err); err != nil {
		return nil, refusal("", err)
	}
	q := terms.quotas
	bounded, cancel := context.WithTimeout(ctx, time.Duration(q.CompileMillis)*time.Millisecond)
	defer cancel()
	options.Limits = host.Limits{
		Memory: t.memory.state, PluginMemory: from.memory,
		FuelPerRow: q.FuelPerRow, FuelPerByte: q.FuelPerByte, Rules: q.Rules, LookupEntries: q.LookupEntries,
	}
	rules, err := (&engine.Loader{Resolver: from.files}).Load(bounded, definition.Rules, options)
	switch {
	case err == nil:
		return &compiled{Ruleset: rules, fuel: terms.fuel()}, nil
	case ctx.Err() != nil:
		return nil, interrupted()
	case errors.Is(err, context.DeadlineExceeded):
		return nil, apierror.Errorf(apierror.OverQuota, "the rules took longer to load than the tenant's quota compile_millis, which is %d", q.CompileMillis)
	}
	refused := refusal("", err)
	// A tenant is not to learn where the data folder is.
	hide := strings.NewReplacer(t.server.dir+"/", "")
	refused.Message = hide.Replace(refused.Message)
	for i, problem := range refused.Problems {
		refused.Problems[i] = hide.Replace(problem)
	}
	return nil, refused
}

// isTemporary reports whether an error is about the moment, and not about a definition.
func isTemporary(err error) bool {
	refused, ok := errors.AsType[*apierror.Error](err)
	return ok && (refused.Code == apierror.Unavailable || refused.Code == apierror.Full)
}
