package decide

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// ByScore reports whether the file has thresholds, and so a score rule.
func (p *Policy) ByScore() bool { return len(p.file.Thresholds) > 0 }

// Rule returns what a rule stands for in a row of some score.
func (p *Policy) Rule(rule int, score float64) *syntax.Rule { return p.ranked[p.resolve(rule, score)] }

// resolve returns the index in p.ranked of a rule that matches a row of some score. It leaves -1 as it is.
func (p *Policy) resolve(rule int, score float64) int {
	if rule != p.scoreRule {
		return rule
	}
	return p.reached(score)
}

// reached returns the index in p.ranked of the strongest threshold that a score reaches, or -1.
func (p *Policy) reached(score float64) int {
	// Weights of 0.7 and 0.1 reach 0.8, though their sum in binary falls just short.
	score += 1e-12 * max(math.Abs(score), 1)
	best := -1
	for i, t := range p.file.Thresholds {
		if score >= t.Score && (best < 0 || p.effects[p.scoreRule+i].place <= p.effects[best].place) {
			best = p.scoreRule + i
		}
	}
	return best
}

// AppendScoreHits appends to hits the rows that the score rule matches.
func (p *Policy) AppendScoreHits(hits []bitmap.Piece, scores []float64) []bitmap.Piece {
	for first := 0; first < len(scores); first += 64 {
		hit := bitmap.Piece{Set: int32(p.scoreRule), Word: int32(first / 64)}
		for i, score := range scores[first:min(first+64, len(scores))] {
			if p.reached(score) >= 0 {
				hit.Bits |= 1 << i
			}
		}
		if hit.Bits != 0 {
			hits = append(hits, hit)
		}
	}
	return hits
}

// Span holds the least and the most that a row's score can be.
type Span struct{ least, most float64 }

// Spans returns the span of each row's score, when the rules of hits match and those of open may.
func (p *Policy) Spans(rows int, hits, open []bitmap.Piece) []Span {
	type piece struct {
		bitmap.Piece
		open bool
	}
	spans := make([]Span, rows)
	if !p.ByScore() {
		return spans
	}
	var pieces []piece
	for i, hit := range slices.Concat(hits, open) {
		if !p.effects[hit.Set].shadow {
			pieces = append(pieces, piece{hit, i >= len(hits)})
		}
	}
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.Set, b.Set) })
	// A match never swaps the order of two scores, so it is enough to follow both ends.
	for _, piece := range pieces {
		e := &p.effects[piece.Set]
		for row := range piece.Rows() {
			before := spans[row]
			after := Span{e.add(before.least), e.add(before.most)}
			if piece.open {
				after = Span{min(before.least, after.least), max(before.most, after.most)}
			}
			spans[row] = after
		}
	}
	return spans
}

// ChangesLabel reports whether a row could get another label if rule matched it too, or if its
// score were elsewhere in its span. The winner, or -1, is that of the rules without the score rule.
func (p *Policy) ChangesLabel(rule int, winner int32, score float64, span Span) bool {
	now := p.label(int(winner), p.reached(score))
	changes := func(score float64) bool {
		threshold := p.reached(score)
		return p.label(int(winner), threshold) != now || p.label(int(winner), threshold, rule) != now
	}
	return changes(span.least) || slices.ContainsFunc(p.file.Thresholds, func(t *syntax.Threshold) bool {
		return changes(min(max(t.Score, span.least), span.most))
	})
}

// label returns the label of a row that some of p.ranked match. A -1 among them stands for none.
func (p *Policy) label(matching ...int) int {
	place, label := int32(len(p.contenders)), 0
	for _, i := range matching {
		if i >= 0 && p.effects[i].place < place {
			place, label = p.effects[i].place, p.outcomes[i+1].label
		}
	}
	return label
}
