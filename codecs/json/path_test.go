package json_test

import (
	stdjson "encoding/json"
	"testing"

	"github.com/sluice-rules/sluice/codecs/json"
)

const pathSample = `{"a": [{"b":1}, {}, {"b":[2, 3]}], "a[1]": {"b":4}, "one": {"b":5}, "s": "{\"k\":NaN,\"k\":6}"}`

func TestAppendPath(t *testing.T) {
	for path, want := range map[string]string{
		"a[0].b": "1", "a[1].b": "4", "a[2].b[1]": "3", "a[3]": "null", "a[].b": "[1,[2,3]]", "a[].b[]": "[2,3]",
		"a[].c": "null", "one[].b": "[5]", "s.k": "6", "a[x]": "null", "a[0": "null",
	} {
		if got := string(json.AppendPath([]byte("="), []byte(pathSample), path)); got != "="+want {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
}

func FuzzValues(f *testing.F) {
	f.Add(pathSample, "a[].b")
	values := json.NewValues(oracleViews)
	f.Fuzz(func(t *testing.T, text, path string) {
		if got := json.AppendPath(nil, []byte(text), path); !stdjson.Valid(got) {
			t.Fatalf("%q in %q gives %q", path, text, got)
		}
		values.Reset()
		if !values.Add([]byte(text)) && stdjson.Valid([]byte(text)) {
			t.Fatalf("%q is refused", text)
		}
		if rows := must(values.Finish()).Len(); rows != 1 {
			t.Fatalf("%q gives %d rows", text, rows)
		}
	})
}
