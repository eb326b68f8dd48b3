package arrowipc

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
)

// Members of the Type union in Arrow's Schema.fbs.
const (
	typeNull = iota + 1
	typeInt
	typeFloat
	typeBinary
	typeUtf8
	typeBool
	typeDecimal
	typeDate
	typeTime
	typeTimestamp
	typeInterval
	typeList
	typeStruct
	typeUnion
	typeFixedSizeBinary
	typeFixedSizeList
	typeMap
	typeDuration
	typeLargeBinary
	typeLargeUtf8
	typeLargeList
	typeRunEndEncoded
	typeBinaryView
	typeUtf8View
	typeListView
	typeLargeListView
)

const (
	maxZoneBytes    = 256
	maxDecimalScale = 1000
)

var (
	plainTypes = map[int64]arrow.DataType{
		typeNull: arrow.Null, typeBool: arrow.FixedWidthTypes.Boolean,
		typeBinary: arrow.BinaryTypes.Binary, typeUtf8: arrow.BinaryTypes.String,
		typeLargeBinary: arrow.BinaryTypes.LargeBinary, typeLargeUtf8: arrow.BinaryTypes.LargeString,
		typeBinaryView: arrow.BinaryTypes.BinaryView, typeUtf8View: arrow.BinaryTypes.StringView,
	}
	listTypes = map[int64]arrow.Type{
		typeList: arrow.LIST, typeLargeList: arrow.LARGE_LIST, typeFixedSizeList: arrow.FIXED_SIZE_LIST,
		typeListView: arrow.LIST_VIEW, typeLargeListView: arrow.LARGE_LIST_VIEW,
	}
	signedTypes = map[int64]arrow.DataType{
		8: arrow.PrimitiveTypes.Int8, 16: arrow.PrimitiveTypes.Int16, 32: arrow.PrimitiveTypes.Int32, 64: arrow.PrimitiveTypes.Int64,
	}
	unsignedTypes = map[int64]arrow.DataType{
		8: arrow.PrimitiveTypes.Uint8, 16: arrow.PrimitiveTypes.Uint16, 32: arrow.PrimitiveTypes.Uint32, 64: arrow.PrimitiveTypes.Uint64,
	}
	decimalTypes = map[int64]arrow.Type{32: arrow.DECIMAL32, 64: arrow.DECIMAL64, 128: arrow.DECIMAL128, 256: arrow.DECIMAL256}
)

// parseType reads a type's table, whose slots are numbered as in Schema.fbs.
func parseType(tag int64, t table, children []*field) (arrow.DataType, error) {
	switch tag {
	case typeStruct:
		return arrow.StructOf(arrowFields(children)...), nil
	case typeUnion:
		return parseUnion(t, children)
	case typeMap:
		return parseMap(t, children)
	case typeRunEndEncoded:
		if len(children) != 2 || !arrow.IsSignedInteger(children[0].Type.ID()) || children[0].Type.ID() == arrow.INT8 {
			return nil, errors.New("a run-end type needs ends of 16, 32 or 64 bits, and values")
		}
		return arrow.RunEndEncodedOf(children[0].Type, children[1].Type), nil
	}
	if id, ok := listTypes[tag]; ok {
		if len(children) != 1 {
			return nil, fmt.Errorf("a list type has %d children", len(children))
		}
		var size int64
		if id == arrow.FIXED_SIZE_LIST {
			size = t.int(0, 4, 0)
			if size < 0 {
				return nil, fmt.Errorf("a list type has the size %d", size)
			}
		}
		return listOf(id, int32(size), children[0].Field), nil
	}
	if len(children) != 0 {
		return nil, fmt.Errorf("type number %d cannot have children", tag)
	}
	return parseScalar(tag, t)
}

func parseScalar(tag int64, t table) (arrow.DataType, error) {
	fixed := &arrow.FixedWidthTypes
	switch tag {
	case typeInt:
		return parseInt(t)
	case typeDecimal:
		id, known := decimalTypes[t.int(2, 4, 128)]
		scale := t.int(1, 4, 0)
		if !known || max(scale, -scale) > maxDecimalScale {
			return nil, fmt.Errorf("a decimal of %d bits and scale %d is not supported", t.int(2, 4, 128), scale)
		}
		return arrow.NewDecimalType(id, int32(t.int(0, 4, 0)), int32(scale))
	case typeFloat:
		return choose(t.int(0, 2, 0), fixed.Float16, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64)
	case typeDate:
		return choose(t.int(0, 2, 1), fixed.Date32, fixed.Date64)
	case typeTime:
		return choose(t.int(0, 2, 1), fixed.Time32s, fixed.Time32ms, fixed.Time64us, fixed.Time64ns)
	case typeDuration:
		return choose(t.int(0, 2, 1), fixed.Duration_s, fixed.Duration_ms, fixed.Duration_us, fixed.Duration_ns)
	case typeInterval:
		return choose(t.int(0, 2, 0), fixed.MonthInterval, fixed.DayTimeInterval, fixed.MonthDayNanoInterval)
	case typeTimestamp:
		unit, zone := t.int(0, 2, 0), t.text(1)
		if unit < 0 || unit > int64(arrow.Nanosecond) || len(zone) > maxZoneBytes {
			return nil, errors.New("a timestamp has an unknown unit or time zone")
		}
		return &arrow.TimestampType{Unit: arrow.TimeUnit(unit), TimeZone: string(zone)}, nil
	case typeFixedSizeBinary:
		width := t.int(0, 4, 0)
		if width < 0 || width > maxLoadBytes {
			return nil, fmt.Errorf("a binary type has the width %d", width)
		}
		return &arrow.FixedSizeBinaryType{ByteWidth: int(width)}, nil
	}
	if plain, ok := plainTypes[tag]; ok {
		return plain, nil
	}
	return nil, fmt.Errorf("unknown type number %d", tag)
}

func choose(unit int64, types ...arrow.DataType) (arrow.DataType, error) {
	if unit < 0 || unit >= int64(len(types)) {
		return nil, fmt.Errorf("unknown unit or precision %d", unit)
	}
	return types[unit], nil
}

func parseInt(t table) (arrow.DataType, error) {
	types, bits := unsignedTypes, t.int(0, 4, 0)
	if t.bool(1) {
		types = signedTypes
	}
	if types[bits] == nil {
		return nil, fmt.Errorf("an integer of %d bits is not supported", bits)
	}
	return types[bits], nil
}

func parseUnion(t table, children []*field) (arrow.DataType, error) {
	ids := t.vector(1, 4)
	if ids.len != 0 && ids.len != len(children) {
		return nil, fmt.Errorf("a union has %d type ids for %d children", ids.len, len(children))
	}
	codes := make([]arrow.UnionTypeCode, len(children))
	var taken [int(arrow.MaxUnionTypeCode) + 1]bool
	for i := range codes {
		id := int64(i)
		if ids.len != 0 {
			id = ids.buf.int(ids.pos+4*id, 4)
		}
		if id < 0 || id >= int64(len(taken)) || taken[id] {
			return nil, fmt.Errorf("union type id %d is out of range or repeated", id)
		}
		codes[i], taken[id] = arrow.UnionTypeCode(id), true
	}
	return choose(t.int(0, 2, 0), arrow.SparseUnionOf(arrowFields(children), codes), arrow.DenseUnionOf(arrowFields(children), codes))
}

func parseMap(t table, children []*field) (arrow.DataType, error) {
	if len(children) != 1 || children[0].Type.ID() != arrow.STRUCT || len(children[0].children) != 2 {
		return nil, errors.New("a map type needs one struct of a key and a value")
	}
	entries := children[0]
	key := entries.children[0].Field
	key.Nullable = false
	m := arrow.MapOfFields(key, entries.children[1].Field)
	m.KeysSorted = t.bool(0)
	entries.Type = m.Elem() // the library renames the key and the value
	return m, nil
}

// listOf builds any kind of list. Only a fixed-size list uses the size.
func listOf(id arrow.Type, size int32, element arrow.Field) arrow.DataType {
	switch id {
	case arrow.LIST:
		return arrow.ListOfField(element)
	case arrow.LARGE_LIST:
		return arrow.LargeListOfField(element)
	case arrow.LIST_VIEW:
		return arrow.ListViewOfField(element)
	case arrow.LARGE_LIST_VIEW:
		return arrow.LargeListViewOfField(element)
	default:
		return arrow.FixedSizeListOfField(size, element)
	}
}

func arrowFields(fields []*field) []arrow.Field {
	out := make([]arrow.Field, len(fields))
	for i, f := range fields {
		out[i] = f.Field
	}
	return out
}

// bufferCount is how many buffers an array stores, without the data buffers of
// a view array and without the validity that unions had before Arrow 1.0.
func bufferCount(id arrow.Type) int {
	switch id {
	case arrow.NULL, arrow.RUN_END_ENCODED:
		return 0
	case arrow.STRUCT, arrow.FIXED_SIZE_LIST, arrow.SPARSE_UNION:
		return 1
	case arrow.STRING, arrow.BINARY, arrow.LARGE_STRING, arrow.LARGE_BINARY, arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW:
		return 3
	default:
		return 2
	}
}
