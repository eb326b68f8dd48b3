package json_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func views(paths ...string) []arrow.Field {
	fields := make([]arrow.Field, len(paths))
	for i, path := range paths {
		fields[i] = arrow.Field{Name: path, Type: arrow.Null}
	}
	return fields
}

func listView(path string, elements ...arrow.Field) arrow.Field {
	return arrow.Field{Name: path, Type: arrow.ListOf(arrow.StructOf(elements...))}
}

func newDecoder(fields []arrow.Field, keep ...string) codecs.Decoder {
	return must(json.Format{Records: json.Whole}.NewDecoder(codecs.Request{Views: arrow.NewSchema(fields, nil), Keep: keep}))
}

func decodeMessages(t testing.TB, d codecs.Decoder, messages ...string) *codecs.Batch {
	var chunk codecs.Chunk
	for _, m := range messages {
		chunk.Messages = append(chunk.Messages, []byte(m))
	}
	return must(d.Decode(t.Context(), &chunk))
}

// cell returns a value as plain Go: a struct is a map, and a list a slice.
func cell(a arrow.Array, row int) any {
	switch a := a.(type) {
	case *array.SparseUnion:
		return cell(a.Field(a.ChildID(row)), row)
	case *array.Null:
		return nil
	}
	if a.IsNull(row) {
		return nil
	}
	switch a := a.(type) {
	case *array.List:
		list := []any{}
		for i, end := a.ValueOffsets(row); i < end; i++ {
			list = append(list, cell(a.ListValues(), int(i)))
		}
		return list
	case *array.Struct:
		object := map[string]any{}
		for i, field := range a.DataType().(*arrow.StructType).Fields() {
			object[field.Name] = cell(a.Field(i), row)
		}
		return object
	case *array.Float64:
		return a.Value(row)
	case *array.String:
		return strings.Clone(a.Value(row))
	}
	return a.GetOneForMarshal(row)
}

// outcome is what became of one record. Good ones have no reason.
type outcome struct {
	raw, code, reason string
	line, offset      int64
	truncated         bool
}

type result struct {
	records []outcome
	skipped int
}

func (r *result) add(b *codecs.Batch) {
	r.skipped += b.Skipped
	bad, row := b.Bad, 0
	for i := range b.Records() {
		if len(bad) > 0 && bad[0].Index == i {
			x := bad[0]
			r.records = append(r.records, outcome{string(x.Bytes), x.Code, x.Reason, x.Place.Line, x.Place.Offset, x.Truncated})
			bad = bad[1:]
			continue
		}
		place := b.Rows.Place(row)
		r.records = append(r.records, outcome{raw: string(b.Rows.Raw(row)), line: place.Line, offset: place.Offset})
		row++
	}
}

// brief lists the records' bytes, with "!" before each bad one.
func (r result) brief() []string {
	var list []string
	for _, o := range r.records {
		if o.reason != "" {
			o.raw = "!" + o.raw
		}
		list = append(list, o.raw)
	}
	return list
}

var fileDecoder = newDecoder(append(views("a", "n.b"), listView("l", views("", "b")...)), "a")

func readFile(t testing.TB, stream io.Reader, opts codecs.ReadOptions) (res result, size int, err error) {
	r := must(json.Format{}.Open(t.Context(), codecs.File{Stream: stream}, opts))
	defer r.Close()
	for {
		chunk, err := r.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return res, size, nil
		} else if err != nil {
			return res, size, err
		}
		res.add(must(fileDecoder.Decode(t.Context(), chunk)))
		size += chunk.Bytes
		chunk.Release()
	}
}

func read(t testing.TB, input string) result {
	t.Helper()
	res, _, err := readFile(t, strings.NewReader(input), codecs.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return res
}

// dribble gives at most size bytes a read.
type dribble struct {
	io.Reader
	size int
}

func (d dribble) Read(p []byte) (int, error) { return d.Reader.Read(p[:min(len(p), d.size)]) }

// generator writes random valid JSON.
type generator struct {
	*rand.Rand
	// spaced puts random white space between tokens.
	spaced bool
}

func newGenerator(seed uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, 0))} }

func (g *generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g *generator) space() string {
	if !g.spaced {
		return ""
	}
	return g.pick("", "", " ", "\t ")
}

func (g *generator) digits(n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = byte('0' + g.IntN(10))
	}
	return string(text)
}

func (g *generator) number() string {
	text := g.pick("", "-") + g.pick("0", fmt.Sprint(1+g.IntN(9))+g.digits(g.IntN(1+g.IntN(22))),
		g.pick("9007199254740993", "9223372036854775807", "9223372036854775808", "9223372036854775809", "18446744073709551615", "18446744073709551616"))
	if g.IntN(2) == 0 {
		text += "." + g.digits(1+g.IntN(1+g.IntN(20)))
	}
	if g.IntN(6) == 0 {
		text += g.pick("e", "E", "e+", "e-") + g.digits(1+g.IntN(3))
	}
	return text
}

func (g *generator) text() string {
	text := `"`
	for range g.IntN(4) {
		text += g.pick("x", "plain text, and more", " !#", "{[:,]}", "é😀", `\"`, `\\`, `\n\/\b\f\r\t`, `\u00e9`, `\u0000`,
			`\ud83d\uDE00`, `\ud83d`, `\ude00`, "\xff", "\xe2\x82", "\xdc\xa2\x7f")
	}
	return text + `"`
}

const longKey = "a_key_that_is_longer_than_three_words"

func (g *generator) object(depth int) string {
	var members []string
	for range g.IntN(6) {
		key := g.pick("a", "b", "n", "l", "n.b", "n.n", `\u0061`, "", "é", "\xff", longKey, longKey+"2", "a_key_that_is_lo", "thirteen_long", "fourteen_long_")
		members = append(members, g.space()+`"`+key+`"`+g.space()+":"+g.space()+g.value(depth)+g.space())
	}
	return "{" + strings.Join(members, ",") + g.space() + "}"
}

func (g *generator) value(depth int) string {
	switch kind := g.IntN(8); {
	case kind < 2 && depth > 0:
		return g.object(depth - 1)
	case kind == 2 && depth > 0:
		var elements []string
		for range g.IntN(4) {
			elements = append(elements, g.space()+g.value(depth-1)+g.space())
		}
		return "[" + strings.Join(elements, ",") + g.space() + "]"
	case kind < 5:
		return g.number()
	case kind < 7:
		return g.text()
	}
	return g.pick("true", "false", "null")
}

// damage cuts the text short, or drops, adds or changes a byte.
func (g *generator) damage(text, alphabet string) string {
	i, c := g.IntN(len(text)), alphabet[g.IntN(len(alphabet)):][:1]
	return text[:i] + g.pick("", text[i+1:], c+text[i:], c+text[i+1:])
}

func (g *generator) records(n, depth int) [][]byte {
	records := make([][]byte, n)
	for i := range records {
		records[i] = []byte(g.object(depth))
	}
	return records
}

func join(records [][]byte, separator string) string {
	return string(bytes.Join(records, []byte(separator)))
}
