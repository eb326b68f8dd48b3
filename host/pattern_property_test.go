package host_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host"
)

// happening is a record of a seeded stream. A negative member is null.
type happening struct{ t, who, other, kind int }

// patternCase is a stream, and the rules seq, gone and hot. Each step is a set of kinds.
type patternCase struct {
	events []happening
	steps  []patternStep
	// Times are in seconds. With exact, the settings cover the stream's disorder.
	within, disorder, lateness int
	after, expect, hot         patternStep
	exact                      bool
}

type patternStep struct {
	low, high, times int
	byOther          bool
}

// entity returns -1 for a record that does not meet the step.
func (s patternStep) entity(e happening) int {
	switch {
	case e.t < 0 || e.kind < s.low || e.kind > s.high:
		return -1
	case s.byOther:
		return e.other
	}
	return e.who
}

func (s patternStep) yaml() string {
	return fmt.Sprintf("where: kind BETWEEN %d AND %d, entity_field: %s", s.low, s.high, map[bool]string{false: "who", true: "other"}[s.byOther])
}

func newPatternCase(seed uint64) *patternCase {
	r := rand.New(rand.NewPCG(seed, 17))
	among := func(choices ...int) int { return choices[r.IntN(len(choices))] }
	step := func() patternStep {
		low := r.IntN(4)
		return patternStep{low, low + r.IntN(2), among(1, 1, 2, 5, 40), r.IntN(4) == 0}
	}
	c := &patternCase{within: among(1, 3, 20), disorder: 10, lateness: 30, after: step(), expect: step(), hot: step(), exact: seed%3 > 0}
	c.hot.byOther = false
	for range among(1, 2, 3, 3) {
		c.steps = append(c.steps, step())
	}
	entities, gap, grain, behind := among(1, 4, 30, 300), among(20, 300), among(1, 250, 1000), among(1, 2000, 9000)
	orNull := func(n int) int { return among(append(slices.Repeat([]int{n}, 30), -1)...) }
	for now := 1_000_000; len(c.events) < 2500; now += r.IntN(gap) {
		t := now - r.IntN(behind)
		if !c.exact && r.IntN(20) == 0 {
			t -= r.IntN(200_000)
		}
		c.events = append(c.events, happening{orNull(t / grain * grain), orNull(r.IntN(entities)), orNull(r.IntN(entities)), orNull(r.IntN(5))})
	}
	return c
}

func (c *patternCase) rules() string {
	var steps []string
	for _, s := range c.steps {
		steps = append(steps, fmt.Sprintf("{%s, times: %d}", s.yaml(), s.times))
	}
	return fmt.Sprintf(`
time: {field: t, disorder: %d, lateness_seconds: %d}
fields: {t: {type: timestamp, unit: ms}}
values: {tag: "'n' || TRY_CAST(n AS VARCHAR)"}
outputs: [tag]
rules:
  - {id: seq, conditions: {sequence: {within: %[3]d, steps: %[4]s}}}
  - {id: gone, conditions: {absent: {within: %[3]d, after: {%[5]s}, expect: {%[6]s}}}}
  - {id: hot, conditions: kind BETWEEN %[7]d AND %[8]d, suppress: {entity_field: who, duration: %[3]d}}
`, c.disorder, c.lateness, c.within, flowList(steps), c.after.yaml(), c.expect.yaml(), c.hot.low, c.hot.high)
}

func (c *patternCase) json() string {
	var b bytes.Buffer
	for n, e := range c.events {
		fmt.Fprintf(&b, `{"n":%d,"t":%d,"who":%d,"other":%d,"kind":%d}`+"\n", n, e.t, e.who, e.other, e.kind)
	}
	return string(bytes.ReplaceAll(b.Bytes(), []byte("-1"), []byte("null")))
}

// endsSequence searches forwards, where the store searches backwards.
func (c *patternCase) endsSequence(n int) bool {
	last := c.events[n]
	entity := c.steps[len(c.steps)-1].entity(last)
	if entity < 0 {
		return false
	}
	var seen []happening
	for _, e := range c.events[:n] {
		if e.t <= last.t && e.t/1000 > last.t/1000-c.within {
			seen = append(seen, e)
		}
	}
	slices.SortStableFunc(seen, func(a, b happening) int { return cmp.Compare(a.t, b.t) })
	var wanted []patternStep
	for _, s := range c.steps {
		wanted = append(wanted, slices.Repeat([]patternStep{s}, s.times)...)
	}
	for _, e := range seen {
		if len(wanted) > 1 && wanted[0].entity(e) == entity {
			wanted = wanted[1:]
		}
	}
	return len(wanted) == 1
}

// closer returns the first record that closes the wait of another, or -1.
func (c *patternCase) closer(n int) int {
	opening := c.events[n]
	for i, e := range c.events {
		if (e.t > opening.t || e.t == opening.t && i > n) && e.t <= opening.t+1000*c.within && c.expect.entity(e) == c.after.entity(opening) {
			return i
		}
	}
	return -1
}

// patternRun is all that a stream gave.
type patternRun struct {
	// matched and late have a bit for each rule.
	matched, late []int
	rejected      []int
	// timers has the opening records in order, and after the record that each one followed.
	timers, after                 []int
	suppressed, lateExpects, open int64
}

// patternStream feeds the records of a batch to one state after another.
type patternStream struct {
	*testing.T
	patternRun
	shard   *host.Shard
	batch   arrow.RecordBatch
	state   *host.State
	journal []byte
	fired   []byte
	horizon int64
}

func newPatternStream(t *testing.T, rules *host.Ruleset, batch arrow.RecordBatch, state *host.State) *patternStream {
	return &patternStream{T: t, shard: rules.NewShard(), batch: batch, state: state, horizon: host.NoTime}
}

func (s *patternStream) evaluate(from, to int, step host.Step) *host.Result {
	rows := s.batch.NewSlice(int64(from), int64(to))
	defer rows.Release()
	step.State, step.Payload = s.state, func(dst []byte, row int) []byte { return strconv.AppendInt(dst, int64(from+row), 10) }
	return orPanic(s.shard.EvaluateStep(s.Context(), rows, step))
}

func (s *patternStream) feed(from, to int) {
	s.take(from, s.evaluate(from, to, host.Step{Journal: true}))
}

func (s *patternStream) end() patternRun {
	s.take(0, orPanic(s.shard.Advance(host.Step{State: s.state, Journal: true}, host.Passage{End: true})))
	return s.patternRun
}

func ruleBits(rules []int) (bits int) {
	for _, rule := range rules {
		bits |= 1 << rule
	}
	return bits
}

func (s *patternStream) take(from int, result *host.Result) {
	for row := range result.Len() {
		s.matched, s.late = append(s.matched, ruleBits(result.AppendMatchedRules(nil, row))), append(s.late, ruleBits(result.AppendLateRules(nil, row)))
	}
	for _, rejected := range result.Rejected() {
		s.rejected = append(s.rejected, from+rejected.Row)
	}
	for timers, row := result.Timers(), 0; timers != nil && row < timers.Len(); row++ {
		timer := timers.Timer(row)
		if tag := string(timers.Output(0, row).Text); tag != "n"+string(timer.Payload) || timers.Decision(row).Rule != 1 {
			s.Fatalf("the timer of record %s has the output %q and the decision %+v", timer.Payload, tag, timers.Decision(row))
		}
		s.timers, s.after = append(s.timers, orPanic(strconv.Atoi(string(timer.Payload)))), append(s.after, from+timer.After)
	}
	s.suppressed += result.AppendSuppressedCounts(nil, result.Len())[2]
	s.open, s.lateExpects = result.Waits().Open, s.lateExpects+result.Waits().LateExpects
	journal, whole := result.Journal()
	if whole {
		s.journal = nil
	}
	s.journal, s.fired = append(s.journal, journal...), bytes.Clone(result.Fired())
	_, horizon := result.Span()
	s.horizon = max(s.horizon, horizon)
}

// inPieces feeds batches of random sizes, and restores the state from its journal now and then.
func (s *patternStream) inPieces(r *rand.Rand) patternRun {
	for from, rows := 0, int(s.batch.NumRows()); from < rows; {
		to := min(from+1+r.IntN([]int{2, 40, 400}[r.IntN(3)]), rows)
		dry := s.evaluate(from, to, host.Step{DryRun: true})
		guess, unsure := ruleBits(dry.AppendMatchedRules(nil, to-from-1)), dry.HasCaveats(to-from-1)
		s.feed(from, to)
		if !unsure && s.rejected == nil && slices.Max(s.late[from:]) == 0 && guess != s.matched[to-1] {
			s.Fatalf("record %d: a dry run matches %b, and the real one %b", to-1, guess, s.matched[to-1])
		}
		if r.IntN(6) == 0 {
			s.state.Clear()
			if err := s.state.Restore(s.journal); err != nil {
				s.Fatal(err)
			}
		}
		from = to
	}
	return s.end()
}

func (c *patternCase) check(t *testing.T, run patternRun) {
	var alerts []happening
	var suppressed, open int64
	latest := slices.MaxFunc(c.events, func(a, b happening) int { return cmp.Compare(a.t, b.t) }).t
	for n, e := range c.events {
		matched, late := run.matched[n], run.late[n]
		if c.exact && late != 0 || matched&2 != 0 {
			t.Fatalf("record %d matches %b, and is late for %b", n, matched, late)
		}
		if want := c.endsSequence(n); want != (matched&1 != 0) && (!want || late&1 == 0) {
			t.Fatalf("record %d: the sequence should be %t", n, want)
		}

		hot := e.kind >= c.hot.low && e.kind <= c.hot.high
		repeats := c.hot.entity(e) >= 0 && slices.ContainsFunc(alerts, func(a happening) bool {
			return a.t >= 0 && a.who == e.who && max(a.t-e.t, e.t-a.t) <= 1000*c.within
		})
		if want := hot && !repeats; want != (matched&4 != 0) && (want || late&4 == 0) {
			t.Fatalf("record %d: the suppressed rule should be %t", n, want)
		}
		if matched&4 != 0 {
			alerts = append(alerts, e)
		} else if hot {
			suppressed++
		}

		waits, fired := c.after.entity(e) >= 0 && late&2 == 0, slices.Index(run.timers, n)
		switch closer := c.closer(n); {
		case waits && closer < 0 && e.t+1000*c.within >= latest:
			open++
			fallthrough
		case !waits:
			if fired >= 0 {
				t.Fatalf("record %d has a timer", n)
			}
		case closer < 0 && fired < 0:
			t.Fatalf("record %d has no timer", n)
		case closer >= 0 && fired >= 0 && (c.exact || run.after[fired] >= closer || run.lateExpects == 0 && closer-run.after[fired] < 5):
			t.Fatalf("record %d has a timer after %d, though %d closes its wait", n, run.after[fired], closer)
		}
	}
	if once := slices.Compact(slices.Sorted(slices.Values(run.timers))); len(once) != len(run.timers) || run.open != open || run.suppressed != suppressed {
		t.Fatalf("%d timers for %d records, %d open of %d, %d suppressed of %d", len(run.timers), len(once), run.open, open, run.suppressed, suppressed)
	}
}

// withReplays rebuilds the state from the records now and then, as a consumer of a log does after a crash.
func (c *patternCase) withReplays(s *patternStream, r *rand.Rand) patternRun {
	for from := 0; from < len(c.events); {
		to := min(from+1+r.IntN(900), len(c.events))
		s.feed(from, to)
		s.state = host.NewState(nil)
		start := 0
		for ; start < to && int64(c.events[start].t/1000) <= s.horizon; start++ {
			s.state.Forget(int64(c.events[start].t / 1000))
		}
		if err := s.state.SkipFired(s.fired); err != nil {
			s.Fatal(err)
		}
		s.evaluate(start, to, host.Step{Replay: true})
		from = to
	}
	return s.end()
}

func TestPropertyPatterns(t *testing.T) {
	var sequences, late, early, lateExpects, refused int
	for seed := range uint64(45) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c, r := newPatternCase(seed), rand.New(rand.NewPCG(seed, 1))
			rules := loadText(t, c.rules())
			batch := decodeFor(t, rules, ndjson, c.json())
			atOnce := func(budget *host.Budget) (run patternRun) {
				whole := newPatternStream(t, rules, batch, host.NewState(budget))
				whole.feed(0, len(c.events))
				run = whole.end()
				whole.state.Clear()
				if used, _ := budget.Bytes(); used != 0 {
					t.Errorf("%d bytes are still charged", used)
				}
				if pieces := newPatternStream(t, rules, batch, whole.state).inPieces(r); fmt.Sprint(pieces) != fmt.Sprint(run) {
					t.Fatal("batches and restores change the run")
				}
				return run
			}
			run := atOnce(host.NewBudget(1 << 30))
			c.check(t, run)
			if seed%4 == 0 {
				refused += len(atOnce(host.NewBudget(40 << 10)).rejected)
			}
			for n := range c.events {
				sequences, late = sequences+run.matched[n]&1, late+min(run.late[n], 1)
			}
			early, lateExpects = early+max(slices.Index(run.after, -1), 0), lateExpects+int(run.lateExpects)
			if !c.exact {
				return
			}
			replayed := c.withReplays(newPatternStream(t, rules, batch, host.NewState(nil)), r)
			sameSequence := func(a, b int) bool { return a&1 == b&1 }
			if !slices.Equal(slices.Sorted(slices.Values(replayed.timers)), slices.Sorted(slices.Values(run.timers))) || !slices.EqualFunc(replayed.matched, run.matched, sameSequence) {
				t.Fatalf("replays change the sequences, or the %d timers to %d", len(run.timers), len(replayed.timers))
			}
		})
	}
	if counts := []int{sequences, late, early, lateExpects, refused}; slices.Min(counts) < 5 {
		t.Errorf("too few sequences, late records, timers before the end, late expects or refusals: %v", counts)
	}
}
