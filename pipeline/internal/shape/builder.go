package shape

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/codecs/jsontext"
)

var errMisfit = errors.New("it is of another kind")

// Builder turns JSON values into an array. A value that does not fit the type is
// an error, after which the builder is spent. Members that the type lacks are
// passed over.
type Builder struct{ root *column }

// column is an Arrow builder with those of its parts.
type column struct {
	array.Builder
	name  string
	parts []*column
	index map[string]*column // of a struct's or a union's parts
	value []byte             // in the object that the struct around it is taking
}

// NewBuilder returns a builder for a type from [Target.Type], or a struct of them.
func NewBuilder(t arrow.DataType) *Builder {
	return &Builder{newColumn(array.NewBuilder(memory.NewGoAllocator(), t), "")}
}

func newColumn(b array.Builder, name string) *column {
	c := &column{Builder: b, name: name}
	named := func(part func(int) array.Builder) {
		c.index = map[string]*column{}
		for i, field := range b.Type().(arrow.NestedType).Fields() {
			c.parts = append(c.parts, newColumn(part(i), field.Name))
			c.index[field.Name] = c.parts[i]
		}
	}
	switch b := b.(type) {
	case *array.StructBuilder:
		named(b.FieldBuilder)
	case *array.DenseUnionBuilder:
		named(b.Child)
	case *array.ListBuilder:
		c.parts = []*column{newColumn(b.ValueBuilder(), name)}
	case *array.MapBuilder:
		c.parts = []*column{newColumn(b.ItemBuilder(), name)}
	}
	return c
}

// Append adds one JSON value.
func (b *Builder) Append(value []byte) error { return b.root.append(value) }

// NewArray returns what was appended, and empties the builder.
func (b *Builder) NewArray() arrow.Array { return b.root.NewArray() }

func (col *column) append(value []byte) error {
	if value == nil || value[0] == 'n' {
		col.AppendNull()
		return nil
	}
	switch b := col.Builder.(type) {
	case *array.StructBuilder:
		if value[0] == '{' {
			return col.appendStruct(b, value)
		}
	case *array.DenseUnionBuilder:
		kind, _ := kindOf(value)
		if kind == Integer && col.index[kind.String()] == nil {
			kind = Float
		}
		for code, part := range col.parts {
			if part.name == kind.String() {
				b.Append(arrow.UnionTypeCode(code))
				return part.append(value)
			}
		}
	case *array.ListBuilder:
		if value[0] == '[' {
			b.Append(true)
			for element := range jsontext.Elements(value) {
				if err := col.parts[0].append(element); err != nil {
					return err
				}
			}
			return nil
		}
	case *array.MapBuilder:
		if value[0] == '{' {
			b.Append(true)
			for key, item := range jsontext.Members(value) {
				b.KeyBuilder().(*array.StringBuilder).BinaryBuilder.Append(jsontext.Unescape(key))
				if err := col.parts[0].append(item); err != nil {
					return err
				}
			}
			return nil
		}
	}
	if err := appendScalar(col.Builder, value); err != nil {
		return fmt.Errorf("field %s: %.80s does not fit the type %s: %w", col.name, value, col.Type(), err)
	}
	return nil
}

func (col *column) appendStruct(b *array.StructBuilder, object []byte) error {
	b.Append(true)
	for key, value := range jsontext.Members(object) {
		// Of a repeated key, rules read the last value.
		if part := col.index[string(jsontext.Unescape(key))]; part != nil {
			part.value = value
		}
	}
	for _, part := range col.parts {
		if err := part.append(part.value); err != nil {
			return err
		}
		part.value = nil
	}
	return nil
}

// appendScalar undoes the printing of Arrow values as JSON.
func appendScalar(builder array.Builder, value []byte) error {
	switch b := builder.(type) {
	case *array.StringBuilder:
		b.BinaryBuilder.Append(jsontext.Text(value))
		return nil
	case *array.BooleanBuilder:
		if value[0] == 't' || value[0] == 'f' {
			b.Append(value[0] == 't')
			return nil
		}
	case *array.Int64Builder:
		n, err := strconv.ParseInt(string(value), 10, 64)
		b.Append(n)
		return err
	case *array.Float64Builder:
		f, err := strconv.ParseFloat(string(value), 64)
		b.Append(f)
		if isInfinity(value) {
			return nil
		}
		return err
	case *array.BinaryBuilder:
		data, err := base64.StdEncoding.AppendDecode(nil, jsontext.Text(value))
		b.Append(data)
		return err
	case *array.TimestampBuilder:
		return appendTime(b, value)
	case *array.Date32Builder:
		return appendTime(b, value)
	case *array.Date64Builder:
		return appendTime(b, value)
	case *array.Time32Builder:
		return appendTime(b, value)
	case *array.Time64Builder:
		return appendTime(b, value)
	case *array.DurationBuilder:
		return appendTime(b, value)
	case *array.Decimal128Builder:
		return appendDecimal(b, value, decimal128.FromBigInt)
	case *array.Decimal256Builder:
		return appendDecimal(b, value, decimal256.FromBigInt)
	case *array.NullBuilder, *array.StructBuilder, *array.ListBuilder, *array.MapBuilder, *array.DenseUnionBuilder:
		return errMisfit
	}
	return builder.AppendValueFromString(string(jsontext.Text(value)))
}

type builderOf[T any] interface {
	Append(T)
	Type() arrow.DataType
}

func appendTime[T ~int32 | ~int64](b builderOf[T], value []byte) error {
	const secondsPerDay = 86_400
	if value[0] != '"' {
		n, err := strconv.ParseInt(string(value), 10, 64)
		if b.Type().ID() == arrow.DATE32 {
			n /= secondsPerDay
		}
		b.Append(T(n))
		return err
	}
	text := string(jsontext.Text(value))
	switch id := b.Type().ID(); {
	case text == "infinity" || text == "-infinity":
		// DuckDB and PostgreSQL store an infinite time as the largest count too.
		largest := int64(math.MaxInt64)
		if id == arrow.DATE32 {
			largest = math.MaxInt32
		}
		if text[0] == '-' {
			largest = -largest
		}
		b.Append(T(largest))
		return nil
	case id == arrow.TIME32 || id == arrow.TIME64:
		text = "1970-01-01T" + text
	case len(text) == len(time.DateOnly):
		text += "T00:00:00"
	}
	t, err := parseTimestamp(text)
	switch kind := b.Type().(type) {
	case *arrow.Date32Type:
		b.Append(T(t.Unix() / secondsPerDay))
	case arrow.TemporalWithUnit:
		tick := int64(kind.TimeUnit().Multiplier())
		if err == nil && tick == 1 && !fitsNanoseconds(t) {
			return strconv.ErrRange
		}
		b.Append(T(t.Unix()*(1e9/tick) + int64(t.Nanosecond())/tick))
	default:
		b.Append(T(t.UnixMilli()))
	}
	return err
}

func appendDecimal[T any](b builderOf[T], value []byte, from func(*big.Int) T) error {
	kind := b.Type().(arrow.DecimalType)
	digits, exponent, _ := strings.Cut(string(value), "e")
	whole, fraction, _ := strings.Cut(digits, ".")
	shift, _ := strconv.Atoi(exponent)
	zeros := shift + int(kind.GetScale()) - len(fraction)
	if zeros < 0 || zeros > int(kind.GetPrecision()) {
		return errMisfit
	}
	n, ok := new(big.Int).SetString(whole+fraction+strings.Repeat("0", zeros), 10)
	if !ok || n.BitLen() >= kind.(arrow.FixedWidthDataType).BitWidth() {
		return errMisfit
	}
	b.Append(from(n))
	return nil
}
