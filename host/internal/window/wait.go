package window

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

// The steps of an [Absent].
const (
	opening = iota
	closing
)

// MaxKept is the most bytes that a wait keeps.
const MaxKept = 64 << 10

// Timers collects the waits that have run out, those of one pattern in order.
type Timers struct {
	List []Timer
	// Text has what the waits kept.
	Text []byte
}

// Timer is a wait that has run out.
type Timer struct {
	// Pattern indexes Layout.Patterns. After is the row that moved time past the wait, or -1.
	Pattern, After int
	// Opened is the time of the opening record in epoch milliseconds. Ordinal grows with its place in the input.
	Opened, Ordinal int64
	// What it kept is from Start to End in [Timers.Text].
	Start, End int
}

// open starts a wait, unless a record that came earlier and is dated later has closed it already.
func (p *pattern) open(b *Block, rows *PatternRows, row int, e entry, m mark) {
	sets, second := setsOf(e), b.Seconds[row]
	if expected, ok := p.marks.firstBetween(sets[closing], m.millis+1, m.millis+1000*p.Seconds); ok {
		rows.Steps[closing].trace(b, expected)
		return
	}
	if p.lacks(e, e.key(), second-1, second+p.Seconds) {
		rows.Late.Set(row)
		return
	}
	kept := rows.Kept[row].Bytes(rows.Text)
	p.queue.add(m, kept)
	m.word = waitWord(m.word, len(kept))
	p.marks.add(&sets[opening], m)
}

// lengthBits holds any length up to MaxKept.
const lengthBits = 17

// waitWord is the word of an entity's mark for a wait: the record's number, and the length of what the wait keeps.
func waitWord(number int64, length int) int64 { return number<<lengthBits | int64(length) }

// close ends the waits that a row is no more than the span after.
func (p *pattern) close(b *Block, rows *PatternRows, row int, e entry, m mark) {
	sets := setsOf(e)
	later := p.marks.from(sets[opening], m)
	for {
		wait, ok := p.marks.fromEnd(sets[opening], later)
		if !ok || wait.millis < m.millis-1000*p.Seconds {
			break
		}
		rows.Steps[opening].trace(b, mark{millis: wait.millis, word: wait.word >> lengthBits})
		p.marks.remove(&sets[opening], wait)
		if p.trial {
			continue
		}
		inTime := p.queue.close(wait, int(wait.word&(1<<lengthBits-1)))
		if !inTime {
			b.LateExpects.Set(row)
		}
	}
	p.marks.add(&sets[closing], m)
}

// mayBeOpen is false only for a wait whose timer has fired.
func (p *pattern) mayBeOpen(wait mark) bool {
	first, ok := p.queue.first()
	return ok && wait.millis >= first.millis
}

// mayWait is false only for an entity that has no open wait.
func (p *pattern) mayWait(e entry) bool {
	last, ok := p.marks.fromEnd(setsOf(e)[opening], 0)
	return ok && p.mayBeOpen(last)
}

// fire ends the waits that ended before some time, and adds them to timers unless that is nil.
func (p *pattern) fire(timers *Timers, place, after int, due int64) {
	for m, ok := p.queue.first(); ok && m.millis+1000*p.Seconds < due; m, ok = p.queue.first() {
		if timers != nil {
			start := len(timers.Text)
			timers.Text = p.queue.texts.append(timers.Text, keptOf(m))
			timers.List = append(timers.List, Timer{place, after, m.millis, m.ordinal, start, len(timers.Text)})
		}
		p.queue.fire(m)
	}
}

// timing is what a store that has patterns knows of its records' order and times.
type timing struct {
	// ordinal counts the records that have been admitted.
	ordinal int64
	// previous is the time of the last record, and latest that of the latest which was at most
	// a day past the one before it. Both are in milliseconds, or beforeAll.
	previous, latest int64
	// firings tell which timers have fired, the oldest first. None is due later than the one before.
	firings []firing
}

// firing says that no wait is open whose record has a lower ordinal and which ended before due.
type firing struct{ ordinal, due int64 }

const (
	dayMillis = 24 * 60 * 60 * 1000
	// maxFirings is reached only by a stream whose time keeps going back. To forget one makes a replay repeat timers, and lose none.
	maxFirings = 8
)

func newTiming() timing { return timing{previous: beforeAll, latest: beforeAll} }

// admit gives the rows of a part their ordinals.
func (t *timing) admit(b *Block, p *part) {
	p.ordinal = t.ordinal
	for _, row := range p.rows {
		switch millis := b.Millis[row]; {
		case t.ordinal == 0, t.ordinal == 1 && t.latest-millis > dayMillis:
			// The first record has none before it, so the second vouches for it.
			t.latest = millis
		case millis-t.previous <= dayMillis:
			t.latest = max(t.latest, millis)
		}
		t.previous = b.Millis[row]
		t.ordinal++
	}
}

func (t *timing) noteFiring(f firing) {
	t.firings = slices.DeleteFunc(t.firings, func(old firing) bool { return old.due <= f.due })
	t.firings = append(t.firings[:min(len(t.firings), maxFirings-1)], f)
}

// dueAt returns the time before which a wait must have ended to fire at some time, both in milliseconds.
func dueAt(b *Block, millis int64) int64 { return millis - 1000*max(b.Disorder, 0) }

// timePart does for the patterns what is due after the rows of a part.
func (s *Store) timePart(b *Block, p *part, endsRound bool) {
	s.timing.admit(b, p)
	if endsRound && !b.Replay && s.now != beforeAll {
		// The stream's time takes some rounds to follow records that go back, as an earlier file's do.
		p.due = dueAt(b, millisOf(min(s.now, s.lately())))
		s.timing.noteFiring(firing{s.timing.ordinal, p.due})
	}
}

// Passage is how time passes without records. Times are in milliseconds.
type Passage struct {
	// End says that the input is over. Otherwise time is To if that is set, and else Idle past the
	// latest record, which was read that long before Now.
	End       bool
	To        *int64
	Idle, Now int64
	// Limit, unless 0, stops time once so many timers have fired.
	Limit int
}

// Advance fires the timers that are due after a passage. b has no rows.
func (s *Store) Advance(b *Block, passage Passage, journal *Journal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.adopt(b.Layout)
	s.skipFired()
	due := s.timing.latest
	switch {
	case passage.To != nil:
		due = dueAt(b, *passage.To)
	case !passage.End && due != beforeAll:
		due = dueAt(b, s.idleFrom(passage.Now-passage.Idle)+passage.Idle)
	}
	fired := false
	for passage.Limit > 0 {
		next := s.nextDue()
		if next >= due {
			break
		}
		s.fire(b.Timers, next)
		fired = true
		if len(b.Timers.List) >= passage.Limit {
			due = next
		}
	}
	fired = s.fire(b.Timers, due) || fired
	switch {
	case journal == nil:
	case s.journaled < 0:
		s.record(b, journal)
	case fired:
		before := len(journal.Data)
		journal.Data = appendInts(appendHeader(journal.Data, firingEntry, b), due)
		s.journaled += int64(len(journal.Data) - before)
	}
}

// nextDue returns the earliest time at which a timer fires.
func (s *Store) nextDue() int64 {
	next := int64(math.MaxInt64)
	for _, p := range s.patterns {
		if m, ok := p.queue.first(); ok {
			next = min(next, m.millis+1000*p.Seconds+1)
		}
	}
	return next
}

// idleFrom returns the time from which an idle stream's runs on. Its last record was read when the clock said read.
func (s *Store) idleFrom(read int64) int64 {
	latest, last := s.timing.latest, s.timing.previous
	if max(last-read, read-last) <= dayMillis {
		// The clock vouches for the first record after a long pause.
		latest = max(latest, last)
	}
	if latest <= read {
		return latest
	}
	// A record from the future counts as one of the present, and only while it is among the last few.
	limit := min(read, max(last, millisOf(slices.Max(s.recent[:]))))
	if s.now == beforeAll || millisOf(s.now) > read {
		// The whole stream may be ahead of the clock, if the last few agree.
		ahead := millisOf(s.lately()) + 999
		for _, p := range s.patterns {
			if first, ok := p.queue.first(); ok && s.now == beforeAll {
				// Nothing vouches for those few yet, so they take no time from an open wait.
				ahead = min(ahead, first.millis)
			}
		}
		limit = max(limit, ahead)
	}
	return min(latest, limit)
}

// fire changes nothing unless some wait ended before a time, which it reports.
func (s *Store) fire(timers *Timers, due int64) bool {
	open := s.openWaits()
	for i, p := range s.patterns {
		p.fire(timers, i, -1, due)
	}
	if open == s.openWaits() {
		return false
	}
	s.timing.noteFiring(firing{s.timing.ordinal, due})
	s.charge()
	return true
}

// OpenWaits returns how many waits are open.
func (s *Store) OpenWaits() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.openWaits()
}

func (s *Store) openWaits() (open int64) {
	for _, p := range s.patterns {
		open += p.queue.open
	}
	return open
}

// Waits describes those of a store.
type Waits struct {
	// Oldest is the second of the earliest record whose wait is Open, or math.MaxInt64.
	Open, Oldest int64
	// Dropped counts those that went with their patterns since the last call.
	Dropped int64
}

// Waits describes the waits.
func (s *Store) Waits() Waits {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := Waits{s.openWaits(), math.MaxInt64, s.droppedWaits}
	s.droppedWaits = 0
	for _, p := range s.patterns {
		if m, ok := p.queue.first(); ok {
			w.Oldest = min(w.Oldest, m.second())
		}
	}
	return w
}

// firedNote is what a replay cannot find out. It starts anywhere, so ordinals count back from its end.
type firedNote struct {
	// round lets the rounds after the replay end where they would have.
	round   int64
	spans   spans
	firings []firing
}

// spans describes the patterns that have waits, since a replay may run under others.
type spans struct {
	// digest is of their IDs, in any order, and longest is in seconds.
	digest, longest int64
}

func (s *Store) spans() (all spans) {
	for _, p := range s.patterns {
		if p.Kind == Absent {
			all = spans{int64(uint32(all.digest) + binary.LittleEndian.Uint32(p.ID[:])), max(all.longest, p.Seconds)}
		}
	}
	return all
}

const firedVersion = 1

// AppendFired appends a note for [Store.SkipFired].
func (s *Store) AppendFired(dst []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	spans := s.spans()
	return s.timing.appendFirings(appendInts(append(dst, firedVersion), s.round, spans.digest, spans.longest))
}

func (t *timing) appendFirings(dst []byte) []byte {
	dst = appendInts(dst, int64(len(t.firings)))
	for _, f := range t.firings {
		dst = appendInts(dst, t.ordinal-f.ordinal, f.due)
	}
	return dst
}

// firings reads those that were written when the records had some count.
func (r *reader) firings(ordinal int64) (firings []firing) {
	for range r.int(0, maxFirings) {
		firings = append(firings, firing{ordinal - r.int(0, afterAll), r.int(math.MinInt64, math.MaxInt64)})
	}
	return firings
}

// SkipFired says which timers had fired at the end of the replay that follows. An empty note says nothing.
func (s *Store) SkipFired(note []byte) error {
	if len(note) == 0 {
		return nil
	}
	r := &reader{data: note}
	version, skip := r.byte(), &firedNote{r.int(0, roundRows-1), spans{r.int(0, math.MaxUint32), r.int(0, maxMillis/1000)}, r.firings(0)}
	if version != firedVersion || r.err != nil || len(r.data) > 0 {
		return errors.New("cannot read the note of the timers that have fired: it is damaged, or of a later version")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skip = skip
	return nil
}

// skipFired follows a replay, and ends the waits whose timers had fired.
func (s *Store) skipFired() {
	if s.skip == nil {
		return
	}
	changed := s.spans() != s.skip.spans
	for _, f := range s.skip.firings {
		f.ordinal += s.timing.ordinal
		s.timing.noteFiring(f)
		for _, p := range s.patterns {
			span := p.Seconds
			if changed {
				// A wait had surely fired only if it had ended under the longest former span.
				span = s.skip.spans.longest
			}
			var fired []mark
			p.queue.each(func(m mark) {
				if m.ordinal < f.ordinal && m.millis+1000*span < f.due {
					fired = append(fired, m)
				}
			})
			for _, m := range fired {
				p.queue.fire(m)
			}
		}
	}
	if changed {
		s.limitFirings()
	}
	s.round, s.skip, s.journaled = s.skip.round, nil, -1
	s.charge()
}

// limitFirings keeps them true of the open waits, which a shorter span has made end sooner.
func (s *Store) limitFirings() {
	for _, p := range s.patterns {
		first, ok := p.queue.first()
		for i := 0; ok && i < len(s.timing.firings); i++ {
			s.timing.firings[i].due = min(s.timing.firings[i].due, first.millis+1000*p.Seconds)
		}
	}
}
