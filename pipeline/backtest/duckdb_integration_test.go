//go:build integration

package backtest_test

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/backtest"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

// within reports where got differs from want. Its objects may have more keys.
func within(t *testing.T, path string, got, want any) {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key, value := range want {
			within(t, path+"."+key, object[key], value)
		}
	default:
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, want %v", path, got, want)
		}
	}
}

func TestFiguresAgreeWithDuckDB(t *testing.T) {
	folder := t.TempDir()
	var want, joined map[string]any
	must(t, json.Unmarshal(testbed.Run(t, testbed.Tool(t, "python/bin/python"), "testdata/count.py", folder), &[]any{&want, &joined}))
	for _, input := range []string{"events.parquet", "events.csv", "events.ndjson.gz", "parts", "parts/*.parquet"} {
		t.Run(input, func(t *testing.T) {
			var out bytes.Buffer
			options := backtest.Options{
				RulesA: "testdata/a.yaml", RulesB: "testdata/b.yaml", Paths: []string{filepath.Join(folder, input)}, LabelColumn: "review.fraud", Samples: 3,
			}
			options.BatchSize = 1000
			result, err := backtest.Run(t.Context(), options, eval.Console{Stdout: &out})
			must(t, err)
			var got map[string]any
			must(t, json.Unmarshal(out.Bytes(), &got))

			// The script keys the lists by name, so that their order is no part of this test.
			matrix, rules, samples := map[string]any{}, map[string]any{}, map[string]any{}
			for _, c := range result.Matrix {
				matrix[c.From+">"+c.To] = []any{float64(c.Records), float64(c.Positive), float64(c.Negative)}
			}
			for i, rule := range result.Rules {
				rules[rule.ID] = got["rules"].([]any)[i]
			}
			for _, c := range result.Changes {
				var rows []any
				for _, s := range c.Samples {
					rows = append(rows, float64(s.Row))
				}
				if c.Kind == "decision" {
					samples[c.From+">"+c.To] = rows
				}
			}
			got["matrix"], got["rules"], got["samples"] = matrix, rules, samples
			within(t, "", got, want)
			if len(matrix) < 8 || len(matrix) != len(want["matrix"].(map[string]any)) {
				t.Errorf("the matrix is %v, want %v", matrix, want["matrix"])
			}

			out.Reset()
			options.Labels, options.LabelKey, options.LabelColumn = []string{filepath.Join(folder, "later.parquet")}, "id=payment", "fraud"
			options.Unlabelled, options.WeightColumn, options.WarmUp = "negative", "amount", "1h"
			_, err = backtest.Run(t.Context(), options, eval.Console{Stdout: &out})
			must(t, err)
			must(t, json.Unmarshal(out.Bytes(), &got))
			within(t, "joined", got, joined)
		})
	}
}
