package testbed

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
)

// PatternRules are what [Patterns] knows the alerts of. Its events are a minute apart, so no
// pause of a test ends a wait that would have been closed.
const PatternRules = `
time: {field: at, lateness_seconds: 600}
rules:
  - id: takeover
    conditions:
      sequence: {entity_field: who, within: 1830s, steps: [{where: type = 'fail', times: 2}, {where: type = 'pay'}]}
  - id: unconfirmed
    conditions:
      absent: {entity_field: n, after: {where: type = 'pay'}, expect: {where: type = 'confirm', entity_field: payment}, within: 1h}
`

// Patterns makes events, and works out their alerts by looking at each one's neighbours.
type Patterns struct {
	Random *rand.Rand
	events []patternEvent
}

type patternEvent struct {
	N       int    `json:"n"`
	At      int64  `json:"at"`
	Who     int    `json:"who"`
	Type    string `json:"type"`
	Payment int    `json:"payment"`
}

// PatternCustomers is how many customers there are. The events of each must stay in order.
const PatternCustomers = 12

// Next returns an event and its customer.
func (p *Patterns) Next() (event []byte, customer int) {
	e := patternEvent{Who: p.Random.IntN(PatternCustomers), Type: []string{"fail", "pay"}[p.Random.IntN(2)], Payment: -1}
	if earlier := len(p.events) - 1 - p.Random.IntN(40); earlier >= 0 && p.events[earlier].Type == "pay" {
		e.Who, e.Type, e.Payment = p.events[earlier].Who, "confirm", earlier
	}
	return p.add(e), e.Who
}

// Quiet returns events of no interest. Once they have followed, every wait is over.
func (p *Patterns) Quiet(yield func(event []byte, customer int) bool) {
	for n := range 100 {
		if !yield(p.add(patternEvent{Who: n % PatternCustomers, Type: "view", Payment: -1}), n%PatternCustomers) {
			return
		}
	}
}

func (p *Patterns) add(e patternEvent) []byte {
	e.N, e.At = len(p.events), 1_600_000_000_000+60_000*int64(len(p.events))
	p.events = append(p.events, e)
	text, _ := json.Marshal(e) // It holds nothing that JSON cannot.
	return text
}

// Alerts returns, sorted, what [Alert] should make of the decisions that match.
func (p *Patterns) Alerts() (alerts []string) {
	for n, e := range p.events {
		if e.Type != "pay" {
			continue
		}
		fails := 0
		for _, earlier := range p.events[max(n-30, 0):n] {
			if earlier.Who == e.Who && earlier.Type == "fail" {
				fails++
			}
		}
		if fails >= 2 {
			alerts = append(alerts, fmt.Sprint(n, " takeover false"))
		}
		if !slices.ContainsFunc(p.events[n:min(n+61, len(p.events))], func(later patternEvent) bool { return later.Payment == n }) {
			alerts = append(alerts, fmt.Sprint(n, " unconfirmed true"))
		}
	}
	slices.Sort(alerts)
	return alerts
}

// Alert sums up a decision that keeps the field n. It is empty unless some rule matched.
func Alert(decision []byte) string {
	var d struct {
		Rule  string `json:"winning_rule_id"`
		Timer bool
		Event struct{ N int }
	}
	if err := json.Unmarshal(decision, &d); err != nil {
		return err.Error()
	}
	if d.Rule == "" {
		return ""
	}
	return fmt.Sprint(d.Event.N, " ", d.Rule, " ", d.Timer)
}
