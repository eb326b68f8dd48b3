package input

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
)

// records decodes a chunk to JSON. A bad record is its code.
func records(ctx context.Context, format codecs.Format, chunk *codecs.Chunk) (lines []string, err error) {
	decoder, err := format.NewDecoder(codecs.Request{Views: arrow.NewSchema(nil, nil), KeepAll: true})
	if err != nil {
		return nil, err
	}
	batch, err := decoder.Decode(ctx, chunk)
	if err != nil {
		return nil, err
	}
	for row := range int(batch.Columns.NumRows()) {
		line, err := batch.Rows.AppendJSON(nil, row)
		if err != nil {
			return nil, err
		}
		lines = append(lines, string(line))
	}
	for _, bad := range batch.Bad {
		lines = append(lines, bad.Code)
	}
	return lines, nil
}

// drain returns a source's records, and the error that ended them.
func drain(t testing.TB, source *Files) (lines []string, err error) {
	t.Helper()
	defer source.Close()
	for {
		work, err := source.Next(t.Context())
		if err == io.EOF { //nolint:errorlint // Only a plain EOF is a clean end.
			return lines, nil
		}
		if err != nil {
			return lines, err
		}
		more, err := records(t.Context(), work.Format, work.Chunk)
		work.Chunk.Release()
		lines = append(lines, more...)
		if err != nil {
			return lines, err
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func TestIdentify(t *testing.T) {
	const stamped = "2026-01-01 12:00:00,123 INFO up\n2026-01-01 12:00:01,456 INFO down\n"
	for _, test := range []struct {
		name, head string
		options    Options
		want       string // a format, or a part of the error
	}{
		{name: "wrong.json", head: "ARROW1\x00\x00", want: "arrow-ipc"},
		{name: "wrong.csv", head: "PAR1\x15\x00\x15\x00", want: "parquet"},
		{name: "part-0", head: "Obj\x01\x04\x14avro", want: "avro"},
		{name: "events.FEATHER", head: `{"a":1}`, want: "arrow-ipc"},
		{name: "events.jsonl", head: "junk", want: "ndjson"},
		{name: "events.TSV.gz", head: "a", want: "tsv"},
		{name: "events", head: "\ufeff  [\n {}]", want: "ndjson"},
		{name: "events", head: "\xff\xfe{\x00}\x00", want: "ndjson"},
		{name: "events", head: "\n\n", want: "ndjson"},
		{name: "events.log", head: "cut,off}\n{}\n", want: "ndjson"},
		{name: "events.log", head: "[INFO] up\n", want: "text"},
		{name: "events.log", head: stamped, want: "text"},
		{name: "00000000000000000000.log", head: "up\n", want: "text"},
		{name: "00000000000000000000.log", head: "", want: "kafka-log"},
		{name: "events.txt", head: "a\tb\n1\t2\n", want: "csv"},
		{name: "events", head: "a,b\n1,2\n", want: "csv"},
		{name: "value", head: "\x00\x02", options: Options{Schema: "a.avsc"}, want: "avro"},
		{name: "events.json", head: "{}", options: Options{Format: "text"}, want: "text"},
		{name: "events.json", head: "{}", options: Options{Input: "PROTO", Format: "text"}, want: "protobuf"},
		{name: "old.stream", head: "\x78\x00\x00\x00\x10\x00\x00\x00", want: "arrow-ipc"},
		{name: "events.stream", head: "{}", want: "ndjson"},
		{name: "00000000000000000000.log", head: legacyMessage(0, "{}"), options: Options{Input: "debezium"}, want: "with --format debezium"},
		{name: "00000000000000000000.log", head: "{}", options: Options{Input: "debezium"}, want: "debezium"},
		{name: "events.pb", head: "\x02\x08\x01", want: "give --input protobuf-delimited"},
		{name: "events.csv", head: "PK\x03\x04\x14", want: "Excel"},
		{name: "events.bin", head: "\x00\x01\n{", want: "cannot tell the format"},
	} {
		c, err := newCatalog(test.options)
		must(t, err)
		got, err := c.identify(test.name, &peeker{stream: strings.NewReader(test.head)})
		if got != test.want && (err == nil || strings.Contains(strings.Join(Formats(), " "), test.want) || !strings.Contains(err.Error(), test.want)) {
			t.Errorf("%s with %q is %q (%v), want %q", test.name, test.head, got, err, test.want)
		}
		if err != nil {
			continue
		}
		in := &peeker{stream: iotest.OneByteReader(strings.NewReader(test.head)), live: true}
		got, _ = c.identify(test.name, in)
		if all, _ := io.ReadAll(in); got != test.want || string(all) != test.head {
			t.Errorf("%s with %q, a byte at a time, is %q and leaves %q", test.name, test.head, got, all)
		}
	}
}

func TestMissingSettingsAreNamed(t *testing.T) {
	for want, options := range map[string]Options{
		"--descriptor":                   {Input: "protobuf-delimited"},
		"--schema or --schema-registry":  {Input: "avro", Framing: "confluent"},
		"cannot read --schema none.avsc": {Input: "debezium", Schema: "none.avsc"},
		"csv has no Confluent framing":   {Input: "csv", Framing: "confluent"},
		"cannot go with --framing none":  {SchemaRegistry: "http://127.0.0.1:1", Framing: "none"},
		`did you mean "confluent"`:       {Framing: "confluence"},
		"--format names":                 {Input: "kafka-log", Format: "kafka-log"},
		"cannot read the token file":     {Input: "avro", SchemaRegistry: "http://127.0.0.1:1", RegistryTokenFile: "none"},
	} {
		_, err := Stream(t.Context(), "stdin", iotest.ErrReader(errors.New("read")), options)
		wantError(t, err, want)
	}
}

func TestTheRegistryTellsTheEncoding(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" {
			http.Error(w, "who?", http.StatusUnauthorized)
			return
		}
		answer, ok := map[string]string{
			"1": `{"schema":"{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"n\",\"type\":\"long\"}]}"}`,
			"2": `{"schemaType":"JSON","schema":"{}"}`,
			"3": `{"schemaType":"PROTOBUF","schema":"syntax = \"proto3\"; message R { int32 n = 1; }"}`,
			"4": `{"schema":"{\"type\":\"record\",\"name\":\"E\",\"fields\":[{\"name\":\"op\",\"type\":\"string\"},` +
				`{\"name\":\"after\",\"type\":{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"n\",\"type\":\"long\"}]}}]}"}`,
		}[path.Base(r.URL.Path)]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
			answer = `{"error_code":40403,"message":"Schema not found"}`
		}
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	options := Options{SchemaRegistry: server.URL, RegistryUser: "me", RegistryPasswordFile: write(t, t.TempDir(), "password", "secret\n")}
	const header = "\x00\x00\x00\x00"
	for _, test := range []struct{ input, message, want string }{
		{Auto, header + "\x01\x0e", "avro"},
		{Auto, header + "\x02" + `{"n":7}`, "ndjson"},
		{Auto, header + "\x03\x00\x08\x07", "protobuf"},
		{"debezium", header + "\x04\x02c\x0e", "debezium"},
		{"debezium", header + "\x02" + `{"op":"c","after":{"n":7}}`, "debezium"},
	} {
		options.Input = test.input
		format, err := MessageFormat(t.Context(), test.input, options)
		must(t, err)
		got, err := records(t.Context(), format, &codecs.Chunk{Messages: [][]byte{nil, []byte(test.message)}})
		if err != nil || len(got) != 1 || !strings.Contains(got[0], `"n":7`) {
			t.Errorf("the message %q gives %q, %v", test.message, got, err)
		}

		source, err := Stream(t.Context(), "stdin", strings.NewReader(test.message), options)
		must(t, err)
		work, err := source.Next(t.Context())
		must(t, err)
		got, err = records(t.Context(), work.Format, work.Chunk)
		if name := source.FormatName(work); err != nil || name != test.want || len(got) != 1 || !strings.Contains(got[0], `"n":7`) {
			t.Errorf("the file %q is %s and gives %q, %v", test.message, name, got, err)
		}
		work.Chunk.Release()
		must(t, source.Close())
	}

	format, err := MessageFormat(t.Context(), Auto, options)
	must(t, err)
	got, err := records(t.Context(), format, &codecs.Chunk{Messages: [][]byte{[]byte(header + "\x09\x0e"), []byte(header + "\x01\x0e")}})
	if err != nil || strings.Join(got, " ") != `{"n":7} MALFORMED_AVRO` {
		t.Errorf("an unknown id beside a known one gives %q, %v", got, err)
	}
	_, err = records(t.Context(), format, &codecs.Chunk{Messages: [][]byte{[]byte(header + "\x02{}")}})
	wantError(t, err, "name one format with --format")
}
