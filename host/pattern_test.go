package host_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host"
)

const (
	patternClock = "time: {field: t}\nfields: {t: {type: timestamp, unit: ms}}\n"
	unconfirmed  = `{absent: {entity_field: id, after: {where: "type = 'pay'"}, expect: {where: "type = 'ok'", entity_field: ref}, within: 10s}}`
	takeover     = `{sequence: {entity_field: id, within: 60s, steps: [{where: "type = 'fail'", times: 2}, {where: "type = 'ok'"}, {where: "type = 'pay'"}]}}`
)

// patternEvents takes records such as "1000 pay a", whose last word is both the id and the ref.
func patternEvents(records ...string) string {
	var b strings.Builder
	for _, record := range records {
		words := strings.Fields(record)
		fmt.Fprintf(&b, `{"t":%s,"type":%q,"id":%q,"ref":%[3]q}`+"\n", words[0], words[1], words[2])
	}
	return b.String()
}

// patternRules is one rule set on a state that outlives it.
type patternRules struct {
	*testing.T
	rules *host.Ruleset
	state *host.State
}

func loadPatterns(t *testing.T, state *host.State, source string) patternRules {
	return patternRules{t, loadText(t, source), state}
}

func (p patternRules) feed(records ...string) *host.Result {
	step := host.Step{State: p.state, Payload: func(dst []byte, row int) []byte { return append(dst, records[row]...) }}
	for row := range records {
		step.Records = append(step.Records, int64(100+row))
	}
	return orPanic(p.rules.NewShard().EvaluateStep(p.Context(), decodeFor(p, p.rules, ndjson, patternEvents(records...)), step))
}

// pass gives each timer's rule, payload, decision and outputs.
func (p patternRules) pass(passage host.Passage) (lines []string) {
	timers := orPanic(p.rules.NewShard().Advance(host.Step{State: p.state}, passage)).Timers()
	for row := 0; timers != nil && row < timers.Len(); row++ {
		timer, label := timers.Timer(row), p.rules.Labels()[timers.Decision(row).Label]
		lines = append(lines, fmt.Sprintf("%s %s %s %s", p.rules.Rules()[timer.Rule].ID, timer.Payload, label, timers.AppendOutputsJSON(nil, row)))
	}
	return lines
}

func TestTimePassesForTimersAlone(t *testing.T) {
	p := loadPatterns(t, host.NewState(nil), strings.Replace(patternClock, "field: t", "field: t, disorder: 5s", 1)+"rules: [{id: r, action: review, conditions: "+unconfirmed+"}]")
	p.feed("1000 pay a", "2000 pay b", "3000 pay c", "11000 ok a")
	checkLines(t, "at the end of b's wait and the disorder", p.pass(host.Passage{Idle: 6 * time.Second}))
	checkLines(t, "just after", p.pass(host.Passage{Idle: 6001 * time.Millisecond}), "r 2000 pay b REVIEW {}")
	if got := p.feed("12000 ok b", "4000 pay d", "999000000 other e").Waits(); got != (host.Waits{Open: 2, LateExpects: 1}) {
		t.Errorf("the waits are %+v", got)
	}
	checkLines(t, "the input ends with a record dated far ahead", p.pass(host.Passage{End: true}))
	checkLines(t, "a given time", p.pass(host.Passage{To: time.UnixMilli(18001)}), "r 3000 pay c REVIEW {}")
}

func TestAnEarlierFileFiresNoTimers(t *testing.T) {
	p := loadPatterns(t, host.NewState(nil), patternClock+"rules: [{id: r, conditions: "+unconfirmed+"}]")
	var records []string
	for _, start := range []int{9_000_000, 1_000_000} {
		for i := range 1000 {
			records = append(records, fmt.Sprint(start+100*i, " pay p", start+i), fmt.Sprint(start+100*i, " ok p", start+i-3))
		}
	}
	for timers, row := p.feed(records...).Timers(), 0; timers != nil && row < timers.Len(); row++ {
		t.Errorf("%s has a timer", timers.Timer(row).Payload)
	}
}

func TestWaitsOutliveReloads(t *testing.T) {
	const values = "values: {seen: {window: {entity_field: type, duration: 1h}}, who: upper(id)}\n"
	state := host.NewState(nil)
	loadPatterns(t, state, patternClock+values+"outputs: [seen, who]\nrules: [{id: r, conditions: "+unconfirmed+"}]").feed("1000 pay a", "2000 pay b", "3000 pay c")
	reworded := strings.Replace(unconfirmed, `"type = 'pay'"`, "{field: type, op: eq, value: pay}", 1)
	renamed := loadPatterns(t, state, patternClock+values+"outputs: [who, seen]\nrules: [{id: s, action: block, conditions: "+reworded+"}, {id: twin, shadow: true, conditions: "+unconfirmed+"}]")
	checkLines(t, "renamed", renamed.pass(host.Passage{To: time.UnixMilli(11001)}), `s 1000 pay a BLOCK {"who":"A","seen":0}`)
	longer := loadPatterns(t, state, patternClock+"values: {seen: upper(id), who: upper(id)}\noutputs: [who, seen]\nrules: [{id: s, conditions: "+strings.Replace(unconfirmed, "10s", "20s", 1)+"}]")
	checkLines(t, "longer", longer.pass(host.Passage{To: time.UnixMilli(22001)}), `s 2000 pay b FLAG {"who":"B","seen":null}`)
	if got := loadPatterns(t, state, patternClock+"rules: [{id: s, conditions: "+takeover+"}]").feed("4000 ok c").Waits(); got != (host.Waits{Dropped: 1}) {
		t.Errorf("without their rule, the waits are %+v", got)
	}
}

func TestAWaitKeepsLittle(t *testing.T) {
	p := loadPatterns(t, host.NewState(nil), patternClock+"rules: [{id: r, conditions: "+unconfirmed+"}]")
	long := strings.Repeat("x", host.MaxWaitBytes)
	checkLines(t, "decisions", outputLines(p.feed("1000 pay "+long, "1000 ok "+long, "1000 pay a")), "RECORD_TOO_LARGE", "{}", "{}")
	checkLines(t, "timers", p.pass(host.Passage{Idle: time.Hour}), "r 1000 pay a FLAG {}")
}

func TestPatternsAndWindowsReadEachOther(t *testing.T) {
	p := loadPatterns(t, host.NewState(nil), patternClock+`
values:
  busy: {window: {entity_field: id, duration: 1m, op: gte, value: 1}}
  twice: {sequence: {entity_field: id, within: 1m, steps: [{where: busy, times: 2}]}}
  pairs: {window: {entity_field: type, duration: 1m, where: twice, include_current: true}}
outputs: [twice, pairs]
rules: [{id: r, conditions: pairs > 0, suppress: {entity_field: id, duration: 1m}}]`)
	result := p.feed("1000 x a", "2000 x a", "3000 x a", "4000 x a", "5000 x b")
	checkLines(t, "outputs", outputLines(result),
		`{"twice":false,"pairs":0}`, `{"twice":false,"pairs":0}`, `{"twice":true,"pairs":1}`, `{"twice":true,"pairs":2}`, `{"twice":false,"pairs":2}`)
	if matched, suppressed := result.Matched()[0], result.AppendSuppressedCounts(nil, 5)[0]; matched != 0b10100 || suppressed != 1 {
		t.Errorf("rows %b match, and %d are suppressed", matched, suppressed)
	}
}

func TestALateWindowInAStepIsListed(t *testing.T) {
	state := host.NewState(nil)
	state.Forget(100)
	p := loadPatterns(t, state, patternClock+`
values: {busy: {window: {entity_field: id, duration: 1m, op: gte, value: 1}}}
rules: [{id: r, conditions: {sequence: {entity_field: id, within: 10s, steps: [{where: "busy AND type = 'x'"}, {where: "type = 'y'"}]}}}]`)
	checkLines(t, "caveats", outputLines(p.feed("120000 x a", "121000 y a", "121000 y b", "131000 y a")), "{}", "{} late_rules [r]", "{}", "{}")
}

func TestAFailureInAPatternIsNoApproval(t *testing.T) {
	const call = "{wasm: {plugin: p, function: act, args: [type]}}"
	for rule, settled := range map[string]string{
		"{sequence: {entity_field: id, within: 1m, steps: [{where: " + call + ", times: 2}]}}":           "10 0",
		"{absent: {entity_field: id, within: 1m, after: {where: " + call + "}, expect: {where: t < 0}}}": "0 2",
		call + ", suppress: {entity_field: id, duration: 1m}":                                            "1 0",
	} {
		feed := func(onError string) *host.Result {
			source := patternClock + "plugins: {p: {path: p.wasm, on_error: " + onError + "}}\nrules: [{id: r, conditions: " + rule + "}]"
			return loadPatterns(t, host.NewState(nil), source).feed("1000 error a", "2000 yes a")
		}
		checkLines(t, rule, outputLines(feed("dead_letter")), "PLUGIN_FAILED", "{}")
		result := feed("match")
		checkLines(t, rule, append(outputLines(result), fmt.Sprintf("%b %d", result.Matched()[0], result.Waits().Open)), "{} failed_rules [r]", "{}", settled)
	}
}

// storedPatterns are the rules of testdata/patterns.journal, which must open in every later release.
const storedPatterns = patternClock + "values: {who: upper(id)}\noutputs: [who]\nrules:\n- {id: gone, conditions: " + unconfirmed +
	"}\n- {id: seq, conditions: " + takeover + ", suppress: {entity_field: id, duration: 1m}}"

func TestAStoredJournalOfPatternsOpens(t *testing.T) {
	p := loadPatterns(t, host.NewState(nil), strings.Replace(storedPatterns, "id: gone", "id: renamed", 1))
	if err := p.state.Restore(orPanic(os.ReadFile("testdata/patterns.journal"))); err != nil {
		t.Fatal(err)
	}
	checkLines(t, "timers", p.pass(host.Passage{Idle: time.Hour}), `renamed kept FLAG {"who":"B"}`)
	if result := p.feed("21000 pay a"); result.AppendSuppressedCounts(nil, 1)[1] != 1 {
		t.Error("the sequence is not found and suppressed")
	}
}

func TestExplanationsNameRecords(t *testing.T) {
	p := loadPatterns(t, host.NewState(nil), patternClock+"rules:\n- {id: seq, conditions: "+takeover+"}\n- {id: gone, conditions: "+unconfirmed+
		"}\n- {id: hot, conditions: type = 'pay', suppress: {entity_field: id, duration: 1m}}")
	p.feed("1000 fail a", "2000 fail a", "2500 pay a", "3000 fail a", "5000 ok a", "4000 fail b")
	explainer := p.rules.NewExplainer()
	defer explainer.Close()
	x := orPanic(explainer.Explain(t.Context(), decodeFor(t, p.rules, ndjson, patternEvents("6000 pay a")), 0, host.Step{State: p.state, DryRun: true, Records: []int64{106}}))
	var lines []string
	for _, rule := range x.Rules {
		lines = append(lines, fmt.Sprint(rule.Condition.Text, ": ", rule.Condition.Result, " ", string(orPanic(json.Marshal(rule.SuppressedBy)))))
		for _, step := range rule.Condition.Steps {
			line := fmt.Sprint(step.Text, ": ", step.Met)
			for _, record := range step.Records {
				line += fmt.Sprintf(" %d@%d", *record.Number, record.Time.UnixMilli())
			}
			lines = append(lines, line)
		}
	}
	checkLines(t, "explanation", lines,
		"sequence by id within 60s: true null",
		`step 1: type = "fail", 2 times: false 101@2000 103@3000`, `step 2: type = "ok": false 104@5000`, `step 3: type = "pay": true 106@6000`,
		"absent by id then ref within 10s: false null", `after: type = "pay": true`, `expect: type = "ok": false`,
		`type = "pay": true {"time":"1970-01-01T00:00:02.5Z","row":102}`)
}

func TestLintKnowsPatterns(t *testing.T) {
	rules := loadText(t, `rules:
- {id: quiet, action: review, conditions: x > 1, suppress: {entity_field: id, duration: 1m}}
- {id: loud, conditions: x > 2}
- id: r
  conditions:
    sequence:
      entity_field: id
      within: 1m
      steps:
        - where: x > 1
        - where: x IS NULL AND x > 1`)
	if lints := rules.Lint(); len(lints) != 1 || lints[0].Line != 11 || !strings.HasPrefix(lints[0].Message, "step 2 of the sequence can never match") {
		t.Errorf("the lints are %+v", lints)
	}
}

func TestFaultyPatterns(t *testing.T) {
	for _, c := range [][2]string{
		{"action: block, conditions: x > 1, suppress: {entity_field: d, duration: 1h}", "a block rule cannot have suppress"},
		{"conditions: " + unconfirmed + ", suppress: {entity_field: d, duration: 1h}", "an absent rule cannot have suppress"},
		{"conditions: x > 1, suppress: {entity_field: d}", `missing key "duration"`},
		{"conditions: {not: " + unconfirmed + "}", "absent must be a rule's whole condition"},
		{"conditions: {array_any: {path: a, where: " + takeover + "}}", "a sequence cannot stand inside a where"},
		{"conditions: " + strings.Replace(takeover, "within", "withn", 1), `did you mean "within"`},
		{"conditions: " + strings.Replace(takeover, "times: 2", "times: 0", 1), "times must be from 1 to 1000000"},
		{"conditions: " + strings.Replace(takeover, "entity_field: id,", "", 1), `missing key "entity_field"`},
		{"conditions: " + strings.Replace(unconfirmed, "ref", "[a, b]", 1), "as many fields"},
		{"conditions: {sequence: {entity_field: id, within: 1m, steps: []}}", "from 1 to 32 steps"},
		{"conditions: {sequence: {entity_field: id, within: 1m, steps: [x > 1]}}", "a step must be a map such as"},
	} {
		_, err := host.Load("r.yaml", host.Options{Resolver: withGuest{t, "rules: [{id: r, " + c[0] + "}]"}})
		if err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

// BenchmarkPatterns times the rules alone, on four million records of a million entities.
func BenchmarkPatterns(b *testing.B) {
	const rows, batchRows = 4_000_000, 8000
	for name, condition := range map[string]string{"sequence": takeover, "absent": strings.Replace(unconfirmed, ", entity_field: ref", "", 1)} {
		b.Run(name, func(b *testing.B) {
			rules := loadText(b, patternClock+"rules: [{id: r, conditions: "+strings.NewReplacer("10s", "1h", "60s", "1h").Replace(condition)+"}]")
			r := rand.New(rand.NewPCG(1, 2))
			var batches []arrow.RecordBatch
			for start := 0; start < rows; start += batchRows {
				var text []byte
				for t := start; t < start+batchRows; t++ {
					text = fmt.Appendf(text, `{"t":%d,"type":%q,"id":"c%d"}`+"\n", t, []string{"fail", "ok", "pay"}[r.IntN(3)], r.IntN(1_000_000))
				}
				batches = append(batches, decodeFor(b, rules, ndjson, string(text)))
			}
			for b.Loop() {
				shard, step := rules.NewShard(), host.Step{State: host.NewState(nil), Payload: func(dst []byte, _ int) []byte { return append(dst, "a file, a line and a key"...) }}
				for _, batch := range batches {
					orPanic(shard.EvaluateStep(b.Context(), batch, step))
				}
				step.State.Clear()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/rows, "ns/record")
		})
	}
}

func TestSuppressIsPartOfARulesMeaning(t *testing.T) {
	meanings := map[string]bool{}
	for _, rule := range []string{
		"x > 1", "x > 1, suppress: {entity_field: a, duration: 1m}", "x > 2, suppress: {entity_field: a, duration: 1m}",
		"x > 1, suppress: {entity_field: b, duration: 1m}", "x > 1, suppress: {entity_field: a, duration: 2m}",
	} {
		meaning := loadText(t, "rules: [{id: r, conditions: "+rule+"}]").Meaning(0)
		if meanings[meaning] {
			t.Errorf("%s means what an earlier rule does", rule)
		}
		meanings[meaning] = true
	}
}

func FuzzRestorePatterns(f *testing.F) {
	rules := loadText(f, storedPatterns)
	batch := decodeFor(f, rules, ndjson, patternEvents("1000 fail a", "2000 fail a", "3000 ok a", "4000 pay a", "20000 pay b"))
	shard := rules.NewShard()
	stored, note := orPanic(os.ReadFile("testdata/patterns.journal")), orPanic(rules.NewShard().Evaluate(f.Context(), batch)).Fired()
	f.Add(stored, note)
	for i := range stored {
		for _, flipped := range []byte{1, 0x42} {
			damaged := bytes.Clone(stored)
			damaged[i] ^= flipped
			f.Add(damaged, note)
		}
	}
	f.Fuzz(func(t *testing.T, journal, fired []byte) {
		budget := host.NewBudget(1 << 30)
		step := host.Step{State: host.NewState(budget), Journal: true}
		if step.State.Restore(journal) == nil && step.State.SkipFired(fired) == nil {
			orPanic(shard.EvaluateStep(t.Context(), batch, step))
			orPanic(shard.Advance(step, host.Passage{Idle: time.Hour}))
		}
		step.State.Clear()
		if used, _ := budget.Bytes(); used != 0 {
			t.Errorf("%d bytes are still charged", used)
		}
	})
}
