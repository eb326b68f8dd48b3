package debezium

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/sluice-rules/sluice/codecs"
)

// infinite is what a rule sees of infinity, in milliseconds.
const infinite = "742170348748800000"

// inAvro returns the value, which is in Avro's JSON, as the column v of an update.
func inAvro(schema, value string) (*Format, []byte) {
	f := envelopeOf(`{"type":"record","name":"Value","fields":[{"name":"v","type":`+schema+`}]}`, `"Value"`)
	codec := must(goavro.NewCodec(strings.NewReplacer("logicalType", "ignored").Replace(schema)))
	native, _, err := codec.NativeFromTextual([]byte(value))
	image := must(codec.BinaryFromNative(long(1), must(native, err)))
	return f, change("u", image, image)
}

var timeCases = []struct{ name, value, seen, kept string }{
	{"IsoDate", `"2024-02-29Z"`, "day@1709164800000", `"2024-02-29"`},
	{"IsoDate", `"2023-02-29Z"`, "'2023-02-29Z'", ""},
	{"IsoDate", `"-5877611-06-21Z"`, "day@" + infinite, `"infinity"`},
	{"IsoDate", `"-5877611-06-22Z"`, "day@-" + infinite, `"-infinity"`},
	{"IsoDate", `"+292278994-08-16Z"`, "day@" + infinite, `"infinity"`},
	{"IsoDate", `"+292269055-12-02Z"`, "day@-" + infinite, `"-infinity"`},
	{"IsoTime", `"04:05:06.123Z"`, "14706123", "14706123"},
	{"IsoTime", `"04:65:06Z"`, "'04:65:06Z'", ""},
	{"IsoTimestamp", `"1970-01-01T00:00:01.5Z"`, "wall@1500", `"1970-01-01T00:00:01.5"`},
	{"IsoTimestamp", `"+294247-01-10T04:00:25.2Z"`, "wall@" + infinite, `"infinity"`},
	{"IsoTimestamp", `"-290308-12-21T19:59:27.6Z"`, "wall@-" + infinite, `"-infinity"`},
	{"ZonedTimestamp", `"infinity"`, "@" + infinite, ""},
	{"ZonedTimestamp", `"-infinity"`, "@-" + infinite, ""},
	{"ZonedTimestamp", `"+10000-01-01T01:00:00+01:00"`, "@253402300800000", "253402300800000"},
	{"ZonedTimestamp", `"1970-01-01T00:00:00"`, "'1970-01-01T00:00:00'", ""},
	{"Date", "-2147472692", "day@" + infinite, `"infinity"`},
	{"Date", "-625821272", "day@-" + infinite, `"-infinity"`},
	{"Timestamp", "9223372036825200000", "wall@" + infinite, `"infinity"`},
	{"MicroTimestamp", "-9223372036832400000", "wall@-" + infinite, `"-infinity"`},
	{"NanoTimestamp", "9223372036854775807", "wall@" + infinite, `"infinity"`},
	{"StructuredDate", `{"year":2024,"month":2,"day":29,"specialValue":null}`, "day@1709164800000", `"2024-02-29"`},
	{"StructuredDate", `{"year":0,"month":0,"day":0}`, "{}", ""},
	{"StructuredDate", `{"year":null,"specialValue":"NEGATIVE_INFINITY"}`, "day@-" + infinite, `"-infinity"`},
	{"StructuredTimePrecision6", `{"hour":0,"minute":1,"second":1,"picoseconds":500000000,"precision":6}`, "61000.5", "61000.5"},
	{"StructuredZonedTime", `{"hour":1,"minute":0,"second":0,"nanos":0,"offsetSeconds":7200}`, "82800000", "82800000"},
	{"StructuredTimestampPrecision3SourceColumn_v", `{"year":1970,"month":1,"day":1,"hour":1,"nanos":2000000}`, "wall@3600002", `"1970-01-01T01:00:00.002"`},
	{"StructuredZonedTimestamp", `{"year":1970,"month":1,"day":1,"hour":2,"offsetSeconds":3600,"zoneId":"CET"}`, "@3600000", `"1970-01-01T01:00:00Z"`},
	{"StructuredZonedTimestamp", `{"specialValue":"POSITIVE_INFINITY"}`, "@" + infinite, `"infinity"`},
	{"StructuredDuration", `{"years":0,"days":-1,"hours":25,"seconds":-1,"nanos":-500000000}`, "3598500", "3598500"},
	{"StructuredDuration", `{"months":1}`, "{}", ""},
}

// avroTime returns the schema and the value that Connect's Avro converter makes
// of a time in JSON.
func avroTime(name, value string) (schema, converted string) {
	named := `,"connect.name":"io.debezium.time.` + name + `"}`
	switch {
	case value[0] == '"':
		return `{"type":"string"` + named, value
	case name == "Date":
		return `{"type":"int"` + named, value
	case value[0] != '{':
		return `{"type":"long"` + named, value
	}
	var (
		parts           map[string]json.RawMessage
		fields, members []string
	)
	must(0, json.Unmarshal([]byte(value), &parts))
	for key, part := range parts {
		branch := "long"
		if part[0] == '"' {
			branch = "string"
		}
		if part[0] != 'n' {
			part = fmt.Appendf(nil, `{%q:%s}`, branch, part)
		}
		fields = append(fields, fmt.Sprintf(`{"name":%q,"type":["null",%q]}`, key, branch))
		members = append(members, fmt.Sprintf("%q:%s", key, part))
	}
	return `{"type":"record","name":"T","fields":[` + strings.Join(fields, ",") + `]` + named, "{" + strings.Join(members, ",") + "}"
}

func TestTimesReadAlikeInJSONAndAvro(t *testing.T) {
	for _, c := range timeCases {
		got := decode(t, plain, "v", []byte(typed(temporal(c.name), c.value)))
		expect(t, got.values, c.seen)
		expect(t, got.kept, cmp.Or(c.kept, c.value))
		f, message := inAvro(avroTime(c.name, c.value))
		got = decode(t, f, "v __before.v", message)
		expect(t, got.values, c.seen+" "+c.seen)
		if !json.Valid([]byte(got.whole[0])) {
			t.Errorf("%s prints as %s", c.value, got.whole[0])
		}
	}
}

func TestConnectTimestampHasNoZoneOnlyFromDebezium(t *testing.T) {
	const name, connector = "org.apache.kafka.connect.data.Timestamp", "io.debezium.connector.mysql.Source"
	for source, want := range map[string]string{"other.Source": "@5", connector: "wall@5"} {
		event := `{"schema":{"type":"struct","fields":[{"field":"v","name":"` + name + `"},{"field":"s","name":"` + source + `"}]},"payload":{"v":5}}`
		expect(t, decode(t, plain, "v", []byte(event)).values, want)
		f := avroFormat(`{"type":"record","name":"R","fields":[{"name":"v","type":{"type":"long","logicalType":"timestamp-millis","connect.name":"` + name + `"}},
			{"name":"s","type":{"type":"record","name":"Source","fields":[],"connect.name":"` + source + `"}}]}`)
		expect(t, decode(t, f, "v", long(5)).values, want)
	}
}

func TestPlaceholdersOfEveryTypeAreNull(t *testing.T) {
	codes := func(spell func(code int64) string) string {
		var elements []string
		for _, code := range []byte(unavailable) {
			elements = append(elements, spell(int64(code)))
		}
		return "[" + strings.Join(elements, ",") + "]"
	}
	array := func(items string) [2]string {
		return [2]string{`"type":"array","items":{` + items + `}`, `{"type":"array","items":{` + strings.Replace(items, `"name"`, `"connect.name"`, 1) + `}}`}
	}
	counts := codes(func(code int64) string { return fmt.Sprint(code) })
	for _, c := range []struct {
		schemas [2]string
		value   string
	}{
		{[2]string{`"type":"string"`, `"string"`}, fmt.Sprintf("%q", unavailableHstore)},
		{[2]string{`"type":"map"`, `{"type":"map","values":"string"}`}, unavailableHstore},
		{array(`"type":"string","name":"io.debezium.data.Uuid"`), `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`},
		{array(`"type":"string","name":"io.debezium.time.ZonedTimestamp"`), `["` + unavailable + `"]`},
		{array(`"type":"long"`), counts},
		{array(`"type":"float"`), codes(func(code int64) string { return fmt.Sprint(code, ".0") })},
		{array(`"type":"int","name":"io.debezium.time.Date"`), counts},
		{array(`"type":"long","name":"io.debezium.time.MicroTimestamp"`), counts},
		{array(`"type":"long","name":"io.debezium.time.NanoTime"`), counts},
		{array(`"type":"long","name":"io.debezium.time.MicroDuration"`), counts},
		{[2]string{array(decimal(2))[0]}, codes(func(code int64) string { return string(must(json.Marshal(big.NewInt(100 * code).Bytes()))) })},
	} {
		check := func(value string, null bool) {
			t.Helper()
			results := []outcome{decode(t, plain, "v v[] __before.v", []byte(typed(c.schemas[0], value)))}
			if c.schemas[1] != "" {
				f, message := inAvro(c.schemas[1], value)
				results = append(results, decode(t, f, "v v[] __before.v", message))
			}
			for _, got := range results {
				if (got.values[0] == "null null null") != null || (got.kept[0] == "null null null") != null || strings.Contains(got.whole[0], `"v":null`) != null {
					t.Errorf("%s in %s gives %+v", value, c.schemas[0], got)
				}
			}
		}
		check(c.value, true)
		if c.value == counts {
			check(strings.Replace(counts, "101]", "102]", 1), false)
		}
	}
}

func TestMongoDBDeleteWithNoImage(t *testing.T) {
	const event = `{"op":"d","before":null,"after":null,"source":{"version":"3.0","connector":"mongodb"}}`
	req := request("__op _id __source.connector")
	for key, id := range map[string]string{
		`{"id": "{\"$oid\": \"67ab\"}"}`:          "'67ab'",
		`{"schema":{},"payload":{"id":"1004"}}`:   "1004",
		"\x00\x00\x00\x00\x01" + `{"id":"\"a\""}`: "'a'",
		`{"id":"1,\"amount\":2"}`:                 "null",
		"\x00\x00\x00\x00\x01\x02":                "null",
		"":                                        "null",
	} {
		var got outcome
		chunk := codecs.Chunk{Messages: [][]byte{[]byte(event)}, Metadata: []codecs.Metadata{{Key: []byte(key)}}}
		got.add(must(must(plain.NewDecoder(req)).Decode(t.Context(), &chunk)), req)
		expect(t, got.values, "'d' "+id+" 'mongodb'")
	}
	expect(t, read(t, plain, "__op _id", []byte(event), 0).values, "'d' null")
}
