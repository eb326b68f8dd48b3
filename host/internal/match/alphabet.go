package match

import (
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// alphabet sorts runes into the classes that an expression cannot tell apart, at most 256.
type alphabet struct {
	ascii   [utf8.RuneSelf]uint8
	starts  []rune  // where each run of runes of one class starts, rising from zero
	classes []uint8 // by run
	samples []rune  // by class, one of its runes
	anchors syntax.EmptyOp
}

func (a *alphabet) class(r rune) uint8 {
	run, exact := slices.BinarySearch(a.starts, r)
	if !exact {
		run--
	}
	return a.classes[run]
}

// context returns a rune that the expression's anchors treat as they do r.
func (a *alphabet) context(r rune) rune {
	switch {
	case r == '\n' && a.anchors&(syntax.EmptyBeginLine|syntax.EmptyEndLine) != 0:
		return '\n'
	case syntax.IsWordChar(r) && a.anchors&(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary) != 0:
		return 'a'
	}
	return ' '
}

// newAlphabet reports false if there are too many classes, or finding them is too much work.
func newAlphabet(prog *syntax.Prog) (a alphabet, ok bool) {
	// The copies that a counted repeat makes of an instruction share its runes.
	type identity struct {
		runes *rune
		n     int
		flags uint32
	}
	seen := map[identity]bool{}
	var tests []*syntax.Inst
	a.starts = []rune{0, '\n', '\n' + 1, '0', '9' + 1, 'A', 'Z' + 1, '_', '_' + 1, 'a', 'z' + 1}
	for i := range prog.Inst {
		inst := &prog.Inst[i]
		if inst.Op == syntax.InstEmptyWidth {
			a.anchors |= syntax.EmptyOp(inst.Arg)
		}
		if len(inst.Rune) == 0 {
			continue
		}
		if id := (identity{&inst.Rune[0], len(inst.Rune), inst.Arg}); !seen[id] {
			seen[id] = true
			tests = append(tests, inst)
			a.starts = appendEdges(a.starts, inst)
			if len(a.starts) > maxDFACells {
				return a, false
			}
		}
	}
	slices.Sort(a.starts)
	a.starts = slices.Compact(a.starts)
	if len(a.starts)*len(tests) > maxDFAWork {
		return a, false
	}

	classes := map[string]uint8{}
	answers := make([]byte, len(tests)+1)
	for _, r := range a.starts {
		clear(answers)
		for i, inst := range tests {
			if inst.MatchRune(r) {
				answers[i] = 1
			}
		}
		answers[len(tests)] = byte(a.context(r))
		class, known := classes[string(answers)]
		if !known {
			if len(a.samples) == 256 {
				return a, false
			}
			class = uint8(len(a.samples))
			classes[string(answers)] = class
			a.samples = append(a.samples, r)
		}
		a.classes = append(a.classes, class)
	}
	for r := range a.ascii {
		a.ascii[r] = a.class(rune(r))
	}
	return a, true
}

// appendEdges appends each rune at which inst's answer may differ from that for the rune before.
func appendEdges(edges []rune, inst *syntax.Inst) []rune {
	if len(inst.Rune) > 1 {
		for i := 0; i < len(inst.Rune); i += 2 {
			edges = append(edges, inst.Rune[i], inst.Rune[i+1]+1)
		}
		return edges
	}
	r := inst.Rune[0]
	edges = append(edges, r, r+1)
	if syntax.Flags(inst.Arg)&syntax.FoldCase != 0 {
		for f := unicode.SimpleFold(r); f != r; f = unicode.SimpleFold(f) {
			edges = append(edges, f, f+1)
		}
	}
	return edges
}
