package bind

import (
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// Column is what a path holds in each row of a table, split by type. No row is
// of two types. A present row of none, such as an object, can be read as nothing.
type Column struct {
	Len int
	// Present are the rows that are not missing, null or NaN.
	Present bitmap.Bits
	Lanes
	// Blobs are the rows of Texts' buffers that hold bytes that are no text.
	Blobs bitmap.Bits
	// Lists are the arrays. Those of row r are Elements from Offsets[r] up to
	// Offsets[r+1]; both are set only when Lists is.
	Lists    bitmap.Bits
	Offsets  []int32
	Elements Table
	// NotJSON are the rows in which the path leads into text that is no JSON.
	NotJSON bitmap.Bits
}

// Bools are booleans. True is a subset of Rows.
type Bools struct{ Rows, True bitmap.Bits }

const uuidExtension = "arrow.uuid"

// add takes the rows of s, which c has no value for yet and which add may change.
func (b *Binder) add(c *Column, s source, typ arrow.DataType) {
	n := c.Len
	switch id := typ.ID(); id {
	case arrow.BOOL:
		c.Bools.True = b.union(c.Bools.True, b.bits(s, buffer[byte](s.data, 1), n), n)
		c.Bools.Rows = b.union(c.Bools.Rows, s.rows, n)
	case arrow.INT64:
		c.Ints.merge(b, s.rows, gather(b, s, buffer[int64](s.data, 1), n))
	case arrow.INT8, arrow.INT16, arrow.INT32, arrow.UINT8, arrow.UINT16, arrow.UINT32:
		c.Ints.merge(b, s.rows, b.ints(s, id, n))
	case arrow.UINT64:
		values, small := gather(b, s, buffer[int64](s.data, 1), n), b.Arena.Bits(n)
		b.Kernels.CompareInt(small, values, kernel.GreaterEqual, 0)
		c.Ints.merge(b, small.Keep(s.rows), values)
		c.Uints.merge(b, b.Arena.Copy(s.rows, n).Remove(small), cast[uint64](values))
	case arrow.FLOAT64:
		b.addFloats(&c.Floats, s, gather(b, s, buffer[float64](s.data, 1), n))
	case arrow.FLOAT32:
		values := arena.Make[float64](b.Arena, n)
		convert(values, s, buffer[float32](s.data, 1))
		b.addFloats(&c.Singles, s, values)
	case arrow.FLOAT16:
		values := arena.Make[float64](b.Arena, n)
		for row, half := range gather(b, s, buffer[uint16](s.data, 1), n) {
			values[row] = float64(float16.FromBits(half).Float32())
		}
		b.addFloats(&c.Singles, s, values)
	case arrow.DECIMAL32, arrow.DECIMAL64, arrow.DECIMAL128, arrow.DECIMAL256:
		b.addDecimals(c, s, typ.(arrow.DecimalType))
	case arrow.TIMESTAMP, arrow.DATE32, arrow.DATE64:
		b.addTimes(c, s, typ)
	case arrow.DURATION, arrow.TIME32, arrow.TIME64:
		b.addSpans(c, s, typ.(arrow.TemporalWithUnit))
	case arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW, arrow.EXTENSION:
		b.addTexts(c, b.texts(s, typ, n), false)
	case arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY:
		b.addTexts(c, b.texts(s, typ, n), true)
	case arrow.LIST, arrow.LARGE_LIST, arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW, arrow.FIXED_SIZE_LIST:
		b.lists = append(b.lists, s)
	}
	c.Present.Add(s.rows)
}

// union returns the rows of either set, and changes neither.
func (b *Binder) union(x, y bitmap.Bits, n int) bitmap.Bits {
	switch {
	case x == nil:
		return y
	case y == nil:
		return x
	}
	return b.Arena.Copy(x, n).Add(y)
}

func (b *Binder) ints(s source, id arrow.Type, n int) []int64 {
	values := arena.Make[int64](b.Arena, n)
	convertInts(values, s, id)
	return values
}

func (b *Binder) addFloats(lane *Lane[float64], s source, values []float64) {
	ordered := b.Arena.Bits(len(values))
	b.Kernels.Ordered(ordered, values)
	lane.merge(b, s.rows.Keep(ordered), values)
}

func (b *Binder) addTimes(c *Column, s source, typ arrow.DataType) {
	id, times, per := arrow.INT64, int64(1), int64(1)
	if typ.ID() == arrow.DATE32 {
		id, times = arrow.INT32, 86_400_000
	} else if stamp, ok := typ.(*arrow.TimestampType); ok {
		nanos := int64(stamp.Unit.Multiplier())
		times, per = max(nanos/1e6, 1), max(1e6/nanos, 1)
	}
	if stamp, ok := typ.(*arrow.TimestampType); !ok {
		c.Dates = b.union(c.Dates, s.rows, c.Len)
	} else if stamp.TimeZone == "" {
		c.WallClocks = b.union(c.WallClocks, s.rows, c.Len)
	}
	if times == per {
		c.Times.merge(b, s.rows, gather(b, s, buffer[int64](s.data, 1), c.Len))
		return
	}
	values, rows := b.ints(s, id, c.Len), b.Arena.Copy(s.rows, c.Len)
	limit := math.MaxInt64 / times
	for row := range rows.Rows() {
		switch v := values[row]; {
		case per > 1:
			values[row] = v/per + v%per>>63
		case v > limit || v < -limit:
			rows.Clear(row)
		default:
			values[row] = v * times
		}
	}
	c.Times.merge(b, rows, values)
}

// addSpans reads durations and times of day as milliseconds, whatever their unit.
func (b *Binder) addSpans(c *Column, s source, typ arrow.TemporalWithUnit) {
	id := arrow.INT64
	if typ.ID() == arrow.TIME32 {
		id = arrow.INT32
	}
	nanos := int64(typ.TimeUnit().Multiplier())
	op, by := byte('*'), number.Int(nanos/1e6)
	if nanos < 1e6 {
		op, by = '/', number.Int(1e6/nanos)
	}
	values := b.ints(s, id, c.Len)
	var spans Numbers
	for row := range s.rows.Rows() {
		millis, _ := number.Calculate(op, number.Int(values[row]), by)
		b.Put(&spans, row, millis, c.Len)
	}
	b.Merge(&c.Numbers, &spans)
}

// addDecimals gives each decimal the value that its digits would have in text.
func (b *Binder) addDecimals(c *Column, s source, typ arrow.DecimalType) {
	width, scale := typ.BitWidth()/8, int(typ.GetScale())
	data := buffer[byte](s.data, 1)
	var decimals Numbers
	for row := range s.rows.Rows() {
		raw := data[s.at(row)*width:][:width]
		if v, ok := smallDecimal(raw); ok && scale >= 0 && scale <= 22 {
			b.Put(&decimals, row, number.Float(float64(v)/math.Pow10(scale)), c.Len)
		} else {
			b.Put(&decimals, row, largeDecimal(raw, scale), c.Len)
		}
	}
	b.Merge(&c.Numbers, &decimals)
}

// smallDecimal returns a little-endian integer if float64 holds it exactly.
func smallDecimal(raw []byte) (int64, bool) {
	if len(raw) == 4 {
		return int64(cast[int32](raw)[0]), true
	}
	words := cast[int64](raw)
	for _, high := range words[1:] {
		if high != words[0]>>63 {
			return 0, false
		}
	}
	return words[0], words[0] > -number.MaxExact && words[0] < number.MaxExact
}

func largeDecimal(raw []byte, scale int) number.Number {
	digits := slices.Clone(raw)
	slices.Reverse(digits)
	v := new(big.Int).SetBytes(digits)
	if digits[0] >= 0x80 {
		v.Sub(v, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	text := v.String()
	for ; scale > 0 && len(text) > 1 && text[len(text)-1] == '0'; scale-- {
		text = text[:len(text)-1]
	}
	if scale != 0 {
		text += "e" + strconv.Itoa(-scale)
	}
	if n, ok := number.Parse(text); ok {
		return n
	}
	return number.Float(math.Inf(v.Sign()))
}
