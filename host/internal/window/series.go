package window

import (
	"hash/maphash"
	"math"

	"github.com/sluice-rules/sluice/host/internal/kernel"
)

// What an entry is charged, with its share of an index.
const (
	entityBytes = 64 + indexBytes
	bucketBytes = 32
	indexBytes  = 16
)

// entity is one key's list of buckets, oldest first. It fills a cache line.
type entity struct {
	key Key
	// clock is the latest time of the entity's records; under Once, the first.
	clock int64
	// idle is how long after clock the entity starts to age, plus one: records that
	// are behind the watermark age from the watermark. It is 0 in a free entry.
	idle       uint32
	head, tail uint32
	// total is the sum or the number of the buckets, and drift bounds its rounding.
	drift float32
	total Value
}

// lone, as a head, says that the entity's only bucket is not in the slab: total is
// its value, and tail how many seconds before clock it lies. Most entities are so.
const lone = math.MaxUint32

// bucket is, by the fold: the sum of one second; a value that no later one
// reaches; or a distinct value, at the last time that it was seen.
type bucket struct {
	second     int64
	prev, next uint32
	value      Value
}

// series is the state of one Spec.
type series struct {
	Spec
	entities slab[entity]
	buckets  slab[bucket]
	byKey    index
	byValue  index // the buckets of a Distinct series
	// since is the time of the first record. No entity has aged from before oldest.
	since, oldest int64
	swept         uint32
}

func newSeries(spec Spec) *series {
	return &series{Spec: spec, byKey: newIndex(), byValue: newIndex(), since: math.MaxInt64, oldest: math.MaxInt64}
}

func (s *series) bucketBytes() int64 {
	return [...]int64{Sum: bucketBytes, Max: bucketBytes, Distinct: bucketBytes + indexBytes, Once: 0}[s.Fold]
}

// growth is the most that a counted row adds, which is when it displaces a lone bucket.
func (s *series) growth() int64 { return 2 * s.bucketBytes() }

func (s *series) bytes() int64 { return s.entities.len()*entityBytes + s.buckets.len()*s.bucketBytes() }

func (s *series) find(key *Key, hash uint64) uint32 {
	if n, absent := s.byKey.guess(hash); n != 0 && s.entities.at(n).key.is(key) || n == 0 && absent {
		return n
	}
	n, i := s.byKey.seek(hash, s.byKey.home(hash))
	for n != 0 && !s.entities.at(n).key.is(key) {
		n, i = s.byKey.seek(hash, s.byKey.after(i))
	}
	return n
}

// prefetch asks for the entity of a row a little way ahead, and for the slot of one
// further on, so that both are in the cache when their turn comes.
func (s *series) prefetch(hashes []uint64, row int) {
	const ahead = 16
	if x := &s.byKey; len(x.slots) >= 1<<12 && row+2*ahead < len(hashes) {
		n, _ := x.guess(hashes[row+ahead])
		kernel.Prefetch(&s.entities.at(n).key[0], &x.slots[x.home(hashes[row+2*ahead])])
	}
}

// expired says whether e has been idle for its span at the cutoff, which is the
// watermark less the lateness.
func (s *series) expired(e *entity, cutoff int64) bool {
	return e.clock+int64(e.idle-1)+s.Seconds <= cutoff
}

// visit returns the entity of a record, with no history if it is new or expired.
func (s *series) visit(key *Key, hash uint64, second, cutoff int64) (e *entity) {
	if n := s.find(key, hash); n == 0 {
		e = s.insert(key, hash)
	} else if e = s.entities.at(n); s.expired(e, cutoff) {
		s.evict(e, math.MaxInt64)
	} else {
		return e
	}
	e.clock, s.oldest = second, min(s.oldest, second)
	return e
}

func (s *series) insert(key *Key, hash uint64) *entity {
	n := s.entities.take()
	s.byKey.add(hash, n)
	e := s.entities.at(n)
	e.key = *key
	return e
}

func (e *entity) touch(watermark int64) {
	e.idle = uint32(min(max(watermark-e.clock, 0), math.MaxUint32-1)) + 1
}

// repeats reports whether a record of a Once series is a duplicate.
func (s *series) repeats(c *Column, row int, second, cutoff int64) bool {
	if !c.Keyed.Has(row) {
		return false
	}
	n := s.find(&c.Keys[row], c.Hashes[row])
	return n != 0 && second < s.entities.at(n).clock+s.Seconds && !s.expired(s.entities.at(n), cutoff)
}

// apply counts a row and answers it.
func (s *series) apply(c *Column, row int, second, watermark, cutoff int64) {
	if s.since == math.MaxInt64 {
		s.since = second
	}
	if !c.Keyed.Has(row) {
		return
	}
	s.prefetch(c.Hashes, row)
	e := s.visit(&c.Keys[row], c.Hashes[row], second, cutoff)
	if second > e.clock {
		if s.evict(e, second-s.Seconds); e.head == lone {
			e.tail += uint32(second - e.clock)
		}
		e.clock = second
	} else if second <= e.clock-s.Seconds {
		c.Moved.Set(row)
	}
	e.touch(watermark)
	if !s.Current {
		s.answer(e, c, row)
	}
	if c.Counted.Has(row) {
		s.add(e, e.clock, c.Values[row])
	}
	if s.Current {
		s.answer(e, c, row)
	}
}

func (s *series) answer(e *entity, c *Column, row int) {
	switch {
	case s.Fold == Max && e.head == 0 || math.IsNaN(e.total.Hi):
		return
	case s.Fold == Max && e.head != lone:
		c.Answers[row] = s.buckets.at(e.head).value
	default:
		c.Answers[row] = e.total
	}
	c.Answered.Set(row)
}

func (s *series) add(e *entity, second int64, v Value) {
	switch {
	case s.Fold != Sum && s.Fold != Max:
	case e.head == 0 || e.head == lone && s.Fold == Max && !e.total.above(v):
		e.head, e.tail, e.total = lone, uint32(e.clock-second), v
		return
	case e.head == lone && e.clock-int64(e.tail) == second:
		if s.Fold == Sum {
			e.accumulate(v)
		}
		return
	case e.head == lone:
		first := e.clock - int64(e.tail)
		e.head, e.tail = 0, 0
		s.push(e, first, e.total)
	}
	switch s.Fold {
	case Sum:
		if e.accumulate(v); e.tail != 0 && s.buckets.at(e.tail).second == second {
			last := s.buckets.at(e.tail)
			sum, drift := last.value.plus(v)
			last.value = sum
			e.blur(drift)
			return
		}
	case Max:
		for e.tail != 0 && !s.buckets.at(e.tail).value.above(v) {
			s.remove(e, e.tail)
		}
		if e.tail != 0 && s.buckets.at(e.tail).second == second {
			return
		}
	case Distinct:
		hash := maphash.Comparable(seed, v)
		n, i := s.byValue.seek(hash, s.byValue.home(hash))
		for n != 0 && s.buckets.at(n).value != v {
			n, i = s.byValue.seek(hash, s.byValue.after(i))
		}
		if n != 0 {
			s.remove(e, n)
		}
	case Once:
		return
	}
	s.push(e, second, v)
}

func (e *entity) accumulate(v Value) {
	total, drift := e.total.plus(v)
	e.total = total
	e.blur(drift)
}

// blur adds to the drift, where even a loss that is too small for a float32 must show.
func (e *entity) blur(drift float64) {
	if drift != 0 {
		e.drift += max(float32(drift), math.SmallestNonzeroFloat32)
	}
}

func (s *series) push(e *entity, second int64, v Value) {
	n := s.buckets.take()
	*s.buckets.at(n) = bucket{second: second, prev: e.tail, value: v}
	if e.tail == 0 {
		e.head = n
	} else {
		s.buckets.at(e.tail).next = n
	}
	if e.tail = n; s.Fold == Distinct {
		s.byValue.add(maphash.Comparable(seed, v), n)
		e.total.Hi++
	}
}

func (s *series) remove(e *entity, n uint32) {
	b := s.buckets.at(n)
	if b.prev == 0 {
		e.head = b.next
	} else {
		s.buckets.at(b.prev).next = b.next
	}
	if b.next == 0 {
		e.tail = b.prev
	} else {
		s.buckets.at(b.next).prev = b.prev
	}
	switch s.Fold {
	case Sum:
		e.accumulate(b.value.Negated())
	case Distinct:
		s.byValue.remove(maphash.Comparable(seed, b.value), n)
		e.total.Hi--
	}
	s.buckets.give(n)
}

// evict drops the buckets up to and including a second.
func (s *series) evict(e *entity, through int64) {
	head := e.head
	if head == lone {
		if e.clock-int64(e.tail) <= through {
			e.head, e.tail, e.total, e.drift = 0, 0, Value{}, 0
		}
		return
	}
	for e.head != 0 && s.buckets.at(e.head).second <= through {
		s.remove(e, e.head)
	}
	// A huge value that has left must not take the small ones beside it along.
	if e.head != head && e.drift != 0 && !(float64(e.drift) < math.Abs(e.total.Hi)*0x1p-70) {
		e.total, e.drift = Value{}, 0
		for n := e.head; n != 0; n = s.buckets.at(n).next {
			e.accumulate(s.buckets.at(n).value)
		}
	}
}

// history visits the buckets of e, oldest first.
func (s *series) history(e *entity, visit func(second int64, v Value)) {
	if e.head == lone {
		visit(e.clock-int64(e.tail), e.total)
		return
	}
	for n := e.head; n != 0; n = s.buckets.at(n).next {
		visit(s.buckets.at(n).second, s.buckets.at(n).value)
	}
}

// sweep frees the expired among the next few entities. No answer depends on it.
func (s *series) sweep(cutoff int64) {
	if s.oldest > cutoff-s.Seconds {
		return
	}
	for range min(4*groupRows, int(s.entities.end)) {
		if s.swept++; s.swept > s.entities.end {
			s.swept = 1
		}
		if e := s.entities.at(s.swept); e.idle != 0 && s.expired(e, cutoff) {
			s.evict(e, math.MaxInt64)
			s.byKey.remove(e.key.Hash(), s.swept)
			s.entities.give(s.swept)
		}
	}
}
