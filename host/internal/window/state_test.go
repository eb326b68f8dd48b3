package window_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/host"
)

// allRight expects the window to be what each event says.
func (e *engine) allRight(how string, step host.Step, events ...event) {
	e.Helper()
	e.expect(how, e.run(events, 1000, step), slices.Repeat([]string{"="}, len(events)))
}

func TestSumsAreExact(t *testing.T) {
	// Each row is a second, an amount and the sum of the ten seconds before it.
	for name, rows := range map[string][][3]any{
		"huge integers": {{0, 1<<62 + 1, 0}, {1, 1<<62 - 2, 1<<62 + 1}, {2, -3, math.MaxInt64}, {10, 0, 1<<62 - 5}, {11, 0, -3}},
		"least integer": {{0, math.MinInt64, 0}, {1, 1, math.MinInt64}, {2, 0, math.MinInt64 + 1}},
		"1e300 leaves":  {{0, 1e300, 0}, {1, 1e150, 1e300}, {2, 0.1, 1e300}, {10, 0, 1e150}, {11, 0, 0.1}, {12, 0, 0}},
		"tiny ones":     {{0, 1e300, 0}, {1, 1, 1e300}, {2, 1e-100, 1e300}, {11, 0, 1e-100}, {12, 0, 0}},
		"cents":         {{0, 0.1, 0}, {1, 0.2, 0.1}, {10, 0.7, 0.2}, {11, 0, 0.7}, {30, 0, 0}},
		"tenths":        {{0, 0.1, 0}, {1, 0.2, 0.1}, {2, -0.3, 0.3}, {3, 0, 0}},
		"large amounts": {{0, 123456789012.1, 0}, {1, 0.2, 123456789012.1}, {2, 0, 123456789012.3}},
		"overflow":      {{0, 1.5e308, 0}, {1, 1.5e308, 1.5e308}, {10, 2, 1.5e308}, {11, 0, 2}},
	} {
		var events []event
		for _, row := range rows {
			e := visit("a", int64(row[0].(int)), row[2])
			e["amount"], events = row[1], append(events, e)
		}
		byCard("sum", 10, 0).start(t).allRight(name, fresh(), events...)
	}
}

func TestNotes(t *testing.T) {
	e := byCard("count", 60, 10).start(t)
	events := slices.Concat([]event{visit("a", 100, 0)}, crowd("x", 1023, 1000), []event{visit("a", 101, 0), visit(nil, 1000, 0), {"card": "a"}})
	events = slices.Insert(events, 1, crowd("w", 128, 100)...)
	if got, want := fmt.Sprint(e.step(events, fresh()).WindowNotes()), "[{no_time 1 1154} {no_entity 1 1153} {late 1 1152}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyARuleThatTheAnswerCouldDecideIsLate(t *testing.T) {
	const window = "{window: {entity_field: card, duration: 1m, function: avg, value_field: amount, op: gt, value: 0}}"
	set, err := host.Load("rules.yaml", host.Options{Resolver: ruleFile(strings.ReplaceAll(`
time: {field: ts}
rules:
- {id: alone, conditions: W}
- {id: negated, conditions: {not: W}}
- {id: and_true, conditions: {and: [W, {sql: amount = 1}]}}
- {id: and_false, conditions: {and: [W, {sql: amount = 2}]}}
- {id: or_true, conditions: {or: [W, {sql: amount = 1}]}}
- {id: or_false, conditions: {or: [W, {sql: amount = 2}]}}
- {id: shadow, shadow: true, conditions: W}
- {id: stateless, conditions: {sql: amount = 2}}`, "W", window))})
	must(t, err)
	e, step := (&scenario{}).open(t, set), fresh()
	step.State.Forget(1000)
	events := []event{{"card": "a", "ts": 1059_000, "amount": 1}, {"card": "a", "ts": 1060_000, "amount": 1}}
	result := e.step(events, step)
	if got, want := fmt.Sprint(result.AppendLateRules(nil, 0), result.AppendMatchedRules(nil, 0), result.AppendLateRules(nil, 1), result.Rejected()), "[0 1 2 5] [4] [] []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	explainer := set.NewExplainer()
	defer explainer.Close()
	x, err := explainer.Explain(t.Context(), e.decode(events), 0, step)
	must(t, err)
	if c := x.Rules[1].Condition; c.Result != host.Unknown || !strings.Contains(c.Values[1].Problem, "let go") || len(x.LateRules) != 4 {
		t.Errorf("explained as %+v, with the late rules %v", c, x.LateRules)
	}
}

func TestADuplicateIsNearItsOriginalOnEitherSide(t *testing.T) {
	s := &scenario{clock: "field", ttl: 10, lateness: 86400, specs: byCard("count", 1, 0).specs}
	e := s.start(t)
	var events []event
	for _, second := range []int64{now.Unix() + 1e9, 100, 91, 90, 109, 110, now.Unix() + 1e9} {
		events = append(events, event{"id": 1, "card": "a", "ts": second * 1000, "want0": 0})
	}
	e.expect("one key", e.run(events, 7, fresh()), strings.Fields("= = DUPLICATE = DUPLICATE = DUPLICATE"))
}

func TestAReloadKeepsOnlyUnchangedWindows(t *testing.T) {
	before, after, step := byCard("count", 60, 0), byCard("count", 61, 0), fresh()
	after.specs = append(after.specs, before.specs[0])
	before.start(t).allRight("before", step, visit("a", 0, 0), visit("a", 100, 0), visit("a", 101, 1))
	e, next := after.start(t), visit("a", 102, 0)
	next["want1"] = 2
	e.expect("after", e.run([]event{next}, 1, step), []string{"=="})
	if status := step.State.Status(e.set); status[0].Warming != 61*time.Second || status[1].Warming != 0 {
		t.Errorf("got %+v", status)
	}
	byCard("count", 61, 0).start(t).allRight("without the first", step, visit("a", 103, 1))
	before.start(t).allRight("with it again", step, visit("a", 104, 0))
}

func TestTheCapRefusesNewEntitiesFirstAndRecovers(t *testing.T) {
	const full = "WINDOW_STATE_FULL"
	e, step := byCard("count", 60, 0).start(t), host.Step{State: host.NewState(host.NewBudget(9_216))}
	// Seven eighths of the limit hold 100 entities.
	e.expect("a flood", e.run(crowd("x", 128, 0), 50, step), append(slices.Repeat([]string{"="}, 100), slices.Repeat([]string{full}, 28)...))
	e.allRight("a known entity", step, visit("x0", 1, 1))
	e.run(crowd("y", 639, 100), 50, step)
	e.allRight("after expiry", step, append(crowd("y", 63, 100), visit("x0", 100, 0))...)
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTheChargeIsNearTheHeapAndExpiryMakesRoom(t *testing.T) {
	const entities = 20_000
	for _, function := range []string{"sum", "distinct_count"} {
		e, budget := byCard(function, 60, 0).start(t), host.NewBudget(1<<30)
		wave := func(step host.Step, n int64, size int) {
			events := crowd(fmt.Sprint(n, "-"), size, n*100)
			for _, event := range events {
				event["amount"] = 1
			}
			e.allRight(function, step, events...)
		}
		wave(fresh(), 0, 2000)
		step, before := host.Step{State: host.NewState(budget)}, heapBytes()
		wave(step, 0, entities)
		first, _ := budget.Bytes()
		if heap := heapBytes() - before; heap < first*3/4 || heap > first*5/4 {
			t.Errorf("%s: %d bytes are charged for a heap of %d", function, first, heap)
		}
		for n := range int64(3) {
			wave(step, n+1, entities)
		}
		used, _ := budget.Bytes()
		if heap := heapBytes() - before; used != first || heap > first*3/2 || step.State.Status(e.set)[0].Entities != entities {
			t.Errorf("%s: after four waves %d bytes are charged for a heap of %d; one wave takes %d", function, used, heap, first)
		}
		runtime.KeepAlive(step)
	}
}

func TestSteadyStateAllocatesNothingPerRow(t *testing.T) {
	s := newScenario(rand.New(rand.NewPCG(1, 1)), 2000, "message")
	s.ttl, s.lateness = 7, 25
	for i := range s.specs {
		s.specs[i].where = strings.Replace(s.specs[i].where, risky, large, 1)
	}
	e, step := s.start(t), fresh()
	batch, millis := e.decode(s.events), int64(0)
	step.Times, step.Journal = make([]int64, len(s.events)), true
	run := func() {
		for row := range step.Times {
			millis += 100
			step.Times[row] = millis
		}
		_, err := e.shard.EvaluateStep(t.Context(), batch, step)
		must(t, err)
	}
	run()
	run()
	if allocations := testing.AllocsPerRun(5, run); allocations > 40 {
		t.Errorf("%v allocations for %d rows", allocations, len(s.events))
	}
}
