package match

import (
	"regexp"
	"regexp/syntax"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/host/internal/budget"
)

// maxStates bounds the pairs of an instruction and a place in the text that a search keeps track of.
const maxStates = 1 << 18

// Groups finds where a regular expression matches, as re.FindSubmatch does. That allocates
// for each text, so short ones are searched here, by backtracking that tries no state twice.
type Groups struct {
	re       *regexp.Regexp
	prog     *syntax.Prog
	required []byte
	// ascii has, for each instruction that takes a character, a bit for each ASCII one that it does.
	ascii [][2]uint64
}

// NewGroups prepares re, which comes from regexp.Compile.
func NewGroups(re *regexp.Regexp, account *budget.Account) *Groups {
	// What compiled once compiles again.
	tree, _ := syntax.Parse(re.String(), syntax.Perl)
	prog, _ := syntax.Compile(tree.Simplify())
	account.Charge(96*len(prog.Inst), "the regular expressions")
	g := &Groups{re, prog, []byte(requiredText(tree)), make([][2]uint64, len(prog.Inst))}
	for pc := range prog.Inst {
		for r := rune(0); r < utf8.RuneSelf && prog.Inst[pc].Op >= syntax.InstRune; r++ {
			if prog.Inst[pc].MatchRune(r) {
				g.ascii[pc][r/64] |= 1 << (r % 64)
			}
		}
	}
	return g
}

// branch is a state that is still to be tried, with the bounds of the wanted group so far.
type branch struct{ pc, at, start, end int32 }

// Find returns a group of the first match, or nil. Group 0 is the whole match.
func (g *Groups) Find(text []byte, group int, s *Scratch) []byte {
	if len(g.required) > 0 && s.backend().Index(text, g.required) < 0 {
		return nil
	}
	states := len(g.prog.Inst) * (len(text) + 1)
	if states > maxStates {
		found := g.re.FindReaderSubmatchIndex(&pausingReader{text, len(g.prog.Inst), s})
		if found == nil || found[2*group] < 0 {
			return nil
		}
		return text[found[2*group]:found[2*group+1]]
	}
	s.Spend(states / 4)
	s.tried = append(s.tried[:0], make([]uint64, states/64+1)...)
	anchored := g.prog.StartCond()&syntax.EmptyBeginText != 0
	for at := 0; ; {
		if found, ok := g.matchAt(text, at, group, s); ok {
			return found
		}
		if anchored || at == len(text) {
			return nil
		}
		_, size := utf8.DecodeRune(text[at:])
		at += size
	}
}

// matchAt returns the group of the match that starts at from, if there is one.
func (g *Groups) matchAt(text []byte, from, group int, s *Scratch) ([]byte, bool) {
	s.branches = append(s.branches[:0], branch{pc: int32(g.prog.Start), at: int32(from)})
	for len(s.branches) > 0 {
		b := s.branches[len(s.branches)-1]
		s.branches = s.branches[:len(s.branches)-1]
		for alive := true; alive; {
			state := uint(b.pc)*uint(len(text)+1) + uint(b.at)
			if s.tried[state/64]>>(state%64)&1 != 0 {
				break
			}
			s.tried[state/64] |= 1 << (state % 64)
			inst, ascii := &g.prog.Inst[b.pc], &g.ascii[b.pc]
			b.pc = int32(inst.Out)
			switch inst.Op {
			case syntax.InstMatch:
				if group == 0 {
					return text[from:b.at], true
				}
				return text[b.start:b.end], true
			case syntax.InstAlt, syntax.InstAltMatch:
				s.branches = append(s.branches, branch{int32(inst.Arg), b.at, b.start, b.end})
			case syntax.InstCapture:
				if int(inst.Arg) == 2*group {
					b.start = b.at
				} else if int(inst.Arg) == 2*group+1 {
					b.end = b.at
				}
			case syntax.InstEmptyWidth:
				alive = holdsAt(inst, text, int(b.at))
			case syntax.InstNop:
			case syntax.InstFail:
				alive = false
			default:
				if int(b.at) < len(text) && text[b.at] < utf8.RuneSelf {
					alive = ascii[text[b.at]/64%2]>>(text[b.at]%64)&1 != 0
					b.at++
					continue
				}
				r, size := utf8.DecodeRune(text[b.at:])
				alive = size > 0 && inst.MatchRune(r)
				b.at += int32(size)
			}
		}
	}
	return nil, false
}

// holdsAt reports whether an anchor or a word boundary holds at an offset.
func holdsAt(inst *syntax.Inst, text []byte, at int) bool {
	// Only ASCII characters make a difference, so the neighbouring bytes are enough.
	before, after := rune(-1), rune(-1)
	if at > 0 {
		before = rune(text[at-1])
	}
	if at < len(text) {
		after = rune(text[at])
	}
	return syntax.EmptyOp(inst.Arg)&^syntax.EmptyOpContext(before, after) == 0
}
