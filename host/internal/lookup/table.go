package lookup

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/match"
)

// Keys says what the keys of a [Table] are, and so what [Table.Find] takes.
type Keys uint8

// The kinds of key. Where several keys match, the longest wins.
const (
	// Exact keys are text that a value equals.
	Exact Keys = iota
	// Prefixes are text that a value starts with.
	Prefixes
	// Integers are found by their decimal digits, with no plus sign or leading zero.
	Integers
	// CIDRs and IPv4CIDRs are networks, found by the 4 or 16 bytes of an address.
	CIDRs
	IPv4CIDRs
)

// Row is a row of a [Table], or 0 for none.
type Row uint32

// never is the expiry of a row that has none.
const never = math.MaxInt64

// Table finds rows by key. A set whose entries expire is a table with no columns.
//
// A row lies in one piece, so that reading a cell costs no further cache miss: its key, its
// expiry if the table has any, its line, and its cells. A text follows its length.
type Table struct {
	hasher
	keys Keys
	// data holds the rows. A Row is the offset of one.
	data []byte
	// slots is a hash index that is probed in order, and at most two thirds full. A slot holds the
	// low half of a hash above a Row, or 0.
	slots []uint64
	// lengths are those that some key has, the longest first; see [Table.cut].
	lengths []int
	entries int
	expires bool
	// HasLongNumbers says that some key is one that a spreadsheet would round.
	HasLongNumbers bool
	// Columns runs parallel to those that were asked for.
	Columns []Column
}

// Column describes the cells of a column.
type Column struct {
	// Longest is the most bytes that one has.
	Longest int
	// Unclear is the first whose decimal mark could not be told, if any.
	Unclear *Problem
	// HasMarks says that [Column.AppendPlain] changes some.
	HasMarks bool
	// mark is the decimal mark, or 0. Without one, cellsTell says that each cell may show its own.
	mark      byte
	cellsTell bool
}

// Len returns the number of keys.
func (t *Table) Len() int { return t.entries }

// Expires reports whether [Table.Find] needs times.
func (t *Table) Expires() bool { return t.expires }

func appendText(dst, text []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func cutText(data []byte) (text, rest []byte) {
	size, n := uint64(data[0]), 1
	if size >= 0x80 {
		size, n = binary.Uvarint(data)
	}
	return data[n:][:size], data[n:][size:]
}

// fields returns a row's key, and what follows its expiry, which is empty if the table has none.
func (t *Table) fields(row Row) (key, expiry, rest []byte) {
	key, rest = cutText(t.data[row:])
	if t.expires {
		return key, rest[:8], rest[8:]
	}
	return key, nil, rest
}

func millis(expiry []byte) int64 { return int64(binary.LittleEndian.Uint64(expiry)) }

// Line returns the line of the file that a row starts on.
func (t *Table) Line(row Row) int {
	_, _, rest := t.fields(row)
	return int(binary.LittleEndian.Uint32(rest))
}

// Cell returns a row's text in one of the columns that were asked for.
func (t *Table) Cell(row Row, column int) (text []byte) {
	_, _, rest := t.fields(row)
	rest = rest[4:]
	for range column + 1 {
		text, rest = cutText(rest)
	}
	return text
}

func (t *Table) home(hash uint64) *uint64 { return &t.slots[t.place(hash)] }

func (t *Table) place(hash uint64) int {
	i, _ := bits.Mul64(hash, uint64(len(t.slots)))
	return int(i)
}

// slot returns the slot that holds a key, or else the free one where it belongs.
func (t *Table) slot(key []byte, hash uint64) *uint64 {
	for i := t.place(hash); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		slot := &t.slots[i]
		// Two goroutines fill the slots.
		entry := atomic.LoadUint64(slot)
		if entry == 0 {
			return slot
		}
		if uint32(entry>>32) == uint32(hash) {
			if held, _ := cutText(t.data[Row(entry):]); string(held) == string(key) {
				return slot
			}
		}
	}
}

// networkKey is the address of a network, and then the number of its bits.
type networkKey [17]byte

// networkLength is the entry of [Table.lengths] for a network.
func networkLength(addressBytes, bits int) int { return addressBytes<<8 | bits }

// cut returns the key of some length that a value would match, if there can be one. It may use buffer.
func (t *Table) cut(buffer *networkKey, value []byte, length int) (key []byte, ok bool) {
	switch t.keys {
	case Exact, Integers:
		return value, true
	case Prefixes:
		return value[:min(length, len(value))], length <= len(value)
	}
	if len(value) != length>>8 {
		return nil, false
	}
	*buffer = networkKey{}
	bits := length & 0xff
	if whole := copy(buffer[:], value[:bits/8]); whole < len(value) {
		buffer[whole] = value[whole] &^ (0xff >> (bits % 8))
	}
	buffer[len(value)] = byte(bits)
	return buffer[:len(value)+1], true
}

// Find adds to found each i of need whose value has a row, and sets rows[i] to that [Row]. It passes
// over a row that has expired at times[i], in epoch milliseconds.
func (t *Table) Find(found []uint64, rows []int64, need []uint64, values match.Column, times []int64) {
	var (
		mended [64][]byte
		hashes [64]uint64
		buffer networkKey
	)
	for w, open := range need {
		for left := open; left != 0; left &= left - 1 {
			i := bits.TrailingZeros64(left)
			mended[i] = values.Row(w*64 + i)
			if t.keys <= Prefixes && !isSound(mended[i]) {
				mended[i] = mend(mended[i])
			}
		}
		for l := 0; l < len(t.lengths) && open != 0; l++ {
			// All slots are asked for before any is read, so that the cache misses overlap.
			var asked uint64
			for left := open; left != 0; left &= left - 1 {
				i := bits.TrailingZeros64(left)
				if key, ok := t.cut(&buffer, mended[i], t.lengths[l]); ok {
					hashes[i], asked = t.hashText(key), asked|1<<i
					kernel.Prefetch(t.home(hashes[i]), t.home(hashes[i]))
				}
			}
			for ; asked != 0; asked &= asked - 1 {
				i := bits.TrailingZeros64(asked)
				key, _ := t.cut(&buffer, mended[i], t.lengths[l])
				row := Row(*t.slot(key, hashes[i]))
				if row != 0 && (!t.expires || t.isLive(row, times[w*64+i])) {
					rows[w*64+i], open = int64(row), open&^(1<<i)
				}
			}
		}
		found[w] |= need[w] &^ open
	}
}

func (t *Table) isLive(row Row, now int64) bool {
	_, expiry, _ := t.fields(row)
	return now < millis(expiry) || millis(expiry) == never
}
