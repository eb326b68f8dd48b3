package window_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// now is the clock of every test.
var now = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// event holds int64, float64 and string values. A null is absent.
type event map[string]any

// spec is a window as a rule file has it.
type spec struct {
	function, where string
	entity          []string
	seconds         int64
	current         bool
}

// The wheres, and what each makes of an event. The plugin fails on a negative risk.
const (
	large  = "amount > 0"
	risky  = "p.positive(risk)"
	failed = "PLUGIN_FAILED"
)

func (s spec) counts(e event) bool {
	amount, _ := e["amount"].(float64)
	risk, _ := e["risk"].(int64)
	return s.where == "" || s.where == large && amount > 0 || s.where == risky && risk > 0
}

// scenario is some windows, a stream, and what the rules should say of each event.
type scenario struct {
	specs []spec
	// clock is field, message or arrival.
	clock         string
	ttl, lateness int64
	// least is the min_count of every window.
	least int
	// disorder is as the rule file spells it, or empty.
	disorder string
	events   []event
	want     []string
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// newScenario makes records that are behind, by less than the lateness and the
// disorder, and a few that are far ahead. None of them may be late.
func newScenario(r *rand.Rand, rows int, clock string) *scenario {
	s := &scenario{clock: clock, ttl: oneOf[int64](r, 0, 0, 7, 40), lateness: oneOf[int64](r, 25, 86400), disorder: oneOf(r, "", "21s")}
	for _, function := range []string{"count", "sum", "avg", "min", "max", "ratio", "distinct_count", "stddev", "first", "last"} {
		s.specs = append(s.specs, spec{
			function, oneOf(r, "", "", large, risky), oneOf(r, []string{"card"}, []string{"user"}, []string{"card", "shop"}),
			oneOf[int64](r, 1, 2, 10, 60), r.IntN(2) == 0,
		})
	}
	s.least = oneOf(r, 0, 0, 2)
	// The second start crosses the epoch.
	millis, entities := oneOf(r, now.UnixMilli()-40*3600_000, -60_000), oneOf(r, 3, 12, 60)*(1+rows/2000)
	for row := range rows {
		millis += oneOf[int64](r, 0, 0, 1, 300, 1000, 2000)
		card := r.IntN(entities)
		e := event{
			"ts": millis - oneOf(r, 0, 0, 0, r.Int64N(20_000)), "id": int64(row - r.IntN(4)),
			// Card 1 in shop "1x" is not card 11 in shop "x", and long names differ only at their end.
			"card": strings.Repeat("c", 1+card%3*15) + fmt.Sprint(card), "shop": oneOf(r, "x", "1x"),
			"user": int64(r.IntN(entities)) + 1<<60, "risk": r.Int64N(3),
			"amount": float64(r.IntN(40)-10) / 10, "limit": float64(r.IntN(3)) / 100,
		}
		switch r.IntN(150) {
		case 0:
			e["risk"] = int64(-1)
		case 1:
			e["ts"] = now.AddDate(70, 0, 0).UnixMilli() + r.Int64N(30_000)
		case 3:
			e["ts"] = millis + 400_000
		case 2:
			e["limit"] = "none"
		}
		if name := oneOf(r, "ts", "id", "card", "shop", "user", "risk", "amount", "limit"); r.IntN(4) == 0 && (name != "ts" || clock == "field") {
			delete(e, name)
		}
		s.events = append(s.events, e)
	}
	s.solve()
	return s
}

func entityOf(e event, fields []string) (name string, ok bool) {
	for _, field := range fields {
		if e[field] == nil {
			return "", false
		}
		name += fmt.Sprint(e[field], "\x00")
	}
	return name, true
}

func (s *scenario) millisOf(e event) (millis int64, ok bool) {
	if s.clock == "arrival" {
		return now.UnixMilli(), true
	}
	millis, ok = e["ts"].(int64)
	return millis, ok
}

func (s *scenario) rejection(e event) string {
	if _, text := e["limit"].(string); text {
		return "FIELD_TYPE_COERCION_FAILED"
	}
	for _, w := range s.specs {
		if _, keyed := entityOf(e, w.entity); keyed && w.where == risky && e["risk"] == int64(-1) {
			return failed
		}
	}
	return ""
}

type record struct {
	event
	second, millis int64
}

// solve is the oracle: it keeps every record for ever, and looks at all of an entity's for
// each answer. That goes into the event as wantN, where the rules compare the window with it.
func (s *scenario) solve() {
	history, firsts := map[string][]record{}, map[any][]int64{}
	s.want = nil
	for _, e := range s.events {
		millis, timed := s.millisOf(e)
		second := time.UnixMilli(millis).Unix()
		verdict := s.rejection(e)
		if verdict == "" && timed && s.ttl > 0 && e["id"] != nil {
			if slices.ContainsFunc(firsts[e["id"]], func(first int64) bool { return max(first-second, second-first) < s.ttl }) {
				verdict = "DUPLICATE"
			} else {
				firsts[e["id"]] = append(firsts[e["id"]], second)
			}
		}
		answers := []byte(strings.Repeat("?", len(s.specs)))
		for i, w := range s.specs {
			e[fmt.Sprint("want", i)] = 0.0
			name, keyed := entityOf(e, w.entity)
			if verdict != "" || !timed || !keyed {
				continue
			}
			name = fmt.Sprint(i, " ", name)
			own, earlier := record{e, second, millis}, history[name]
			history[name] = append(earlier, own)
			if w.current {
				earlier = history[name]
			}
			var seen []record
			for _, r := range earlier {
				if r.second > second-w.seconds && r.second <= second && w.counts(r.event) {
					seen = append(seen, r)
				}
			}
			slices.SortStableFunc(seen, func(a, b record) int { return cmp.Compare(a.millis, b.millis) })
			if value := aggregate(w.function, seen, s.least); !math.IsNaN(value) && !math.IsInf(value, 0) {
				e[fmt.Sprint("want", i)], answers[i] = value, '='
			}
		}
		if verdict == "" {
			verdict = string(answers)
		}
		s.want = append(s.want, verdict)
	}
}

// aggregate is not finite for unknown. It adds whole cents, so its sums are exact.
func aggregate(function string, records []record, least int) float64 {
	var inOrder []float64
	var sum, squares, limits float64
	for _, r := range records {
		if amount, ok := r.event["amount"].(float64); ok {
			cents := math.Round(amount * 100)
			inOrder, sum, squares = append(inOrder, amount), sum+cents, squares+cents*cents
		}
		limit, _ := r.event["limit"].(float64)
		limits += math.Round(limit * 100)
	}
	amounts, n := slices.Sorted(slices.Values(inOrder)), float64(len(inOrder))
	switch {
	case function == "count" && len(records) >= least:
		return float64(len(records))
	case len(amounts) < least:
		return math.NaN()
	case function == "sum":
		return sum / 100
	case function == "ratio":
		return sum / limits
	case function == "distinct_count":
		return float64(len(slices.Compact(amounts)))
	case len(amounts) == 0:
		return math.NaN()
	case function == "stddev":
		return math.Sqrt((n*squares - sum*sum) / (n * (n - 1) * 1e4))
	case function == "first":
		return inOrder[0]
	case function == "last":
		return inOrder[len(inOrder)-1]
	case function == "min":
		return amounts[0]
	case function == "max":
		return amounts[len(amounts)-1]
	}
	return sum / float64(100*len(amounts))
}

// rules has two rules for each window: it is what the event says, and it is not.
func (s *scenario) rules() string {
	text, field := "plugins: {p: {path: p.wasm}}\n", ""
	if s.clock == "field" {
		field = "field: ts, "
	}
	if s.disorder != "" {
		field += "disorder: " + s.disorder + ", "
	}
	text += fmt.Sprintf("time: {%slateness_seconds: %d}\nrules:\n", field, s.lateness)
	for i, w := range s.specs {
		keys := fmt.Sprintf("function: %s, entity_field: [%s], duration_seconds: %d, include_current: %t", w.function, strings.Join(w.entity, ", "), w.seconds, w.current)
		if w.function != "count" {
			keys += ", value_field: amount"
		}
		if w.function == "ratio" {
			keys += ", denominator_field: limit"
		}
		if s.least > 0 {
			keys += fmt.Sprint(", min_count: ", s.least)
		}
		if w.where != "" {
			keys += fmt.Sprintf(", where: {sql: %q}", w.where)
		}
		for _, op := range []string{"eq_field", "neq_field"} {
			text += fmt.Sprintf("- {id: %s%d, conditions: {window: {%s, op: %[1]s, other_field: want%[2]d}}}\n", op, i, keys)
		}
	}
	return text
}
