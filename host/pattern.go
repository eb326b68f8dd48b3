package host

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host/internal/analysis"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// lintSteps returns a lint for each step of a pattern that no record can meet.
func (r *Ruleset) lintSteps() (lints []Lint) {
	for _, dead := range analysis.DeadSteps(r.file) {
		step, name := dead.Pattern.Steps[dead.Step], dead.Pattern.StepName(dead.Step)+" of the "+dead.Pattern.Function.Name
		l := Lint{Kind: "never_matches", Rule: r.file.Rules[dead.Rule].ID, File: r.included(step.File), Line: step.Line, Field: dead.Field}
		switch {
		case dead.OnlyArrays:
			l.Kind, l.Message = "needs_array", fmt.Sprintf("%s can never match unless %q is an array: no single value passes all its tests", name, l.Field)
		case l.Field != "":
			l.Message = fmt.Sprintf("%s can never match: no value of %q passes its tests", name, l.Field)
		default:
			l.Message = name + " can never match"
		}
		lints = append(lints, l)
	}
	return lints
}

// steps explains those of a condition that is a pattern, or the name of one.
func (e *Explainer) steps(c syntax.Cond) (steps []PatternStep) {
	switch c := c.(type) {
	case *syntax.Named:
		return e.steps(c.Value.Cond)
	case *syntax.Not:
		if c.Pos == c.Term.At() {
			return e.steps(c.Term)
		}
	}
	w := syntax.PatternOf(c)
	if w == nil {
		return nil
	}
	for i, rows := range e.tracer.Steps(e.rules.file, w) {
		step := PatternStep{Text: w.StepWords(i), Line: w.Steps[i].Line, Met: rows.Rows.Has(0)}
		for _, met := range slices.Backward(rows.Met) {
			step.Records = append(step.Records, describeRecord(met))
		}
		steps = append(steps, step)
	}
	return steps
}

// suppressedBy returns the match because of which a rule's is none, or nil.
func (e *Explainer) suppressedBy(rule *syntax.Rule) *Record {
	if rule.Suppress == nil {
		return nil
	}
	if met := e.tracer.Steps(e.rules.file, rule.Suppress)[0].Met; len(met) > 0 {
		return new(describeRecord(met[0]))
	}
	return nil
}

func describeRecord(r window.Record) Record {
	described := Record{Time: time.UnixMilli(r.Millis).UTC()}
	if r.Number != window.NoRecord {
		described.Number = &r.Number
	}
	return described
}
