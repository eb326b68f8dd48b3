package decide

// Strongest returns the rules that can win, the strongest first.
func (p *Policy) Strongest() []int { return p.contenders }
