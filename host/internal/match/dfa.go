package match

import (
	"encoding/binary"
	"math/bits"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// Past either limit an expression is left to package regexp.
const (
	maxDFACells = 1 << 16 // transitions, of two bytes each
	maxDFAWork  = 1 << 20 // instructions visited while building: some milliseconds
)

// The two states that end a search. Every other state is the index of its row in dfa.next.
const (
	rejected = 0
	accepted = 1
)

// undecoded stands for the state after part of a rune. No row starts there.
const undecoded = 2

// dfa answers whether an expression matches anywhere in a text. Like package regexp it reads runes,
// and an invalid byte as U+FFFD.
type dfa struct {
	alphabet
	anchored bool // some first byte rules a match out
	start    uint16
	first    [256]uint16 // by a text's first byte, the next state, or undecoded
	// next has a row for each state and a column for each class, and a last column for the end of
	// the text, which holds accepted or rejected. The first two rows are unused.
	next []uint16
}

// word returns the matching rows of one word of need, which starts at row first.
func (d *dfa) word(need uint64, first int, col Column, s *Scratch) uint64 {
	if d.anchored && bits.OnesCount64(need) >= 16 {
		need &= d.openers(col.word(first), col.Data)
	}
	size := span(col.word(first))
	if size > 8*pauseSteps {
		return filter(need, first, func(row int) bool { return d.matchLong(col.Row(row), s) })
	}
	s.Spend(size)
	return filter(need, first, func(row int) bool { return d.match(col.Row(row)) })
}

// openers returns, of up to 64 rows, at least those that their first byte does not rule out.
func (d *dfa) openers(offsets []int32, data []byte) (found uint64) {
	end := offsets[len(offsets)-1]
	if int(end) >= len(data) {
		return ^uint64(0)
	}
	for i := len(offsets) - 2; i >= 0; i-- {
		start := offsets[i]
		// The sign bits say, without a branch, that the state is not rejected or the row is empty.
		found += found + uint64(-int64(d.first[data[start]])|int64(end-start-1))>>63
		end = start
	}
	return found
}

func (d *dfa) match(text []byte) bool {
	// Unlike the steps below, these do not wait for one another.
	for len(text) > 0 && d.first[text[0]] == d.start {
		text = text[1:]
	}
	state, next := uint(d.start), d.next
	for i := 0; state > accepted; {
		var class uint
		switch {
		case i >= len(text):
			class = uint(len(d.samples))
		case text[i] < utf8.RuneSelf:
			class = uint(d.ascii[text[i]])
			i++
		default:
			r, size := utf8.DecodeRune(text[i:])
			class = uint(d.class(r))
			i += size
		}
		state = uint(next[state+class])
	}
	return state == accepted
}

// matchLong is match with pauses, which would slow its loop for every short row.
func (d *dfa) matchLong(text []byte, s *Scratch) bool {
	state := int(d.start)
	for state > accepted && len(text) > 0 {
		s.Spend(1)
		if c := text[0]; c < utf8.RuneSelf {
			state, text = int(d.next[state+int(d.ascii[c])]), text[1:]
		} else {
			r, size := utf8.DecodeRune(text)
			state, text = int(d.next[state+int(d.class(r))]), text[size:]
		}
	}
	return state == accepted || state > accepted && d.next[state+len(d.samples)] == accepted
}

// dfaBuilder is the subset construction. A state is the instructions that wait at a place in the
// text, with a rune that stands for the one before that place: ^, $ and \b need both neighbours,
// so they are followed only once the next rune is known.
type dfaBuilder struct {
	prog    *syntax.Prog
	work    int
	states  []dfaState
	ids     map[string]int
	visited []int // by instruction, the last pass that reached it
	pass    int
	stack   []uint32
	key     []byte
}

type dfaState struct {
	before  rune
	waiting []uint32
}

// newDFA returns nil if the automaton is past the limits.
func newDFA(prog *syntax.Prog) *dfa {
	letters, ok := newAlphabet(prog)
	if !ok {
		return nil
	}
	b := dfaBuilder{prog: prog, states: make([]dfaState, 2), ids: map[string]int{}, visited: make([]int, len(prog.Inst))}
	width := len(letters.samples) + 1
	before := ' '
	if letters.anchors&(syntax.EmptyBeginText|syntax.EmptyBeginLine) != 0 {
		before = -1
	}
	start := b.state(before, nil)
	next := make([]uint16, start*width)
	var ready, waiting []uint32
	for id := start; id < len(b.states); id++ {
		from := b.states[id]
		var matched bool
		for class, r := range letters.samples {
			if class == 0 || letters.context(r) != letters.context(letters.samples[class-1]) {
				ready, matched = b.follow(ready[:0], from, r)
			}
			to := accepted
			if !matched {
				waiting = b.consume(waiting[:0], ready, r)
				to = b.state(letters.context(r), waiting)
			}
			if len(b.states)*width > maxDFACells || b.work > maxDFAWork {
				return nil
			}
			next = append(next, uint16(to))
		}
		atEnd := uint16(rejected)
		ready, matched = b.follow(ready[:0], from, -1)
		if matched {
			atEnd = accepted
		}
		next = append(next, atEnd)
	}

	rows := liveRows(next, width)
	for i, id := range next {
		next[i] = rows[id]
	}
	d := &dfa{alphabet: letters, start: rows[start], next: slices.Clone(next)}
	for c := range d.first {
		d.first[c] = undecoded
		if c < utf8.RuneSelf {
			d.first[c] = next[int(d.start)+int(d.ascii[c])]
		}
	}
	d.anchored = slices.Contains(d.first[:], rejected)
	return d
}

// state returns the number of a state, which it adds if it is new.
func (b *dfaBuilder) state(before rune, waiting []uint32) int {
	b.key = append(b.key[:0], byte(before))
	for _, pc := range waiting {
		b.key = binary.LittleEndian.AppendUint32(b.key, pc)
	}
	id, ok := b.ids[string(b.key)]
	if !ok {
		id = len(b.states)
		b.ids[string(b.key)] = id
		b.states = append(b.states, dfaState{before, slices.Clone(waiting)})
	}
	return id
}

// follow appends the instructions that could read r from a state, where a new match may start too.
// It stops if a match ends before r.
func (b *dfaBuilder) follow(ready []uint32, from dfaState, r rune) (_ []uint32, matched bool) {
	holds := syntax.EmptyOpContext(from.before, r)
	b.pass++
	b.stack = append(append(b.stack[:0], from.waiting...), uint32(b.prog.Start))
	for len(b.stack) > 0 {
		pc := b.stack[len(b.stack)-1]
		b.stack = b.stack[:len(b.stack)-1]
		if b.visited[pc] == b.pass {
			continue
		}
		b.visited[pc] = b.pass
		b.work++
		switch inst := &b.prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return ready, true
		case syntax.InstAlt, syntax.InstAltMatch:
			b.stack = append(b.stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			b.stack = append(b.stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				b.stack = append(b.stack, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			ready = append(ready, pc)
		}
	}
	return ready, false
}

// consume appends, in order, the instructions that come after reading r.
func (b *dfaBuilder) consume(waiting, ready []uint32, r rune) []uint32 {
	b.work += 1 + len(ready)
	for _, pc := range ready {
		if inst := &b.prog.Inst[pc]; inst.MatchRune(r) {
			waiting = append(waiting, inst.Out)
		}
	}
	slices.Sort(waiting)
	return slices.Compact(waiting)
}

// liveRows maps each state's number to the index of its row, or to rejected if no text leads from
// it to a match, which is what lets an anchored search stop early.
func liveRows(next []uint16, width int) []uint16 {
	sources := make([][]uint16, len(next)/width)
	for i, to := range next {
		from := uint16(i / width)
		if s := sources[to]; len(s) == 0 || s[len(s)-1] != from {
			sources[to] = append(s, from)
		}
	}
	rows := make([]uint16, len(sources))
	rows[accepted] = accepted
	for queue := []uint16{accepted}; len(queue) > 0; queue = queue[1:] {
		for _, from := range sources[queue[0]] {
			if rows[from] == rejected {
				rows[from] = from * uint16(width)
				queue = append(queue, from)
			}
		}
	}
	return rows
}

// bytes returns the automaton's memory.
func (d *dfa) bytes() int { return 1024 + 2*len(d.next) + 5*cap(d.starts) + 4*len(d.samples) }
