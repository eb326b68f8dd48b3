package debezium

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
)

const (
	source = `"source":{"version":"3.0","connector":"mysql","table":"t"}`
	skip   = ""
)

// typed is an update of one column v, declared as given, with the same old value.
func typed(declared, value string) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"type":"struct","field":"before","fields":[{"field":"v",%[1]s}]},`+
		`{"type":"struct","field":"after","fields":[{"field":"v",%[1]s}]}]},"payload":{"op":"u","before":{"v":%[2]s},"after":{"v":%[2]s}}}`, declared, value)
}

func decimal(scale int) string {
	return fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}`, scale)
}

func temporal(name string) string { return `"type":"int64","name":"io.debezium.time.` + name + `"` }

var valueCases = []struct{ declared, value, seen, kept string }{
	{decimal(2), `"B88="`, "19.99", "19.99"},
	{decimal(2), `"/2o="`, "-1.5", "-1.50"},
	{decimal(2), `"\/2o="`, "-1.5", "-1.50"},
	{decimal(4), `"gA=="`, "-0.0128", "-0.0128"},
	{decimal(2), `"/wA="`, "-2.56", "-2.56"},
	{decimal(2), `"AA=="`, "0", "0"},
	{decimal(-2), `"BQ=="`, "500", "500"},
	{decimal(2), `"DIAAAAAAAGQ="`, "9007199254740993", "9007199254740993"},
	{decimal(2), `"AQAAAAAAAAAA"`, "1.8446744073709552e+17", "184467440737095516.16"},
	{decimal(2), `19.99`, "19.99", "19.99"},
	{decimal(2), `"!"`, "'!'", `"!"`},
	{decimal(2), `null`, "null", "null"},
	{decimal(2), `"` + unavailableBase64 + `"`, "null", "null"},
	{`"type":"string"`, `"B88="`, "'B88='", `"B88="`},
	{`"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`, `{"scale":3,"value":"B88="}`, "1.999", "1.999"},
	{temporal("Timestamp"), "253402300799999", "wall@253402300799999", `"9999-12-31T23:59:59.999"`},
	{temporal("Timestamp"), "253402300800000", "wall@253402300800000", "253402300800000"},
	{temporal("MicroTimestamp"), "31536000000001", "wall@31536000000", `"1971-01-01T00:00:00.000001"`},
	{temporal("NanoTimestamp"), "-1", "wall@-1", `"1969-12-31T23:59:59.999999999"`},
	{temporal("ZonedTimestamp"), `"1970-01-01T01:00:01+01:00"`, "@1000", `"1970-01-01T01:00:01+01:00"`},
	{temporal("Date"), "-1", "day@-86400000", `"1969-12-31"`},
	{temporal("MicroTime"), "1500", "1.5", "1.5"},
	{temporal("Time"), "1500", "1500", "1500"},
	{`"type":"bytes"`, `"/2o="`, "xff6a", `"/2o="`},
	{`"type":"float"`, "0.1", "0.1f", "0.1"},
	{`"type":"string"`, `"` + unavailable + `"`, "null", "null"},
	{`"type":"array"`, `[ "` + unavailable + `" ]`, "null", "null"},
	{`"type":"array"`, `[null]`, "[...]", "[null]"},
	{`"type":"map"`, `{"` + unavailable + `":"` + unavailable + `"}`, "null", "null"},
	{`"type":"map","keys":{"type":"string"},"values":{` + decimal(2) + `}`, `{"a":"B88="}`, "{}", `{"a":19.99}`},
}

func TestValuesFollowTheSchema(t *testing.T) {
	for _, c := range valueCases {
		got := decode(t, plain, "v __before.v", []byte(typed(c.declared, c.value)))
		expect(t, got.values, c.seen+" "+c.seen)
		expect(t, got.kept, c.kept+" "+c.kept)
		expect(t, got.whole, `{"__op":"u","v":`+c.kept+`,"__before":{"v":`+c.kept+`}}`)
	}
}

func TestEachEventHasItsOwnSchema(t *testing.T) {
	list := `"type":"array","items":{"type":"struct","fields":[{"field":"a.b",` + temporal("Date") + `}]}`
	var messages [][]byte
	for _, event := range []string{
		typed(decimal(2), `"B88="`), typed(decimal(1), `"B88="`), `{"op":"c","after":{"v":"B88="}}`,
		typed(list, `[{"a.b":1},{}]`), typed(decimal(2), `"B88="`),
		`{"schema":{"type":"struct","fields":[{"field":"v",` + decimal(3) + `}]},"payload":{"v":"B88="}}`,
	} {
		messages = append(messages, []byte(event))
	}
	expect(t, decode(t, plain, "v[]a.b", messages...).values, "19.99", "199.9", "'B88='", "[day@86400000 null]", "19.99", "1.999")
}

var eventCases = []struct{ event, row string }{
	{`{"before":null,"after":{"a":1},` + source + `,"op":"c"}`, `{"__op":"c","a":1,"__` + source[1:] + `}`},
	{`{"op":"u","before":{"a":1},"after":{"__op":"x","a":2}}`, `{"__op":"u","a":2,"__before":{"a":1}}`},
	{`{"op":"d","before":{"a":1},"after":null}`, `{"__op":"d","a":1,"__before":{"a":1}}`},
	{"{\n \"payload\" : {\n \"op\" : \"r\" , \"after\" : { }\n } , \"schema\" : null\n}", `{"__op":"r"}`},
	{`{"payload":{"op":"c","after":{"a":1}}}`, `{"__op":"c","a":1}`},
	{`{"op":"c","after":"{\"_id\": {\"$oid\": \"ab\"},\n\"a\": {\"$numberLong\": \"7\"},\"s\":\"\ud83d\ude00\\n\",\"d\":{\"$date\":{\"$numberLong\":\"-5\"}}}"}`,
		`{"__op":"c","_id":"ab","a":7,"s":"😀\n","d":-5}`},

	{`null`, skip},
	{`{"schema":null,"payload":null}`, skip},
	{`{"op":"t","before":null,"after":null,` + source + `}`, skip},
	{`{"op":"m","message":{"prefix":"p"},` + source + `}`, skip},
	{`{"ts_ms":1}`, skip},
	{`{"status":"END","id":"5","event_count":2,"data_collections":[],"ts_ms":1}`, skip},
	{`{` + source + `,"databaseName":"d","ddl":"DROP TABLE t","tableChanges":[]}`, skip},

	{`{"op":"d","before":null,"after":null}`, codeMalformed},
	{`{"op":"u","before":{"a":1},"after":null}`, codeMalformed},
	{`{"op":"u","after":5,` + source + `}`, codeMalformed},
	{`{"op":"x","after":{"a":1},` + source + `}`, codeMalformed},
	{`{"after":{"a":1},` + source + `}`, codeMalformed},
	{`{"op":"c","after":"{\"a\":1},\"b\":{"}`, codeMalformed},
	{`{"op":"c","after":"[]",` + source + `}`, codeMalformed},
	{typed(`"name":"org.apache.kafka.connect.data.Decimal"`, `"B88="`), codeMalformed},
	{`{"op":"c",}`, "MALFORMED_JSON"},

	{`{"a":1,"__op":"d"}`, `{"a":1,"__op":"d"}`},
	{`{"op":"c","a":1}`, `{"op":"c","a":1}`},
	{`{"op":"d"}`, `{"op":"d"}`},
	{`{"op":"add","after":{"a":1}}`, `{"op":"add","after":{"a":1}}`},
	{`{"op":"u","after":"lunch"}`, `{"op":"u","after":"lunch"}`},
	{`{"before":{"a":1},"after":{"a":2}}`, `{"before":{"a":1},"after":{"a":2}}`},
	{`{"schema":"v1","payload":{"a":1}}`, `{"schema":"v1","payload":{"a":1}}`},
	{`{"payload":{"a":1}}`, `{"payload":{"a":1}}`},
	{`{"status":"END","id":"5"}`, `{"status":"END","id":"5"}`},
	{`{"ts_ms":1,"a":1}`, `{"ts_ms":1,"a":1}`},
	{`{}`, `{}`},
}

func codes(records []string) []string {
	for i, record := range records {
		if strings.HasPrefix(record, "MALFORMED_") {
			records[i], _, _ = strings.Cut(record, ":")
		}
	}
	return records
}

func TestEvents(t *testing.T) {
	var (
		messages [][]byte
		file     []byte
		want     []string
	)
	for _, c := range eventCases {
		messages, file = append(messages, []byte(c.event)), append(append(file, c.event...), '\n')
		if c.row != skip {
			want = append(want, c.row)
		}
	}
	for _, got := range []outcome{decode(t, plain, "a", messages...), read(t, plain, "a", file, 1), read(t, plain, "a", file, 0)} {
		expect(t, codes(got.whole), want...)
		if got.skipped != len(eventCases)-len(want) {
			t.Errorf("%d records are skipped", got.skipped)
		}
	}
}

func TestDeleteThenTombstone(t *testing.T) {
	f := must(NewFormat(Options{OpField: "change", Framed: true}))
	got := decode(t, f, "change a __before.a __source.table __op", []byte("\x00\x00\x00\x00\x07"+`{"op":"d","before":{"a":1,"change":2},`+source+`}`), nil)
	expect(t, got.values, "'d' 1 1 't' null")
	if got.skipped != 1 {
		t.Errorf("%d records are skipped", got.skipped)
	}
}

func TestOpFieldCannotHideTheEvent(t *testing.T) {
	if _, err := NewFormat(Options{OpField: "__source.op"}); err == nil {
		t.Error("no error")
	}
}

func TestRowThatOutgrowsALimit(t *testing.T) {
	deep := strings.Repeat("[", codecs.MaxDepth-1) + strings.Repeat("]", codecs.MaxDepth-1)
	got := decode(t, plain, "a __before.a", []byte(`{"a":1}`), []byte(`{"op":"u","after":"{}","before":"{\"a\":`+deep+`}"}`), []byte(`{`), []byte(`{"a":2}`))
	expect(t, codes(got.values), "1 null", codeMalformed, "MALFORMED_JSON", "2 null")
}

func TestNothingIsAllocatedPerRow(t *testing.T) {
	var chunk codecs.Chunk
	for range 200 {
		for _, event := range []string{typed(decimal(2), `"B88="`), typed(temporal("MicroTimestamp"), "5"), eventCases[0].event, eventCases[5].event} {
			chunk.Messages = append(chunk.Messages, []byte(event))
		}
	}
	decoder := must(plain.NewDecoder(request("v")))
	if n := testing.AllocsPerRun(3, func() { must(decoder.Decode(t.Context(), &chunk)) }); n > 150 {
		t.Errorf("%v allocations for %d rows", n, len(chunk.Messages))
	}
}

func BenchmarkDecode(b *testing.B) {
	event := []byte(typed(decimal(2), `"B88="`))
	chunk := codecs.Chunk{Messages: slices.Repeat([][]byte{event}, 1000)}
	decoder := must(plain.NewDecoder(request("v __before.v __op")))
	b.SetBytes(int64(len(event) * len(chunk.Messages)))
	for b.Loop() {
		must(decoder.Decode(b.Context(), &chunk))
	}
}

func FuzzEvents(f *testing.F) {
	for _, c := range eventCases {
		f.Add([]byte(c.event))
	}
	for _, c := range valueCases {
		f.Add([]byte(typed(c.declared, c.value)))
	}
	for _, c := range timeCases {
		f.Add([]byte(typed(temporal(c.name), c.value)))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		for _, row := range decode(t, plain, "a v[] __op __before.v __source", message).whole {
			if strings.Contains(row, "row cannot be read") || row[0] == '{' && !json.Valid([]byte(row)) {
				t.Errorf("the row is not JSON: %s", row)
			}
		}
	})
}
