package column

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// spareBytes of capacity follow text, so that vector kernels may read past its end.
const spareBytes = 32

// buffers are the parts of a column's arrays that Finish derives.
type buffers struct {
	validity [kindCount][]byte
	truth    []byte
	float32s []uint32
	offsets  [kindCount][]int32
	headers  [kindCount]*header
}

// header is what Arrow wraps around the buffers of one array, kept from batch to batch.
type header struct {
	data    *array.Data
	parts   [3]*memory.Buffer
	buffers [3]memory.Buffer
	count   int
}

// add appends a buffer.
func (h *header) add(b []byte) {
	h.buffers[h.count].Reset(b)
	h.parts[h.count] = &h.buffers[h.count]
	h.count++
}

func (h *header) wrap(typ arrow.DataType, rows, nulls int, children []arrow.ArrayData) arrow.ArrayData {
	if h.data == nil {
		h.data = array.NewData(typ, 0, nil, nil, 0, 0)
	}
	h.data.Reset(typ, rows, h.parts[:h.count], children, nulls, 0)
	return h.data
}

var kindTypes = [kindCount]arrow.DataType{
	kindNull:    arrow.Null,
	kindBool:    arrow.FixedWidthTypes.Boolean,
	kindInt:     arrow.PrimitiveTypes.Int64,
	kindUint:    arrow.PrimitiveTypes.Uint64,
	kindFloat:   arrow.PrimitiveTypes.Float64,
	kindFloat32: arrow.PrimitiveTypes.Float32,
	kindTime:    arrow.FixedWidthTypes.Timestamp_ms,
	kindText:    arrow.BinaryTypes.String,
	kindBytes:   arrow.BinaryTypes.Binary,
	kindObject:  arrow.StructOf(),

	kindWallClock: &arrow.TimestampType{Unit: arrow.Millisecond},
	kindDate:      arrow.FixedWidthTypes.Date64,
}

// Finish returns the rows as a batch that shares the builder's memory. It is
// valid until Start, which must come before the next row, and needs no release.
//
// A column whose values agree on a kind is a plain array. Integers beside floats
// become floats if all are exact as such. Any other mixture is a sparse union,
// with a child of the null type if a row has no value. In a large table with few values,
// any of those may be run-end encoded.
func (b *Builder) Finish() (arrow.RecordBatch, error) {
	if err := b.finish(); err != nil {
		return nil, err
	}
	if b.described != b.shape {
		b.schema, b.described = arrow.NewSchema(b.fields, nil), b.shape
	}
	b.arrays = b.arrays[:0]
	for _, d := range b.data {
		b.arrays = append(b.arrays, array.MakeFromData(d))
	}
	return array.NewRecordBatch(b.schema, b.arrays, int64(b.Rows())), nil
}

func (t *Table) finish() (err error) {
	t.fields, t.data = resize(t.fields, len(t.columns)), resize(t.data, len(t.columns))
	finish := (*Column).finish
	if t.packed > 0 {
		t.pack()
		finish = (*Column).finishRuns
	}
	for i, c := range t.columns {
		if t.data[i], err = finish(c, t.Rows()); err != nil {
			return err
		}
		if typ := t.data[i].DataType(); typ != t.fields[i].Type {
			t.fields[i], t.shape = arrow.Field{Name: c.Name, Type: typ, Nullable: true}, nil
		}
	}
	if t.shape == nil {
		t.shape = arrow.StructOf(t.fields...)
		t.list = arrow.ListOf(t.shape)
	}
	return nil
}

func (c *Column) finish(rows int) (arrow.ArrayData, error) {
	if max(len(c.text), len(c.blob)) > math.MaxInt32 || (c.Elements != nil && c.Elements.Rows() > math.MaxInt32) {
		return nil, fmt.Errorf("field %q holds over 2 GiB in one batch; use a smaller batch size", c.Name)
	}
	const numbers = 1<<kindInt | 1<<kindFloat
	seen := kindsIn(c.kinds[:rows])
	if seen&numbers == numbers && c.widen(rows) {
		seen &^= 1 << kindInt
	}
	switch values := seen &^ (1 << kindNull); bits.OnesCount(values) {
	case 0:
		return c.array(kindNull, rows, seen)
	case 1:
		return c.array(byte(bits.TrailingZeros(values)), rows, seen)
	}
	var (
		fields   []arrow.Field
		codes    []arrow.UnionTypeCode
		children []arrow.ArrayData
	)
	for kind := range kindCount {
		if seen&(1<<kind) == 0 {
			continue
		}
		child, err := c.array(kind, rows, seen)
		if err != nil {
			return nil, err
		}
		fields = append(fields, arrow.Field{Name: child.DataType().Name(), Type: child.DataType(), Nullable: true})
		codes = append(codes, arrow.UnionTypeCode(kind))
		children = append(children, child)
	}
	parts := []*memory.Buffer{nil, memory.NewBufferBytes(c.kinds[:rows])}
	return array.NewData(arrow.SparseUnionOf(fields, codes), rows, parts, children, 0, 0), nil
}

// kindsIn returns a set with a bit for each kind that occurs.
func kindsIn(kinds []byte) (seen uint) {
	if len(kinds) > 0 && bytes.Count(kinds, kinds[:1]) == len(kinds) {
		return 1 << kinds[0]
	}
	for _, kind := range kinds {
		seen |= 1 << (kind & 15)
	}
	return seen
}

// widen turns the integers into floats, unless one of them might be rounded.
func (c *Column) widen(rows int) bool {
	const exact = 1 << 53
	kinds, slots := c.kinds[:rows], c.slots[:rows]
	for i, kind := range kinds {
		if kind == kindInt && slots[i]+exact > 2*exact {
			return false
		}
	}
	for i, kind := range kinds {
		if kind == kindInt {
			kinds[i], slots[i] = kindFloat, math.Float64bits(float64(int64(slots[i])))
		}
	}
	return true
}

// array returns the rows of one kind, with every other row null.
func (c *Column) array(kind byte, rows int, seen uint) (arrow.ArrayData, error) {
	kinds, slots, out := c.kinds[:rows], c.slots[:rows], &c.out
	if out.headers[kind] == nil {
		out.headers[kind] = new(header)
	}
	h, nulls := out.headers[kind], 0
	h.parts[0], h.count = nil, 1
	if kind == kindNull {
		return h.wrap(arrow.Null, rows, rows, nil), nil
	}
	if seen != 1<<kind {
		out.validity[kind] = bitmapOf(out.validity[kind], kinds, kind)
		h.count, nulls = 0, rows-bytes.Count(kinds, []byte{kind})
		h.add(out.validity[kind])
	}
	switch kind {
	case kindObject:
	case kindBool:
		out.truth = resize(out.truth, (rows+7)/8)
		clear(out.truth)
		for i, slot := range slots {
			out.truth[i/8] |= byte(slot&1) << (i % 8)
		}
		h.add(out.truth)
	case kindFloat32:
		out.float32s = resize(out.float32s, rows)
		for i, slot := range slots {
			out.float32s[i] = uint32(slot)
		}
		h.add(arrow.GetBytes(out.float32s))
	case kindText, kindBytes:
		data := &c.text
		if kind == kindBytes {
			data = &c.blob
		}
		*data = slices.Grow(*data, spareBytes)
		out.offsets[kind] = offsetsOf(out.offsets[kind], kinds, slots, kind)
		h.add(arrow.GetBytes(out.offsets[kind]))
		h.add(*data)
	case kindList:
		out.offsets[kind] = offsetsOf(out.offsets[kind], kinds, slots, kind)
		typ, elements, err := c.elements(int(out.offsets[kind][rows]))
		if err != nil {
			return nil, err
		}
		h.add(arrow.GetBytes(out.offsets[kind]))
		return h.wrap(typ, rows, nulls, elements), nil
	default:
		h.add(arrow.GetBytes(slots))
	}
	return h.wrap(kindTypes[kind], rows, nulls, nil), nil
}

// elements returns the type of the column's lists, and their elements.
func (c *Column) elements(count int) (arrow.DataType, []arrow.ArrayData, error) {
	t := c.Elements
	if t == nil {
		t = new(Table)
	}
	if err := t.finish(); err != nil {
		return nil, nil, err
	}
	return t.list, []arrow.ArrayData{array.NewData(t.shape, count, []*memory.Buffer{nil}, t.data, 0, 0)}, nil
}

// bitmapOf sets a bit for each row of the given kind. It takes eight rows at a
// time, which the capacity of a table allows, and the rows past the end are null.
func bitmapOf(dst, kinds []byte, kind byte) []byte {
	const ones, gather = 0x0101010101010101, 0x0102040810204080
	dst = resize(dst, (len(kinds)+7)/8)
	kinds = kinds[:8*len(dst)]
	for i := range dst {
		differs := (binary.LittleEndian.Uint64(kinds[8*i:]) ^ uint64(kind)*ones + 0x7f*ones) >> 7 & ones
		dst[i] = ^byte(differs * gather >> 56)
	}
	return dst
}

// offsetsOf sums the lengths of the rows of one kind.
func offsetsOf(dst []int32, kinds []byte, slots []uint64, kind byte) []int32 {
	dst = resize(dst, len(kinds)+1)
	ends, slots := dst[1:][:len(kinds)], slots[:len(kinds)]
	var end int32
	for i, other := range kinds {
		size := int32(slots[i])
		if other != kind {
			size = 0
		}
		end += size
		ends[i] = end
	}
	return dst
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
