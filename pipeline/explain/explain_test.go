package explain_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/explain"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t *testing.T, text string) *host.Ruleset {
	rules, err := host.Load(write(t, "rules.yaml", text), host.Options{})
	must(t, err)
	return rules
}

// agree explains each row up to the last of decisions. One that is not among them must be rejected.
func agree(t *testing.T, engine eval.Engine, events string, decisions []byte) {
	next := int64(0)
	for line := range bytes.Lines(decisions) {
		var want struct {
			Row int64
			host.Verdict
		}
		must(t, json.Unmarshal(line, &want))
		for ; next <= want.Row; next++ {
			got, err := explain.Run(t.Context(), explain.Options{Engine: engine, Paths: []string{events}, Row: strconv.FormatInt(next, 10)}, eval.Console{})
			must(t, err)
			if (got.Rejected != nil) != (next < want.Row) || next == want.Row && (got.Decision != want.Decision ||
				got.Score != want.Score || got.Band != want.Band || got.Winner != want.Winner || got.Matched != want.Matched) {
				t.Fatalf("row %d:\n%s\nthe next decision is %s", next, got, line)
			}
		}
	}
	if next == 0 {
		t.Fatal("no decisions")
	}
}

func TestConformance(t *testing.T) {
	folders, _ := filepath.Glob("../../testdata/conformance/*/*")
	if len(folders) == 0 {
		t.Fatal("no cases")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			decisions, err := os.ReadFile(filepath.Join(folder, "decisions.jsonl"))
			must(t, err)
			agree(t, eval.Engine{Rules: filepath.Join(folder, "rules.yaml")}, filepath.Join(folder, "events.ndjson"), decisions)
		})
	}
}

const windows = `time: {field: at}
rules:
- {id: burst, action: block, conditions: {window: {entity_field: card, function: count, duration_seconds: 20, op: gte, value: 3}}}
- {id: spend, conditions: {window: {entity_field: card, function: avg, value_field: amount, duration_seconds: 60, op: gt, value: 50}}}
`

func TestRowsAgreeWithEvalAmongBadRecordsAndDuplicates(t *testing.T) {
	random, csv := rand.New(rand.NewPCG(1, 2)), "id,card,amount,at\n"
	for i := range 90 {
		csv += fmt.Sprintf("%d,c%d,%d,%d", random.IntN(200), random.IntN(3), random.IntN(100), 1_700_000_000_000+i*2000-random.IntN(9000))
		if i%11 == 3 {
			csv += ",surplus,cells"
		}
		csv += "\n"
	}
	engine, events := eval.Engine{Rules: write(t, "rules.yaml", windows), DedupeKeys: []string{"id"}}, write(t, "events.csv", csv)
	var decisions bytes.Buffer
	report, err := eval.Run(t.Context(), eval.Options{Engine: engine, Paths: []string{events}, Output: "decisions-jsonl"}, eval.Console{Stdout: &decisions})
	must(t, err)
	if report.Rejected == 0 || report.Duplicates == 0 || !strings.Contains(decisions.String(), "BLOCK") {
		t.Fatalf("the events are too tame: %+v", report)
	}
	for _, engine.BatchSize = range []int{7, 1000} {
		agree(t, engine, events, decisions.Bytes())
	}
}

func TestEventReadsStateAndLeavesIt(t *testing.T) {
	rules, state, event := load(t, windows), host.NewState(nil), []byte(`{"card":"c","at":1700000000000}`)
	events, err := explain.NewEvents(t.Context(), rules)
	must(t, err)
	defer events.Close()
	for range 3 {
		_, err := events.Explain(t.Context(), event, host.Step{State: state})
		must(t, err)
	}
	for range 2 {
		x, err := explain.Event(t.Context(), rules, event, state)
		must(t, err)
		if count := x.Rules[0].Condition.Values[1]; x.Decision != "BLOCK" || count.Value != "3" {
			t.Errorf("got %s with %+v", x.Decision, count)
		}
	}
}

func TestWhy(t *testing.T) {
	for rules, want := range map[string]string{
		"rules: [{id: a, %s}, {id: b, action: block, %[1]s}]":                                   "b beats a: BLOCK ranks above FLAG",
		"rules: [{id: a, %s}, {id: b, severity: HIGH, %[1]s}]":                                  "b beats a: at the same rank, severity HIGH is above LOW",
		"rules: [{id: a, %s}, {id: b, priority: 2, %[1]s}]":                                     "b beats a: at the same rank and severity, priority 2 is above 0",
		"rules: [{id: a, %s}, {id: b, %[1]s}]":                                                  "a beats b: at the same rank, severity and priority, a comes first in the file",
		"rules: [{id: a, %s}, {id: b, shadow: true, action: block, %[1]s}]":                     "a is the only rule that matched",
		"{decisions: {default: review}, rules: [{id: a, %s}]}":                                  "every rule that matched ranks below the default, so the default stands",
		"{decisions: {default: review}, rules: [{id: a, %s}, {id: b, action: approve, %[1]s}]}": "b beats a: FLAG ranks below the default, REVIEW",
	} {
		x, err := explain.Event(t.Context(), load(t, fmt.Sprintf(rules, "conditions: {sql: n > 0}")), []byte(`{"n":1}`), nil)
		must(t, err)
		if x.Why != want {
			t.Errorf("%s\n got %s\nwant %s", rules, x.Why, want)
		}
	}
}

func TestTextStaysShort(t *testing.T) {
	rules := "rules:\n- {id: far, conditions: {sql: 'any_match(items, x -> x = 400)'}}\n"
	for i := range 3000 {
		rules += fmt.Sprintf("- {id: r%d, priority: %[1]d, conditions: {sql: n > %[1]d}}\n", i)
	}
	x, err := explain.Event(t.Context(), load(t, rules), []byte(`{"n":1500,"items":[`+strings.Repeat("0,", 300)+`400]}`), nil)
	must(t, err)
	text := (&explain.Report{Explanation: x}).String()
	for _, want := range []string{"element 300: items[] = 400", "r1499 (FLAG, line 1502) matched, and won", "1480 more matched", "1480 more did not match"} {
		if !strings.Contains(text, want) || strings.Count(text, "\n") > 200 {
			t.Fatalf("want at most 200 lines, with %q:\n%s", want, text)
		}
	}
}
