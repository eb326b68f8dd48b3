//go:build integration

package starter_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/starter"
)

// validator prints each file's first error, or "". Dates stay text, as in an editor.
const validator = `
import json, sys, jsonschema, yaml
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
yaml.SafeLoader.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_yaml_str)
errors = jsonschema.Draft7Validator(schema).iter_errors
print(json.dumps([next((e.json_path + ": " + e.message for e in errors(yaml.safe_load(open(f)))), "") for f in sys.argv[2:]]))
`

func TestSchemaAgreesWithTheParser(t *testing.T) {
	dir := t.TempDir()
	_, err := starter.Init(dir)
	must(t, err)
	cases, err := os.ReadFile(filepath.Join(dir, "rules.test.yaml"))
	must(t, err)
	files := []string{write(t, dir, "with-tests.yaml", "rules: []\n"+string(cases)), filepath.Join(dir, "rules.yaml"), filepath.Join(dir, "rules-next.yaml")}
	for _, pattern := range []string{"../../testdata/conformance/*/*/rules.yaml", "../../testdata/bench/workload/rules.yaml", "../../testdata/demo/rules.yaml", "testdata/families.yaml"} {
		found, _ := filepath.Glob(pattern)
		files = append(files, found...)
		if found == nil {
			t.Fatalf("nothing matches %s", pattern)
		}
	}
	valid := len(files)
	rule := func(condition string) string { return "rules: [{id: r, conditions: " + condition + "}]" }
	mistakes := []string{
		"{}", "rules: []\nlookup: {}", "rules: [{id: r}]", "rules: [{id: r, action: deny, conditions: {sql: a > 1}}]",
		"rules: [{id: r, weight: heavy, conditions: {sql: a > 1}}]", "rules: []\nfields: {a: {type: decimal}}", "rules: []\nlookups: {a: {type: int_set}}",
		rule("[{sql: a > 1}]"), rule("{field: a, op: greater, value: 1}"), rule("{feild: a, op: gt, value: 1}"), rule("{op: gt, value: 1}"),
		rule("{field: a, op: gt}"), rule("{field: a, op: in, values: x}"), rule("{field: a, op: between_including, value: [1]}"),
		rule("{field: a, op: is_null, value: 1}"), rule("{and: [], or: []}"), rule("{not: {and: [{field: a}]}}"),
		rule("{window: {entity_field: a, op: gt, value: 1}}"), rule("{window: {entity_field: a, duration_seconds: 5, function: median, op: gt, value: 1}}"),
		rule("{model_score: {model: m, value: 1}}"), rule("{array_any: {where: {op: is_null}}}"),
	}
	for i, text := range mistakes {
		name := write(t, dir, fmt.Sprint(i, ".yaml"), text)
		if _, err := host.Load(name, host.Options{}); err == nil {
			t.Errorf("the parser accepts %s", text)
		}
		files = append(files, name)
	}
	mistakes = append(mistakes, "rules: []\ntests: [{event: {}, expect: {decison: BLOCK}}]")
	files = append(files, write(t, dir, "typo.yaml", mistakes[len(mistakes)-1]))

	var errors []string
	args := append([]string{"-c", validator, filepath.Join(dir, "rules.schema.json")}, files...)
	must(t, json.Unmarshal(testbed.Run(t, testbed.Tool(t, "python/bin/python"), args...), &errors))
	for i, name := range files {
		if i < valid && errors[i] != "" {
			t.Errorf("%s: %.400s", name, errors[i])
		} else if i >= valid && errors[i] == "" {
			t.Errorf("the schema accepts %s", mistakes[i-valid])
		}
	}
}

// The model adds its two features.
const adder = `
import sys, onnx
from onnx import helper as h, TensorProto as T
graph = h.make_graph([h.make_node("MatMul", ["x", "w"], ["y"])], "add", [h.make_tensor_value_info("x", T.FLOAT, [None, 2])],
    [h.make_tensor_value_info("y", T.FLOAT, [None, 1])], [h.make_tensor("w", T.FLOAT, [2, 1], [1, 1])])
onnx.save(h.make_model(graph, ir_version=8, opset_imports=[h.make_opsetid("", 13)]), sys.argv[1])
`

// Each rule of the file matches the second event, and not the first.
func TestEveryOperatorFamilyRuns(t *testing.T) {
	model := filepath.Join(t.TempDir(), "add.onnx")
	testbed.Run(t, testbed.Tool(t, "python/bin/python"), "-c", adder, model)
	t.Setenv("VIRTUAL_ENV", testbed.Tool(t, "python"))
	printed := testbed.Run(t, testbed.Build(t), "eval", "--rules", "testdata/families.yaml", "testdata/families.ndjson",
		"--model", "add="+model, "--now", "2026-03-07T23:01:00Z", "--type-mismatch-mode", "hard_fail_type", "--output", "bitmasks")
	var batch struct{ Bitmasks map[string]string }
	must(t, json.Unmarshal(printed, &batch))
	rules, err := os.ReadFile("testdata/families.yaml")
	must(t, err)
	if want := strings.Count(string(rules), "{id: "); len(batch.Bitmasks) != want {
		t.Errorf("%d rules ran, want %d", len(batch.Bitmasks), want)
	}
	for id, rows := range batch.Bitmasks {
		if rows != "02" {
			t.Errorf("rule %s matches the rows %s, want 02", id, rows)
		}
	}
}

func write(t *testing.T, dir, name, text string) string {
	name = filepath.Join(dir, name)
	must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}
