package fanout

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// Decisions is the format of memory topics. Its decoder asks the sender's chunk for
// the fields that it needs, which so join the union of the sender's stream.
var Decisions codecs.Format = decisions{}

// maxSenders bounds a decoder's claims, since each revision of a sender is a new sink.
const maxSenders = 64

type decisions struct{ noFiles }

func (decisions) NewDecoder(request codecs.Request) (codecs.Decoder, error) {
	outputs, err := newValueReader(request)
	return &receiver{request: request, claims: map[*sink]*claim{}, outputs: outputs}, err
}

// receiver is a [codecs.Decoder], and the [codecs.Rows] of its batch.
type receiver struct {
	request codecs.Request
	claims  map[*sink]*claim
	outputs valueReader

	*decided
	events *claim
	names  []string // scratch of the lists
}

// claimOn translates the request into paths of the sender's events.
func (r *receiver) claimOn(s *sink) *claim {
	if c := r.claims[s]; c != nil {
		return c
	}
	var views []arrow.Field
	for _, view := range r.request.Views.Fields() {
		if path, ok := strings.CutPrefix(view.Name, eventKey+"."); ok && Carries(s.definition, view.Name) {
			view.Name = path
			views = append(views, view)
		}
	}
	keep := slices.DeleteFunc(slices.Clone(s.definition.Keep), func(path string) bool { return path == pipeline.KeepAll })
	for _, field := range r.request.Keep {
		if path, ok := strings.CutPrefix(field, eventKey+"."); ok && Carries(s.definition, field) && !slices.Contains(keep, path) {
			keep = append(keep, path)
		}
	}
	if len(r.claims) == maxSenders {
		clear(r.claims)
	}
	r.claims[s] = &claim{request: codecs.Request{Views: arrow.NewSchema(views, nil), Keep: keep}}
	return r.claims[s]
}

func (r *receiver) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	r.decided = chunk.Part.(*decided)
	r.events = r.claimOn(r.sink)
	r.events.request.Deciding = r.views
	events, err := r.events.borrow(ctx, r.source)
	if err != nil {
		return nil, err
	}
	if int(events.Columns.NumRows()) != r.total {
		return nil, errors.New("some records that the sender could read are damaged in the fields that this job reads")
	}
	var fields []arrow.Field
	var columns []arrow.Array
	add := func(field arrow.Field, column arrow.Array) {
		field.Type, field.Nullable = column.DataType(), true
		fields, columns = append(fields, field), append(columns, column)
	}
	wanted, indexes := r.events.request.Views.Fields(), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(r.rows))}
	for i, field := range events.Columns.Schema().Fields() {
		reaches := func(view arrow.Field) bool {
			return view.Name == field.Name || strings.HasPrefix(view.Name, field.Name+".")
		}
		if slices.ContainsFunc(wanted, reaches) {
			typ := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: field.Type}
			field.Name = eventKey + "." + field.Name
			add(field, array.NewDictionaryData(array.NewDataWithDictionary(typ, len(r.rows), indexes, 0, 0, events.Columns.Column(i).Data().(*array.Data))))
		}
	}
	for _, key := range recordKeys {
		if key != output.ValuesKey && r.request.Views.HasField(key) && Carries(r.sink.definition, key) {
			add(arrow.Field{Name: key}, r.column(key))
		}
	}
	if err := r.outputs.decode(ctx, r.decided, add); err != nil {
		return nil, err
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(r.rows)))
	return &codecs.Batch{Views: r.request.Views, Columns: batch, Rows: r}, nil
}

func (d *decided) column(key string) arrow.Array {
	switch key {
	case eventKey:
		return array.NewStructData(array.NewData(arrow.StructOf(), len(d.rows), []*memory.Buffer{nil}, nil, 0, 0))
	case "matched":
		b := array.NewBooleanBuilder(memory.DefaultAllocator)
		for _, decision := range d.decisions {
			b.Append(decision.Matched)
		}
		return b.NewArray()
	case output.TimerKey:
		b := array.NewBooleanBuilder(memory.DefaultAllocator)
		for range d.rows {
			b.AppendValues([]bool{true}, []bool{d.timers})
		}
		return b.NewArray()
	case "score":
		b := array.NewFloat64Builder(memory.DefaultAllocator)
		for _, decision := range d.decisions {
			b.Append(decision.Score)
		}
		return b.NewArray()
	}
	if slices.Contains(listKeys, key) {
		return d.listColumn(key)
	}
	b := array.NewStringBuilder(memory.DefaultAllocator)
	for row := range d.rows {
		if text := d.text(key, row); text != "" {
			b.Append(text)
		} else {
			b.AppendNull()
		}
	}
	return b.NewArray()
}

func (d *decided) text(key string, row int) string {
	switch decision := d.decisions[row]; {
	case key == "decision":
		return d.labels[decision.Label]
	case key == "risk_band":
		return decision.Band.String()
	case decision.Rule >= 0:
		return d.ids[decision.Rule]
	}
	return ""
}

func (r *receiver) Place(row int) codecs.Place { return codecs.Place{Message: row, Offset: -1} }

func (r *receiver) Raw(int) []byte { return nil }

func (r *receiver) AppendJSON(dst []byte, row int) (_ []byte, err error) {
	separator := byte('{')
	for _, key := range recordKeys {
		if err == nil && Carries(r.sink.definition, key) && !r.missingList(key, row) && (key != output.ValuesKey || r.values != nil) && (key != output.TimerKey || r.timers) {
			dst, err = r.appendValue(append(jsontext.AppendString(append(dst, separator), key), ':'), row, key)
			separator = ','
		}
	}
	return append(dst, '}'), err
}

func (r *receiver) AppendKept(dst []byte, row, field int) ([]byte, error) {
	return r.appendValue(dst, row, r.request.Keep[field])
}

func (r *receiver) appendValue(dst []byte, row int, field string) (_ []byte, err error) {
	path, inEvent := strings.CutPrefix(field, eventKey+".")
	kept, original := r.events.request.Keep, int(r.rows[row])
	switch {
	case inEvent && slices.Contains(kept, path):
		return r.events.AppendKept(dst, original, slices.Index(kept, path))
	case field == output.ValuesKey && r.values != nil:
		object := r.valuesOf(row)
		return append(dst, object[len(valuesPrefix):len(object)-1]...), nil
	case inValues(field):
		return r.outputs.batch.Rows.AppendKept(dst, row, slices.Index(r.outputs.keep, field))
	case field == "matched":
		return strconv.AppendBool(dst, r.decisions[row].Matched), nil
	case field == output.TimerKey && r.timers:
		return append(dst, "true"...), nil
	case field == "score":
		return jsontext.AppendFloat(dst, r.decisions[row].Score, 64), nil
	case slices.Contains(decisionKeys, field) && r.text(field, row) != "":
		return jsontext.AppendString(dst, r.text(field, row)), nil
	case slices.Contains(listKeys, field):
		return r.appendList(dst, field, row), nil
	case field != eventKey || len(r.sink.definition.Keep) == 0:
		return append(dst, "null"...), nil
	case slices.Contains(r.sink.definition.Keep, pipeline.KeepAll):
		return r.events.AppendJSON(dst, original)
	}
	separator := byte('{')
	for i, path := range r.sink.definition.Keep {
		if dst, err = r.events.AppendKept(append(jsontext.AppendString(append(dst, separator), path), ':'), original, i); err != nil {
			return dst, err
		}
		separator = ','
	}
	return append(dst, '}'), nil
}
