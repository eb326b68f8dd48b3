package window

import (
	"math"

	"github.com/sluice-rules/sluice/host/internal/kernel"
)

// What an entry is charged, with its share of an index or of a page's spare room.
// Charges follow what is held and not how it is laid out, which a restore changes.
const (
	indexBytes  = 16
	entityBytes = 64 + indexBytes
	bucketBytes = 48
	detailBytes = 32
	cellBytes   = 40 + indexBytes
)

// minDisorder is the least that [DefaultDisorder] stands for.
const minDisorder = 5 * 60

// entity is one key's history. It fills a cache line, and grows through three forms:
//
//   - With no page, its only bucket is value, at newest. Most entities are so.
//   - Up to pageItems buckets are in its page.
//   - Past that, its page has a size of 0 and the number of a detail.
type entity struct {
	key Key
	// newest is the latest time of its records, and value their fold in the window
	// that ends then. Under Distinct, value serves only the first form, as a digest.
	newest int64
	value  Value
	// lost is the second up to which it may have lost records.
	lost int64
	page page
	// lag has the flag lagged, and below it how long after newest the entity starts to
	// age: one whose records are behind the stream ages from the stream's time.
	lag uint32
}

// lagged marks an entity that has had a record well behind the stream, or before the
// stream had a time. For it, a record of the stream's time may be dated far ahead.
const lagged = 1 << 31

// agesFrom returns the second from which the entity counts as idle.
func (e *entity) agesFrom() int64 { return e.newest + int64(e.lag&^lagged) }

func (e *entity) ageFrom(second int64) {
	e.lag = e.lag&lagged | uint32(min(max(second-e.newest, 0), lagged-1))
}

func (e *entity) detailed() bool { return e.page != 0 && e.page.size() == 0 }

// detail is the rest of a busy entity.
type detail struct {
	clock entityClock
	root  page
	// head and tail are the ends of its queue of cells, under Distinct.
	head, tail uint32
}

// series is the state of one Spec.
type series struct {
	Spec
	// entities has no free entries, so its order, which the sweep follows, can be saved.
	entities slab[entity]
	byKey    index
	details  slab[detail]
	trees    trees
	cells    slab[cell]
	byValue  index // of cells
	losses   losses
	// clock is nil unless the series' column votes.
	clock *clock
	// base is set in a dry run. It holds what came before, and the series only what the run adds.
	base *series
	// since is the time of the first record. No entity has aged from before oldest.
	since, oldest int64
	swept         uint32
}

// retention is what decides, for some rows, which history may be let go.
type retention struct {
	// stream is the stream's time.
	stream, lateness int64
	// reach is how far before an entity's time its history is needed.
	reach int64
}

func (s *series) retention(b *Block, stream int64) retention {
	disorder := b.Disorder
	if disorder == DefaultDisorder {
		disorder = max(s.Seconds, minDisorder)
	}
	return retention{stream, b.Lateness, s.Seconds + disorder}
}

// unneeded returns the second up to which the stream's time lets an entity's history
// go, after a record of some second. The stream sustains the time of a record that is
// in step with it, if the entity has never been behind.
func (s *series) unneeded(e *entity, second int64, keep *retention) int64 {
	through := int64(beforeAll)
	if cutoff := keep.stream - keep.lateness; second > cutoff {
		through = cutoff - s.Seconds
	}
	if e.lag&lagged == 0 && second >= keep.stream && second <= keep.stream+keep.reach {
		through = max(through, keep.stream-keep.reach)
	}
	return through
}

func newSeries(spec Spec, floor int64) *series {
	return &series{
		Spec: spec, byKey: newIndex(), byValue: newIndex(), trees: newTrees(spec.Fold),
		losses: losses{expiredThrough: beforeAll, floor: floor}, since: afterAll, oldest: afterAll,
	}
}

// growth is the most that a counted row adds, which is when its entity leaves the first form.
func (s *series) growth() int64 {
	if s.Fold == Distinct {
		return detailBytes + 2*(cellBytes+2*bucketBytes)
	}
	return 2 * bucketBytes
}

func (s *series) bytes() int64 {
	return s.entities.len()*entityBytes + s.details.len()*detailBytes + s.trees.buckets*bucketBytes + s.cells.len()*cellBytes
}

// find returns nil for an entity that is not held.
func (s *series) find(key *Key, hash uint64) *entity {
	n, absent := s.byKey.guess(hash)
	if n == 0 && absent {
		return nil
	}
	if n != 0 && s.entities.at(n).key.is(key) {
		return s.entities.at(n)
	}
	for n, i := s.byKey.seek(hash, s.byKey.home(hash)); n != 0; n, i = s.byKey.seek(hash, s.byKey.after(i)) {
		if e := s.entities.at(n); e.key.is(key) {
			return e
		}
	}
	return nil
}

// prefetch asks for the slot of a row some way ahead, the entity of a nearer one and
// the page of one nearer still, so that all are in the cache when their turn comes.
func (s *series) prefetch(hashes []uint64, row int, asked *[prefetchRows]uint32) {
	x := &s.byKey
	if len(x.slots) < 1<<12 || row+3*prefetchRows >= len(hashes) {
		return
	}
	n, _ := x.guess(hashes[row+2*prefetchRows])
	kernel.Prefetch(&s.entities.at(n).key[0], &x.slots[x.home(hashes[row+3*prefetchRows])])
	place := &asked[uint(row)%prefetchRows]
	if p := s.entities.at(*place).page; p.size() > 0 {
		items := s.trees.items(p)
		kernel.Prefetch(items[0].word(), items[len(items)-1].word())
	}
	*place = n
}

const prefetchRows = 8

// insert adds an entity in its first form.
func (s *series) insert(key *Key, hash uint64, second int64, v Value) *entity {
	n := s.entities.take()
	s.byKey.add(hash, n)
	e := s.entities.at(n)
	*e = entity{key: *key, newest: second, value: v, lost: s.losses.ofAbsent(key)}
	s.oldest = min(s.oldest, second)
	return e
}

func (s *series) detail(e *entity) *detail { return s.details.at(e.page.number()) }

// addDetail gives an entity its third form.
func (s *series) addDetail(e *entity, second int64) *detail {
	n := s.details.take()
	d := s.details.at(n)
	*d = detail{clock: entityClock{candidate: second}, root: e.page}
	e.page = page(n) << 4
	return d
}

func (s *series) root(e *entity) *page {
	if e.detailed() {
		return &s.detail(e).root
	}
	return &e.page
}

// window returns the fold of an entity's records in the span that ends at a second.
// The entity may be nil.
func (s *series) window(e *entity, second int64) Value {
	switch {
	case e == nil || second-s.Seconds >= e.newest || e.page == 0 && second < e.newest:
		return s.Fold.empty()
	case s.Fold == Distinct:
		return s.countDistinct(e, second)
	case e.page == 0 || second == e.newest:
		return e.value
	}
	return s.trees.between(*s.root(e), second-s.Seconds, second)
}

// lacks says whether an entity, which may be nil, may have lost records in the span
// that ends at a second, or under Once in the span on either side.
func (s *series) lacks(e *entity, key *Key, second int64) bool {
	after, through := second-s.Seconds, second
	if s.Fold == Once {
		through += s.Seconds - 1
	}
	switch {
	case after < s.losses.floor:
		return true
	case e != nil:
		return after < e.lost && s.losses.within(after, min(through, e.lost))
	}
	return after < s.losses.expiredThrough && s.losses.within(after, min(through, s.losses.ofAbsent(key)))
}

// repeats reports whether a record of a Once series is a duplicate.
func (s *series) repeats(c *Column, row int, second int64) bool {
	if !c.Keyed.Has(row) {
		return false
	}
	e := s.find(&c.Keys[row], c.Hashes[row])
	if e != nil && (s.window(e, second).Hi > 0 || s.window(e, second+s.Seconds-1).Hi > 0) {
		return true
	}
	return s.base != nil && s.base.repeats(c, row, second)
}

// apply answers a row that has an entity, and counts it.
func (s *series) apply(c *Column, row int, second int64, keep *retention) {
	key, hash, v := &c.Keys[row], c.Hashes[row], c.Values[row]
	e := s.find(key, hash)
	before := s.window(e, second)
	answer, late := before, s.lacks(e, key, second)
	if s.base != nil {
		old := s.base.find(key, hash)
		answer, late = s.Fold.combine(answer, s.base.window(old, second)), s.base.lacks(old, key, second)
	}
	if c.Counted.Has(row) {
		gain := v
		if s.Fold == Distinct {
			gain = One()
		}
		switch {
		case e == nil && (s.Fold != Distinct || s.base == nil):
			e = s.insert(key, hash, second, v)
		case e != nil && e.newest <= s.unneeded(e, second, keep):
			s.clear(e)
			e.newest, e.value = second, v
		case s.Fold == Distinct:
			e, gain = s.addDistinct(e, key, hash, second, v)
		default:
			s.add(e, second, v, before)
		}
		if s.Current {
			answer = s.Fold.combine(answer, gain)
		}
		e.ageFrom(keep.stream)
		if second < keep.stream-keep.reach || keep.stream == beforeAll {
			e.lag |= lagged
		}
		if e.page != 0 && s.base == nil {
			s.trim(e, second, keep)
		}
	}
	switch {
	case late:
		c.Late.Set(row)
	case !math.IsNaN(answer.Hi):
		c.Answers[row] = answer
		c.Answered.Set(row)
	}
}

// add counts a value, given the entity's window at its second.
func (s *series) add(e *entity, second int64, v, window Value) {
	if e.page == 0 && second != e.newest {
		s.trees.add(&e.page, e.newest, e.value)
	}
	if e.page.size() == pageItems {
		s.addDetail(e, second)
	}
	if e.page != 0 {
		s.trees.add(s.root(e), second, v)
	}
	switch {
	case second > e.newest:
		e.newest, e.value = second, s.Fold.combine(window, v)
	case second > e.newest-s.Seconds:
		e.value = s.Fold.combine(e.value, v)
	}
}

// trim lets go of what an entity need not keep, after a record of some second.
func (s *series) trim(e *entity, second int64, keep *retention) {
	if !e.detailed() {
		// A quiet entity has no time of its own, so only the stream's counts.
		if through := s.unneeded(e, second, keep); s.trees.items(e.page)[0].second <= through {
			s.drop(e, through)
		}
		return
	}
	switch sustained, records := s.detail(e).clock.vote(second, keep.stream, keep.reach); {
	case records == 0:
	case s.Fold == Distinct:
		s.dropDistinct(e, sustained-keep.reach, records)
	default:
		s.drop(e, sustained-keep.reach)
	}
}

// drop lets go of the buckets up to and including a second.
func (s *series) drop(e *entity, through int64) {
	s.trees.drop(s.root(e), through, func(second int64, _ Value) { s.lose(e, second, second) })
}

func (s *series) lose(e *entity, from, through int64) {
	e.lost = max(e.lost, through)
	s.losses.add(from, through, s.Seconds)
}

// sweep lets go of those among the next few entities that have been idle for their span at the cutoff.
func (s *series) sweep(cutoff int64) {
	if s.oldest > cutoff-s.Seconds {
		return
	}
	// Passing an entity counts for more than removing one, so a backlog goes quickly.
	const pass = 4
	for work := pass * int(min(4*roundRows, s.entities.end)); work > 0 && s.entities.end > 0; {
		if s.swept >= s.entities.end {
			s.swept = 0
		}
		if e := s.entities.at(s.swept + 1); e.agesFrom()+s.Seconds <= cutoff {
			s.expire(s.swept + 1)
			work--
		} else {
			s.swept++
			work -= pass
		}
	}
}

// clear lets go of all of an entity's history.
func (s *series) clear(e *entity) {
	switch {
	case e.page == 0:
		s.lose(e, e.newest, e.newest)
	case s.Fold == Distinct:
		s.clearDistinct(e)
	default:
		s.drop(e, afterAll)
	}
	if e.detailed() {
		s.details.give(e.page.number())
	}
	e.page = 0
}

// expire removes an entity, and gives its number to the last one.
func (s *series) expire(n uint32) {
	e := s.entities.at(n)
	s.clear(e)
	s.losses.expire(&e.key, e.lost)
	s.byKey.remove(e.key.Hash(), n)
	if last := s.entities.end; last != n {
		*e = *s.entities.at(last)
		s.byKey.renumber(e.key.Hash(), last, n)
	}
	s.entities.end--
}
