package backtest

import (
	"slices"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// troubles gathers for the candidate what the runner's stats hold for the rules.
type troubles struct {
	mismatches, notes, failures, unscored byName
	rejections                            byName // by code
	present                               []bool // parallel to the candidate's fields
}

type byName map[string]pipeline.Trouble

func newTroubles(rules *host.Ruleset) troubles {
	return troubles{present: make([]bool, len(rules.Fields()))}
}

func (m *byName) add(name string, t pipeline.Trouble) {
	if *m == nil {
		*m = byName{}
	}
	if sum, ok := (*m)[name]; ok {
		sum.Count += t.Count
		t = sum
	}
	(*m)[name] = t
}

func (t *troubles) count(b *pipeline.Batch) {
	note := func(m *byName, name string, rows, first int, reason string) {
		if rows == 0 {
			return
		}
		trouble := pipeline.Trouble{Count: int64(rows), Reason: reason}
		if _, seen := (*m)[name]; !seen {
			trouble.First = locate(b, first)
		}
		m.add(name, trouble)
	}
	for i, field := range b.CandidateResult.Fields() {
		t.present[i] = field.Present
		note(&t.mismatches, b.Candidate.Fields()[i], field.Mismatches, field.FirstRow, field.FirstReason)
	}
	for _, n := range b.CandidateResult.WindowNotes() {
		note(&t.notes, n.Kind, n.Rows, n.FirstRow, "")
	}
	for _, f := range b.CandidateResult.PluginFailures() {
		note(&t.failures, f.Plugin, f.Rows, f.FirstRow, f.FirstReason)
	}
	for _, f := range b.CandidateResult.ModelFailures() {
		note(&t.unscored, f.Model, f.Rows, f.FirstRow, f.FirstReason)
	}
	for _, r := range b.CandidateResult.Rejected() {
		if r.Code != host.Duplicate {
			note(&t.rejections, r.Code, 1, r.Row, r.Reason)
		}
	}
}

func (t *troubles) maps() [5]*byName {
	return [...]*byName{&t.mismatches, &t.notes, &t.failures, &t.unscored, &t.rejections}
}

func (t *troubles) add(u *troubles) {
	for i, more := range u.maps() {
		for name, trouble := range *more {
			t.maps()[i].add(name, trouble)
		}
	}
	for i, present := range u.present {
		t.present[i] = t.present[i] || present
	}
}

// stats gives the troubles in the runner's form. Fields can be absent only if some record was read.
func (t *troubles) stats(rules *host.Ruleset, read bool) *pipeline.Stats {
	stats := &pipeline.Stats{
		Mismatches: t.mismatches, WindowNotes: t.notes, PluginFailures: t.failures,
		ModelFailures: t.unscored, Faults: map[string]int64{},
	}
	for code, trouble := range t.rejections {
		stats.Faults[code] = trouble.Count
	}
	for i, present := range t.present {
		if read && !present {
			stats.AbsentFields = append(stats.AbsentFields, rules.Fields()[i])
		}
	}
	slices.Sort(stats.AbsentFields)
	return stats
}
