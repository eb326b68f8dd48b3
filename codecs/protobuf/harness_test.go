package protobuf

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

var sources = map[string]string{
	"three.proto": `syntax = "proto3"; package t;
		enum Color { option allow_alias = true; NONE = 0; RED = 1; CRIMSON = 1; DARK = -2; }
		message M {
			double d = 1; float f = 2; int32 i32 = 3; int64 i64 = 4; uint32 u32 = 5; uint64 u64 = 6; sint32 s32 = 7; sint64 s64 = 8;
			fixed32 x32 = 9; fixed64 x64 = 10; sfixed32 y32 = 11; sfixed64 y64 = 12; bool b = 13; string s = 14; bytes raw = 15;
			Color color = 16; optional int32 maybe = 17; M child = 18; string far = 300000;
			oneof pick { string word = 20; M other = 21; sint32 count = 22; }
			repeated sint32 ints = 30; repeated double reals = 31 [packed = false]; repeated fixed32 fixed = 32;
			repeated Color colors = 33; repeated string words = 34; repeated M children = 35;
			map<string, M> named = 40; map<sint32, string> numbered = 41; map<bool, Color> flagged = 42;
		}`,
	"two.proto": `syntax = "proto2"; package t;
		message M {
			required int32 id = 1; optional string s = 2 [default = "x"]; repeated bool bits = 3;
			optional group G = 4 { optional int32 n = 1; optional M child = 2; }
			repeated group R = 5 { optional string s = 1; }
			oneof pick { int32 count = 6; group O = 7 { optional bool b = 1; } }
			map<string, int32> named = 8;
		}`,
	"edition.proto": `edition = "2023"; package t;
		message M {
			int32 explicit = 1; int32 implicit = 2 [features.field_presence = IMPLICIT];
			M child = 3 [features.message_encoding = DELIMITED];
			repeated int64 ints = 4 [features.repeated_field_encoding = EXPANDED];
		}`,
	"small.proto": `syntax = "proto3"; package t; message M { string id = 1; double amount = 2; optional int32 age = 3; repeated string tags = 4; }`,
	"known.proto": `syntax = "proto3"; package t;
		import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto"; import "google/protobuf/wrappers.proto";
		import "google/protobuf/struct.proto"; import "google/type/date.proto"; import "google/type/timeofday.proto";
		import "confluent/type/decimal.proto"; import "google/type/datetime.proto"; import "confluent/type/variant.proto";
		message M {
			google.protobuf.Timestamp ts = 1; google.protobuf.Duration took = 2; google.protobuf.UInt64Value big = 3;
			google.protobuf.Struct extra = 4; google.protobuf.Value any = 5; google.type.Date day = 6; google.type.TimeOfDay at = 7;
			confluent.type.Decimal price = 8 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
			repeated google.protobuf.StringValue notes = 9; google.type.DateTime when = 10; confluent.type.Variant v = 11;
		}`,
}

func readFrom(files map[string]string) func(string) ([]byte, error) {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return tree.ReadFile
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func formatOf(file string, delimited bool) *Format {
	return must(NewFormat(Options{Descriptor: file, ReadFile: readFrom(sources), Delimited: delimited}))
}

// encode turns a message in the text format into bytes.
func encode(f *Format, text string) []byte {
	m := dynamicpb.NewMessage(f.message.desc)
	must(0, prototext.Unmarshal([]byte(text), m))
	return must(proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, m))
}

func delimited(messages ...[]byte) (file []byte) {
	for _, m := range messages {
		file = protowire.AppendBytes(file, m)
	}
	return file
}

// request views and keeps paths. "a[b,c]" is a list with views of its elements.
func request(paths ...string) codecs.Request {
	var (
		req   codecs.Request
		views []arrow.Field
	)
	for _, path := range paths {
		path, inner, isList := strings.Cut(strings.TrimSuffix(path, "]"), "[")
		view := arrow.Field{Name: path, Type: arrow.Null}
		if isList {
			view.Type = arrow.ListOf(arrow.StructOf(request(strings.Split(inner, ",")...).Views.Fields()...))
		}
		views, req.Keep = append(views, view), append(req.Keep, path)
	}
	req.Views = arrow.NewSchema(views, nil)
	return req
}

func decode(t testing.TB, f *Format, req codecs.Request, messages ...[]byte) *codecs.Batch {
	t.Helper()
	batch, err := must(f.NewDecoder(req)).Decode(t.Context(), &codecs.Chunk{Messages: messages})
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func cellJSON(batch *codecs.Batch, column, row int) string {
	return string(must(columnar.AppendJSON(nil, batch.Columns.Column(column), row)))
}

// listing gives each record in order, as JSON or as "bad: " and a reason.
func listing(batch *codecs.Batch) (records []string) {
	row, bad := 0, batch.Bad
	for i := range batch.Records() {
		if len(bad) > 0 && bad[0].Index == i {
			records, bad = append(records, "bad: "+bad[0].Reason), bad[1:]
			continue
		}
		records = append(records, string(must(batch.Rows.AppendJSON(nil, row))))
		row++
	}
	return records
}

// readFile decodes the chunks only once all are cut, as slow workers would.
func readFile(t testing.TB, f *Format, stream io.Reader, opts codecs.ReadOptions) (records []string, err error) {
	reader := must(f.Open(t.Context(), codecs.File{Stream: stream}, opts))
	var chunks []*codecs.Chunk
	for err == nil {
		var chunk *codecs.Chunk
		chunk, err = reader.Next(t.Context())
		if err == nil {
			chunks = append(chunks, chunk)
		}
	}
	must(0, reader.Close())
	decoder := must(f.NewDecoder(codecs.Request{}))
	for _, chunk := range chunks {
		records = append(records, listing(must(decoder.Decode(t.Context(), chunk)))...)
		chunk.Release()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, err
}

// expect checks that each record holds the text wanted of it.
func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	for i := range got {
		if !strings.Contains(got[i], want[i]) {
			t.Errorf("record %d: got %s, want %s", i, got[i], want[i])
		}
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}
