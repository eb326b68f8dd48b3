package window

import (
	"math"

	"github.com/sluice-rules/sluice/host/internal/number"
)

// Version 1 of the journal gave each entity a clock, which was the latest time of its
// records, and kept only what the window at that time or a later one needs. So a
// migrated entity answers exactly from its clock on, and is unknown before. Its sums
// were of plain numbers, and its Once series had no values.

func (s *Store) migrateSnapshot(r *reader, lateness int64) {
	s.now = r.time()
	newest := r.time()
	s.recent = [...]int64{newest, newest, newest}
	for range r.int(0, 63) {
		r.second()
	}
	for _, series := range s.series {
		series.since = min(r.int(-maxSeconds, math.MaxInt64), afterAll)
		// Expiry left no trace, so it counts as having happened wherever it could have.
		if expired := s.now - lateness - series.Seconds; series.since <= expired {
			series.losses.floor = expired
		}
		for left := r.count(1); left > 0 && r.err == nil; left-- {
			series.migrateEntity(r)
		}
	}
}

func (s *series) migrateEntity(r *reader) {
	e := s.readNew(r)
	clock, idle := e.newest, r.int(1, math.MaxUint32)-1
	e.value = s.Fold.empty()
	if s.Fold == Once {
		e.value = One()
	}
	first := true
	for age := r.int(0, s.Seconds); age != 0; age = r.int(0, age) {
		second, v := clock-age+1, r.value(s.Fold)
		if s.Fold == Sum {
			v = migrateSum(v)
		}
		switch {
		case first:
			e.newest, e.value, first = second, v, false
		case s.Fold == Distinct:
			s.addDistinct(e, &e.key, 0, second, v)
		default:
			s.add(e, second, v, s.window(e, second))
		}
	}
	e.ageFrom(clock + idle)
	s.oldest = min(s.oldest, e.newest)
	// A sum let a record go only when it left the window.
	if s.Fold != Once && (s.Fold != Sum || s.since <= clock-s.Seconds) {
		s.lose(e, beforeAll, clock-s.Seconds)
	}
}

// migrateSum takes a sum that is within rounding of an amount for that amount.
func migrateSum(v Value) Value {
	if near := math.RoundToEven(v.Hi*1e6) / 1e6; math.Abs(near) < number.MaxAmount && math.Abs(near-v.Hi) <= math.Abs(near)*0x1p-48 {
		v = Value{Hi: near}
	}
	return Term(v)
}

func migrateChange(b *Block) {
	for i := range b.Columns {
		c := &b.Columns[i]
		if c.Fold == Once {
			c.Counted = c.Keyed
		}
		for row := range c.Counted.Rows() {
			switch c.Fold {
			case Once:
				c.Values[row] = One()
			case Sum:
				c.Values[row] = Term(c.Values[row])
			}
		}
	}
}
