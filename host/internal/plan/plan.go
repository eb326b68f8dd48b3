// Package plan compiles rules into a graph of shared tests and runs it over
// blocks of rows.
//
// Negation is pushed down to the tests, so a node needs only the set of rows
// where it is true: unknown and false are alike to everything above it. Cheap
// nodes run once a block on every row. The others run only on the rows that a
// parent still needs, and remember which those were.
package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host/internal/budget"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/lookup"
	"github.com/sluice-rules/sluice/host/internal/model"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// Inputs are what a plan needs besides the rule file.
type Inputs struct {
	// Lookups and Plugins lack the entries that could not be loaded, in which
	// case the plan serves only to find further problems.
	Lookups map[*syntax.Lookup]Set
	Plugins map[*syntax.Plugin]*sandbox.Module
	// Score finds what a rule asks of a model, or says why it cannot be had.
	Score   func(*syntax.Model) (model.Score, *syntax.Problem)
	Kernels kernel.Backend
	// Account pays for the plan. RowBytes bounds the scratch memory of one row.
	Account  *budget.Account
	RowBytes int
	// Coerce allows lossless conversions; Reject refuses a row with a mismatch.
	Coerce, Reject bool
	// EventNow makes "now" each record's own time.
	EventNow bool
	// A record is a duplicate for DedupeSeconds after the first with the same DedupeKeys.
	DedupeKeys    []string
	DedupeSeconds int64

	// arrays asks for the plan that tests elements too; see elements.go.
	arrays bool
	// probes counts the last rules, which a Tracer has added.
	probes int
	// scores keeps what Score said, since a later plan is compiled when loading is over.
	scores map[*syntax.Model]model.Score
}

// Set is a loaded lookup. It has one of these pointers.
type Set struct {
	Strings  *lookup.Strings
	Ints     *lookup.Ints
	Networks *lookup.Networks
	Table    *lookup.Table
	// Path is that of its file.
	Path string
}

// Len returns the number of entries.
func (s Set) Len() int {
	switch {
	case s.Strings != nil:
		return s.Strings.Len()
	case s.Table != nil:
		return s.Table.Len()
	case s.Ints != nil:
		return s.Ints.Len()
	}
	return s.Networks.Len()
}

// Plan is immutable, and shared by every Machine that runs it.
type Plan struct {
	serial uint64
	inputs Inputs
	second secondPlan
	zone   *time.Location
	// rules has the first RuleCount for the rules, then one for each of Outputs, then a Tracer's.
	rules     []*node
	shadow    []bool
	RuleCount int
	Outputs   []Output
	// outputPlaces finds an output that a wait has kept.
	outputPlaces map[outputKey]int
	// products has, for each rule, the places in factors of the nodes that it is the
	// conjunction of, or nil if it needs a node that is lazy.
	products [][]int32
	factors  []*node
	// scopes has the records first, and each scope before those inside it.
	scopes []*scope
	// rowBits has, for each scope, the scratch memory that evaluating one of its rows may take.
	rowBits map[*scope]int
	// builtText has, for each decoded view, how many times its text the values of a scope may build.
	builtText map[textUse]float64
	// Fields names the fields that the rules read, and at computedReports the values that can be a mismatch.
	Fields          []string
	computedReports []int
	// Plugins are those of the rule file.
	Plugins []*syntax.Plugin
	// Models names those that the rules use.
	Models []string
	// Windows start with the de-duplication, if there is any. Layout is what they ask of
	// the store, and entities and counted run parallel to its Entities and Inputs.
	Windows  []Window
	Layout   *window.Layout
	entities []entity
	counted  []input
	stages   int
	// patterns runs parallel to the Patterns of Layout.
	patterns []pattern
	// rejecting are the conditions whose failure may reject a row after the suppressions have seen it.
	rejecting []*node
	// HasTimers says that some rule is an absent.
	HasTimers bool
	// windowsOf has the places in Windows that a rule reads.
	windowsOf map[int][]int
	// clock is the event time, when there are windows. longest is how far back they reach.
	clock                       *view
	lateness, disorder, longest int64
	// The sizes of a Machine's tables.
	nodes, values, fields, views, groups, arguments int
}

// Compile plans the rules of f.
func Compile(f *syntax.File, inputs Inputs) (*Plan, []syntax.Problem) {
	p := &Plan{serial: serials.Add(1), inputs: inputs, rowBits: map[*scope]int{}, zone: f.Zone, Plugins: f.Plugins, lateness: f.Lateness}
	p.RuleCount, p.builtText = len(f.Rules)-inputs.probes, map[textUse]float64{}
	p.disorder, p.Layout, p.windowsOf = window.DefaultDisorder, new(window.Layout), map[int][]int{}
	p.outputPlaces = map[outputKey]int{}
	if f.Disorder != nil {
		p.disorder = *f.Disorder
	}
	c := &compiler{Plan: p, file: f, hints: map[string]syntax.HintType{}, shared: map[any]any{}, reports: map[string]int{}, planned: map[plannedKey]*value{}}
	c.path, c.windowPlaces = []*scope{c.newScope(nil)}, map[*value]int{}
	for _, hint := range f.Hints {
		c.hints[syntax.ArrayName(hint.Path)] = hint.Type
		if hint.Required {
			c.field(syntax.Field{Pos: hint.Pos, Path: hint.Path}).required = true
		}
	}
	c.dedupe()
	for _, rule := range f.Rules[:p.RuleCount] {
		c.addRule(rule.ID, rule.Shadow, func() *node { return c.ruleCondition(rule) })
	}
	for _, output := range f.Outputs {
		c.addRule("values."+output.Name, false, func() *node { return c.output(output) })
	}
	c.planSuppressions()
	c.probing = true
	for _, probe := range f.Rules[p.RuleCount:] {
		c.addRule(probe.ID, true, func() *node { return c.cond(probe.Condition, false) })
	}
	p.measureWindows()
	p.second.file, p.second.account = f, inputs.Account
	p.describeScopes()
	c.index()
	p.factorize()
	// A tracer compiles the same inputs again, when the load is long over.
	p.inputs.Account = nil
	// A part that is planned twice has its problem twice.
	return p, slices.Compact(c.problems)
}

func (c *compiler) addRule(id string, shadow bool, plan func() *node) {
	c.rule = id
	clear(c.planned)
	root := plan()
	root.uses++
	c.rules, c.shadow = append(c.rules, root), append(c.shadow, shadow)
}

type compiler struct {
	*Plan
	file  *syntax.File
	hints map[string]syntax.HintType
	// shared holds everything built so far by a key that says what it computes.
	shared  map[any]any
	reports map[string]int
	// path is the current scope and those around it, outermost first.
	path []*scope
	// quantified are the elements of the enclosing quantifiers, by Field.Depth from 1.
	quantified []*scope
	standIn    standIn
	// probing says that the rule is a Tracer's, and so may not make an array a mismatch.
	probing bool
	// planned belongs to compiler.once, and fallibles to compiler.noteFallible.
	planned   map[plannedKey]*value
	fallibles int
	// limited says that some function can refuse a row.
	limited bool
	// suppressions wait for compiler.planSuppressions, which sets suppressStage.
	suppressions  []*suppression
	suppressStage int
	// windowPlaces has the place in Windows of each value that is one.
	windowPlaces map[*value]int
	// leaves are the tests that index may serve in groups.
	leaves   []*node
	rule     string
	problems []syntax.Problem
}

func (c *compiler) scope() *scope { return c.path[len(c.path)-1] }

func (c *compiler) problem(at syntax.Pos, suggestion, format string, args ...any) {
	c.problems = append(c.problems, syntax.Problem{Pos: at, Rule: c.rule, Message: fmt.Sprintf(format, args...), Suggestion: suggestion})
}

// share returns what build gave for key before, or else calls it. A key holds
// pointers to its operands, which are themselves shared, and its type tells
// operations apart.
func share[T any](c *compiler, key any, build func() T) T {
	if known, ok := c.shared[key]; ok {
		return known.(T)
	}
	built := build()
	c.shared[key] = built
	c.charge(built)
	return built
}

func next(counter *int) int {
	*counter++
	return *counter - 1
}
