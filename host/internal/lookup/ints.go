package lookup

import "slices"

// Ints is a set of integers: a bitmap if they lie close together, and otherwise a hash set.
type Ints struct {
	least  int64
	bitmap []uint64 // bit i stands for least+i
	index
	values   []int64 // by slot; nil with a bitmap
	distinct int
}

// NewInts returns the set of values, which may repeat.
func NewInts(values []int64) *Ints {
	s := new(Ints)
	if len(values) == 0 {
		return s
	}
	s.least = slices.Min(values)
	if words := uint64(slices.Max(values)-s.least)/64 + 1; words <= uint64(2*len(values)+64) {
		s.bitmap = make([]uint64, words)
	} else {
		s.index = newIndex(len(values))
		s.values = make([]int64, s.slots())
	}
	for _, v := range values {
		if s.Contains(v) {
			continue
		}
		s.distinct++
		if i := uint64(v - s.least); s.values == nil {
			s.bitmap[i/64] |= 1 << (i % 64)
		} else {
			s.values[s.add(s.hash(uint64(v), 0))] = v
		}
	}
	return s
}

// Contains reports whether v is in the set.
func (s *Ints) Contains(v int64) bool {
	if s.values == nil {
		i := uint64(v - s.least)
		return i/64 < uint64(len(s.bitmap)) && s.bitmap[i/64]>>(i%64)&1 != 0
	}
	hash := s.hash(uint64(v), 0)
	for group := s.home(hash); ; group = s.after(group) {
		tags := s.tags[group]
		for c := candidates(tags, hash); c != 0; c &= c - 1 {
			if s.values[slot(group, c)] == v {
				return true
			}
		}
		if !full(tags) {
			return false
		}
	}
}

// Len returns the number of distinct values.
func (s *Ints) Len() int { return s.distinct }
