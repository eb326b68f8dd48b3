// Package decide turns the rows that each rule matches into a winner, a score
// and a band for each row.
package decide

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// The bands.
const (
	Low = iota
	Medium
	High
)

// Policy is the part of a rule file that decides. It is immutable.
//
// Callers number the file's rules from 0, and see all thresholds of by_score as one more
// rule, the score rule. Inside, each threshold is a rule of its own.
type Policy struct {
	file *syntax.File
	// ranked has the file's rules and, from scoreRule on, its thresholds. The slices below index it.
	ranked    []*syntax.Rule
	scoreRule int
	// Labels are the decisions that can be given, the default first.
	Labels []string
	// contenders are the rules that can win, the strongest first.
	contenders []int
	// outcomes is indexed by the winner plus one.
	outcomes []outcome
	// effects is indexed by rule.
	effects []effect
	// tiers has the label of each run of contenders that give the same one.
	tiers []int
}

// effect is what a match of a rule does.
type effect struct {
	weight, cap float64
	// place is the rule's among the contenders, and tier that of its run. Both are
	// one past the last for a rule that cannot win.
	place, tier int32
	shadow      bool
}

// add returns a score after the match.
func (e *effect) add(score float64) float64 {
	if e.cap > 0 {
		return min(score+e.weight, e.cap)
	}
	return score + e.weight
}

// outcome is a winner's label, and the lowest band that it allows.
type outcome struct{ label, band int }

// NewPolicy returns the policy of f.
func NewPolicy(f *syntax.File) *Policy {
	p := &Policy{file: f, ranked: f.Ranked(), scoreRule: len(f.Rules), Labels: []string{f.Default}, outcomes: []outcome{{0, leastBand(f.Default)}}}
	labels := map[string]int{f.Default: 0}
	for i, rule := range p.ranked {
		if _, ok := labels[rule.Label]; !ok {
			labels[rule.Label] = len(p.Labels)
			p.Labels = append(p.Labels, rule.Label)
		}
		p.outcomes = append(p.outcomes, outcome{labels[rule.Label], leastBand(rule.Action.Label())})
		if !rule.Shadow && (rule.Rank >= f.DefaultRank || rule.Action == syntax.Approve) {
			p.contenders = append(p.contenders, i)
		}
	}
	slices.SortStableFunc(p.contenders, func(i, j int) int {
		a, b := p.ranked[i], p.ranked[j]
		return cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(b.Severity, a.Severity), cmp.Compare(b.Priority, a.Priority))
	})
	p.findEffects()
	return p
}

func (p *Policy) findEffects() {
	for _, rule := range p.contenders {
		p.tiers = append(p.tiers, p.outcomes[rule+1].label)
	}
	p.tiers = slices.Compact(p.tiers)
	for _, rule := range p.ranked {
		p.effects = append(p.effects, effect{rule.Weight, rule.ScoreCap, int32(len(p.contenders)), int32(len(p.tiers)), rule.Shadow})
	}
	tier := 0
	for place, rule := range p.contenders {
		if p.outcomes[rule+1].label != p.tiers[tier] {
			tier++
		}
		p.effects[rule].place, p.effects[rule].tier = int32(place), int32(tier)
	}
}

func leastBand(label string) int {
	switch label {
	case syntax.Block.Label():
		return High
	case syntax.Review.Label():
		return Medium
	default:
		return Low
	}
}

// Matched sets in matched, which starts empty, the rows that any rule but a
// shadow matches. Here and below, the sets of hits are the rules.
func (p *Policy) Matched(matched bitmap.Bits, hits []bitmap.Piece) {
	for _, hit := range hits {
		if !p.effects[hit.Set].shadow {
			matched[hit.Word] |= hit.Bits
		}
	}
}

// Decide fills winners with each row's winning rule, or -1, and scores with its score.
// The hits of any one row must be in the order of the rules.
func (p *Policy) Decide(winners []int32, scores []float64, hits []bitmap.Piece) {
	// Until the end, winners holds places among the contenders.
	none := int32(len(p.contenders))
	for row := range winners {
		winners[row] = none
	}
	clear(scores)
	for _, hit := range hits {
		e := p.effects[hit.Set]
		if e.shadow {
			continue
		}
		if int(hit.Set) == p.scoreRule {
			for row := range hit.Rows() {
				winners[row] = min(winners[row], p.effects[p.reached(scores[row])].place)
			}
			continue
		}
		for row := range hit.Rows() {
			winners[row], scores[row] = min(winners[row], e.place), e.add(scores[row])
		}
	}
	for row, place := range winners {
		winners[row] = -1
		if place != none {
			winners[row] = int32(min(p.contenders[place], p.scoreRule))
		}
	}
}

// CountLabels adds to counts, by label, the rows of open that each one is given
// to. It changes open, and returns scratch for the next call. It knows no score rule.
func (p *Policy) CountLabels(counts []int64, open bitmap.Bits, hits []bitmap.Piece, scratch []uint64) []uint64 {
	words := len(open)
	byTier := append(scratch[:0], make([]uint64, (len(p.tiers)+1)*words)...)
	for _, hit := range hits {
		if int(hit.Word) < words {
			byTier[int(p.effects[hit.Set].tier)*words+int(hit.Word)] |= hit.Bits
		}
	}
	for tier, label := range p.tiers {
		for i, matched := range byTier[tier*words:][:words] {
			counts[label] += int64(bits.OnesCount64(open[i] & matched))
			open[i] &^= matched
		}
	}
	for _, word := range open {
		counts[0] += int64(bits.OnesCount64(word))
	}
	return byTier
}

// Strongest returns the file's own rules that can win, the strongest first.
func (p *Policy) Strongest() []int {
	return slices.DeleteFunc(slices.Clone(p.contenders), func(rule int) bool { return rule >= p.scoreRule })
}

// Outcome returns the label, as an index of Labels, and the band of a row.
func (p *Policy) Outcome(winner int32, score float64) (label, band int) {
	o := p.outcomes[p.resolve(int(winner), score)+1]
	switch {
	case score >= p.file.High:
		return o.label, High
	case score >= p.file.Medium:
		return o.label, max(o.band, Medium)
	}
	return o.label, o.band
}
