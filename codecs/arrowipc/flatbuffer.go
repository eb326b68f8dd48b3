package arrowipc

import (
	"encoding/binary"

	"github.com/sluice-rules/sluice/codecs/human"
)

// flatbuffer reads untrusted FlatBuffers. A read out of bounds gives zeros and
// sets damaged, so a parser checks once, when it is done.
type flatbuffer struct {
	bytes   []byte
	damaged bool
}

// table is a FlatBuffers table. Every field of the zero table is absent.
type table struct {
	buf *flatbuffer
	pos int64
}

// vector is a run of len elements that lies within its buffer.
type vector struct {
	buf *flatbuffer
	pos int64
	len int
}

// int reads a signed little-endian integer of 1, 2, 4 or 8 bytes.
func (b *flatbuffer) int(pos, size int64) int64 {
	if pos < 0 || pos > int64(len(b.bytes))-size {
		b.damaged = true
		return 0
	}
	switch at := b.bytes[pos:]; size {
	case 1:
		return int64(int8(at[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(at)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(at)))
	default:
		return int64(binary.LittleEndian.Uint64(at))
	}
}

func (b *flatbuffer) follow(pos int64) int64 { return pos + int64(uint32(b.int(pos, 4))) }

func (b *flatbuffer) root() table { return table{b, b.follow(0)} }

func (t table) present() bool { return t.buf != nil }

// field returns the position of a field, or 0 when it is absent.
func (t table) field(slot int64) int64 {
	if !t.present() {
		return 0
	}
	vtable, entry := t.pos-t.buf.int(t.pos, 4), 4+2*slot
	if entry+2 > int64(uint16(t.buf.int(vtable, 2))) {
		return 0
	}
	if offset := uint16(t.buf.int(vtable+entry, 2)); offset != 0 {
		return t.pos + int64(offset)
	}
	return 0
}

func (t table) int(slot, size, absent int64) int64 {
	if pos := t.field(slot); pos != 0 {
		return t.buf.int(pos, size)
	}
	return absent
}

func (t table) bool(slot int64) bool { return t.int(slot, 1, 0) != 0 }

func (t table) table(slot int64) table {
	if pos := t.field(slot); pos != 0 {
		return table{t.buf, t.buf.follow(pos)}
	}
	return table{}
}

// vector returns a field whose elements are size bytes each.
func (t table) vector(slot, size int64) vector {
	pos := t.field(slot)
	if pos == 0 {
		return vector{}
	}
	pos = t.buf.follow(pos)
	n := t.buf.int(pos, 4)
	if n < 0 || pos+4+n*size > int64(len(t.buf.bytes)) {
		t.buf.damaged = true
		return vector{}
	}
	return vector{t.buf, pos + 4, int(n)}
}

// text returns a string field, which aliases the buffer.
func (t table) text(slot int64) []byte {
	v := t.vector(slot, 1)
	if v.len == 0 {
		return nil
	}
	return t.buf.bytes[v.pos:][:v.len]
}

func (v vector) table(i int) table { return table{v.buf, v.buf.follow(v.pos + 4*int64(i))} }

// word reads the vector as 8-byte integers, of which all of Arrow's structs are made.
func (v vector) word(i int) int64 { return v.buf.int(v.pos+8*int64(i), 8) }

// valueOf reads the vector as metadata, and returns the first value of a key. Fields
// can share one value, so a long one is clipped.
func (v vector) valueOf(key string) string {
	for i := range v.len {
		if pair := v.table(i); string(pair.text(pairKey)) == key {
			return human.Clip(pair.text(pairValue), 64)
		}
	}
	return ""
}
