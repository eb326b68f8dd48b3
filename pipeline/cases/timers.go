package cases

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host"
)

// timersKey is the one key of an expect that is not about an event.
const timersKey = "timers"

// maxWait keeps the sum of a case's waits far from overflow.
const maxWait = 3650 * 24 * time.Hour

// waitStep reads a step in which time passes.
func (p *parser) waitStep(n *yaml.Node, m map[string]*yaml.Node) step {
	if m["event"] != nil || m["at"] != nil || m["repeat"] != nil {
		p.Errorf(n.Line, "wait is a step of its own, with no event, at or repeat")
	}
	text, given := p.Text(m["wait"], "wait")
	wait, err := time.ParseDuration(text)
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		var count uint64
		count, err = strconv.ParseUint(days, 10, 16)
		wait = time.Duration(count) * 24 * time.Hour
	}
	if given && (err != nil || wait <= 0 || wait > maxWait) {
		p.Errorf(m["wait"].Line, "wait is %q; it takes a span of up to ten years, such as 30s, 1h5m or 2d", text)
	}
	s := step{line: n.Line, wait: max(wait, 1), checks: p.expect(m["expect"])}
	p.fitsStep(m["expect"], s, s.checks)
	return s
}

func (p *parser) fitsStep(expect *yaml.Node, s step, checks []check) {
	if s.wait > 0 && slices.ContainsFunc(checks, func(c check) bool { return c.key != timersKey }) {
		p.Errorf(expect.Line, "a wait has no event to decide, so it can expect only timers")
	}
}

func (p *parser) timers(n *yaml.Node) check {
	return check{want: spellEach(p.ruleList(n, timersKey, nil))}
}

// spellEach is spell for a list in which repeats count.
func spellEach(ids []string) string {
	return "[" + strings.Join(slices.Sorted(slices.Values(ids)), ", ") + "]"
}

// timers lets time pass in one case.
type timers struct {
	rules *host.Ruleset
	shard *host.Shard // nil if the rules have no timers
	state *host.State
	seen  tracker
	// latest is the latest time of an event. A case is taken at its word, where a stream would doubt a jump of days.
	latest time.Time
	// idle is the time since the last event.
	idle time.Duration
}

func newTimers(rules *host.Ruleset, state *host.State, seen tracker) *timers {
	t := &timers{rules: rules, state: state, seen: seen}
	if rules.HasTimers() {
		t.shard = rules.NewShard()
	}
	return t
}

func (t *timers) close() {
	if t.shard != nil {
		_ = t.shard.Close() // It has called no plugin.
	}
}

// pass fires the timers that are due after a step's wait or its event, and says what is wrong with them.
func (t *timers) pass(s step) (wrong []string, _ error) {
	if s.wait == 0 {
		t.idle = 0
	}
	t.idle = min(t.idle, math.MaxInt64-maxWait) + s.wait
	if last := t.state.LastTime(); last.After(t.latest) {
		t.latest = last
	}
	var fired []string
	if t.shard != nil && !t.latest.IsZero() {
		result, err := t.shard.Advance(host.Step{State: t.state}, host.Passage{To: t.latest.Add(t.idle)})
		if err != nil {
			return nil, err
		}
		for i := 0; result.Timers() != nil && i < result.Timers().Len(); i++ {
			id := t.rules.Rules()[result.Timers().Timer(i).Rule].ID
			fired = append(fired, id)
			if t.seen[id] != nil {
				t.seen[id].SeenTrue = true
			}
		}
	}
	for _, c := range s.checks {
		if c.key == timersKey && c.want != spellEach(fired) {
			wrong = append(wrong, fmt.Sprintf("%s: expected %s, got %s", c.key, c.want, spellEach(fired)))
		}
	}
	return wrong, nil
}
