package host_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/host"
)

func TestARejectedRecordBeginsNoSuppression(t *testing.T) {
	const call = "{wasm: {plugin: p, function: act, args: [type]}}"
	const counted = "{window: {entity_field: id, duration: 1m, include_current: true, op: gte, value: 1}}"
	records := []string{"1000 error a", "2000 no a", "3000 error a", "4000 no a"}
	for _, other := range []string{call, "{and: [" + counted + ", " + call + "]}"} {
		// Under match, the first record raises the alert, and the third is only blocked.
		for onError, want := range map[string][]string{"dead_letter": {records[1]}, "match": {records[0], records[2]}} {
			source := patternClock + "plugins: {p: {path: p.wasm, on_error: " + onError + "}}\nrules:\n" +
				"- {id: tell, conditions: t > 0, suppress: {entity_field: id, duration: 1m}}\n- {id: stop, action: block, conditions: " + other + "}"
			p := loadPatterns(t, nil, source)
			for size := 1; size <= len(records); size++ {
				p.state = host.NewState(nil)
				var matches []string
				for batch := range slices.Chunk(records, size) {
					matched := p.feed(batch...).Matched()[0]
					for row, record := range batch {
						if matched>>row&1 != 0 {
							matches = append(matches, record)
						}
					}
				}
				checkLines(t, onError+" "+other, matches, want...)
			}
		}
	}
}

func TestWaitsOutliveAnEditOfOneOfTwoLikeRules(t *testing.T) {
	rules := func(r, s string) string {
		return patternClock + "rules: [{id: r, conditions: " + r + "}, {id: s, conditions: " + s + "}]"
	}
	longer := strings.Replace(unconfirmed, "10s", "20s", 1)
	for edited, order := range map[string]string{rules(longer, unconfirmed): "sr", rules(unconfirmed, longer): "rs"} {
		state := host.NewState(nil)
		loadPatterns(t, state, rules(unconfirmed, unconfirmed)).feed("1000 pay a")
		checkLines(t, "timers", loadPatterns(t, state, edited).pass(host.Passage{Idle: time.Hour}), order[:1]+" 1000 pay a FLAG {}", order[1:]+" 1000 pay a FLAG {}")
	}
}

func TestAFastClockFiresNoTimersInANewStream(t *testing.T) {
	pass := idleAfter(t, 600_000, "600000 pay a", "7800000 other fast", "7800001 other fast")
	checkLines(t, "at its end", pass(10*time.Second))
	checkLines(t, "after its end", pass(10001*time.Millisecond), "r 600000 pay a FLAG {}")
}
