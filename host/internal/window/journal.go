package window

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// A journal is a run of entries. Each starts with the version, its kind, the lateness and
// the disorder. A snapshot goes on with the layout and the whole store, and a change with
// the rows of one block, which give the same store when they are applied again. A new
// layout starts with a snapshot. One that has patterns has a kind of snapshot of its own, and
// its changes go on with what the patterns need. A firing is time that passed without records.
const (
	journalVersion = 3

	snapshotEntry        = 0
	changeEntry          = 1
	patternSnapshotEntry = 2
	firingEntry          = 3

	// minJournalBytes keeps a small store from writing a snapshot for every block.
	minJournalBytes = 256 << 10
	// maxSeconds bounds every time and span that a journal may hold.
	maxSeconds = math.MaxInt64/1000 + 1
	// maxRows bounds a block.
	maxRows = 1 << 14
)

// Journal collects the entries of one batch.
type Journal struct {
	Data []byte
	// Whole says that Data starts with a snapshot, so that no earlier entry is needed.
	Whole bool
}

func (s *Store) record(b *Block, j *Journal) {
	if s.journaled < 0 || s.journaled > max(s.charged, minJournalBytes) {
		j.Data, j.Whole, s.journaled = s.appendSnapshotEntry(j.Data[:0], b), true, 0
		return
	}
	before := len(j.Data)
	j.Data = appendChange(appendHeader(j.Data, changeEntry, b), b)
	if len(s.patterns) > 0 {
		j.Data = appendPatternChange(j.Data, b)
	}
	s.journaled += int64(len(j.Data) - before)
}

func (s *Store) appendSnapshotEntry(dst []byte, b *Block) []byte {
	if len(s.patterns) == 0 {
		return s.appendSnapshot(appendHeader(dst, snapshotEntry, b))
	}
	dst = appendPatterns(appendHeader(dst, patternSnapshotEntry, b), s.layout.Patterns)
	return s.appendPatternState(s.appendSnapshot(dst))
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
	return appendInts(append(dst, journalVersion, kind), b.Lateness, b.Disorder)
}

// appendInput writes a value of some fold, with its text if it has one.
func appendInput(dst []byte, fold Fold, v Value, appendText func([]byte, Value) []byte) []byte {
	switch {
	case !fold.picks():
		return appendValue(dst, v)
	case v.kind() == None:
		return append(dst, byte(None))
	}
	dst = binary.AppendUvarint(dst, uint64(v.millisecond())<<kindBits|uint64(v.kind()))
	if v.kind() != Text {
		return appendInts(dst, asWord(v.Lo))
	}
	_, length := v.textPlace()
	return appendText(appendInts(dst, int64(length)), v)
}

// input returns the text of a value apart.
func (r *reader) input(fold Fold) (v Value, text []byte) {
	if !fold.picks() {
		return r.value(), nil
	}
	head := r.word()
	kind, millisecond := Kind(head&(1<<kindBits-1)), int64(head>>kindBits)
	switch {
	case kind > Text || millisecond >= 1000:
		r.fail(errDamaged)
		return Value{}, nil
	case kind == None:
		return Value{}, nil
	case kind < Text:
		return Pick(kind, uint64(r.int(math.MinInt64, math.MaxInt64))).At(millisecond), nil
	}
	return Pick(Text, 0).At(millisecond), r.take(int(r.int(0, MaxText)))
}

// appendRows writes those of some rows that are timed, and then an entry for each.
func appendRows(dst []byte, rows, timed bitmap.Bits, appendRow func(dst []byte, row int) []byte) []byte {
	for i, word := range rows {
		// Most sets lack few rows, so those are the shorter to write.
		dst = binary.AppendUvarint(dst, timed[i]&^word)
	}
	for row := range rows.Rows() {
		if timed.Has(row) {
			dst = appendRow(dst, row)
		}
	}
	return dst
}

// rows reads which of some rows are in a set.
func (r *reader) rows(of bitmap.Bits) bitmap.Bits {
	rows := slices.Clone(of)
	for i := range rows {
		rows[i] &^= r.word()
	}
	return rows
}

func appendChange(dst []byte, b *Block) []byte {
	dst = appendInts(dst, int64(b.Rows))
	for i, word := range b.Timed {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, ^word), b.Refused[i])
	}
	var last int64
	for row := range b.Timed.Rows() {
		dst, last = appendInts(dst, b.Seconds[row]-last), b.Seconds[row]
	}
	for _, keys := range b.Keys {
		dst = appendRows(dst, keys.Rows, b.Timed, func(dst []byte, row int) []byte { return appendKey(dst, &keys.Keys[row]) })
	}
	for i, in := range b.Values {
		fold := b.Layout.Inputs[i].Fold
		appendText := func(dst []byte, v Value) []byte { return append(dst, v.Bytes(in.Text)...) }
		dst = appendRows(dst, in.Rows, b.Timed, func(dst []byte, row int) []byte {
			switch {
			case fold.counts():
				return dst
			case fold == Distinct:
				return appendKey(dst, &in.Keys[row])
			}
			return appendInput(dst, fold, in.Values[row], appendText)
		})
	}
	return dst
}

func (r *reader) change(b *Block) {
	b.allocate(int(r.int(0, maxRows)))
	for i := range b.Timed {
		b.Timed[i] &^= r.word()
		b.Refused[i] = r.word()
	}
	var last int64
	for row := range b.Timed.Rows() {
		last = r.secondAfter(last)
		b.Seconds[row] = last
	}
	for i := range b.Keys {
		b.Keys[i].Rows = r.rows(b.Timed)
		for row := range b.Keys[i].Rows.Rows() {
			b.Keys[i].read(r, row)
		}
	}
	for i, input := range b.Layout.Inputs {
		in := &b.Values[i]
		in.Rows = r.rows(b.Timed)
		for row := range in.Rows.Rows() {
			switch {
			case input.Fold.counts():
			case input.Fold == Distinct:
				in.Keys[row] = r.key()
				in.Values[row] = Digest(&in.Keys[row])
			default:
				v, text := r.input(input.Fold)
				if input.Fold.picks() && v.kind() == Text {
					v, in.Text = PickText(len(in.Text), len(text)).At(v.millisecond()), append(in.Text, text...)
				}
				in.Values[row] = v
			}
		}
	}
}

func (k *Keys) read(r *reader, row int) {
	k.Keys[row] = r.key()
	k.Hashes[row] = k.Keys[row].Hash()
}

// allocate gives a block that has its layout n rows, all of which are timed and none of which has an entity.
func (b *Block) allocate(n int) {
	none := func() bitmap.Bits { return make(bitmap.Bits, bitmap.Words(n)) }
	b.Rows, b.Timed, b.Duplicate, b.Refused, b.Seconds = n, none().Fill(n), none(), none(), make([]int64, n)
	for range b.Layout.Entities {
		b.Keys = append(b.Keys, Keys{none(), make([]Key, n), make([]uint64, n)})
	}
	for _, input := range b.Layout.Inputs {
		in := Values{Rows: none(), Values: make([]Value, n)}
		if input.Fold == Distinct {
			in.Keys = make([]Key, n)
		}
		b.Values = append(b.Values, in)
	}
	for range b.Layout.Series {
		b.Answers = append(b.Answers, Answers{Late: none(), Values: make([]Value, n)})
	}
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
	if version < 1 || version > journalVersion {
		r.fail(fmt.Errorf("it has version %d, and this program reads versions 1 to %d", version, journalVersion))
	}
	kind, b := r.byte(), &Block{Layout: s.layout, Lateness: r.int(0, maxSeconds), Disorder: DefaultDisorder}
	if version > 1 {
		b.Disorder = r.int(DefaultDisorder, maxSeconds)
	}
	switch {
	case r.err != nil:
	case kind > firingEntry, kind > changeEntry && version < journalVersion, (kind == changeEntry || kind == firingEntry) && s.journaled < 0:
		r.fail(errDamaged)
	case version < journalVersion:
		s.migrateEntry(r, b, version, kind)
	case kind == snapshotEntry:
		s.readSnapshot(r, nil)
	case kind == patternSnapshotEntry:
		s.readSnapshot(r, r.patterns())
		s.readPatternState(r)
	case kind == firingEntry:
		s.fire(nil, r.anyInt())
		s.journaled += int64(before - len(r.data))
	default:
		r.change(b)
		if len(s.patterns) > 0 {
			r.patternChange(b)
		}
		for stage := 0; r.err == nil && stage < b.Layout.Stages(); stage++ {
			s.apply(b, stage, false)
		}
		s.journaled += int64(before - len(r.data))
	}
}
