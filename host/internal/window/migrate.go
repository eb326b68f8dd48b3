package window

import (
	"math"

	"github.com/sluice-rules/sluice/host/internal/number"
)

// Journals before version 3 name their series in each entry, and give each its own table.
// They are read as just that, and [Store.adopt] joins the tables.

// The flags of a series, and of a row in a change.
const (
	flagCurrent = 1
	flagVotes   = 2

	flagKeyed   = 1
	flagCounted = 2
)

func (s *Store) migrateEntry(r *reader, b *Block, version, kind byte) {
	b.Layout = r.formerLayout()
	if r.err != nil {
		return
	}
	if kind == snapshotEntry {
		s.clear()
	}
	s.adopt(b.Layout)
	s.journaled = 0
	switch {
	case kind == changeEntry:
		r.formerChange(b, version)
		if r.err == nil {
			s.apply(b, 0, false)
		}
	case version == 1:
		s.readVersion1(r, b.Lateness)
	default:
		s.readVersion2(r)
	}
}

func (r *reader) formerLayout() *Layout {
	l := new(Layout)
	for i := range r.count(len(ID{})) {
		id, fold, flags := r.id(), Fold(r.byte()), r.byte()
		l.Entities = append(l.Entities, Entity{Votes: flags&flagVotes != 0})
		l.Inputs = append(l.Inputs, Input{Entity: i, Fold: fold})
		l.Series = append(l.Series, Series{ID: id, Input: i, Seconds: r.int(1, maxSeconds), Current: flags&flagCurrent != 0})
		if fold > Once {
			r.fail(errDamaged)
		}
	}
	if !l.valid() {
		r.fail(errDamaged)
	}
	return l
}

// formerChange reads a change. In version 1, sums were of plain numbers, and Once series had no values.
func (r *reader) formerChange(b *Block, version byte) {
	b.allocate(r.count(2 + len(b.Layout.Series)))
	var last int64
	for row := range b.Rows {
		last = r.secondAfter(last)
		b.Seconds[row] = last
		if r.byte() != 0 {
			b.Refused.Set(row)
		}
		for i, input := range b.Layout.Inputs {
			in, flags := &b.Values[i], r.byte()
			if flags&flagKeyed != 0 {
				b.Keys[i].Rows.Set(row)
				b.Keys[i].read(r, row)
			}
			if flags&flagCounted != 0 {
				in.Values[row] = r.value()
			}
			if flags&flagCounted != 0 || flags&flagKeyed != 0 && input.Fold == Once {
				in.Rows.Set(row)
			}
			if version == 1 && input.Fold == Sum {
				in.Values[row] = Term(in.Values[row])
			}
		}
	}
}

// addFormer adds a bucket, or a distinct value, to a list of one column.
func (l *list) addFormer(s *slot, second int64, v Value) {
	if s.empty() {
		l.entities++
	}
	if l.distinct {
		l.addRecord(s, second, digestOf(v))
		return
	}
	l.added[0] = second
	l.columns[0].set(l.added, v)
	l.add(s, l.added)
}

func (s *Store) readVersion2(r *reader) {
	s.readTimes(r)
	for i, t := range s.tables {
		if t.clock != nil {
			t.clock.read(r)
		}
		l := t.lists[0]
		l.losses.read(r)
		s.series[i].since, l.oldest, t.swept = r.time(), r.time(), uint32(r.int(0, math.MaxUint32))
		for left := r.count(1); left > 0 && r.err == nil; left-- {
			l.readVersion2(r, l.slot(t.readKey(r)))
		}
	}
}

// readVersion2 rebuilds a slot of distinct values from its cells, which cover all that its buckets did.
func (l *list) readVersion2(r *reader, s *slot) {
	newest, v := r.second(), r.value()
	s.lag, s.lost = uint32(r.int(0, math.MaxUint32)), beforeAll
	flags := r.byte()
	if flags&flagLost != 0 {
		s.lost = r.time()
	}
	if flags&flagPaged == 0 {
		// An entity that came from version 1 may have no distinct value.
		if !l.distinct || v != (Value{}) {
			l.addFormer(s, newest, v)
		}
		return
	}
	for second := newest + l.longest + 1; r.err == nil; {
		step := r.int(-2*maxSeconds-second, 3*maxSeconds-second)
		if step == 0 {
			break
		}
		second += step
		if v := r.value(); !l.distinct {
			l.addFormer(s, second, v)
		}
	}
	if flags&flagDetailed == 0 {
		return
	}
	var clock entityClock
	clock.read(r)
	for length := r.int(0, l.longest); length != 0; length = r.int(0, l.longest) {
		first, v := r.second(), r.value()
		l.addFormer(s, first, v)
		l.addFormer(s, first+length-1, v)
	}
	if s.detailed() {
		l.detail(s).clock = clock
	}
}

// readVersion1 reads a snapshot that gave each entity a clock, which was the latest time of
// its records, and kept only what the window at that time or a later one needs. So such an
// entity answers exactly from its clock on, and is unknown before.
func (s *Store) readVersion1(r *reader, lateness int64) {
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
			series.list.losses.floor = expired
		}
		for left := r.count(1); left > 0 && r.err == nil; left-- {
			series.readVersion1(r)
		}
	}
}

func (s *series) readVersion1(r *reader) {
	l := s.list
	slot, fold := l.slot(l.table.readKey(r)), l.folds[0]
	clock, idle := r.second(), r.int(1, math.MaxUint32)-1
	for age := r.int(0, s.Seconds); age != 0; age = r.int(0, age) {
		v := r.value()
		if fold == Sum {
			v = migrateSum(v)
		}
		l.addFormer(slot, clock-age+1, v)
	}
	if fold == Once && slot.empty() {
		l.addFormer(slot, clock, Value{Hi: 1})
	}
	slot.ageFrom(clock + idle)
	l.oldest = min(l.oldest, clock-s.Seconds)
	// A sum let a record go only when it left the window.
	if fold != Once && (fold != Sum || s.since <= clock-s.Seconds) {
		l.noteLoss(slot, beforeAll, clock-s.Seconds)
	}
}

// migrateSum takes a sum that is within rounding of an amount for that amount.
func migrateSum(v Value) Value {
	if near := math.RoundToEven(v.Hi*1e6) / 1e6; math.Abs(near) < number.MaxAmount && math.Abs(near-v.Hi) <= math.Abs(near)*0x1p-48 {
		v = Value{Hi: near}
	}
	return Term(v)
}
