package debezium

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/sluice-rules/sluice/codecs/avro"
)

func long(n int) []byte    { return binary.AppendVarint(nil, int64(n)) }
func text(s string) []byte { return append(long(len(s)), s...) }

var absent, present = long(0), long(1)

func avroFormat(schema string) *Format {
	return must(NewFormat(Options{Avro: must(avro.NewFormat(avro.Options{Schema: []byte(schema)}))}))
}

func envelopeOf(before, after string) *Format {
	return avroFormat(`{"type":"record","name":"Envelope","fields":[{"name":"before","type":["null",` + before + `]},{"name":"after","type":["null",` + after + `]},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"table","type":"string"}]}},{"name":"op","type":"string"}]}`)
}

func change(op string, before, after []byte) []byte {
	return slices.Concat(before, after, text("t"), text(op))
}

func TestAvro(t *testing.T) {
	f := envelopeOf(`{"type":"record","name":"Value","fields":[
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
		{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}},
		{"name":"note","type":"string"},{"name":"blob","type":"bytes"},{"name":"tags","type":{"type":"array","items":"string"}}]}`, `"Value"`)
	image := func(price, rest string) []byte {
		return slices.Concat(present, text(price), long(2000), text(rest), text(rest), long(1), text(rest), long(0))
	}
	old, changed := image("\x07\xcf", "a"), image("\xff\x6a", unavailable)
	got := decode(t, f, "__op price at note blob tags[] __before.price __source.table",
		change("c", absent, old), change("u", old, changed), change("t", absent, absent), change("d", absent, absent), []byte{9}, change("d", old, absent), nil)
	expect(t, codes(got.values), "'c' 19.99 wall@2 'a' x61 ['a'] null 't'", "'u' -1.5 wall@2 null null null 19.99 't'",
		codeMalformed, "MALFORMED_AVRO", "'d' 19.99 wall@2 'a' x61 ['a'] 19.99 't'")
	expect(t, got.kept[1:2], `"u" -1.50 "1970-01-01T00:00:00.002" null null null 19.99 "t"`)
	expect(t, got.whole[:1], `{"__op":"c","price":19.99,"at":"1970-01-01T00:00:00.002","note":"a","blob":"YQ==","tags":["a"],"__source":{"table":"t"}}`)
	if got.skipped != 2 {
		t.Errorf("%d records are skipped", got.skipped)
	}
}

func TestAvroMongoDB(t *testing.T) {
	got := decode(t, envelopeOf(`"string"`, `"string"`), "__op a.b __source.table", change("c", absent, append(long(1), text(`{"a": {"b": 2}}`)...)))
	expect(t, got.values, "'c' 2 't'")
	expect(t, got.kept, `"c" 2 "t"`)
}

func TestAvroWithNoEnvelope(t *testing.T) {
	f := avroFormat(`{"type":"record","name":"Row","fields":[{"name":"op","type":["null","string"]},{"name":"on","type":{"type":"int","logicalType":"date"}}]}`)
	got := decode(t, f, "__op op on", slices.Concat(absent, long(1)), slices.Concat(present, text("c"), long(1)))
	expect(t, got.values, "null null day@86400000", "null 'c' day@86400000")
	if got := decode(t, avroFormat(`{"type":"record","name":"Heartbeat","fields":[{"name":"ts_ms","type":"long"}]}`), "a", long(5)); got.skipped != 1 {
		t.Errorf("a heartbeat gives %+v", got)
	}
}
