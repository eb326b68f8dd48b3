package window

import (
	"slices"
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
)

// PatternKind is what a pattern makes of the records that meet its steps.
type PatternKind uint8

// The kinds. Their numbers are stored in journals.
const (
	// Sequence finds a row that meets its last step after other records have met those before, in turn.
	Sequence PatternKind = iota
	// Absent has two steps. The first opens a wait, and the second closes it.
	Absent
	// Suppress has one step, and finds a row that meets it near one that it has let pass.
	Suppress
	patternKinds
)

// Pattern is a question about the order of an entity's records.
type Pattern struct {
	// ID is equal for two patterns only if they mean the same. A pattern whose ID is not
	// held takes over from one that is going and has the same Name, unless that is zero.
	ID, Name ID
	Kind     PatternKind
	Seconds  int64
	// Steps all have entities of one stage.
	Steps []Step
}

// Step is a part of a pattern, which Times records must meet.
type Step struct {
	// Entity indexes Layout.Entities.
	Entity int
	Times  int64
}

func (p Pattern) equal(q Pattern) bool {
	return p.ID == q.ID && p.Name == q.Name && p.Kind == q.Kind && p.Seconds == q.Seconds && slices.Equal(p.Steps, q.Steps)
}

// remembered returns how many steps, from the first, have records that later ones ask for.
func (p Pattern) remembered() int {
	if last := len(p.Steps) - 1; p.Kind == Sequence && p.Steps[last].Times == 1 {
		return last
	}
	return len(p.Steps)
}

// PatternRows are what a block brings to a pattern, and what it takes.
type PatternRows struct {
	Steps []StepRows
	// Kept has, for each row that meets the first step of an [Absent], the [PickText] of what its wait keeps in Text.
	Kept []Value
	Text []byte

	// Found are the rows that end a [Sequence], or that [Suppress] holds back. Late rows need history
	// that was let go: they end no sequence that is known, open no wait and are not held back.
	Found, Late bitmap.Bits
}

// StepRows are the rows that meet a step, of which those without its entity are left out.
type StepRows struct {
	// Doubts might meet it, but a late window keeps that or their entity from being told. Those of a
	// [Suppress] are instead the Rows that may yet be rejected: they can be held back, and hold back no other.
	Rows, Doubts bitmap.Bits
	// Met gains, under [Block.Trace], the records that the rows' answers rest on, the latest first.
	Met []Record
}

// Record is a time in epoch milliseconds, and an entry of [Block.Records] or else [NoRecord].
type Record struct{ Millis, Number int64 }

// NoRecord stands for the number of a record that was given none.
const NoRecord = -1

// maxTraced bounds [StepRows.Met].
const maxTraced = 100

func (s *StepRows) trace(b *Block, m mark) {
	if b.Trace && len(s.Met) < maxTraced {
		s.Met = append(s.Met, Record{m.millis, m.word})
	}
}

// pattern is the state of one [Pattern]. It has a table of its own, since its steps may name one
// entity by different fields. Its invariants:
//
//   - An entry has a set of marks for each remembered step.
//   - What is let go, and when, depends on the marks and never on the shape of their sets.
//   - A wait is open while it is in queue. Its entity has a mark for it until then and for a
//     while after, by which an expect that comes too late is known.
type pattern struct {
	Pattern
	table *table
	marks markPages
	// losses are those of the entities, and strays the seconds of the doubts that had no entity.
	losses, strays losses
	// since is the time of its first record. No entity has aged from before oldest.
	since, oldest int64
	queue         queue

	// trial says that it serves a dry run. It then copies from base, if there is one, each entity that it meets.
	trial bool
	base  *pattern
	// visits is scratch.
	visits []visit
}

// patternEntry is the start of an entry in a pattern's table. The sets follow it.
type patternEntry struct {
	key Key
	// lost is the second up to which it may have lost records, and it is idle from aged.
	lost, aged int64
	clock      entityClock
}

const patternEntryWords = int(unsafe.Sizeof(patternEntry{}) / wordBytes)

func headOf(e entry) *patternEntry { return (*patternEntry)(unsafe.Pointer(&e[0])) }

func setsOf(e entry) []markSet {
	return unsafe.Slice((*markSet)(unsafe.Pointer(&e[patternEntryWords])), len(e)-patternEntryWords)
}

func newPattern(spec Pattern, floor int64) *pattern {
	return &pattern{
		Pattern: spec, marks: newMarkPages(), queue: newQueue(), since: afterAll, oldest: afterAll,
		table:  &table{byKey: newIndex(), entries: newSlab[int64](patternEntryWords + max(spec.remembered(), 1))},
		losses: losses{expiredThrough: beforeAll, floor: floor}, strays: losses{expiredThrough: beforeAll, floor: beforeAll},
	}
}

// heldPatterns returns the state that each of a layout's patterns goes on from, or nil.
func (s *Store) heldPatterns(layout *Layout) []*pattern {
	held := make([]*pattern, len(layout.Patterns))
	// Two rules may have patterns with one ID, so each first looks for its own.
	for _, by := range [...]struct{ id, name bool }{{true, true}, {id: true}, {name: true}} {
		for i, spec := range layout.Patterns {
			for _, p := range s.patterns {
				same := (!by.id || p.ID == spec.ID) && (!by.name || p.Name == spec.Name && p.Name != ID{})
				if same && held[i] == nil && p.Kind == spec.Kind && p.remembered() == spec.remembered() && !slices.Contains(held, p) {
					held[i] = p
				}
			}
		}
	}
	return held
}

// adoptPatterns is [Store.adopt] for the patterns.
func (s *Store) adoptPatterns(layout *Layout) {
	open, spans := s.openWaits(), s.spans()
	s.patterns = s.heldPatterns(layout)
	for i, spec := range layout.Patterns {
		if s.patterns[i] == nil {
			s.patterns[i] = newPattern(spec, s.floor)
		}
		s.patterns[i].Pattern = spec
	}
	s.droppedWaits += open - s.openWaits()
	if s.spans() != spans {
		s.limitFirings()
	}
	if len(s.patterns) == 0 {
		s.timing = newTiming()
	}
}

func (p *pattern) stage(layout *Layout) int { return layout.Entities[p.Steps[0].Entity].Stage }

func (p *pattern) bytes() int64 {
	return p.table.bytes() + p.marks.count*markBytes + p.queue.bytes()
}

// growth is the most that any row adds.
func (p *pattern) growth() int64 {
	bytes := int64(len(p.Steps)) * (p.table.entryBytes() + markBytes)
	if p.Kind == Absent {
		bytes += markBytes + textBytes(MaxKept)
	}
	return bytes
}

// need returns the most that a row adds, and whether it brings a new entity.
func (p *pattern) need(b *Block, rows *PatternRows, row int) (bytes int64, isNew bool) {
	for i, step := range p.Steps[:p.remembered()] {
		keys, meets := &b.Keys[step.Entity], rows.Steps[i].Rows.Has(row)
		if !keys.Rows.Has(row) || !meets && !rows.Steps[i].Doubts.Has(row) {
			continue
		}
		bytes += markBytes
		if p.table.find(&keys.Keys[row], keys.Hashes[row]) == nil {
			bytes, isNew = bytes+p.table.entryBytes(), true
		}
		if p.Kind == Absent && i == opening && meets {
			_, length := rows.Kept[row].textPlace()
			bytes += markBytes + textBytes(length)
		}
	}
	return bytes, isNew
}

// visit is a row that meets a step, or might.
type visit struct {
	hash      uint64
	ordinal   int64
	row, step int32
}

// findVisits lists those of some parts in order. A row's last step comes first, so that it closes waits before it opens one.
func (p *pattern) findVisits(b *Block, rows *PatternRows, parts []part) []visit {
	visits := p.visits[:0]
	for _, part := range parts {
		for k, row := range part.rows {
			for i := len(p.Steps) - 1; i >= 0; i-- {
				step, keys, row := &rows.Steps[i], &b.Keys[p.Steps[i].Entity], int(row)
				if (step.Rows.Has(row) && keys.Rows.Has(row) || step.Doubts.Has(row)) && !b.Refused.Has(row) {
					visits = append(visits, visit{keys.Hashes[row], part.ordinal + int64(k), int32(row), int32(i)})
				}
			}
		}
	}
	p.visits = visits
	return visits
}

// prefetch is [table.prefetch] for the visits that are left.
func (p *pattern) prefetch(visits []visit) {
	x := &p.table.byKey
	if len(x.slots) < 1<<12 || len(visits) <= 3*prefetchRows {
		return
	}
	kernel.Prefetch(&x.slots[x.home(visits[3*prefetchRows].hash)], &x.slots[0])
	if n, _ := x.guess(visits[2*prefetchRows].hash); n != 0 {
		e := p.table.entry(n)
		kernel.Prefetch(address(&e[0]), address(&e[len(e)-1]))
	}
	if n, _ := x.guess(visits[prefetchRows].hash); n != 0 {
		for _, set := range setsOf(p.table.entry(n)) {
			if set.root != 0 && set.height == 0 {
				items := p.marks.leaves.items(set.root)
				kernel.Prefetch(address(&items[0]), address(&items[len(items)-1]))
			}
		}
	}
}

// follow takes the layout's pattern at some place through some parts of a block.
func (p *pattern) follow(b *Block, place int, parts []part) {
	rows := &b.Patterns[place]
	visits := p.findVisits(b, rows, parts)
	for _, part := range parts {
		if p.since == afterAll && len(part.rows) > 0 {
			p.since = b.Seconds[part.rows[0]]
		}
		for end := part.ordinal + int64(len(part.rows)); len(visits) > 0 && visits[0].ordinal < end; visits = visits[1:] {
			p.prefetch(visits)
			p.apply(b, rows, visits[0], part.now)
		}
		if part.due != beforeAll {
			p.fire(b.Timers, place, int(part.rows[len(part.rows)-1]), part.due)
		}
		p.sweep(part.swept - b.Lateness)
	}
}

func (p *pattern) apply(b *Block, rows *PatternRows, v visit, stream int64) {
	row, step := int(v.row), int(v.step)
	keys, m := &b.Keys[p.Steps[step].Entity], mark{b.Millis[row], v.ordinal, NoRecord}
	if b.Records != nil {
		m.word = b.Records[row]
	}
	key, second, last, doubtful := &keys.Keys[row], b.Seconds[row], step == len(p.Steps)-1, rows.Steps[step].Doubts.Has(row)
	doubtful = doubtful && p.Kind != Suppress
	if doubtful && (last || p.Kind == Absent) {
		rows.Late.Set(row)
	}
	if step == p.remembered() {
		if !doubtful {
			p.search(b, rows, row, p.find(key, v.hash), key, m)
		}
		return
	}
	if !keys.Rows.Has(row) {
		p.strays.add(second, second, p.Seconds)
		return
	}
	e := p.find(key, v.hash)
	if e == nil {
		e = p.insert(key, v.hash, patternEntry{lost: p.losses.ofAbsent(key), aged: second, clock: entityClock{candidate: second}})
	}
	switch {
	case doubtful:
		p.noteLoss(e, second)
	case p.Kind == Suppress:
		p.suppress(b, rows, row, e, m)
	case p.Kind == Absent && step == opening:
		p.open(b, rows, row, e, m)
	case p.Kind == Absent:
		p.close(b, rows, row, e, m)
	case last:
		p.search(b, rows, row, e, key, m)
		fallthrough
	default:
		p.marks.add(&setsOf(e)[step], m)
	}
	head := headOf(e)
	head.aged, p.oldest = max(head.aged, second, stream), min(p.oldest, second)
	reach := reachOf(b, p.Seconds)
	if sustained, records := head.clock.vote(second, stream, reach); records > 0 && !p.trial {
		// Milliseconds that are a span apart may lie one more second apart.
		p.lose(e, sustained-reach-1)
	}
}

// find returns nil for an entity that is not held.
func (p *pattern) find(key *Key, hash uint64) entry {
	e := p.table.find(key, hash)
	if e != nil || p.base == nil {
		return e
	}
	original := p.base.table.find(key, hash)
	if original == nil {
		return nil
	}
	e = p.insert(key, hash, *headOf(original))
	for i, set := range setsOf(original) {
		p.base.marks.each(set.root, set.height, func(m mark) { p.marks.add(&setsOf(e)[i], m) })
	}
	return e
}

func (p *pattern) insert(key *Key, hash uint64, head patternEntry) entry {
	e := p.table.insert(key, hash)
	head.key = *key
	*headOf(e) = head
	clear(setsOf(e))
	return e
}

// search walks back through a sequence from a row that meets its last step. To take the latest
// records for each step leaves the most for the steps before it. e is nil for an entity that is not held.
func (p *pattern) search(b *Block, rows *PatternRows, row int, e entry, key *Key, m mark) {
	second, last := b.Seconds[row], len(p.Steps)-1
	rows.Steps[last].trace(b, m)
	for i := last; i >= 0; i-- {
		times := p.Steps[i].Times
		if i == last {
			times--
		}
		if times == 0 {
			continue
		}
		var set markSet
		if e != nil {
			set = setsOf(e)[i]
		}
		later := p.marks.from(set, m)
		for k := int64(0); b.Trace && k < min(times, maxTraced); k++ {
			if met, ok := p.marks.fromEnd(set, later+k); ok && met.second() > second-p.Seconds {
				rows.Steps[i].trace(b, met)
			}
		}
		earliest, ok := p.marks.fromEnd(set, later+times-1)
		if !ok || earliest.second() <= second-p.Seconds {
			if p.lacks(e, key, second-p.Seconds, second) {
				rows.Late.Set(row)
			}
			return
		}
		m = earliest
	}
	rows.Found.Set(row)
}

// suppress holds a row back if one that passed lies within the span, on either side. Otherwise the row passes.
func (p *pattern) suppress(b *Block, rows *PatternRows, row int, e entry, m mark) {
	passed, second, span := &setsOf(e)[0], b.Seconds[row], 1000*p.Seconds
	if other, ok := p.marks.firstBetween(*passed, m.millis-span, m.millis+span); ok {
		rows.Found.Set(row)
		rows.Steps[0].trace(b, other)
		return
	}
	if p.lacks(e, e.key(), second-p.Seconds-1, second+p.Seconds) {
		rows.Late.Set(row)
	}
	if !rows.Steps[0].Doubts.Has(row) {
		p.marks.add(passed, m)
	}
}

// lacks says whether an entity may have lost records after one second, up to and including another.
func (p *pattern) lacks(e entry, key *Key, after, through int64) bool {
	var lost int64
	if e == nil {
		lost = p.losses.ofAbsent(key)
	} else {
		lost = headOf(e).lost
	}
	return after < p.losses.floor || after < lost && p.losses.within(after, min(through, lost)) || p.strays.within(after, through)
}

func (p *pattern) noteLoss(e entry, second int64) {
	headOf(e).lost = max(headOf(e).lost, second)
	p.losses.add(second, second, p.Seconds)
}

// lose lets go of an entity's marks up to and including a second, but for those of open waits.
func (p *pattern) lose(e entry, through int64) {
	for i := range setsOf(e) {
		set, waits := &setsOf(e)[i], p.Kind == Absent && i == opening
		for m, ok := p.marks.first(*set); ok && m.second() <= through && (!waits || !p.mayBeOpen(m)); m, ok = p.marks.first(*set) {
			p.marks.remove(set, m)
			if !waits {
				p.noteLoss(e, m.second())
			}
		}
	}
}

// sweep is [table.sweep] for a pattern.
func (p *pattern) sweep(cutoff int64) {
	const pass = 4
	t, idleFrom := p.table, cutoff-p.Seconds-1
	for work := pass * int(min(4*roundRows, t.entries.end)); p.oldest <= idleFrom && work > 0 && t.entries.end > 0; work-- {
		if t.swept >= t.entries.end {
			t.swept = 0
		}
		if e := t.entry(t.swept + 1); headOf(e).aged > idleFrom || p.mayWait(e) {
			t.swept++
			work -= pass - 1
		} else {
			p.expire(e, t.swept+1)
		}
	}
}

func (p *pattern) expire(e entry, n uint32) {
	p.lose(e, afterAll)
	if lost := headOf(e).lost; lost != beforeAll {
		p.losses.expire(e.key(), lost)
	}
	p.table.expire(n)
}

// tryPatterns makes the patterns of a new trial go on from the store's.
func (s *Store) tryPatterns(trial *Store) {
	trial.timing.ordinal = s.timing.ordinal
	for _, t := range trial.tables {
		t.clock = nil
	}
	for i, base := range s.heldPatterns(trial.layout) {
		p := trial.patterns[i]
		p.trial, p.base = true, base
		if base != nil {
			p.losses, p.strays = base.losses, base.strays
			p.losses.gaps, p.strays.gaps = slices.Clone(p.losses.gaps), slices.Clone(p.strays.gaps)
		}
	}
}

// PatternStatus is [Store.Status] for one of a layout's patterns. Only a sequence needs records from before its first.
func (s *Store) PatternStatus(layout *Layout, place int) (status Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spec := layout.Patterns[place]
	i := slices.IndexFunc(s.patterns, func(p *pattern) bool { return p.ID == spec.ID })
	var covered int64
	if i >= 0 {
		p := s.patterns[i]
		status.Entities, status.Bytes, covered = p.table.entries.len(), p.bytes(), max(s.now, s.lately())-p.since
	}
	if spec.Kind == Sequence {
		status.Missing = spec.Seconds - min(max(covered, 0), spec.Seconds)
	}
	return status
}
