package avro_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/avro"
	"github.com/sluice-rules/sluice/codecs/confluent"
)

func TestFramingIsNeverGuessed(t *testing.T) {
	const schema = `{"type":"record","name":"R","fields":[{"name":"n","type":"int"},{"name":"s","type":"string"}]}`
	message := long(0) + sized("abc\x0e\x02z")
	decodeMessages(t, formatOf(schema), request(), message).expect(t, "", `{"n":0,"s":"abc\u000e\u0002z"}`)
	decodeFile(t, formatOf(schema), request(), strings.NewReader(message), 0).expect(t, "", `{"n":0,"s":"abc\u000e\u0002z"}`)
	framed := must(avro.NewFormat(avro.Options{Schema: []byte(schema), Framing: confluent.Framing{Framed: true}}))
	decodeMessages(t, framed, request(), message, long(1)+sized("abcd")).expect(t, "a byte of 0 or 1", `{"n":7,"s":"z"}`)
	decodeMessages(t, formatOf(schema), request(), "\x00\x00\x00\x00\x01"+message).expect(t, "framing confluent")
	decodeMessages(t, formatOf(""), request(), message).expect(t, "needs schema or schema_registry")
	decodeFile(t, formatOf(""), request(), strings.NewReader(message), 0).expect(t, "needs schema or schema_registry")
}

func TestSingleObjects(t *testing.T) {
	const schema = `{"type":"record","name":"R","namespace":"n","doc":"d","fields":[{"name":"v","type":["null",
		{"type":"enum","name":"E","symbols":["A","B"]},{"type":"map","values":{"type":"array","items":{"type":"fixed","name":"F","size":1}}},"R"]}]}`
	const canonical = `{"name":"n.R","type":"record","fields":[{"name":"v","type":["null",{"name":"n.E","type":"enum","symbols":["A","B"]},
		{"type":"map","values":{"type":"array","items":{"name":"n.F","type":"fixed","size":1}}},"n.R"]}]}`
	message := string(must(must(goavro.NewCodec(canonical)).SingleFromNative(nil, map[string]any{"v": goavro.Union("n.E", "B")})))
	decodeMessages(t, formatOf(schema), request(), message).expect(t, "", `{"v":"B"}`)
	decodeMessages(t, formatOf(recordOf(`"int"`)), request(), message).expect(t, "of another schema")
	// Bare values that start like other encodings.
	decodeMessages(t, formatOf(recordOf(`"int"`)), request(), "\xc3\x01").expect(t, "", `{"v":-98}`)
	decodeMessages(t, formatOf(recordOf(`{"type":"fixed","name":"F","size":6}`)), request(), "Obj\x01\x00\x00").expect(t, "", `{"v":"T2JqAQAA"}`)
}

type registry struct {
	schemas map[uint32]*confluent.Schema
	outage  error
	calls   int
}

func (r *registry) Schema(_ context.Context, id confluent.ID) (*confluent.Schema, error) {
	r.calls++
	if r.outage == nil && r.schemas[id.Number] == nil {
		return nil, confluent.ErrNoSchema
	}
	return r.schemas[id.Number], r.outage
}

func TestRegistry(t *testing.T) {
	level := confluent.Reference{Name: "x.Level", Schema: &confluent.Schema{Text: `{"type":"enum","name":"Level","namespace":"x","symbols":["LOW","HIGH"]}`}}
	box := confluent.Reference{Name: "x.Box", Schema: &confluent.Schema{
		Text: `{"type":"record","name":"x.Box","fields":[{"name":"level","type":"Level"}]}`, References: []confluent.Reference{level},
	}}
	reg := &registry{schemas: map[uint32]*confluent.Schema{
		1: {Type: "AVRO", Text: recordOf(`"long"`)},
		2: {Type: "AVRO", Text: recordOf(`["x.Level","x.Box"]`), References: []confluent.Reference{box, level}},
		3: {Type: "PROTOBUF", Text: "message M {}"},
	}}
	frame := func(id byte, payload string) []byte { return append([]byte{0, 0, 0, 0, id}, payload...) }
	req := request("v", "v.level")
	decoder := must(must(avro.NewFormat(avro.Options{Framing: confluent.Framing{Registry: reg}})).NewDecoder(req))
	chunk := &codecs.Chunk{Messages: [][]byte{frame(1, long(5)), frame(9, long(6)), nil, frame(2, long(1)+long(1)), frame(9, long(6)), frame(3, ""), frame(1, long(7))}}
	var r result
	b := must(decoder.Decode(t.Context(), chunk))
	r.add(b, req)
	r.expect(t, "schema 9: the registry has no such schema", `{"v":5}`, `{"v":{"level":"HIGH"}}`, `{"v":7}`)
	if len(r.bad) != 3 || r.bad[1].Index != 3 || r.bad[1].Place.Message != 4 || r.skipped != 1 || reg.calls != 4 || r.columns[1] != `{},"HIGH"` {
		t.Errorf("%+v after %d calls", r, reg.calls)
	}
	if typed := b.Rows.(codecs.TypedRows); typed.Schema(0) != typed.Schema(2) || typed.Schema(0) == typed.Schema(1) || b.Rows.Place(2).Message != 6 {
		t.Error("rows do not lead to their writers and messages")
	}
	reg.outage = errors.New("unreachable")
	if _, err := decoder.Decode(t.Context(), chunk); !errors.Is(err, reg.outage) {
		t.Errorf("an outage gave %v", err)
	}
	reg.outage, reg.schemas[9] = nil, reg.schemas[1]
	if b := must(decoder.Decode(t.Context(), chunk)); len(b.Bad) != 1 || reg.calls != 6 {
		t.Errorf("once the id is registered: %v after %d calls", b.Bad, reg.calls)
	}
}

func TestBadSchemas(t *testing.T) {
	for schema, want := range map[string]string{
		"{\n,":                                     "not JSON at line 2",
		recordOf(`"strin"`):                        `field "v" of record "R": unknown type "strin"`,
		recordOf(recordOf(`"int"`)):                "defined twice",
		recordOf(`[["int"]]`):                      "another union",
		`{"type":"array"}`:                         "a type is missing",
		`{"type":"fixed","name":"F","size":-1}`:    "needs a size",
		`{"type":"enum","name":"E","symbols":[1]}`: "list of strings",
		`{"type":"record","name":"R"}`:             "no list of fields",
		strings.Repeat(`{"type":"array","items":`, 300) + `"int"` + strings.Repeat("}", 300): "nested deeper",
	} {
		if _, err := avro.NewFormat(avro.Options{Schema: []byte(schema)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", schema, err, want)
		}
	}
}
