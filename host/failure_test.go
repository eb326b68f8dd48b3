package host_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/wasmtest"
)

func TestAFailedRuleRejectsOnlyIfItCouldChangeTheLabel(t *testing.T) {
	const (
		fails = "conditions: {sql: p.positive(v)}"
		holds = "conditions: {sql: v < 0}"
		where = "conditions: {window: {entity_field: v, function: count, duration_seconds: 9, where: {sql: p.positive(v)}, op: gt, value: 3}}"
	)
	wasm, cache := string(wasmtest.Plugin(wasmtest.Trap).Bytes()), t.TempDir()
	for _, c := range []struct {
		name, decisions string
		rules           []string
		want            string
	}{
		{"alone", "", []string{"action: flag, " + fails}, "rejected"},
		{"below the winner", "", []string{"action: review, " + fails, "action: block, " + holds}, "BLOCK [r0]"},
		{"above the winner", "", []string{"action: block, " + fails, "action: review, " + holds}, "rejected"},
		{"stronger, with the same label", "", []string{"action: block, priority: 9, " + fails, "action: block, " + holds}, "BLOCK [r0]"},
		{"the same action, with another label", "", []string{"action: block, label: hold, " + fails, "action: block, " + holds}, "rejected"},
		{"several below", "", []string{"action: flag, " + fails, "action: review, " + holds, "action: review, " + fails}, "REVIEW [r0 r2]"},
		{"one of several above", "", []string{"action: flag, " + fails, "action: review, " + holds, "action: block, " + fails}, "rejected"},
		{"an approval, as is the default", "", []string{"action: approve, " + fails}, "APPROVE [r0]"},
		{"an approval against the default", "default: review", []string{"action: approve, " + fails}, "rejected"},
		{"below the default", "default: review", []string{"action: flag, " + fails}, "REVIEW [r0]"},
		{"by precedence", "precedence: [approve, block, review]", []string{"action: block, " + fails, "action: review, " + holds}, "REVIEW [r0]"},
		{"a shadow rule fails", "", []string{"action: block, shadow: true, " + fails}, "APPROVE []"},
		{"a shadow rule matches", "", []string{"action: flag, " + fails, "action: block, shadow: true, " + holds}, "rejected"},
		{"its weight reaches a threshold", "by_score: {block: 50}", []string{"action: flag, weight: 30, " + holds, "action: score, weight: 20, " + fails}, "rejected"},
		{"its weight falls short", "by_score: {block: 51}", []string{"action: flag, weight: 30, " + holds, "action: score, weight: 20, " + fails}, "FLAG [r1]"},
		{"two weights reach it together", "by_score: {block: 30}", []string{"action: flag, " + holds, "action: score, " + fails, "action: score, " + fails}, "rejected"},
		{"a later cap holds it under", "by_score: {block: 30}", []string{"action: score, weight: 99, " + fails, "score_cap: 29, " + holds}, "FLAG [r0]"},
		{"its own cap would lower the score", "by_score: {block: 30}", []string{"weight: 99, " + holds, "action: score, score_cap: 29, " + fails}, "rejected"},
		{"its weight is negative", "by_score: {block: 30}", []string{"weight: 30, " + holds, "action: score, weight: -1, " + fails}, "rejected"},
		{"below a threshold that is reached", "by_score: {block: 10}", []string{"action: score, " + holds, "action: review, " + fails}, "BLOCK [r1]"},
		{"a window cannot count it", "", []string{"action: flag, " + where, "action: block, " + holds}, "rejected"},
	} {
		text := "plugins: {p: {path: p.wasm}}\ndecisions: {" + c.decisions + "}\nrules:\n"
		for i, rule := range c.rules {
			text += fmt.Sprintf("- {id: r%d, %s}\n", i, rule)
		}
		rules, err := host.Load("rules.yaml", host.Options{Resolver: folder{"p.wasm": wasm, "rules.yaml": text}, CacheDir: cache})
		if err != nil {
			t.Fatal(err)
		}
		shard, explainer := rules.NewShard(), rules.NewExplainer()
		result := evaluated(t, shard, intBatch(0, -1))
		got := fmt.Sprint(rules.Labels()[result.Decision(1).Label], " ", result.AppendCaveat(nil, host.FailedRules, 1))
		if rejected := result.Rejected(); len(rejected) == 1 && rejected[0].Row == 1 && strings.Contains(rejected[0].Reason, "trap") {
			got = "rejected"
		}
		x, err := explainer.Explain(t.Context(), intBatch(-1), 0, host.Step{})
		if err != nil {
			t.Fatal(err)
		}
		explained := "rejected"
		if x.Verdict != nil {
			explained = fmt.Sprint(x.Decision, " ", x.FailedRules)
		}
		if got != c.want || explained != c.want || result.HasCaveats(0) || x.Rules[len(x.Rules)-1].Settled {
			t.Errorf("%s: got %s, explained as %s; want %s", c.name, got, explained, c.want)
		}
		explainer.Close()
		shard.Close()
		rules.Close()
	}
}

func TestAFailedWhereIsListedForEveryRuleOfItsWindow(t *testing.T) {
	const window = "conditions: {window: {entity_field: v, function: count, duration_seconds: 9, where: {sql: p.positive(v)}, op: gt, value: %d}}}\n"
	files := pluginRule(wasmtest.Plugin(wasmtest.Fail).Bytes())
	files["rules.yaml"] = fmt.Sprintf("plugins: {p: {path: p.wasm, on_error: no_match}}\nrules:\n"+
		"- {id: trial, shadow: true, "+window+"- {id: some, "+window+"- {id: many, "+window, 1, 3, 9)
	result := evaluated(t, shardOf(t, files, host.Options{}), intBatch(-1))
	if got := fmt.Sprint(result.AppendCaveat(nil, host.FailedRules, 0)); got != "[some many]" {
		t.Errorf("the failed rules are %s", got)
	}
}

func TestFailuresOfManyRulesTakeLittleMemory(t *testing.T) {
	const rules, rows = 500, 4096
	files := pluginRule(wasmtest.Plugin(wasmtest.Fail).Bytes())
	files["rules.yaml"] = "plugins: {p: {path: p.wasm}}\nrules:\n"
	for i := range rules {
		files["rules.yaml"] += fmt.Sprintf("- {id: r%d, conditions: {sql: p.positive(v)}}\n", i)
	}
	shard, batch := shardOf(t, files, host.Options{}), intBatch(append([]int64{1}, slices.Repeat([]int64{-1}, rows)...)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	result := evaluated(t, shard, batch)
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; len(result.Rejected()) != rows || bytes > 8*rules*rows {
		t.Errorf("%d rows are rejected, with %d bytes", len(result.Rejected()), bytes)
	}
}
