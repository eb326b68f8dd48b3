package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// Outcome is what the rules make of a batch. The zero value is ready for Run.
type Outcome struct {
	Rows int
	// Hits are the rows that each rule matches. The pieces that hold any one row
	// are in the order of the rules.
	Hits []bitmap.Piece
	// matches is Hits spread into a set for each rule, and empty until that is needed.
	matches  []uint64
	rules    int
	rejected bitmap.Bits // scratch of finish
	// Rejected has at most one entry for a row, and Failed one for a row and
	// rule. Both are in order.
	Rejected []Rejection
	Failed   []FailedRule
	// Fields, Plugins and Models run parallel to those of the Plan.
	Fields    []FieldTally
	Plugins   []PluginTally
	Models    []Tally
	ModelTime time.Duration

	// The rest is about windows. Latest and Horizon are in seconds, or NoTime.
	Notes           [notes]Tally
	Latest, Horizon int64
	WindowTime      time.Duration
	Journal         window.Journal
	entities        []uint64
}

// Cause is why a row is rejected.
type Cause uint8

// The causes.
const (
	TooLarge Cause = iota
	Mismatch
	Duplicate
	StateFull
	ModelFailed
	PluginFailed
	// PluginFatal is the failure of a plugin that is to stop the run.
	PluginFatal
)

// Rejection is a row that gets no decision.
type Rejection struct {
	Row           int
	Cause         Cause
	Field, Reason string
}

// FailedRule is a rule that a plugin's on_error settled for a row.
type FailedRule struct{ Row, Rule int }

// Tally counts rows and describes the first.
type Tally struct {
	Rows, FirstRow int
	FirstReason    string
}

func (t *Tally) add(row int, reason string) {
	if t.Rows++; t.Rows == 1 || row < t.FirstRow {
		t.FirstRow, t.FirstReason = row, reason
	}
}

// FieldTally counts a field's mismatches.
type FieldTally struct {
	Tally
	// Present says that some row had a value.
	Present bool
}

// PluginTally counts the rows that a plugin failed on, apart from those that it
// was not given because other rows had used up its budget.
type PluginTally struct {
	Failed, NotRun Tally
	// Time is how long the calls took.
	Time time.Duration
}

// Matches returns the rows that a rule matches.
func (o *Outcome) Matches(rule int) bitmap.Bits {
	words := bitmap.Words(o.Rows)
	if len(o.matches) == 0 {
		o.matches = grown(o.matches, o.rules*words)
		clear(o.matches)
		for _, hit := range o.Hits {
			o.matches[int(hit.Set)*words+int(hit.Word)] |= hit.Bits
		}
	}
	return o.matches[rule*words:][:words:words]
}

// Entities returns the hash of each row's entity in one of the plan's Windows.
func (o *Outcome) Entities(window int) []uint64 { return o.entities[window*o.Rows:][:o.Rows:o.Rows] }

func (o *Outcome) reset(p *Plan, rows int) {
	*o = Outcome{
		Rows: rows, Hits: o.Hits[:0], matches: o.matches[:0], rules: len(p.rules), rejected: o.rejected,
		Rejected: o.Rejected[:0], Failed: o.Failed[:0],
		Fields:  append(o.Fields[:0], make([]FieldTally, len(p.Fields))...),
		Plugins: append(o.Plugins[:0], make([]PluginTally, len(p.Plugins))...),
		Models:  append(o.Models[:0], make([]Tally, len(p.Models))...),
		Latest:  NoTime, Horizon: NoTime, Journal: window.Journal{Data: o.Journal.Data[:0]},
		entities: grown(o.entities, len(p.Windows)*rows),
	}
}

func (o *Outcome) finish() {
	slices.SortStableFunc(o.Rejected, func(a, b Rejection) int {
		return cmp.Or(cmp.Compare(a.Row, b.Row), cmp.Compare(b.Cause, a.Cause))
	})
	o.Rejected = slices.CompactFunc(o.Rejected, func(a, b Rejection) bool { return a.Row == b.Row })
	slices.SortFunc(o.Failed, func(a, b FailedRule) int { return cmp.Or(cmp.Compare(a.Row, b.Row), cmp.Compare(a.Rule, b.Rule)) })
	o.Failed = slices.Compact(o.Failed)
	if len(o.Rejected) == 0 {
		return
	}
	o.rejected = grown(o.rejected, bitmap.Words(o.Rows))
	clear(o.rejected)
	for _, rejection := range o.Rejected {
		o.rejected.Set(rejection.Row)
	}
	for i := range o.Hits {
		o.Hits[i].Bits &^= o.rejected[o.Hits[i].Word]
	}
}

// reportFields notes which fields the block has, and its mismatches.
func (m *Machine) reportFields() {
	clear(m.mismatched)
	for _, s := range m.plan.scopes {
		if m.table(s) == nil {
			continue
		}
		for _, f := range s.fields {
			if f.original == nil {
				m.reportField(f)
			}
		}
		for _, check := range s.checks {
			check(m)
		}
	}
}

func (m *Machine) reportField(f *field) {
	defer m.stack.Rewind(m.stack.Mark())
	column := &m.columns[f.id]
	if column.Present.Any() {
		m.out.Fields[f.report].Present = true
	}
	if f.required {
		for row := range m.stack.Copy(m.table(f.scope).All, column.Len).Remove(column.Present).Rows() {
			m.mismatch(f, row, "a value, as nullable is false", column.Found(row))
		}
	}
	for _, v := range f.views {
		for row := range m.stack.Copy(column.Present, column.Len).Remove(m.views[v.id].Known).Rows() {
			m.mismatch(f, row, v.reading.Wanted(), column.Found(row))
		}
	}
}

// mismatch counts the record that holds a row of f's scope, once for each field.
func (m *Machine) mismatch(f *field, row int, wanted, found string) {
	for s := f.scope; s.list != nil; s = s.list.scope {
		row = int(m.scopes[s.id].parents[row])
	}
	if m.mismatched[f.report] == nil {
		m.mismatched[f.report] = m.arena.None(m.len(m.plan.scopes[0]))
	} else if m.mismatched[f.report].Has(row) {
		return
	}
	m.mismatched[f.report].Set(row)
	reason, ok := m.reasons[[2]string{wanted, found}]
	if !ok {
		reason = "expected " + wanted + ", found " + found
		m.reasons[[2]string{wanted, found}] = reason
	}
	m.out.Fields[f.report].add(m.start+row, reason)
	if m.plan.inputs.Reject && m.live.Has(row) {
		m.live.Clear(row)
		m.out.Rejected = append(m.out.Rejected, Rejection{m.start + row, Mismatch, m.plan.Fields[f.report], reason})
	}
}

// settle applies on_error to the rows where a rule depends on a failed call. A
// model has no on_error: its rows are rejected.
func (m *Machine) settle(rule int, root *node, rows, matches bitmap.Bits) {
	for row := range rows.Rows() {
		worst, why, cause := syntax.OnError(0), "", PluginFailed
		root.blame(m, row, func(culprit int, reason string) {
			m.countFailure(culprit, row, reason)
			onError, kind := syntax.DeadLetter, ModelFailed
			if culprit < len(m.plan.Plugins) {
				onError, kind = m.plan.Plugins[culprit].OnError, PluginFailed
			}
			if why == "" || onError > worst {
				worst, why, cause = onError, reason, kind
			}
		})
		switch {
		case m.plan.shadow[rule]:
		case worst == syntax.Fail:
			m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: PluginFatal, Reason: why})
		case worst == syntax.DeadLetter:
			m.out.Rejected = append(m.out.Rejected, Rejection{Row: m.start + row, Cause: cause, Reason: why})
		default:
			m.out.Failed = append(m.out.Failed, FailedRule{m.start + row, rule})
			if worst == syntax.Match {
				matches.Set(row)
			}
		}
	}
}

func (m *Machine) countFailure(culprit, row int, reason string) {
	if m.failed[culprit] == nil {
		m.failed[culprit] = m.arena.None(m.len(m.plan.scopes[0]))
	}
	if m.failed[culprit].Has(row) {
		return
	}
	m.failed[culprit].Set(row)
	switch plugins := len(m.plan.Plugins); {
	case culprit >= plugins:
		m.out.Models[culprit-plugins].add(m.start+row, reason)
	case sandbox.NotRun(reason):
		m.out.Plugins[culprit].NotRun.add(m.start+row, reason)
	default:
		m.out.Plugins[culprit].Failed.add(m.start+row, reason)
	}
}
