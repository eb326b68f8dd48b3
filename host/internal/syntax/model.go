package syntax

import "github.com/sluice-rules/sluice/host/internal/function"

var modelKeys = []string{"model", "name", "features", "output_index", "class"}

func (p *parser) model(pos Pos, m mapping) Expr {
	score := &Model{Pos: pos, Output: -1, Class: p.name(m.get("class"), "class")}
	if n := p.need(m, "model", "name"); n != nil {
		score.Pos, score.Name = at(n), p.name(n, "model")
	}
	for _, item := range p.list(p.need(m, "features"), "features") {
		feature := p.operand(item, "each of features")
		if feature.Type() != function.Boolean {
			feature = p.numeric(feature)
		}
		score.Features = append(score.Features, feature)
	}
	if n := m.get("output_index"); n != nil {
		score.Output = int(p.integer(n, "output_index", 0, 1<<10))
	}
	return score
}
