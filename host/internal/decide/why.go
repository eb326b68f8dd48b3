package decide

import (
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Why says what the winner, or the default for -1, has over another rule that matched.
func (p *Policy) Why(winner, loser int, score float64) string {
	winner, loser = p.resolve(winner, score), p.resolve(loser, score)
	b := p.ranked[loser]
	if !slices.Contains(p.contenders, loser) {
		return fmt.Sprintf("%s ranks below the default, %s", b.Label, p.file.Default)
	}
	a := p.ranked[winner]
	switch {
	case a.Rank != b.Rank:
		return fmt.Sprintf("%s ranks above %s", a.Label, b.Label)
	case a.Severity != b.Severity:
		return fmt.Sprintf("at the same rank, severity %s is above %s", a.Severity.Word(), b.Severity.Word())
	case a.Priority != b.Priority:
		return fmt.Sprintf("at the same rank and severity, priority %d is above %d", a.Priority, b.Priority)
	case loser >= p.scoreRule:
		return "at the same rank, a rule comes before by_score"
	}
	return fmt.Sprintf("at the same rank, severity and priority, %s comes first in the file", a.ID)
}

// Totals returns the score after each of the rules that match a row, which are in file order.
func (p *Policy) Totals(matched []int) []float64 {
	totals := make([]float64, len(matched))
	var hits []bitmap.Piece
	for i, rule := range matched {
		hits = append(hits, bitmap.Piece{Set: int32(rule), Bits: 1})
		p.Decide(make([]int32, 1), totals[i:i+1], hits)
	}
	return totals
}

// WhyBand says what gave a row its band.
func (p *Policy) WhyBand(winner int, score float64) string {
	_, band := p.Outcome(int32(winner), score)
	switch {
	case band == Low:
		return fmt.Sprintf("the score is under %v", p.file.Medium)
	case band > p.outcomes[p.resolve(winner, score)+1].band:
		return fmt.Sprintf("the score is %v or more", [...]float64{Medium: p.file.Medium, High: p.file.High}[band])
	case winner < 0:
		return "the default is " + p.file.Default
	}
	return "the winner's action is " + [...]string{Medium: syntax.Review.Label(), High: syntax.Block.Label()}[band]
}

// RunnerUp returns the strongest of the matched rules but the winner, or -1.
func (p *Policy) RunnerUp(winner int, matched []int, score float64) int {
	second, best := -1, int32(len(p.contenders)+1)
	for _, rule := range matched {
		if place := p.effects[p.resolve(rule, score)].place; rule != winner && place < best {
			second, best = rule, place
		}
	}
	return second
}
