package match

import (
	"bytes"
	"math/bits"
	"slices"
	"strings"
)

// maxTableCells bounds the transition table of a Substrings at 8 MiB.
const maxTableCells = 1 << 21

// attention marks a transition whose target ends a pattern or has no row in the table. The other
// bits are then the target's number, and otherwise the index of its row.
const attention = 1 << 31

// Substrings finds many patterns in one pass over each row, with an Aho-Corasick automaton.
//
// Nodes are numbered breadth first, so the shallow ones, where a search spends its time, come first.
// As many as fit have a row in the table; deeper ones search their children and follow fallbacks.
// Beside the table, memory is 17 bytes for each byte of the patterns at most.
type Substrings struct {
	class  [256]uint8
	width  uint32 // classes
	tabled uint32 // nodes that have a row
	table  []uint32
	nodes  []node  // and one more, which ends the last node's children
	sizes  []int32 // by pattern
	labels []byte  // by node, the byte that leads to it
}

type node struct {
	children uint32 // the first child; they run up to the next node's first
	fallback uint32 // the node of the longest proper suffix
	ending   uint32 // the nearest node that ends a pattern, from here along the fallbacks; 0 if none
	pattern  int32  // the pattern that ends here, or -1
}

// SubstringsBytes returns the most memory that [NewSubstrings] takes for patterns.
func SubstringsBytes(patterns []string) int {
	size := 0
	for _, pattern := range patterns {
		size += len(pattern)
	}
	// The nodes grow by appending.
	return 2*17*size + 4*min(256*(size+1), maxTableCells)
}

// NewSubstrings builds the automaton for patterns, which are distinct and not empty.
func NewSubstrings(patterns []string) *Substrings {
	return newSubstrings(patterns, maxTableCells)
}

func newSubstrings(patterns []string, cells uint32) *Substrings {
	s := new(Substrings)
	s.buildTrie(patterns)
	s.assignClasses()
	count := uint32(len(s.labels))
	s.tabled = max(1, min(count, cells/s.width))
	s.table = make([]uint32, s.tabled*s.width)
	for id := range count {
		from := s.nodes[id]
		if id < s.tabled {
			copy(s.row(id), s.row(from.fallback))
		}
		for child := from.children; child < s.nodes[id+1].children; child++ {
			to := &s.nodes[child]
			if id > 0 {
				to.fallback = s.step(from.fallback, s.labels[child])
			}
			to.ending = s.nodes[to.fallback].ending
			if to.pattern >= 0 {
				to.ending = child
			}
			if id < s.tabled {
				s.row(id)[s.class[s.labels[child]]] = s.transition(child)
			}
		}
	}
	return s
}

// buildTrie makes a node of each range of the sorted patterns that shares a prefix.
func (s *Substrings) buildTrie(patterns []string) {
	order := make([]int32, len(patterns))
	for i := range order {
		order[i] = int32(i)
		s.sizes = append(s.sizes, int32(len(patterns[i])))
	}
	slices.SortFunc(order, func(a, b int32) int { return strings.Compare(patterns[a], patterns[b]) })
	s.labels = []byte{0}
	var level, deeper [][]int32
	level = append(level, order)
	for depth := 0; len(level) > 0; depth++ {
		for _, group := range level {
			n := node{children: uint32(len(s.labels)), pattern: -1}
			if len(group) > 0 && len(patterns[group[0]]) == depth {
				n.pattern, group = group[0], group[1:]
			}
			for len(group) > 0 {
				label, size := patterns[group[0]][depth], 1
				for size < len(group) && patterns[group[size]][depth] == label {
					size++
				}
				s.labels = append(s.labels, label)
				deeper, group = append(deeper, group[:size]), group[size:]
			}
			s.nodes = append(s.nodes, n)
		}
		level, deeper = deeper, level[:0]
	}
	s.nodes = append(s.nodes, node{children: uint32(len(s.labels))})
}

// assignClasses gives each byte of the patterns a column, and all other bytes one between them.
func (s *Substrings) assignClasses() {
	var used [256]bool
	for _, label := range s.labels[1:] {
		used[label] = true
	}
	if slices.Contains(used[:], false) {
		s.width = 1
	}
	for b := range used {
		if used[b] {
			s.class[b] = uint8(s.width)
			s.width++
		}
	}
}

func (s *Substrings) row(id uint32) []uint32 { return s.table[id*s.width:][:s.width] }

func (s *Substrings) transition(id uint32) uint32 {
	if id >= s.tabled || s.nodes[id].ending != 0 {
		return id | attention
	}
	return id * s.width
}

// step returns the node that b leads to.
func (s *Substrings) step(id uint32, b byte) uint32 {
	for ; id >= s.tabled; id = s.nodes[id].fallback {
		first := s.nodes[id].children
		if i := bytes.IndexByte(s.labels[first:s.nodes[id+1].children], b); i >= 0 {
			return first + uint32(i)
		}
	}
	to := s.row(id)[s.class[b]]
	if to >= attention {
		return to - attention
	}
	return to / s.width
}

// Match sets in dst[p] the rows of need that hold pattern p, and touches no other bit.
func (s *Substrings) Match(dst [][]uint64, need []uint64, col Column, scratch *Scratch) {
	for w, word := range need {
		if word == 0 {
			continue
		}
		size := span(col.word(w * 64))
		scratch.Spend(size)
		if bits.OnesCount64(word) >= 32 && int(s.tabled) == len(s.labels) && size <= 8*pauseSteps {
			s.scan(dst, w, word, col, scratch)
			continue
		}
		for ; word != 0; word &= word - 1 {
			row := w*64 + bits.TrailingZeros64(word)
			s.search(dst, row, col.Row(row), scratch)
		}
	}
}

func (s *Substrings) search(dst [][]uint64, row int, text []byte, scratch *Scratch) {
	table, state := s.table, uint32(0)
	for i := 0; i < len(text); i++ {
		if i%pauseSteps == pauseSteps-1 {
			scratch.pause()
		}
		state = table[state+uint32(s.class[text[i]])]
		if state < attention {
			continue
		}
		id := state - attention
		for {
			scratch.Spend(1)
			for end := s.nodes[id].ending; end != 0; end = s.nodes[s.nodes[end].fallback].ending {
				dst[s.nodes[end].pattern][row>>6] |= 1 << (row & 63)
				scratch.Spend(1)
			}
			if id < s.tabled || i+1 == len(text) {
				break
			}
			i++
			id = s.step(id, text[i])
		}
		state = id * s.width
	}
}

// scan searches the rows of word w as four pieces of text at once, because each step of one search
// has to wait for the step before. A piece runs on from one row into the next, and finds that start
// in an earlier row are dropped. Every node has a row in the table.
func (s *Substrings) scan(dst [][]uint64, w int, need uint64, col Column, scratch *Scratch) {
	offsets := col.word(w * 64)
	var pieces [4][]byte
	var starts, rows [4]int
	for k := range pieces {
		rows[k] = k * (len(offsets) - 1) / 4
		starts[k] = int(offsets[rows[k]])
		pieces[k] = col.Data[starts[k]:offsets[(k+1)*(len(offsets)-1)/4]]
	}
	// record notes the patterns that end at byte i of piece k, and returns the plain state.
	record := func(k, i int, state uint32) uint32 {
		id, at, row := state-attention, starts[k]+i, rows[k]
		for int(offsets[row+1]) <= at {
			row++
		}
		rows[k] = row
		for end := s.nodes[id].ending; end != 0; end = s.nodes[s.nodes[end].fallback].ending {
			scratch.Spend(1)
			if p := s.nodes[end].pattern; at+1-int(s.sizes[p]) >= int(offsets[row]) {
				dst[p][w] |= need & (1 << row)
			}
		}
		return id * s.width
	}

	var states [4]uint32
	shortest := min(len(pieces[0]), len(pieces[1]), len(pieces[2]), len(pieces[3]))
	for i := 0; i < shortest; i++ {
		i = s.advance(&states, &pieces, i, shortest)
		for k, state := range states {
			if state >= attention {
				states[k] = record(k, i, state)
			}
		}
	}
	for k, state := range states {
		for i := shortest; i < len(pieces[k]); i++ {
			state = s.table[state+uint32(s.class[pieces[k][i]])]
			if state >= attention {
				state = record(k, i, state)
			}
		}
	}
}

// advance steps four searches from byte i until one needs attention or they reach byte n.
func (s *Substrings) advance(states *[4]uint32, pieces *[4][]byte, i, n int) int {
	table, class := s.table, &s.class
	p, q, r, t := pieces[0][:n], pieces[1][:n], pieces[2][:n], pieces[3][:n]
	a, b, c, d := states[0], states[1], states[2], states[3]
	for ; uint(i) < uint(n); i++ {
		a, b = table[a+uint32(class[p[i]])], table[b+uint32(class[q[i]])]
		c, d = table[c+uint32(class[r[i]])], table[d+uint32(class[t[i]])]
		if a|b|c|d >= attention {
			break
		}
	}
	*states = [4]uint32{a, b, c, d}
	return i
}
