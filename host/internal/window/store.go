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
const maxBytes = 1 << 28 * 2 * bucketBytes

// Store is the state of one ordered stream. Its invariants:
//
//   - A record is counted at its own time. The times of the stream and of an entity
//     only decide what is let go.
//   - Whatever is let go is noted in the series' losses, and a row whose window may
//     hold any of it gets no answer. So a wrong clock never gives a wrong number.
//   - Every answer, and the choice of the rows to refuse, depends on the order of
//     the records and not on where blocks end: the stream's time and the sweep move
//     only after each whole round of records.
//   - A snapshot holds all that answers depend on, down to the order of the sweep.
type Store struct {
	budget *budget.Budget // nil is no limit

	mu      sync.Mutex
	series  []*series
	charged int64
	// now is the stream's time: the earliest that the series' clocks tell. round
	// counts the records since they were last read.
	now, round int64
	// recent has the times of the last three records, oldest first, and starts as beforeAll.
	recent [3]int64
	// floor is that of every series' losses.
	floor int64
	// undated says that the store lacks earlier records for which it has no floor yet.
	undated bool
	// journaled counts the bytes of changes since the last snapshot, and is -1 before the first.
	journaled int64

	// These are the scratch of applyRows.
	rows  []int32
	parts []part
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
	held, s.journaled = s.series != nil, -1
	s.clear()
	return held
}

func (s *Store) clear() {
	s.series, s.now, s.round, s.floor, s.undated = nil, beforeAll, 0, beforeAll, false
	s.recent = [...]int64{beforeAll, beforeAll, beforeAll}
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
		series.losses.floor = max(series.losses.floor, s.floor)
	}
}

func (s *Store) charge() {
	var bytes int64
	for _, series := range s.series {
		bytes += series.bytes()
	}
	if s.budget != nil && bytes != s.charged {
		s.budget.Add(bytes - s.charged)
	}
	s.charged = bytes
}

// bySpec returns a new series if the store has none of the spec.
func (s *Store) bySpec(spec Spec) *series {
	for _, series := range s.series {
		if series.Spec == spec {
			return series
		}
	}
	return newSeries(spec, s.floor)
}

// adopt keeps the series that the columns name, in their order, and drops the rest.
func (s *Store) adopt(columns []Column) {
	same := len(columns) == len(s.series)
	for i := 0; same && i < len(columns); i++ {
		same = columns[i].Spec == s.series[i].Spec && columns[i].Votes == (s.series[i].clock != nil)
	}
	if same {
		return
	}
	kept := make([]*series, len(columns))
	for i := range columns {
		kept[i] = s.bySpec(columns[i].Spec)
		if !columns[i].Votes {
			kept[i].clock = nil
		} else if kept[i].clock == nil {
			kept[i].clock = &clock{now: beforeAll}
		}
	}
	s.series = kept
	s.charge()
}

// Apply counts the rows of b and answers them. With a journal, it records the change there.
func (s *Store) Apply(b *Block, journal *Journal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply(b, s.budget != nil)
	if journal != nil {
		s.record(b, journal)
	}
}

func (s *Store) apply(b *Block, limited bool) {
	s.adopt(b.Columns)
	dearest := int64(1)
	for _, series := range s.series {
		dearest += max(entityBytes, series.growth())
	}
	for start, end := 0, 0; start < b.Rows; start = end {
		end = b.Rows
		if limited {
			sure := s.room(true) / dearest
			end = start + int(min(max(sure, 1), int64(end-start)))
			if sure < 1 && b.Timed.Has(start) && !s.fits(b, start) {
				b.Refused.Set(start)
			}
		}
		s.applyRows(b, start, end)
		s.charge()
	}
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

func (s *Store) fits(b *Block, row int) bool {
	var need int64
	fresh := false
	for i, series := range s.series {
		c := &b.Columns[i]
		switch {
		case !c.Counted.Has(row):
		case series.Fold == Once && series.repeats(c, row, b.Seconds[row]):
			return true
		case series.find(&c.Keys[row], c.Hashes[row]) == nil:
			// Nearly every record brings a new key to a Once series.
			need, fresh = need+entityBytes, fresh || series.Fold != Once
		default:
			need += series.growth()
		}
	}
	return need == 0 || need <= s.room(fresh)
}

// part is some rows under one time of the stream. If they end a round, a sweep follows,
// by a time that has stood for that round: so an entity that is active but far behind
// has aged from it.
type part struct {
	rows       []int32
	now, swept int64
}

// applyRows first finds the duplicates and moves the stream's time. The other series
// then need nothing from each other, and each takes all the rows while it is in the cache.
func (s *Store) applyRows(b *Block, start, end int) {
	others := s.series
	var once *series
	if len(others) > 0 && others[0].Fold == Once {
		once, others = others[0], others[1:]
	}
	s.rows, s.parts = slices.Grow(s.rows[:0], end-start), s.parts[:0]
	for row := start; row < end; {
		from := len(s.rows)
		row = s.admit(b, once, row, end)
		p := part{rows: s.rows[from:], now: s.now, swept: beforeAll}
		s.vote(b, p.rows)
		if s.round == roundRows {
			s.endRound(b)
			p.swept = min(p.now, s.now)
			if once != nil {
				once.sweep(p.swept - b.Lateness)
			}
		}
		s.parts = append(s.parts, p)
	}
	for i, series := range others {
		s.follow(b, series, &b.Columns[len(s.series)-len(others)+i])
	}
}

// admit adds to s.rows the rows from row on that have a time and are no duplicates, up
// to the end of the round, and returns the next. Refused rows are among them, since a
// full store gets room only by the passing of time.
func (s *Store) admit(b *Block, once *series, row, end int) int {
	var asked [prefetchRows]uint32
	for ; row < end && s.round < roundRows; row++ {
		if !b.Timed.Has(row) {
			continue
		}
		if once != nil && !b.Refused.Has(row) && b.Columns[0].Keyed.Has(row) {
			c := &b.Columns[0]
			once.prefetch(c.Hashes, row, &asked)
			if once.repeats(c, row, b.Seconds[row]) {
				b.Duplicate.Set(row)
				continue
			}
			keep := once.retention(b, s.now)
			once.apply(c, row, b.Seconds[row], &keep)
		}
		s.rows = append(s.rows, int32(row))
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
	for i, series := range s.series {
		if series.since == afterAll {
			series.since = s.lately()
		}
		c := &b.Columns[i]
		for k := 0; series.clock != nil && k < len(rows) && !series.clock.full(); k++ {
			if row := int(rows[k]); c.Keyed.Has(row) {
				series.clock.vote(&c.Keys[row], b.Seconds[row])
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
	for _, series := range s.series {
		if series.clock != nil {
			series.clock.endRound(b.Lateness+longest, s.lately())
			now = min(now, series.clock.now)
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

// follow takes one series through the parts.
func (s *Store) follow(b *Block, series *series, c *Column) {
	var asked [prefetchRows]uint32
	for _, p := range s.parts {
		keep := series.retention(b, p.now)
		for _, row := range p.rows {
			if row := int(row); c.Keyed.Has(row) && !b.Refused.Has(row) {
				series.prefetch(c.Hashes, row, &asked)
				series.apply(c, row, b.Seconds[row], &keep)
			}
		}
		series.sweep(p.swept - b.Lateness)
	}
}

// Try answers the rows of b as Apply would, but lets nothing go on their account. It
// changes only trial, which starts as nil and carries the rows of earlier blocks.
func (s *Store) Try(b *Block, trial *Store) *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if trial == nil {
		trial = NewStore(nil)
	}
	trial.adopt(b.Columns)
	for _, series := range trial.series {
		series.base, series.clock = s.bySpec(series.Spec), nil
	}
	trial.applyRows(b, 0, b.Rows)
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
	Entities, Bytes int64
	// Missing is how many seconds of its span lie before its first record.
	Missing int64
}

// Status describes the series of a spec, which need not have had a record.
func (s *Store) Status(spec Spec) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	series := s.bySpec(spec)
	covered := max(s.now, s.lately()) - series.since
	return Status{series.entities.len(), series.bytes(), spec.Seconds - min(max(covered, 0), spec.Seconds)}
}
