package host

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/analysis"
	"github.com/sluice-rules/sluice/host/internal/budget"
	"github.com/sluice-rules/sluice/host/internal/decide"
	"github.com/sluice-rules/sluice/host/internal/plan"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Ruleset is a compiled rule file. It is immutable and safe for concurrent use.
// The slices that its methods return are shared, and must not be changed.
type Ruleset struct {
	opts    Options
	account *budget.Account
	file    *syntax.File
	plan    *plan.Plan
	policy  *decide.Policy
	plugins map[*syntax.Plugin]*sandbox.Module
	models  map[string]loadedModel
	hash    string
	files   []File
	globs   []Glob
	rules   []Rule
	lookups []Lookup
	windows []Window
	outputs []Output
	// outputKeys has the name of each output as a key of JSON, with its colon.
	outputKeys [][]byte
	warnings   []Problem
	views      *arrow.Schema
	// retained counts the holders beside the loader. It is negative once all have closed the rule set.
	retained atomic.Int32
}

// Rule describes an enabled rule.
type Rule struct {
	ID, Name, Description string
	// Label is the decision that the rule gives when it wins.
	Label      string
	ReasonCode string
	Tags       []string
	// Shadow rules are counted, and change no decision.
	Shadow bool
	// Line is where the rule starts in its file.
	Line int
	// Approves says that its action is approve, whatever its label.
	Approves bool
	// File is the path of the rule file that holds the rule.
	File string
}

// Lookup describes a loaded lookup table.
type Lookup struct {
	Name string
	// Entries counts the values or networks.
	Entries int
}

func (r *Ruleset) describe() {
	r.views = r.plan.Views()
	r.describeOutputs()
	for _, w := range r.plan.Windows {
		r.windows = append(r.windows, describeWindow(w))
	}
	rules := slices.Clip(r.file.Rules)
	if thresholds := r.file.Thresholds; thresholds != nil {
		rules = append(rules, &thresholds[len(thresholds)-1].Rule)
	}
	for _, rule := range rules {
		r.rules = append(r.rules, Rule{
			rule.ID, rule.Name, rule.Description, rule.Label, rule.ReasonCode, rule.Tags, rule.Shadow, rule.Line, rule.Action == syntax.Approve, rule.File,
		})
	}
}

// Warnings returns what is valid but probably not meant, such as a lookup that
// seems to lack its header.
func (r *Ruleset) Warnings() []Problem { return r.warnings }

// Name returns the name in the rule file.
func (r *Ruleset) Name() string { return r.file.Name }

// Version returns the version in the rule file.
func (r *Ruleset) Version() string { return r.file.Version }

// TimeField returns the path that time.field names, or "".
func (r *Ruleset) TimeField() string { return r.file.TimeField }

// Hash returns a SHA-256, in hex, that covers each of [Ruleset.Files].
func (r *Ruleset) Hash() string { return r.hash }

// Views returns the paths that the rules read, each with the types that it is
// read as, in the form that a decoder takes.
func (r *Ruleset) Views() *arrow.Schema { return r.views }

// Rules returns the enabled rules, in file order. With by_score the last is the rule score, whose
// Label is that of its harshest threshold; [Decision.Label] has the one that a row reached.
func (r *Ruleset) Rules() []Rule { return r.rules }

// Lookups returns the lookup tables, in file order.
func (r *Ruleset) Lookups() []Lookup { return r.lookups }

// Plugins returns the names of the plugins, in file order.
func (r *Ruleset) Plugins() []string {
	names := make([]string, len(r.plan.Plugins))
	for i, plugin := range r.plan.Plugins {
		names[i] = plugin.Name
	}
	return names
}

// Labels returns the decisions that the rules name. The first is the default.
func (r *Ruleset) Labels() []string { return r.policy.Labels }

// Fields returns the fields that the rules read. One inside the elements of an
// array is written items[].price. A computed value is among them, as it is written, if
// it can be a mismatch, as a table's cell can; it is then present in every batch.
func (r *Ruleset) Fields() []string { return r.plan.Fields }

// Values returns the names of the values that are computed, in file order.
func (r *Ruleset) Values() (names []string) {
	used := r.file.UsedValues(r.opts.DedupeKeys)
	for _, v := range r.file.Values {
		if used[v] {
			names = append(names, v.Name)
		}
	}
	return names
}

// Meaning returns a digest of the condition of one of [Ruleset.Rules], with the values and the
// contents of the lookups that it uses. It is "" for the rule score.
func (r *Ruleset) Meaning(rule int) string {
	if rule == len(r.file.Rules) {
		return ""
	}
	return r.file.MeaningOf(r.file.Rules[rule].Matching())
}

// RecordFields returns [Ruleset.Fields] without the computed values.
func (r *Ruleset) RecordFields() []string { return r.plan.RecordFields() }

// HoldsJSON reports whether the rule file hints a field as text that holds JSON.
func (r *Ruleset) HoldsJSON(field string) bool { return r.file.HoldsJSON(field) }

// CountFindings compares the ranges and sets that the rules ask of each field.
// It counts the pairs of rules that exclude each other on a field, the pairs in
// which one is narrower than the other, and the rules that contradict themselves.
// The work grows with the square of the number of rules.
func (r *Ruleset) CountFindings() (conflicts, subsumptions, deadRules int) {
	counts := analysis.Count(r.file)
	return counts.Conflicts, counts.Subsumptions, counts.DeadRules
}

// Retain adds a holder, who must call Close too. It reports false, and adds none, if the
// last holder has already closed the rule set.
func (r *Ruleset) Retain() bool {
	for n := r.retained.Load(); n >= 0; n = r.retained.Load() {
		if r.retained.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Close ends one holder's use of the rule set: the loader's, or that of a caller of Retain.
// The last one frees the compiled plugins and the models, and gives the memory back to its
// budget. A holder closes its [Shard]s first. What describes the rule set stays readable.
func (r *Ruleset) Close() (err error) {
	if r.retained.Add(-1) != -1 {
		return nil
	}
	r.account.Close()
	if r.plan != nil {
		r.plan.Close()
	}
	for _, module := range r.plugins {
		err = errors.Join(err, module.Close())
	}
	for _, loaded := range r.models {
		if loaded.Model != nil {
			err = errors.Join(err, loaded.Close())
		}
	}
	return err
}
