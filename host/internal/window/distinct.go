package window

import (
	"hash/maphash"
	"math"
)

// A value that is seen at second s is in the windows that end from s up to, not
// including, s plus the span. Each record adds to the tree the part of that stretch
// that no other record of its value covers: -1 where the part starts, and +1 where it
// ends. The number of different values in a window is then the sum of the buckets
// that are later than its end, in whatever order the records came.

// cell has the first and last times of one value of one entity within one period.
// Periods are as long as the span, so the times between those two cover nothing more,
// and only the two neighbouring periods can overlap.
type cell struct {
	digest      Value
	first, last int64
	next        uint32
}

func (s *series) period(second int64) int64 { return (second - beforeAll) / s.Seconds }

func cellHash(digest Value, period int64) uint64 {
	return maphash.Comparable(seed, [...]int64{int64(math.Float64bits(digest.Hi)), period})
}

// findCell returns nil if the value was not seen in the period.
func (s *series) findCell(digest Value, period int64) *cell {
	x, hash := &s.byValue, cellHash(digest, period)
	for n, i := x.seek(hash, x.home(hash)); n != 0; n, i = x.seek(hash, x.after(i)) {
		if c := s.cells.at(n); c.digest == digest && s.period(c.first) == period {
			return c
		}
	}
	return nil
}

func (s *series) addCell(d *detail, c cell) {
	n := s.cells.take()
	*s.cells.at(n) = c
	s.byValue.add(cellHash(c.digest, s.period(c.first)), n)
	s.enqueue(d, n)
}

func (s *series) enqueue(d *detail, n uint32) {
	s.cells.at(n).next = 0
	if d.head == 0 {
		d.head = n
	} else {
		s.cells.at(d.tail).next = n
	}
	d.tail = n
}

func (s *series) countDistinct(e *entity, second int64) Value {
	switch {
	case e.page != 0:
		return s.trees.between(*s.root(e), second, afterAll)
	case e.value == Value{}:
		// A migrated entity may have no value.
		return Value{}
	}
	return One()
}

// stretch is the seconds from start up to, not including, end.
type stretch struct{ start, end int64 }

// without takes from the stretch of a record at some second what others from first to last cover.
func (p stretch) without(second, first, last, span int64) stretch {
	if first <= second {
		p.start = max(p.start, last+span)
	} else {
		p.end = min(p.end, first)
	}
	return p
}

// uncovered takes from p what an entity, which may be nil, already covers with a value.
func (s *series) uncovered(p stretch, e *entity, second int64, digest Value) stretch {
	switch {
	case e == nil:
	case e.page != 0:
		for period := s.period(second) - 1; period <= s.period(second)+1 && p.start < p.end; period++ {
			if c := s.findCell(digest, period); c != nil {
				p = p.without(second, c.first, c.last, s.Seconds)
			}
		}
	case e.value == digest:
		p = p.without(second, e.newest, e.newest, s.Seconds)
	}
	return p
}

// addDistinct counts a value of an entity, which may be nil. It returns the entity,
// and what the value adds to the window that ends at its own second.
func (s *series) addDistinct(e *entity, key *Key, hash uint64, second int64, digest Value) (_ *entity, gain Value) {
	p := s.uncovered(stretch{second, second + s.Seconds}, e, second, digest)
	if s.base != nil {
		p = s.base.uncovered(p, s.base.find(key, hash), second, digest)
	}
	if p.start == second {
		gain = One()
	}
	switch {
	case e == nil:
		// In a dry run the base may cover a part, which the first form cannot tell.
		e = s.insert(key, hash, second, Value{})
	case e.page == 0 && e.value == digest && e.newest == second:
		return e, gain
	}
	if e.page == 0 {
		d := s.addDetail(e, second)
		if e.value != (Value{}) {
			s.cover(d, stretch{e.newest, e.newest + s.Seconds}, e.newest, e.value)
		}
		e.value = Value{}
	}
	s.cover(s.detail(e), p, second, digest)
	e.newest = max(e.newest, second)
	return e, gain
}

// cover notes that a value was seen at a second, which covers p for the first time.
func (s *series) cover(d *detail, p stretch, second int64, digest Value) {
	if p.start < p.end {
		s.trees.add(&d.root, p.start, One().Negated())
		s.trees.add(&d.root, p.end, One())
	}
	if c := s.findCell(digest, s.period(second)); c != nil {
		c.first, c.last = min(c.first, second), max(c.last, second)
		return
	}
	s.addCell(d, cell{digest: digest, first: second, last: second})
}

// dropDistinct lets go of what lies up to and including a second. The buckets leave
// their sum behind, so that the counts of earlier windows stay right.
func (s *series) dropDistinct(e *entity, through int64, records int) {
	d, rest := s.detail(e), item{}
	s.trees.drop(&d.root, through, func(second int64, v Value) {
		rest.second, rest.value = second, rest.value.plus(v)
		s.lose(e, second, second)
	})
	if rest.value.Hi != 0 {
		s.trees.add(&d.root, rest.second, rest.value)
	}
	s.dropCells(e, through, records)
}

// dropCells lets go of the cells at the head of the queue that end by a second. It
// sends up to some others to the tail, so that one that is dated ahead holds up none.
func (s *series) dropCells(e *entity, through int64, others int) {
	for d := s.detail(e); d.head != 0 && others > 0; {
		n := d.head
		c := s.cells.at(n)
		d.head = c.next
		if c.last > through {
			s.enqueue(d, n)
			others--
			continue
		}
		s.lose(e, c.first, c.last)
		s.byValue.remove(cellHash(c.digest, s.period(c.first)), n)
		s.cells.give(n)
	}
}

func (s *series) clearDistinct(e *entity) {
	s.trees.drop(s.root(e), afterAll, func(int64, Value) {})
	s.dropCells(e, afterAll, 1)
}
