package syntax

import (
	"encoding/binary"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/sluice-rules/sluice/codecs/human"
)

const fullFile = `schema_version: "2.1"
schema:
- {name: a, type: FLOAT, nullable: No}
- {name: b, type: int64, is_entity_field: y}
- {name: c, closed_values: [x]}
time: {field: at, zone: Europe/Paris}
plugins:
  p:
    path: p.wasm
    on_error: MATCH
    limits: {memory: 16MiB, fuel_per_row: 5, fuel_per_byte: 6}
    config: {z: [1.50, +2, 007, NO, True, ~, "3"], a: {}}
decisions: {default: let it pass, precedence: [flag, block], bands: {high: 90}}
name: null
version: 1.10
rules:
- &first {id: é, severity: high, tags: [x], priority: -3, conditions: &c {sql: a > 1}}
- {<<: [*first, {score_cap: 5, severity: low}], id: two, weight: 0, label: é-x, shadow: on}
- {id: three, action: Approve, reason_code: R, name: N, description: D, version: 2, conditions: *c}
- {id: three, enabled: off, conditions: *c}
tests: []
instances: {anything: goes}
---
`

func TestFile(t *testing.T) {
	f := mustParse(t, fullFile)
	got := fmt.Sprintln(f.Name, f.Version, f.Hints, f.TimeField, f.Zone, f.Default, f.Precedence, f.Medium, f.High)
	p := f.Plugins[0]
	got += fmt.Sprintln(p.Pos, p.OnError == Match, p.Memory, p.FuelPerRow, p.FuelPerByte, string(p.Config))
	for _, r := range f.Rules {
		got += fmt.Sprintln(r.Line, r.ID, r.Name, r.ReasonCode, r.Tags, r.Label, r.Severity, r.Priority, r.Weight, r.ScoreCap, r.Shadow, show(r.Condition))
	}
	const want = `null 1.10 [{{ 3 10} a 2 true} {{ 4 10} b 5 false} {{ 5 10} c 5 false}] at Europe/Paris LET_IT_PASS [LET_IT_PASS FLAG BLOCK] 40 90
{ 9 11} true 16777216 5 6 {"z":[1.50,2,"007","NO",true,null,"3"],"a":{}}
17 é é é [x] FLAG 2 -3 30 0 false Compare(> a 1)
18 two two two [x] __-X 2 -3 0 5 true Compare(> a 1)
19 three N R [] APPROVE 0 0 0 0 false Compare(> a 1)
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestEncodings(t *testing.T) {
	wide := func(order binary.AppendByteOrder) string {
		var b []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + fullFile)) {
			b = order.AppendUint16(b, unit)
		}
		return string(b)
	}
	want := mustParse(t, fullFile).Rules
	for i, src := range []string{"\uFEFF" + fullFile, strings.ReplaceAll(fullFile, "\n", "\r\n"), wide(binary.LittleEndian), wide(binary.BigEndian)} {
		if !reflect.DeepEqual(mustParse(t, src).Rules, want) {
			t.Errorf("encoding %d gives other rules", i)
		}
	}
	f := mustParse(t, "\t{\n\t\"name\":\"\\ud83d\\ude00\\/\\\\ud83d\",\n\t\"rules\": []\n}")
	if f.Name != `😀/\ud83d` {
		t.Errorf("JSON gives the name %q", f.Name)
	}
}

func TestManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/rules.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range operatorNames {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the manual does not list %s", name)
		}
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		switch src := example[1]; {
		case strings.HasPrefix(src, "- "): // a list of conditions
			mustParse(t, withCondition("\n    and:"+strings.ReplaceAll("\n"+src, "\n", "\n    ")))
		case strings.HasPrefix(src, "include:"): // It needs other files.
		case strings.Contains(src, "rules:"):
			mustParse(t, src)
		default:
			mustParse(t, src+"rules: []")
		}
	}
}

func TestNearest(t *testing.T) {
	for word, want := range map[string]string{"GTE": "gte", "stars_with": "starts_with", "between": "between_including", "x": "", "quux": "", "": ""} {
		if got := human.Nearest(word, operatorNames); got != want {
			t.Errorf("human.Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	src := []byte("rules:\n")
	for i := range 10_000 {
		src = fmt.Appendf(src, "- id: r%d\n  action: block\n  weight: 5\n  conditions:\n    and:\n"+
			"    - {field: merchant.id, op: in, values: [m%[1]d, x]}\n    - {field: amount, op: gt, value: %[1]d}\n", i)
	}
	b.SetBytes(int64(len(src)))
	for b.Loop() {
		if _, problems := Parse("", src, nil, nil); problems != nil {
			b.Fatal(problems)
		}
	}
}
