package columnar

import (
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/parquet/variant"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// The field metadata of text that holds JSON. A variant is such text too, but is
// printed as the value that it spells.
const (
	ExtensionKey  = "ARROW:extension:name"
	JSONExtension = "arrow.json"
	variantKey    = "sluice.variant"
)

// The metadata of the two kinds of field.
var (
	JSONMetadata    = arrow.NewMetadata([]string{ExtensionKey}, []string{JSONExtension})
	VariantMetadata = arrow.NewMetadata([]string{ExtensionKey, variantKey}, []string{JSONExtension, "true"})
)

// HoldsJSON reports whether a field's metadata says that it is text that holds JSON.
func HoldsJSON(m arrow.Metadata) bool {
	name, _ := m.GetValue(ExtensionKey)
	return name == JSONExtension
}

// Variants turns the storage of variants, shredded or not, into text that holds JSON, so
// that paths reach into it as into any other. Values are spelled as [AppendJSON] spells them,
// but an infinity stays one. A variant that is damaged becomes text that says so and is no
// JSON, which rules report as a mismatch. It charges for each value, and stops at an error.
func Variants(storage arrow.ArrayData, charge func(bytes int64) error) (arrow.ArrayData, error) {
	stored, ends := array.NewStructData(storage), make([]int32, storage.Len()+1)
	var p variantPrinter
	for i := range stored.Len() {
		start := len(p.dst)
		p.limit = start + codecs.MaxRecordBytes
		if stored.IsValid(i) {
			before := p.dst
			if err := p.row(stored, i); err != nil {
				p.dst = fmt.Appendf(before, "invalid variant: %v", err)
			}
		}
		if err := charge(int64(len(p.dst) - start)); err != nil {
			return nil, err
		}
		ends[i+1] = int32(len(p.dst))
	}
	return array.NewData(arrow.BinaryTypes.String, stored.Len(), Wrap(stored.NullBitmapBytes(), arrow.GetBytes(ends), p.dst), nil, stored.NullN(), 0), nil
}

// AppendEncodedVariant appends as JSON a variant that is not shredded, or fails if it is damaged.
// It also fails, with what it has printed, soon after that is more than most bytes.
func AppendEncodedVariant(dst, metadata, encoded []byte, most int) ([]byte, error) {
	value, err := variant.New(metadata, encoded)
	if err != nil {
		return dst, err
	}
	p := variantPrinter{dst: dst, limit: len(dst) + most}
	err = p.value(value, 0)
	return p.dst, err
}

type variantPrinter struct {
	dst   []byte
	limit int
	keys  variant.Metadata
}

// memberOf returns a struct's value for a name, as Resolve does.
func memberOf(s *array.Struct, name string, i int) (arrow.Array, int) {
	f, ok := s.DataType().(*arrow.StructType).FieldIdx(name)
	if !ok {
		return nil, 0
	}
	return Resolve(s.Field(f), i)
}

func bytesOf(a arrow.Array, i int) []byte {
	if b, ok := a.(blob); ok {
		return b.Value(i)
	}
	return nil
}

func (p *variantPrinter) row(stored *array.Struct, i int) (err error) {
	if p.keys, err = variant.NewMetadata(bytesOf(memberOf(stored, "metadata", i))); err != nil {
		return err
	}
	return p.shredded(stored, i)
}

// shredded prints a pair of value and typed_value. With neither it is null.
func (p *variantPrinter) shredded(a arrow.Array, i int) error {
	a, i = Resolve(a, i)
	pair, ok := a.(*array.Struct)
	if !ok {
		p.dst = append(p.dst, "null"...)
		return nil
	}
	var rest any
	encoded := bytesOf(memberOf(pair, "value", i))
	typed, at := memberOf(pair, "typed_value", i)
	if encoded != nil {
		value, err := variant.NewWithMetadata(p.keys, encoded)
		if err != nil {
			return err
		}
		if typed == nil {
			return p.value(value, 0)
		}
		rest = value.Value()
	}
	switch typed := typed.(type) {
	case *array.Struct:
		return p.shreddedObject(typed, at, rest)
	case array.ListLike:
		p.dst = append(p.dst, '[')
		for e, end := typed.ValueOffsets(at); e < end; e++ {
			if err := p.next(); err != nil {
				return err
			}
			if err := p.shredded(typed.ListValues(), int(e)); err != nil {
				return err
			}
		}
		p.dst = append(p.dst, ']')
		return nil
	case *array.Float32:
		p.float(float64(typed.Value(at)), 32)
		return nil
	case *array.Float64:
		p.float(typed.Value(at), 64)
		return nil
	}
	var err error
	p.dst, err = appendValue(p.dst, typed, at, p.limit)
	return err
}

// shreddedObject prints the members that are not shredded, and then those that are, which thereby count.
func (p *variantPrinter) shreddedObject(typed *array.Struct, i int, rest any) error {
	p.dst = append(p.dst, '{')
	if object, ok := rest.(variant.ObjectValue); ok {
		if err := p.members(object, 0); err != nil {
			return err
		}
	} else if rest != nil {
		return errors.New("a shredded object has a value that is no object")
	}
	for f := range typed.NumField() {
		start := len(p.dst)
		if err := p.key(typed.DataType().(*arrow.StructType).Field(f).Name); err != nil {
			return err
		}
		value := len(p.dst)
		if err := p.shredded(typed.Field(f), i); err != nil {
			return err
		}
		// The schema has every member that any row has, so nulls are left out.
		if p.dst[value] == 'n' {
			p.dst = p.dst[:start]
		}
	}
	p.dst = append(p.dst, '}')
	return nil
}

// next starts an element or a member.
func (p *variantPrinter) next() error {
	if last := p.dst[len(p.dst)-1]; last != '[' && last != '{' {
		p.dst = append(p.dst, ',')
	}
	if len(p.dst) > p.limit {
		return errTooLong
	}
	return nil
}

func (p *variantPrinter) key(name string) error {
	err := p.next()
	p.dst = append(jsontext.AppendString(p.dst, name), ':')
	return err
}

func (p *variantPrinter) members(object variant.ObjectValue, depth int) error {
	for name, value := range object.Values() {
		if err := p.key(name); err != nil {
			return err
		}
		if err := p.value(value, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (p *variantPrinter) value(value variant.Value, depth int) (err error) {
	if depth > codecs.MaxDepth {
		return fmt.Errorf("it is nested deeper than the limit of %d", codecs.MaxDepth)
	}
	switch v := value.Value().(type) {
	case variant.ObjectValue:
		p.dst = append(p.dst, '{')
		err = p.members(v, depth)
		p.dst = append(p.dst, '}')
	case variant.ArrayValue:
		p.dst = append(p.dst, '[')
		for element := range v.Values() {
			if err := errors.Join(p.next(), p.value(element, depth+1)); err != nil {
				return err
			}
		}
		p.dst = append(p.dst, ']')
	default:
		p.scalar(v, value.Type())
	}
	return err
}

func (p *variantPrinter) scalar(value any, typ variant.Type) {
	start := len(p.dst)
	switch v := value.(type) {
	case nil:
		p.dst = append(p.dst, "null"...)
	case string:
		p.dst = jsontext.AppendString(p.dst, v)
	case []byte:
		p.dst = jsontext.AppendBase64(p.dst, v)
	case float32:
		p.float(float64(v), 32)
	case float64:
		p.float(v, 64)
	case variant.DecimalValue[decimal.Decimal32]:
		p.dst = scalar.PlacePoint(appendInt(p.dst, v.Value.(decimal.Decimal32)), start, int(v.Scale))
	case variant.DecimalValue[decimal.Decimal64]:
		p.dst = scalar.PlacePoint(appendInt(p.dst, v.Value.(decimal.Decimal64)), start, int(v.Scale))
	case variant.DecimalValue[decimal.Decimal128]:
		p.dst = scalar.PlacePoint(v.Value.(decimal.Decimal128).BigInt().Append(p.dst, 10), start, int(v.Scale))
	case arrow.Date32:
		p.dst = scalar.AppendTime(p.dst, scalar.Day, int64(v)*scalar.SecondsPerDay, arrow.Second)
	case arrow.Time64:
		p.dst = scalar.AppendTime(p.dst, scalar.TimeOfDay, int64(v), arrow.Microsecond)
	case arrow.Timestamp:
		kind, unit := scalar.Instant, arrow.Microsecond
		if typ == variant.TimestampMicrosNTZ || typ == variant.TimestampNanosNTZ {
			kind = scalar.WallClock
		}
		if typ == variant.TimestampNanos || typ == variant.TimestampNanosNTZ {
			unit = arrow.Nanosecond
		}
		p.dst = scalar.AppendTime(p.dst, kind, int64(v), unit)
	case fmt.Stringer: // a UUID
		p.dst = jsontext.AppendString(p.dst, v.String())
	default:
		// Booleans and integers are left.
		p.dst = fmt.Append(p.dst, v)
	}
}

func (p *variantPrinter) float(f float64, bits int) {
	switch {
	case math.IsInf(f, 1):
		p.dst = append(p.dst, jsontext.Infinity...)
	case math.IsInf(f, -1):
		p.dst = append(append(p.dst, '-'), jsontext.Infinity...)
	default:
		p.dst = jsontext.AppendFloat(p.dst, f, bits)
	}
}
