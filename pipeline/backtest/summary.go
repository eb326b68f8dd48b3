package backtest

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// result works the figures out from the sum of a complete run.
func (s *sink) result(stats *pipeline.Stats) *Result {
	t := s.total
	var all Count
	var matched [2]Count
	for a, row := range t.matched {
		for b, count := range row {
			all.add(count)
			if a == 1 {
				matched[0].add(count)
			}
			if b == 1 {
				matched[1].add(count)
			}
		}
	}
	r := &Result{
		Version: 1, Total: stats.Records, Compared: all.Records, LeftOut: t.leftOut,
		MatchedA: matched[0].Records, FireRateA: share(matched[0].Records, all.Records),
		MatchedB: matched[1].Records, FireRateB: share(matched[1].Records, all.Records),
		NewPositives: t.matched[0][1].Records, LostPositives: t.matched[1][0].Records,
		AgreementRate: share(t.matched[0][0].Records+t.matched[1][1].Records, all.Records),
		A:             s.sides[0].describe(), B: s.sides[1].describe(), Rules: s.compareRules(), Inputs: s.options.Paths, fields: s.fields,
	}
	if s.options.labelled() {
		confusion := func(m Count) Confusion {
			return Confusion{m.Positive, m.Negative, all.Positive - m.Positive, all.Negative - m.Negative}
		}
		r.Labels = &Labels{
			Column: s.options.LabelColumn, Positive: all.Positive, Negative: all.Negative,
			Unlabelled: all.Records - all.Positive - all.Negative, Assumed: all.Positive + all.Negative - t.found,
		}
		if s.labels != nil {
			r.Labels.Join = s.labels.result()
		}
		r.Accuracy = &Accuracy{
			PrecisionA: t.caught[0].precision(), RecallA: ratio(t.caught[0].Positive, all.Positive), ConfusionA: confusion(t.caught[0]),
			PrecisionB: t.caught[1].precision(), RecallB: ratio(t.caught[1].Positive, all.Positive), ConfusionB: confusion(t.caught[1]),
		}
	}
	s.compareDecisions(r)
	r.Timers = s.sumTimers()
	if s.options.WeightColumn != "" {
		r.Weighted = s.weigh(r, all)
	}
	if s.warmUp != nil {
		r.WarmUpUntil = s.warmUp.until
	}
	r.Warnings = s.warnings(r, stats)
	return r
}

// checkFields refuses a result in which a field that the options name was never found.
func (s *sink) checkFields(r *Result) error {
	switch o := s.options; {
	case r.Compared == 0:
	case s.labels != nil && r.Labels.Join.Unmatched == r.Labels.Join.Keys:
		return fmt.Errorf("no event has any key of --labels under --label-key %s; sluice inspect shows the fields of each", o.LabelKey)
	case s.labels == nil && o.LabelColumn != "" && s.total.found == 0:
		return fmt.Errorf("no record has a value for --label-column %s; sluice inspect lists the fields", o.LabelColumn)
	case r.Weighted != nil && r.Weighted.Missing == r.Compared:
		return fmt.Errorf("no record has a value for --weight-column %s; sluice inspect lists the fields", o.WeightColumn)
	}
	return nil
}

func (s *side) describe() RuleFile {
	return RuleFile{Path: s.path, Name: s.rules.Name(), Version: s.rules.Version(), Hash: s.rules.Hash(), Rules: len(s.rules.Rules()), Now: s.now}
}

func (s *sink) compareDecisions(r *Result) {
	r.Matrix, r.Changes = []Cell{}, []Change{}
	for _, name := range s.decisions {
		r.Decisions = append(r.Decisions, Decision{Decision: name})
	}
	keys := slices.SortedFunc(maps.Keys(s.total.groups), func(k, l groupKey) int { return cmp.Or(k.from-l.from, k.to-l.to, k.kind-l.kind) })
	for _, key := range keys {
		g := s.total.groups[key]
		cell := Cell{s.decisions[key.from], s.decisions[key.to], g.Count}
		r.Decisions[key.from].A.add(g.Count)
		r.Decisions[key.to].B.add(g.Count)
		if last := len(r.Matrix) - 1; last >= 0 && r.Matrix[last].From == cell.From && r.Matrix[last].To == cell.To {
			r.Matrix[last].add(g.Count)
		} else {
			r.Matrix = append(r.Matrix, cell)
		}
		if key.kind == otherDecision {
			r.Changed += g.Records
		}
		if key.kind != same {
			r.Changes = append(r.Changes, Change{kinds[key.kind], cell, append([]Sample{}, g.samples...)})
		}
	}
	slices.SortStableFunc(r.Changes, func(c, d Change) int {
		return cmp.Or(kindIndex(c.Kind)-kindIndex(d.Kind), cmp.Compare(d.Records, c.Records))
	})
}

func (s *sink) compareRules() []Rule {
	rules := make([]Rule, len(s.pairs))
	for i, pair := range s.pairs {
		t, rule := &s.total.rules[i], &rules[i]
		rule.Gained, rule.Lost, rule.Changed = t.gained, t.lost, t.changed
		for side, to := range [...]**RuleSide{&rule.A, &rule.B} {
			if pair[side] >= 0 {
				own := s.sides[side].rules.Rules()[pair[side]]
				rule.ID, *to = own.ID, &RuleSide{own.Label, own.Shadow, t.matches[side].Records, t.wins[side], t.timers[side], t.matches[side].precision()}
			}
		}
		switch {
		case rule.A == nil:
			rule.Status = Added
		case rule.B == nil:
			rule.Status = Removed
		case t.gained+t.lost > 0 || t.timers[0] != t.timers[1] || !reflect.DeepEqual(s.sides[0].definitions[rule.ID], s.sides[1].definitions[rule.ID]):
			rule.Status = Changed
		default:
			rule.Status = Unchanged
		}
	}
	slices.SortStableFunc(rules, func(p, q Rule) int {
		return cmp.Or(cmp.Compare(bit(p.Status == Unchanged), bit(q.Status == Unchanged)),
			cmp.Compare(q.Changed, p.Changed), cmp.Compare(q.Gained+q.Lost, p.Gained+p.Lost))
	})
	return rules
}

// warnings lists all that a reader needs to know before trusting the figures.
func (s *sink) warnings(r *Result, stats *pipeline.Stats) []string {
	list := slices.Compact(slices.Concat(s.sides[0].notes, s.sides[1].notes))
	if paths := retyped(s.sides[0].rules.Views(), s.sides[1].rules.Views()); s.total.untyped && len(paths) > 0 {
		list = append(list, fmt.Sprintf("WARNING: the sides read %s as different types, and a CSV cell is typed once for both, "+
			`so a cell such as "" or 1 may read otherwise than in eval; sluice convert gives a file with fixed types`, human.Clip(strings.Join(paths, ", "), maxCell)))
	}
	own := s.troubles.Stats()
	findings := [2][]words.Finding{words.Findings(stats, true, settings.Flags), words.Findings(&own, true, settings.Flags)}
	for i, found := range findings {
		for _, finding := range found {
			if !slices.Contains(findings[1-i], finding) {
				list = append(list, fmt.Sprintf("rules %s: %s", sideNames[i], finding.Text))
			} else if i == 0 {
				list = append(list, finding.Text)
			}
		}
	}
	for _, code := range slices.Sorted(maps.Keys(own.Rejections)) {
		t := own.Rejections[code]
		list = append(list, fmt.Sprintf("rules B rejected %s as %s, first at %s: %s", counted(t.Count, "record"), code, t.First, t.Reason))
	}
	for _, origin := range stats.Unreadable {
		list = append(list, fmt.Sprintf("WARNING: NOT ONE RECORD of %s could be read; check its format and --input", origin))
	}
	if r.Compared < r.Total {
		list = append(list, fmt.Sprintf("the comparison leaves out %s of %s: %s", number(r.Total-r.Compared), counted(r.Total, "record"), r.LeftOut.causes()))
	}
	if r.Compared == 0 {
		list = append(list, "WARNING: no record was compared")
	}
	if s.warmUp != nil && r.LeftOut.WarmUp <= 1 && r.Compared > 0 {
		list = append(list, fmt.Sprintf("WARNING: the warm-up ends at %s and holds %s, so the windows start all but empty; check the first record's %s, or give the time at which it ends",
			r.WarmUpUntil.Format(time.RFC3339), counted(r.LeftOut.WarmUp, "record"), s.warmUp.rules.TimeField()))
	}
	if l := r.Labels; l != nil && l.Positive+l.Negative > 0 {
		list = append(list, s.labelWarnings(l)...)
	}
	if w := r.Weighted; w != nil && w.Missing > 0 {
		list = append(list, fmt.Sprintf("the amounts leave out %s with no value for %s", counted(w.Missing, "record"), w.Column))
	}
	return append([]string{}, list...)
}

func (s *sink) labelWarnings(l *Labels) (list []string) {
	lacking, name, first := "no value for "+l.Column, l.Column, "; its first value is "+s.total.label
	if s.labels != nil {
		list, lacking, name, first = s.labels.warnings(l.Join), "no key or no label", "label", ""
	}
	if l.Unlabelled > 0 {
		list = append(list, fmt.Sprintf("precision and recall leave out %s with %s", counted(l.Unlabelled, "record"), lacking))
	}
	if l.Positive == 0 {
		list = append(list, fmt.Sprintf("WARNING: no record has a positive %s, so precision and recall say nothing%s", name, first))
	}
	if l.Negative == 0 {
		list = append(list, fmt.Sprintf("WARNING: no record has a negative %s, so precision says nothing; a missing label does not count as negative without --unlabelled negative", name))
	}
	return list
}

// causes says in words why records were left out.
func (l LeftOut) causes() string {
	var causes []string
	for _, cause := range []struct {
		count int64
		name  string
	}{
		{l.Unreadable, "unreadable"}, {l.RejectedByBoth, "rejected by both sides"}, {l.RejectedByA, "rejected by A only"},
		{l.RejectedByB, "rejected by B only"}, {l.Duplicates, "duplicate"}, {l.WarmUp, "in the warm-up"},
	} {
		if cause.count > 0 {
			causes = append(causes, number(cause.count)+" "+cause.name)
		}
	}
	return strings.Join(causes, ", ")
}

func kindIndex(kind string) int { return slices.Index(kinds[:], kind) }
