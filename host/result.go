package host

import (
	"math/bits"
	"time"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/decide"
	"github.com/sluice-rules/sluice/host/internal/plan"
)

// Result holds the decisions on one batch. It works out what it is asked for on
// first use, so only one goroutine may use it at a time. A set of rows has row i
// in bit i%64 of word i/64, and never has a rejected row.
type Result struct {
	rules   *Ruleset
	outcome plan.Outcome

	rejected []Rejection
	fields   []FieldReport
	failures []PluginFailure
	notes    []WindowNote
	timers   *Timers

	// Each of these is empty until it is first needed.
	matched bitmap.Bits
	winners []int32
	scores  []float64
	// The rules that match row firstRow+r are byRow[starts[r]:starts[r+1]].
	firstRow int
	starts   []int
	byRow    []int32

	// withCaveats is empty when no row has any.
	withCaveats bitmap.Bits

	open, tiers bitmap.Bits // scratch of AppendLabelCounts
	indexes     []int       // scratch of AppendCaveat
}

// Decision is the answer for one row.
type Decision struct {
	// Matched says that some rule matched, other than a shadow rule.
	Matched bool
	Band    Band
	// Label indexes [Ruleset.Labels].
	Label int
	// Rule is the winner in [Ruleset.Rules], or -1 when the default stands.
	Rule  int
	Score float64
}

// Band is a level of risk.
type Band uint8

// The bands.
const (
	Low    Band = decide.Low
	Medium Band = decide.Medium
	High   Band = decide.High
)

// String returns LOW, MEDIUM or HIGH.
func (b Band) String() string { return [...]string{"LOW", "MEDIUM", "HIGH"}[b] }

// Rejection is a row that gets no decision.
type Rejection struct {
	Row int
	// Code is FIELD_TYPE_COERCION_FAILED, AMBIGUOUS_TIME, PLUGIN_FAILED, MODEL_FAILED,
	// RECORD_TOO_LARGE, WINDOW_STATE_FULL or [Duplicate].
	Code string
	// Field names the mismatched or ambiguous field, if that is the cause.
	Field  string
	Reason string
	// Fatal says that the options or the rule file ask for the run to stop here.
	Fatal bool
}

// Duplicate is the code of a row that [Options.DedupeKeys] leaves out. It is no fault.
const Duplicate = "DUPLICATE"

// FieldReport says what a batch held for one field.
type FieldReport struct {
	// Present says that some row had a value.
	Present bool
	// Mismatches counts the rows whose value could not be read.
	Mismatches, FirstRow int
	FirstReason          string
}

// PluginFailure counts the rows on which a rule depended on a call that failed.
type PluginFailure struct {
	Plugin         string
	Rows, FirstRow int
	FirstReason    string
}

var rejectionCodes = [...]string{
	plan.TooLarge: "RECORD_TOO_LARGE", plan.Mismatch: "FIELD_TYPE_COERCION_FAILED",
	plan.PluginFailed: "PLUGIN_FAILED", plan.PluginFatal: "PLUGIN_FAILED", plan.ModelFailed: "MODEL_FAILED",
	plan.AmbiguousTime: "AMBIGUOUS_TIME", plan.Duplicate: Duplicate, plan.StateFull: "WINDOW_STATE_FULL",
}

// refresh starts over from a new outcome.
func (r *Result) refresh() {
	r.outcome.Conclude(r.rules.policy)
	r.matched, r.winners, r.starts = r.matched[:0], r.winners[:0], r.starts[:0]
	r.rejected, r.fields, r.failures = r.rejected[:0], r.fields[:0], r.failures[:0]
	for _, row := range r.outcome.Rejected {
		fatal := row.Cause == plan.PluginFatal || row.Cause == plan.Mismatch && r.rules.opts.Mismatch == FailOnTypeError
		r.rejected = append(r.rejected, Rejection{row.Row, rejectionCodes[row.Cause], row.Field, row.Reason, fatal})
	}
	r.findCaveats()
	r.refreshTimers()
	r.notes = r.notes[:0]
	for kind, t := range r.outcome.Notes {
		if t.Rows > 0 {
			r.notes = append(r.notes, WindowNote{noteKinds[kind], t.Rows, t.FirstRow})
		}
	}
	for _, field := range r.outcome.Fields {
		r.fields = append(r.fields, FieldReport{field.Present, field.Rows, field.FirstRow, field.FirstReason})
	}
	for i, plugin := range r.outcome.Plugins {
		if plugin.Rows > 0 {
			r.failures = append(r.failures, PluginFailure{r.rules.plan.Plugins[i].Name, plugin.Rows, plugin.FirstRow, plugin.FirstReason})
		}
	}
}

// Len returns the number of rows, rejected ones included.
func (r *Result) Len() int { return r.outcome.Rows }

// Decision returns the decision on a row. That of a row in [Result.Rejected] is
// the default and means nothing, so check there first.
func (r *Result) Decision(row int) Decision {
	if len(r.winners) == 0 {
		r.winners, r.scores = resize(r.winners, r.Len()), resize(r.scores, r.Len())
		r.rules.policy.Decide(r.winners, r.scores, r.outcome.Hits)
		r.Matched()
	}
	winner, score := r.winners[row], r.scores[row]
	label, band := r.rules.policy.Outcome(winner, score)
	return Decision{Matched: r.matched.Has(row), Band: Band(band), Label: label, Rule: int(winner), Score: score}
}

// Matched returns the rows that some rule matches, other than a shadow rule.
func (r *Result) Matched() []uint64 {
	if len(r.matched) == 0 {
		r.matched = resize(r.matched, bitmap.Words(r.Len()))
		r.rules.policy.Matched(r.matched, r.outcome.Hits)
	}
	return r.matched
}

// Matches returns the rows that one of [Ruleset.Rules] matches.
func (r *Result) Matches(rule int) []uint64 { return r.outcome.Matches(rule) }

// AppendLabelCounts appends, for each of [Ruleset.Labels], how many rows before
// end have that decision. It is far cheaper than asking for each row's.
func (r *Result) AppendLabelCounts(dst []int64, end int) []int64 {
	r.open = resize(r.open, bitmap.Words(end)).Fill(end)
	for _, rejected := range r.rejected {
		if rejected.Row < end {
			r.open.Clear(rejected.Row)
		}
	}
	start := len(dst)
	dst = append(dst, make([]int64, len(r.rules.policy.Labels))...)
	if r.rules.policy.ByScore() {
		for row := range r.open.Rows() {
			dst[start+r.Decision(row).Label]++
		}
		return dst
	}
	r.tiers = r.rules.policy.CountLabels(dst[start:], r.open, r.outcome.Hits, r.tiers)
	return dst
}

// AppendMatchCounts appends, for each of [Ruleset.Rules], how many rows before end
// it matches. With many rules it is far cheaper than [Result.Matches].
func (r *Result) AppendMatchCounts(dst []int64, end int) []int64 {
	return r.appendCounts(dst, r.outcome.Hits, end)
}

func (r *Result) appendCounts(dst []int64, hits []bitmap.Piece, end int) []int64 {
	start := len(dst)
	dst = append(dst, make([]int64, len(r.rules.rules))...)
	for _, hit := range hits {
		if before := end - 64*int(hit.Word); before > 0 {
			dst[start+int(hit.Set)] += int64(bits.OnesCount64(hit.Bits << max(64-before, 0)))
		}
	}
	return dst
}

// AppendMatchedRules appends the rules that match a row, in file order, without
// shadow rules.
func (r *Result) AppendMatchedRules(dst []int, row int) []int {
	if row < r.firstRow || row >= r.firstRow+len(r.starts)-2 {
		r.transpose(row)
	}
	row -= r.firstRow
	for _, rule := range r.byRow[r.starts[row]:r.starts[row+1]] {
		dst = append(dst, int(rule))
	}
	return dst
}

// transpose sorts the matches by row, by counting. If there are very many, it takes
// only a stretch of rows around one.
func (r *Result) transpose(around int) {
	const mostMatches = 1 << 20
	matches := 0
	for _, hit := range r.outcome.Hits {
		matches += bits.OnesCount64(hit.Bits)
	}
	words := max(bitmap.Words(r.Len())/(matches/mostMatches+1), 1)
	first := around / 64 / words * words
	r.firstRow = 64 * first
	rows := min(64*words, r.Len()-r.firstRow)
	each := func(visit func(row, rule int)) {
		for _, hit := range r.outcome.Hits {
			if word := int(hit.Word); word >= first && word < first+words && !r.rules.rules[hit.Set].Shadow {
				for row := range hit.Rows() {
					visit(row-r.firstRow, int(hit.Set))
				}
			}
		}
	}
	r.starts = resize(r.starts, rows+2)
	each(func(row, _ int) { r.starts[row+2]++ })
	for row := range rows {
		r.starts[row+2] += r.starts[row+1]
	}
	r.byRow = resize(r.byRow, r.starts[rows+1])
	each(func(row, rule int) {
		r.byRow[r.starts[row+1]] = int32(rule)
		r.starts[row+1]++
	})
}

// Rejected returns the rows that get no decision, in order.
func (r *Result) Rejected() []Rejection { return r.rejected }

// Fields returns a report for each of [Ruleset.Fields].
func (r *Result) Fields() []FieldReport { return r.fields }

// PluginFailures returns the failures that mattered, to shadow rules too, by plugin.
func (r *Result) PluginFailures() []PluginFailure { return r.failures }

// PluginTime returns how long the batch spent in calls of one of [Ruleset.Plugins].
func (r *Result) PluginTime(plugin int) time.Duration { return r.outcome.Plugins[plugin].Time }

// resize returns n zero elements, in the memory of s if that is large enough.
func resize[S ~[]E, E any](s S, n int) S { return append(s[:0], make(S, n)...) }
