package table

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/klauspost/compress/flate"
	"github.com/linkedin/goavro/v2"

	"github.com/sluice-rules/sluice/codecs/human"
)

// blockBytes is about the size of a block of an Avro container, which a reader expands as one.
const blockBytes = 256 << 10

// avroWriter has goavro write the header and encode each record, and frames the blocks itself.
// The library's own takes all of a block's records at once, as maps, and starts a compressor for each block.
type avroWriter struct {
	to    *latch
	codec *goavro.Codec
	row   avroType
	sync  [16]byte
	// block holds count records that are yet to be written.
	block   []byte
	count   int64
	deflate *flate.Writer
}

func newAvro(to io.Writer, schema *arrow.Schema, warn func(string)) (Writer, error) {
	w := &avroWriter{to: &latch{to: to}, row: (&avroSchema{warn: warn}).record(schema.Fields(), ""), sync: [16]byte([]byte(rand.Text()))}
	text, err := json.Marshal(w.row.schema)
	if err != nil {
		return nil, err
	}
	// The specification requires deflate of every reader.
	file, err := goavro.NewOCFWriter(goavro.OCFConfig{W: w.to, Schema: string(text), CompressionName: goavro.CompressionDeflateLabel, SyncMarker: w.sync})
	if err != nil {
		return nil, err
	}
	w.codec = file.Codec()
	w.deflate, err = flate.NewWriter(nil, flate.DefaultCompression)
	return w, w.to.or(err)
}

func (w *avroWriter) Write(record arrow.RecordBatch) (err error) {
	rows := array.RecordToStructArray(record)
	for row := 0; row < rows.Len() && err == nil; row++ {
		w.count++
		w.block, err = w.codec.BinaryFromNative(w.block, w.row.value(rows, row))
		if err == nil && (len(w.block) >= blockBytes || row == rows.Len()-1) {
			err = w.writeBlock()
		}
	}
	return err
}

func (w *avroWriter) writeBlock() error {
	var packed bytes.Buffer
	w.deflate.Reset(&packed)
	_, err := w.deflate.Write(w.block)
	if err := cmp.Or(err, w.deflate.Close()); err != nil {
		return err
	}
	head := binary.AppendVarint(binary.AppendVarint(nil, w.count), int64(packed.Len()))
	w.block, w.count = w.block[:0], 0
	_, err = w.to.Write(slices.Concat(head, packed.Bytes(), w.sync[:]))
	return w.to.or(err)
}

func (w *avroWriter) Close() error { return nil }

// avroType is the Avro form of an Arrow type.
type avroType struct {
	// schema marshals to the type's declaration, and branch is goavro's name for it in a union.
	schema any
	branch string
	// value returns an element as goavro takes it, which is valid until the next row.
	value func(a arrow.Array, i int) any
}

// avroSchema declares the types of one file.
type avroSchema struct {
	warn    func(string)
	records int
}

// mapsAt returns the source of the maps for a place in the schema. One serves every row,
// unless the place may be in a list or a map, where a row has many values.
func mapsAt(path string) func() map[string]any {
	if strings.Contains(path, "[]") || strings.Contains(path, ".*") {
		return func() map[string]any { return map[string]any{} }
	}
	m := map[string]any{}
	return func() map[string]any { return m }
}

// field gives a nullable field a union with null. So it does with a union of Arrow's,
// which must be dense and have no two members of one Avro type.
func (s *avroSchema) field(f arrow.Field, path string) avroType {
	members := []arrow.Field{f}
	switch t := f.Type.(type) {
	case *arrow.NullType:
		return avroType{schema: "null", value: func(arrow.Array, int) any { return nil }}
	case *arrow.DenseUnionType:
		members = t.Fields()
	default:
		if !f.Nullable {
			return s.typeOf(t, path)
		}
	}
	schema, types, unions := []any{"null"}, make([]avroType, len(members)), make([]func() map[string]any, len(members))
	for i, member := range members {
		types[i], unions[i] = s.typeOf(member.Type, path), mapsAt(path)
		schema = append(schema, types[i].schema)
	}
	return avroType{schema: schema, value: func(a arrow.Array, i int) any {
		member := 0
		if union, ok := a.(*array.DenseUnion); ok {
			member, a, i = union.ChildID(i), union.Field(union.ChildID(i)), int(union.ValueOffset(i))
		}
		if a.IsNull(i) {
			return nil
		}
		union := unions[member]()
		union[types[member].branch] = types[member].value(a, i)
		return union
	}}
}

func (s *avroSchema) typeOf(t arrow.DataType, path string) avroType {
	switch t := t.(type) {
	case arrow.ExtensionType:
		stored := s.typeOf(t.StorageType(), path)
		return avroType{stored.schema, stored.branch, func(a arrow.Array, i int) any { return stored.value(a.(array.ExtensionArray).Storage(), i) }}
	case *arrow.StructType:
		return s.record(t.Fields(), path+".")
	case *arrow.MapType:
		item := s.field(t.ItemField(), path+".*")
		return avroType{map[string]any{"type": "map", "values": item.schema}, "map", func(a arrow.Array, i int) any {
			m, entries := a.(*array.Map), map[string]any{}
			for e, end := m.ValueOffsets(i); e < end; e++ {
				entries[validText(m.Keys(), int(e))] = item.value(m.Items(), int(e))
			}
			return entries
		}}
	case arrow.ListLikeType:
		item := s.field(t.ElemField(), path+"[]")
		return avroType{map[string]any{"type": "array", "items": item.schema}, "array", func(a arrow.Array, i int) any {
			start, end := a.(array.ListLike).ValueOffsets(i)
			values := make([]any, end-start)
			for e := range values {
				values[e] = item.value(a.(array.ListLike).ListValues(), int(start)+e)
			}
			return values
		}}
	}
	return avroScalar(t)
}

func (s *avroSchema) record(fields []arrow.Field, prefix string) avroType {
	s.records++
	name, names := "Record"+strconv.Itoa(s.records), avroNames(fields)
	types, declared := make([]avroType, len(fields)), make([]map[string]any, len(fields))
	for i, f := range fields {
		types[i] = s.field(f, prefix+f.Name)
		declared[i] = map[string]any{"name": names[i], "type": types[i].schema}
		if _, nullable := types[i].schema.([]any); nullable {
			declared[i]["default"] = nil
		}
		if names[i] != f.Name {
			declared[i]["sluice.name"] = f.Name
			s.warn(fmt.Sprintf("field %s has a name that Avro does not allow; programs other than Sluice will see it as %s", human.Quote(prefix+f.Name), names[i]))
		}
	}
	newMap := mapsAt(prefix)
	return avroType{map[string]any{"type": "record", "name": name, "fields": declared}, name, func(a arrow.Array, row int) any {
		members := newMap()
		for i, name := range names {
			members[name] = types[i].value(a.(*array.Struct).Field(i), row)
		}
		return members
	}}
}

var notInAvroNames = regexp.MustCompile(`[^A-Za-z0-9_]`)

// avroNames returns a distinct valid name for each field. A valid one is left to its first owner.
func avroNames(fields []arrow.Field) []string {
	names, owner := make([]string, len(fields)), map[string]int{}
	for i, f := range fields {
		names[i] = notInAvroNames.ReplaceAllString(f.Name, "_")
		if names[i] == "" || names[i][0] <= '9' {
			names[i] = "_" + names[i]
		}
		if names[i] == f.Name && owner[f.Name] == 0 {
			owner[f.Name] = i + 1
		}
	}
	for i := range names {
		for owner[names[i]] != 0 && owner[names[i]] != i+1 {
			names[i] += "_" + strconv.Itoa(i+1)
		}
		owner[names[i]] = i + 1
	}
	return names
}

// avroScalar returns the zero value for a type that Avro lacks.
func avroScalar(t arrow.DataType) avroType {
	switch t := t.(type) {
	case *arrow.TimestampType:
		name := "timestamp-" + [...]string{"millis", "millis", "micros", "nanos"}[t.Unit]
		if t.TimeZone == "" {
			name = "local-" + name
		}
		return avroTime[arrow.Timestamp]("long", name, t.Unit)
	case *arrow.Time32Type:
		return avroTime[arrow.Time32]("int", "time-millis", t.Unit)
	case *arrow.Time64Type:
		if t.Unit == arrow.Microsecond {
			return avroTime[arrow.Time64]("long", "time-micros", t.Unit)
		}
	case *arrow.Decimal128Type:
		return avroDecimal(t.Precision, t.Scale, func(a arrow.Array, i int) *big.Int { return a.(*array.Decimal128).Value(i).BigInt() })
	case *arrow.Decimal256Type:
		return avroDecimal(t.Precision, t.Scale, func(a arrow.Array, i int) *big.Int { return a.(*array.Decimal256).Value(i).BigInt() })
	}
	return avroScalars[t.ID()]
}

var avroScalars = map[arrow.Type]avroType{
	arrow.BOOL:    {"boolean", "boolean", plain[bool]},
	arrow.INT8:    {"int", "int", widened[int8]},
	arrow.INT16:   {"int", "int", widened[int16]},
	arrow.INT32:   {"int", "int", widened[int32]},
	arrow.INT64:   {"long", "long", plain[int64]},
	arrow.UINT8:   {"int", "int", widened[uint8]},
	arrow.UINT16:  {"int", "int", widened[uint16]},
	arrow.UINT32:  {"long", "long", widened[uint32]},
	arrow.UINT64:  avroDecimal(20, 0, func(a arrow.Array, i int) *big.Int { return new(big.Int).SetUint64(element[uint64](a, i)) }),
	arrow.FLOAT32: {"float", "float", plain[float32]},
	arrow.FLOAT64: {"double", "double", plain[float64]},
	arrow.DATE32:  {map[string]any{"type": "int", "logicalType": "date"}, "int.date", widened[arrow.Date32]},

	arrow.STRING:            {"string", "string", func(a arrow.Array, i int) any { return validText(a, i) }},
	arrow.LARGE_STRING:      {"string", "string", func(a arrow.Array, i int) any { return validText(a, i) }},
	arrow.BINARY:            {"bytes", "bytes", plain[[]byte]},
	arrow.LARGE_BINARY:      {"bytes", "bytes", plain[[]byte]},
	arrow.FIXED_SIZE_BINARY: {"bytes", "bytes", plain[[]byte]},
}

func element[T any](a arrow.Array, i int) T { return a.(interface{ Value(int) T }).Value(i) }

func plain[T any](a arrow.Array, i int) any { return element[T](a, i) }

func widened[T int8 | int16 | ~int32 | uint8 | uint16 | uint32](a arrow.Array, i int) any {
	return int64(element[T](a, i))
}

func validText(a arrow.Array, i int) string {
	return strings.ToValidUTF8(element[string](a, i), "\uFFFD")
}

// avroTime writes seconds as milliseconds, since Avro has no coarser unit.
func avroTime[T ~int32 | ~int64](base, logical string, unit arrow.TimeUnit) avroType {
	branch := base + "." + logical
	if strings.HasPrefix(logical, "local-") || unit == arrow.Nanosecond {
		branch = base // goavro knows these types only by their base.
	}
	return avroType{map[string]any{"type": base, "logicalType": logical}, branch, func(a arrow.Array, i int) any {
		count := int64(element[T](a, i))
		if unit == arrow.Second {
			// The largest counts stand for infinity, and so must stay the largest.
			return 1000 * min(max(count, math.MinInt64/1000), math.MaxInt64/1000)
		}
		return count
	}}
}

func avroDecimal(precision, scale int32, unscaled func(arrow.Array, int) *big.Int) avroType {
	if scale < 0 || scale > precision {
		return avroType{}
	}
	one := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	schema := map[string]any{"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}
	return avroType{schema, "bytes.decimal", func(a arrow.Array, i int) any { return new(big.Rat).SetFrac(unscaled(a, i), one) }}
}

func avroHolds(t arrow.DataType) bool {
	if m, ok := t.(*arrow.MapType); ok && m.KeyType().ID() != arrow.STRING {
		return false
	}
	return t.ID() == arrow.NULL || avroScalar(t).value != nil || holdsParts(t, avroHolds)
}
