package host

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/plan"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// maxElements is how many elements of an array an explanation lists.
const maxElements = 100

// Explainer decides on single rows, as a [Shard] does, and says how. One goroutine
// may use it at a time.
type Explainer struct {
	rules  *Ruleset
	tracer *plan.Tracer
	shard  *Shard
}

// NewExplainer compiles the rules again, with every part laid open, so keep the
// result for many rows. Close it before the rule set.
func (r *Ruleset) NewExplainer() *Explainer {
	tracer := r.plan.NewTracer(r.file)
	return &Explainer{r, tracer, &Shard{machine: tracer.Machine, result: Result{rules: r}}}
}

// Close ends the explainer's plugin instances.
func (e *Explainer) Close() error { return e.shard.Close() }

// Explain decides on one row of batch. The step is that of [Shard.EvaluateStep], but
// no other row is looked at: its State must have counted all that came before, and
// gains this row unless DryRun is set. Without a State, windows have no history.
//
// Every part of every rule is evaluated, so plugins get calls that a shard would skip.
func (e *Explainer) Explain(ctx context.Context, batch arrow.RecordBatch, row int, step Step) (x *Explanation, err error) {
	if row < 0 || int64(row) >= batch.NumRows() || step.Times != nil && int64(len(step.Times)) != batch.NumRows() {
		return nil, fmt.Errorf("cannot explain row %d of a batch of %d, with %d Times", row, batch.NumRows(), len(step.Times))
	}
	defer func() {
		if fault := recover(); fault != nil {
			x, err = nil, cmp.Or(plan.Interruption(fault), fmt.Errorf("cannot explain the row, whose Arrow buffers may be corrupt: %v", fault))
		}
	}()
	one := batch.NewSlice(int64(row), int64(row)+1)
	defer one.Release()
	step.Replay = false
	if step.Times != nil {
		step.Times = step.Times[row : row+1]
	}
	if row < len(step.Records) {
		step.Records = step.Records[row : row+1]
	}
	// An explanation drops the timers that fire, so its waits need no payload.
	step.Payload = nil
	if step.State == nil {
		step.State = NewState(nil)
	}
	result, err := e.shard.EvaluateStep(ctx, one, step)
	if err != nil {
		return nil, err
	}

	x = &Explanation{Rules: []RuleExplanation{}}
	for i, name := range e.rules.Fields() {
		if report := result.Fields()[i]; report.Mismatches > 0 {
			x.Mismatches = append(x.Mismatches, Mismatch{name, report.FirstReason})
		}
	}
	for _, note := range result.WindowNotes() {
		x.WindowNotes = append(x.WindowNotes, note.Kind)
	}
	if rejected := result.Rejected(); len(rejected) > 0 {
		x.Rejected = &Refusal{rejected[0].Code, rejected[0].Field, rejected[0].Reason}
		if slices.Contains([]plan.Cause{plan.TooLarge, plan.AmbiguousTime, plan.Mismatch, plan.Duplicate, plan.StateFull}, result.outcome.Rejected[0].Cause) {
			return x, nil
		}
	} else {
		x.Verdict = e.verdict(result)
	}
	x.Values, x.Rules = e.explainValues(), e.explainRules(result)
	if err := e.tracer.Err(); err != nil {
		return nil, err
	}
	return x, nil
}

func (e *Explainer) verdict(result *Result) *Verdict {
	d, matched, policy := result.Decision(0), result.AppendMatchedRules(nil, 0), e.rules.policy
	v := &Verdict{
		Decision: policy.Labels[d.Label], Matched: d.Matched, Score: d.Score, Band: d.Band.String(),
		WhyBand: policy.WhyBand(d.Rule, d.Score), MatchedRules: []string{}, ScoreSteps: []ScoreStep{},
		FailedRules: result.AppendCaveat(nil, FailedRules, 0), LateRules: result.AppendCaveat(nil, LateRules, 0),
		MismatchedFields: result.AppendCaveat(nil, MismatchedFields, 0),
	}
	before := 0.0
	for i, total := range policy.Totals(matched) {
		rule := policy.Rule(matched[i], d.Score)
		v.MatchedRules = append(v.MatchedRules, rule.ID)
		v.ScoreSteps = append(v.ScoreSteps, ScoreStep{rule.ID, rule.Weight, total, total < before+rule.Weight})
		before = total
	}
	if d.Rule >= 0 {
		v.Winner = e.rules.rules[d.Rule].ID
	}
	switch second := policy.RunnerUp(d.Rule, matched, d.Score); {
	case len(matched) == 0:
		v.Why = "no rule matched, so the default stands"
	case d.Rule < 0:
		v.Why = "every rule that matched ranks below the default, so the default stands"
	case second < 0:
		v.Why = v.Winner + " is the only rule that matched"
	default:
		v.Why = fmt.Sprintf("%s beats %s: %s", v.Winner, e.rules.rules[second].ID, policy.Why(d.Rule, second, d.Score))
	}
	return v
}

func (e *Explainer) explainValues() (values []NamedValue) {
	for _, v := range e.tracer.Values {
		reads := e.reads(v.Outline, 0)
		own := len(reads) - 1
		values = append(values, NamedValue{
			Value: reads[own], File: e.rules.included(v.File), Line: v.Line, Definition: v.Outline.Text, From: reads[:own],
			Output: slices.ContainsFunc(e.rules.outputs, func(o Output) bool { return o.Name == v.Name }),
		})
	}
	return values
}

func (e *Explainer) reads(o *syntax.Outline, row int) (values []Value) {
	for i, read := range o.Reads {
		seen := e.tracer.Read(o, i, row)
		values = append(values, Value{read.Text, seen.Type, seen.Value, seen.Problem, seen.Origin})
	}
	return values
}

func (e *Explainer) explainRules(result *Result) []RuleExplanation {
	matched, others := []RuleExplanation{}, []RuleExplanation{}
	d, failed := result.Decision(0), result.AppendFailedRules(nil, 0)
	for i, rule := range e.rules.rules {
		x := RuleExplanation{
			ID: rule.ID, File: e.rules.included(rule.File), Line: rule.Line, Label: rule.Label, Shadow: rule.Shadow, Matched: result.outcome.Matches(i).Has(0),
			Settled: slices.Contains(failed, i) && !result.outcome.Undecided(i),
		}
		if i < len(e.rules.file.Rules) {
			x.Condition, x.SuppressedBy = e.condition(e.tracer.Outlines[i], 0), e.suppressedBy(e.rules.file.Rules[i])
		} else {
			e.explainScore(&x, d.Score, result)
		}
		if !x.Matched {
			others = append(others, x)
			continue
		}
		if i != d.Rule && !rule.Shadow {
			x.Lost = e.rules.policy.Why(d.Rule, i, d.Score)
		}
		matched = append(matched, x)
	}
	return append(matched, others...)
}

// explainScore shows the threshold that a score reached, or else the lowest.
func (e *Explainer) explainScore(x *RuleExplanation, score float64, result *Result) {
	thresholds := e.rules.file.Thresholds
	t := slices.MinFunc(thresholds, func(a, b *syntax.Threshold) int { return cmp.Compare(a.Score, b.Score) })
	x.Condition = Condition{Result: False, Values: []Value{{Name: "score", Type: "number", Value: fmt.Sprint(score)}}}
	switch {
	case x.Matched:
		reached := e.rules.policy.Rule(len(e.rules.file.Rules), score)
		t, x.Condition.Result = thresholds[slices.IndexFunc(thresholds, func(t *syntax.Threshold) bool { return &t.Rule == reached })], True
	case len(result.Rejected()) > 0:
		x.Condition = Condition{Result: Unknown}
	}
	x.Label, x.Condition.Text, x.Condition.Line = t.Label, fmt.Sprintf("score >= %v", t.Score), t.Line
}

func (e *Explainer) truth(o *syntax.Outline, row int) (_ Truth, failure string) {
	switch yes, no, failure := e.tracer.Test(o, row); {
	case yes:
		return True, ""
	case no:
		return False, ""
	case failure != "":
		return Failed, failure
	}
	return Unknown, ""
}

func (e *Explainer) condition(o *syntax.Outline, row int) Condition {
	c := Condition{Text: o.Text, Line: o.Cond.At().Line}
	c.Result, c.Failure = e.truth(o, row)
	if len(o.Terms) > 0 {
		c.Failure = ""
	}
	c.Values, c.Steps = e.reads(o, row), e.steps(o.Cond)
	q, ok := o.Cond.(*syntax.Quantifier)
	if !ok || len(o.Terms) == 0 {
		for _, term := range o.Terms {
			c.Terms = append(c.Terms, e.condition(term, row))
		}
		return c
	}
	// One element is enough for any result but that of an empty array.
	found := q.All && c.Result == True || !q.All && c.Result == False
	start, end := e.tracer.Elements(o, row)
	for at := start; at < end && (at < start+maxElements || !found); at++ {
		result, _ := e.truth(o.Terms[0], at)
		found = found || result == c.Result
		if found || at < start+maxElements {
			term := e.condition(o.Terms[0], at)
			term.Element = new(at - start)
			c.Terms = append(c.Terms, term)
		}
	}
	return c
}
