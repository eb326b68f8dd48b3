package window

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host/internal/budget"
)

// groupRows is how many records move the watermark together, to their median.
const groupRows = 64

// minSharedRows is the work that is worth waking another core for.
const minSharedRows = 1024

// dawn is before every time, and far enough from overflow to take any span.
const dawn = math.MinInt64 / 2

// maxEntries keeps a slab's numbers, and an index's slots, within 32 bits.
const maxEntries = 1 << 31

// Store is the state of one ordered stream. Its invariants:
//
//   - Every answer, and the choice of the rows to refuse, depends on the order of
//     the records and not on where blocks end: the watermark and the sweep move
//     only after each whole group of records.
//   - Expiry is a rule on times, which a look-up applies itself. The sweep only
//     gives the memory back.
//   - Expiry changes no answer to a record that is not late.
type Store struct {
	budget *budget.Budget // nil is no limit

	mu      sync.Mutex
	series  []*series
	charged int64
	// group holds the times since the watermark last had its turn.
	group                       []int64
	watermark, newest, lateness int64
	// journaled counts the bytes of changes since the last snapshot, and is -1 before the first.
	journaled int64

	// These are the scratch of applyRows.
	rows      []int32
	stretches []stretch
}

// NewStore returns an empty store.
func NewStore(budget *budget.Budget) *Store {
	return &Store{budget: budget, watermark: dawn, newest: dawn, journaled: -1}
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
	s.series, s.group, s.watermark, s.newest = nil, nil, dawn, dawn
	s.charge()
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

func (s *Store) bySpec(spec Spec) *series {
	for _, series := range s.series {
		if series.Spec == spec {
			return series
		}
	}
	return nil
}

// adopt keeps the series that the columns name, in their order, and drops the rest.
func (s *Store) adopt(columns []Column) {
	same := len(columns) == len(s.series)
	for i := 0; same && i < len(columns); i++ {
		same = columns[i].Spec == s.series[i].Spec
	}
	if same {
		return
	}
	kept := make([]*series, len(columns))
	for i := range columns {
		if kept[i] = s.bySpec(columns[i].Spec); kept[i] == nil {
			kept[i] = newSeries(columns[i].Spec)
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
	s.lateness = b.Lateness
	dearest := int64(1)
	for _, series := range s.series {
		dearest += entityBytes + series.growth()
	}
	for start, end := 0, b.Rows; start < b.Rows; start, end = end, b.Rows {
		if limited {
			sure := s.room(true) / dearest
			if end = start + int(min(max(sure, 1), int64(end-start))); sure < 1 && b.Timed.Has(start) && !s.fits(b, start) {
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
	limit := min(used+room, maxEntries*bucketBytes)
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
		case !c.Keyed.Has(row):
			continue
		case series.Fold == Once && series.repeats(c, row, b.Seconds[row], s.watermark-s.lateness):
			return true
		case series.find(&c.Keys[row], c.Hashes[row]) == 0:
			// Nearly every record brings a new key to a Once series.
			need, fresh = need+entityBytes, fresh || series.Fold != Once
		}
		if c.Counted.Has(row) {
			need += series.growth()
		}
	}
	return need == 0 || need <= s.room(fresh)
}

// stretch is some rows under one watermark. If they end a group, swept is the next one.
type stretch struct {
	rows             []int32
	watermark, swept int64
}

// applyRows first finds the duplicates and moves the watermark. The other series
// then need nothing from each other, so idle cores take some of them.
func (s *Store) applyRows(b *Block, start, end int) {
	first := 0
	if len(s.series) > 0 && s.series[0].Fold == Once {
		first = 1
	}
	s.rows, s.stretches = slices.Grow(s.rows[:0], end-start), s.stretches[:0]
	for row := start; row < end; {
		from, cutoff := len(s.rows), s.watermark-s.lateness
		for ; row < end && len(s.group) < groupRows; row++ {
			second := b.Seconds[row]
			switch {
			case !b.Timed.Has(row):
			case b.Refused.Has(row):
				s.group = append(s.group, second)
			case first == 1 && s.series[0].repeats(&b.Columns[0], row, second, cutoff):
				b.Duplicate.Set(row)
			default:
				if first == 1 {
					s.series[0].apply(&b.Columns[0], row, second, s.watermark, cutoff)
				}
				if s.rows, s.group, s.newest = append(s.rows, int32(row)), append(s.group, second), max(s.newest, second); second < cutoff {
					b.Late.Set(row)
				}
			}
		}
		next := stretch{rows: s.rows[from:], watermark: s.watermark, swept: dawn}
		if len(s.group) == groupRows {
			slices.Sort(s.group)
			s.watermark, s.group = max(s.watermark, s.group[(groupRows-1)/2]), s.group[:0]
			if next.swept = s.watermark; first == 1 {
				s.series[0].sweep(s.watermark - s.lateness)
			}
		}
		s.stretches = append(s.stretches, next)
	}
	if len(s.rows) < minSharedRows || len(s.series)-first < 2 || runtime.GOMAXPROCS(0) == 1 {
		for i := first; i < len(s.series); i++ {
			s.follow(b, i)
		}
		return
	}
	var helpers sync.WaitGroup
	var fault atomic.Pointer[any]
	for i := first; i < len(s.series); i++ {
		helpers.Go(func() {
			defer func() {
				if p := recover(); p != nil {
					fault.Store(&p)
				}
			}()
			s.follow(b, i)
		})
	}
	if helpers.Wait(); fault.Load() != nil {
		panic(*fault.Load())
	}
}

// follow takes one series through the stretches.
func (s *Store) follow(b *Block, i int) {
	series, c := s.series[i], &b.Columns[i]
	for _, stretch := range s.stretches {
		for _, row := range stretch.rows {
			series.apply(c, int(row), b.Seconds[row], stretch.watermark, stretch.watermark-s.lateness)
		}
		if stretch.swept != dawn {
			series.sweep(stretch.swept - s.lateness)
		}
	}
}

// Try answers the rows of b as Apply would, and changes only trial, which starts
// as nil and carries the rows of earlier blocks.
func (s *Store) Try(b *Block, trial *Store) *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if trial == nil {
		trial = &Store{group: slices.Clone(s.group), watermark: s.watermark, newest: s.newest}
	}
	trial.adopt(b.Columns)
	for i, to := range trial.series {
		c, from := &b.Columns[i], s.bySpec(to.Spec)
		if from == nil {
			continue
		}
		for row := range c.Keyed.Rows() {
			key, hash := &c.Keys[row], c.Hashes[row]
			if n := from.find(key, hash); n != 0 && to.find(key, hash) == 0 {
				original, copied := from.entities.at(n), to.insert(key, hash)
				copied.clock, copied.idle = original.clock, original.idle
				from.history(original, func(second int64, v Value) { to.add(copied, second, v) })
				if to.Fold == Sum {
					copied.total, copied.drift = original.total, original.drift
				}
			}
		}
	}
	trial.apply(b, false)
	return trial
}

// Watermark returns the watermark, if there is one yet.
func (s *Store) Watermark() (second int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watermark, s.watermark != dawn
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
	if series == nil || series.since == math.MaxInt64 {
		return Status{Missing: spec.Seconds}
	}
	return Status{series.entities.len(), series.bytes(), max(series.since+spec.Seconds-s.newest, 0)}
}
