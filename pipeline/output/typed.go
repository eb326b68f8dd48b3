package output

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/shape"
	"github.com/sluice-rules/sluice/pipeline/internal/spool"
	"github.com/sluice-rules/sluice/pipeline/internal/table"
)

// typedEncoder hands over the record batch. If there are types to find, it
// packs the batch for the spool and hands over the shape of those columns.
type typedEncoder struct {
	recorder
	to *typedWriter
}

func newTypedEncoder(s *selection) pipeline.Encoder {
	return &typedEncoder{recorder{selection: s, form: columns}, s.writer.(*typedWriter)}
}

func (e *typedEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	record, err := e.record(b, out)
	if err != nil || record.NumRows() == 0 {
		return err
	}
	if !slices.ContainsFunc(e.keys, func(k key) bool { return k.shaped }) {
		out.Deliver = func(_ context.Context, confirm func(error)) { confirm(e.to.writeRecord(record)) }
		return nil
	}
	defer record.Release()
	kept := new(shape.Node)
	for i, k := range e.keys {
		if !k.shaped {
			continue
		}
		field, values := kept.Field(k.name), record.Column(i).(*array.String)
		for row := range values.Len() {
			field.Observe(jsonAt(values, row))
		}
	}
	stream, err := table.Marshal(nil, record)
	out.Data = spool.Pack(out.Data, stream)
	out.Deliver = func(_ context.Context, confirm func(error)) {
		confirm(cmp.Or(e.to.kept.Merge(kept), e.to.spool.Write(out.Data)))
	}
	return err
}

func jsonAt(values *array.String, row int) []byte {
	offsets := values.ValueOffsets()
	return values.ValueBytes()[offsets[row]-offsets[0] : offsets[row+1]-offsets[0]]
}

// typedWriter writes a file that starts with its schema.
type typedWriter struct {
	shape.Target
	printer *Printer
	file    table.Writer
	spool   spool.Spool
	kept    shape.Node
}

func newTypedWriter(format table.Format) func(*Printer) writer {
	return func(p *Printer) writer {
		warn := func(message string) { p.warnings = append(p.warnings, message) }
		return &typedWriter{Target: shape.Target{Format: format, Warn: warn}, printer: p}
	}
}

// write gets only the batches that have no decision, since the others deliver themselves.
func (*typedWriter) write(*pipeline.Output) error { return nil }

func (w *typedWriter) writeRecord(record arrow.RecordBatch) (err error) {
	if w.file == nil {
		if w.file, err = w.Open(w.printer.to, record.Schema(), w.Warn); err != nil {
			return err
		}
	}
	return w.file.Write(record)
}

func (w *typedWriter) finish(*pipeline.Stats) (err error) {
	if w.file != nil {
		return w.file.Close()
	}
	p := w.printer
	fields, keys := p.layout(columns).schema().Fields(), p.layout(columns).keys()
	for i, k := range keys {
		if !k.shaped {
			continue
		}
		node := w.kept.Field(k.name)
		for _, output := range k.outputs {
			node.Field(output.Name).Prefer(columnTypes[output.Type])
		}
		fields[i].Type = w.Type(node, cmp.Or(k.title, k.name))
	}
	schema := arrow.NewSchema(fields, nil)
	if w.file, err = w.Open(p.to, schema, w.Warn); err != nil {
		return err
	}
	for at := int64(0); err == nil; {
		var stream []byte
		stream, at, err = w.spool.Read(at)
		if err == nil {
			err = w.replay(stream, schema, keys)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return w.file.Close()
}

// replay writes a spooled batch, with the columns of the shaped keys given their types.
func (w *typedWriter) replay(stream []byte, schema *arrow.Schema, keys []key) error {
	whole, err := table.Unmarshal(stream)
	if err != nil {
		return err
	}
	for start, step := int64(0), int64(w.kept.RowsAtOnce()); start < whole.NumRows(); start += step {
		record := whole.NewSlice(start, min(start+step, whole.NumRows()))
		arrays := slices.Clone(record.Columns())
		for i, k := range keys {
			if !k.shaped {
				continue
			}
			values, builder := arrays[i].(*array.String), shape.NewBuilder(schema.Field(i).Type)
			for row := range values.Len() {
				if err := builder.Append(jsonAt(values, row)); err != nil {
					return err
				}
			}
			arrays[i] = builder.NewArray()
		}
		if err := w.file.Write(array.NewRecordBatch(schema, arrays, record.NumRows())); err != nil {
			return err
		}
	}
	return nil
}

func (w *typedWriter) Close() error { return w.spool.Close() }
