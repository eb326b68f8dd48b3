//go:build integration

package pipeline_test

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func TestWindowsAgreeWithDuckDB(t *testing.T) {
	sluice, python := testbed.Build(t), testbed.Tool(t, "python/bin/python")
	counts := func(program string, args ...string) (byRule map[string]int) {
		if err := json.Unmarshal(testbed.Run(t, program, args...), &byRule); err != nil {
			t.Fatal(err)
		}
		return byRule
	}
	for _, seed := range []string{"1", "2", "3"} {
		dir := t.TempDir()
		want := counts(python, "testdata/windows.py", dir, seed)
		if want["min_agrees"] < 1000 {
			t.Fatalf("seed %s: DuckDB gives too few values: %v", seed, want)
		}
		for threads, size := range map[string]string{"1": "10000", "2": "333", "8": "17"} {
			got := counts(sluice, "eval", "--rules", filepath.Join(dir, "rules.yaml"), "--path", filepath.Join(dir, "events.ndjson"),
				"--output", "rule-counts", "--threads", threads, "--batch-size", size)
			if !maps.Equal(got, want) {
				t.Errorf("seed %s on %s workers:\n got %v\nwant %v", seed, threads, got, want)
			}
		}
	}
}
