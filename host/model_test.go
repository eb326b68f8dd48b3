package host_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
)

// modelRules has a rule with each set of keys, the first on line 5.
func modelRules(keys ...string) string {
	text := "schema_version: \"2.1\"\nruleset:\n  name: models\n  rules:\n"
	for i, k := range keys {
		text += fmt.Sprintf("    - {id: r%d, action: block, %s}\n", i, k)
	}
	return text
}

func wantModelProblem(t *testing.T, files folder, opts host.Options, want string) {
	t.Helper()
	opts.Resolver = files
	_, err := host.Load("rules.yaml", opts)
	var load *host.LoadError
	if !errors.As(err, &load) || len(load.Problems) != 1 {
		t.Fatalf("got %v, want one problem with %q", err, want)
	}
	if p := load.Problems[0]; p.File != "rules.yaml" || p.Line != 5 || p.Rule != "r0" || !strings.Contains(p.String(), want) {
		t.Errorf("got %v, want %q", p, want)
	}
}

func TestAModelThatCannotBeHadIsALoadError(t *testing.T) {
	files := folder{"rules.yaml": modelRules("conditions: {model_score: {model: fraud, features: [x], value: 0}}"), "text": "no model"}
	wantModelProblem(t, files, host.Options{Models: map[string]string{"frauds": "text"}}, `is not registered: name its file with Options.Models; did you mean "frauds"?`)
	wantModelProblem(t, files, host.Options{Models: map[string]string{"fraud": "absent"}}, `cannot load model "fraud" from absent`)
	wantModelProblem(t, files, host.Options{Models: map[string]string{"fraud": "text"}}, "it is not an ONNX file")
}

func TestAModelThatNoRuleUsesIsNotRead(t *testing.T) {
	rules, err := host.Load("rules.yaml", host.Options{Resolver: sqlRule("x > 1"), Models: map[string]string{"fraud": "absent"}})
	if err != nil || len(rules.Models()) > 0 {
		t.Fatal(err)
	}
}
