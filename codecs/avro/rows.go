package avro

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/connect"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// record is an object of some shape, which starts at raw[start:].
type record struct {
	raw            []byte
	shape          *shape
	offset         int64
	message, start int32
}

// rows implements codecs.Rows and codecs.TypedRows.
type rows struct {
	records []record
	// kept has an entry for each of the kept fields of each record.
	kept    []keptValue
	fields  int
	printer printer
}

var _ codecs.TypedRows = (*rows)(nil)

func (r *rows) Place(row int) codecs.Place {
	return codecs.Place{Message: int(r.records[row].message), Offset: r.records[row].offset}
}

func (r *rows) Raw(row int) []byte { return r.records[row].raw }

func (r *rows) AppendJSON(dst []byte, row int) ([]byte, error) {
	rec := &r.records[row]
	return r.printer.print(dst, rec.shape, rec.raw[rec.start:])
}

func (r *rows) AppendKept(dst []byte, row, field int) ([]byte, error) {
	kept := r.kept[row*r.fields:][:r.fields][field]
	if kept.shape == nil {
		return append(dst, "null"...), nil
	}
	return r.printer.print(dst, kept.shape, r.records[row].raw[kept.at:])
}

func (r *rows) NonFinite() int { return r.printer.floats.NonFinite }

func (r *rows) Schema(row int) *arrow.Schema {
	rec := &r.records[row]
	s := rec.shape
	if s.kind == kindMap {
		return r.mapSchema(rec)
	}
	s.describe.Do(func() { s.described = arrow.NewSchema(new(describer).fields(s), nil) })
	return s.described
}

// mapSchema describes a record that is a map, and so has fields of its own.
func (r *rows) mapSchema(rec *record) *arrow.Schema {
	var (
		fields []arrow.Field
		text   []byte
	)
	p, item := &r.printer, new(describer).typeOf(rec.shape.item)
	p.cursor, p.limit = rec.raw[rec.start:], codecs.MaxRecordBytes
	for left := uint64(0); len(text) <= p.limit && p.more(&left); {
		fields = append(fields, arrow.Field{Name: string(p.bytes()), Type: item, Nullable: true})
		text = p.value(text, rec.shape.item)
	}
	return arrow.NewSchema(fields, nil)
}

// describer finds the Arrow types of shapes.
type describer struct {
	// within are the records around the current shape.
	within []*shape
	types  int
}

func (d *describer) fields(s *shape) []arrow.Field {
	d.within = append(d.within, s)
	fields := make([]arrow.Field, len(s.fields))
	for i, f := range s.fields {
		fields[i] = arrow.Field{Name: f.name, Type: d.typeOf(f.shape), Nullable: true}
	}
	d.within = d.within[:len(d.within)-1]
	return fields
}

var scalarTypes = [...]arrow.DataType{
	kindNull: arrow.Null, kindBoolean: arrow.FixedWidthTypes.Boolean,
	kindInt: arrow.PrimitiveTypes.Int32, kindLong: arrow.PrimitiveTypes.Int64,
	kindFloat: arrow.PrimitiveTypes.Float32, kindDouble: arrow.PrimitiveTypes.Float64,
	kindBytes: arrow.BinaryTypes.Binary, kindFixed: arrow.BinaryTypes.Binary,
	kindString: arrow.BinaryTypes.String, kindEnum: arrow.BinaryTypes.String,
}

func (d *describer) typeOf(s *shape) arrow.DataType {
	d.types++
	if d.types > maxSchemaTypes || len(d.within) > maxSchemaDepth || slices.Contains(d.within, s) {
		return arrow.Null
	}
	if s.logical != plain {
		return logicalType(s)
	}
	switch s.kind {
	case kindRecord:
		return arrow.StructOf(d.fields(s)...)
	case kindArray:
		return arrow.ListOf(d.typeOf(s.item))
	case kindMap:
		return arrow.MapOf(arrow.BinaryTypes.String, d.typeOf(s.item))
	case kindUnion:
		values := slices.DeleteFunc(slices.Clone(s.branches), func(b *shape) bool { return b.kind == kindNull })
		if len(values) != 1 {
			return arrow.Null
		}
		return d.typeOf(values[0])
	}
	return scalarTypes[s.kind]
}

func timeType(t connect.TimeType) arrow.DataType {
	switch t.Kind {
	case scalar.Instant:
		return &arrow.TimestampType{Unit: t.Unit, TimeZone: "UTC"}
	case scalar.WallClock:
		return &arrow.TimestampType{Unit: t.Unit}
	case scalar.Day:
		return arrow.FixedWidthTypes.Date32
	case scalar.TimeOfDay:
		if t.Unit == arrow.Millisecond {
			return arrow.FixedWidthTypes.Time32ms
		}
		return &arrow.Time64Type{Unit: t.Unit}
	default:
		return &arrow.DurationType{Unit: t.Unit}
	}
}

func logicalType(s *shape) arrow.DataType {
	switch s.logical {
	case countedTime, connectTime, textTime:
		return timeType(s.time)
	case structuredTime:
		// Some values, such as a date of zeros, are no time and print as objects.
		return arrow.Null
	case interval:
		return arrow.FixedWidthTypes.MonthDayNanoInterval
	case uuid:
		return arrow.BinaryTypes.String
	}
	precision := s.precision
	if precision == 0 && s.kind == kindFixed {
		precision = int(math.Ceil(float64(8*s.size) * math.Log10(2)))
	}
	switch {
	case s.logical != decimal || precision < 1 || precision > 76 || s.scale < 0 || s.scale > precision:
		return arrow.Null
	case precision > 38:
		return &arrow.Decimal256Type{Precision: int32(precision), Scale: int32(s.scale)}
	}
	return &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(s.scale)}
}
