package confluent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/json"
)

const header = "\x00\x00\x00\x01\x02"

func TestFrames(t *testing.T) {
	const guid, guidText = "\x01" + "0123456789abcdef", "30313233-3435-3637-3839-616263646566"
	inHeader := func(values ...[]byte) (m codecs.Metadata) {
		for _, value := range values {
			m.Headers = append(m.Headers, codecs.Header{Name: "__value_schema_id", Value: value}, codecs.Header{Name: "__key_schema_id", Value: []byte(header)})
		}
		return m
	}
	for _, c := range []struct {
		message  string
		metadata codecs.Metadata
		want     string
	}{
		{header + "x", codecs.Metadata{}, "258 in t: x"},
		{header + "x", codecs.Metadata{Log: &codecs.Log{Topic: "u"}}, "258 in u: x"},
		{guid + "x", codecs.Metadata{}, guidText + " in : x"},
		{"x", inHeader([]byte(header), []byte(guid)), guidText + " in : x"},
		{header + "x", inHeader([]byte(guid), nil), "258 in t: x"},
		{"\x00\x00", codecs.Metadata{}, "the message has only 2 of its 5 bytes"},
		{header, inHeader([]byte(guid[:9])), "the header __value_schema_id has only 9 of its 17 bytes"},
		{`{"a":1}`, codecs.Metadata{}, "found 0x7b"},
	} {
		var frame confluent.Frame
		got := fmt.Sprint(frame.Read(&codecs.Chunk{Topic: "t", Metadata: []codecs.Metadata{c.metadata}}, 0, []byte(c.message)))
		if got == "<nil>" {
			got = fmt.Sprintf("%s in %s: %s", frame.ID, frame.ID.Topic, c.message[frame.PayloadAt([]byte(c.message)):])
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.message, got, c.want)
		}
	}
}

// decode lists a chunk's records in order, with their places.
func decode(t *testing.T, chunk *codecs.Chunk) (records []string, skipped int) {
	t.Helper()
	decoder, err := confluent.Strip(json.Format{}, nil).NewDecoder(codecs.Request{})
	if err != nil {
		t.Fatal(err)
	}
	batch, err := decoder.Decode(t.Context(), chunk)
	if err != nil {
		t.Fatal(err)
	}
	row, bad, last := 0, batch.Bad, 0
	for i := range batch.Records() {
		var (
			place codecs.Place
			text  string
		)
		if len(bad) > 0 && bad[0].Index == i {
			place, text, bad = bad[0].Place, bad[0].Code+" "+string(bad[0].Bytes), bad[1:]
		} else {
			place, text = batch.Rows.Place(row), string(batch.Rows.Raw(row))
			row++
		}
		if place.Message < last {
			t.Fatalf("record %d is of message %d, after one of message %d", i, place.Message, last)
		}
		last, records = place.Message, append(records, fmt.Sprintf("%d@%d %s", place.Message, place.Offset, text))
	}
	return records, batch.Skipped
}

func TestStripMessages(t *testing.T) {
	got, skipped := decode(t, &codecs.Chunk{Messages: [][]byte{
		[]byte(`{"bare":1}`), []byte(header + `[{"a":1},{"a":2}]`), nil, []byte(header + `{"a":`), []byte(header), []byte(header + `{"a":3}`), {},
	}})
	want := []string{
		`0@0 MALFORMED_CONFLUENT {"bare":1}`, `1@6 {"a":1}`, `1@14 {"a":2}`, `3@5 MALFORMED_JSON {"a":`,
		"4@0 MALFORMED_CONFLUENT " + header, `5@5 {"a":3}`, "6@0 MALFORMED_CONFLUENT ",
	}
	if !slices.Equal(got, want) || skipped != 1 {
		t.Errorf("got %q with %d skipped, want %q with 1", got, skipped, want)
	}
}

func TestStripFile(t *testing.T) {
	reader, err := confluent.Strip(json.Format{}, nil).Open(t.Context(), codecs.File{Stream: strings.NewReader(header + `{"a":1}`)}, codecs.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	chunk, err := reader.Next(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := decode(t, chunk); !slices.Equal(got, []string{`0@5 {"a":1}`}) {
		t.Errorf("got %q", got)
	}
	if _, err := reader.Next(t.Context()); !errors.Is(err, io.EOF) {
		t.Errorf("after the message: %v", err)
	}
}

func FuzzStrip(f *testing.F) {
	f.Add([]byte(header+`[{"a":1},2]`), []byte("{}"))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		one, _ := decode(t, &codecs.Chunk{Messages: [][]byte{a}})
		other, _ := decode(t, &codecs.Chunk{Messages: [][]byte{nil, b}})
		if both, _ := decode(t, &codecs.Chunk{Messages: [][]byte{a, b}}); !slices.Equal(both, append(one, other...)) {
			t.Errorf("together %q, apart %q and %q", both, one, other)
		}
	})
}

// oneSchema is a registry that has the same schema under every id.
type oneSchema confluent.Schema

func (s *oneSchema) Schema(context.Context, confluent.ID) (*confluent.Schema, error) {
	return (*confluent.Schema)(s), nil
}

func FuzzJSONSchema(f *testing.F) {
	f.Add(`{"$ref":"#/a/0","a":[{"$ref":"#"},{"$ref":"#/a"}],"properties":{"v":{"type":["string"],"confluent:tags":["PII"]}}}`, "v.w")
	f.Fuzz(func(t *testing.T, text, path string) {
		registry := &oneSchema{Type: "JSON", Text: text, Encryption: confluent.Encryption{Tags: []string{"PII"}, Names: []string{path + "?"}}}
		views := arrow.NewSchema([]arrow.Field{{Name: path, Type: arrow.BinaryTypes.String}}, nil)
		decoder, err := confluent.Strip(json.Format{}, registry).NewDecoder(codecs.Request{Views: views})
		if err == nil {
			_, err = decoder.Decode(t.Context(), &codecs.Chunk{Messages: [][]byte{[]byte(header + "{}")}})
		}
		if err != nil && !strings.Contains(err.Error(), "it encrypts the field") {
			t.Error(err)
		}
	})
}
