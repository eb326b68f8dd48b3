package parquet_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/parquet"
)

// variants hold the rows of all.ndjson; see testdata/truth.py.
var variants = []string{"snappy", "checksums", "fallback", "delta", "split", "int96"}

func variant(name string) []byte { return fixture("all-" + name + ".parquet") }

func TestEveryTypeEncodingAndCodecAtAnyBatchSize(t *testing.T) {
	want := lines(fixture("all.ndjson"))
	var names []string
	for name := range parse(want[0]).(map[string]any) {
		names = append(names, name)
	}
	for _, name := range variants {
		for _, size := range []int{1, 2, 7, 9, 32, 0} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				checkRows(t, must(records(inMemory(variant(name)), size)), want)
				var got []string
				err := each(inMemory(variant(name)), keep(names...), size, func(b *codecs.Batch) error {
					for row := range b.Records() {
						var fields []string
						for i, name := range names {
							fields = append(fields, fmt.Sprintf("%q:%s", name, must(b.Rows.AppendKept(nil, row, i))))
						}
						got = append(got, "{"+strings.Join(fields, ",")+"}")
					}
					return nil
				})
				checkRows(t, must(got, err), want)
			})
		}
	}
}

func TestNullableDeltaColumnLongerThanABatch(t *testing.T) {
	want := make([]string, 12_000)
	for i := range want {
		want[i] = fmt.Sprintf(`{"n":%d}`, i*i)
		if i%7 == 3 {
			want[i] = `{"n":null}`
		}
	}
	for _, size := range []int{1, 127, 1024, 0} {
		checkRows(t, must(records(inMemory(fixture("squares.parquet")), size)), want)
	}
}

func TestProjection(t *testing.T) {
	view := func(name string, t arrow.DataType) arrow.Field { return arrow.Field{Name: name, Type: t} }
	number := arrow.PrimitiveTypes.Float64
	for want, v := range map[string]arrow.Field{
		`[{"outer":{"inner":{"x":0}}}]`:                  view("outer.inner.x", number),
		`[{"points":[{"s":0}]}]`:                         view("points", arrow.ListOf(arrow.StructOf(view("s", arrow.BinaryTypes.String)))),
		`[{"points":[{"x":0}]}]`:                         view("points", arrow.ListOf(arrow.StructOf())),
		`[{"tags":[{"key":0,"value":[{"x":0,"s":0}]}]}]`: view("tags.a", arrow.Null),
		`[{}]`: view("id.below", number),
	} {
		rows := 0
		err := each(inMemory(variant("snappy")), codecs.Request{Views: arrow.NewSchema([]arrow.Field{v}, nil)}, 0, func(b *codecs.Batch) error {
			if got := shape(arrow.ListOf(arrow.StructOf(b.Columns.Schema().Fields()...))); got != want {
				t.Errorf("%s loads %s, want %s", v, got, want)
			}
			rows += b.Records()
			return nil
		})
		if err != nil || rows != 50 {
			t.Errorf("%s: %d rows, %v", v, rows, err)
		}
	}
}

func shape(t arrow.DataType) string {
	switch t := t.(type) {
	case arrow.ListLikeType:
		return "[" + shape(t.Elem()) + "]"
	case *arrow.StructType:
		var fields []string
		for _, f := range t.Fields() {
			fields = append(fields, fmt.Sprintf("%q:%s", f.Name, shape(f.Type)))
		}
		return "{" + strings.Join(fields, ",") + "}"
	}
	return "0"
}

func TestStoredColumnsHaveTheSchemasTypes(t *testing.T) {
	var got []string
	req := codecs.Request{Keep: []string{"text", "tags"}, KeepAll: true}
	err := each(inMemory(variant("fallback")), req, 5, func(b *codecs.Batch) error {
		schema, stored := b.Rows.(codecs.TypedRows).Schema(0), must(b.Rows.(codecs.StoredRows).Stored())
		if !stored.Schema().Equal(schema) {
			t.Fatalf("stored as %s, described as %s", stored.Schema(), schema)
		}
		for name, want := range map[string]string{
			"took": "duration[s]", "at_ns": "timestamp[ns, tz=Europe/Paris]", "at_us": "timestamp[us]",
			"uuid": "utf8", "u8": "uint8", "d9": "decimal(9, 2)", "text": "utf8",
		} {
			if got := schema.Field(schema.FieldIndices(name)[0]).Type.String(); got != want {
				t.Errorf("%s is %s, want %s", name, got, want)
			}
		}
		for row := range b.Records() {
			got = append(got, string(must(columnar.AppendJSON(nil, array.RecordToStructArray(stored), row))))
		}
		return nil
	})
	checkRows(t, must(got, err), lines(fixture("all.ndjson")))
}

// Workers take chunks in any order, and ask for whole rows of only some, so that
// cursors run ahead for others and skip what is released.
func TestChunksDecodeIndependently(t *testing.T) {
	want := lines(fixture("all.ndjson"))
	for seed := range uint64(36) {
		random, name := rand.New(rand.NewPCG(seed, 0)), variants[int(seed)%len(variants)]
		r := must(parquet.Format{}.Open(t.Context(), inMemory(variant(name)), codecs.ReadOptions{BatchSize: 1 + random.IntN(9)}))
		var chunks []*codecs.Chunk
		size := 0
		for chunk, err := r.Next(t.Context()); err == nil; chunk, err = r.Next(t.Context()) {
			chunks, size = append(chunks, chunk), size+chunk.Bytes
		}
		r.Close()
		if size != len(variant(name)) {
			t.Errorf("chunks stand for %d of %d bytes", size, len(variant(name)))
		}
		if seed%4 == 0 {
			random.Shuffle(len(chunks), reflect.Swapper(chunks))
		}
		queue := make(chan *codecs.Chunk, len(chunks))
		for _, chunk := range chunks {
			queue <- chunk
		}
		close(queue)
		var workers sync.WaitGroup
		for range 1 + seed%5 {
			workers.Go(func() {
				d := must(parquet.Format{}.NewDecoder(keep("id", "points")))
				for chunk := range queue {
					b := must(d.Decode(t.Context(), chunk))
					for row := range b.Records() {
						id := int(b.Columns.Column(1).(*array.Int32).Value(row))
						if id%17 != int(seed%17) {
							continue
						}
						if got := string(must(b.Rows.AppendJSON(nil, row))); !reflect.DeepEqual(parse(got), parse(want[id])) {
							t.Errorf("seed %d, row %d: %s", seed, id, got)
						}
					}
					chunk.Release()
				}
			})
		}
		workers.Wait()
	}
}

func TestStreamIsSpooled(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	checkRows(t, must(records(codecs.File{Stream: bytes.NewReader(variant("snappy"))}, 7)), lines(fixture("all.ndjson")))
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (parquet.Format{}).Open(ctx, codecs.File{Stream: bytes.NewReader(variant("snappy"))}, codecs.ReadOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling: %v", err)
	}
}

func TestMessages(t *testing.T) {
	want, cut := lines(fixture("all.ndjson")), variant("delta")[:900]
	d := must(parquet.Format{}.NewDecoder(keep("text", "tags")))
	for range 2 {
		b := must(d.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{variant("snappy"), nil, cut, variant("delta")}}))
		checkRows(t, must(appendRecords(nil, b)), slices.Concat(want, want))
		if len(b.Bad) != 1 || b.Skipped != 1 || b.Rows.Place(49).Message != 0 || b.Rows.Place(50).Message != 3 {
			t.Fatalf("%d bad, %d skipped, row 50 at %v", len(b.Bad), b.Skipped, b.Rows.Place(50))
		}
		if bad := b.Bad[0]; bad.Index != 50 || bad.Place.Message != 2 || bad.Code != "MALFORMED_PARQUET" || !bytes.Equal(bad.Bytes, cut) {
			t.Errorf("bad record: %+v", bad)
		}
		for row := range 100 {
			got := parse(string(must(columnar.AppendJSON(nil, b.Columns.Column(1), row))))
			if !reflect.DeepEqual(got, parse(want[row%50]).(map[string]any)["tags"]) {
				t.Fatalf("row %d has the tags %v", row, got)
			}
		}
	}
}

func TestSniff(t *testing.T) {
	for head, want := range map[string]bool{string(variant("delta")[:16]): true, "PARE\x20\x00\x00\x00": true, "PAR1,PAR2\n": false, "PARENT,ID\n": false, "": false} {
		if parquet.Sniff([]byte(head)) != want {
			t.Errorf("Sniff(%q) is not %v", head, want)
		}
	}
}

type countingReader struct {
	io.ReaderAt
	reads, bytes, largest int
}

func (c *countingReader) ReadAt(b []byte, pos int64) (int, error) {
	c.reads, c.bytes, c.largest = c.reads+1, c.bytes+len(b), max(c.largest, len(b))
	return c.ReaderAt.ReadAt(b, pos)
}

func TestReadsAreFewAndBounded(t *testing.T) {
	const perPage = 100_000
	for _, c := range []struct {
		pages, reads int
		keep         []string
	}{{2, 3, []string{"a"}}, {2, 3, []string{"a", "b", "c"}}, {25, 5, []string{"b"}}} {
		var columns []stored
		for _, name := range []string{"a", "b", "c"} {
			pages := bytes.Repeat(dataPage(perPage, plain, make([]byte, 8*perPage)), c.pages)
			columns = append(columns, stored{schema: []fields{primitive(name, required, int64Type)}, values: perPage * c.pages, pages: pages})
		}
		data := build(perPage*c.pages, columns...)
		source := &countingReader{ReaderAt: bytes.NewReader(data)}
		err := each(codecs.File{Random: source, Size: int64(len(data))}, keep(c.keep...), 0, func(*codecs.Batch) error { return nil })
		if needed := len(data) / 3 * len(c.keep); err != nil || source.reads > c.reads || source.bytes > needed+1<<20 || source.largest > 8<<20 {
			t.Errorf("%v of %d bytes: %d reads of %d bytes, at most %d; %v", c.keep, len(data), source.reads, source.bytes, source.largest, err)
		}
	}
}

// BenchmarkDecode reads the file $SLUICE_PARQUET, or a small one: the columns that
// $SLUICE_PARQUET_KEEP lists, or else every one.
func BenchmarkDecode(b *testing.B) {
	path, req := os.Getenv("SLUICE_PARQUET"), keep(strings.Fields(os.Getenv("SLUICE_PARQUET_KEEP"))...)
	if path == "" {
		path = "testdata/squares.parquet"
	}
	f := must(os.Open(path))
	defer f.Close()
	file := codecs.File{Random: f, Size: must(f.Stat()).Size()}
	b.SetBytes(file.Size)
	b.ReportAllocs()
	for b.Loop() {
		must(0, each(file, req, 0, func(batch *codecs.Batch) (err error) {
			if len(req.Keep) == 0 {
				_, err = batch.Rows.(codecs.StoredRows).Stored()
			}
			return err
		}))
	}
}
