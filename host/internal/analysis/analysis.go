// Package analysis compares the rules of a file with each other.
//
// [Prove] finds rules that cannot match or cannot win, and is never wrong.
//
// [Walk] is the conflict analysis of BlazeRules. It reads only the comparisons,
// ranges, eq and in that a rule's outermost chain of ands demands, so its findings
// are hints and no proof.
package analysis

import "github.com/sluice-rules/sluice/host/internal/syntax"

// Kind is the kind of a Finding.
type Kind uint8

// The kinds of finding.
const (
	// Conflict says that what A and B allow for Field does not overlap.
	Conflict Kind = iota
	// Subsumption says that, on every field that both test, A allows all that B
	// does, and on some field more. Field is the first of the latter.
	Subsumption
	// DeadRule says that no value of Field passes all of A's comparisons.
	DeadRule
)

// Finding is one observation about a rule or a pair of rules.
type Finding struct {
	Kind Kind
	// A and B index File.Rules. B is -1 for a DeadRule.
	A, B  int
	Field string
}

// Walk calls visit with each finding: the dead rules, then pair after pair in
// file order. It takes time in the square of the number of rules, but no memory
// for each pair.
func Walk(f *syntax.File, visit func(Finding)) {
	rules := demandsOf(f.Rules)
	for i, r := range rules {
		if r.dead != "" {
			visit(Finding{DeadRule, i, -1, r.dead})
		}
	}
	for i := range rules {
		for j := i + 1; j < len(rules); j++ {
			if rules[i].subjects&rules[j].subjects != 0 {
				comparePair(i, j, rules[i].demands, rules[j].demands, visit)
			}
		}
	}
}

func comparePair(i, j int, a, b []demand, visit func(Finding)) {
	conflict := false
	var widerA, widerB string // a field of which that rule allows what the other does not
	for len(a) > 0 && len(b) > 0 {
		x, y := &a[0], &b[0]
		if x.id <= y.id {
			a = a[1:]
		}
		if y.id <= x.id {
			b = b[1:]
		}
		if x.id != y.id {
			continue
		}
		shared, onlyX, onlyY := x.overlap(y)
		if !shared {
			conflict = true
			visit(Finding{Conflict, i, j, x.field})
		}
		if onlyX && widerA == "" {
			widerA = x.field
		}
		if onlyY && widerB == "" {
			widerB = x.field
		}
	}
	switch {
	case conflict:
	case widerA != "" && widerB == "":
		visit(Finding{Subsumption, i, j, widerA})
	case widerB != "" && widerA == "":
		visit(Finding{Subsumption, j, i, widerB})
	}
}
