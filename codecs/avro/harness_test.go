package avro_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/avro"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

const marker = "0123456789abcdef"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func long(n int64) string      { return string(binary.AppendVarint(nil, n)) }
func sized(data string) string { return long(int64(len(data))) + data }

func header(schema, codec string) string {
	return "Obj\x01" + long(2) + sized("avro.schema") + sized(schema) + sized("avro.codec") + sized(codec) + long(0) + marker
}

func block(count int64, data string) string { return long(count) + sized(data) + marker }

// recordOf returns the schema of a record whose one field is v.
func recordOf(fieldType string) string {
	return `{"type":"record","name":"R","fields":[{"name":"v","type":` + fieldType + `}]}`
}

func formatOf(schema string) *avro.Format {
	if schema == "" {
		return must(avro.NewFormat(avro.Options{}))
	}
	return must(avro.NewFormat(avro.Options{Schema: []byte(schema)}))
}

// request views and keeps the paths. A list's elements are viewed as themselves.
func request(paths ...string) codecs.Request {
	var views []arrow.Field
	for _, path := range paths {
		views = append(views, arrow.Field{Name: path, Type: arrow.ListOf(arrow.StructOf(arrow.Field{Type: arrow.Null}))})
	}
	return codecs.Request{Views: arrow.NewSchema(views, nil), Keep: paths}
}

// result holds each row as JSON: the record, its columns and its kept values.
type result struct {
	records, columns, kept []string
	bad                    []codecs.BadRecord
	skipped, largest       int
	err                    error
}

func (r *result) add(b *codecs.Batch, req codecs.Request) {
	before := len(r.records) + len(r.bad)
	for _, bad := range b.Bad {
		bad.Index, bad.Bytes = before+bad.Index, bytes.Clone(bad.Bytes)
		r.bad = append(r.bad, bad)
	}
	r.skipped, r.largest = r.skipped+b.Skipped, max(r.largest, b.Records())
	for row := range int(b.Columns.NumRows()) {
		var columns, kept []string
		for i := range req.Keep {
			columns = append(columns, string(must(columnar.AppendJSON(nil, b.Columns.Column(i), row))))
			kept = append(kept, string(must(b.Rows.AppendKept(nil, row, i))))
		}
		r.records = append(r.records, string(must(b.Rows.AppendJSON(nil, row))))
		r.columns, r.kept = append(r.columns, strings.Join(columns, ",")), append(r.kept, strings.Join(kept, ","))
	}
}

func decodeMessages(t testing.TB, f *avro.Format, req codecs.Request, messages ...string) (r result) {
	chunk := &codecs.Chunk{}
	for _, message := range messages {
		chunk.Messages = append(chunk.Messages, []byte(message))
	}
	b, err := must(f.NewDecoder(req)).Decode(t.Context(), chunk)
	r.err = err
	if err == nil {
		r.add(b, req)
	}
	return r
}

func decodeFile(t testing.TB, f *avro.Format, req codecs.Request, in io.Reader, batchSize int) (r result) {
	reader := must(f.Open(t.Context(), codecs.File{Stream: in}, codecs.ReadOptions{BatchSize: batchSize}))
	decoder := must(f.NewDecoder(req))
	for {
		chunk, err := reader.Next(t.Context())
		if err != nil {
			if !errors.Is(err, io.EOF) {
				r.err = err
			}
			return r
		}
		b, err := decoder.Decode(t.Context(), chunk)
		r.err = err
		if err != nil {
			return r
		}
		r.add(b, req)
		chunk.Release()
	}
}

// faults joins all that went wrong.
func (r result) faults() (text string) {
	for _, bad := range r.bad {
		text += bad.Code + ": " + bad.Reason + "\n"
	}
	if r.err != nil {
		text += r.err.Error()
	}
	return text
}

// expect checks the records, and that the faults hold some text or there are none.
func (r result) expect(t testing.TB, fault string, records ...string) {
	t.Helper()
	if !slices.Equal(r.records, records) {
		t.Errorf("got records %.300q, want %.300q", r.records, records)
	}
	if got := r.faults(); !strings.Contains(got, fault) || fault == "" && got != "" {
		t.Errorf("got faults %q, want %q", got, fault)
	}
}
