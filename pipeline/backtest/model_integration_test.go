//go:build integration

package backtest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/backtest"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

// squareRoot is an ONNX model of one Sqrt node, from x to y, both floats of shape [rows, 1].
const squareRoot = "\x08\x08\x3a\x37\x12\x01g\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Sqrt" +
	"\x5a\x11\x0a\x01x\x12\x0c\x0a\x0a\x08\x01\x12\x06\x0a\x00\x0a\x02\x08\x01" +
	"\x62\x11\x0a\x01y\x12\x0c\x0a\x0a\x08\x01\x12\x06\x0a\x00\x0a\x02\x08\x01\x42\x02\x10\x11"

func TestAModelThatFailsInAShadowRuleIsReportedOnEitherSide(t *testing.T) {
	t.Setenv("SLUICE_ONNXRUNTIME", testbed.Tool(t, "python"))
	plain := ruleFile(t, "  - {id: r, conditions: {sql: v > 1}}\n")
	scored := ruleFile(t, "  - {id: r, shadow: true, conditions: {model_score: {model: root, features: [v], value: 1}}}\n")
	for side, files := range map[string][2]string{"A": {scored, plain}, "B": {plain, scored}} {
		options := backtest.Options{RulesA: files[0], RulesB: files[1], Paths: []string{write(t, "e.csv", "ts,v\n1,4\n2,-1\n")}}
		options.Models = map[string]string{"root": write(t, "root.onnx", squareRoot)}
		r, err := backtest.Run(t.Context(), options, eval.Console{})
		must(t, err)
		if !strings.Contains(fmt.Sprint(r.Warnings), "rules "+side+": model root: failed on 1 row") {
			t.Errorf("%s: the warnings are %q", side, r.Warnings)
		}
	}
}
