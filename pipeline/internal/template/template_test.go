package template_test

import (
	"encoding/json"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/template"
)

func TestFilling(t *testing.T) {
	values := map[string]string{"s": `"a\"b\\ &c=\n"`, "n": "1.5", "l": `["x"]`, "none": "null"}
	for _, c := range []struct {
		syntax       template.Syntax
		source, want string
	}{
		{template.Text, "{{{n}}} {s}{none}", "{1.5} a\"b\\ &c=\n"},
		{template.Form, "a={s}&b={l}", "a=a%22b%5C+%26c%3D%0A&b=%5B%22x%22%5D"},
		{template.JSON, `{"a":{"b":"\"{s} {l}{none} {{}}"}}`, `{"a":{"b":"\"a\"b\\ &c=\n [\"x\"] {}"}}`},
		{template.JSON, `{ "a":[{n},{s},{}],"b":{none}}`, `{ "a":[1.5,"a\"b\\ &c=\n",{}],"b":null}`},
	} {
		parsed, err := template.Parse(c.source, c.syntax)
		if err != nil {
			t.Fatalf("%s: %v", c.source, err)
		}
		for limit, want := range map[int]bool{len(c.want): true, len(c.want) - 1: false} {
			got, fits := parsed.Append(nil, limit, func(name string) []byte { return []byte(values[name]) })
			if fits != want || fits && string(got) != c.want {
				t.Errorf("%s within %d bytes gives %s, %t; want %s", c.source, limit, got, fits, c.want)
			}
		}
	}
}

func TestErrorsHaveTheirPlace(t *testing.T) {
	for source, want := range map[string]string{
		"{\n \"é\": \"{a\"}":       "line 2, column 8: this { opens no field",
		`{text: 1}`:                "line 1, column 1: this { opens no field",
		`"{}"`:                     "column 2: this { opens no field",
		`"a}"`:                     "column 3: this } closes no field",
		`{"{a}" : 1}`:              "column 6: a key cannot hold a field",
		`[1{a}]`:                   "column 3: it is not JSON",
		`"\u00{a}"`:                "column 6: it is not JSON",
		`{"a":"{b}"`:               "it is not JSON",
		strings.Repeat("{a}", 257): "256 fields",
	} {
		if _, err := template.Parse(source, template.JSON); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %s", source, err, want)
		}
	}
}

// outline returns JSON with all of its strings empty.
func outline(v any) any {
	switch v := v.(type) {
	case string:
		return ""
	case []any:
		for i := range v {
			v[i] = outline(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = outline(v[key])
		}
	}
	return v
}

func FuzzNoValueChangesTheShape(f *testing.F) {
	f.Add(`{"a":"x{b}\\{{","c":[{d},{}]}`, `","e":"\`, "#")
	f.Add("a={b}&c={d}", "&e=%", "+")
	f.Add("a/{b}x/{__key}/c", "v", "a/+/v/#")
	f.Fuzz(func(t *testing.T, source, value, filter string) {
		quoted, _ := json.Marshal(value)
		fill := func(parsed *template.Template, value []byte) string {
			text, _ := parsed.Append(nil, 1<<30, func(string) []byte { return value })
			return string(text)
		}
		if parsed, err := template.Parse(source, template.JSON); err == nil {
			read := func(value []byte) (v any) {
				decoder := json.NewDecoder(strings.NewReader(fill(parsed, value)))
				decoder.UseNumber()
				if err := decoder.Decode(&v); err != nil {
					t.Fatal(err)
				}
				return outline(v)
			}
			if got, want := read(quoted), read([]byte(`""`)); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		if parsed, err := template.Parse(source, template.Form); err == nil && fill(parsed, quoted) != parsed.With(url.QueryEscape(string([]rune(value)))) {
			t.Errorf("got %s", fill(parsed, quoted))
		}
		if parsed, err := template.Parse(source, template.Text); err == nil && template.CheckLevels("", quoted) == nil {
			topic := fill(parsed, quoted)
			if !parsed.MayMatch(topic, false) || connect.Matches(filter, topic) && !parsed.MayMatch(filter, true) {
				t.Errorf("%q was said not to match itself or %q", topic, filter)
			}
		}
	})
}

func TestMayMatch(t *testing.T) {
	for pair, want := range map[string]bool{
		"a/{x}/alarm a/+/temp": false, "a/{x}/alarm a/#": true, "a/{x} a/b/c": false, "a/{x} a": false, "a/{x} a/+/#": true,
		"out/{__key} in/#": false, "out/{__key} out/a/b": true, "a/x{__key} a/y": false, "a.{x}.out a.in": false, "a.{x} a.in": true,
	} {
		source, filter, _ := strings.Cut(pair, " ")
		if parsed, _ := template.Parse(source, template.Text); parsed.MayMatch(filter, true) != want {
			t.Errorf("%s: want %t", pair, want)
		}
	}
}
