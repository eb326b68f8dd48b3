package parquet_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice-rules/sluice/codecs"
)

// The files here are put together by hand, since today's writers do not make them.

// fields is a Thrift struct of ints, strings, structs and lists of structs.
type fields map[int]any

func (f fields) append(b []byte) []byte {
	for _, id := range slices.Sorted(maps.Keys(f)) {
		head := func(kind byte) []byte { return binary.AppendVarint(append(b, kind), int64(id)) }
		switch v := f[id].(type) {
		case int:
			b = binary.AppendVarint(head(6), int64(v))
		case string:
			b = append(binary.AppendUvarint(head(8), uint64(len(v))), v...)
		case fields:
			b = v.append(head(12))
		case []fields:
			b = binary.AppendUvarint(append(head(9), 0xfc), uint64(len(v)))
			for _, e := range v {
				b = e.append(b)
			}
		}
	}
	return append(b, 0)
}

func (f fields) with(more fields) fields {
	maps.Copy(f, more)
	return f
}

const (
	required, optional, repeated               = 0, 1, 2
	int32Type, int64Type, bytesType, fixedType = 1, 2, 6, 7
	plain, rle, bitPacked, dictionary          = 0, 3, 4, 8
)

func primitive(name string, repetition, physical int) fields {
	return fields{1: physical, 3: repetition, 4: name}
}

func group(name string, repetition int) fields { return fields{3: repetition, 4: name, 5: 1} }

// stored is a top-level field with one leaf.
type stored struct {
	schema        []fields
	values, codec int
	pages         []byte
}

func dataPage(values, encoding int, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(fields{1: 0, 2: len(body), 3: len(body), 5: fields{1: values, 2: encoding, 3: rle, 4: rle}}.append(nil), body...)
}

func levels(of ...byte) []byte {
	b := binary.LittleEndian.AppendUint32(nil, uint32(2*len(of)))
	for _, level := range of {
		b = append(b, 2, level)
	}
	return b
}

func ints(of ...int32) []byte { return must(binary.Append(nil, binary.LittleEndian, of)) }

func build(rows int, columns ...stored) []byte {
	data, schema := []byte("PAR1"), []fields{{4: "root", 5: len(columns)}}
	var chunks []fields
	for _, c := range columns {
		schema = append(schema, c.schema...)
		chunks = append(chunks, fields{3: fields{4: c.codec, 5: c.values, 7: len(c.pages), 9: len(data)}})
		data = append(data, c.pages...)
	}
	return seal(data, fields{2: schema, 4: []fields{{1: chunks, 3: rows}}}.append(nil))
}

func seal(data, footer []byte) []byte {
	return slices.Concat(data, footer, ints(int32(len(footer))), []byte("PAR1"))
}

func TestLegacyListShapes(t *testing.T) {
	list, x := group("l", required).with(fields{6: 3}), primitive("x", required, int32Type)
	const bare, wrapped = `{"l":[1,2,3]} {"l":[]}`, `{"l":[{"x":1},{"x":2},{"x":3}]} {"l":[]}`
	// The first row goes on in the second page.
	pages := append(dataPage(2, plain, levels(0, 1), levels(1, 1), ints(1, 2)), dataPage(2, plain, levels(1, 0), levels(1, 0), ints(3))...)
	for _, c := range []struct {
		want   string
		schema []fields
	}{
		{bare, []fields{primitive("l", repeated, int32Type)}},
		{bare, []fields{list, primitive("x", repeated, int32Type)}},
		{bare, []fields{list, group("bag", repeated), x}},
		{bare, []fields{group("l", required).with(fields{6: 1}), group("keys", repeated), x}},
		{wrapped, []fields{group("l", repeated), x}},
		{wrapped, []fields{list, group("array", repeated), x}},
		{wrapped, []fields{list, group("l_tuple", repeated), x}},
	} {
		for size := range 2 {
			checkRows(t, must(records(inMemory(build(2, stored{schema: c.schema, values: 4, pages: pages})), size)), strings.Fields(c.want))
		}
	}
}

func TestRareValues(t *testing.T) {
	packed := append(fields{1: 0, 2: 9, 3: 9, 5: fields{1: 3, 2: plain, 3: bitPacked, 4: bitPacked}}.append(nil), 0b10_01_00_00, 7, 0, 0, 0, 0, 0, 0, 0)
	data := build(3, stored{schema: []fields{group("g", optional), primitive("x", optional, int32Type)}, values: 3, pages: packed})
	checkRows(t, must(records(inMemory(data), 0)), []string{`{"g":{"x":7}}`, `{"g":{"x":null}}`, `{"g":null}`})

	one := func(e fields, value ...[]byte) stored {
		return stored{schema: []fields{e}, values: 1, pages: dataPage(1, plain, value...)}
	}
	data = build(1,
		one(primitive("enum", required, bytesType).with(fields{6: 4}), ints(2), []byte("ON")),
		one(primitive("interval", required, fixedType).with(fields{2: 12, 6: 21}), ints(1, 2, 3)),
		one(primitive("decimal", required, bytesType).with(fields{6: 5, 7: 1, 8: 4}), ints(2), []byte{0xff, 0x01}),
		one(primitive("unsigned", required, int32Type).with(fields{6: 13}), ints(-1)))
	checkRows(t, must(records(inMemory(data), 0)), []string{`{"enum":"ON","interval":{"months":1,"days":2,"nanoseconds":3000000},"decimal":-25.5,"unsigned":4294967295}`})
}

func TestRefusals(t *testing.T) {
	flat := func(rows, codec int, pages ...[]byte) []byte {
		return build(rows, stored{schema: []fields{primitive("x", required, int32Type)}, values: rows, codec: codec, pages: slices.Concat(pages...)})
	}
	lists := func(rows int, page []byte) []byte {
		return build(rows, stored{schema: []fields{primitive("x", repeated, int32Type)}, values: 2, pages: page})
	}
	claiming := func(size int, body []byte) []byte {
		return append(fields{1: 0, 2: size, 3: len(body), 5: fields{1: 1}}.append(nil), body...)
	}
	zeros := must(zstd.NewWriter(nil)).EncodeAll(make([]byte, 1<<20), nil)
	words := append(fields{1: 2, 2: 4, 3: 4, 7: fields{1: 1}}.append(nil), ints(5)...)
	flipped := variant("checksums")
	flipped[bytes.Index(flipped, []byte("shared start"))]++
	for want, data := range map[string][]byte{
		`row group 1: column "text": page at byte|checksum`: flipped,
		"too few":                       nil,
		"cut short":                     variant("snappy")[:5000],
		"joined end to end":             slices.Concat(variant("snappy"), variant("snappy")),
		"encrypted":                     []byte("PARE\x00\x00\x00\x00\x00\x00\x00\x00PARE"),
		"does not fit in a file":        []byte("PAR1\xff\xff\xff\x7fPAR1"),
		"footer: the data ends":         seal([]byte("PAR1"), []byte("\x29\xfc\xff\xff\xff\xff\x07")),
		"metadata nests more than":      seal([]byte("PAR1"), bytes.Repeat([]byte{0x1c}, 9999)),
		"schema nests more than":        build(0, stored{schema: slices.Repeat([]fields{group("g", optional)}, 999)}),
		"has 2 values for 3 rows":       lists(3, nil),
		"fewer rows":                    lists(2, dataPage(2, plain, levels(0, 1), levels(1, 1), ints(1, 2))),
		"more rows":                     lists(1, dataPage(2, plain, levels(0, 0), levels(1, 1), ints(1, 2))),
		"middle of a row":               lists(1, dataPage(2, plain, levels(1, 0), levels(1, 1), ints(1, 2))),
		"null or empty":                 lists(1, dataPage(2, plain, levels(0, 1), levels(0, 1), ints(1))),
		"ends too soon":                 flat(2, 0, dataPage(2, plain, ints(1))),
		"outside a dictionary":          flat(1, 0, words, dataPage(1, dictionary, []byte{1, 2, 1})),
		"the column has none":           flat(1, 0, dataPage(1, dictionary, []byte{1, 2, 0})),
		"cannot hold the 1000000000":    flat(1, 1, claiming(1e9, []byte{1, 2, 3})),
		"decompress to the 4 bytes":     flat(1, 6, claiming(4, zeros)),
		"more than 512 MiB":             flat(1, 4, claiming(1<<30, []byte{1, 2, 3})),
		"LZO":                           flat(1, 3, dataPage(1, plain, ints(1))),
		"runs past the end of its colu": flat(1, 0, dataPage(1, plain, ints(1, 2))[:30]),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := records(inMemory(data), 0)
			checkError(t, err, strings.Split(want, "|")...)
		})
	}
}

func TestRowsBeforeADamagedPageAndColumnsBesideItAreRead(t *testing.T) {
	data := build(3,
		stored{schema: []fields{primitive("a", required, int32Type)}, values: 3, pages: dataPage(3, plain, ints(1, 2, 3))},
		stored{schema: []fields{primitive("b", required, int32Type)}, values: 3, pages: append(dataPage(2, plain, ints(4, 5)), dataPage(1, 99, ints(6))...)})
	rows, err := records(inMemory(data), 1)
	checkRows(t, rows, []string{`{"a":1,"b":4}`, `{"a":2,"b":5}`})
	checkError(t, err, `column "b"`, "encoding 99")
	if err := each(inMemory(data), keep("a"), 1, func(*codecs.Batch) error { return nil }); err != nil {
		t.Error(err)
	}
}

type panicking struct{}

func (panicking) ReadAt([]byte, int64) (int, error) { panic("out of order") }

func TestPanicBecomesAnError(t *testing.T) {
	_, err := records(codecs.File{Random: panicking{}, Size: 100}, 0)
	checkError(t, err, "out of order")
}

func FuzzFile(f *testing.F) {
	for _, name := range variants {
		f.Add(variant(name), uint8(7))
	}
	x := []fields{group("g", repeated), primitive("x", optional, bytesType)}
	for encoding := range 10 {
		page := dataPage(2, encoding, levels(0, 1), levels(2, 1), []byte{0x80, 1, 4, 1, 0, 0x80, 1, 4, 1, 2, 'a'})
		f.Add(build(1, stored{schema: x, values: 2, pages: page}), uint8(0))
	}
	enough := errors.New("enough")
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		var rows []string
		err := each(inMemory(data), keep("text", "points", "g"), int(size)+1, func(b *codecs.Batch) (err error) {
			rows, err = appendRecords(rows, b)
			if len(rows) > 1000 {
				return enough
			}
			for row := 0; row < int(b.Columns.NumRows()) && err == nil; row++ {
				_, err = b.Rows.AppendKept(nil, row, row%3)
			}
			return err
		})
		if err == nil {
			checkRows(t, must(records(inMemory(data), 2000)), rows)
		} else if strings.Contains(err.Error(), "invalid Parquet data") {
			t.Fatalf("a check is missing: %v", err)
		}
	})
}

func int96(julianDay int32) []byte { return ints(0, 0, julianDay) }

const int96Type, epochDay = 3, 2_440_588

func TestValueOutOfRangeCostsItsRow(t *testing.T) {
	good, far := int96(epochDay), int96(-105_862_232)
	data := build(5,
		stored{schema: []fields{primitive("n", required, int32Type)}, values: 5, pages: dataPage(5, plain, ints(0, 1, 2, 3, 4))},
		stored{schema: []fields{primitive("at", optional, int96Type)}, values: 5, pages: dataPage(5, plain, levels(0, 1, 1, 1, 1), far, good, good, good)},
		stored{schema: []fields{primitive("all", repeated, int96Type)}, values: 7,
			pages: dataPage(7, plain, levels(0, 0, 0, 0, 1, 1, 0), levels(0, 1, 0, 1, 1, 1, 1), far, good, far, far, good)})
	const midnight = `"1970-01-01T00:00:00"`
	rows := []string{`{"n":0,"at":null,"all":[]}`, `bad "at" {"n":1,"at":null,"all":[null]}`, `{"n":2,"at":` + midnight + `,"all":[]}`,
		`bad "all" {"n":3,"at":` + midnight + `,"all":[` + midnight + `,null,null]}`, `{"n":4,"at":` + midnight + `,"all":[` + midnight + `]}`}
	for _, req := range []codecs.Request{keep("n", "at", "all"), {Keep: []string{"n"}, KeepAll: true}} {
		for size := range 4 {
			var got []string
			err := each(inMemory(data), req, size, func(b *codecs.Batch) error {
				for i, row, bad := 0, 0, b.Bad; i < b.Records(); i++ {
					if len(bad) > 0 && bad[0].Index == i {
						checkError(t, errors.New(bad[0].Reason), "INT96")
						got, bad = append(got, fmt.Sprintf("bad %q %s", strings.Split(bad[0].Reason, `"`)[1], bad[0].Bytes)), bad[1:]
						continue
					}
					if n, kept := b.Columns.Column(0).ValueStr(row), must(b.Rows.AppendKept(nil, row, 0)); n != fmt.Sprint(len(got)) || string(kept) != n {
						t.Errorf("record %d has the column %s, kept as %s", len(got), n, kept)
					}
					got = append(got, string(must(b.Rows.AppendJSON(nil, row))))
					row++
				}
				return nil
			})
			if err != nil || !slices.Equal(got, rows) {
				t.Errorf("batch size %d: %v\n%s", size, err, strings.Join(got, "\n"))
			}
		}
	}
}

func TestTimesKeepTheirKind(t *testing.T) {
	stamp := func(name string, more fields) stored {
		return stored{schema: []fields{primitive(name, required, int64Type).with(more)}, values: 1, pages: dataPage(1, plain, ints(0, 0))}
	}
	data := build(1, stored{schema: []fields{primitive("old", required, int96Type)}, values: 1, pages: dataPage(1, plain, int96(epochDay))},
		stamp("converted", fields{6: 9}), stamp("local", fields{6: 9, 10: fields{8: fields{2: fields{1: fields{}}}}}))
	const rest = `,"converted":"1970-01-01T00:00:00Z","local":"1970-01-01T00:00:00"}`
	checkRows(t, must(records(inMemory(data), 0)), []string{`{"old":"1970-01-01T00:00:00"` + rest})

	end := len(data) - 8
	start := end - int(binary.LittleEndian.Uint32(data[end:]))
	bySpark := seal(data[:start], fields{5: []fields{{1: "org.apache.spark.version", 2: "4.0.0"}}}.append(slices.Clone(data[start:end-1])))
	checkRows(t, must(records(inMemory(bySpark), 0)), []string{`{"old":"1970-01-01T00:00:00Z"` + rest})
}
