package window

import (
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// What is charged for each part, with its share of an index or of a page's spare room.
// Charges follow what is held and not how it is laid out, which a restore changes.
const (
	wordBytes   = 8
	indexBytes  = 16
	detailBytes = 48
	cursorBytes = 72
	cellBytes   = 40 + indexBytes
	// bucketWordBytes is for each word of a bucket that is in a page.
	bucketWordBytes = wordBytes * 3 / 2
)

// minDisorder is the least that [DefaultDisorder] stands for.
const minDisorder = 5 * 60

// slot is one entity's history in one list. The words of the list's columns follow it,
// and with newest they are its own item. It grows through three forms:
//
//   - With no page, its own item is its only bucket, if it has one. Most slots are so.
//   - Up to pageItems buckets are in its page, which its own item sums up.
//   - Past that, its page has a size of 0 and the number of a detail. Its own item sums
//     up the detail's tail.
type slot struct {
	// lost is the second up to which it may have lost records.
	lost int64
	page page
	// lag has the flag lagged, and below it how long after newest the slot starts to
	// age: one whose records are behind the stream ages from the stream's time.
	lag uint32
	// newest is the second of its last bucket, or beforeAll.
	newest int64
}

// slotWords is the size of a slot without its own item.
const slotWords = 2

// lagged marks a slot that has had a record well behind the stream, or before the
// stream had a time. For it, a record of the stream's time may be dated far ahead.
const lagged = 1 << 31

// agesFrom returns the second from which the slot counts as idle.
func (s *slot) agesFrom() int64 { return s.newest + int64(s.lag&^lagged) }

func (s *slot) ageFrom(second int64) {
	s.lag = s.lag&lagged | uint32(min(max(second-s.newest, 0), lagged-1))
}

func (s *slot) detailed() bool { return s.page != 0 && s.page.size() == 0 }

func (s *slot) empty() bool { return s.newest == beforeAll && s.page == 0 }

// detail is the rest of a busy slot. The latest buckets are in tail, and go into the tree
// a page at a time, so that a record that is in order does not touch the tree.
type detail struct {
	clock entityClock
	tree  tree
	tail  page
	// firstCell and lastCell are the ends of its queue of cells, under Distinct.
	firstCell, lastCell uint32
}

// list is the history of one choice of records, for all the entities of a table. Series
// share a list only if they began together, so it holds the same records for all of them.
type list struct {
	// folds are those of the columns, or else the one of a list of distinct values.
	folds    []Fold
	distinct bool
	forest
	details slab[detail]
	// cursors has one for each detail and series.
	cursors []cursor
	cells   slab[cell]
	byValue index // of cells
	losses  losses
	// entities counts the slots that are not empty. None has aged from before oldest.
	entities, oldest int64

	// The rest is set when a layout is adopted. at is the word of an entry at which the slot starts.
	table *table
	at    int
	// series has first those that leave a record out of its own window, of which there are exclusive.
	series    []*series
	exclusive int
	// inputs has for each fold its place in Layout.Inputs, or noInput when no series reads it.
	inputs            []int
	shortest, longest int64
	// trial says that the list holds only what a dry run adds.
	trial bool

	// These are scratch: the rows that add to some column, a record's bucket, and what to keep.
	counted bitmap.Bits
	added   item
	keep    retention
}

const noInput = -1

func newList(folds []Fold, floor int64) *list {
	l := &list{
		folds: folds, distinct: folds[0].distinct(), details: newSlab[detail](1), cells: newSlab[cell](1), byValue: newIndex(),
		losses: losses{expiredThrough: beforeAll, floor: floor}, oldest: afterAll,
	}
	if l.distinct {
		folds = []Fold{Count, Count}
	}
	l.forest = newForest(folds...)
	l.added = make(item, l.leaves.stride)
	return l
}

func (l *list) bucketBytes() int64 { return int64(l.leaves.stride) * bucketWordBytes }

func (l *list) busyBytes() int64 { return detailBytes + int64(len(l.series))*cursorBytes }

// bytes leaves out the slots, which belong to the table's entries.
func (l *list) bytes() int64 {
	return l.buckets*l.bucketBytes() + l.details.len()*l.busyBytes() + l.cells.len()*cellBytes + l.texts.len()*pieceBytes
}

// growth is the most that a counted row adds, apart from its texts, to a slot that has a
// page of some size.
func (l *list) growth(size int) int64 {
	bytes := 2 * l.bucketBytes()
	if size == pageItems {
		bytes += l.busyBytes()
	}
	if l.distinct {
		bytes += int64(size+1) * cellBytes
	}
	return bytes
}

func (l *list) slot(e entry) *slot { return e.slot(l.at) }

func (l *list) own(s *slot) item { return unsafe.Slice(&s.newest, l.leaves.stride) }

func (l *list) detail(s *slot) *detail { return l.details.at(s.page.number()) }

func (l *list) cursorsOf(s *slot) []cursor {
	return l.cursors[int(s.page.number())*len(l.series):][:len(l.series)]
}

// reset makes a slot that of an entity which is not held.
func (l *list) reset(s *slot, key *Key) {
	*s = slot{lost: l.losses.ofAbsent(key), newest: beforeAll}
}

// addPage gives a slot its second form, unless it is past the first.
func (l *list) addPage(s *slot) {
	if s.page == 0 && s.newest != beforeAll {
		l.leaves.place(&s.page, 0, l.own(s))
		l.buckets++
	}
}

// addDetail gives a slot its third form.
func (l *list) addDetail(s *slot, second int64) *detail {
	l.addPage(s)
	if s.page == 0 {
		l.sumUp(l.own(s), 0, 0)
	}
	n := l.details.take()
	d := l.details.at(n)
	*d = detail{clock: entityClock{candidate: second}, tree: tree{last: beforeAll}, tail: s.page}
	s.page = page(n) << 4
	if missing := int(n+1)*len(l.series) - len(l.cursors); missing > 0 {
		l.cursors = append(l.cursors, make([]cursor, missing)...)
	}
	clear(l.cursorsOf(s))
	return d
}

// add folds a bucket into a slot, which takes over its texts.
func (l *list) add(s *slot, added item) {
	second, own := added[0], l.own(s)
	switch {
	case s.empty():
		copy(own, added)
		return
	case s.page == 0 && second == s.newest:
		l.mergeBucket(own, added)
		return
	case s.page == 0:
		l.addPage(s)
	case s.page.size() == pageItems:
		l.addDetail(s, second)
	}
	tail := &s.page
	if s.detailed() {
		d := l.detail(s)
		if d.tail.size() == pageItems && second > d.tree.last && second != s.newest {
			l.push(&d.tree, d.tail, own)
			l.followAll(s, own)
			d.tail = 0
			l.sumUp(own, 0, 0)
		}
		if second <= d.tree.last {
			l.addToTree(s, &d.tree, added)
			return
		}
		tail = &d.tail
	}
	items := l.leaves.items(*tail)
	at := len(items)
	if second <= s.newest {
		at = l.leaves.upTo(items, second-1)
	}
	if at < len(items) && items[at] == second {
		l.mergeBucket(items[at:], added)
	} else {
		l.leaves.place(tail, at, added)
		l.buckets++
	}
	l.merge(own, added)
	s.newest = max(s.newest, second)
}

func (l *list) addToTree(s *slot, t *tree, added item) {
	before := l.buckets
	l.addAt(t, 0, added)
	if l.buckets != before {
		invalidate(l.cursorsOf(s), added[0])
	}
	l.followAll(s, added)
}

// followAll updates a busy slot's cursors for an item that went into its tree.
func (l *list) followAll(s *slot, added item) {
	cursors := l.cursorsOf(s)
	for i, series := range l.series {
		cursors[i].follow(series.column.fold, added[0], series.column.get(added))
	}
}

// history is a slot as it is read. It is valid until the slot changes.
type history struct {
	*slot
	// tail has the latest buckets, and own sums them up.
	tail []int64
	own  item
	// Only a busy slot has a tree and cursors.
	tree    *tree
	cursors []cursor
}

func (l *list) read(h *history, s *slot) {
	h.slot, h.own, h.tree = s, l.own(s), nil
	switch {
	case s.page.size() > 0:
		h.tail = l.leaves.items(s.page)
	case s.page != 0:
		d := l.detail(s)
		h.tail, h.tree, h.cursors = l.leaves.items(d.tail), &d.tree, l.cursorsOf(s)
	case s.newest == beforeAll:
		h.tail = nil
	default:
		h.tail = h.own
	}
}

// noCursor stands for the place of a series, in a reading that is not of its window.
const noCursor = -1

// fold returns the fold of a column after one second, up to and including another.
func (l *list) fold(h *history, c column, place int, after, through int64) Value {
	sum := c.fold.empty()
	if after >= h.newest {
		return sum
	}
	if t := h.tree; t != nil && after < t.last {
		if through < t.last || place == noCursor {
			sum = l.between(c, sum, t, after, through)
		} else {
			k := &h.cursors[place]
			if !k.serves(after) {
				l.move(k, c, t, after)
			}
			sum = k.sum
		}
	}
	switch {
	case len(h.tail) == 0:
		return sum
	case through < h.newest || after >= h.tail[0]:
		end := l.leaves.upTo(h.tail, through)
		return c.over(sum, h.tail[l.leaves.upTo(h.tail[:end], after):end], l.leaves.stride)
	case h.tree == nil:
		return c.get(h.own)
	}
	return c.fold.combine(sum, c.get(h.own))
}

// apply answers a row that has an entity, and counts it.
func (l *list) apply(b *Block, s *slot, key *Key, row int) {
	second, counted := b.Seconds[row], l.counted.Has(row)
	if l.exclusive > 0 {
		l.answer(b, l.series[:l.exclusive], s, key, row)
	}
	if counted {
		l.count(b, s, key, row)
	}
	if l.exclusive < len(l.series) {
		l.answer(b, l.series[l.exclusive:], s, key, row)
	}
	if counted && s.page != 0 && !l.trial {
		l.trim(s, second)
	}
}

func (l *list) count(b *Block, s *slot, key *Key, row int) {
	second := b.Seconds[row]
	if !s.empty() && s.newest <= l.unneeded(s, second) && !l.trial {
		l.clear(s)
	}
	if s.empty() {
		l.entities++
		l.oldest = min(l.oldest, second)
	}
	if l.distinct {
		l.countDistinct(b, s, key, row)
	} else {
		l.add(s, l.bucketOf(b, row))
	}
	s.ageFrom(l.keep.stream)
	if second < l.keep.stream-l.keep.reach || l.keep.stream == beforeAll {
		s.lag |= lagged
	}
}

// bucketOf returns a bucket that holds only a row.
func (l *list) bucketOf(b *Block, row int) item {
	added, inputs := l.added, l.inputs[:len(l.columns)]
	added[0] = b.Seconds[row]
	for i, c := range l.columns {
		input := inputs[i]
		switch {
		case input == noInput || !b.Values[input].Rows.Has(row):
			c.set(added, c.fold.empty())
		case c.fold.counts():
			added[c.at] = asWord(1)
		case c.fold.picks():
			v := b.Values[input].Values[row]
			if v.kind() == Text {
				v = l.texts.keep(v.Bytes(b.Values[input].Text)).At(v.millisecond())
			}
			c.set(added, v.dated(added[0]))
		case b.Layout.Inputs[input].Fold == Count:
			c.set(added, Whole(1))
		default:
			c.set(added, b.Values[input].Values[row])
		}
	}
	return added
}

// retention is what decides, for some rows, which history may be let go.
type retention struct {
	// stream is the stream's time.
	stream, lateness int64
	// reach is how far before an entity's time its history is needed.
	reach int64
}

func (l *list) retain(b *Block, stream int64) {
	l.keep = retention{stream, b.Lateness, reachOf(b, l.longest)}
}

// reachOf returns how far before an entity's time the history of some span is needed.
func reachOf(b *Block, span int64) int64 {
	if b.Disorder == DefaultDisorder {
		return span + max(span, minDisorder)
	}
	return span + b.Disorder
}

// unneeded returns the second up to which the stream's time lets a slot's history
// go, after a record of some second. The stream sustains the time of a record that is
// in step with it, if the slot has never been behind.
func (l *list) unneeded(s *slot, second int64) int64 {
	keep, through := &l.keep, int64(beforeAll)
	if cutoff := keep.stream - keep.lateness; second > cutoff {
		through = cutoff - l.longest
	}
	if s.lag&lagged == 0 && second >= keep.stream && second <= keep.stream+keep.reach {
		through = max(through, keep.stream-keep.reach)
	}
	return through
}

// trim lets go of what a slot need not keep, after a record of some second.
func (l *list) trim(s *slot, second int64) {
	if !s.detailed() {
		// A quiet slot has no time of its own, so only the stream's counts.
		if through := l.unneeded(s, second); l.leaves.items(s.page)[0] <= through {
			l.lose(s, through)
		}
		return
	}
	switch sustained, records := l.detail(s).clock.vote(second, l.keep.stream, l.keep.reach); {
	case records == 0:
	case l.distinct:
		l.loseDistinct(s, sustained-l.keep.reach, records)
	default:
		l.lose(s, sustained-l.keep.reach)
	}
}

// lose lets go of the buckets of a slot that has a page, up to and including a second.
func (l *list) lose(s *slot, through int64) {
	l.dropFrom(s, through, func(bucket item) { l.noteLoss(s, bucket[0], bucket[0]) })
}

func (l *list) dropFrom(s *slot, through int64, visit func(item)) {
	tail := &s.page
	if s.detailed() {
		d := l.detail(s)
		before := l.buckets
		l.drop(&d.tree, through, visit)
		if l.buckets != before {
			invalidate(l.cursorsOf(s), through)
		}
		if d.tree.root != 0 {
			return
		}
		tail = &d.tail
	}
	if left := l.cut(*tail, 0, through, visit); left != *tail {
		*tail = left
		l.sumUp(l.own(s), left, 0)
	}
}

func (l *list) noteLoss(s *slot, from, through int64) {
	s.lost = max(s.lost, through)
	l.losses.add(from, through, l.shortest)
}

// clear lets go of all the history of a slot that is not empty.
func (l *list) clear(s *slot) {
	if s.page == 0 {
		l.noteLoss(s, s.newest, s.newest)
		l.releaseTexts(l.own(s))
	} else {
		l.lose(s, afterAll)
	}
	if s.detailed() {
		l.loseCells(s, afterAll, 1)
		l.details.give(s.page.number())
	}
	s.page, s.newest = 0, beforeAll
	l.entities--
}
