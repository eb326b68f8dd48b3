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
type Policy struct {
	file *syntax.File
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

// outcome is a winner's label, and the lowest band that it allows.
type outcome struct{ label, band int }

// NewPolicy returns the policy of f.
func NewPolicy(f *syntax.File) *Policy {
	p := &Policy{file: f, Labels: []string{f.Default}, outcomes: []outcome{{0, leastBand(f.Default)}}}
	labels := map[string]int{f.Default: 0}
	for i, rule := range f.Rules {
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
		a, b := f.Rules[i], f.Rules[j]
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
	for _, rule := range p.file.Rules {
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
		for row := range hit.Rows() {
			winners[row] = min(winners[row], e.place)
			scores[row] += e.weight
			if e.cap > 0 {
				scores[row] = min(scores[row], e.cap)
			}
		}
	}
	for row, place := range winners {
		winners[row] = -1
		if place != none {
			winners[row] = int32(p.contenders[place])
		}
	}
}

// CountLabels adds to counts, by label, the rows of open that each one is given
// to. It changes open, and returns scratch for the next call.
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

// ChangesLabel reports whether a row that has a winner, or -1, would get another
// label if rule matched it too.
func (p *Policy) ChangesLabel(rule int, winner int32) bool {
	place := int32(len(p.contenders))
	if winner >= 0 {
		place = p.effects[winner].place
	}
	return p.effects[rule].place < place && p.outcomes[rule+1].label != p.outcomes[winner+1].label
}

// Outcome returns the label, as an index of Labels, and the band of a row.
func (p *Policy) Outcome(winner int32, score float64) (label, band int) {
	o := p.outcomes[winner+1]
	switch {
	case score >= p.file.High:
		return o.label, High
	case score >= p.file.Medium:
		return o.label, max(o.band, Medium)
	}
	return o.label, o.band
}
