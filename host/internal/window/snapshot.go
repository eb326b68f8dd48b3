package window

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// The flags of a slot in a snapshot.
const (
	flagLost = 1 << iota
	flagPaged
	flagDetailed
	flagHeld
)

// maxStages bounds the stages of a layout in a journal.
const maxStages = 1 << 10

func (s *Store) appendSnapshot(dst []byte) []byte {
	dst = s.appendLists(s.layout.append(dst))
	dst = appendInts(appendInts(dst, s.now, s.round, s.floor), s.recent[:]...)
	for _, t := range s.tables {
		if t.clock != nil {
			dst = t.clock.append(dst)
		}
		for _, l := range t.lists {
			dst = appendInts(l.losses.append(dst), l.oldest)
		}
		dst = appendInts(dst, int64(t.swept), t.entries.len())
		for n := range t.entries.end {
			e := t.entry(n + 1)
			dst = appendKey(dst, e.key())
			for _, l := range t.lists {
				dst = l.appendSlot(dst, l.slot(e))
			}
		}
	}
	return dst
}

func (s *Store) readSnapshot(r *reader, patterns []Pattern) {
	s.clear()
	layout := r.layout(patterns)
	all := r.lists(layout)
	if r.err != nil {
		return
	}
	s.arrange(layout, all)
	s.adoptPatterns(layout)
	s.journaled = 0
	s.readTimes(r)
	for _, t := range s.tables {
		if t.clock != nil {
			t.clock.read(r)
		}
		for _, l := range t.lists {
			l.losses.read(r)
			l.oldest = r.time()
		}
		t.swept = uint32(r.int(0, math.MaxUint32))
		for left := r.count(1); left > 0 && r.err == nil; left-- {
			e := t.readKey(r)
			for _, l := range t.lists {
				l.readSlot(r, l.slot(e))
			}
		}
	}
}

func (s *Store) readTimes(r *reader) {
	s.now, s.round, s.floor = r.time(), r.int(0, roundRows-1), r.time()
	s.recent = [...]int64{r.time(), r.time(), r.time()}
}

// readKey adds an entity that must not be held yet.
func (t *table) readKey(r *reader) entry {
	key := r.key()
	if t.find(&key, key.Hash()) != nil {
		r.fail(errDamaged)
	}
	return t.insert(&key, key.Hash())
}

func (l *Layout) append(dst []byte) []byte {
	dst = appendInts(dst, int64(len(l.Entities)))
	for _, e := range l.Entities {
		dst = append(appendInts(dst, int64(e.Stage)), flag(e.Votes, 1))
	}
	dst = appendInts(dst, int64(len(l.Inputs)))
	for _, in := range l.Inputs {
		dst = append(append(appendInts(dst, int64(in.Entity), int64(in.Fold)), in.Records[:]...), in.Value[:]...)
	}
	dst = appendInts(dst, int64(len(l.Series)))
	for _, s := range l.Series {
		dst = append(append(append(appendInts(dst, int64(s.Input), s.Seconds), flag(s.Current, 1)), s.ID[:]...), s.FormerID[:]...)
	}
	return dst
}

func (r *reader) layout(patterns []Pattern) *Layout {
	l := &Layout{Patterns: patterns}
	for range r.count(2) {
		l.Entities = append(l.Entities, Entity{int(r.int(0, maxStages)), r.byte() != 0})
	}
	for range r.count(2 * len(ID{})) {
		l.Inputs = append(l.Inputs, Input{Entity: r.place(len(l.Entities)), Fold: Fold(r.place(int(folds))), Records: r.id(), Value: r.id()})
	}
	for range r.count(2 * len(ID{})) {
		l.Series = append(l.Series, Series{Input: r.place(len(l.Inputs)), Seconds: r.int(1, maxSeconds), Current: r.byte() != 0, ID: r.id(), FormerID: r.id()})
	}
	if r.err == nil && !l.valid() {
		r.fail(errDamaged)
	}
	return l
}

// valid says whether each entity has a series or a pattern, each series its own ID, and a Once series its own table at the start.
func (l *Layout) valid() bool {
	used, ids := map[int]bool{}, map[ID]bool{}
	for i, s := range l.Series {
		in := l.Inputs[s.Input]
		first := in.Entity == 0 && s.Input == 0 && i == 0 && l.Entities[0].Stage == 0
		if in.Fold == Once && !first || l.Inputs[0].Fold == Once && (i == 0 || in.Entity == 0) && !first {
			return false
		}
		used[in.Entity], ids[s.ID] = true, true
	}
	return l.validPatterns(used) && len(used) == len(l.Entities) && len(ids) == len(l.Series)
}

// appendLists writes for each series the number of its list and its column. The first of
// a list's series brings the list's folds.
func (s *Store) appendLists(dst []byte) []byte {
	numbers := map[*list]int{}
	for _, series := range s.series {
		number, known := numbers[series.list]
		if !known {
			number = len(numbers)
			numbers[series.list] = number
		}
		dst = appendInts(dst, int64(number))
		if !known {
			dst = appendInts(dst, int64(len(series.list.folds)))
			for _, fold := range series.list.folds {
				dst = appendInts(dst, int64(fold))
			}
		}
		dst = appendInts(dst, int64(series.fold), series.since)
	}
	return dst
}

// maxColumns bounds the columns of a list in a journal.
const maxColumns = 1 << 14

func (r *reader) lists(layout *Layout) (all []*series) {
	var lists []*list
	var entities []int
	for _, spec := range layout.Series {
		if r.err != nil {
			return nil
		}
		in, number := layout.Inputs[spec.Input], r.place(len(lists)+1)
		shared := number < len(lists)
		if !shared {
			some := make([]Fold, r.int(1, maxColumns))
			for i := range some {
				some[i] = Fold(r.place(int(folds)))
			}
			shared = len(some) > 1
			lists, entities = append(lists, newList(some, beforeAll)), append(entities, in.Entity)
		}
		l := lists[number]
		s := &series{list: l, fold: r.place(len(l.folds)), since: r.time()}
		if entities[number] != in.Entity || !l.folds[s.fold].serves(in.Fold) || shared && slices.ContainsFunc(l.folds, Fold.distinct) {
			r.fail(errDamaged)
		}
		all = append(all, s)
	}
	return all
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

// appendSlot writes each bucket's second as a step from the one before, with a 1 before
// each bucket and a 0 after the last.
func (l *list) appendSlot(dst []byte, s *slot) []byte {
	dst = append(dst, flag(s.lost != beforeAll, flagLost)|flag(s.page != 0, flagPaged)|flag(s.detailed(), flagDetailed)|flag(!s.empty(), flagHeld))
	if s.lost != beforeAll {
		dst = appendInts(dst, s.lost)
	}
	if s.empty() {
		return dst
	}
	dst = appendInts(dst, int64(s.lag))
	var last int64
	appendBucket := func(bucket item) {
		dst, last = appendInts(append(dst, 1), bucket[0]-last), bucket[0]
		for _, c := range l.columns {
			if c.fold.counts() {
				dst = binary.AppendUvarint(dst, bits.ReverseBytes64(uint64(bucket[c.at])))
			} else {
				dst = appendInput(dst, c.fold, c.get(bucket), l.texts.append)
			}
		}
	}
	switch {
	case s.page == 0:
		appendBucket(l.own(s))
		return append(dst, 0)
	case !s.detailed():
		l.each(s.page, 0, appendBucket)
		return append(dst, 0)
	}
	d := l.detail(s)
	dst = appendInts(dst, d.clock.candidate, int64(d.clock.lead))
	l.each(d.tree.root, d.tree.height, appendBucket)
	l.each(d.tail, 0, appendBucket)
	dst = append(dst, 0)
	for n := d.firstCell; n != 0; n = l.cells.at(n).next {
		c := l.cells.at(n)
		dst = appendInts(dst, c.last-c.first+1, c.first, c.digest.high, c.digest.low)
	}
	return appendInts(dst, 0)
}

func (l *list) readSlot(r *reader, s *slot) {
	flags := r.byte()
	s.lost = beforeAll
	if flags&flagLost != 0 {
		s.lost = r.time()
	}
	if flags&flagHeld == 0 {
		return
	}
	s.lag = uint32(r.int(0, math.MaxUint32))
	if flags&flagDetailed != 0 {
		l.addDetail(s, 0).clock.read(r)
	}
	for second := int64(0); r.byte() != 0; {
		second = r.secondAfter(second)
		l.readBucket(r, second)
		if l.distinct && !s.detailed() {
			l.addRecord(s, second, digestIn(l.added))
		} else {
			l.add(s, l.added)
		}
	}
	if flags&flagPaged != 0 {
		l.addPage(s)
	}
	if s.newest == beforeAll {
		r.fail(errDamaged)
	}
	l.entities++
	for flags&flagDetailed != 0 {
		length := r.int(0, l.longest)
		if length == 0 {
			return
		}
		first := r.second()
		l.addCell(s, digest{r.int(math.MinInt64, math.MaxInt64), r.int(math.MinInt64, math.MaxInt64)}, first, first+length-1)
	}
}

func (c *entityClock) read(r *reader) {
	c.candidate, c.lead = r.second(), int32(r.int(0, sustainedAhead))
}

// readBucket fills l.added.
func (l *list) readBucket(r *reader, second int64) {
	l.added[0] = second
	for _, c := range l.columns {
		if c.fold.counts() {
			l.added[c.at] = int64(bits.ReverseBytes64(r.word()))
			continue
		}
		v, text := r.input(c.fold)
		if c.fold.picks() {
			if v.kind() == Text {
				v = l.texts.keep(text).At(v.millisecond())
			}
			v = v.dated(second)
		}
		c.set(l.added, v)
	}
}
