package backtest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/backtest"
	"github.com/sluice-rules/sluice/pipeline/eval"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func ruleFile(t testing.TB, rules string) string {
	return write(t, "rules.yaml", "schema_version: \"2.1\"\ntime: {field: ts}\nruleset:\n  rules:\n"+rules)
}

// The sides read code, ok and items as different types, and have windows of their own.
const (
	rulesA = `
  - {id: code, action: review, conditions: {field: code, op: in, values: ["007", "1.50", "true"]}}
  - {id: ok, action: flag, conditions: {field: ok, op: eq, value: false}}
  - {id: item, action: flag, conditions: {array_any: {path: items, where: {field: price, op: gt, value: 80}}}}
  - {id: burst, action: block, conditions: {window: {entity_field: card, function: count, duration_seconds: 60, op: gte, value: 5}}}
`
	rulesB = `
  - {id: code, action: review, conditions: {field: code, op: gt, value: 5}}
  - {id: ok_text, action: flag, label: hold, conditions: {field: ok, op: starts_with, value: "T"}}
  - {id: item, action: flag, conditions: {array_any: {path: items, where: {field: sku, op: eq, value: "k1"}}}}
  - {id: burst, action: block, conditions: {window: {entity_field: card, function: count, duration_seconds: 60, op: gte, value: 5}}}
  - {id: spend, action: review, shadow: true, conditions: {window: {entity_field: card, function: sum, sum_field: amount, duration_seconds: 90, op: gt, value: 200}}}
`
)

func messyEvents(t *testing.T, format string) string {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	var text strings.Builder
	if format == "csv" {
		text.WriteString("id,ts,card,amount,code,ok,items\n")
	}
	for i := range 1500 {
		id, ts, card, amount := i-random.IntN(2), 1700000000000+i*1000, random.IntN(15), random.IntN(100)
		items := fmt.Sprintf(`[{"price":%d,"sku":"k%d"}]`, random.IntN(100), random.IntN(5))
		switch {
		case random.IntN(40) == 0:
			text.WriteString("{,,,,,,,,,,,\n")
		case format == "csv":
			fmt.Fprintf(&text, "%d,%d,c%d,%d,%s,%s,\"%s\"\n", id, ts, card, amount, pick("007", "7", "1.50", "1.5", "1e1", "true", "x", "", `"9"`),
				pick("true", "TRUE", "false", "False", "0", "1", "T", ""), strings.ReplaceAll(items, `"`, `""`))
		default:
			fmt.Fprintf(&text, `{"id":%d,"ts":%d,"card":"c%d","amount":%d,"code":%s,"ok":%s,"items":%s}`+"\n", id, ts, card, amount,
				pick(`"007"`, "7", "1.50", `"x"`, "null", "null", "null"), pick("true", "false", `"True"`, "null", "null"), items)
		}
	}
	return write(t, "events."+format, text.String())
}

type decision struct {
	Row        int64
	Decision   string
	Score      float64
	Band       string `json:"risk_band"`
	Rule       string `json:"winning_rule_id"`
	Matched    bool
	Mismatched []string `json:"mismatched_fields"`
}

func evaluate(t *testing.T, engine eval.Engine, rules, events string) (map[int64]decision, *eval.Report) {
	var out bytes.Buffer
	engine.Rules = rules
	report, err := eval.Run(t.Context(), eval.Options{Engine: engine, Paths: []string{events}, Output: "decisions-jsonl"}, eval.Console{Stdout: &out})
	must(t, err)
	byRow := map[int64]decision{}
	for decoder := json.NewDecoder(&out); decoder.More(); {
		var d decision
		must(t, decoder.Decode(&d))
		byRow[d.Row] = d
	}
	return byRow, report
}

func TestEachSideDecidesAsEvalDoes(t *testing.T) {
	a, b := ruleFile(t, rulesA), ruleFile(t, rulesB)
	for _, format := range []string{"ndjson", "csv"} {
		for _, mode := range []string{"coerce", "null_on_type_error", "dead_letter"} {
			t.Run(format+"/"+mode, func(t *testing.T) {
				events, engine := messyEvents(t, format), eval.Engine{TypeMismatchMode: mode, DedupeKeys: []string{"id"}}
				underA, report := evaluate(t, engine, a, events)
				underB, _ := evaluate(t, engine, b, events)
				options := backtest.Options{Engine: engine, RulesA: a, RulesB: b, Paths: []string{events}, Samples: 1000}
				options.BatchSize, options.Workers = 97, 3
				result, err := backtest.Run(t.Context(), options, eval.Console{})
				must(t, err)

				if warned := strings.Contains(fmt.Sprint(result.Warnings), "the sides read code, ok as different types"); warned != (format == "csv") {
					t.Errorf("the warnings are %q", result.Warnings)
				}
				var compared int64
				var differing, sampled []int64
				want, got := map[string]int64{}, map[string]int64{}
				for row, before := range underA {
					if after, ok := underB[row]; ok {
						compared++
						want[before.Decision+">"+after.Decision]++
						before.Mismatched, after.Mismatched = nil, nil
						if !reflect.DeepEqual(before, after) {
							differing = append(differing, row)
						}
					}
				}
				for _, cell := range result.Matrix {
					got[cell.From+">"+cell.To] = cell.Records
				}
				if !reflect.DeepEqual(got, want) || len(want) < 4 {
					t.Errorf("the matrix is %v, want %v", got, want)
				}
				outcome := func(d decision) backtest.Outcome {
					return backtest.Outcome{Decision: d.Decision, Rule: d.Rule, Score: d.Score, Band: d.Band, MismatchedFields: d.Mismatched}
				}
				for _, change := range result.Changes {
					for _, s := range change.Samples {
						sampled = append(sampled, s.Row)
						if !reflect.DeepEqual(s.A, outcome(underA[s.Row])) || !reflect.DeepEqual(s.B, outcome(underB[s.Row])) {
							t.Fatalf("row %d is %v and %v, want %v and %v", s.Row, s.A, s.B, underA[s.Row], underB[s.Row])
						}
					}
				}
				slices.Sort(differing)
				slices.Sort(sampled)
				if !slices.Equal(sampled, differing) {
					t.Errorf("%d rows were sampled, but %d differ", len(sampled), len(differing))
				}
				l := result.LeftOut
				if sum := result.Compared + l.Unreadable + l.RejectedByA + l.RejectedByB + l.RejectedByBoth + l.Duplicates; sum != 1500 || result.Total != 1500 ||
					result.Compared != compared || l.Unreadable+l.RejectedByA+l.RejectedByBoth != report.Rejected || l.Unreadable == 0 || l.Duplicates == 0 {
					t.Errorf("%d compared and %+v of %d; eval compares %d, and A gives %v", result.Compared, l, result.Total, compared, report)
				}
			})
		}
	}
}

func TestOutputIsTheSameOnAnyWorkersAndBatches(t *testing.T) {
	options := backtest.Options{
		RulesA: ruleFile(t, rulesA), RulesB: ruleFile(t, rulesB), Paths: []string{messyEvents(t, "ndjson")},
		Samples: 3, Keep: []string{"id", "*"}, LabelColumn: "ok", Report: filepath.Join(t.TempDir(), "report.html"),
	}
	var first string
	for _, shape := range [][2]int{{1, 10000}, {4, 1}, {3, 64}, {8, 333}} {
		var out bytes.Buffer
		options.Workers, options.BatchSize = shape[0], shape[1]
		_, err := backtest.Run(t.Context(), options, eval.Console{Stdout: &out})
		must(t, err)
		page, err := os.ReadFile(options.Report)
		must(t, err)
		if got := out.String() + string(page); first == "" {
			first = got
		} else if got != first {
			t.Errorf("%d workers and batches of %d give another output:\n%s", shape[0], shape[1], &out)
		}
	}
}

func TestAnApprovedRecordIsNotCaught(t *testing.T) {
	const big = "  - {id: big, action: block, conditions: {field: amount, op: gt, value: 10}}\n"
	events := write(t, "e.csv", "amount,fraud\n20,1\n5,1\n5,0\n")
	for _, label := range []string{"APPROVE", "ALLOW"} {
		home := "  - {id: home, action: approve, label: " + label + ", conditions: {field: amount, op: lte, value: 10}}\n"
		r, err := backtest.Run(t.Context(), backtest.Options{
			RulesA: ruleFile(t, big), RulesB: ruleFile(t, big+home), Paths: []string{events}, LabelColumn: "fraud",
		}, eval.Console{})
		must(t, err)
		want := backtest.Confusion{TruePositives: 1, FalseNegatives: 1, TrueNegatives: 1}
		if r.ConfusionB != want || *r.RecallB != 0.5 || *r.PrecisionB != 1 || r.FireRateB != 1 {
			t.Errorf("%s: %+v, recall %v, precision %v, fire rate %v", label, r.ConfusionB, *r.RecallB, *r.PrecisionB, r.FireRateB)
		}
	}
}
