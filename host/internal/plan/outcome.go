package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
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
	// These are scratch of Conclude.
	winners []int32
	scores  []float64
	// Rejected has at most one entry for a row, in order.
	Rejected []Rejection
	// undecided has an entry for each culprit; see fallible.
	undecided []undecided
	// Failed are the rules that a call's failure left without an answer of their
	// own, and Late those that lacked history. Mismatched index the plan's Fields.
	Failed, Late, Mismatched RowLists
	// Fields, Plugins and Models run parallel to those of the Plan.
	Fields    []FieldCount
	Plugins   []PluginCount
	Models    []RowCount
	ModelTime time.Duration
	// Functions counts the rows on which some function was past its limit.
	Functions RowCount

	// Cells has the Rows of each of the plan's Outputs in turn, and Text their text.
	Cells []Cell
	Text  []byte

	// These are about windows. Latest and Horizon are in seconds, or NoTime.
	Notes           [notes]RowCount
	Latest, Horizon int64
	WindowTime      time.Duration
	Journal         window.Journal
	entities        []uint64

	// The rest is about patterns. Suppressed has the matches that are not among Hits for that reason.
	Suppressed RowLists
	Timers     Timers
	Waits      Waits
	Fired      []byte
}

// Cause is why a row is rejected.
type Cause uint8

// The causes.
const (
	TooLarge Cause = iota
	AmbiguousTime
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

// RowCount counts rows and describes the first.
type RowCount struct {
	Rows, FirstRow int
	FirstReason    string
}

func (t *RowCount) add(row int, reason string) {
	t.Rows++
	if t.Rows == 1 || row < t.FirstRow {
		t.FirstRow, t.FirstReason = row, reason
	}
}

// FieldCount counts a field's mismatches.
type FieldCount struct {
	RowCount
	// Present says that some row had a value.
	Present bool
}

// PluginCount counts the rows that a plugin failed on.
type PluginCount struct {
	RowCount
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
		Rows: rows, Hits: o.Hits[:0], matches: o.matches[:0], rules: p.RuleCount, rejected: o.rejected,
		winners: o.winners, scores: o.scores,
		undecided: append(o.undecided[:0], make([]undecided, p.limitCulprit()+1)...),
		Rejected:  o.Rejected[:0], Failed: o.Failed[:0], Late: o.Late[:0], Mismatched: o.Mismatched[:0],
		Fields:  append(o.Fields[:0], make([]FieldCount, len(p.Fields))...),
		Plugins: append(o.Plugins[:0], make([]PluginCount, len(p.Plugins))...),
		Models:  append(o.Models[:0], make([]RowCount, len(p.Models))...),
		Latest:  NoTime, Horizon: NoTime, Journal: window.Journal{Data: o.Journal.Data[:0]},
		entities: grown(o.entities, len(p.Windows)*rows),
		Cells:    append(o.Cells[:0], make([]Cell, len(p.Outputs)*rows)...), Text: o.Text[:0],
		Suppressed: o.Suppressed[:0], Timers: o.Timers.emptied(), Fired: o.Fired[:0],
	}
	// A computed value is never a field that the data lacks.
	for _, report := range p.computedReports {
		o.Fields[report].Present = true
	}
}

func (o *Outcome) finish() {
	slices.SortStableFunc(o.Rejected, func(a, b Rejection) int {
		return cmp.Or(cmp.Compare(a.Row, b.Row), cmp.Compare(b.Cause, a.Cause))
	})
	o.Rejected = slices.CompactFunc(o.Rejected, func(a, b Rejection) bool { return a.Row == b.Row })
	o.Failed.sort()
	o.Late.sort()
	o.Mismatched.sort()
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
	for i := range o.Suppressed {
		o.Suppressed[i].Bits &^= o.rejected[o.Suppressed[i].Word]
	}
}

// RecordFields returns Fields without the computed values.
func (p *Plan) RecordFields() []string {
	fields := slices.Clone(p.Fields)
	for _, report := range p.computedReports {
		fields[report] = ""
	}
	return slices.DeleteFunc(fields, func(name string) bool { return name == "" })
}
