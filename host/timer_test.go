package host_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/host"
)

const unconfirmedRules = patternClock + "rules: [{id: r, conditions: " + unconfirmed + "}]"

// idleAfter feeds records when the clock says read, and returns a function that gives the timers after some idle time.
func idleAfter(t *testing.T, read int64, records ...string) func(time.Duration) []string {
	now := time.UnixMilli(read)
	rules := orPanic(host.Load("r.yaml", host.Options{Resolver: withGuest{t, unconfirmedRules}, Now: func() time.Time { return now }}))
	t.Cleanup(func() { rules.Close() })
	p := patternRules{t, rules, host.NewState(nil)}
	p.feed(records...)
	return func(idle time.Duration) []string {
		now = time.UnixMilli(read).Add(idle)
		return p.pass(host.Passage{Idle: idle})
	}
}

func TestTheFirstWaitAfterAWeekendFires(t *testing.T) {
	pass := idleAfter(t, 200_000_000, "1000 other a", "2000 other b", "200000000 pay c")
	checkLines(t, "at its end", pass(10*time.Second))
	checkLines(t, "after its end", pass(10001*time.Millisecond), "r 200000000 pay c FLAG {}")
}

func TestOneFastClockFiresNoTimers(t *testing.T) {
	var records []string
	for i := range 600 {
		records = append(records, fmt.Sprint(1000*i, " other d", i))
	}
	pass := idleAfter(t, 600_000, append(records, "600000 pay a", "7800000 other fast", "7800001 other fast", "7800002 other fast")...)
	checkLines(t, "at its end", pass(10*time.Second))
	checkLines(t, "after its end", pass(10001*time.Millisecond), "r 600000 pay a FLAG {}")
}

func TestAShorterWaitLosesNoTimerInAReplay(t *testing.T) {
	records := []string{"1000 pay a", "9000 pay b", "12000 other c", "12000 other c"}
	shorter := strings.Replace(unconfirmedRules, "10s", "2s", 1)
	for _, reloaded := range []bool{false, true} {
		p := loadPatterns(t, host.NewState(nil), unconfirmedRules)
		p.feed(records[:3]...)
		checkLines(t, "before", p.pass(host.Passage{Idle: 1}), "r 1000 pay a FLAG {}")
		if reloaded {
			p = loadPatterns(t, p.state, shorter)
		}
		note := bytes.Clone(p.feed(records[3]).Fired())

		p = loadPatterns(t, host.NewState(nil), shorter)
		if err := p.state.SkipFired(note); err != nil {
			t.Fatal(err)
		}
		step := host.Step{State: p.state, Replay: true, Payload: func(dst []byte, row int) []byte { return append(dst, records[row]...) }}
		orPanic(p.rules.NewShard().EvaluateStep(t.Context(), decodeFor(t, p.rules, ndjson, patternEvents(records...)), step))
		checkLines(t, fmt.Sprint("reloaded: ", reloaded), p.pass(host.Passage{Idle: 1}), "r 9000 pay b FLAG {}")
	}
}

func TestATimerIsDecidedByScore(t *testing.T) {
	p := loadPatterns(t, host.NewState(nil), patternClock+"decisions: {by_score: {block: 90}}\nrules: [{id: r, action: score, weight: 90, conditions: "+unconfirmed+"}]")
	p.feed("1000 pay a")
	checkLines(t, "timers", p.pass(host.Passage{Idle: time.Hour}), "r 1000 pay a BLOCK {}")
}

func TestAnAlertBesideABlockHasNoLint(t *testing.T) {
	const block, alert = "- {id: stop, action: block, conditions: x > 1}\n", "- {id: tell, conditions: x > 1, suppress: {entity_field: id, duration: 1m}}\n"
	for _, rules := range []string{block + alert, alert + block} {
		if lints := loadText(t, "rules:\n"+rules).Lint(); len(lints) > 0 {
			t.Errorf("the lints are %+v", lints)
		}
	}
}
