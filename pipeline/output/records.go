package output

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// layout says which columns the decisions have in Arrow, Parquet and CSV.
type layout struct {
	Options
	offsets bool
	// flat is unset for arrow-ipc, which starts with BlazeRules' columns. When set,
	// rows are 64-bit and kept fields have a column each.
	flat bool
}

// schema ends with the kept columns, which hold JSON.
func (l layout) schema() *arrow.Schema {
	var fields []arrow.Field
	add := func(wanted bool, t arrow.DataType, names ...string) {
		for _, name := range names {
			if wanted {
				fields = append(fields, arrow.Field{Name: name, Type: t, Nullable: true})
			}
		}
	}
	text, number := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64
	add(!l.flat, arrow.PrimitiveTypes.Int32, "row")
	add(l.flat, number, "row")
	add(true, arrow.FixedWidthTypes.Boolean, "matched")
	add(true, text, "decision")
	add(true, arrow.PrimitiveTypes.Float64, "score")
	add(true, text, "risk_band", "winning_rule_id")
	add(l.offsets, number, "offset")
	add(l.WithSource, text, "source")
	add(l.WithSource, number, "line")
	add(l.MatchedRules, arrow.ListOf(text), "matched_rules", "reason_codes")
	for c := range host.Caveats {
		add(true, arrow.ListOf(text), c.String())
	}
	add(len(l.Keep) > 0 && !l.flat, text, "event")
	for _, name := range l.Keep {
		if name == pipeline.KeepAll {
			name = "event"
		}
		for slices.ContainsFunc(fields, func(f arrow.Field) bool { return f.Name == name }) {
			name = "event." + name
		}
		add(l.flat, text, name)
	}
	return arrow.NewSchema(fields, nil)
}

// recorder builds a record batch from the decisions of a batch.
type recorder struct {
	*selection
	layout  layout
	builder *array.RecordBuilder
	event   []byte
}

func (r *recorder) record(b *pipeline.Batch, out *pipeline.Output) (arrow.RecordBatch, error) {
	if r.builder == nil || r.layout.offsets != b.Offsets {
		r.layout.Options, r.layout.offsets = r.Options, b.Offsets
		r.builder = array.NewRecordBuilder(memory.NewGoAllocator(), r.layout.schema())
	}
	columns := r.builder.Fields()
	narrow, _ := columns[0].(*array.Int32Builder)
	matched := columns[1].(*array.BooleanBuilder)
	labels, scores := columns[2].(*array.StringBuilder), columns[3].(*array.Float64Builder)
	bands, winners := columns[4].(*array.StringBuilder), columns[5].(*array.StringBuilder)
	r.builder.Reserve(b.Records)
	err := r.each(b, out, func(index int, row int64, d host.Decision) error {
		switch {
		case narrow == nil:
			appendNumber(columns[0], row, true)
		case row > math.MaxInt32:
			return fmt.Errorf("row %d does not fit the int32 column of %s; split the input or use %s", row, ArrowIPC, Parquet)
		default:
			narrow.Append(int32(row))
		}
		matched.Append(d.Matched)
		labels.Append(r.labels[d.Label])
		scores.Append(d.Score)
		bands.Append(d.Band.String())
		winners.Append(r.winner(d))
		return r.appendEventColumns(r.appendRules(r.appendPlace(columns[6:], b, index), b, index), b, index)
	})
	if err != nil {
		r.builder = nil // The columns may be of unequal length.
		return nil, err
	}
	return r.builder.NewRecordBatch(), nil
}

// appendPlace, like appendRules, fills the first columns and returns the rest.
func (r *recorder) appendPlace(columns []array.Builder, b *pipeline.Batch, index int) []array.Builder {
	if !b.Offsets && !r.WithSource {
		return columns
	}
	at := b.Locate(index, 0)
	if b.Offsets {
		appendNumber(columns[0], at.MessageOffset, at.InLog)
		columns = columns[1:]
	}
	if r.WithSource {
		columns[0].(*array.StringBuilder).Append(strings.ToValidUTF8(at.Origin, "\ufffd"))
		appendNumber(columns[1], at.Line, hasLine(&at))
		columns = columns[2:]
	}
	return columns
}

func (r *recorder) appendRules(columns []array.Builder, b *pipeline.Batch, index int) []array.Builder {
	if r.MatchedRules {
		r.explain(b.Result, index)
		matched, codes := startList(columns[0]), startList(columns[1])
		for _, rule := range r.matched {
			matched.Append(r.rules[rule].ID)
		}
		for _, code := range r.codes {
			codes.Append(code)
		}
		columns = columns[2:]
	}
	for c := range host.Caveats {
		list := startList(columns[c])
		if b.Result.HasCaveats(index) {
			list.AppendValues(r.caveat(b.Result, c, index), nil)
		}
	}
	return columns[host.Caveats:]
}

func (r *recorder) appendEventColumns(columns []array.Builder, b *pipeline.Batch, index int) (err error) {
	for i, column := range columns {
		if r.layout.flat {
			r.event, err = r.appendKept(r.event[:0], b, index, i)
		} else {
			r.event, err = r.appendEvent(r.event[:0], b, index)
		}
		if err != nil {
			return err
		}
		column.(*array.StringBuilder).BinaryBuilder.Append(r.event)
	}
	return nil
}

func appendNumber(column array.Builder, n int64, known bool) {
	if known {
		column.(*array.Int64Builder).Append(n)
	} else {
		column.AppendNull()
	}
}

func startList(column array.Builder) *array.StringBuilder {
	list := column.(*array.ListBuilder)
	list.Append(true)
	return list.ValueBuilder().(*array.StringBuilder)
}
