package analysis

import (
	"reflect"

	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// DeadStep is a step of a pattern that no record can meet.
type DeadStep struct {
	// Rule indexes File.Rules, and is the first that uses the pattern. Step indexes the pattern's Steps.
	Rule, Step int
	Pattern    *syntax.Window
	// Field is one whose tests cannot be passed, or "". With OnlyArrays, a record may pass them if that is an array.
	Field      string
	OnlyArrays bool
}

// DeadSteps returns those that it can prove, in file order.
func DeadSteps(f *syntax.File) (dead []DeadStep) {
	b, seen, left := newBuilder(), map[*syntax.Window]bool{}, stepsPerFile
	for i, rule := range f.Rules {
		visit(reflect.ValueOf(rule.Condition), nil, func(node any, _ []string) {
			w, ok := node.(*syntax.Window)
			if !ok || seen[w] || len(w.Steps) == 0 || settledBy(rule, syntax.Match) {
				return
			}
			seen[w] = true
			for k, step := range w.Steps {
				p := &prover{steps: min(stepsPerRule, left)}
				left -= p.steps
				if defect, never := p.dead(b.formula(step.Where, false)); never {
					dead = append(dead, DeadStep{i, k, w, p.field(), defect == OnlyArrays})
				}
				left += p.steps
			}
		})
	}
	return dead
}
