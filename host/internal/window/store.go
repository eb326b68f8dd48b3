package window

import (
	"math"
	"slices"
	"sync"

	"github.com/sluice-rules/sluice/host/internal/budget"
)

// These lie outside every time, and far enough from overflow to take any span.
const (
	beforeAll = math.MinInt64 / 2
	afterAll  = math.MaxInt64 / 4
)

// maxBytes keeps the numbers of pages within 28 bits, and all others within 32.
const maxBytes = 24 << 30

// Store is the state of one ordered stream. Its invariants:
//
//   - A record is counted at its own time. The times of the stream and of an entity
//     only decide what is let go.
//   - Whatever is let go is noted in its list's losses, and a row whose window may
//     hold any of it gets no answer. So a wrong clock never gives a wrong number.
//   - Every answer, and the choice of the rows to refuse, depends on the order of
//     the records and not on where blocks end: the stream's time and the sweep move
//     only after each whole round of records.
//   - Stage 0 alone decides which rows are duplicates or refused, and moves the stream's time.
//   - A snapshot holds all that answers depend on, down to the order of the sweep.
type Store struct {
	budget *budget.Budget // nil is no limit

	mu sync.Mutex
	// series and tables run parallel to the Series and the Entities of layout, which is nil in an empty store.
	layout  *Layout
	series  []*series
	tables  []*table
	byID    map[ID]*series
	charged int64
	// now is the stream's time: the earliest that the tables' clocks tell. round
	// counts the records since they were last read.
	now, round int64
	// recent has the times of the last three records, oldest first, and starts as beforeAll.
	recent [3]int64
	// floor is that of every list's losses.
	floor int64
	// undated says that the store lacks earlier records for which it has no floor yet.
	undated bool
	// journaled counts the bytes of changes since the last snapshot, and is -1 before the first.
	journaled int64

	// patterns runs parallel to the Patterns of layout.
	patterns []*pattern
	timing   timing
	// skip waits for the end of a replay, and droppedWaits for [Store.Waits].
	skip         *firedNote
	droppedWaits int64
}

// NewStore returns an empty store.
func NewStore(budget *budget.Budget) *Store {
	s := &Store{budget: budget, journaled: -1}
	s.clear()
	return s
}

// Clear forgets everything, and gives the memory back to the budget.
func (s *Store) Clear() (held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held, s.journaled = s.layout != nil, -1
	s.clear()
	return held
}

func (s *Store) clear() {
	s.layout, s.series, s.tables, s.byID = nil, nil, nil, nil
	s.now, s.round, s.floor, s.undated = beforeAll, 0, beforeAll, false
	s.recent = [...]int64{beforeAll, beforeAll, beforeAll}
	s.patterns, s.timing, s.skip = nil, newTiming(), nil
	s.charge()
}

// Forget says that the store lacks records that are dated up to and including a second.
func (s *Store) Forget(through int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(through)
}

// ForgetUndated says that the store lacks earlier records, whose dates [Store.EndReplay] will bound.
func (s *Store) ForgetUndated() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.undated = true
}

// EndReplay takes the undated records to lie at least reach seconds before the last
// few that were replayed, and before the present. The stream's time alone would not
// do, since it trails by hundreds of records and a short replay gives it none.
func (s *Store) EndReplay(reach, present int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if latest := max(s.now, s.lately()); s.undated && latest != beforeAll {
		s.undated = false
		s.forget(min(latest, present) - reach)
	}
}

// Forgotten returns the second up to which the store lacks records, if it knows of one.
func (s *Store) Forgotten() (through int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.floor, s.floor != beforeAll && !s.undated
}

func (s *Store) forget(through int64) {
	s.floor, s.journaled = max(s.floor, min(through, maxSeconds)), -1
	for _, series := range s.series {
		series.list.losses.floor = max(series.list.losses.floor, s.floor)
	}
	for _, p := range s.patterns {
		p.losses.floor = max(p.losses.floor, s.floor)
	}
}

func (s *Store) charge() {
	var bytes int64
	for _, t := range s.tables {
		bytes += t.bytes()
	}
	for _, p := range s.patterns {
		bytes += p.bytes()
	}
	if s.budget != nil && bytes != s.charged {
		s.budget.Add(bytes - s.charged)
	}
	s.charged = bytes
}

// Apply counts and answers the rows of b in one stage, whose keys and values b must have by
// then. A block goes through each stage in turn, and with a journal the last records the
// change there. A block of several stages may have no more rows than [Store.Rows] allows.
func (s *Store) Apply(b *Block, stage int, journal *Journal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.adopt(b.Layout)
	if !b.Replay {
		s.skipFired()
	}
	s.apply(b, stage, s.budget != nil)
	if journal != nil && stage == b.Layout.Stages()-1 {
		s.record(b, journal)
	}
}

// Rows returns how many rows the next block may have, if its layout has several stages.
// Whether a row is refused depends on all that the rows before it added, in every stage.
// So a block is either sure to fit, or one row.
func (s *Store) Rows(layout *Layout) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.adopt(layout)
	return int(min(max(s.sureRows(), 1), math.MaxInt32))
}

// sureRows returns how many rows fit, whatever they hold.
func (s *Store) sureRows() int64 {
	dearest := int64(1)
	for _, t := range s.tables {
		dearest += t.growth()
	}
	for _, p := range s.patterns {
		dearest += p.growth()
	}
	return s.room(true) / dearest
}

func (s *Store) apply(b *Block, stage int, limited bool) {
	for i, t := range s.tables {
		if s.layout.Entities[i].Stage == stage {
			t.prepare(b)
		}
	}
	if stage > 0 {
		s.follow(b, stage, b.parts)
		return
	}
	b.admitted, b.parts = slices.Grow(b.admitted[:0], b.Rows), b.parts[:0]
	for start, end := 0, 0; start < b.Rows; start = end {
		end = b.Rows
		if limited {
			sure := s.sureRows()
			end = start + int(min(max(sure, 1), int64(end-start)))
			if sure < 1 && b.Timed.Has(start) && !s.fits(b, start) {
				b.Refused.Set(start)
			}
		}
		done := len(b.parts)
		s.admitRows(b, start, end)
		s.follow(b, 0, b.parts[done:])
	}
}

// once returns the series that finds duplicates, or nil.
func (s *Store) once() *series {
	if len(s.series) > 0 && s.layout.Inputs[0].Fold == Once {
		return s.series[0]
	}
	return nil
}

// follow takes the tables of a stage through some parts. They need nothing from each other,
// so each takes all the rows while it is in the cache.
func (s *Store) follow(b *Block, stage int, parts []part) {
	for i, t := range s.tables {
		if s.layout.Entities[i].Stage == stage && len(t.lists) > 0 && (i > 0 || s.once() == nil) {
			t.follow(b, &b.Keys[i], parts)
		}
	}
	for i, p := range s.patterns {
		if p.stage(s.layout) == stage {
			p.follow(b, i, parts)
		}
	}
	s.charge()
}

// room returns the bytes that are left. The last eighth is kept from new
// entities, so that a flood of them does not shut out the known ones.
func (s *Store) room(forNew bool) int64 {
	used, room := s.budget.Room()
	limit := min(used+room, maxBytes)
	if forNew {
		limit -= limit / 8
	}
	return limit - used
}

// fits takes a row to add the most that it can in the later stages.
func (s *Store) fits(b *Block, row int) bool {
	once := s.once()
	if keys := &b.Keys[0]; once != nil && keys.Rows.Has(row) && once.repeats(&keys.Keys[row], keys.Hashes[row], b.Seconds[row]) {
		return true
	}
	var need int64
	fresh := false
	for i, t := range s.tables {
		if s.layout.Entities[i].Stage > 0 {
			need += t.growth()
			continue
		}
		bytes, isNew := t.need(b, &b.Keys[i], row)
		// Nearly every record brings a new key to a Once series.
		need, fresh = need+bytes, fresh || isNew && (i > 0 || once == nil)
	}
	for i, p := range s.patterns {
		if p.stage(s.layout) > 0 {
			need += p.growth()
			continue
		}
		bytes, isNew := p.need(b, &b.Patterns[i], row)
		need, fresh = need+bytes, fresh || isNew
	}
	return need == 0 || need <= s.room(fresh)
}

// part is some rows under one time of the stream. If they end a round, a sweep follows,
// by a time that has stood for that round: so an entity that is active but far behind
// has aged from it.
type part struct {
	rows       []int32
	now, swept int64
	// For patterns, ordinal is that of the first row, and the waits that ended before due fire after the last.
	ordinal, due int64
}

// admitRows adds parts for some rows. It finds the duplicates, and moves the stream's time.
func (s *Store) admitRows(b *Block, start, end int) {
	once := s.once()
	for row := start; row < end; {
		from := len(b.admitted)
		row = s.admit(b, once, row, end)
		p := part{rows: b.admitted[from:], now: s.now, swept: beforeAll, due: beforeAll}
		s.vote(b, p.rows)
		endsRound := s.round == roundRows
		if endsRound {
			s.endRound(b)
			p.swept = min(p.now, s.now)
			if once != nil {
				s.tables[0].sweep(p.swept - b.Lateness)
			}
		}
		if len(s.patterns) > 0 {
			s.timePart(b, &p, endsRound)
		}
		b.parts = append(b.parts, p)
	}
}

// admit adds to b.admitted the rows from row on that have a time and are no duplicates, up
// to the end of the round, and returns the next. Refused rows are among them, since a
// full store gets room only by the passing of time.
func (s *Store) admit(b *Block, once *series, row, end int) int {
	var asked guesses
	if once != nil {
		s.tables[0].retain(b, s.now)
	}
	for ; row < end && s.round < roundRows; row++ {
		if !b.Timed.Has(row) {
			continue
		}
		if once != nil && !b.Refused.Has(row) && b.Keys[0].Rows.Has(row) {
			t, keys := s.tables[0], &b.Keys[0]
			t.prefetch(keys.Hashes, row, &asked)
			if once.repeats(&keys.Keys[row], keys.Hashes[row], b.Seconds[row]) {
				b.Duplicate.Set(row)
				continue
			}
			t.apply(b, keys, row, *asked.of(row))
		}
		b.admitted = append(b.admitted, int32(row))
		s.round++
	}
	return row
}

// vote gives some rows of one round to the clocks.
func (s *Store) vote(b *Block, rows []int32) {
	if len(rows) == 0 {
		return
	}
	s.noteRecent(b.Seconds[rows[0]])
	for _, series := range s.series {
		if series.since == afterAll {
			series.since = s.lately()
		}
	}
	for i, t := range s.tables {
		keys := &b.Keys[i]
		for k := 0; t.clock != nil && k < len(rows) && !t.clock.full(); k++ {
			if row := int(rows[k]); keys.Rows.Has(row) {
				t.clock.vote(&keys.Keys[row], b.Seconds[row])
			}
		}
	}
	for _, row := range rows[max(1, len(rows)-len(s.recent)):] {
		s.noteRecent(b.Seconds[row])
	}
}

func (s *Store) noteRecent(second int64) { s.recent = [...]int64{s.recent[1], s.recent[2], second} }

// lately returns the time of the last few records. It is quicker to move than the
// stream's time, and one wrong date does not move it.
func (s *Store) lately() int64 {
	a, b, c := s.recent[0], s.recent[1], s.recent[2]
	if a == beforeAll {
		return c
	}
	return max(min(a, b), min(max(a, b), c))
}

// endRound moves the stream's time. It waits for a clock that is new.
func (s *Store) endRound(b *Block) {
	longest, now := int64(0), int64(afterAll)
	for _, series := range s.series {
		longest = max(longest, series.Seconds)
	}
	for _, p := range s.patterns {
		longest = max(longest, p.Seconds)
	}
	for _, t := range s.tables {
		if t.clock != nil {
			t.clock.endRound(b.Lateness+longest, s.lately())
			now = min(now, t.clock.now)
		}
	}
	s.round = 0
	if now == beforeAll || now == afterAll {
		return
	}
	if s.now == beforeAll || now < s.now {
		// The first record of a series may have been dated ahead.
		for _, series := range s.series {
			series.since = min(series.since, max(now, s.lately()))
		}
	}
	s.now = now
}

// Try answers the rows of b as Apply would, but lets nothing go on their account. It
// changes only trial, which starts as nil and carries the rows of earlier blocks and stages.
func (s *Store) Try(b *Block, stage int, trial *Store) *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if trial == nil {
		trial = NewStore(nil)
		trial.floor = s.floor
		trial.adopt(b.Layout)
		s.tryPatterns(trial)
	}
	trial.adopt(b.Layout)
	for _, series := range trial.series {
		series.base, series.plain = s.held(b.Layout, series.Series), false
		series.list.trial, series.list.table.clock = true, nil
	}
	trial.apply(b, stage, false)
	return trial
}

// Now returns the stream's time, if it has one yet.
func (s *Store) Now() (second int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now, s.now != beforeAll
}

// Status describes a series.
type Status struct {
	// Bytes is its equal share of what it holds with others.
	Entities, Bytes int64
	// Missing is how many seconds of its span lie before its first record.
	Missing int64
}

// Status describes one of a layout's series, which need not have had a record.
func (s *Store) Status(layout *Layout, place int) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	spec := layout.Series[place]
	series := s.held(layout, spec)
	if series == nil {
		return Status{Missing: spec.Seconds}
	}
	l, t := series.list, series.list.table
	bytes := (l.bytes() + t.entries.len()*t.entryBytes()/int64(len(t.lists))) / int64(len(l.series))
	covered := max(s.now, s.lately()) - series.since
	return Status{l.entities, bytes, spec.Seconds - min(max(covered, 0), spec.Seconds)}
}
