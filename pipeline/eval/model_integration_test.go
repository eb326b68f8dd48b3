//go:build integration

package eval_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

// The forest's source gives 0.87 and 0.23 for the last class of these two flowers.
func TestThePublicForestFromTheCommandLine(t *testing.T) {
	forest, python := testbed.Corpus(t, "onnxruntime_go/sklearn_randomforest.onnx"), testbed.Tool(t, "python")
	sluice := testbed.Build(t)
	t.Chdir(t.TempDir())
	t.Setenv("SLUICE_ONNXRUNTIME", python)
	for name, text := range map[string]string{
		"events.ndjson": `{"a":5.9,"b":3.0,"c":5.1,"d":1.8}` + "\n" + `{"a":6.8,"b":2.8,"c":4.8,"d":1.4}` + "\n",
		"config.yaml":   "models: [{name: iris, path: '" + forest + "'}]\n",
		"typo.yaml":     "models: [{name: iris, file: x}]\n",
		"old.c":         "static void *api(unsigned v) { return 0; } static const char *version(void) { return \"1.2.0\"; }\nstatic void *base[] = {api, version}; void *OrtGetApiBase(void) { return base; }\n",
		"rules.yaml": `schema_version: "2.1"
ruleset:
  name: iris
  rules:
    - {id: high, action: block, conditions: {model_score: {model: iris, features: [a, b, c, d], class: 2, op: between_including, value: [0.86, 0.88]}}}
    - {id: low, action: review, conditions: {model_score: {model: iris, features: [a, b, c, d], output_index: 1, op: between_including, value: [0.22, 0.24]}}}
`} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want := func(pattern string, args ...string) {
		t.Helper()
		if args[0] != "info" {
			args = append([]string{"eval", "--rules", "rules.yaml", "--path", "events.ndjson"}, args...)
		}
		if out, _ := exec.CommandContext(t.Context(), sluice, args...).CombinedOutput(); !regexp.MustCompile(pattern).Match(out) {
			t.Errorf("%q printed\n%s\nwant %s", args, out, pattern)
		}
	}
	const decisions = `^[^\n]*"BLOCK"[^\n]*\n[^\n]*"REVIEW"[^\n]*\n$`
	want(decisions, "--output", "decisions-jsonl", "--model", "iris="+forest, "--model", "unused=absent.onnx")
	want(decisions, "--output", "decisions-jsonl", "--config", "config.yaml")
	want(`"model_score":[0-9.]*[1-9]`, "--output", "summary", "--config", "config.yaml")
	want(`typo.yaml:1: each of models takes a name and a path`, "--config", "typo.yaml")
	want(`rules.yaml:5:\d+: rule "high": model "iris" is not registered`, "--output", "none")
	want(`"onnx":true.*"onnx_runtime":"[^"]*libonnxruntime`, "info")

	testbed.Run(t, "cc", "-shared", "-fPIC", "-o", "old.so", "old.c")
	old, _ := filepath.Abs("old.so")
	t.Setenv("SLUICE_ONNXRUNTIME", old)
	want(`old.so is older than 1.31; install it`, "--config", "config.yaml")
}
