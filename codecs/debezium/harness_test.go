package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var plain = must(NewFormat(Options{}))

// request views and keeps each path. "a[]b" views b in the elements of a.
func request(paths string) codecs.Request {
	var (
		fields []arrow.Field
		keep   []string
	)
	for _, path := range strings.Fields(paths) {
		field := arrow.Field{Name: path, Type: arrow.PrimitiveTypes.Float64}
		if list, inner, ok := strings.Cut(path, "[]"); ok {
			field = arrow.Field{Name: list, Type: arrow.ListOf(arrow.StructOf(arrow.Field{Name: inner, Type: field.Type}))}
		}
		fields, keep = append(fields, field), append(keep, field.Name)
	}
	return codecs.Request{Views: arrow.NewSchema(fields, nil), Keep: keep}
}

// show prints a value so that its type can be told.
func show(a arrow.Array, i int) string {
	a, i = columnar.Resolve(a, i)
	switch a := a.(type) {
	case nil:
		return "null"
	case *array.String:
		return fmt.Sprintf("'%s'", a.Value(i))
	case *array.Binary:
		return fmt.Sprintf("x%x", a.Value(i))
	case *array.Timestamp:
		if a.DataType().(*arrow.TimestampType).TimeZone == "" {
			return fmt.Sprint("wall@", a.Value(i))
		}
		return fmt.Sprint("@", a.Value(i))
	case *array.Date64:
		return fmt.Sprint("day@", a.Value(i))
	case *array.Float32:
		return fmt.Sprint(a.Value(i), "f")
	case *array.Struct:
		return "{}"
	case *array.List:
		var elements []string
		values := a.ListValues().(*array.Struct)
		for e, end := a.ValueOffsets(i); e < end; e++ {
			if values.NumField() == 0 {
				return "[...]"
			}
			elements = append(elements, show(values.Field(0), int(e)))
		}
		return fmt.Sprint(elements)
	default:
		return a.ValueStr(i)
	}
}

// outcome has an entry for each record: a bad one's code and reason in all three.
type outcome struct {
	values, kept, whole []string
	skipped             int
}

func (o *outcome) add(batch *codecs.Batch, req codecs.Request) {
	o.skipped += batch.Skipped
	bad, row := batch.Bad, 0
	for i := range batch.Records() {
		if len(bad) > 0 && bad[0].Index == i {
			fault := bad[0].Code + ": " + bad[0].Reason
			o.values, o.kept, o.whole, bad = append(o.values, fault), append(o.kept, fault), append(o.whole, fault), bad[1:]
			continue
		}
		var values, kept []string
		o.whole = append(o.whole, string(must(batch.Rows.AppendJSON(nil, row))))
		for field, path := range req.Keep {
			values = append(values, show(columnOf(batch.Columns, path), row))
			kept = append(kept, string(must(batch.Rows.AppendKept(nil, row, field))))
		}
		o.values, o.kept = append(o.values, strings.Join(values, " ")), append(o.kept, strings.Join(kept, " "))
		row++
	}
}

func decode(t testing.TB, f *Format, paths string, messages ...[]byte) (out outcome) {
	req := request(paths)
	out.add(must(must(f.NewDecoder(req)).Decode(t.Context(), &codecs.Chunk{Messages: messages})), req)
	return out
}

func read(t testing.TB, f *Format, paths string, file []byte, batchSize int) (out outcome) {
	req := request(paths)
	decoder := must(f.NewDecoder(req))
	reader := must(f.Open(t.Context(), codecs.File{Stream: bytes.NewReader(file)}, codecs.ReadOptions{BatchSize: batchSize}))
	defer reader.Close()
	for {
		chunk, err := reader.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return out
		}
		out.add(must(decoder.Decode(t.Context(), must(chunk, err))), req)
		chunk.Release()
	}
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if g, w := strings.Join(got, "\n"), strings.Join(want, "\n"); g != w {
		t.Errorf("got\n%s\nwant\n%s", g, w)
	}
}
