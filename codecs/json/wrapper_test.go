package json_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
)

// readWrapped reads input as a message, and checks that a file gives the same however it is cut.
func readWrapped(t *testing.T, path, input string, sizes ...int) (want result) {
	t.Helper()
	format := json.Format{Records: path}
	d := must(format.NewDecoder(codecs.Request{Views: arrow.NewSchema(views("a", "n.b"), nil)}))
	want.add(decodeMessages(t, d, input))
	for _, size := range sizes {
		var got result
		r := must(format.Open(t.Context(), codecs.File{Stream: dribble{strings.NewReader(input), size}}, codecs.ReadOptions{BatchSize: size, Live: true}))
		for {
			chunk, err := r.Next(t.Context())
			if errors.Is(err, io.EOF) {
				break
			}
			must(0, err)
			b := must(d.Decode(t.Context(), chunk))
			if b.Records() > size && path != "" && !strings.Contains(input, "broken") {
				t.Fatalf("a batch of %d records, at a batch size of %d", b.Records(), size)
			}
			got.add(b)
			chunk.Release()
		}
		must(0, r.Close())
		if !slices.Equal(got.records, want.records) {
			t.Fatalf("at size %d a file gives %+v, and a message %+v", size, got.records, want.records)
		}
	}
	return want
}

func TestRecordsInAWrapper(t *testing.T) {
	for _, c := range []struct{ path, input, want string }{
		{"R", `{"R":[{"a":1},{"a":2}]}`, `{"a":1}@1:6 {"a":2}@1:14`},
		{"R", "{\"R\":[{\"a\":1}]}\n{\"R\":[]}\n{\"R\":[{\"a\":2}],\"next\":[{}]}\n", `{"a":1}@1:6 {"a":2}@3:31`},
		{"hits.hits", "{\r\n \"hits\": {\"hits\": [\r\n  {\"a\":1},\r\n  {\"a\":2}\r\n ]}\r\n}", `{"a":1}@3:26 {"a":2}@4:38`},
		{"data.items", `[{"data.items":[{}]},{"data":{"items":{"a":1}}}]`, `{}@1:16 {"a":1}@1:38`},
		{"R", `{"R":[{"a":1}],"\u0052":[{"a":2}]}`, `{"a":2}@1:25`},
		{"R", `{"R":[7,{"a":NaN},[{}]]}`, `MALFORMED_JSON 7@1:6 {"a":NaN}@1:8 MALFORMED_JSON [{}]@1:18`},
		{"R", "{\"a\":1}\n{\"R\":null}\n{\"R\":\"x\"}", `RECORDS_NOT_FOUND {"a":1}@1:0 RECORDS_NOT_FOUND {"R":null}@2:8 RECORDS_NOT_FOUND {"R":"x"}@3:19`},
		{"R", "{\"broken\":\n{\"R\":[{\"a\":1}]}\n{\"R\":[{\"a\":2}]}\n", `MALFORMED_JSON {"broken":@1:0 {"a":1}@2:17 {"a":2}@3:33`},

		{"", `{"R":[{"x":1},{"a":1}]}`, `WRAPPED_RECORDS {"R":[{"x":1},{"a":1}]}@1:0`},
		{"", `{"n":{"items":[{"n":{"b":1}}]},"took":3}`, `WRAPPED_RECORDS {"n":{"items":[{"n":{"b":1}}]},"took":3}@1:0`},
		{"", `{"a":null,"R":[{"a":1}]}`, `{"a":null,"R":[{"a":1}]}@1:0`},
		{"", `{"R":[{"x":1,"n":2}]}`, `{"R":[{"x":1,"n":2}]}@1:0`},
		{".", `{"R":[{"a":1}]}`, `{"R":[{"a":1}]}@1:0`},
	} {
		var got []string
		for _, o := range readWrapped(t, c.path, c.input, 1, 2, 100).records {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s@%d:%d", o.code, o.raw, o.line, o.offset)))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q in %q gives %s, want %s", c.path, c.input, strings.Join(got, " "), c.want)
		}
		if count := (json.Format{Records: c.path}).Count([]byte(c.input)); count != len(got) {
			t.Errorf("%q in %q counts as %d records", c.path, c.input, count)
		}
	}
}

func TestRefusalOfAWrapperNamesThePath(t *testing.T) {
	if got := readWrapped(t, "", `{"data":{"items":[{"a":1}]}}`).records[0].reason; !strings.Contains(got, `records "data.items"`) {
		t.Error(got)
	}
}

func TestWrapperLargerThanAChunk(t *testing.T) {
	record := `{"a":"` + strings.Repeat("x", 1000) + `"}`
	wrapper := `{"R":[` + strings.Repeat(record+",", 2999) + record + "]}\n"
	got := readWrapped(t, "R", wrapper+wrapper, 1000).brief()
	if !slices.Equal(got, slices.Repeat([]string{record}, 6000)) {
		t.Errorf("got %d records", len(got))
	}
}

func TestWrapperLargerThanARecord(t *testing.T) {
	record := `{"a":"` + strings.Repeat("x", 100_000) + `"}`
	const count = codecs.MaxRecordBytes/100_000 + 20
	front := `{"n":1,"d":{"R":[` + strings.Repeat(record+",\r\n", count)
	for tail, want := range map[string]string{
		`7, {"a":1} ], "x":[{"a":2}] }, "y":3}` + "\n" + `{"d":{"R":[{"a":4}]}}`: `MALFORMED_JSON 7; {"a":1}; {"a":4}`,
		`{"a":1},{"a":`: `{"a":1}; MALFORMED_JSON; MALFORMED_JSON ,{"a":`,
	} {
		records := readWrapped(t, "d.R", front+tail, 1<<20).records
		var got []string
		for _, o := range records[min(count, len(records)):] {
			got = append(got, strings.TrimSpace(o.code+" "+o.raw))
		}
		if strings.Join(got, "; ") != want || records[count-1].raw != record || records[count].line != count+1 {
			t.Errorf("the end %q gives %q, want %s", tail, got, want)
		}
	}
}

func FuzzWrapper(f *testing.F) {
	f.Add(`{"n":{"l":[{"a":1},2]},"n.l":{}}` + "\n" + `{"n":{"l":[{"a":-Infinity}]}}`)
	f.Fuzz(func(t *testing.T, input string) {
		for _, path := range []string{"", "n.l"} {
			readWrapped(t, path, `{"broken":0}`+"\n"+input, 3)
		}
	})
}
