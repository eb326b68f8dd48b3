package host_test

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/linkedin/goavro/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/arrowipc"
	"github.com/sluice-rules/sluice/codecs/avro"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/debezium"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/parquet"
	"github.com/sluice-rules/sluice/codecs/protobuf"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// encoded is a message and its format.
type encoded struct {
	format  codecs.Format
	message []byte
}

// columnarFiles returns a row, which is in Arrow's JSON, as Arrow and as Parquet.
func columnarFiles(t *testing.T, row string, fields ...arrow.Field) map[string]encoded {
	schema := arrow.NewSchema(fields, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+row+"]"))
	if err != nil {
		t.Fatal(err)
	}
	var stream, file bytes.Buffer
	for _, w := range []interface {
		Write(arrow.RecordBatch) error
		Close() error
	}{ipc.NewWriter(&stream, ipc.WithSchema(schema)), orPanic(pqarrow.NewFileWriter(schema, &file, nil, pqarrow.DefaultWriterProps()))} {
		if err := w.Write(batch); err != nil {
			t.Fatal(err)
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
	}
	return map[string]encoded{"Arrow": {arrowipc.Format{}, stream.Bytes()}, "Parquet": {parquet.Format{}, file.Bytes()}}
}

// debeziumInsert returns a row whose columns have the given types of Debezium's, in pairs of a name and a type.
func debeziumInsert(row string, columns ...string) encoded {
	var fields []string
	for i := 0; i < len(columns); i += 2 {
		fields = append(fields, fmt.Sprintf(`{"field":%q,"name":"io.debezium.time.%s"}`, columns[i], columns[i+1]))
	}
	schema := `{"type":"struct","fields":[{"field":"after","type":"struct","fields":[` + strings.Join(fields, ",") + `]}]}`
	return encoded{orPanic(debezium.NewFormat(debezium.Options{})), []byte(`{"schema":` + schema + `,"payload":{"op":"c","before":null,"source":{},"after":` + row + `}}`)}
}

// typedTimes returns one record in every typed format. Its wall clock shows 00:30 on Thursday, 1 January 1970,
// its instant is when the clocks of New York showed that, and its day is that day.
func typedTimes(t *testing.T) map[string]encoded {
	records := columnarFiles(t, `{"wall":1800000000,"instant":19800000,"day":0,"k":"a"}`,
		arrow.Field{Name: "wall", Type: &arrow.TimestampType{Unit: arrow.Microsecond}}, arrow.Field{Name: "instant", Type: arrow.FixedWidthTypes.Timestamp_ms},
		arrow.Field{Name: "day", Type: arrow.FixedWidthTypes.Date32}, arrow.Field{Name: "k", Type: arrow.BinaryTypes.String})

	records["Debezium"] = debeziumInsert(`{"wall":1800000000,"instant":"1970-01-01T06:30:00+01:00","day":0,"k":"a"}`, "wall", "MicroTimestamp", "instant", "ZonedTimestamp", "day", "Date")

	const avsc = `{"type":"record","name":"E","fields":[{"name":"wall","type":{"type":"long","logicalType":"local-timestamp-micros"}},
		{"name":"instant","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"day","type":{"type":"int","logicalType":"date"}},{"name":"k","type":"string"}]}`
	counts := orPanic(goavro.NewCodec(strings.ReplaceAll(avsc, "logicalType", "ignored")))
	records["Avro"] = encoded{
		orPanic(avro.NewFormat(avro.Options{Schema: []byte(avsc)})),
		orPanic(counts.BinaryFromNative(nil, map[string]any{"wall": 1_800_000_000, "instant": 19_800_000, "day": 0, "k": "a"})),
	}

	const proto = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/type/date.proto"; import "google/type/datetime.proto";
		message E { google.type.DateTime wall = 1; google.protobuf.Timestamp instant = 2; google.type.Date day = 3; string k = 4; }`
	var message []byte
	for i, parts := range [][]uint64{{1970, 1, 1, 0, 30}, {19_800}, {1970, 1, 1}} {
		var member []byte
		for j, part := range parts {
			member = protowire.AppendVarint(protowire.AppendTag(member, protowire.Number(j+1), protowire.VarintType), part)
		}
		message = protowire.AppendBytes(protowire.AppendTag(message, protowire.Number(i+1), protowire.BytesType), member)
	}
	read := func(path string) ([]byte, error) { return folder{"e.proto": proto}.Read(t.Context(), 0, path) }
	records["Protobuf"] = encoded{
		orPanic(protobuf.NewFormat(protobuf.Options{Descriptor: "e.proto", ReadFile: read})),
		protowire.AppendString(protowire.AppendTag(message, 4, protowire.BytesType), "a"),
	}
	return records
}

// decideTwice gives the one rule a record twice. It returns y, n or the rejection's code for each, and explains the first.
func decideTwice(t *testing.T, files folder, opts host.Options, record encoded) (string, *host.Explanation) {
	t.Helper()
	opts.Resolver = files
	rules := orPanic(host.Load("r.yaml", opts))
	defer rules.Close()
	decoder := orPanic(record.format.NewDecoder(codecs.Request{Views: rules.Views()}))
	batch := orPanic(decoder.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{record.message, record.message}}))
	if len(batch.Bad) > 0 {
		t.Fatal(batch.Bad)
	}
	shard, explainer := rules.NewShard(), rules.NewExplainer()
	defer shard.Close()
	defer explainer.Close()
	result, got := evaluated(t, shard, batch.Columns), []string{"n", "n"}
	for _, row := range rowsOf(result.Matches(0)) {
		got[row] = "y"
	}
	for _, rejected := range result.Rejected() {
		got[rejected.Row] = rejected.Code
	}
	return strings.Join(got, " "), orPanic(explainer.Explain(t.Context(), batch.Columns, 0, host.Step{State: host.NewState(nil)}))
}

func TestTypedTimesKeepTheirKind(t *testing.T) {
	const (
		ambiguous = "AMBIGUOUS_TIME AMBIGUOUS_TIME"
		newYork   = "time: {field: wall, zone: America/New_York}\n"
		placed    = newYork + "fields: {wall: {zone: America/New_York}}\n"
		plugin    = "plugins: {p: {path: p.wasm}}\n"
		counted   = "{window: {entity_field: k, function: count, duration_seconds: 60, op: gte, value: 1}}"
	)
	positive := wasmtest.Plugin("")
	positive.Data = strings.Replace(positive.Data, "int64", "timestamp", 1)
	positive = positive.With(wasmtest.Func{Export: "sluice_describe", Type: ":I", Code: fmt.Sprint("i64.const ", len(positive.Data))})
	records, cache := typedTimes(t), t.TempDir()
	for _, c := range []struct{ head, condition, dedupe, want string }{
		{"", `{sql: "wall = '1970-01-01T00:30:00Z' AND wall < instant AND day < wall"}`, "", "y y"},
		{newYork, `{sql: "wall > '1969-01-01'"}`, "", ambiguous},
		{newYork, `{sql: "wall = instant"}`, "", ambiguous},
		{newYork, `{sql: "wall - instant < 0"}`, "", ambiguous},
		{newYork, `{sql: "wall IS NOT NULL AND instant = '1970-01-01T05:30:00Z' AND day = '1970-01-01'"}`, "", "y y"},
		{placed, `{sql: "wall = instant AND wall - instant = 0 AND wall = '1970-01-01 00:30'"}`, "", "y y"},
		{placed, "{field: wall, op: time_of_day_between, value: [0.5, 1]}", "", "y y"},
		{newYork, "{field: day, op: day_of_week_in, values: [4]}", "", "y y"},
		{"fields: {day: {zone: Asia/Tokyo}}\n", `{and: [{field: day, op: day_of_week_in, values: [4]}, {sql: "day = '1969-12-31T15:00:00Z'"}]}`, "", "y y"},

		{"", "{sql: instant < 1700000000}", "", ambiguous},
		{"", "{sql: 1700000000000000 > day}", "", ambiguous},
		{"", `{sql: "instant IN (5, 1700000000)"}`, "", ambiguous},
		{"", "{sql: instant < 1700000000000}", "", "y y"},
		{"fields: {instant: {unit: s}}\n", "{sql: instant = 19800}", "", "y y"},

		{newYork, counted, "", ambiguous},
		{placed, counted, "", "n y"},
		{newYork, `{sql: "k = 'a'"}`, "k", ambiguous},
		{placed, `{sql: "k = 'a'"}`, "k", "y " + host.Duplicate},

		{plugin, "{sql: p.positive(wall)}", "", "y y"},
		{plugin + newYork, "{sql: p.positive(wall)}", "", ambiguous},
		{plugin + "fields: {wall: {zone: Europe/Paris}}\n", "{sql: NOT p.positive(wall) AND p.positive(instant)}", "", "y y"},
	} {
		files := folder{"r.yaml": c.head + "rules: [{id: r, conditions: " + c.condition + "}]", "p.wasm": string(positive.Bytes())}
		for name, record := range records {
			got, x := decideTwice(t, files, host.Options{DedupeKeys: strings.Fields(c.dedupe), CacheDir: cache}, record)
			if got != c.want || (x.Rejected != nil) != (c.want == ambiguous) {
				t.Errorf("%s: %s%s gives %s, and explain rejects it as %v; want %s", name, c.head, c.condition, got, x.Rejected, c.want)
			}
		}
	}

	for name, record := range records {
		_, x := decideTwice(t, folder{"r.yaml": "rules: [{id: r, conditions: {sql: day < wall AND wall < instant}}]"}, host.Options{}, record)
		for _, want := range []string{"1970-01-01}", "1970-01-01T00:30:00}", "1970-01-01T05:30:00Z}"} {
			if got := strings.ReplaceAll(fmt.Sprint(x.Rules), " ", "}"); !strings.Contains(got, want) {
				t.Errorf("%s: the explanation lacks %s: %v", name, want, x.Rules)
			}
		}
	}
}

func TestInfinityIsBeyondEveryTimeInEveryZone(t *testing.T) {
	wall := &arrow.TimestampType{Unit: arrow.Millisecond}
	records := columnarFiles(t, fmt.Sprintf(`{"first":"%d","last":"%d"}`, -math.MaxInt64, math.MaxInt64), arrow.Field{Name: "first", Type: wall}, arrow.Field{Name: "last", Type: wall})
	records["Debezium's counts"] = debeziumInsert(`{"first":-9223372036832400000,"last":9223372036825200000}`, "first", "Timestamp", "last", "MicroTimestamp")
	records["Debezium's text"] = debeziumInsert(`{"first":"-infinity","last":"infinity"}`, "first", "ZonedTimestamp", "last", "ZonedTimestamp")
	for _, head := range []string{"", "fields: {first: {zone: Asia/Tokyo}, last: {zone: America/New_York}}\n"} {
		files := folder{"r.yaml": head + `rules: [{id: r, conditions: {sql: "first < '0001-01-01' AND last > '9999-12-31' AND first < last"}}]`}
		for name, record := range records {
			if got, _ := decideTwice(t, files, host.Options{}, record); got != "y y" {
				t.Errorf("%s: %q gives %s", name, head, got)
			}
		}
	}
}

func TestTimeHintsHoldWithinArrays(t *testing.T) {
	const head = `fields: {"items[].a": {unit: s}, "items[].b": {format: "%d/%m/%Y"}, "items[].n": {type: string}}`
	for _, condition := range []string{"x.a > x.b", "x.a - x.b = 1000", "x.a = 1699920001", "x.a <> x.b", "x.b = '2023-11-14'", "x.a > at", "x.n = 1.0"} {
		record := `{"at":"2023-11-14 00:00Z","items":[{"a":1699920001,"b":"14/11/2023","n":1}]}`
		if got := answersTo(t, head, "any_match(items, x -> "+condition+")", json.Format{}, record); got != "y" {
			t.Errorf("%s gives %s", condition, got)
		}
	}
}

func TestCSVTimesInEverySpelling(t *testing.T) {
	cells := orPanic(csv.NewFormat(csv.Options{Separator: "tab", Columns: []string{"t", "later"}}))
	for _, cell := range []string{
		"2026-01-31 3:00 PM", "2026-01-31 03:00:00 pm UTC", "2026-01-31 15:00", "2026-01-31T15:00:00Z", "2026-01-31 15:00:00  UTC", "2026-01-31 15:00\u202fGMT",
		"2026-01-31,15:00", "2026-01-31 16:00:00,0 +01", "2026-01-31 15:00:00 +0000 UTC", "2026/1/31 15:00", "31.01.2026 15:00", "January 31, 2026 3:00 PM",
	} {
		for _, condition := range []string{
			"t BETWEEN '2026-01-31T15:00:00Z' AND '2026-01-31T15:00:00Z'", "t = '2026-01-31T15:00:00Z'", "t IN ('2026-01-31 15:00') AND t LIKE '%2026%'", "t < later",
		} {
			if got := answersTo(t, "", condition, cells, cell+"\t1-Feb-26"); got != "y" {
				t.Errorf("%s gives %s for %q", condition, got, cell)
			}
		}
	}
	if got := answersTo(t, "", "t < later", cells, "45000\t50000", "2026-01-31Z\t2026-02-01"); got != "yy" {
		t.Errorf("amounts, and a date with a Z, give %s", got)
	}
}
