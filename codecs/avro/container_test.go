package avro_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/sluice-rules/sluice/codecs"
)

var words = recordOf(`"string"`)

func compress(codec, data string) string {
	var out bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case "snappy":
		return string(binary.BigEndian.AppendUint32(snappy.Encode(nil, []byte(data)), crc32.ChecksumIEEE([]byte(data))))
	case "deflate":
		w = must(flate.NewWriter(&out, 1))
	case "zstandard":
		w = must(zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1)))
	case "xz":
		w = must(xz.WriterConfig{DictCap: 1 << 12}.NewWriter(&out))
	default:
		return data
	}
	must(io.WriteString(w, data))
	must(0, w.Close())
	return out.String()
}

func wordRecords(list string) (records []string) {
	for _, word := range list {
		records = append(records, fmt.Sprintf(`{"v":"%c"}`, word))
	}
	return records
}

func TestConcatenatedContainers(t *testing.T) {
	var file, want string
	for _, codec := range []string{"null", "deflate", "snappy", "zstandard", "xz"} {
		file += header(words, codec) + block(3, compress(codec, sized("a")+sized("b")+sized("c"))) + block(0, compress(codec, "")) + block(1, compress(codec, sized("d")))
		want += "abcd"
	}
	file += header(`"int"`, "null") + strings.ReplaceAll(header(recordOf(`"int"`), "null")+block(1, long(1)), marker, strings.ToUpper(marker))
	records := append(wordRecords(want), `{"v":1}`)
	for _, size := range []int{1, 2, 5, 100} {
		r := decodeFile(t, formatOf(""), request("v"), iotest.OneByteReader(strings.NewReader(file)), size)
		r.expect(t, "", records...)
		if r.largest > size {
			t.Errorf("a batch of %d has %d records", size, r.largest)
		}
	}
	decodeMessages(t, formatOf(""), request("v"), file).expect(t, "", records...)
}

func TestCutOffFiles(t *testing.T) {
	head, full := header(words, "null"), block(2, sized("a")+sized("b"))
	file := head + full + full
	for size := len("Obj\x01"); size < len(file); size++ {
		var want string
		for i, end := range []int{4, 6, len(full) + 4, len(full) + 6} {
			if size >= len(head)+end {
				want += "abab"[i : i+1]
			}
		}
		fault := "cut off"
		if size == len(head) || size == len(head+full) {
			fault = ""
		}
		for _, batch := range []int{1, 10} {
			decodeFile(t, formatOf(""), request("v"), strings.NewReader(file[:size]), batch).expect(t, fault, wordRecords(want)...)
		}
	}
}

func TestDamagedContainers(t *testing.T) {
	a, z := block(1, sized("a")), block(1, sized("z"))
	null, snap := header(words, "null")+a, compress("snappy", sized("b"))
	for _, c := range []struct{ file, words, fault string }{
		{null + strings.ToUpper(z) + z, "a", "sync marker"},
		{null + block(3, sized("b")+long(-1)+sized("c")) + z, "abz", "leaves 2 of the records"},
		{null + block(1<<60, sized("b")) + z, "abz", "the data ends"},
		{null + block(1, sized("b")+sized("c")) + z, "abz", "2 bytes after its last record"},
		{null + long(1) + long(1<<50), "a", "limit of 256 MiB"},
		{null + long(-1) + long(1), "a", "negative"},
		{null + "Oops", "a", "neither a header nor a block"},
		{null + header(words, "lzo"), "a", `codec "lzo"`},
		{null + header(`"nope"`, "null"), "a", "unknown type"},
		{null + header(`"null"`, "null") + block(1<<60, ""), "a", "take no bytes"},
		{null + "Obj\x01" + long(1) + long(1<<40), "a", "limit of 64 MiB"},
		{header(words, "snappy") + block(2, snap[:len(snap)-1]+"?") + block(1, snap), "b", "checksum"},
		{header(words, "snappy") + block(1, "\xff\xff\xff\x7f1234"), "", "corrupt"},
		{header(words, "zstandard") + block(1, "\x28\xb5\x2f\xfd\x80\x00\x00\x00\x00\x40\x01\x00\x00"), "", "limit of 256 MiB"},
		{header(words, "bzip2") + block(1, "BZh9"), "", "bzip2 block at byte"},
	} {
		decodeMessages(t, formatOf(""), request("v"), c.file).expect(t, c.fault, wordRecords(c.words)...)
		for _, size := range []int{1, 10} {
			decodeFile(t, formatOf(""), request("v"), strings.NewReader(c.file), size).expect(t, c.fault, wordRecords(c.words)...)
		}
	}
}

func TestDecompressionBomb(t *testing.T) {
	var piece bytes.Buffer
	w := must(flate.NewWriter(&piece, 5))
	must(w.Write(make([]byte, 1<<20)))
	must(0, w.Flush())
	file := header(words, "deflate") + block(1, strings.Repeat(piece.String(), 4000))
	decodeFile(t, formatOf(""), request(), strings.NewReader(file), 0).expect(t, "limit of 256 MiB")
}

func TestMessageOfEndlessRecords(t *testing.T) {
	message := header(`"null"`, "null") + strings.Repeat(block(1<<20, ""), 1000)
	b := must(must(formatOf("").NewDecoder(request())).Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{[]byte(message)}}))
	if len(b.Bad) != 1 || b.Columns.NumRows() != 1<<20 {
		t.Errorf("%d rows and %d bad records", b.Columns.NumRows(), len(b.Bad))
	}
}

func TestLiveReaderDoesNotWait(t *testing.T) {
	head := header(words, "null")
	file := strings.NewReader(head + block(1, sized("a")))
	more := strings.NewReader("x")
	f := formatOf("")
	chunk := must(must(f.Open(t.Context(), codecs.File{Stream: io.MultiReader(file, more)}, codecs.ReadOptions{Live: true})).Next(t.Context()))
	rows := must(must(f.NewDecoder(request())).Decode(t.Context(), chunk)).Rows
	if more.Len() == 0 || chunk.Bytes != int(file.Size()) || rows.Place(0).Offset != int64(len(head)+2) || string(rows.Raw(0)) != sized("a") {
		t.Errorf("%d bytes unread, chunk of %d, record %q at %v", more.Len(), chunk.Bytes, rows.Raw(0), rows.Place(0))
	}
}

// FuzzContainer checks that neither batch size nor request changes an outcome.
func FuzzContainer(f *testing.F) {
	for _, codec := range []string{"null", "deflate", "snappy", "zstandard", "xz"} {
		f.Add(header(words, codec) + block(2, compress(codec, sized("a")+sized("b"))))
	}
	f.Add(header(recordOf(everyType), "null") + block(3, long(0)+long(1)+long(2)+long(4)+long(0)+long(0)))
	format := formatOf("")
	f.Fuzz(func(t *testing.T, file string) {
		whole := decodeFile(t, format, request("v", "v.v"), strings.NewReader(file), 0)
		split := decodeFile(t, format, request(), strings.NewReader(file), 2)
		if !slices.Equal(whole.records, split.records) || !reflect.DeepEqual(whole.bad, split.bad) || whole.faults() != split.faults() {
			t.Fatalf("whole: %+v\nsplit: %+v", whole, split)
		}
		if message := decodeMessages(t, format, request("v"), file); whole.faults() == "" && len(whole.records) < 1000 && !slices.Equal(whole.records, message.records) {
			t.Fatalf("file: %+v\nmessage: %+v", whole, message)
		}
	})
}

func TestBlocksThatExpandMuchMakeShorterChunks(t *testing.T) {
	file := header(words, "deflate") + strings.Repeat(block(1, compress("deflate", sized(strings.Repeat("a", 1<<20)))), 40)
	reader := must(formatOf("").Open(t.Context(), codecs.File{Stream: strings.NewReader(file)}, codecs.ReadOptions{BatchSize: 1000}))
	batch := must(must(formatOf("").NewDecoder(request("v"))).Decode(t.Context(), must(reader.Next(t.Context()))))
	if records := batch.Records(); records < 7 || records > 9 {
		t.Errorf("the first chunk has %d records of 1 MiB", records)
	}
}
