package host

import (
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
// of a row's lists holds.
func (r *Result) AppendCaveat(dst []string, c Caveat, row int) []string {
	if !r.HasCaveats(row) {
		return dst
	}
	r.indexes = r.caveatLists()[c].Append(r.indexes[:0], row)
	for _, i := range r.indexes {
		if c == MismatchedFields {
			dst = append(dst, r.rules.plan.Fields[i])
		} else {
			dst = append(dst, r.rules.rules[i].ID)
		}
	}
	return dst
}

// AppendFailedRules appends the rules that depend on a call that failed for a row, in
// file order. Either on_error settled them, or they could not have changed its label.
func (r *Result) AppendFailedRules(dst []int, row int) []int {
	return r.outcome.Failed.Append(dst, row)
}

// AppendLateRules appends the rules that are unknown for a row because history that
// their windows need was let go, in file order.
func (r *Result) AppendLateRules(dst []int, row int) []int { return r.outcome.Late.Append(dst, row) }

// AppendMismatchedFields appends those of [Ruleset.Fields] that could not be read in a row.
func (r *Result) AppendMismatchedFields(dst []int, row int) []int {
	return r.outcome.Mismatched.Append(dst, row)
}
