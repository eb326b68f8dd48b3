package input

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice-rules/sluice/pipeline/storage"
)

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	name = filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(name), 0o700))
	must(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

type packer interface {
	io.WriteCloser
	Flush() error
}

var packers = map[string]func(io.Writer) packer{
	"gzip": func(w io.Writer) packer { return gzip.NewWriter(w) },
	"zstd": func(w io.Writer) packer {
		z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))
		return z
	},
}

// pack makes one member, and flushes after each piece.
func pack(kind string, pieces ...string) string {
	var packed strings.Builder
	w := packers[kind](&packed)
	for _, piece := range pieces {
		_, _ = io.WriteString(w, piece)
		_ = w.Flush()
	}
	_ = w.Close()
	return packed.String()
}

// columnar has the Arrow library write the numbers as a column n.
func columnar(t testing.TB, numbers []int64) (arrowFile, parquetFile string) {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil))
	builder.Field(0).(*array.Int64Builder).AppendValues(numbers, nil)
	batch := builder.NewRecordBatch()
	var a, p bytes.Buffer
	aw, err := ipc.NewFileWriter(&a, ipc.WithSchema(batch.Schema()))
	must(t, err)
	must(t, aw.Write(batch))
	must(t, aw.Close())
	pw, err := pqarrow.NewFileWriter(batch.Schema(), &p, nil, pqarrow.DefaultWriterProps())
	must(t, err)
	must(t, pw.Write(batch))
	must(t, pw.Close())
	return a.String(), p.String()
}

func TestCompressedFormatsInAFolder(t *testing.T) {
	arrowFile, parquetFile := columnar(t, []int64{1, 2})
	dir := t.TempDir()
	var want []string
	for kind, extension := range map[string]string{"gzip": ".gz", "zstd": ".zst"} {
		for name, content := range map[string]string{"a.json": "{\"n\":1}\n{\"n\":2}", "b": arrowFile, "c/d": parquetFile} {
			half := len(content) / 2
			write(t, dir, name+extension, pack(kind, content[:half])+pack(kind)+pack(kind, content[half:]))
			want = append(want, `{"n":1}`, `{"n":2}`)
		}
	}
	write(t, dir, "_SUCCESS", "done")
	write(t, dir, "empty.json", "")
	source, err := Open(t.Context(), []string{dir}, Options{})
	must(t, err)
	if got, err := drain(t, source); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if source.Size() <= 0 || source.Position() != source.Size() {
		t.Errorf("read %d of %d bytes", source.Position(), source.Size())
	}
}

func TestACutArchiveGivesWhatCameBeforeAndFails(t *testing.T) {
	for input, lines := range map[string][]string{
		"json": {"{\"n\":11}\n", "{\"n\":22}\n", "{\"n\":33}\n", "{\"n\":44}\n"},
		"csv":  {"n,m\n11,11\n", "22,22\n", "33,33\n", "44,44\n"},
		"text": {"11\n", "22\n", "33\n", "44\n"},
	} {
		for kind := range packers {
			read := func(packed string) ([]string, error) {
				source, err := Stream(t.Context(), "in", strings.NewReader(packed), Options{Input: input})
				must(t, err)
				got, err := drain(t, source)
				return slices.DeleteFunc(got, func(line string) bool { return strings.HasPrefix(line, "MALFORMED") }), err
			}
			first := pack(kind, lines[:2]...)
			packed := first + pack(kind, lines[2:]...)
			want, err := read(packed)
			if err != nil || len(want) != len(lines) {
				t.Fatalf("%s in %s gives %q, %v", input, kind, want, err)
			}
			for cut := 4; cut < len(packed); cut++ {
				got, err := read(packed[:cut])
				if (err == nil) != (cut == len(first)) || !slices.Equal(got, want[:len(got)]) ||
					cut >= len(first) && len(got) < 2 || cut == len(packed)-1 && len(got) < len(want) {
					t.Errorf("%s in %s cut at %d of %d gives %q, %v", input, kind, cut, len(packed), got, err)
				}
			}
		}
	}
}

func TestDamagedArchivesFail(t *testing.T) {
	arrowFile, _ := columnar(t, []int64{1})
	wrongSum := []byte(pack("gzip", arrowFile))
	wrongSum[len(wrongSum)-6]++
	for want, packed := range map[string]string{
		"checksum":         string(wrongSum),
		"invalid header":   pack("gzip", "{}\n") + "some other bytes",
		"limit of 128 MiB": "\x28\xb5\x2f\xfd\x00\xa0\x19\x00\x00{}\n",
	} {
		source, err := Open(t.Context(), []string{write(t, t.TempDir(), "events", packed)}, Options{})
		must(t, err)
		_, err = drain(t, source)
		wantError(t, err, want)
	}
}

func TestACompressedPipeIsLive(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for kind, packer := range packers {
		r, w, err := os.Pipe()
		must(t, err)
		source, err := Stream(ctx, "in", r, Options{})
		must(t, err)
		for range 2 {
			member := packer(w)
			for _, send := range []func() error{member.Flush, member.Close} {
				_, _ = io.WriteString(member, "{}\n")
				must(t, send())
				work, err := source.Next(ctx)
				if err != nil {
					t.Fatalf("%s held a record back: %v", kind, err)
				}
				work.Chunk.Release()
			}
		}
		must(t, w.Close())
		if rest, err := drain(t, source); len(rest) > 0 || err != nil {
			t.Errorf("%s ends with %q, %v", kind, rest, err)
		}
		must(t, r.Close())
	}
}

func FuzzUnpack(f *testing.F) {
	for kind := range packers {
		f.Add([]byte(pack(kind, "{}\n", "a,b\n") + pack(kind, "more")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(r io.Reader) string {
			in := &peeker{stream: r, live: true}
			if a := unpack(in); a != nil {
				in = &peeker{stream: io.LimitReader(a, 1<<20), live: true}
			}
			_, _ = (&catalog{}).identify("in", in)
			content, err := io.ReadAll(in)
			if err != nil {
				return "error"
			}
			return "content " + string(content)
		}
		if whole, bytewise := read(bytes.NewReader(data)), read(iotest.OneByteReader(bytes.NewReader(data))); whole != bytewise {
			t.Errorf("%q at once, but %q a byte at a time", whole, bytewise)
		}
	})
}

// legacyMessage is a v0 Kafka message with no key.
func legacyMessage(offset uint64, value string) string {
	body := append(binary.BigEndian.AppendUint32([]byte("\x00\x00\xff\xff\xff\xff"), uint32(len(value))), value...)
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, offset), uint32(4+len(body)))
	return string(append(binary.BigEndian.AppendUint32(head, crc32.ChecksumIEEE(body)), body...))
}

func TestSegmentsAreOneLog(t *testing.T) {
	dir := t.TempDir()
	segment := func(folder string, offset uint64, content string) {
		write(t, dir, fmt.Sprintf("%s/%020d.log", folder, offset), content)
		write(t, dir, fmt.Sprintf("%s/%020d.timeindex", folder, offset), "\x00\x01")
	}
	segment("a-0", 9, legacyMessage(9, `{"n":9}`))
	segment("a-0", 10, legacyMessage(10, `{"n":10}`))
	segment("a-0", 11, "")
	segment("a-1", 0, "")
	segment("b", 1, "one")
	segment("b", 2, "two")
	for _, name := range []string{"a-0/leader-epoch-checkpoint", "a-0/partition.metadata", "a-0/00000000000000000000.log.deleted", "meta.properties"} {
		write(t, dir, name, "\x00\x01")
	}
	source, err := Open(t.Context(), []string{dir}, Options{})
	must(t, err)
	if len(source.waiting) != 3 {
		t.Errorf("%d logs in %q", len(source.waiting), source.Paths())
	}
	want := []string{`{"n":9}`, `{"n":10}`, `{"message":"one"}`, `{"message":"two"}`}
	if got, err := drain(t, source); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestJoined(t *testing.T) {
	dir, store := t.TempDir(), storage.New(storage.AWS{})
	for i, content := range []string{"", "abc", "", "d", "efgh", ""} {
		write(t, dir, fmt.Sprint(i), content)
	}
	parts, err := store.List(t.Context(), dir)
	must(t, err)
	write(t, dir, "1", "abc has grown")
	j := join(t.Context(), store, parts)
	defer j.Close()
	must(t, iotest.TestReader(j, []byte("abcdefgh")))
	write(t, dir, "4", "ef")
	_, err = j.ReadAt(make([]byte, 8), 0)
	wantError(t, err, "4: it became shorter")
}
