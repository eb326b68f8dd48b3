package protobuf

import (
	"context"
	"encoding/base64"
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
)

const several = proto3 + `package shop;
	message Order { int32 first = 1; message Line { int32 n = 1; } }
	message Refund { int32 second = 1; message Line { int32 nested = 1; } }`

func descriptorOf(file string) *descriptorpb.FileDescriptorProto {
	return protodesc.ToFileDescriptorProto(formatOf(file, false).message.desc.ParentFile())
}

func TestLoad(t *testing.T) {
	set := func(files ...*descriptorpb.FileDescriptorProto) string {
		return string(must(proto.Marshal(&descriptorpb.FileDescriptorSet{File: files})))
	}
	lacking := descriptorOf("small.proto")
	lacking.Dependency = []string{"gone.proto"}
	read := readFrom(map[string]string{
		"shop.proto":           several,
		"root/acme/v1/a.proto": proto3 + `import "acme/b.proto"; import "c.proto"; message A { B b = 1; C c = 2; }`,
		"root/acme/b.proto":    proto3 + `message B {}`,
		"root/acme/v1/c.proto": proto3 + `message C {}`,
		"missing.proto":        proto3 + `import "gone.proto";`,
		"escape.proto":         proto3 + `import "../shop.proto";`,
		"broken.proto":         proto3 + "\nmessage A { int32 a = ; }",
		"twice.proto":          proto3 + "message A { int32 a = 1; int32 b = 1; }",
		"known.desc":           set(descriptorOf("known.proto"), descriptorOf("known.proto")),
		"edition.desc":         set(descriptorOf("edition.proto")),
		"lacking.desc":         set(lacking),
		"text.desc":            several,
	})
	for _, c := range []struct{ file, message, chosen, fault string }{
		{"root/acme/v1/a.proto", "", "A", ""},
		{"root/acme/v1/a.proto", "B", "B", ""},
		{"known.desc", "", "t.M", ""},
		{"edition.desc", ".t.M", "t.M", ""},
		{"shop.proto", "Refund.Line", "shop.Refund.Line", ""},
		{"shop.proto", "", "", "name one with message: shop.Order, shop.Refund"},
		{"shop.proto", "shop.Refnud", "", `did you mean "shop.Refund"?`},
		{"shop.proto", "Line", "", "ambiguous"},
		{"shop.proto", "Customer", "", "it has shop.Order"},
		{"missing.proto", "", "", `cannot import "gone.proto"`},
		{"escape.proto", "", "", "no . or .."},
		{"broken.proto", "", "", "broken.proto:2:"},
		{"twice.proto", "", "", "same tag"},
		{"lacking.desc", "", "", "--include_imports"},
		{"text.desc", "", "", "not a descriptor set"},
		{"", "", "", "give descriptor"},
	} {
		f, err := NewFormat(Options{Descriptor: c.file, Message: c.message, ReadFile: read})
		if c.fault != "" {
			expectError(t, err, c.fault)
		} else if err != nil || string(f.message.desc.FullName()) != c.chosen {
			t.Errorf("%+v: %v", c, err)
		}
	}
	for name := range builtins {
		if _, err := compile(name, noSource); err != nil {
			t.Error(err)
		}
	}
}

type fakeRegistry map[uint32]*confluent.Schema

var errDown = errors.New("down")

func (r fakeRegistry) Schema(_ context.Context, id confluent.ID) (*confluent.Schema, error) {
	switch schema, known := r[id.Number]; {
	case !known:
		return nil, confluent.ErrNoSchema
	case schema == nil:
		return nil, errDown
	default:
		return schema, nil
	}
}

func framed(id byte, rest string) []byte { return append([]byte{0, 0, 0, 0, id}, rest...) }

func registered(text string, references ...confluent.Reference) *confluent.Schema {
	return &confluent.Schema{Type: "PROTOBUF", Text: text, References: references}
}

func TestMessageIndexes(t *testing.T) {
	read := readFrom(map[string]string{"shop.proto": several})
	messages := [][]byte{framed(1, "\x00\x08\x07"), framed(1, "\x02\x02\x08\x07"), framed(1, "\x04\x02\x00\x08\x07"), framed(1, "\x00"), framed(1, "\x02\x04"), framed(1, "\x01"), framed(1, ""), []byte("\x08\x07")}
	for _, framing := range []confluent.Framing{{Framed: true}, {Registry: fakeRegistry{1: registered(several)}}} {
		f := must(NewFormat(Options{Descriptor: "shop.proto", ReadFile: read, Framing: framing}))
		expect(t, listing(decode(t, f, codecs.Request{}, messages...)), `{"first":7}`, `{"second":7}`, `{"nested":7}`, `{"first":0}`,
			"name no message", "message indexes", "message indexes", "expected Confluent framing")
	}
	f := must(NewFormat(Options{Descriptor: "shop.proto", ReadFile: read, Message: "Refund", Delimited: true, Framing: confluent.Framing{Framed: true}}))
	expect(t, listing(decode(t, f, codecs.Request{}, delimited(messages[0], messages[2]))), `{"second":7}`, `{"second":7}`)
}

func TestWriterSchemas(t *testing.T) {
	money := registered(proto3 + `import "google/type/money.proto"; message Price { google.type.Money money = 1; }`)
	f := must(NewFormat(Options{Framing: confluent.Framing{Registry: fakeRegistry{
		1: registered(proto3 + `message M { string id = 7; }`),
		2: registered(proto3+`import "price.proto"; message M { int32 id = 1; Price price = 2; }`, confluent.Reference{Name: "price.proto", Schema: money}),
		3: registered(base64.StdEncoding.EncodeToString(must(proto.Marshal(descriptorOf("small.proto"))))),
		4: registered(proto3 + `message M { repeated TagsEntry tags = 1; message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; } }`),
		5: {Type: "AVRO", Text: `"int"`},
		6: registered("message {"),
		7: nil,
	}}}))
	batch := decode(t, f, request("id", "price.money.units"), framed(1, "\x00\x3a\x01a"), framed(2, "\x00\x08\x05\x12\x04\x0a\x02\x10\x09"), framed(3, "\x00"),
		framed(4, "\x00\x0a\x05\x0a\x01k\x10\x03"), framed(5, "\x00"), framed(6, "\x00"), framed(9, "\x00"), framed(1, "\x00\x3a\x01b"))
	expect(t, listing(batch), `{"id":"a"}`, `"units":9`, defaults, `{"tags":{"k":3}}`, `"AVRO", not PROTOBUF`, "schema 6: it does not compile", "no such schema", `{"id":"b"}`)
	expect(t, []string{cellJSON(batch, 0, 0), cellJSON(batch, 0, 1), cellJSON(batch, 1, 1), cellJSON(batch, 1, 4)}, `"a"`, "5", "9", "null")
	if typed := batch.Rows.(codecs.TypedRows); typed.Schema(0) != typed.Schema(4) || typed.Schema(0) == typed.Schema(1) {
		t.Error("rows do not share a schema exactly when they share a writer's")
	}
	if _, err := must(f.NewDecoder(codecs.Request{})).Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{framed(7, "\x00")}}); !errors.Is(err, errDown) {
		t.Errorf("an outage gave %v, and must fail the chunk", err)
	}
}

func TestMessageIndexesBesideMaps(t *testing.T) {
	const nested = `message A { int32 a = 1; } message B { int32 b = 1; } }`
	const implied = proto3 + `message M { map<string, int32> tags = 1; ` + nested
	const spelled = proto3 + `message M { repeated TagsEntry tags = 1; message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; } ` + nested
	read := readFrom(map[string]string{"m.proto": implied})
	serialized := base64.StdEncoding.EncodeToString(must(proto.Marshal(protodesc.ToFileDescriptorProto(must(compile("m.proto", read))))))
	messages := [][]byte{framed(1, "\x04\x00\x00"), framed(1, "\x04\x00\x02"), framed(1, "\x04\x00\x04"), framed(1, "\x04\x00\x06")}
	const a, b, none = `{"a":0}`, `{"b":0}`, "name no message"
	for text, want := range map[string][]string{implied: {a, b, b, none}, spelled: {none, a, b, none}, serialized: {none, a, b, none}} {
		f := must(NewFormat(Options{Framing: confluent.Framing{Registry: fakeRegistry{1: registered(text)}}}))
		expect(t, listing(decode(t, f, codecs.Request{}, messages...)), want...)
	}
	local := must(NewFormat(Options{Descriptor: "m.proto", ReadFile: read, Framing: confluent.Framing{Framed: true}}))
	expect(t, listing(decode(t, local, codecs.Request{}, messages...)), a, "give message", b, none)
}

func TestPublicImportStandsForItsFile(t *testing.T) {
	const wrapper = proto3 + `import public "leaf.proto";`
	const leaf = proto3 + `import "confluent/type/variant.proto"; import "confluent/types/decimal.proto";
		message Leaf { confluent.type.Variant v = 1; confluent.type.Decimal d = 2; }`
	read := readFrom(map[string]string{"wrapper.proto": wrapper, "leaf.proto": leaf})
	registry := fakeRegistry{1: registered(wrapper, confluent.Reference{Name: "leaf.proto", Schema: registered(leaf)})}
	for _, framing := range []confluent.Framing{{Framed: true}, {Registry: registry}} {
		f := must(NewFormat(Options{Descriptor: "wrapper.proto", ReadFile: read, Framing: framing}))
		expect(t, listing(decode(t, f, codecs.Request{}, framed(1, "\x00\x12\x03\x0a\x01\x07"))), `{"v":null,"d":7}`)
	}
}

func FuzzFraming(f *testing.F) {
	format := must(NewFormat(Options{Framing: confluent.Framing{Registry: fakeRegistry{1: registered(several), 2: registered(sources["three.proto"])}}}))
	f.Add(framed(1, "\x04\x02\x00\x08\x07"))
	f.Add(framed(2, "\x04\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if records := listing(decode(t, format, request("first", "s"), append([]byte{}, data...))); len(records) != 1 {
			t.Errorf("got %q", records)
		}
	})
}
