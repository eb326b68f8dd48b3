package json_test

import (
	"bytes"
	stdjson "encoding/json"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
)

func viewOf(path string, typ arrow.DataType) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: path, Type: typ}}, nil)
}

func bareDecoder(views *arrow.Schema) codecs.Decoder {
	return must(json.Format{Bare: true}.NewDecoder(codecs.Request{Views: views, Keep: []string{"value"}}))
}

func TestBareMessages(t *testing.T) {
	text, number, other := viewOf("value", arrow.BinaryTypes.String), viewOf("value", arrow.PrimitiveTypes.Float64), viewOf("a", arrow.BinaryTypes.String)
	key := viewOf("__key", arrow.BinaryTypes.String)
	for message, want := range map[string]string{
		"21.5": "21.5", " -3e2\r\n": "-3e2", "true": "true", `"o\"n"`: `"o\"n"`, "ON": `"ON"`, "21.5 °C": `"21.5 °C"`, "NaN": `"NaN"`,
		"007": `"007"`, "\ufeff22": "22", "2026-03-01T10:00:00Z": `"2026-03-01T10:00:00Z"`,
		`{"a":`: "", `5}`: "", `"cut`: "", `"a":1`: "", `"a" "b"`: "", "null": "", "[1]": "", "1\n2": "", "21,5": "", "a,b": "", "a\tb": "", "a=1": "",
		"a: 1": "", "<a/>": "", "\n\nHelloWorld": "", "\t5": "", "\x08\x01": "", "O\x00N": "", "\xffON": "", strings.Repeat("a", 65): "",
	} {
		words := want != "" && want != strings.Trim(message, " \r\n\ufeff")
		for views, taken := range map[*arrow.Schema]bool{text: want != "", number: want != "" && !words, key: want != "" && !words, other: false} {
			b := decodeMessages(t, bareDecoder(views), message)
			if (b.Columns.NumRows() == 1) != taken || (len(b.Bad) == 0) != taken {
				t.Fatalf("%q under %v gives %d rows and %v", message, views, b.Columns.NumRows(), b.Bad)
			}
			if !taken {
				continue
			}
			if got := must(b.Rows.AppendKept(nil, 0, 0)); string(got) != want || string(b.Rows.Raw(0)) != message {
				t.Errorf("%q gives %s, from %q", message, got, b.Rows.Raw(0))
			}
			if b.HasWrappers(text) || b.HasWrappers(number) != words || !b.HasWrappers(other) {
				t.Errorf("%q: other rules would not share the batch as they should", message)
			}
		}
	}
}

func FuzzBareMessages(f *testing.F) {
	for _, seed := range []string{"21.5", `"on"`, "ON", `"a":1`} {
		f.Add([]byte(seed))
	}
	d := bareDecoder(viewOf("value", arrow.BinaryTypes.String))
	f.Fuzz(func(t *testing.T, message []byte) {
		if !json.IsBare(message) {
			return
		}
		b := decodeMessages(t, d, string(message))
		var record map[string]any
		decoder := stdjson.NewDecoder(bytes.NewReader(must(b.Rows.AppendJSON(nil, 0))))
		decoder.UseNumber()
		if err := decoder.Decode(&record); err != nil || b.Records() != 1 || len(record) != 1 || record["value"] == nil {
			t.Errorf("got %v, %v", record, err)
		}
	})
}
