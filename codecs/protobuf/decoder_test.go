package protobuf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice-rules/sluice/codecs"
)

const defaults = `{"id":"","amount":0,"age":null,"tags":[]}`

func readOptions(size int, live bool) codecs.ReadOptions {
	return codecs.ReadOptions{BatchSize: size, Live: live}
}

func TestDefaultsAndBadRecords(t *testing.T) {
	f := formatOf("small.proto", false)
	good := encode(f, `id: "a" amount: 0 age: 0`)
	batch := decode(t, f, request("id", "amount", "age"), good, good[:2], nil, []byte{}, []byte("\x10\x01"), []byte("\x00\x00\x00\x00\x01\x00"), []byte("\x0a\x01\xff"))
	expect(t, listing(batch), `{"id":"a","amount":0,"age":0,"tags":[]}`, "bad: not a valid t.M: at byte 0 of the record, a field is cut off",
		defaults, "t.M.amount has wire type 0, not 1", "framing confluent", `"amount":0`)
	expect(t, []string{cellJSON(batch, 1, 1), cellJSON(batch, 2, 1), cellJSON(batch, 0, 2)}, "0", "null", `"/w=="`)
	if bad := batch.Bad[1]; batch.Skipped != 1 || bad.Place.Message != 4 || bad.Code != "MALFORMED_PROTOBUF" || batch.Rows.Place(1).Message != 3 {
		t.Errorf("skipped %d; bad record %+v; row 1 at %+v", batch.Skipped, bad, batch.Rows.Place(1))
	}
	expect(t, must(readFile(t, f, bytes.NewReader(nil), codecs.ReadOptions{})), defaults)
}

func TestInvalidTextIsBytes(t *testing.T) {
	f := formatOf("small.proto", false)
	for size := 1; size < 20; size++ {
		for at := range size {
			id := bytes.Repeat([]byte{'a'}, size)
			id[at] = 0xff
			message := append(protowire.AppendBytes([]byte{0x0a}, id), encode(f, `tags: "some more bytes"`)...)
			if got := decode(t, f, request("id"), message).Columns.Column(0).DataType().Name(); got != "binary" {
				t.Errorf("%q is %s", id, got)
			}
		}
	}
}

func TestAVariantThatExpandsPastTheAllowanceIsRefused(t *testing.T) {
	f := formatOf("known.proto", false)
	// This is an array of 40 objects, which all use one key of 250 bytes.
	value := `\x03\x28`
	for i := range 41 {
		value += fmt.Sprintf(`\x%02x`, 6*i)
	}
	value += strings.Repeat(`\x02\x01\x00\x00\x01\x00`, 40)
	message := encode(f, `v { metadata: "\x01\x01\x00\xfa`+strings.Repeat("k", 250)+`" value: "`+value+`" }`)
	for limit, want := range map[int]error{15_000: codecs.ErrTooLarge, 200_000: nil} {
		allowance := codecs.Allowance{Limit: limit}
		_, err := allowance.Decode(t.Context(), must(f.NewDecoder(request("v"))), &codecs.Chunk{Messages: [][]byte{message}})
		if !errors.Is(err, want) {
			t.Errorf("within %d bytes: %v, want %v", limit, err, want)
		}
	}
}

func TestWellKnownTypes(t *testing.T) {
	f := formatOf("known.proto", false)
	const extra = `extra { fields { key: "a" value { struct_value { fields { key: "b" value { number_value: 1.5 } } } } } fields { key: "n" value { null_value: NULL_VALUE } } }`
	// This is {"a":[1,"x"]}.
	const variant = `v { metadata: "\x01\x01\x00\x01a" value: "\x02\x01\x00\x00\x09\x03\x02\x00\x02\x04\x0c\x01\x05x" }`
	for _, c := range []struct{ message, path, column, kept string }{
		{variant, "v", "{}", `{"a":[1,"x"]}`},
		{variant, "v.a[]", `[{"":1},{"":"x"}]`, `[1,"x"]`},
		{variant, "v.value", "null", "null"},
		{`v { metadata: "\x01\x00\x00" value: "\x0c\x07" }`, "v", "7", "7"},
		{`v { value: "damaged" }`, "v.a", "{}", "null"},
		{`ts { seconds: -1 nanos: 999999 }`, "ts", `"1969-12-31T23:59:59Z"`, `"1969-12-31T23:59:59.000999999Z"`},
		{`ts { seconds: 7 }`, "ts.seconds", "7", "7"},
		{`ts { seconds: 9000000000000000000 }`, "ts", "{}", `{"seconds":9000000000000000000,"nanos":0}`},
		{``, "ts", "null", "null"},
		{``, "ts.seconds", "null", "null"},
		{`took { seconds: -1 nanos: -500000 }`, "took", "-1000.5", "-1000500000"},
		{`took { seconds: 315576000000 }`, "took", "315576000000000", "315576000000000000000"},
		{`big { value: 18446744073709551615 }`, "big", "18446744073709551615", "18446744073709551615"},
		{`big {}`, "big", "0", "0"},
		{`big { value: 3 }`, "big.value", "3", "3"},
		{`notes { value: "x" } notes {}`, "notes[,value]", `[{"":"x","value":"x"},{"":"","value":""}]`, `["x",""]`},
		{extra, "extra", "{}", `{"a":{"b":1.5},"n":null}`},
		{extra, "extra.a.b", "1.5", "1.5"},
		{extra, "extra.n", "null", "null"},
		{`any { list_value { values { bool_value: false } values {} } }`, "any[]", `[{"":false},{"":null}]`, "[false,null]"},
		{`day { year: 2024 month: 2 day: 29 }`, "day", `"2024-02-29"`, `"2024-02-29"`},
		{`when { year: 2024 month: 11 day: 3 hours: 1 }`, "when", `"2024-11-03T01:00:00"`, `"2024-11-03T01:00:00"`},
		{`when { year: 2024 month: 11 day: 3 hours: 1 utc_offset { seconds: -3600 } }`, "when", `"2024-11-03T02:00:00Z"`, `"2024-11-03T02:00:00Z"`},
		{`when { year: 2024 month: 11 day: 3 hours: 1 time_zone { id: "America/New_York" } }`, "when", `"2024-11-03T05:00:00Z"`, `"2024-11-03T05:00:00Z"`},
		{`when { year: 2024 month: 11 day: 3 hours: 2 time_zone { id: "America/New_York" } }`, "when", `"2024-11-03T07:00:00Z"`, `"2024-11-03T07:00:00Z"`},
		{`when { year: 2024 month: 3 day: 10 hours: 2 time_zone { id: "America/New_York" } }`, "when", `"2024-03-10T07:00:00Z"`, `"2024-03-10T07:00:00Z"`},
		{`when { year: 1 month: 1 day: 1 time_zone { id: "Local" } }`, "when", "{}",
			`{"year":1,"month":1,"day":1,"hours":0,"minutes":0,"seconds":0,"nanos":0,"utc_offset":null,"time_zone":{"id":"Local","version":""}}`},
		{`day { year: 2023 month: 2 day: 29 }`, "day", "{}", `{"year":2023,"month":2,"day":29}`},
		{`at { hours: 1 nanos: 4000000 }`, "at", "3600004", `"01:00:00.004"`},
		{`price { value: "\x07\xcf" scale: 2 }`, "price", "19.99", "19.99"},
		{`price { value: "\xfb" scale: 3 }`, "price", "-0.005", "-0.005"},
		{`price { value: "\x05" scale: -2 }`, "price", "500", "500"},
		{`price { value: "\x01\x40\x00\x00\x00\x00\x00\x0a" scale: 1 }`, "price", "9007199254740993", "9007199254740993.0"},
		{`price { value: "\xff\0\0\0\0\0\0\0\0" }`, "price", "-18446744073709552000", "-18446744073709551616"},
		{`price { scale: 2000000000 }`, "price", "{}", `{"value":"","precision":0,"scale":2000000000}`},
	} {
		batch := decode(t, f, request(c.path), encode(f, c.message))
		if column, kept := cellJSON(batch, 0, 0), string(must(batch.Rows.AppendKept(nil, 0, 0))); column != c.column || kept != c.kept {
			t.Errorf("%s of %s: got %s, kept as %s; want %s, %s", c.path, c.message, column, kept, c.column, c.kept)
		}
	}
	root := must(NewFormat(Options{Descriptor: "known.proto", ReadFile: readFrom(sources), Message: "google.protobuf.Struct"}))
	batch := decode(t, root, request("a"), encode(root, `fields { key: "a" value { string_value: "x" } }`))
	expect(t, append(listing(batch), cellJSON(batch, 0, 0)), `{"a":"x"}`, `"x"`)
}

func TestSchema(t *testing.T) {
	for file, want := range map[string][]string{
		"three.proto": {"u64: type=uint64", "color: type=utf8", "child: type=null", "ints: type=list<item: int32", "numbered: type=map<int32, utf8"},
		"known.proto": {"ts: type=timestamp[ns, tz=UTC]", "big: type=uint64", "extra: type=null", "day: type=date32"},
	} {
		got := decode(t, formatOf(file, false), codecs.Request{}, []byte{}).Rows.(codecs.TypedRows).Schema(0).String()
		expect(t, slices.Repeat([]string{got}, len(want)), want...)
	}
}

func TestLimits(t *testing.T) {
	child := protowire.AppendTag(nil, 35, protowire.BytesType)
	expect(t, listing(decode(t, formatOf("three.proto", false), codecs.Request{},
		bytes.Repeat([]byte("\xfb\x07"), codecs.MaxDepth+1), bytes.Repeat(append(child, 0), 200_000), make([]byte, codecs.MaxRecordBytes+1))),
		"nested deeper than the limit", "fields and elements", "longer than the limit of 64 MiB")
}

func TestDelimitedFiles(t *testing.T) {
	f := formatOf("small.proto", true)
	var (
		messages [][]byte
		want     []string
	)
	for i, size := range []int{3, 0, 200, 700_000, 5, 3 * bufferBytes, 1, 400_000, 400_000, 400_000, 9} {
		id := strings.Repeat(string(rune('a'+i)), size)
		messages = append(messages, protowire.AppendString([]byte{0x0a}, id), nil)
		want = append(want, strings.Replace(defaults, `""`, `"`+id+`"`, 1), defaults)
	}
	file := delimited(messages...)
	for _, opts := range []codecs.ReadOptions{{}, readOptions(1, false), readOptions(7, true)} {
		if got, err := readFile(t, f, iotest.HalfReader(bytes.NewReader(file)), opts); err != nil || !slices.Equal(got, want) {
			t.Errorf("%+v: %d records of %d, or other ones; %v", opts, len(got), len(want), err)
		}
	}

	one := encode(f, `id: "a" amount: 1`)
	file = delimited(one, one[:5], one)
	got, err := readFile(t, f, iotest.OneByteReader(bytes.NewReader(append(file, 9, 1))), readOptions(0, true))
	expect(t, got, `"amount":1`, "bad: not a valid t.M", `"amount":1`)
	expectError(t, err, fmt.Sprintf("at byte %d, the record is cut off", len(file)))

	got, err = readFile(t, f, bytes.NewReader(protowire.AppendVarint(delimited(one), 1<<40)), codecs.ReadOptions{})
	expect(t, got, `"amount":1`)
	expectError(t, err, "limit of 64 MiB")

	got, err = readFile(t, f, io.MultiReader(bytes.NewReader(file[:15]), iotest.ErrReader(errors.New("disk fault"))), codecs.ReadOptions{})
	expect(t, got, `"amount":1`)
	expectError(t, err, "disk fault")

	batch := decode(t, f, codecs.Request{}, nil, append(delimited(one, one), 9))
	expect(t, listing(batch), `"amount":1`, `"amount":1`, "bad: the record is cut off")
	if want := (codecs.Place{Message: 1, Offset: int64(len(one) + 1)}); batch.Rows.Place(1) != want {
		t.Errorf("the second record is at %+v, want %+v", batch.Rows.Place(1), want)
	}
}

func TestBareMessagesAreNotDelimited(t *testing.T) {
	const want = "expects each message to follow its length as a varint"
	f := formatOf("small.proto", true)
	bare := encode(f, `id: "abcdef" amount: 2 tags: "x"`)
	for _, count := range []int{1, 3, 100_000} {
		got, err := readFile(t, f, bytes.NewReader(bytes.Repeat(bare, count)), codecs.ReadOptions{})
		expect(t, got)
		expectError(t, err, want)
	}
	expect(t, listing(decode(t, f, codecs.Request{}, bare)), want)
}

// payments returns a decoder and a chunk of n typical events.
func payments(n int) (codecs.Decoder, *codecs.Chunk) {
	f := formatOf("three.proto", false)
	event := encode(f, `d: 134.66 i64: 1767225600261 s: "user3610@corp.example" color: RED word: "web" ints: [1, 2]
		child { s: "jewelry" d: 0.382 } named { key: "a" value { u64: 4 } }`)
	return must(f.NewDecoder(request("d", "i64", "s", "color", "word", "ints[]", "child.s", "child.d", "named.a.u64"))),
		&codecs.Chunk{Messages: slices.Repeat([][]byte{event}, n)}
}

func TestNoAllocationPerRow(t *testing.T) {
	decoder, chunk := payments(2000)
	if n := testing.AllocsPerRun(3, func() { must(decoder.Decode(t.Context(), chunk)) }); n > 300 {
		t.Errorf("%v allocations for 2,000 rows", n)
	}
}

func BenchmarkDecode(b *testing.B) {
	decoder, chunk := payments(4096)
	for b.Loop() {
		must(decoder.Decode(b.Context(), chunk))
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(chunk.Messages)), "ns/record")
}
