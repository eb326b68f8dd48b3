package syntax

var modelKeys = []string{"model", "name", "features", "output_index", "class"}

func (p *parser) model(pos Pos, m mapping) Cond {
	before := len(p.problems)
	score := &Model{Pos: pos, Output: -1, Class: p.name(m.get("class"), "class")}
	if n := p.need(m, "model", "name"); n != nil {
		score.Pos, score.Name = at(n), p.name(n, "model")
	}
	for _, item := range p.list(p.need(m, "features"), "features") {
		score.Features = append(score.Features, p.field(item, "each of features"))
	}
	if n := m.get("output_index"); n != nil {
		score.Output = int(p.integer(n, "output_index", 0, 1<<10))
	}
	if test := p.measured(pos, m, score, operatorByName["gt"]); len(p.problems) == before {
		return test
	}
	return &Const{Pos: pos}
}
