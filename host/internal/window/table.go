package window

import (
	"slices"
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
)

// entry is one entity: its key, and a slot for each list of its table.
type entry []int64

const (
	keyWords = keyBytes / wordBytes
	// lineWords is a cache line, which the entry of a lone sum fills.
	lineWords = 8
)

func (e entry) key() *Key { return (*Key)(unsafe.Pointer(&e[0])) }

func (e entry) slot(at int) *slot { return (*slot)(unsafe.Pointer(&e[at])) }

// table holds the entities of one kind.
type table struct {
	// lists has the longest first.
	lists []*list
	// entries has no free numbers, so its order, which the sweep follows, can be saved.
	entries slab[int64]
	byKey   index
	swept   uint32
	// clock is nil unless the entities vote.
	clock *clock

	// These are scratch: the rows that add to some list, and the entry of an entity that is not held.
	counted bitmap.Bits
	blank   entry
}

// newTable gives each list its place in an entry.
func newTable(lists []*list) *table {
	t, words := &table{lists: lists, byKey: newIndex()}, keyWords
	for _, l := range lists {
		l.table, l.at = t, words
		words += slotWords + l.leaves.stride
	}
	words = max(words, lineWords)
	t.entries, t.blank = newSlab[int64](words), make(entry, words)
	return t
}

func (t *table) entryBytes() int64 { return int64(t.entries.width)*wordBytes + indexBytes }

func (t *table) bytes() int64 {
	bytes := t.entries.len() * t.entryBytes()
	for _, l := range t.lists {
		bytes += l.bytes()
	}
	return bytes
}

// growth is the most that any row adds.
func (t *table) growth() int64 {
	bytes := t.entryBytes()
	for _, l := range t.lists {
		bytes += l.growth(pageItems) + int64(len(l.picked))*textBytes(MaxText)
	}
	return bytes
}

// need returns the most that a row adds, and whether it brings a new entity.
func (t *table) need(b *Block, keys *Keys, row int) (bytes int64, isNew bool) {
	if !t.counted.Has(row) {
		return 0, false
	}
	e := t.find(&keys.Keys[row], keys.Hashes[row])
	for _, l := range t.lists {
		if e != nil && l.counted.Has(row) {
			bytes += l.growth(l.slot(e).page.size())
		}
		for i, input := range l.inputs {
			if input != noInput && l.folds[i].picks() && b.Values[input].Rows.Has(row) && b.Values[input].Values[row].kind() == Text {
				_, length := b.Values[input].Values[row].textPlace()
				bytes += textBytes(length)
			}
		}
	}
	if e == nil {
		bytes += t.entryBytes()
	}
	return bytes, e == nil
}

func (t *table) entry(n uint32) entry {
	width := t.entries.width
	return t.entries.chunks[n>>slabBits][int(n&(1<<slabBits-1))*width:][:width]
}

// find returns nil for an entity that is not held.
func (t *table) find(key *Key, hash uint64) entry {
	n, absent := t.byKey.guess(hash)
	if n == 0 && absent {
		return nil
	}
	if e := t.entry(n); n != 0 && e.key().is(key) {
		return e
	}
	for n, i := t.byKey.seek(hash, t.byKey.home(hash)); n != 0; n, i = t.byKey.seek(hash, t.byKey.after(i)) {
		if e := t.entry(n); e.key().is(key) {
			return e
		}
	}
	return nil
}

// absent returns an entry for an entity that is not held, to be read before the next call.
func (t *table) absent(key *Key) entry {
	for _, l := range t.lists {
		l.reset(l.slot(t.blank), key)
	}
	return t.blank
}

// insert adds an entity with empty slots.
func (t *table) insert(key *Key, hash uint64) entry {
	n := t.entries.take()
	t.byKey.add(hash, n)
	e := t.entry(n)
	*e.key() = *key
	for _, l := range t.lists {
		l.reset(l.slot(e), key)
	}
	return e
}

const prefetchRows = 8

// guesses has, by row, the entry that prefetch took to be that of each of the next rows.
type guesses [4 * prefetchRows]uint32

func (g *guesses) of(row int) *uint32 { return &g[uint(row)%uint(len(g))] }

// prefetch asks for the index of a row some way ahead, the entry of a nearer one and
// the pages of one nearer still, so that all are in the cache when their turn comes.
func (t *table) prefetch(hashes []uint64, row int, asked *guesses) {
	x := &t.byKey
	if len(x.slots) < 1<<12 || row+3*prefetchRows >= len(hashes) {
		return
	}
	n, _ := x.guess(hashes[row+2*prefetchRows])
	e := t.entry(n)
	kernel.Prefetch(address(&e[len(e)-1]), &x.slots[x.home(hashes[row+3*prefetchRows])])
	if len(e) > lineWords {
		prefetchAll(e)
	}
	*asked.of(row + 2*prefetchRows) = n
	near := *asked.of(row + prefetchRows)
	if near == 0 {
		return
	}
	e = t.entry(near)
	for _, l := range t.lists {
		switch s := l.slot(e); {
		case s.page.size() > 0:
			// Short windows read the last buckets, and the next goes right after them.
			items := l.leaves.items(s.page)
			kernel.Prefetch(address(&items[0]), address(&items[len(items)-1]))
			if len(items) > lineWords {
				prefetchAll(items[max(lineWords, len(items)-4*lineWords):min(len(items)+l.leaves.stride, cap(items))])
			}
		case s.page != 0:
			kernel.Prefetch(address(&l.detail(s).tree.last), address(&l.cursorsOf(s)[0].from))
		}
	}
}

func address(word *int64) *uint64 { return (*uint64)(unsafe.Pointer(word)) }

func prefetchAll(words []int64) {
	for i := 0; i < len(words); i += 2 * lineWords {
		kernel.Prefetch(address(&words[i]), address(&words[min(i+lineWords, len(words)-1)]))
	}
}

// prepare finds the rows of a block that add to each list.
func (t *table) prepare(b *Block) {
	none := func(rows bitmap.Bits) bitmap.Bits {
		rows = slices.Grow(rows[:0], len(b.Timed))[:len(b.Timed)]
		clear(rows)
		return rows
	}
	t.counted = none(t.counted)
	for _, l := range t.lists {
		l.counted = none(l.counted)
		for _, input := range l.inputs {
			if input != noInput {
				l.counted.Add(b.Values[input].Rows)
			}
		}
		t.counted.Add(l.counted)
	}
}

// retain sets what the lists keep while the stream has some time.
func (t *table) retain(b *Block, stream int64) {
	for _, l := range t.lists {
		l.retain(b, stream)
	}
}

// apply answers a row that has an entity, and counts it. The guess at its entry may be wrong, or 0.
func (t *table) apply(b *Block, keys *Keys, row int, guess uint32) {
	key, hash := &keys.Keys[row], keys.Hashes[row]
	var e entry
	if guess != 0 && guess <= t.entries.end {
		e = t.entry(guess)
	}
	if e == nil || !e.key().is(key) {
		e = t.find(key, hash)
	}
	switch {
	case e != nil:
	case t.counted.Has(row):
		e = t.insert(key, hash)
	default:
		e = t.absent(key)
	}
	for _, l := range t.lists {
		l.apply(b, l.slot(e), key, row)
	}
}

// follow takes the table through some parts of a block.
func (t *table) follow(b *Block, keys *Keys, parts []part) {
	var asked guesses
	for _, p := range parts {
		t.retain(b, p.now)
		for _, row := range p.rows {
			if row := int(row); keys.Rows.Has(row) && !b.Refused.Has(row) {
				t.prefetch(keys.Hashes, row, &asked)
				t.apply(b, keys, row, *asked.of(row))
			}
		}
		t.sweep(p.swept - b.Lateness)
	}
}

// sweep lets go of those among the next few entities that have been idle for all their spans at the cutoff.
func (t *table) sweep(cutoff int64) {
	if !slices.ContainsFunc(t.lists, func(l *list) bool { return l.oldest+l.longest <= cutoff }) {
		return
	}
	// Nor is any entity idle while a list has them all, and is younger than its span.
	if slices.ContainsFunc(t.lists, func(l *list) bool { return l.entities == t.entries.len() && l.oldest+l.longest > cutoff }) {
		return
	}
	// Passing an entity counts for more than removing one, so a backlog goes quickly.
	const pass = 4
	for work := pass * int(min(4*roundRows, t.entries.end)); work > 0 && t.entries.end > 0; {
		if t.swept >= t.entries.end {
			t.swept = 0
		}
		if t.idle(t.entry(t.swept+1), cutoff) {
			t.expire(t.swept + 1)
			work--
		} else {
			t.swept++
			work -= pass
		}
	}
}

func (t *table) idle(e entry, cutoff int64) bool {
	for _, l := range t.lists {
		if l.slot(e).agesFrom()+l.longest > cutoff {
			return false
		}
	}
	return true
}

// expire removes an entity, and gives its number to the last one.
func (t *table) expire(n uint32) {
	e := t.entry(n)
	for _, l := range t.lists {
		s := l.slot(e)
		if !s.empty() {
			l.clear(s)
		}
		if s.lost != beforeAll {
			l.losses.expire(e.key(), s.lost)
		}
	}
	t.byKey.remove(e.key().Hash(), n)
	if last := t.entries.end; last != n {
		copy(e, t.entry(last))
		t.byKey.renumber(e.key().Hash(), last, n)
	}
	t.entries.end--
}
