package convert_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/eval"
)

func TestPathsReachIntoColumnsOfJSON(t *testing.T) {
	rules := file(t, "rules.yaml", `rules:
- {id: a, conditions: {sql: "v.n > 5 AND v.inner.items[].k = 2 AND v.day > '2026-01-01'"}}
- {id: b, conditions: {sql: "v.tags LIKE 'y%' AND v.price = 12.5"}}
- {id: c, conditions: {sql: "v[1] = 2 AND js[0].n = 3"}}
- {id: d, conditions: {sql: "v = 'plain' AND j.n = 4"}}
- {id: e, conditions: {sql: "t.n = 5"}}`)
	const original = "../../codecs/parquet/testdata/variant-duckdb.parquet"
	parquet, _ := to(t, "parquet", original)
	arrow, _ := to(t, "arrow", original)
	for _, path := range []string{original, parquet, arrow} {
		var out bytes.Buffer
		options := eval.Options{Engine: eval.Engine{Rules: rules}, Paths: []string{path}}
		options.Keep = []string{"j.n"}
		_, err := eval.Run(t.Context(), options, eval.Console{Stdout: &out})
		must(t, err)
		var got []string
		for line := range strings.Lines(out.String()) {
			var decision struct {
				Rule  string `json:"winning_rule_id"`
				Event map[string]json.Number
			}
			must(t, json.Unmarshal([]byte(line), &decision))
			got = append(got, decision.Rule+decision.Event["j.n"].String())
		}
		if got, want := strings.Join(got, " "), "b0 a1 2 c3 d4 5"; got != want {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
}
