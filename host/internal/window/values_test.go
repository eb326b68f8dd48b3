package window_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
)

// loadValues loads some values, with one rule that needs none of them.
func loadValues(t *testing.T, text string, dedupe ...string) *engine {
	t.Helper()
	set, err := host.Load("rules.yaml", host.Options{Resolver: ruleFile(text + "\nrules: [{id: r, conditions: ts = 0}]"), DedupeKeys: dedupe})
	must(t, err)
	return (&scenario{}).open(t, set)
}

// outputs gives each row's code of rejection, or else its outputs as JSON.
func (e *engine) outputs(events []event, size int, step host.Step) (all []string) {
	for batch := range slices.Chunk(events, size) {
		result, start := e.step(batch, step), len(all)
		for row := range batch {
			var values []string
			for output := range e.set.Outputs() {
				values = append(values, string(result.AppendOutputJSON(nil, output, row)))
			}
			all = append(all, strings.Join(values, " "))
		}
		for _, r := range result.Rejected() {
			all[start+r.Row] = r.Code
		}
	}
	return all
}

func overCard(keys string) string {
	return "time: {field: ts}\noutputs: [w]\nvalues: {w: {window: {entity_field: card, duration: 1m, value_field: v, " + keys + "}}}"
}

// valuesOf gives card a one record of each value, a second apart.
func valuesOf(values ...any) (events []event) {
	for i, v := range values {
		events = append(events, event{"card": "a", "ts": i * 1000, "v": v})
	}
	return events
}

func TestTheDeviationOfLargeValuesIsExact(t *testing.T) {
	e := loadValues(t, overCard("function: stddev, include_current: true"))
	for want, values := range map[string][]any{
		"0.1":                {1e9 + 0.1, 1e9 + 0.2, 1e9 + 0.3},
		"0.5":                {1e12 + 0.5, 1e12 + 1, 1e12 + 1.5},
		"1":                  {math.MaxInt64, math.MaxInt64 - 1, math.MaxInt64 - 2},
		"0":                  slices.Repeat([]any{math.Pi * 1e7}, 50),
		"0.7071067811865476": slices.Concat([]any{1e300}, make([]any, 60), []any{1, 2}),
		"null":               {5, nil},
	} {
		if got := e.outputs(valuesOf(values...), 100, fresh()); got[len(got)-1] != want {
			t.Errorf("the deviation of %v is %s, want %s", values, got[len(got)-1], want)
		}
	}
}

func TestLastKeepsAValueOfAnyType(t *testing.T) {
	e, longest := loadValues(t, overCard("function: last")), strings.Repeat("é", 8<<10)
	events := valuesOf("", true, false, 1.5, -1<<62-1, uint64(math.MaxUint64), longest, longest+"x", nil, "end")
	want := []string{"null", `""`, "true", "false", "1.5", "-4611686018427387905", "18446744073709551615", "RECORD_TOO_LARGE", `"` + longest + `"`, `"` + longest + `"`}
	e.expect("in one batch", e.outputs(events, 100, fresh()), want)
	step, saved := host.Step{State: host.NewState(nil), Journal: true}, []byte{}
	for i := range events {
		budget := host.NewBudget(1 << 20)
		restored := host.NewState(budget)
		must(t, restored.Restore(saved))
		e.expect("restored", e.outputs(events[i:], 100, host.Step{State: restored}), want[i:])
		if used, _ := budget.Bytes(); used < 16<<10 || used > 20<<10 {
			t.Errorf("%d bytes are charged", used)
		}
		journal, _ := e.step(events[i:i+1], step).Journal()
		saved = append(saved, journal...)
	}
}

func TestAMeanSharesNoCountWithDistinctValues(t *testing.T) {
	const kinds, mean = "kinds: {window: {entity_field: card, duration: 1m, function: distinct_count, value_field: v, min_count: 3}}",
		"mean: {window: {entity_field: card, duration: 1m, function: avg, value_field: v}}"
	for outputs, want := range map[string]string{"kinds, mean": "3 15", "mean, kinds": "15 3"} {
		e := loadValues(t, fmt.Sprintf("time: {field: ts}\noutputs: [%s]\nvalues: {%s, %s}", outputs, kinds, mean))
		e.expect(outputs, e.outputs(valuesOf(10, "n/a", 20, nil), 4, fresh())[3:], []string{want})
	}
}

func TestTextsAreChargedAndGivenBack(t *testing.T) {
	e := loadValues(t, overCard("function: first"))
	events := valuesOf(slices.Repeat([]any{strings.Repeat("x", 1000)}, 4000)...)
	// A record's text takes 1,152 bytes, and its bucket 36.
	for limit, want := range map[int64]int{100_000: 84, 2_000_000: -1} {
		budget := host.NewBudget(limit)
		refused := slices.Index(e.outputs(events, 500, host.Step{State: host.NewState(budget)}), "WINDOW_STATE_FULL")
		if used, _ := budget.Bytes(); max(refused-want, want-refused) > 1 || used > limit {
			t.Errorf("under a limit of %d, row %d is the first that is refused, and %d bytes are charged", limit, refused, used)
		}
	}
}

// staged has windows whose where, value and entity each hold another.
const staged = `
outputs: [seen, again, total, peers]
values:
  seen: {window: {entity_field: card, duration: 20s}}
  again: {window: {entity_field: card, duration: 30s, where: seen > 1, include_current: true}}
  total: {window: {entity_field: shop, duration: 10s, function: sum, value_field: again}}
  peers: {window: {entity_field: seen, duration: 5s}}
`

// solveStaged is the oracle of staged, for the rows that got does not reject.
func solveStaged(events []event, got []string) (want []string) {
	type record struct{ second, card, shop, seen, again int64 }
	var all []record
	for row, e := range events {
		if got[row] == "DUPLICATE" || got[row] == "WINDOW_STATE_FULL" {
			want = append(want, got[row])
			continue
		}
		own := record{second: e["ts"].(int64) / 1000, card: e["card"].(int64), shop: e["shop"].(int64)}
		sum := func(seconds int64, term func(record) (int64, bool)) (sum int64) {
			for _, r := range all {
				if v, ok := term(r); ok && r.second > own.second-seconds && r.second <= own.second {
					sum += v
				}
			}
			return sum
		}
		own.seen = sum(20, func(r record) (int64, bool) { return 1, r.card == own.card })
		own.again = sum(30, func(r record) (int64, bool) { return 1, r.card == own.card && r.seen > 1 })
		if own.seen > 1 {
			own.again++
		}
		total := sum(10, func(r record) (int64, bool) { return r.again, r.shop == own.shop })
		peers := sum(5, func(r record) (int64, bool) { return 1, r.seen == own.seen })
		all, want = append(all, own), append(want, fmt.Sprint(own.seen, own.again, total, peers))
	}
	return want
}

// stagedEvents has repeated ids, and one record in some that is up to ten minutes behind.
func stagedEvents(r *rand.Rand, behind int) (events []event) {
	for row := range int64(1500) {
		e := event{"id": row - r.Int64N(8)/7, "ts": 1e6 + row*500 - r.Int64N(3000), "card": r.Int64N(12), "shop": r.Int64N(3)}
		if r.IntN(behind) == 0 {
			e["ts"] = e["ts"].(int64) - r.Int64N(600_000)
		}
		events = append(events, e)
	}
	return events
}

func TestWindowsOfWindowsAreExactAtAnyBatchSizeAndCap(t *testing.T) {
	e := loadValues(t, "time: {field: ts}"+staged, "id")
	eachSeed(t, 4, func(t *testing.T, r *rand.Rand) {
		events := stagedEvents(r, math.MaxInt32)
		for _, limit := range []int64{60_000, 1 << 30} {
			run := func(size int) []string {
				return e.outputs(events, size, host.Step{State: host.NewState(host.NewBudget(limit))})
			}
			got := run(1500)
			if !slices.Contains(got, "DUPLICATE") || slices.Contains(got, "WINDOW_STATE_FULL") != (limit < 1<<30) {
				t.Errorf("under a limit of %d, the rows that should be rejected are not", limit)
			}
			e.expect("in one batch", got, solveStaged(events, got))
			e.expect("one at a time", run(1), got)
			e.expect("in some", run(2+r.IntN(200)), got)
		}
	})
}

func TestALateWindowGivesNoWrongNumberDownstream(t *testing.T) {
	e := loadValues(t, "time: {field: ts, disorder: 5s, lateness_seconds: 5}"+staged)
	eachSeed(t, 4, func(t *testing.T, r *rand.Rand) {
		events, step, restored := stagedEvents(r, 30), fresh(), fresh()
		step.Journal = true
		for batch := range slices.Chunk(events[:1000], 100) {
			journal, _ := e.step(batch, step).Journal()
			must(t, restored.State.Restore(journal))
		}
		got := e.outputs(events, 1500, fresh())
		e.expect("restored", e.outputs(events[1000:], 7, restored), got[1000:])
		unknown := 0
		for row, want := range solveStaged(events, got) {
			for i, value := range strings.Fields(got[row]) {
				if value != "null" && value != strings.Fields(want)[i] {
					t.Fatalf("row %d is %s, want %s", row, got[row], want)
				}
			}
			if strings.Contains(got[row], "null") {
				unknown++
			}
		}
		notes := e.step(events, fresh()).WindowNotes()
		if unknown == 0 || unknown > 500 || len(notes) != 1 || notes[0].Kind != "late" || notes[0].Rows != unknown {
			t.Errorf("%d rows have an unknown window, with the notes %v", unknown, notes)
		}
	})
}

func TestARecordThatMightCountMakesLaterOnesLate(t *testing.T) {
	e, step := loadValues(t, "time: {field: ts}"+staged), fresh()
	step.State.Forget(100)
	at := func(second, card int) event { return event{"ts": second * 1000, "card": card, "shop": card} }
	events := []event{at(119, 1), at(140, 1), at(140, 2), at(149, 1), at(150, 1)}
	e.expect("after the gap", e.outputs(events, 5, step), []string{"null null 0 null", "0 null 0 0", "0 0 0 1", "1 0 null 0", "2 1 0 0"})
}

func TestWindowsThatCannotLoad(t *testing.T) {
	for want, text := range map[string]string{
		"in a circle":               "values: {a: {window: {entity_field: b, duration: 1m}}, b: {window: {entity_field: c, duration: 1m, where: a > 1}}}",
		"a number is needed":        "values: {a: lower(b), w: {window: {entity_field: c, duration: 1m, function: stddev, value_field: a}}}",
		"de-duplication key cannot": "values: {id: {window: {entity_field: c, duration: 1m}}}",
		"min_count must be from 0":  "values: {w: {window: {entity_field: c, duration: 1m, min_count: -1}}}",
	} {
		_, err := host.Load("rules.yaml", host.Options{Resolver: ruleFile(text + "\nrules: [{id: r, conditions: ts = 0}]"), DedupeKeys: []string{"id"}})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStateFollowsWhatAWindowMeans(t *testing.T) {
	file := func(values, where string) string {
		return "time: {field: ts}\noutputs: [w]\nvalues:\n  w: {window: {entity_field: who, duration: 1m, where: " + where + "}}\n  " + values
	}
	const who, where = "who: lower(card)", "v > 1 AND kind IN ('a', 'b') AND NOT (shop = 'x' OR flag = true)"
	events := []event{{"ts": 0, "card": "a", "v": 5, "kind": "a", "shop": "y", "flag": false}}
	for text, want := range map[string]string{
		file("who: LOWER( card )", "not flag = TRUE and 1.0<v and (kind in ('b','a') and shop <> 'x')"):                                             "1",
		file("who: name\n  name: lower(id)\n  id: card\n  odd: shop = 'x' OR flag = true", "v > 1 AND NOT odd AND kind IN ('a', 'b')"):              "1",
		file(who, "{and: [{op: gt, value: 1, field: v}, {field: kind, op: in, values: [a, b]}, {field: shop, op: neq, value: x}, 'flag <> true']}"): "1",
		strings.Replace(file(who, where), "duration: 1m", "min_count: 1, duration_seconds: 60", 1):                                                  "1",
		file("who: trim(card)", where):                        "0",
		file(who+"\n  v: abs(v)", where):                      "0",
		file(who, strings.Replace(where, ">", ">=", 1)):       "0",
		file(who, strings.Replace(where, " OR ", " AND ", 1)): "0",
		file(who, strings.Replace(where, "'b'", "'B'", 1)):    "0",
		strings.Replace(file(who, where), "ts}", "other}", 1): "0",
	} {
		step := fresh()
		events[0]["other"] = 0
		quoted := func(text string) string {
			before, rest, _ := strings.Cut(text, "where: ")
			if condition, after, _ := strings.Cut(rest, "}}\n"); !strings.HasPrefix(rest, "{") {
				return before + `where: "` + condition + "\"}}\n" + after
			}
			return text
		}
		loadValues(t, quoted(file(who, where))).outputs(events, 1, step)
		if got := loadValues(t, quoted(text)).outputs(events, 1, step); got[0] != want {
			t.Errorf("got %s, want %s, from\n%s", got[0], want, text)
		}
	}
}

func TestAddingOrDroppingAWindowKeepsTheOthers(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, r *rand.Rand) {
		s := newScenario(r, 900, "field")
		for i := range s.specs {
			s.specs[i].entity, s.specs[i].where = []string{"card"}, oneOf(r, "", large)
		}
		s.events = slices.DeleteFunc(s.events, func(e event) bool { return e["limit"] == "none" })
		s.solve()
		const kept = 4
		step, all := host.Step{State: host.NewState(nil), Journal: true}, s.specs
		for i, batch := range slices.Collect(slices.Chunk(s.events, 150)) {
			s.specs = all[:kept+r.IntN(len(all)-kept+1)]
			result := s.start(t).step(batch, step)
			for row, got := range verdicts(result, kept) {
				if want := s.want[i*150+row]; !strings.HasPrefix(want, got) {
					t.Fatalf("row %d is %s, want the start of %s", i*150+row, got, want)
				}
			}
			if journal, whole := result.Journal(); whole {
				step.State = host.NewState(nil)
				must(t, step.State.Restore(journal))
			}
		}
	})
}

func TestACallThatFailsInAWindowsValueRejectsTheRecord(t *testing.T) {
	e := loadValues(t, `
time: {field: ts}
plugins: {p: {path: p.wasm}}
outputs: [before, alike, all]
values:
  ok: p.positive(v)
  before: {window: {entity_field: card, duration: 1m, function: last, value_field: ok}}
  alike: {window: {entity_field: ok, duration: 1m}}
  all: {window: {entity_field: card, duration: 1m}}`)
	e.expect("calls", e.outputs(valuesOf(1, -1, 0, 2), 4, fresh()), []string{"null 0 0", failed, "true 0 1", "false 1 2"})
}

func TestARejectionInALaterStageIsTheSameAtAnyBatchSize(t *testing.T) {
	const rules = `
time: {field: ts}
plugins: {p: {path: p.wasm}}
outputs: [all, later, checked, alike]
values:
  all: {window: {entity_field: card, duration: 1m}}
  before: {window: {entity_field: card, duration: 1m, function: last, value_field: v}}
  later: {window: {entity_field: card, duration: 1m, where: all > 0}}
  checked: {window: {entity_field: card, duration: 1m, where: all > 0 AND p.positive(v)}}
  alike: {window: {entity_field: card, duration: 1m, where: v > 1 AND before = other}}
rules: [{id: r, conditions: ts = 0}]`
	set, err := host.Load("rules.yaml", host.Options{Resolver: ruleFile(rules), Mismatch: host.DeadLetterOnTypeError})
	must(t, err)
	e, events := (&scenario{}).open(t, set), valuesOf(1, -1, 1, 2, 1)
	events[2]["other"], events[3]["other"] = "text", 1
	// Only the first stage counts the record whose call fails, and both count the one whose mismatch takes a window to find.
	want := []string{"0 0 0 0", failed, "FIELD_TYPE_COERCION_FAILED", "3 1 1 0", "4 2 2 1"}
	for size := 1; size <= len(events); size++ {
		e.expect(fmt.Sprint("in batches of ", size), e.outputs(events, size, fresh()), want)
	}
}

func TestAWindowReadsTheCellsOfATable(t *testing.T) {
	e := loadValues(t, `
time: {field: ts}
lookups: {cards: {type: table, path: cards.csv, key: card}}
outputs: [fees]
values:
  owner: cards[card].owner
  fees: {window: {entity_field: owner, duration: 1m, function: sum, value_field: "cards[card].fee", include_current: true}}`)
	events := []event{{"ts": 0, "card": "a"}, {"ts": 0, "card": "c"}, {"ts": 0, "card": "b"}}
	e.expect("by owner", e.outputs(events, 3, fresh()), []string{"0.1", "null", "0.3"})
}

// pinned is the rule file of testdata/v3.journal, which has the first 20 of its test's events in a
// snapshot and 10 in a change. Neither may be altered, as saved state must keep finding its windows.
const pinned = `
time: {field: ts, zone: Europe/Paris}
plugins: {p: {path: p.wasm}}
outputs: [count, name, kinds, spread]
values:
  who: coalesce(lower(card), 'none')
  label: CASE WHEN v % 2 = 0 THEN 'even ' || card ELSE 'odd' END
  chosen: v >= 0 AND (card IN ('a', 'b') OR card LIKE 'x%' OR card = other) AND NOT regexp_matches(card, '^z') AND hour(ts) < 24 AND gone IS NULL
  count: {window: {entity_field: [who, card], duration: 1m, where: chosen AND p.positive(v)}}
  name: {window: {entity_field: who, duration: 1m, function: first, value_field: label}}
  kinds: {window: {entity_field: name, duration: 1m, function: distinct_count, value_field: v}}
  spread: {window: {entity_field: who, duration: 29s, function: stddev, value_field: count}}`

func TestAJournalOfVersion3Opens(t *testing.T) {
	var values []any
	for v := range 31 {
		values = append(values, v)
	}
	e, events, step := loadValues(t, pinned), valuesOf(values...), fresh()
	data, err := os.ReadFile("testdata/v3.journal")
	must(t, err)
	must(t, step.State.Restore(data))
	// The last window has the 28 counts from 1 on.
	e.expect("restored", e.outputs(events[30:], 1, step), []string{fmt.Sprint(`29 "even a" 29 `, math.Sqrt(28*29/12.0))})
}

func TestFirstAndLastOrderByTheMillisecond(t *testing.T) {
	var events []event
	for _, millis := range []int{-1500, -1900, -1100, -1900, -1100, -1300, 0} {
		events = append(events, event{"card": "a", "ts": millis, "v": fmt.Sprint("n", len(events))})
	}
	for function, want := range map[string]string{"first": `null "n0" "n1" "n1" "n1" "n1" "n1"`, "last": `null "n0" "n0" "n2" "n2" "n4" "n4"`} {
		e := loadValues(t, overCard("function: "+function))
		e.expect(function, e.outputs(events, len(events), fresh()), strings.Fields(want))

		// The first batch is saved as a snapshot, and the second as a change.
		for cut := 1; cut < 5; cut++ {
			saving, restored := fresh(), fresh()
			saving.Journal = true
			for _, batch := range [][]event{events[:cut], events[cut:5]} {
				journal, _ := e.step(batch, saving).Journal()
				must(t, restored.State.Restore(journal))
			}
			e.expect(function+", restored", e.outputs(events[5:], 1, restored), strings.Fields(want)[5:])
		}
	}
}
