package syntax

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// ScoreRule is the id under which the thresholds of by_score match.
const ScoreRule = "score"

// Threshold is an entry of by_score: a rule with no condition and no weight, which
// matches from a final score on.
type Threshold struct {
	Rule
	Score float64
}

func (p *parser) byScore(n *yaml.Node) {
	f := p.file
	for key, value := range p.section(n, "by_score").entries {
		action, score := Action(p.word(key, "action", actions, int(Block+1))), p.finite(value, "a threshold", 0)
		switch {
		case action > Block:
		case slices.ContainsFunc(f.Thresholds, func(t *Threshold) bool { return t.Action == action }):
			p.errorf(at(key), "by_score has %s twice", actions[action])
		default:
			rule := Rule{Pos: at(key), ID: ScoreRule, Name: ScoreRule, ReasonCode: ScoreRule, Action: action, Label: action.Label()}
			f.Thresholds = append(f.Thresholds, &Threshold{rule, score})
		}
	}
	slices.SortFunc(f.Thresholds, func(a, b *Threshold) int { return int(a.Action) - int(b.Action) })
}

// checkThresholds follows the ranking of the rules.
func (p *parser) checkThresholds() {
	f := p.file
	if i := slices.IndexFunc(f.Rules, func(r *Rule) bool { return r.ID == ScoreRule }); i >= 0 && f.Thresholds != nil {
		at := f.Rules[i].Pos
		p.errorf(at, "by_score, %s, decides under the id %q; give this rule another", f.Thresholds[0].From(at), ScoreRule)
	}
	for _, t := range f.Thresholds {
		for _, other := range f.Thresholds {
			if other.Rank > t.Rank && other.Score <= t.Score {
				p.record(&f.Doubts, t.Pos, fmt.Sprintf("by_score never gives %s: %s outranks it from a score of %g", t.Label, other.Label, other.Score), "")
				break
			}
		}
	}
}

// Ranked returns all that can win a decision: the rules, and then those of the thresholds.
func (f *File) Ranked() []*Rule {
	rules := slices.Clip(f.Rules)
	for _, t := range f.Thresholds {
		rules = append(rules, &t.Rule)
	}
	return rules
}
