package csv_test

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// views takes names such as "amount:number".
func views(list string) *arrow.Schema {
	types := map[string]arrow.DataType{
		"": arrow.BinaryTypes.String, "number": arrow.PrimitiveTypes.Float64, "time": arrow.FixedWidthTypes.Timestamp_ms,
		"bool": arrow.FixedWidthTypes.Boolean, "null": arrow.Null,
		"list": arrow.ListOf(arrow.StructOf(arrow.Field{Name: "", Type: arrow.Null}, arrow.Field{Name: "p.q", Type: arrow.Null})),
	}
	var fields []arrow.Field
	for view := range strings.FieldsSeq(list) {
		name, kind, _ := strings.Cut(view, ":")
		fields = append(fields, arrow.Field{Name: name, Type: types[kind]})
	}
	return arrow.NewSchema(fields, nil)
}

func show(a arrow.Array, row int) string {
	if union, ok := a.(*array.SparseUnion); ok {
		return show(union.Field(union.ChildID(row)), row)
	}
	if a.DataType().ID() == arrow.NULL || a.IsNull(row) {
		return "null"
	}
	var parts []string
	switch a := a.(type) {
	case *array.String:
		return "'" + a.Value(row) + "'"
	case *array.Int64:
		if v := a.Value(row); v >= -1<<53 && v <= 1<<53 {
			// The builder turns these into floats when the batch has any.
			return fmt.Sprint(float64(v))
		}
	case *array.List:
		for i, end := a.ValueOffsets(row); i < end; i++ {
			parts = append(parts, show(a.ListValues(), int(i)))
		}
		return fmt.Sprint(parts)
	case *array.Struct:
		for i := range a.NumField() {
			parts = append(parts, show(a.Field(i), row))
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	return a.ValueStr(row)
}

// result lists a good record by its values, and a bad one by "!" and the reason.
type result struct {
	records, json []string
	places        []codecs.Place
	skipped       int
	err           string
}

func (r *result) add(b *codecs.Batch) {
	r.skipped += b.Skipped
	bad, row := b.Bad, 0
	for i := range b.Records() {
		if len(bad) > 0 && bad[0].Index == i {
			r.records, r.places = append(r.records, "!"+bad[0].Reason), append(r.places, bad[0].Place)
			bad = bad[1:]
			continue
		}
		var values []string
		for _, column := range b.Columns.Columns() {
			values = append(values, show(column, row))
		}
		r.records, r.places = append(r.records, strings.Join(values, " ")), append(r.places, b.Rows.Place(row))
		r.json = append(r.json, string(must(b.Rows.AppendJSON(nil, row))))
		row++
	}
}

func readFile(t testing.TB, opts csv.Options, list string, file codecs.File, read codecs.ReadOptions) (res result) {
	format := must(csv.NewFormat(opts))
	d, r := must(format.NewDecoder(codecs.Request{Views: views(list)})), must(format.Open(t.Context(), file, read))
	defer r.Close()
	for {
		chunk, err := r.Next(t.Context())
		var batch *codecs.Batch
		if err == nil {
			batch, err = d.Decode(t.Context(), chunk)
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				res.err = err.Error()
			}
			return res
		}
		res.add(batch)
		chunk.Release()
	}
}

// read checks that the result does not depend on how the text is read.
func read(t testing.TB, opts csv.Options, list, text string) result {
	t.Helper()
	want := readFile(t, opts, list, codecs.File{Stream: strings.NewReader(text)}, codecs.ReadOptions{})
	file := codecs.File{Stream: iotest.OneByteReader(strings.NewReader(text)), Random: strings.NewReader(text), Size: int64(len(text))}
	if got := readFile(t, opts, list, file, codecs.ReadOptions{BatchSize: 1}); !reflect.DeepEqual(got, want) {
		t.Fatalf("%q in small pieces:\n got %+v\nwant %+v", text, got, want)
	}
	return want
}

func decodeMessages(t testing.TB, d codecs.Decoder, messages ...string) (res result) {
	var chunk codecs.Chunk
	for _, m := range messages {
		chunk.Messages = append(chunk.Messages, []byte(m))
	}
	res.add(must(d.Decode(t.Context(), &chunk)))
	return res
}

// check compares the records, and then any error. A wanted "!" or "error" gives part of the reason.
func check(t *testing.T, name string, res result, want ...string) {
	t.Helper()
	got := res.records
	if res.err != "" {
		got = append(got, "error "+res.err)
	}
	same := len(got) == len(want)
	for i := 0; same && i < len(got); i++ {
		same = got[i] == want[i]
		for _, prefix := range []string{"!", "error "} {
			if part, ok := strings.CutPrefix(want[i], prefix); ok {
				same = strings.HasPrefix(got[i], prefix) && strings.Contains(got[i], part)
			}
		}
	}
	if !same {
		t.Errorf("%q:\n got %q\nwant %q", name, got, want)
	}
}

func toUTF16(text string, bigEndian bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if bigEndian {
			unit = unit<<8 | unit>>8
		}
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}
