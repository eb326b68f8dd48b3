package yamlfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFileLoadsOrIsRefusedWithTheCause(t *testing.T) {
	for src, want := range map[string]string{
		"\uFEFFa: b\r\n":                        "b",
		"\xFF\xFEa\x00:\x00 \x00b\x00":          "b",
		"\t{\"a\": \"\\/\"}":                    "/",
		"---\n---\n{<<: [{a: b}, {a: c}]}\n---": "b",
		"a:\n\tb: c\n":                          "f:2:1: invalid YAML: a tab indents",
		"a:\n\u00A0\u00A0b: c\n":                "f:2:1: invalid YAML: a no-break space",
		"```yaml\na: b\n```\n":                  "f:1:1: invalid YAML: this is a Markdown fence",
		"a: b\n# caf\xE9\n":                     "f:2:6: invalid YAML: this is not UTF-8",
		"a\x00:\x00 \x00b\x00":                  "f:1:2: invalid YAML: this is not UTF-8",
		"a: b\n---\na: c\n":                     "f:3: a second YAML document",
		"a: b\na: c\n":                          `f:2: key "a" is given twice`,
		"&x {<<: [*x, *x]}":                     "f:1:10: invalid YAML: alias \"x\" is inside its own anchor",
	} {
		r := Reader{File: "f"}
		got, _ := r.Text(r.Fields(r.Document([]byte(src)), "the file", "a")["a"], "a")
		if r.Err() != nil {
			got = fmt.Sprint(r.Err())
		}
		if !strings.HasPrefix(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%q: got %q, want %q", src, got, want)
		}
	}
}
