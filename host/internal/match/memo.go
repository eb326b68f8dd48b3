package match

import (
	"bytes"
	"hash/maphash"
)

const (
	memoSlots  = 1 << 13
	memoValues = memoSlots / 2
)

var memoSeed = maphash.MakeSeed()

// memo remembers a regular expression's answers within one column. It holds row numbers, not text,
// and stops looking once it is full of values that do not repeat.
type memo struct {
	slots [memoSlots]struct {
		row     int32 // plus one; zero is a free slot
		tag     uint16
		matched bool
	}
	used         []uint16 // the slots to clear, so that a small batch pays little
	hits, misses int
}

func (m *memo) reset() {
	for _, i := range m.used {
		m.slots[i].row = 0
	}
	m.used, m.hits, m.misses = m.used[:0], 0, 0
}

func (m *memo) match(re *regex, col Column, row int, s *Scratch) bool {
	text := col.Row(row)
	if m.misses >= memoValues && m.hits < m.misses/16 {
		return re.search(text, s)
	}
	hash := maphash.Bytes(memoSeed, text)
	i, tag := hash%memoSlots, uint16(hash>>48)
	for ; m.slots[i].row != 0; i = (i + 1) % memoSlots {
		if slot := m.slots[i]; slot.tag == tag && bytes.Equal(col.Row(int(slot.row-1)), text) {
			m.hits++
			return slot.matched
		}
	}
	m.misses++
	matched := re.search(text, s)
	if len(m.used) < memoValues {
		slot := &m.slots[i]
		slot.row, slot.tag, slot.matched = int32(row+1), tag, matched
		m.used = append(m.used, uint16(i))
	}
	return matched
}
