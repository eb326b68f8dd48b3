// Package lookup holds immutable tables, and sets of strings, integers and networks, and reads them
// from lookup files. All are safe for concurrent use, and asking one allocates nothing.
package lookup

import (
	"math/bits"
)

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// index is that of a hash set whose owner keeps the entries, by slot. Slots come in groups of
// eight that share a word of one-byte tags, so asking for an absent value, the usual case, reads one
// word of a small array. A free slot's tag is zero and any other has its top bit set. An entry is in
// the first group, from that of its hash, that had room.
type index struct {
	tags []uint64
	hasher
}

// newIndex leaves the index at most half full, where few groups overflow.
func newIndex(entries int) index {
	return index{make([]uint64, entries/4+1), newHasher()}
}

func (t *index) slots() int { return 8 * len(t.tags) }

func (t *index) home(hash uint64) int {
	group, _ := bits.Mul64(hash, uint64(len(t.tags)))
	return int(group)
}

func (t *index) after(group int) int {
	if group+1 == len(t.tags) {
		return 0
	}
	return group + 1
}

// candidates has the top bit of each byte of tags whose slot may hold hash. It names no free slot.
func candidates(tags, hash uint64) uint64 {
	x := tags ^ (hash&0x7f|0x80)*lowBits
	return (x - lowBits) &^ x & highBits
}

// full reports whether a group has no free slot: slots fill from the first.
func full(tags uint64) bool { return int64(tags) < 0 }

func slot(group int, candidates uint64) int { return 8*group + bits.TrailingZeros64(candidates)/8 }

// add takes a slot for a new entry.
func (t *index) add(hash uint64) int {
	group := t.home(hash)
	for full(t.tags[group]) {
		group = t.after(group)
	}
	i := slot(group, ^t.tags[group]&highBits)
	t.tags[group] |= (hash&0x7f | 0x80) << (i % 8 * 8)
	return i
}
