package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// physical is how a value is stored.
type physical int

const (
	physicalBool physical = iota
	physicalInt32
	physicalInt64
	physicalInt96
	physicalFloat
	physicalDouble
	physicalBytes
	physicalFixed
)

// The members of the LogicalType union that change how a value is read.
// Intervals have only a converted type, and an id that is reserved for them.
const (
	logicalString    = 1
	logicalMap       = 2
	logicalList      = 3
	logicalEnum      = 4
	logicalDecimal   = 5
	logicalDate      = 6
	logicalTime      = 7
	logicalTimestamp = 8
	logicalInterval  = 9
	logicalInteger   = 10
	logicalNull      = 11
	logicalJSON      = 12
	logicalUUID      = 14
	logicalFloat16   = 15
	logicalVariant   = 16
)

// annotation is a logical type with its parameters.
type annotation struct {
	kind                   int
	unit                   arrow.TimeUnit
	utc, unsigned          bool
	bits, scale, precision int
}

// convertedTypes are the annotations of older writers.
var convertedTypes = map[int64]annotation{
	0: {kind: logicalString}, 1: {kind: logicalMap}, 2: {kind: logicalMap}, 3: {kind: logicalList},
	4: {kind: logicalEnum}, 5: {kind: logicalDecimal}, 6: {kind: logicalDate},
	7:  {kind: logicalTime, unit: arrow.Millisecond},
	8:  {kind: logicalTime, unit: arrow.Microsecond},
	9:  {kind: logicalTimestamp, unit: arrow.Millisecond, utc: true},
	10: {kind: logicalTimestamp, unit: arrow.Microsecond, utc: true},
	11: {kind: logicalInteger, bits: 8, unsigned: true}, 12: {kind: logicalInteger, bits: 16, unsigned: true},
	13: {kind: logicalInteger, bits: 32, unsigned: true}, 14: {kind: logicalInteger, bits: 64, unsigned: true},
	15: {kind: logicalInteger, bits: 8}, 16: {kind: logicalInteger, bits: 16},
	19: {kind: logicalJSON}, 21: {kind: logicalInterval},
}

func parseLogicalType(t *thrift) (a annotation) {
	for a.kind = range t.fields() {
		timed := a.kind == logicalTime || a.kind == logicalTimestamp
		for id := range t.fields() {
			switch {
			case a.kind == logicalDecimal && id == 1:
				a.scale = int(t.int())
			case a.kind == logicalDecimal && id == 2:
				a.precision = int(t.int())
			case a.kind == logicalInteger && id == 1:
				a.bits = int(t.int())
			case a.kind == logicalInteger && id == 2:
				a.unsigned = !t.bool()
			case timed && id == 1:
				a.utc = t.bool()
			case timed && id == 2:
				// Parquet and Arrow number milli-, micro- and nanoseconds alike.
				if unit := t.variant(); unit <= int(arrow.Nanosecond) && unit > 0 {
					a.unit = arrow.TimeUnit(unit)
				}
			}
		}
	}
	return a
}

// valueType says how a leaf's stored values become Arrow values.
type valueType struct {
	typ arrow.DataType
	// stored is the bytes in a decoded value, or 0 if that varies. A boolean takes one.
	stored int
	// convert, if set, turns a stored value into size bytes. Its error costs only
	// the value's row.
	convert func(dst, src []byte) error
	size    int
	// refusal says why the column cannot be read, which matters only if it is used.
	refusal error
}

func (v valueType) as(typ arrow.DataType) valueType {
	v.typ = typ
	return v
}

func (v valueType) through(typ arrow.DataType, size int, convert func(dst, src []byte) error) valueType {
	v.typ, v.size, v.convert = typ, size, convert
	return v
}

func refused(format string, args ...any) valueType {
	return valueType{typ: arrow.Null, refusal: fmt.Errorf(format, args...)}
}

var physicalTypes = map[physical]valueType{
	physicalBool:   {typ: arrow.FixedWidthTypes.Boolean, stored: 1},
	physicalInt32:  {typ: arrow.PrimitiveTypes.Int32, stored: 4},
	physicalInt64:  {typ: arrow.PrimitiveTypes.Int64, stored: 8},
	physicalInt96:  {typ: &arrow.TimestampType{Unit: arrow.Microsecond}, stored: 12, size: 8, convert: convertInt96},
	physicalFloat:  {typ: arrow.PrimitiveTypes.Float32, stored: 4},
	physicalDouble: {typ: arrow.PrimitiveTypes.Float64, stored: 8},
	physicalBytes:  {typ: arrow.BinaryTypes.Binary},
}

// typeOf reads a value as it is stored if its annotation is unknown, and refuses
// it if a known one does not fit.
func typeOf(e *element) valueType {
	v, a := physicalTypes[e.physical], e.annotation
	is32, is64, fixed := e.physical == physicalInt32, e.physical == physicalInt64, e.physical == physicalFixed
	switch {
	case fixed && (e.length <= 0 || e.length > maxBufferBytes):
		return refused("values of %d bytes each are impossible", e.length)
	case fixed:
		v = valueType{typ: &arrow.FixedSizeBinaryType{ByteWidth: e.length}, stored: e.length}
	case v.typ == nil:
		return refused("unknown physical type %d", e.physical)
	}
	switch a.kind {
	case logicalNull:
		return v.as(arrow.Null)
	case logicalString, logicalEnum, logicalJSON:
		if e.physical == physicalBytes || fixed {
			return v.as(arrow.BinaryTypes.String)
		}
	case logicalDecimal:
		return decimalType(e, v)
	case logicalDate:
		if is32 {
			return v.as(arrow.FixedWidthTypes.Date32)
		}
	case logicalTime:
		if is32 && a.unit == arrow.Millisecond {
			return v.as(&arrow.Time32Type{Unit: a.unit})
		}
		if is64 && a.unit > arrow.Millisecond {
			return v.as(&arrow.Time64Type{Unit: a.unit})
		}
	case logicalTimestamp:
		if is64 && a.unit != arrow.Second {
			t := &arrow.TimestampType{Unit: a.unit}
			if a.utc {
				t.TimeZone = "UTC"
			}
			return v.as(t)
		}
		if e.physical == physicalInt96 {
			return v
		}
	case logicalInteger:
		if is32 || is64 {
			return integerType(a, v)
		}
	case logicalInterval:
		if fixed && v.stored == 12 {
			return v.through(arrow.FixedWidthTypes.MonthDayNanoInterval, 16, convertInterval)
		}
	case logicalUUID:
		if fixed && v.stored == scalar.UUIDBytes {
			return v.through(arrow.BinaryTypes.String, scalar.UUIDTextBytes, convertUUID)
		}
	case logicalFloat16:
		if fixed && v.stored == 2 {
			return v.as(arrow.FixedWidthTypes.Float16)
		}
	default:
		return v
	}
	return refused("logical type %d cannot be stored as %s", a.kind, v.typ)
}

func integerType(a annotation, v valueType) valueType {
	types := arrow.PrimitiveTypes
	pick := func(signed, unsigned arrow.DataType) arrow.DataType {
		if a.unsigned {
			return unsigned
		}
		return signed
	}
	switch {
	case v.stored == 8:
		return v.as(pick(types.Int64, types.Uint64))
	case a.bits == 8:
		return v.through(pick(types.Int8, types.Uint8), 1, narrow)
	case a.bits == 16:
		return v.through(pick(types.Int16, types.Uint16), 2, narrow)
	}
	return v.as(pick(types.Int32, types.Uint32))
}

func decimalType(e *element, v valueType) valueType {
	const digits128, digits256 = 38, 76
	a, convert := e.annotation, widenBigEndian
	switch e.physical {
	case physicalInt32, physicalInt64:
		convert = widen
	case physicalBytes, physicalFixed:
	default:
		return refused("a decimal cannot be stored as %s", v.typ)
	}
	switch {
	case a.precision < 1 || a.precision > digits256 || a.scale != int(int16(a.scale)):
		return refused("decimal(%d, %d) is not supported: the most is %d digits", a.precision, a.scale, digits256)
	case a.precision > digits128:
		return v.through(&arrow.Decimal256Type{Precision: int32(a.precision), Scale: int32(a.scale)}, 32, convert)
	}
	return v.through(&arrow.Decimal128Type{Precision: int32(a.precision), Scale: int32(a.scale)}, 16, convert)
}

func signByte(top byte) byte { return byte(int8(top) >> 7) }

func narrow(dst, src []byte) error {
	copy(dst, src)
	return nil
}

func widen(dst, src []byte) error {
	fill(dst[copy(dst, src):], signByte(src[len(src)-1]))
	return nil
}

var (
	errNoDigits   = errors.New("a decimal has no digits")
	errManyDigits = errors.New("a decimal has more digits than its type allows")
	errFarInt96   = errors.New("an INT96 timestamp is out of range: it lies over 292,000 years from 1970")
)

func widenBigEndian(dst, src []byte) error {
	if len(src) == 0 {
		return errNoDigits
	}
	for ; len(src) > len(dst); src = src[1:] {
		if src[0] != signByte(src[1]) {
			return errManyDigits
		}
	}
	for i, b := range src {
		dst[len(src)-1-i] = b
	}
	fill(dst[len(src):], signByte(src[0]))
	return nil
}

// convertInt96 gives microseconds, since nanoseconds cannot reach the years 1 and
// 9999 that warehouses use for "always" and "never".
func convertInt96(dst, src []byte) error {
	const julianEpoch, microsPerDay = 2_440_588, 86_400_000_000
	nanos := int64(binary.LittleEndian.Uint64(src))
	days := int64(int32(binary.LittleEndian.Uint32(src[8:]))) - julianEpoch
	micros := nanos / 1000
	if nanos%1000 < 0 {
		micros--
	}
	if whole := days + micros/microsPerDay; max(whole, -whole) >= math.MaxInt64/microsPerDay {
		return errFarInt96
	}
	binary.LittleEndian.PutUint64(dst, uint64(days*microsPerDay+micros))
	return nil
}

func convertInterval(dst, src []byte) error {
	copy(dst, src[:8])
	binary.LittleEndian.PutUint64(dst[8:], uint64(binary.LittleEndian.Uint32(src[8:]))*1e6)
	return nil
}

func convertUUID(dst, src []byte) error {
	scalar.AppendUUID(dst[:0], src)
	return nil
}

func convertBool8(dst, src []byte) error {
	dst[0] = min(src[0], 1)
	return nil
}
