package convert_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/linkedin/goavro/v2"

	"github.com/sluice-rules/sluice/pipeline/convert"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/table"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// to converts in batches of two, and returns the new file and the warnings.
func to(t *testing.T, extension string, paths ...string) (path, warnings string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "out."+extension)
	options := convert.Options{Paths: paths, OutputPath: path, Workers: 3, Options: input.Options{BatchSize: 2}}
	_, err := convert.Run(t.Context(), options, eval.Console{Warn: func(message string) { warnings += message + "\n" }})
	must(t, err)
	return path, warnings
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func lines(t *testing.T, paths ...string) string {
	t.Helper()
	path, _ := to(t, "ndjson", paths...)
	return strings.Join(strings.Fields(string(read(t, path))), " ")
}

func types(t *testing.T, path string) string {
	schema, err := table.Schema(read(t, path))
	must(t, err)
	var names []string
	for _, field := range schema.Fields() {
		names = append(names, field.Type.Name())
	}
	return strings.Join(names, " ")
}

func TestTypesComeFromAllRecords(t *testing.T) {
	deep := strings.Repeat("[", 30) + strings.Repeat("]", 30)
	for _, c := range []struct{ name, in, types, arrow, parquet, warning string }{
		{name: "late fraction", in: `{"a":1} {"a":2} {"a":2.5}`, types: "float64"},
		{name: "exact integers", in: `{"a":1} {"a":null} {"a":-9007199254740993}`, types: "int64"},
		{name: "unsigned", in: `{"a":1} {"a":18446744073709551615}`, types: "uint64"},
		{name: "wide integers", in: `{"a":-1} {"a":18446744073709551615}`, types: "decimal"},
		{name: "only null", in: `{"a":null,"b":[],"c":{},"d":[null]}`, types: "null list map list"},
		{name: "nested", in: `{"a":[{"b":[1,null]},null,{"b":[]}]} {"a":null} {"a":[{"b":null}]}`, types: "list"},
		{name: "escapes", in: `{"a\"\\":"\\\"\né,]}"}`, types: "utf8"},
		{
			name: "late keys", in: `{"a":{"b":1}} {} {"a":{"c":true},"d":"x"}`, types: "struct utf8",
			arrow: `{"a":{"b":1,"c":null},"d":null} {"a":null,"d":null} {"a":{"b":null,"c":true},"d":"x"}`,
		},
		{
			name: "mixed", in: `{"a":1} {"a":null} {"a":"x"} {"a":{"b":[true]}}`, types: "dense_union",
			parquet: `{"a":"1"} {"a":null} {"a":"x"} {"a":"{\"b\":[true]}"}`, warning: "field a mixes integer and text and object",
		},
		{
			name: "mixed within", in: `{"s":{"a":1}} {"s":null} {"s":{"a":"x"}} {"s":{"a":null}}`, types: "struct",
			parquet: `{"s":{"a":"1"}} {"s":null} {"s":{"a":"x"}} {"s":{"a":null}}`, warning: "field s.a mixes",
		},
		{
			name: "large integer and fraction", in: `{"a":9007199254740993} {"a":1} {"a":0.5}`, types: "dense_union",
			parquet: `{"a":"9007199254740993"} {"a":"1"} {"a":"0.5"}`, warning: "mixes integer and float",
		},
		{name: "huge", in: `{"a":1e400}`, types: "utf8", arrow: `{"a":"1e400"}`, warning: "too large"},
		{name: "deep", in: `{"a":` + deep + `}`, types: "list", arrow: `{"a":` + deep[:19] + `"` + deep[19:41] + `"` + deep[41:] + `}`, warning: "20 deep"},
		{name: "repeated key", in: `{"a":null,"a":1,"a":2}`, types: "int64", arrow: `{"a":2}`, warning: "occurs twice"},
	} {
		t.Run(c.name, func(t *testing.T) {
			in, want := file(t, "in.ndjson", strings.ReplaceAll(c.in, " ", "\n")), c.in
			for _, format := range [][2]string{{"arrow", c.arrow}, {"parquet", c.parquet}} {
				if format[1] != "" {
					want = format[1]
				}
				out, warnings := to(t, format[0], in)
				if got := lines(t, out); got != want {
					t.Errorf("%s holds\n%s, want\n%s", format[0], got, want)
				}
				if !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
					t.Errorf("%s warns %q, want %q", format[0], warnings, c.warning)
				}
				if format[0] == "arrow" && types(t, out) != c.types {
					t.Errorf("types are %s, want %s", types(t, out), c.types)
				}
			}
		})
	}
}

func TestManyKeys(t *testing.T) {
	var nested, flat []string
	for i := range 20_001 {
		flat = append(flat, fmt.Sprintf(`"k%d":1`, i))
		if i <= 1000 {
			nested = append(nested, fmt.Sprintf(`{"a":{"k%d":%d}}`, i, i))
		}
	}
	out, _ := to(t, "arrow", file(t, "in.ndjson", strings.Join(nested, "\n")))
	if types(t, out) != "map" || lines(t, out) != strings.Join(nested, " ") {
		t.Errorf("types are %s", types(t, out))
	}
	options := convert.Options{Paths: []string{file(t, "in.ndjson", "{"+strings.Join(flat, ",")+"}")}, Output: "arrow"}
	if _, err := convert.Run(t.Context(), options, eval.Console{}); err == nil || !strings.Contains(err.Error(), "20000 distinct fields") {
		t.Errorf("error is %v", err)
	}
}

func TestCSVCellsKeepTheirSpelling(t *testing.T) {
	out, _ := to(t, "arrow", file(t, "in.csv", "zip,n\n12345,1\n54321,\n01234,2.5\n"))
	if got := lines(t, out); got != `{"zip":"12345","n":1} {"zip":"54321","n":null} {"zip":"01234","n":2.5}` {
		t.Error(got)
	}
}

func avroFile(t *testing.T) string {
	var data bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &data, Schema: `{"type":"record","name":"E","fields":[
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"day","type":{"type":"int","logicalType":"date"}},
		{"name":"clock","type":{"type":"int","logicalType":"time-millis"}},
		{"name":"raw","type":"bytes"},
		{"name":"tags","type":{"type":"map","values":"int"}},
		{"name":"kind","type":{"type":"enum","name":"K","symbols":["A","B"]}},
		{"name":"ratio","type":"float"},
		{"name":"none","type":["null","long"]}]}`})
	must(t, err)
	must(t, w.Append([]any{map[string]any{
		"price": big.NewRat(-1234567890123456701, 100), "at": time.UnixMicro(-1_000_001), "day": time.Unix(-86400, 0), "clock": 3723004 * time.Millisecond,
		"raw": []byte{0xff, 0}, "tags": map[string]any{"x": 1}, "kind": "B", "ratio": float32(0.1), "none": nil,
	}}))
	return file(t, "in.avro", data.String())
}

func TestDeclaredTypesAreKept(t *testing.T) {
	in := avroFile(t)
	for _, format := range []string{"arrow", "parquet", "avro"} {
		out, warnings := to(t, format, in)
		if got, want := lines(t, out), lines(t, in); got != want || warnings != "" {
			t.Errorf("%s holds\n%s, want\n%s\n%s", format, got, want, warnings)
		}
		out, _ = to(t, "arrow", out)
		if types(t, out) != "decimal timestamp date32 time32 binary map utf8 float32 int64" {
			t.Errorf("%s has the types %s", format, types(t, out))
		}
	}
}

func arrowFile(t *testing.T, records string, kinds ...arrow.DataType) string {
	var fields []arrow.Field
	for i, kind := range kinds {
		fields = append(fields, arrow.Field{Name: string(rune('a' + i)), Type: kind, Nullable: true})
	}
	record, _, err := array.RecordFromJSON(memory.NewGoAllocator(), arrow.NewSchema(fields, nil), strings.NewReader(records))
	must(t, err)
	stream, err := table.Marshal(nil, record)
	must(t, err)
	return file(t, "in.arrow", string(stream))
}

func storedFile(t *testing.T) string {
	return arrowFile(t, `[{"a":"+Inf","b":"x","c":"y","d":5},{"a":1},{"a":2,"b":"z","c":"w"}]`, arrow.PrimitiveTypes.Float32,
		&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String},
		arrow.BinaryTypes.StringView, arrow.PrimitiveTypes.Uint8)
}

func TestStoredTypesAreKept(t *testing.T) {
	in := storedFile(t)
	for format, want := range map[string]string{"arrow": "float32 dictionary string_view uint8", "parquet": "float32 utf8 utf8 uint8"} {
		out, _ := to(t, format, in)
		out, _ = to(t, "arrow", out)
		record, err := table.Unmarshal(read(t, out))
		must(t, err)
		if types(t, out) != want || lines(t, out) != lines(t, in) || !math.IsInf(float64(record.Column(0).(*array.Float32).Value(0)), 1) {
			t.Errorf("%s: %v", format, record)
		}
	}
}

func TestSchemasAreJoined(t *testing.T) {
	small, float := arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Float64
	paths := []string{arrowFile(t, `[{"a":1,"b":2}]`, small, small), arrowFile(t, `[{"a":3,"b":0.5,"c":4}]`, small, float, small)}
	out, warnings := to(t, "arrow", paths...)
	if got := types(t, out) + lines(t, out); got != `int8 float64 int8{"a":1,"b":2,"c":null} {"a":3,"b":0.5,"c":4}` || !strings.Contains(warnings, "field b has different types") {
		t.Error(got, warnings)
	}
	out, _ = to(t, "arrow", paths[0], file(t, "more.ndjson", `{"a":1000}`))
	if got := types(t, out) + lines(t, out); got != `int64 int8{"a":1,"b":2} {"a":1000,"b":null}` {
		t.Error(got)
	}
}

const rules = `schema_version: "2.1"
ruleset:
  name: t
  version: "1"
  rules:
    - {id: large, conditions: {field: amount, op: gt, value: 50.5}}
    - {id: exact, conditions: {field: id, op: eq, value: 9007199254740993}}
    - {id: nordic, conditions: {field: card.country, op: in, values: [SE, NO]}}
    - {id: code, conditions: {field: code, op: lt, value: 5}}
    - {id: bare, conditions: {field: items, op: is_empty}}
    - {id: dear, conditions: {array_any: {path: items, where: {field: price, op: gte, value: 7}}}}
`

func randomEvents(t *testing.T) string {
	random := rand.New(rand.NewPCG(1, 2))
	var events bytes.Buffer
	for range 300 {
		event := map[string]any{}
		for _, field := range []struct {
			name   string
			values []any
		}{
			{"amount", []any{random.IntN(100), random.Float64() * 100}},
			{"id", []any{1<<53 + 1, 1 << 53}},
			{"card", []any{map[string]any{"country": "SE"}, map[string]any{"country": "NZ"}, map[string]any{}}},
			{"code", []any{3, "4", 7.5, "none"}},
			{"items", []any{[]any{}, []any{map[string]any{"price": random.IntN(10)}, map[string]any{"name": "x"}}}},
		} {
			if i := random.IntN(len(field.values) + 2); i <= len(field.values) {
				event[field.name] = append(field.values, nil)[i]
			}
		}
		must(t, json.NewEncoder(&events).Encode(event))
	}
	return file(t, "in.ndjson", events.String())
}

func TestDecisionsAreTheSame(t *testing.T) {
	decide := func(path string) string {
		var out strings.Builder
		options := eval.Options{Engine: eval.Engine{Rules: file(t, "rules.yaml", rules)}, Paths: []string{path}, MatchedRules: true}
		_, err := eval.Run(t.Context(), options, eval.Console{Stdout: &out})
		must(t, err)
		return out.String()
	}
	original := randomEvents(t)
	want := decide(original)
	for _, id := range []string{"large", "exact", "nordic", "code", "bare", "dear"} {
		if n := strings.Count(want, `"`+id+`"`); n == 0 {
			t.Fatalf("rule %s never matches", id)
		}
	}
	formats := []string{"ndjson", "arrow", "parquet", "avro"}
	for _, first := range formats {
		once, _ := to(t, first, original)
		for _, second := range formats {
			if twice, _ := to(t, second, once); decide(twice) != want {
				t.Errorf("decisions differ after %s and %s", first, second)
			}
		}
	}
}

func TestTerminalGetsNoBinary(t *testing.T) {
	_, err := convert.Run(t.Context(), convert.Options{Paths: []string{"-"}, Output: convert.Parquet}, eval.Console{Terminal: true})
	if err == nil || !strings.Contains(err.Error(), "garble") {
		t.Errorf("error is %v", err)
	}
}
