package parquet_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/parquet"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fixture(name string) []byte { return must(os.ReadFile("testdata/" + name)) }

func lines(text []byte) []string {
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func inMemory(data []byte) codecs.File {
	return codecs.File{Stream: bytes.NewReader(data), Random: bytes.NewReader(data), Size: int64(len(data))}
}

func keep(paths ...string) codecs.Request { return codecs.Request{Keep: paths} }

// each decodes a file's chunks in order.
func each(file codecs.File, req codecs.Request, batchSize int, visit func(*codecs.Batch) error) error {
	ctx := context.Background()
	r, err := parquet.Format{}.Open(ctx, file, codecs.ReadOptions{BatchSize: batchSize})
	if err != nil {
		return err
	}
	defer r.Close()
	d := must(parquet.Format{}.NewDecoder(req))
	for {
		chunk, err := r.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		batch, err := d.Decode(ctx, chunk)
		if err == nil && batchSize > 0 && batch.Records() > batchSize {
			err = errors.New("a batch is too large")
		}
		if err == nil {
			err = visit(batch)
		}
		chunk.Release()
		if err != nil {
			return err
		}
	}
}

func appendRecords(rows []string, b *codecs.Batch) ([]string, error) {
	for row := range int(b.Columns.NumRows()) {
		text, err := b.Rows.AppendJSON(nil, row)
		if err != nil {
			return rows, err
		}
		rows = append(rows, string(text))
	}
	return rows, nil
}

func records(file codecs.File, batchSize int) (rows []string, err error) {
	err = each(file, codecs.Request{}, batchSize, func(b *codecs.Batch) (err error) {
		rows, err = appendRecords(rows, b)
		return err
	})
	return rows, err
}

// exact is a JSON number in one spelling.
type exact string

func parse(text string) any {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	var v any
	if err := d.Decode(&v); err != nil {
		panic(err)
	}
	return normalize(v)
}

func normalize(v any) any {
	switch v := v.(type) {
	case json.Number:
		r, _ := new(big.Rat).SetString(string(v))
		return exact(r.RatString())
	case []any:
		for i := range v {
			v[i] = normalize(v[i])
		}
	case map[string]any:
		for k := range v {
			v[k] = normalize(v[k])
		}
	}
	return v
}

func checkRows(t *testing.T, got, want []string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d rows, want %d", len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] && !reflect.DeepEqual(parse(got[i]), parse(want[i])) {
			t.Fatalf("row %d:\n got %s\nwant %s", i, got[i], want[i])
		}
	}
}

func checkError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %v does not say %q", err, part)
		}
	}
}
