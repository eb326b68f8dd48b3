package avro_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/avro"
)

func TestValues(t *testing.T) {
	logical := func(base, name string) string { return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name) }
	connect := func(base, name string) string { return fmt.Sprintf(`{"type":%q,"connect.name":%q}`, base, name) }
	const (
		money    = `["null",{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}]`
		duration = `{"type":"fixed","name":"F","size":12,"logicalType":"duration"}`
		variable = `{"type":"record","name":"V","connect.name":"io.debezium.data.VariableScaleDecimal",
			"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`
		second, wall = `"1970-01-01T00:00:01Z"`, `"1970-01-01T00:00:01"`
	)
	for _, c := range []struct{ schema, data, printed, column, arrow string }{
		{money, long(1) + sized("\x19"), "0.25", "0.25", "decimal(10, 2)"},
		{money, long(1) + sized("\xff\x38"), "-2.00", "-2", "decimal(10, 2)"},
		{money, long(0), "null", "null", "decimal(10, 2)"},
		{logical("bytes", "decimal"), sized("\x00" + strings.Repeat("\xff", 8)), "18446744073709551615", "18446744073709551615", "null"},
		{logical("bytes", "big-decimal"), sized(sized("\x7b") + long(1)), "12.3", "12.3", "null"},
		{logical("bytes", "big-decimal"), sized("\x7b"), `"ew=="`, `"ew=="`, "null"},
		{variable, long(-3) + sized("\x05"), "5e3", "5000", "null"},
		{`{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"1"}}`, sized("\xfb"), "-0.5", "-0.5", "null"},
		{logical("int", "date"), long(-1), `"1969-12-31"`, `"1969-12-31"`, "date32"},
		{logical("int", "time-millis"), long(1500), `"00:00:01.5"`, "1500", "time32[ms]"},
		{logical("long", "time-micros"), long(1500), `"00:00:00.0015"`, "1.5", "time64[us]"},
		{logical("long", "timestamp-millis"), long(1000), second, second, "timestamp[ms, tz=UTC]"},
		{logical("long", "timestamp-micros"), long(-1), `"1969-12-31T23:59:59.999999Z"`, `"1969-12-31T23:59:59.999Z"`, "timestamp[us, tz=UTC]"},
		{logical("long", "local-timestamp-nanos"), long(1e9), wall, wall, "timestamp[ns]"},
		{logical("long", "timestamp-millis"), long(math.MaxInt64), "9223372036854775807", "9223372036854775807", "timestamp[ms, tz=UTC]"},
		{logical("string", "date"), sized("x"), `"x"`, `"x"`, "utf8"},
		{logical("long", "unheard-of"), long(7), "7", "7", "int64"},
		{duration, "\x00\x00\x00\x00\x01\x00\x00\x00\x02\x00\x00\x00", `{"months":0,"days":1,"nanoseconds":2000000}`, "86400002", "month_day_nano_interval"},
		{duration, "\x01" + strings.Repeat("\x00", 11), `{"months":1,"days":0,"nanoseconds":0}`, "{}", "month_day_nano_interval"},
		{`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, marker, `"30313233-3435-3637-3839-616263646566"`, `"30313233-3435-3637-3839-616263646566"`, "utf8"},
		{connect("int", "io.debezium.time.Date"), long(1), `"1970-01-02"`, `"1970-01-02"`, "date32"},
		{connect("long", "io.debezium.time.MicroTimestamp"), long(1e6), wall, wall, "timestamp[us]"},
		{connect("long", "org.apache.kafka.connect.data.Timestamp"), long(1000), second, second, "timestamp[ms, tz=UTC]"},
		{connect("string", "io.debezium.time.IsoDate"), sized("1970-01-02Z"), `"1970-01-02"`, `"1970-01-02"`, "date32"},
		{connect("string", "io.debezium.time.IsoTimestamp"), sized("1970-01-01T00:00:01Z"), wall, wall, "timestamp[us]"},
		{connect("string", "io.debezium.time.IsoTime"), sized("00:00:01.5Z"), `"00:00:01.5"`, "1500", "time64[ns]"},
		{connect("int", "io.debezium.time.Date"), long(-2147472692), `"infinity"`, `"infinity"`, "date32"},
		{connect("long", "io.debezium.time.NanoTime"), long(2e9), `"00:00:02"`, "2000", "time64[ns]"},
		{connect("long", "io.debezium.time.MicroDuration"), long(-2500), "-2500", "-2.5", "duration[us]"},
		{connect("string", "io.debezium.time.ZonedTimestamp"), sized("1970-01-01T02:00:01+02:00"), `"1970-01-01T02:00:01+02:00"`, second, "timestamp[us, tz=UTC]"},
		{connect("string", "io.debezium.time.ZonedTimestamp"), sized("infinity"), `"infinity"`, `"infinity"`, "timestamp[us, tz=UTC]"},
		{`"string"`, sized("\xff"), "\"\ufffd\"", `"/w=="`, "utf8"},
		{`["int","string"]`, long(1) + sized("a"), `"a"`, `"a"`, "null"},
		{`["null","R"]`, long(1) + long(0), `{"v":null}`, "{}", "null"},
		{`{"type":"array","items":"int"}`, long(-1) + sized(long(4)) + long(1) + long(5) + long(0), "[4,5]", `[{"":4},{"":5}]`, "list<item: int32, nullable>"},
	} {
		f := formatOf(recordOf(c.schema))
		r := decodeMessages(t, f, request("v"), c.data)
		r.expect(t, "", `{"v":`+c.printed+`}`)
		if len(r.records) == 0 {
			continue
		}
		b := must(must(f.NewDecoder(codecs.Request{})).Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{[]byte(c.data)}}))
		if typ := b.Rows.(codecs.TypedRows).Schema(0).Field(0).Type.String(); r.kept[0] != c.printed || r.columns[0] != c.column || typ != c.arrow {
			t.Errorf("%s: kept %s, column %s, type %s; want %s, %s, %s", c.schema, r.kept[0], r.columns[0], typ, c.printed, c.column, c.arrow)
		}
	}
}

func TestDecimalsAreExactOrCorrectlyRounded(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		data, scale := make([]byte, 1+rng.IntN(14)), rng.IntN(25)
		for i := range data {
			data[i] = byte(rng.Uint32())
		}
		n, power := new(big.Int).SetBytes(data), new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
		if rng.IntN(3) == 0 {
			n.Mul(n, power)
		}
		if rng.IntN(2) == 0 {
			n.Neg(n)
		}
		data = new(big.Int).Mod(n, new(big.Int).Lsh(big.NewInt(1), 256)).FillBytes(make([]byte, 32))
		f := formatOf(recordOf(fmt.Sprintf(`{"type":"fixed","name":"F","size":32,"logicalType":"decimal","precision":76,"scale":%d}`, scale)))
		b := must(must(f.NewDecoder(request("v"))).Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{data}}))
		want, col := new(big.Rat).SetFrac(n, power), b.Columns.Column(0)
		if printed := string(must(b.Rows.AppendKept(nil, 0, 0))); printed != want.FloatString(scale) {
			t.Fatalf("%s printed as %s", want.FloatString(scale), printed)
		}
		floats, isFloat := col.(*array.Float64)
		if want.IsInt() && (want.Num().IsInt64() || want.Num().IsUint64()) {
			if isFloat || col.ValueStr(0) != want.Num().String() {
				t.Fatalf("%s became the %s %s", want, col.DataType(), col)
			}
		} else if nearest, _ := want.Float64(); !isFloat || floats.Value(0) != nearest {
			t.Fatalf("%s became %s, want %v", want, col, nearest)
		}
	}
}

func TestInvalidTextIsBytesAtAnyPosition(t *testing.T) {
	f := formatOf(`{"type":"record","name":"R","fields":[{"name":"before","type":"bytes"},{"name":"v","type":"string"}]}`)
	for before := range 10 {
		for size := range 30 {
			for at := range size {
				text := []byte(strings.Repeat("a", size))
				text[at] = 0x80
				r := decodeMessages(t, f, request("v"), sized(marker[:before])+sized(string(text)))
				if want := string(must(json.Marshal(text))); r.columns[0] != want {
					t.Fatalf("after %d bytes, %q became %s", before, text, r.columns[0])
				}
			}
		}
	}
}

func TestRootsOtherThanRecords(t *testing.T) {
	decodeMessages(t, formatOf(`"long"`), request(), long(3)).expect(t, "", `{"value":3}`)
	r := decodeMessages(t, formatOf(`["null",`+recordOf(`"int"`)+`,{"type":"map","values":"string"}]`), request("v", "a.b"),
		long(1)+long(5), long(0), long(2)+long(2)+sized("v")+sized("x")+sized("a.b")+sized("y")+long(0))
	r.expect(t, "", `{"v":5}`, `{"v":"x","a.b":"y"}`)
	if got := fmt.Sprint(r.skipped, r.columns, r.kept); got != `1 [5,null "x","y"] [5,null "x","y"]` {
		t.Error(got)
	}
}

func TestBadValuesAreBadWhateverIsWanted(t *testing.T) {
	for _, c := range []struct{ schema, data, fault string }{
		{`"string"`, long(1 << 40), `field "v", at byte 0 of the record: the data ends`},
		{`"bytes"`, long(-1), "negative"},
		{`"long"`, strings.Repeat("\xff", 11), "more than 64 bits"},
		{`"int"`, long(1 << 31), "more than 32 bits"},
		{`"int"`, long(1) + "x", "ends at byte 1 of 2"},
		{`"double"`, "1234567", "the data ends"},
		{`"boolean"`, "\x02", "neither 0 nor 1"},
		{`{"type":"enum","name":"E","symbols":["A"]}`, long(1), "no such symbol"},
		{`["null","int"]`, long(-1), "no such branch"},
		{`["null","int","string"]`, long(3), "no such branch"},
		{`{"type":"array","items":"null"}`, long(1<<62) + long(0), "take no bytes"},
		{`{"type":"array","items":{"type":"array","items":"null"}}`, long(9) + strings.Repeat(long(4000)+long(0), 9) + long(0), "take no bytes"},
		{`{"type":"map","values":"null"}`, long(math.MinInt64) + long(0), "the data ends"},
		{`"R"`, "", "nested deeper"},
		{`["null","R"]`, strings.Repeat(long(1), 20_000) + long(0), "nested deeper"},
	} {
		for _, req := range []codecs.Request{request(), request("v", "v.v")} {
			decodeMessages(t, formatOf(recordOf(c.schema)), req, c.data).expect(t, c.fault)
		}
	}
}

func TestNamedTypesDoNotExplode(t *testing.T) {
	for _, leaf := range []string{`"null"`, `"int"`} {
		schema := `{"type":"record","name":"T0","fields":[{"name":"a","type":` + leaf + `}]}`
		for i := range 60 {
			schema = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":%s},{"name":"b","type":"T%d"}]}`, i+1, schema, i)
		}
		b := must(must(formatOf(schema).NewDecoder(request("a.b.a"))).Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{{}}}))
		if good := leaf == `"null"`; good != (len(b.Bad) == 0) {
			t.Fatalf("%s: bad records %v", leaf, b.Bad)
		} else if good && b.Rows.(codecs.TypedRows).Schema(0).NumFields() != 2 {
			t.Error("the schema lacks fields")
		}
	}
}

func TestSchemaBeyondJSON(t *testing.T) {
	const schema = `/* A licence, with a "quote.
	*/ {"type": "record", "name": "R", "doc": "not a // comment, \" or /* NaN", // the fields
		"fields": [{"name": "NaN", "type": "double", "default": NaN}, {"name": "b", "type": "float", "default": -Infinity}]} // end`
	value, want := strings.Repeat("\x00", 12), `{"NaN":0,"b":0}`
	decodeMessages(t, formatOf(schema), request(), value).expect(t, "", want)
	decodeMessages(t, formatOf(""), request(), header(schema, "null")+block(1, value)).expect(t, "", want)
	for schema, line := range map[string]string{"/*\n*/\n{NaN: 1}": "line 3", `"int" /*/`: "line 1", "\n\"int\\": "line 2"} {
		if _, err := avro.NewFormat(avro.Options{Schema: []byte(schema)}); err == nil || !strings.Contains(err.Error(), "not JSON at "+line) {
			t.Errorf("%q gives %v", schema, err)
		}
	}
}
