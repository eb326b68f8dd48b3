package text_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/text"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newDecoder() codecs.Decoder {
	views := arrow.NewSchema([]arrow.Field{{Name: "message", Type: arrow.BinaryTypes.String}}, nil)
	return must(text.Format{}.NewDecoder(codecs.Request{Views: views, Keep: []string{"message", "other"}}))
}

// list gives a batch's records in order, each after its line.
func list(b *codecs.Batch) (records []string) {
	for row := range int(b.Columns.NumRows()) {
		records = append(records, fmt.Sprint(b.Rows.Place(row).Line, " ", b.Columns.Column(0).ValueStr(row)))
	}
	for _, bad := range b.Bad {
		records = slices.Insert(records, bad.Index, fmt.Sprint(bad.Place.Line, " ", bad.Code))
	}
	return records
}

func read(t *testing.T, stream io.Reader, live bool) (records []string, size int) {
	d, r := newDecoder(), must(text.Format{}.Open(t.Context(), codecs.File{Stream: stream}, codecs.ReadOptions{BatchSize: 1, Live: live}))
	defer r.Close()
	for {
		chunk, err := r.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return records, size
		}
		records, size = append(records, list(must(d.Decode(t.Context(), must(chunk, err))))...), size+chunk.Bytes
		chunk.Release()
	}
}

var cases = map[string][]string{
	"":                            nil,
	"\ufeffa\r\n\r\n b \rc\n \nd": {"1 a", "3  b ", "4 c", "6 d"},
	"\xe9 \x80\na\x00\né\n":       {"1 MALFORMED_TEXT", "2 MALFORMED_TEXT", "3 é"},
	"\xff\xfea\x00\n\x00\xe9\x00": {"1 a", "2 é"},
}

func TestLines(t *testing.T) {
	for input, want := range cases {
		if got, size := read(t, strings.NewReader(input), false); !slices.Equal(got, want) || size != len(input) {
			t.Errorf("%q: got %q in %d bytes, want %q", input, got, size, want)
		}
	}
}

func TestDeclaredEncoding(t *testing.T) {
	chunk := &codecs.Chunk{Messages: [][]byte{[]byte("\xa3\xf3d\x9f\n")}}
	if b := must(newDecoder().Decode(t.Context(), chunk)); len(b.Bad) != 1 || !strings.Contains(b.Bad[0].Reason, "csv_encoding") {
		t.Errorf("undeclared, it gives %+v", b.Bad)
	}
	d := must(must(text.NewFormat("windows-1250")).NewDecoder(codecs.Request{}))
	if got := string(must(must(d.Decode(t.Context(), chunk)).Rows.AppendJSON(nil, 0))); got != `{"message":"Łódź"}` {
		t.Errorf("declared, it gives %s", got)
	}
}

func TestLongLineCostsOnlyItself(t *testing.T) {
	got, _ := read(t, strings.NewReader("a\n"+strings.Repeat("x", codecs.MaxRecordBytes+1<<20)+"\r\nb\n"), false)
	if want := []string{"1 a", "2 RECORD_TOO_LARGE", "3 b"}; !slices.Equal(got, want) {
		t.Errorf("got %.40q, want %q", got, want)
	}
}

func TestPrinting(t *testing.T) {
	b := must(newDecoder().Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{nil, []byte(`a"b`)}}))
	got := must(b.Rows.AppendKept(must(b.Rows.AppendKept(must(b.Rows.AppendJSON(nil, 0)), 0, 0)), 0, 1))
	if want := `{"message":"a\"b"}"a\"b"null`; string(got) != want || b.Skipped != 1 || b.Rows.Place(0).Message != 1 {
		t.Errorf("got %s, %d skipped, at %+v", got, b.Skipped, b.Rows.Place(0))
	}
}

func FuzzRead(f *testing.F) {
	for input := range cases {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		want := list(must(newDecoder().Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{[]byte(input)}})))
		if got, _ := read(t, iotest.OneByteReader(strings.NewReader(input)), true); !slices.Equal(got, want) || !utf8.ValidString(strings.Join(got, "")) {
			t.Fatalf("as a live file %q, as a message %q", got, want)
		}
	})
}
