package host

import (
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/plan"
)

// Caveat is a list that a decision has when its rules could not be tested in full.
type Caveat uint8

// The caveats, in the order of the outputs. A loop ranges over Caveats.
const (
	FailedRules Caveat = iota
	LateRules
	MismatchedFields
	Caveats
)

var caveatKeys = [Caveats]string{"failed_rules", "late_rules", "mismatched_fields"}

// String returns the list's key in the outputs, such as failed_rules.
func (c Caveat) String() string { return caveatKeys[c] }

func (r *Result) caveatLists() [Caveats]plan.RowLists {
	return [...]plan.RowLists{r.outcome.Failed, r.outcome.Late, r.outcome.Mismatched}
}

func (r *Result) findCaveats() {
	r.withCaveats = r.withCaveats[:0]
	for _, lists := range r.caveatLists() {
		if len(lists) > 0 && len(r.withCaveats) == 0 {
			r.withCaveats = resize(r.withCaveats, bitmap.Words(r.Len()))
		}
		lists.AddRows(r.withCaveats)
	}
}

// HasCaveats reports whether any of a row's lists has an entry. It is far cheaper
// than asking for them.
func (r *Result) HasCaveats(row int) bool { return len(r.withCaveats) > 0 && r.withCaveats.Has(row) }

// AppendCaveat appends the ids of the rules, or the names of the fields, that one
// of a row's lists holds. An output is listed after the rules, as values.NAME.
func (r *Result) AppendCaveat(dst []string, c Caveat, row int) []string {
	if !r.HasCaveats(row) {
		return dst
	}
	r.indexes = r.caveatLists()[c].Append(r.indexes[:0], row)
	for _, i := range r.indexes {
		switch output := i - r.rules.plan.RuleCount; {
		case c == MismatchedFields:
			dst = append(dst, r.rules.plan.Fields[i])
		case output >= 0:
			dst = append(dst, r.rules.plan.Outputs[output].Rule)
		default:
			dst = append(dst, r.rules.rules[i].ID)
		}
	}
	return dst
}

// AppendFailedRules appends the rules that depend on a call that failed for a row, in
// file order. Either on_error settled them, or they could not have changed its label.
func (r *Result) AppendFailedRules(dst []int, row int) []int {
	return r.appendRules(dst, r.outcome.Failed, row)
}

// AppendLateRules appends the rules that are unknown for a row because history that
// their windows need was let go, in file order.
func (r *Result) AppendLateRules(dst []int, row int) []int {
	return r.appendRules(dst, r.outcome.Late, row)
}

// appendRules leaves out the outputs, which come last.
func (r *Result) appendRules(dst []int, lists plan.RowLists, row int) []int {
	start := len(dst)
	dst = lists.Append(dst, row)
	rules, _ := slices.BinarySearch(dst[start:], r.rules.plan.RuleCount)
	return dst[:start+rules]
}

// AppendMismatchedFields appends those of [Ruleset.Fields] that could not be read in a row.
func (r *Result) AppendMismatchedFields(dst []int, row int) []int {
	return r.outcome.Mismatched.Append(dst, row)
}
