package window

import (
	"encoding/binary"
	"math"
)

// The flags of an entity in a snapshot.
const (
	flagLost = 1 << iota
	flagPaged
	flagDetailed
)

func (s *Store) appendSnapshot(dst []byte) []byte {
	dst = appendInts(appendInts(dst, s.now, s.round, s.floor), s.recent[:]...)
	for _, series := range s.series {
		if series.clock != nil {
			dst = series.clock.append(dst)
		}
		dst = appendInts(series.losses.append(dst), series.since, series.oldest, int64(series.swept), series.entities.len())
		for n := range series.entities.end {
			dst = series.appendEntity(dst, series.entities.at(n+1))
		}
	}
	return dst
}

func (s *Store) readSnapshot(r *reader) {
	s.now, s.round, s.floor = r.time(), r.int(0, roundRows-1), r.time()
	s.recent = [...]int64{r.time(), r.time(), r.time()}
	for _, series := range s.series {
		if series.clock != nil {
			series.clock.read(r)
		}
		series.losses.read(r)
		series.since, series.oldest, series.swept = r.time(), r.time(), uint32(r.int(0, math.MaxUint32))
		for left := r.count(1); left > 0 && r.err == nil; left-- {
			series.readEntity(r)
		}
	}
}

func (c *clock) append(dst []byte) []byte {
	dst = appendInts(appendKey(append(dst, flag(c.shared, 1)), &c.sole), c.alone, c.aloneSince, c.empty, c.now)
	dst = appendInts(appendInts(dst, int64(len(c.readings))), c.readings...)
	dst = appendInts(dst, int64(len(c.votes)))
	for _, v := range c.votes {
		dst = appendInts(appendKey(dst, &c.voters[v.voter].key), v.second)
	}
	return dst
}

func (c *clock) read(r *reader) {
	c.shared, c.sole, c.alone, c.aloneSince = r.byte() != 0, r.key(), r.int(0, aloneRounds), r.second()
	c.empty, c.now = r.int(0, aloneRounds), r.time()
	for range r.int(0, sustainedRounds) {
		c.readings = append(c.readings, r.time())
	}
	for range r.int(0, maxVotes) {
		key := r.key()
		c.vote(&key, r.second())
	}
}

func (l *losses) append(dst []byte) []byte {
	dst = appendInts(dst, l.floor, l.expiredThrough, int64(len(l.gaps)))
	for _, g := range l.gaps {
		dst = appendInts(dst, g.from, g.through)
	}
	dst = append(dst, flag(l.expired != nil, 1))
	for _, word := range l.expired {
		dst = binary.AppendUvarint(dst, word)
	}
	return dst
}

func (l *losses) read(r *reader) {
	l.floor, l.expiredThrough = r.time(), r.time()
	for range r.int(0, maxGaps) {
		l.gaps = append(l.gaps, gap{r.time(), r.time()})
	}
	if r.byte() != 0 {
		l.expired = make([]uint64, filterWords)
	}
	for i := range l.expired {
		l.expired[i] = r.word()
	}
}

// appendEntity writes each bucket's second as a step from the one before, and ends
// the buckets with a step of 0.
func (s *series) appendEntity(dst []byte, e *entity) []byte {
	dst = appendInts(appendValue(appendInts(appendKey(dst, &e.key), e.newest), e.value), int64(e.lag))
	dst = append(dst, flag(e.lost != beforeAll, flagLost)|flag(e.page != 0, flagPaged)|flag(e.detailed(), flagDetailed))
	if e.lost != beforeAll {
		dst = appendInts(dst, e.lost)
	}
	if e.page == 0 {
		return dst
	}
	last := e.newest + s.Seconds + 1
	s.trees.each(*s.root(e), func(second int64, v Value) {
		dst, last = appendValue(appendInts(dst, second-last), v), second
	})
	dst = appendInts(dst, 0)
	if !e.detailed() {
		return dst
	}
	d := s.detail(e)
	dst = appendInts(dst, d.clock.candidate, int64(d.clock.lead))
	for n := d.head; n != 0; n = s.cells.at(n).next {
		c := s.cells.at(n)
		dst = appendValue(appendInts(dst, c.last-c.first+1, c.first), c.digest)
	}
	return appendInts(dst, 0)
}

// readNew reads the key and the time of an entity that must not be held yet.
func (s *series) readNew(r *reader) *entity {
	key := r.key()
	if s.find(&key, key.Hash()) != nil {
		r.fail(errDamaged)
	}
	return s.insert(&key, key.Hash(), r.second(), Value{})
}

func (s *series) readEntity(r *reader) {
	e := s.readNew(r)
	e.value, e.lag, e.lost = r.value(s.Fold), uint32(r.int(0, math.MaxUint32)), beforeAll
	flags := r.byte()
	if flags&flagLost != 0 {
		e.lost = r.time()
	}
	if flags&flagPaged == 0 {
		return
	}
	second, buckets := e.newest+s.Seconds+1, 0
	for r.err == nil {
		step := r.int(-2*maxSeconds-second, 3*maxSeconds-second)
		if step == 0 {
			break
		}
		second += step
		buckets++
		s.trees.add(&e.page, second, r.value(s.Fold))
	}
	if flags&flagDetailed == 0 {
		if buckets > pageItems || s.Fold == Distinct {
			r.fail(errDamaged)
		}
		return
	}
	d := s.addDetail(e, r.second())
	d.clock.lead = int32(r.int(0, sustainedAhead))
	for length := r.int(0, s.Seconds); length != 0; length = r.int(0, s.Seconds) {
		first := r.second()
		s.addCell(d, cell{digest: r.value(Distinct), first: first, last: first + length - 1})
	}
}
