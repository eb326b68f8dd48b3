package bind

import (
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/match"
)

// Texts are strings in Arrow's layout. Every row has offsets, which need not
// start at 0. With no rows, all is nil.
type Texts struct {
	Rows bitmap.Bits
	match.Column
}

// At returns the text of a row.
func (t *Texts) At(row int) []byte { return t.Data[t.Offsets[row]:t.Offsets[row+1]] }

// Build copies the text that add appends for each of rows.
func (b *Binder) Build(rows bitmap.Bits, n int, add func(dst []byte, row int) []byte) Texts {
	offsets, data := arena.Make[int32](b.Arena, n+1), b.text[:0]
	offsets[0] = 0
	for row := range n {
		if rows.Has(row) {
			data = add(data, row)
			if len(data) > MaxTextBytes {
				panic(ErrTooLarge)
			}
		}
		offsets[row+1] = int32(len(data))
	}
	b.text = data
	return Texts{rows, match.Column{Offsets: offsets, Data: arena.Clone(b.Arena, data)}}
}

// texts returns the strings or bytes of s, in place where they have our layout.
func (b *Binder) texts(s source, typ arrow.DataType, n int) Texts {
	switch typ.ID() {
	case arrow.STRING, arrow.BINARY:
		offsets, data := buffer[int32](s.data, 1), buffer[byte](s.data, 2)
		if s.index == nil {
			return Texts{s.rows, match.Column{Offsets: offsets[s.at(0):][:n+1], Data: data}}
		}
		return b.pick(s, offsets[s.data.Offset():], data, n)
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		offsets, data := buffer[int64](s.data, 1), buffer[byte](s.data, 2)
		if s.index == nil {
			return b.narrow(s.rows, offsets[s.at(0):][:n+1], data)
		}
		return b.Build(s.rows, n, func(dst []byte, row int) []byte {
			at := s.at(row)
			return append(dst, data[offsets[at]:offsets[at+1]]...)
		})
	case arrow.STRING_VIEW, arrow.BINARY_VIEW:
		views := buffer[byte](s.data, 1)
		return b.Build(s.rows, n, func(dst []byte, row int) []byte {
			view := views[s.at(row)*16:][:16]
			words := cast[int32](view)
			if words[0] <= 12 {
				return append(dst, view[4:4+words[0]]...)
			}
			return append(dst, buffer[byte](s.data, 2+int(words[2]))[words[3]:][:words[0]]...)
		})
	case arrow.EXTENSION:
		data := buffer[byte](s.data, 1)
		return b.Build(s.rows, n, func(dst []byte, row int) []byte { return appendUUID(dst, data[s.at(row)*16:][:16]) })
	default:
		width, data := typ.(*arrow.FixedSizeBinaryType).ByteWidth, buffer[byte](s.data, 1)
		return b.Build(s.rows, n, func(dst []byte, row int) []byte { return append(dst, data[s.at(row)*width:][:width]...) })
	}
}

// pick copies the strings that s indexes, which is how a dictionary is read.
func (b *Binder) pick(s source, offsets []int32, data []byte, n int) Texts {
	const step = 16
	ends, size := arena.Make[int32](b.Arena, n+1), 0
	ends[0] = 0
	for row, i := range s.index {
		if s.rows.Has(row) {
			size += int(offsets[i+1] - offsets[i])
		}
		ends[row+1] = int32(size)
	}
	if size > MaxTextBytes {
		panic(ErrTooLarge)
	}
	text := arena.Make[byte](b.Arena, size+step)
	for row, i := range s.index {
		// A short string moves as one fixed block, whose surplus the next overwrites.
		switch length := ends[row+1] - ends[row]; {
		case length == 0:
		case length <= step && int(offsets[i])+step <= len(data):
			*(*[step]byte)(text[ends[row]:]) = [step]byte(data[offsets[i]:])
		default:
			copy(text[ends[row]:], data[offsets[i]:offsets[i+1]])
		}
	}
	return Texts{s.rows, match.Column{Offsets: ends, Data: text}}
}

// narrow gives text with 64-bit offsets our layout, and leaves the bytes in place.
func (b *Binder) narrow(rows bitmap.Bits, wide []int64, data []byte) Texts {
	first, last := wide[0], wide[len(wide)-1]
	if last-first > math.MaxInt32 {
		panic(ErrTooLarge)
	}
	offsets := arena.Make[int32](b.Arena, len(wide))
	for i, offset := range wide {
		offsets[i] = int32(offset - first)
	}
	return Texts{rows, match.Column{Offsets: offsets, Data: data[first:last]}}
}

func appendUUID(dst, id []byte) []byte {
	for _, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		dst = append(hex.AppendEncode(dst, part), '-')
	}
	return hex.AppendEncode(dst, id[10:])
}

func (b *Binder) addTexts(c *Column, more Texts, binary bool) {
	all, text := more.Rows, more.Rows
	var blobs bitmap.Bits
	if binary {
		text = b.validText(more, c.Len)
		blobs = b.Arena.Copy(all, c.Len).Remove(text)
	}
	if had := c.Texts; had.Offsets != nil {
		all = b.union(b.union(had.Rows, c.Blobs, c.Len), all, c.Len)
		next := more
		more = b.Build(all, c.Len, func(dst []byte, row int) []byte {
			if next.Rows.Has(row) {
				return append(dst, next.At(row)...)
			}
			return append(dst, had.At(row)...)
		})
	}
	c.Texts = Texts{b.union(c.Texts.Rows, text, c.Len), more.Column}
	c.Blobs = b.union(c.Blobs, blobs, c.Len)
}

// validText returns the rows that are valid UTF-8.
func (b *Binder) validText(t Texts, n int) bitmap.Bits {
	if t.Rows == nil || ascii(t.Data[t.Offsets[0]:t.Offsets[n]]) {
		return t.Rows
	}
	rows := b.Arena.Copy(t.Rows, n)
	for row := range rows.Rows() {
		if !utf8.Valid(t.At(row)) {
			rows.Clear(row)
		}
	}
	return rows
}

func ascii(data []byte) bool {
	var seen uint64
	words := cast[uint64](data)
	for ; len(words) >= 4; words = words[4:] {
		seen |= words[0] | words[1] | words[2] | words[3]
	}
	for _, c := range data[len(data)&^31:] {
		seen |= uint64(c)
	}
	return seen&0x8080808080808080 == 0
}

// spell returns the text of c, with its numbers and booleans spelled out if asked.
func (b *Binder) spell(c *Column, numbers, bools bool) Texts {
	var extra bitmap.Bits
	if rows := b.Rows(&c.Numbers, c.Len); numbers && rows != nil {
		extra = b.Arena.Copy(rows, c.Len)
		// Past the integers that are exact, a number has lost digits.
		for row := range c.Floats.Rows.Rows() {
			if v := c.Floats.Values[row]; v >= 1<<64 || v < math.MinInt64 {
				extra.Clear(row)
			}
		}
		for row := range c.Singles.Rows.Rows() {
			if v := c.Singles.Values[row]; v >= 1<<64 || v < math.MinInt64 {
				extra.Clear(row)
			}
		}
	}
	if bools {
		extra = b.union(extra, c.Bools.Rows, c.Len)
	}
	if extra == nil {
		return c.Texts
	}
	rows := b.union(c.Texts.Rows, extra, c.Len)
	texts := b.Build(b.union(rows, c.Blobs, c.Len), c.Len, func(dst []byte, row int) []byte {
		switch {
		case !extra.Has(row):
			return append(dst, c.Texts.At(row)...)
		case c.Bools.Rows.Has(row):
			return strconv.AppendBool(dst, c.Bools.True.Has(row))
		case c.Singles.Rows.Has(row) && c.Singles.Values[row] != 0:
			return strconv.AppendFloat(dst, c.Singles.Values[row], 'f', -1, 32)
		}
		return c.Numbers.At(row).Append(dst)
	})
	texts.Rows = rows
	return texts
}
