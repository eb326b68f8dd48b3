package window

import "crypto/sha256"

// A list of distinct values has one series. While a slot is quiet, its items are
// records: a second and a digest.
//
// In a busy slot, a value that is seen at second s is in the windows that end from s up
// to, not including, s plus the span. Each record adds the part of that stretch that no
// other record of its value covers. The buckets have two counts: the stretches that end
// one span after their second, and those that start at it. The values in a window are the
// stretches that end after it less those that start after it, in whatever order the
// records came. For a record that is in order, that is a count over its own window.

// Digest returns what stands for the key of a distinct value: up to 15 bytes as they
// are, and else that much of a SHA-256.
func Digest(key *Key) Value {
	short := *key
	if length := key.bytes()[0]; length > 15 && length != digested {
		short.Set(key.bytes()[:])
	}
	return Value{asFloat(int64(short[0])), asFloat(int64(short[1]))}
}

// formerDigest is the digest under formerDistinct.
func formerDigest(entity, value *Key) Value {
	var both [2 * keyBytes]byte
	copy(both[copy(both[:], entity.bytes()[:]):], value.bytes()[:])
	var words Key
	sum := sha256.Sum256(both[:])
	copy(words.bytes()[:], sum[:])
	const unused = 1 << 62
	return Value{asFloat(int64(words[0] &^ unused)), asFloat(int64(words[1] &^ unused))}
}

// digest has the bits of a [Digest].
type digest struct{ high, low int64 }

// digestIn returns that of the first of some records.
func digestIn(records []int64) digest { return digest{records[1], records[2]} }

func digestOf(v Value) digest { return digest{asWord(v.Hi), asWord(v.Lo)} }

// recordWords is the size of the items of a list of distinct values, in either form.
const recordWords = 3

// cell has the first and last times of one value of one busy slot within one period.
// Periods are as long as the span, so the times between those two cover nothing more,
// and only the two neighbouring periods can overlap.
type cell struct {
	digest      digest
	first, last int64
	owner       page
	next        uint32
}

// period returns the second at which the period of another starts.
func (l *list) period(second int64) int64 {
	return second - int64(uint64(second-beforeAll)%uint64(l.longest))
}

func cellHash(owner page, value digest, period int64) uint64 {
	key := Key{uint64(value.high), uint64(value.low), uint64(period) ^ uint64(owner)<<32}
	return key.Hash()
}

// findCell returns nil if the value was not seen in the period.
func (l *list) findCell(s *slot, value digest, period int64) *cell {
	x, hash := &l.byValue, cellHash(s.page, value, period)
	for n, i := x.seek(hash, x.home(hash)); n != 0; n, i = x.seek(hash, x.after(i)) {
		if c := l.cells.at(n); c.digest == value && c.owner == s.page && c.first >= period && c.first < period+l.longest {
			return c
		}
	}
	return nil
}

func (l *list) addCell(s *slot, value digest, first, last int64) {
	n := l.cells.take()
	*l.cells.at(n) = cell{digest: value, first: first, last: last, owner: s.page}
	l.byValue.add(cellHash(s.page, value, l.period(first)), n)
	l.enqueue(l.detail(s), n)
}

func (l *list) enqueue(d *detail, n uint32) {
	l.cells.at(n).next = 0
	if d.firstCell == 0 {
		d.firstCell = n
	} else {
		l.cells.at(d.lastCell).next = n
	}
	d.lastCell = n
}

// different returns the number of values in the window that ends at a second.
func (l *list) different(h *history, second int64) (count float64) {
	after := second - l.longest
	if h.detailed() {
		return l.fold(h, l.columns[0], 0, after, afterAll).Hi - l.fold(h, l.columns[1], noCursor, second, afterAll).Hi
	}
	if after >= h.newest {
		return 0
	}
	records := h.tail[:l.leaves.upTo(h.tail, second)]
	for i := len(records) - recordWords; i >= 0 && records[i] > after; i -= recordWords {
		later := i + recordWords
		for later < len(records) && digestIn(records[later:]) != digestIn(records[i:]) {
			later += recordWords
		}
		if later == len(records) {
			count++
		}
	}
	return count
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

// uncovered takes from p what a slot already covers with a value. It also returns the
// value's cell in the period of the second, if there is one.
func (l *list) uncovered(p stretch, s *slot, second int64, value digest) (_ stretch, own *cell) {
	if !s.detailed() {
		var h history
		l.read(&h, s)
		for records := h.tail; len(records) > 0; records = records[recordWords:] {
			if digestIn(records) == value {
				p = p.without(second, records[0], records[0], l.longest)
			}
		}
		return p, nil
	}
	period := l.period(second)
	own = l.findCell(s, value, period)
	if own != nil {
		p = p.without(second, own.first, own.last, l.longest)
	}
	// A neighbouring period matters only where this one has no record on that side.
	if own == nil || own.first > second {
		if c := l.findCell(s, value, period-l.longest); c != nil {
			p = p.without(second, c.first, c.last, l.longest)
		}
	}
	if s.newest >= period+l.longest || l.trial {
		if c := l.findCell(s, value, period+l.longest); c != nil {
			p = p.without(second, c.first, c.last, l.longest)
		}
	}
	return p, own
}

// digestAt returns the digest of a row's value, as the list has them.
func (l *list) digestAt(b *Block, entity *Key, row int) digest {
	in := &b.Values[l.inputs[0]]
	if l.folds[0] != b.Layout.Inputs[l.inputs[0]].Fold {
		return digestOf(formerDigest(entity, &in.Keys[row]))
	}
	return digestOf(in.Values[row])
}

func (l *list) countDistinct(b *Block, s *slot, key *Key, row int) {
	second, value := b.Seconds[row], l.digestAt(b, key, row)
	base := l.series[0].base
	if base == nil {
		l.addRecord(s, second, value)
		return
	}
	// A dry run holds only what its base does not cover, which a quiet slot cannot tell.
	if !s.detailed() {
		l.addDetail(s, second)
	}
	p, _ := base.list.uncovered(stretch{second, second + l.longest}, base.slotOf(key), second, base.list.digestAt(b, key, row))
	l.cover(s, p, second, value)
}

// addRecord notes that a value was seen at a second.
func (l *list) addRecord(s *slot, second int64, value digest) {
	if s.detailed() {
		l.cover(s, stretch{second, second + l.longest}, second, value)
		return
	}
	record := [recordWords]int64{second, value.high, value.low}
	if s.empty() {
		copy(l.own(s), record[:])
		return
	}
	var h history
	l.read(&h, s)
	at := l.leaves.upTo(h.tail, second)
	for i := at - recordWords; i >= 0 && h.tail[i] == second; i -= recordWords {
		if digestIn(h.tail[i:]) == value {
			return
		}
	}
	if s.page.size() < pageItems {
		l.addPage(s)
		l.leaves.place(&s.page, at, record[:])
		l.buckets++
		s.newest = max(s.newest, second)
		return
	}
	records := [pageItems * recordWords]int64(h.tail)
	l.leaves.resize(&s.page, 0)
	l.buckets -= pageItems
	s.newest = beforeAll
	l.addDetail(s, second)
	for i := 0; i < len(records); i += recordWords {
		l.addRecord(s, records[i], digestIn(records[i:]))
	}
	l.addRecord(s, second, value)
}

// cover notes in a busy slot that a value was seen at a second, which stands for no more than p.
func (l *list) cover(s *slot, p stretch, second int64, value digest) {
	p, own := l.uncovered(p, s, second, value)
	if own == nil {
		l.addCell(s, value, second, second)
	} else {
		own.first, own.last = min(own.first, second), max(own.last, second)
	}
	if p.start >= p.end {
		return
	}
	// Where the stretch meets another, it takes away the end or the start of that one.
	ends, starts := 1.0, 1.0
	if p.start != second {
		starts = 0
		l.addCounts(s, p.start-l.longest, -1, 0)
	}
	if p.end != second+l.longest {
		ends = 0
		l.addCounts(s, p.end, 0, -1)
	}
	l.addCounts(s, second, ends, starts)
}

func (l *list) addCounts(s *slot, second int64, ends, starts float64) {
	l.added[0], l.added[1], l.added[2] = second, asWord(ends), asWord(starts)
	l.add(s, l.added)
}

// loseDistinct lets go of what a busy slot has up to and including a second. The buckets
// leave their sum behind, so that the counts of earlier windows stay right.
func (l *list) loseDistinct(s *slot, through int64, records int) {
	var last int64
	var open float64
	l.dropFrom(s, through, func(bucket item) {
		last, open = bucket[0], open+asFloat(bucket[2])-asFloat(bucket[1])
		l.noteLoss(s, last, last)
	})
	if open != 0 {
		l.addCounts(s, last, 0, open)
	}
	l.loseCells(s, through, records/sustainedRecords)
}

// loseCells lets go of the cells at the head of the queue that end by a second. It
// sends up to some others to the back, so that one that is dated ahead holds up none.
func (l *list) loseCells(s *slot, through int64, others int) {
	for d := l.detail(s); d.firstCell != 0 && others > 0; {
		n := d.firstCell
		c := l.cells.at(n)
		d.firstCell = c.next
		if c.last > through {
			l.enqueue(d, n)
			others--
			continue
		}
		l.noteLoss(s, c.first, c.last)
		l.byValue.remove(cellHash(s.page, c.digest, l.period(c.first)), n)
		l.cells.give(n)
	}
}
