package pipeline

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
)

var latencyBounds = [...]time.Duration{
	500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, time.Minute,
}

// maxStaleNames bounds what a ledger keeps of the rule sets that it has left behind.
const maxStaleNames = 1000

// ruleNames are the names that a rule set's counts go by. They hold none of its memory.
type ruleNames struct {
	// number is higher for a rule set that some runner took up later.
	number                                   int64
	hash                                     string
	ruleIDs, labels, fields, plugins, models []string
	hasTimers, suppresses                    bool
}

var ruleSetsNamed atomic.Int64

func namesOf(rules *host.Ruleset) ruleNames {
	n := ruleNames{
		number: ruleSetsNamed.Add(1), hash: rules.Hash(),
		labels: rules.Labels(), fields: rules.Fields(), plugins: rules.Plugins(), models: rules.Models(),
		hasTimers: rules.HasTimers(), suppresses: suppresses(rules),
	}
	for _, rule := range rules.Rules() {
		n.ruleIDs = append(n.ruleIDs, rule.ID)
	}
	return n
}

// Ledger sums the batches that sinks have confirmed. It may outlive a runner, and serve
// several at once. The zero value is ready, and it is safe for concurrent use.
type Ledger struct {
	parent *Ledger

	mu                     sync.Mutex
	totals                 Totals
	samples                []Fault
	troubles               [troubleKinds]map[string]Trouble
	ruleMatches, decisions map[string]int64
	pluginTime             map[string]time.Duration
	present                map[string]bool               // by field
	readable               map[string]bool               // by origin
	latency                [len(latencyBounds) + 1]int64 // by the first bound that is not exceeded
	latencySum             time.Duration
	// newestMatches has, in the order of newest.ruleIDs, the counts that are not yet in
	// ruleMatches. Adding each batch's by name would be dear with many rules.
	newest        ruleNames
	newestMatches []int64
}

// Part returns an empty ledger, all of whose counts go to l too.
func (l *Ledger) Part() *Ledger { return &Ledger{parent: l} }

// add returns the totals so far, and the faults that became samples.
func (l *Ledger) add(c *batchCounts, names *ruleNames, origin string, took time.Duration, maxSamples int) (Totals, []Fault) {
	if l.parent != nil {
		l.parent.add(c, names, origin, took, 0)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.present == nil {
		l.present, l.readable = map[string]bool{}, map[string]bool{}
		l.ruleMatches, l.decisions, l.pluginTime = map[string]int64{}, map[string]int64{}, map[string]time.Duration{}
		for kind := range l.troubles {
			l.troubles[kind] = map[string]Trouble{}
		}
	}
	if names.number > l.newest.number {
		l.turnTo(names)
	}
	l.totals.add(c.Totals)
	if c.tellsOpenWaits {
		l.totals.OpenWaits = c.OpenWaits
	}
	if c.Records > 0 {
		bucket, _ := slices.BinarySearch(latencyBounds[:], took)
		l.latency[bucket]++
		l.latencySum += took
		l.readable[origin] = l.readable[origin] || c.readable
	}
	for i, present := range c.present {
		if c.readable && !l.present[names.fields[i]] {
			l.present[names.fields[i]] = present
		}
	}
	if names.hash == l.newest.hash {
		for i, n := range c.matches {
			l.newestMatches[i] += n
		}
	} else {
		addByName(l.ruleMatches, names.ruleIDs, c.matches)
	}
	addByName(l.decisions, names.labels, c.decisions)
	addByName(l.pluginTime, names.plugins, c.pluginTime)
	for _, t := range c.troubles {
		if sum, ok := l.troubles[t.kind][t.name]; ok {
			t.Count, t.First, t.Reason = sum.Count+t.Count, sum.First, sum.Reason
		}
		l.troubles[t.kind][t.name] = t.Trouble
	}
	fresh := c.samples[:min(len(c.samples), max(maxSamples-len(l.samples), 0))]
	l.samples = append(l.samples, fresh...)
	return l.totals, fresh
}

func (l *Ledger) turnTo(names *ruleNames) {
	addByName(l.ruleMatches, l.newest.ruleIDs, l.newestMatches)
	l.newest, l.newestMatches = *names, make([]int64, len(names.ruleIDs))
	forgetStale(l.ruleMatches, names.ruleIDs)
	forgetStale(l.decisions, names.labels)
	forgetStale(l.present, names.fields)
	forgetStale(l.pluginTime, names.plugins)
	forgetStale(l.troubles[mismatch], names.fields)
	forgetStale(l.troubles[pluginFailure], names.plugins)
	forgetStale(l.troubles[modelFailure], names.models)
}

// forgetStale deletes the keys other than names, if there are too many of them.
func forgetStale[V any](m map[string]V, names []string) {
	if len(m) <= maxStaleNames {
		return
	}
	live := map[string]V{}
	for _, name := range names {
		if v, ok := m[name]; ok {
			live[name] = v
		}
	}
	if len(m)-len(live) > maxStaleNames {
		clear(m)
		maps.Copy(m, live)
	}
}

func addByName[N ~int64](sums map[string]N, names []string, values []N) {
	for i, n := range values {
		if n > 0 {
			sums[names[i]] += n
		}
	}
}

// Stats returns a copy of the counts so far.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Stats{
		Totals:           l.totals,
		Faults:           map[string]int64{},
		Rejections:       maps.Clone(l.troubles[rejection]),
		Samples:          slices.Clone(l.samples),
		RuleMatches:      maps.Clone(l.ruleMatches),
		Decisions:        maps.Clone(l.decisions),
		PluginTime:       maps.Clone(l.pluginTime),
		Latency:          Histogram{Sum: l.latencySum, AtMost: make(map[time.Duration]int64, len(latencyBounds))},
		WindowNotes:      maps.Clone(l.troubles[windowNote]),
		Mismatches:       maps.Clone(l.troubles[mismatch]),
		PluginFailures:   maps.Clone(l.troubles[pluginFailure]),
		ModelFailures:    maps.Clone(l.troubles[modelFailure]),
		FunctionFailures: l.troubles[functionFailure][""],
		AbsentFields:     falseKeys(l.present),
		Unreadable:       falseKeys(l.readable),
	}
	addByName(s.RuleMatches, l.newest.ruleIDs, l.newestMatches)
	for code, t := range s.Rejections {
		s.Faults[code] = t.Count
	}
	for i, n := range l.latency {
		s.Latency.Count += n
		if i < len(latencyBounds) {
			s.Latency.AtMost[latencyBounds[i]] = s.Latency.Count
		}
	}
	return s
}

func falseKeys(m map[string]bool) (keys []string) {
	for key, value := range m {
		if !value {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
