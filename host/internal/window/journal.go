package window

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// A journal is a run of entries. Each starts with the version, its kind, the
// lateness, the disorder and the specs. A snapshot goes on with the whole store, and a change with
// the rows of one block, which give the same store when they are applied again.
const (
	journalVersion = 2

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

// The flags of a spec.
const (
	flagCurrent = 1 << iota
	flagVotes
)

// Journal collects the entries of one batch.
type Journal struct {
	Data []byte
	// Whole says that Data starts with a snapshot, so that no earlier entry is needed.
	Whole bool
}

func (s *Store) record(b *Block, j *Journal) {
	if s.journaled < 0 || s.journaled > max(s.charged, minJournalBytes) {
		j.Data, j.Whole, s.journaled = s.appendSnapshot(appendHeader(j.Data[:0], snapshotEntry, b)), true, 0
		return
	}
	before := len(j.Data)
	j.Data = appendChange(appendHeader(j.Data, changeEntry, b), b)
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

func appendHeader(dst []byte, kind byte, b *Block) []byte {
	dst = appendInts(append(dst, journalVersion, kind), b.Lateness, b.Disorder, int64(len(b.Columns)))
	for i := range b.Columns {
		c := &b.Columns[i]
		dst = appendInts(append(append(dst, c.ID[:]...), byte(c.Fold), flag(c.Current, flagCurrent)|flag(c.Votes, flagVotes)), c.Seconds)
	}
	return dst
}

func appendChange(dst []byte, b *Block) []byte {
	rows, last := int64(0), int64(0)
	for range b.Timed.Rows() {
		rows++
	}
	dst = appendInts(dst, rows)
	for row := range b.Timed.Rows() {
		dst, last = append(appendInts(dst, b.Seconds[row]-last), flag(b.Refused.Has(row), 1)), b.Seconds[row]
		for i := range b.Columns {
			c := &b.Columns[i]
			keyed := c.Keyed.Has(row)
			counted := keyed && c.Counted.Has(row)
			dst = append(dst, flag(keyed, flagKeyed)|flag(counted, flagCounted))
			if keyed {
				dst = appendKey(dst, &c.Keys[row])
			}
			if counted {
				dst = appendValue(dst, c.Values[row])
			}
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
		s.restoreEntry(r)
	}
	if r.err != nil {
		s.clear()
		s.journaled = -1
		return fmt.Errorf("cannot read the saved window state: %w", r.err)
	}
	s.charge()
	return nil
}

func (s *Store) restoreEntry(r *reader) {
	before, version := len(r.data), r.byte()
	if version != 1 && version != journalVersion {
		r.fail(fmt.Errorf("it has version %d, and this program reads versions 1 to %d", version, journalVersion))
	}
	kind, b := r.byte(), &Block{Lateness: r.int(0, maxSeconds), Disorder: DefaultDisorder}
	if version > 1 {
		b.Disorder = r.int(DefaultDisorder, maxSeconds)
	}
	r.specs(b)
	switch {
	case r.err != nil:
	case kind == snapshotEntry:
		s.clear()
		s.adopt(b.Columns)
		s.journaled = 0
		if version == 1 {
			s.migrateSnapshot(r, b.Lateness)
		} else {
			s.readSnapshot(r)
		}
	case kind == changeEntry && s.journaled >= 0:
		r.change(b)
		if version == 1 {
			migrateChange(b)
		}
		if r.err == nil {
			s.apply(b, false)
		}
		s.journaled += int64(before - len(r.data))
	default:
		r.fail(errDamaged)
	}
}

func (r *reader) specs(b *Block) {
	seen := map[Spec]bool{}
	for range r.count(len(Spec{}.ID)) {
		var spec Spec
		r.fill(spec.ID[:])
		fold, flags := Fold(r.byte()), r.byte()
		spec.Fold, spec.Current, spec.Seconds = fold, flags&flagCurrent != 0, r.int(1, maxSeconds)
		if spec.Fold > Once || spec.Fold == Once && len(seen) > 0 || seen[spec] {
			r.fail(errDamaged)
		}
		seen[spec], b.Columns = true, append(b.Columns, Column{Spec: spec, Votes: flags&flagVotes != 0})
	}
}

func (r *reader) change(b *Block) {
	b.Rows = r.count(2 + len(b.Columns))
	none := func() bitmap.Bits { return make(bitmap.Bits, bitmap.Words(b.Rows)) }
	b.Timed, b.Duplicate, b.Refused, b.Seconds = none().Fill(b.Rows), none(), none(), make([]int64, b.Rows)
	for i := range b.Columns {
		c := &b.Columns[i]
		c.Keyed, c.Counted, c.Answered, c.Late = none(), none(), none(), none()
		c.Keys, c.Hashes, c.Values, c.Answers = make([]Key, b.Rows), make([]uint64, b.Rows), make([]Value, b.Rows), make([]Value, b.Rows)
	}
	var last int64
	for row := range b.Rows {
		last += r.int(-maxSeconds-last, maxSeconds-last)
		b.Seconds[row] = last
		if r.byte() != 0 {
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
