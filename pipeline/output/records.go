package output

import (
	"fmt"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/pipeline"
)

// schema gives the columns of Arrow and Parquet. A nested one starts with
// BlazeRules' columns, whose rows are 32-bit. The columns of the event hold JSON.
func (l layout) schema() *arrow.Schema {
	var fields []arrow.Field
	for i, k := range l.keys() {
		var t arrow.DataType = arrow.BinaryTypes.String
		switch {
		case i == 0 && l.form == nested:
			t = arrow.PrimitiveTypes.Int32
		case k.outputs != nil && l.form == nested:
			t = streamType(k.outputs)
		case k.integer != nil:
			t = arrow.PrimitiveTypes.Int64
		case k.number != nil:
			t = arrow.PrimitiveTypes.Float64
		case k.boolean != nil:
			t = arrow.FixedWidthTypes.Boolean
		case k.list != nil:
			t = arrow.ListOf(t)
		}
		fields = append(fields, arrow.Field{Name: k.name, Type: t, Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}

// recorder builds a record batch from the decisions of a batch.
type recorder struct {
	*selection
	form    form
	keys    []key // parallel to the builder's columns
	builder *array.RecordBuilder
	event   []byte
}

func (r *recorder) record(b *pipeline.Batch, out *pipeline.Output) (arrow.RecordBatch, error) {
	changed := r.prepare(b.Offsets, r.form)
	if changed || r.builder == nil {
		r.keys, r.builder = r.layout.keys(), array.NewRecordBuilder(memory.NewGoAllocator(), r.layout.schema())
	}
	r.builder.Reserve(b.Records)
	for _, column := range r.builder.Fields() {
		if text, ok := column.(*array.StringBuilder); ok {
			text.ReserveData(8 * b.Records) // Most labels and bands fit, so the buffer seldom grows.
		}
	}
	if err := r.each(b, out, r.appendRow); err != nil {
		r.builder = nil // The columns may be of unequal length.
		return nil, err
	}
	return r.builder.NewRecordBatch(), nil
}

func (r *recorder) appendRow() (err error) {
	for i, column := range r.builder.Fields() {
		k := &r.keys[i]
		switch column := column.(type) {
		case *array.Int32Builder:
			if r.row > math.MaxInt32 {
				return fmt.Errorf("row %d does not fit the int32 column of %s; split the input or use %s", r.row, ArrowIPC, Parquet)
			}
			column.Append(int32(r.row))
		case *array.Int64Builder:
			if n, known := k.integer(r.selection); known {
				column.Append(n)
			} else {
				column.AppendNull()
			}
		case *array.Float64Builder:
			column.Append(k.number(r.selection))
		case *array.BooleanBuilder:
			column.Append(k.boolean(r.selection))
		case *array.StructBuilder:
			if err := r.appendStruct(column); err != nil {
				return err
			}
		case *array.ListBuilder:
			column.Append(true)
			if !k.caveat || r.hasCaveats() {
				for _, item := range k.list(r.selection) {
					column.ValueBuilder().(*array.StringBuilder).Append(item)
				}
			}
		case *array.StringBuilder:
			switch {
			case k.anyBytes:
				column.Append(strings.ToValidUTF8(k.text(r.selection), "\ufffd"))
			case k.text != nil:
				column.Append(k.text(r.selection))
			default:
				if r.event, err = k.json(r.selection, r.event[:0]); err != nil {
					return err
				}
				column.BinaryBuilder.Append(r.event)
			}
		}
	}
	return nil
}
