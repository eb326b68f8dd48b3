package convert

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/internal/shape"
	"github.com/sluice-rules/sluice/pipeline/internal/table"
)

var tables = map[string]table.Format{ArrowIPC: table.Arrow, Parquet: table.Parquet, Avro: table.Avro}

// plan says where each column of the output comes from.
type plan struct {
	schema *arrow.Schema
	// same says that every block is a batch of that schema.
	same bool
	// built lists the columns that are made from the records' JSON. The others
	// are copied from the stored column of their name.
	built []arrow.Field
}

// write turns the spool into a file.
func (c *collector) write(ctx context.Context, executor *pipeline.Executor, to io.Writer, format string, warn func(string)) error {
	pass := func(maxLines int, s sink) error {
		config := pipeline.Config{Executor: executor, Sinks: []pipeline.Sink{s}, StopAtFault: true}
		_, err := events.Run(ctx, &replay{spool: &c.spool, maxLines: maxLines}, config)
		return err
	}
	target := shape.Target{Format: tables[format], Warn: warn}
	allStored := c.root.Filled() == 0
	lacks := func(f arrow.Field) bool { return !target.Holds(f.Type) }
	var p plan
	p.same = allStored && len(c.schemas) == 1 && !slices.ContainsFunc(c.schemas[0].Fields(), lacks)
	if p.same {
		p.schema = c.schemas[0]
	} else {
		if len(c.schemas) > 0 {
			if err := pass(0, sink{encode: c.survey}); err != nil {
				return err
			}
		}
		var fields []arrow.Field
		for _, node := range c.root.Fields {
			field, shared := c.shared(node.Name)
			if !shared || !allStored || lacks(field) {
				field = arrow.Field{Name: node.Name, Type: target.Type(node, node.Name), Nullable: true}
				p.built = append(p.built, field)
			}
			fields = append(fields, field)
		}
		p.schema = arrow.NewSchema(fields, nil)
	}
	if format != ArrowIPC && p.schema.NumFields() == 0 {
		return fmt.Errorf("the input has no fields, and %s output needs one", format)
	}
	file, err := target.Open(to, p.schema, warn)
	if err != nil {
		return err
	}
	encode := func(b *pipeline.Batch, out *pipeline.Output) (func() error, error) {
		record, err := p.record(b, out)
		return func() error { return file.Write(record) }, err
	}
	if err := pass(c.root.RowsAtOnce(), sink{encode: encode}); err != nil {
		return err
	}
	return file.Close()
}

// shared returns the column of that name if every stored schema has it, of one type.
func (c *collector) shared(name string) (field arrow.Field, ok bool) {
	for _, schema := range c.schemas {
		found, _ := schema.FieldsByName(name)
		if len(found) != 1 || ok && !arrow.TypeEqual(field.Type, found[0].Type) {
			return field, false
		}
		found[0].Nullable = found[0].Nullable || field.Nullable
		field, ok = found[0], true
	}
	return field, ok
}

func (p *plan) record(b *pipeline.Batch, out *pipeline.Output) (_ arrow.RecordBatch, err error) {
	var stored arrow.RecordBatch
	if len(p.built) < p.schema.NumFields() {
		// The decoder's own columns do not outlive this call.
		if stored, err = table.Unmarshal(b.Work.Chunk.Messages[0]); err != nil {
			return nil, err
		}
		if p.same {
			return stored, nil
		}
	}
	kind := arrow.StructOf(p.built...)
	builder := shape.NewBuilder(kind)
	for row := 0; row < b.Spans[0].End && len(p.built) > 0; row++ {
		if out.Data, err = b.Rows.AppendJSON(out.Data[:0], row); err != nil {
			return nil, err
		}
		if err := builder.Append(out.Data); err != nil {
			return nil, err
		}
	}
	built := builder.NewArray().(*array.Struct)
	var columns []arrow.Array
	for _, field := range p.schema.Fields() {
		if i, ok := kind.FieldIdx(field.Name); ok {
			columns = append(columns, built.Field(i))
		} else {
			columns = append(columns, stored.Column(stored.Schema().FieldIndices(field.Name)[0]))
		}
	}
	return array.NewRecordBatch(p.schema, columns, int64(b.Spans[0].End)), nil
}
