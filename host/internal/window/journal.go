package window

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// A journal is a run of entries. Each starts with the version, its kind, the
// lateness and the specs. A snapshot goes on with the whole store, and a change with
// the rows of one block, which give the same store when they are applied again.
const (
	journalVersion = 1

	snapshotEntry = 0
	changeEntry   = 1

	// minJournalBytes keeps a small store from writing a snapshot for every block.
	minJournalBytes = 256 << 10
	// maxSeconds bounds every time and span that a journal may hold.
	maxSeconds = math.MaxInt64/1000 + 1
)

// The flags of a row in a column of a change.
const (
	flagKeyed = 1 << iota
	flagCounted
)

// Journal collects the entries of one batch.
type Journal struct {
	Data []byte
	// Whole says that Data starts with a snapshot, so that no earlier entry is needed.
	Whole bool
}

func (s *Store) record(b *Block, j *Journal) {
	if s.journaled < 0 || s.journaled > max(s.charged, minJournalBytes) {
		j.Data, j.Whole, s.journaled = s.appendSnapshot(j.Data[:0]), true, 0
		return
	}
	before := len(j.Data)
	j.Data = s.appendChange(j.Data, b)
	s.journaled += int64(len(j.Data) - before)
}

func appendInts(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(dst, v)
	}
	return dst
}

func appendKey(dst []byte, k *Key) []byte {
	b := k.bytes()
	return append(dst, b[:min(int(b[0])+1, len(b))]...)
}

// appendValue reverses the bytes, which makes round numbers short.
func appendValue(dst []byte, v Value) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, bits.ReverseBytes64(math.Float64bits(v.Hi))), bits.ReverseBytes64(math.Float64bits(v.Lo)))
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

func (s *Store) appendHeader(dst []byte, kind byte) []byte {
	dst = appendInts(append(dst, journalVersion, kind), s.lateness, int64(len(s.series)))
	for _, series := range s.series {
		dst = appendInts(append(append(dst, series.ID[:]...), byte(series.Fold), flag(series.Current, 1)), series.Seconds)
	}
	return dst
}

func (s *Store) appendChange(dst []byte, b *Block) []byte {
	rows, last := int64(0), int64(0)
	for range b.Timed.Rows() {
		rows++
	}
	dst = appendInts(s.appendHeader(dst, changeEntry), rows)
	for row := range b.Timed.Rows() {
		dst, last = append(appendInts(dst, b.Seconds[row]-last), flag(b.Refused.Has(row), 1)), b.Seconds[row]
		for i := range b.Columns {
			c := &b.Columns[i]
			keyed := c.Keyed.Has(row)
			counted := keyed && c.Counted.Has(row)
			if dst = append(dst, flag(keyed, flagKeyed)|flag(counted, flagCounted)); keyed {
				dst = appendKey(dst, &c.Keys[row])
			}
			if counted {
				dst = appendValue(dst, c.Values[row])
			}
		}
	}
	return dst
}

func (s *Store) appendSnapshot(dst []byte) []byte {
	dst = appendInts(appendInts(s.appendHeader(dst, snapshotEntry), s.watermark, s.newest, int64(len(s.group))), s.group...)
	for _, series := range s.series {
		dst = appendInts(dst, series.since, series.entities.len())
		for n := range series.entities.end {
			e := series.entities.at(n + 1)
			if e.idle == 0 {
				continue
			}
			dst = appendInts(appendKey(dst, &e.key), e.clock, int64(e.idle))
			series.history(e, func(second int64, v Value) { dst = appendValue(appendInts(dst, e.clock-second+1), v) })
			dst = appendInts(dst, 0)
		}
	}
	return dst
}

// Restore applies the entries of a journal, whatever the budget. After an error
// the store is empty.
func (s *Store) Restore(data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &reader{data: data}
	for len(r.data) > 0 {
		before := len(r.data)
		if version := r.byte(); version != journalVersion {
			r.fail(fmt.Errorf("it has version %d, and this program reads version %d", version, journalVersion))
		}
		kind, b := r.byte(), &Block{Lateness: r.int(0, maxSeconds)}
		r.specs(b)
		switch {
		case r.err != nil:
		case kind == snapshotEntry:
			s.readSnapshot(r, b)
			s.journaled = 0
		case kind == changeEntry && s.journaled >= 0:
			if r.change(b); r.err == nil {
				s.apply(b, false)
			}
			s.journaled += int64(before - len(r.data))
		default:
			r.fail(errDamaged)
		}
	}
	if s.charge(); r.err != nil {
		s.clear()
		s.journaled = -1
		return fmt.Errorf("cannot read the saved window state: %w", r.err)
	}
	return nil
}

func (s *Store) readSnapshot(r *reader, b *Block) {
	s.clear()
	s.adopt(b.Columns)
	s.lateness, s.watermark, s.newest = b.Lateness, r.int(dawn, maxSeconds), r.int(dawn, maxSeconds)
	for range r.int(0, groupRows-1) {
		s.group = append(s.group, r.second())
	}
	for _, series := range s.series {
		series.since = r.int(-maxSeconds, math.MaxInt64)
		for left := r.count(1); left > 0 && r.err == nil; left-- {
			key := r.key()
			if series.find(&key, key.Hash()) != 0 {
				r.fail(errDamaged)
			}
			e := series.insert(&key, key.Hash())
			e.clock, e.idle = r.second(), uint32(r.int(1, math.MaxUint32))
			series.oldest = min(series.oldest, e.clock)
			for age := r.int(0, series.Seconds); age != 0; age = r.int(0, age) {
				series.add(e, e.clock-age+1, r.value(series.Fold))
			}
		}
	}
}

var errDamaged = errors.New("it is damaged")

// reader gives the least value that was asked for once it has failed.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.data = nil; r.err == nil {
		r.err = err
	}
}

func (r *reader) fill(dst []byte) {
	if len(dst) > len(r.data) {
		r.fail(errDamaged)
		return
	}
	r.data = r.data[copy(dst, r.data):]
}

func (r *reader) byte() byte {
	var b [1]byte
	r.fill(b[:])
	return b[0]
}

func (r *reader) int(least, most int64) int64 {
	v, n := binary.Varint(r.data)
	if n <= 0 || v < least || v > most {
		r.fail(errDamaged)
		return least
	}
	r.data = r.data[n:]
	return v
}

func (r *reader) second() int64 { return r.int(-maxSeconds, maxSeconds) }

// count reads the number of some items that take at least size bytes each.
func (r *reader) count(size int) int { return int(r.int(0, int64(len(r.data)/size))) }

func (r *reader) key() (k Key) {
	b := k.bytes()
	b[0] = r.byte()
	r.fill(b[1:min(int(b[0])+1, len(b))])
	return k
}

func (r *reader) value(fold Fold) Value {
	var parts [2]float64
	for i := range parts {
		word, n := binary.Uvarint(r.data)
		if parts[i] = math.Float64frombits(bits.ReverseBytes64(word)); n <= 0 || fold == Distinct && math.IsNaN(parts[i]) {
			r.fail(errDamaged)
			return Value{}
		}
		r.data = r.data[n:]
	}
	return Value{parts[0], parts[1]}
}

func (r *reader) specs(b *Block) {
	seen := map[Spec]bool{}
	for range r.count(len(Spec{}.ID)) {
		var spec Spec
		r.fill(spec.ID[:])
		spec.Fold, spec.Current, spec.Seconds = Fold(r.byte()), r.byte() != 0, r.int(1, maxSeconds)
		if spec.Fold > Once || spec.Fold == Once && len(seen) > 0 || seen[spec] {
			r.fail(errDamaged)
		}
		seen[spec], b.Columns = true, append(b.Columns, Column{Spec: spec})
	}
}

func (r *reader) change(b *Block) {
	b.Rows = r.count(2 + len(b.Columns))
	none := func() bitmap.Bits { return make(bitmap.Bits, bitmap.Words(b.Rows)) }
	b.Timed, b.Duplicate, b.Refused, b.Late, b.Seconds = none().Fill(b.Rows), none(), none(), none(), make([]int64, b.Rows)
	for i := range b.Columns {
		c := &b.Columns[i]
		c.Keyed, c.Counted, c.Answered, c.Moved = none(), none(), none(), none()
		c.Keys, c.Hashes, c.Values, c.Answers = make([]Key, b.Rows), make([]uint64, b.Rows), make([]Value, b.Rows), make([]Value, b.Rows)
	}
	var last int64
	for row := range b.Rows {
		last += r.int(-maxSeconds-last, maxSeconds-last)
		if b.Seconds[row] = last; r.byte() != 0 {
			b.Refused.Set(row)
		}
		for i := range b.Columns {
			c, flags := &b.Columns[i], r.byte()
			if flags&flagKeyed != 0 {
				c.Keyed.Set(row)
				c.Keys[row] = r.key()
				c.Hashes[row] = c.Keys[row].Hash()
			}
			if flags&flagCounted != 0 {
				c.Counted.Set(row)
				c.Values[row] = r.value(c.Fold)
			}
		}
	}
}
