package explain

import (
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/reasons"
)

// maxRules is how many of the rules that matched the text shows, and how many of the others.
const maxRules = 20

// String gives the report as text: the decision and its reasons, the values, then the rules.
func (r *Report) String() string {
	var p reasons.Page
	if r.Row != nil {
		p.Line("Row       %d (%s)", *r.Row, r.Source)
	}
	switch refusal := r.Rejected; {
	case refusal == nil:
		verdict(&p, r.Verdict)
	case refusal.Code == host.Duplicate:
		p.Line("Duplicate %s, so this one gets no decision", refusal.Reason)
	default:
		p.Line("Rejected  %s", reasons.Refusal(refusal))
	}
	p.WriteString(reasons.Notes(r.Explanation))
	r.values(&p)
	split := len(r.Rules)
	if i := slices.IndexFunc(r.Rules, func(rule host.RuleExplanation) bool { return !rule.Matched }); i >= 0 {
		split = i
	}
	r.rules(&p, r.Rules[:split], "matched")
	r.rules(&p, r.Rules[split:], "did not match")
	return p.String()
}

// maxValues is how many named values the text shows, beside the outputs.
const maxValues = 40

func (r *Report) values(p *reasons.Page) {
	if len(r.Values) > 0 {
		p.Line("")
	}
	hidden := 0
	for i, v := range r.Values {
		if i < maxValues || v.Output {
			p.WriteString(reasons.NamedValue(v))
		} else {
			hidden++
		}
	}
	if hidden > 0 {
		p.Line("%d more values; see all with --json", hidden)
	}
}

func (r *Report) rules(p *reasons.Page, rules []host.RuleExplanation, that string) {
	hidden := 0
	for i, rule := range rules {
		if won := r.Verdict != nil && rule.ID == r.Winner; i < maxRules || r.chosen || won || rule.Condition.Result == host.Failed {
			p.WriteString("\n" + reasons.Rule(rule))
		} else {
			hidden++
		}
	}
	if hidden > 0 {
		p.Line("")
		p.Line("%d more %s; see one with --rule ID, or all with --json", hidden, that)
	}
}

func verdict(p *reasons.Page, v *host.Verdict) {
	p.Line("Decision  %s: %s", v.Decision, v.Why)
	p.Line("Score     %v", v.Score)
	for i, step := range v.ScoreSteps {
		switch {
		case step.Capped:
			p.Line("          %+g %s, capped at %v", step.Weight, step.Rule, step.Total)
		case i < maxRules:
			p.Line("          %+g %s", step.Weight, step.Rule)
		case i == maxRules:
			p.Line("          and %d more rules", len(v.ScoreSteps)-i)
		}
	}
	p.Line("Band      %s: %s", v.Band, v.WhyBand)
	if len(v.FailedRules) > 0 {
		p.Line("Failed    %s: a call that the answer depends on failed", strings.Join(v.FailedRules, ", "))
	}
	if len(v.LateRules) > 0 {
		p.Line("Late      %s: the history that a window needs is gone", strings.Join(v.LateRules, ", "))
	}
}
