package window_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
)

func TestWindowsAgreeWithTheOracle(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, r *rand.Rand) {
		s := newScenario(r, 1500, oneOf(r, "field", "field", "field", "message", "arrival"))
		e := s.start(t)
		for _, size := range []int{1, 2 + r.IntN(130), 1500} {
			e.expect(fmt.Sprint("batches of ", size), e.run(s.events, size, fresh()), s.want)
		}
	})
}

func TestABatchOfSeveralBlocks(t *testing.T) {
	s := newScenario(rand.New(rand.NewPCG(3, 3)), 17_500, "field")
	e, step, restored := s.start(t), fresh(), fresh()
	e.run(s.events[:100], 100, step)
	step.DryRun = true
	e.expect("dry run", e.run(s.events[100:17_000], 17_000, step), s.want[100:17_000])
	step.DryRun, step.Journal = false, true
	result := e.step(s.events[100:17_000], step)
	e.expect("real run", verdicts(result, len(s.specs)), s.want[100:17_000])
	journal, _ := result.Journal()
	must(t, restored.State.Restore(journal))
	e.expect("restored", e.run(s.events[17_000:], 500, restored), s.want[17_000:])
}

// delayed moves some records back by more than the lateness and the disorder.
func delayed(r *rand.Rand, rows int) *scenario {
	s := newScenario(r, rows, "field")
	s.lateness, s.disorder = oneOf[int64](r, 0, 5), oneOf(r, "0s", "5s")
	for _, e := range s.events {
		if ts, ok := e["ts"].(int64); ok && r.IntN(10) == 0 {
			e["ts"] = ts - r.Int64N(700_000)
		}
	}
	return s
}

// exactOrLate expects each answer to be as wanted or else late, and returns how many were late.
func (e *engine) exactOrLate(how string, got, want []string) (late int) {
	e.Helper()
	got = slices.Clone(got)
	for row, verdict := range got {
		for i := range verdict {
			if verdict[i] == 'L' && len(verdict) == len(e.specs) && len(want[row]) == len(verdict) {
				got[row] = got[row][:i] + want[row][i:i+1] + got[row][i+1:]
				late++
			}
		}
	}
	e.expect(how, got, want)
	return late
}

func TestALateRecordGetsNoWrongNumber(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, r *rand.Rand) {
		s := delayed(r, 2000)
		s.ttl = 0
		s.solve()
		e := s.start(t)
		if late := e.exactOrLate("in one batch", e.run(s.events, 2000, fresh()), s.want); late == 0 {
			t.Error("no record was late")
		}
	})
}

func TestLateRecordsAndTheCapDoNotDependOnBatchSize(t *testing.T) {
	refused := 0
	eachSeed(t, 8, func(t *testing.T, r *rand.Rand) {
		s, limit := delayed(r, 1200), oneOf[int64](r, 20_000, 60_000, 1<<30)
		e := s.start(t)
		run := func(size int) []string {
			budget := host.NewBudget(limit)
			state := host.NewState(budget)
			all := e.run(s.events, size, host.Step{State: state})
			if used, _ := budget.Bytes(); used <= 0 || used > limit {
				t.Errorf("%d bytes of %d are in use", used, limit)
			}
			state.Clear()
			if used, _ := budget.Bytes(); used != 0 {
				t.Errorf("%d bytes are in use after Clear", used)
			}
			return all
		}
		want := run(1)
		refused += strings.Count(fmt.Sprint(want), "WINDOW_STATE_FULL")
		e.expect("some", run(2+r.IntN(130)), want)
		e.expect("all", run(1200), want)
	})
	if refused == 0 {
		t.Error("no record met the cap")
	}
}

func TestADryRunAnswersAlikeAndChangesNothing(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, r *rand.Rand) {
		s := newScenario(r, 1200, "field")
		e, step := s.start(t), fresh()
		want, size := s.want, 20+r.IntN(200)
		var dry, wet []string
		for batch := range slices.Chunk(s.events, size) {
			before := fmt.Sprint(step.State.Status(e.set))
			dry = append(dry, e.run(batch, size, host.Step{State: step.State, DryRun: true})...)
			if after := fmt.Sprint(step.State.Status(e.set)); after != before {
				t.Fatalf("the state went from %s to %s", before, after)
			}
			wet = append(wet, e.run(batch, size, step)...)
		}
		e.expect("dry", dry, want)
		e.expect("real", wet, want)
	})
}

func TestAReplayFromTheHorizonRebuildsTheState(t *testing.T) {
	skipped := 0
	eachSeed(t, 6, func(t *testing.T, r *rand.Rand) {
		s := newScenario(r, 1400, "field")
		s.lateness = 25
		s.solve()
		e, cut := s.start(t), 1100+r.IntN(200)
		_, horizon := e.step(s.events[:cut], fresh()).Span()
		first := slices.IndexFunc(s.events, func(event event) bool {
			millis, ok := s.millisOf(event)
			second := time.UnixMilli(millis).Unix()
			return ok && second > horizon
		})
		if horizon == host.NoTime {
			t.Fatal("there is no horizon")
		}
		skipped += first
		step := fresh()
		step.State.Forget(horizon)
		if replayed := fmt.Sprint(e.run(s.events[first:cut], 100, host.Step{State: step.State, Replay: true})); strings.ContainsAny(replayed, "=!") {
			t.Errorf("a rule matched in a replay: %s", replayed)
		}
		e.expect("after the replay", e.run(s.events[cut:], 100, step), s.want[cut:])
	})
	if skipped < 100 {
		t.Errorf("the horizons leave out only %d records", skipped)
	}
}

func TestAReplayReachesBackToARecordThatIsDatedAhead(t *testing.T) {
	ahead := time.Now().AddDate(70, 0, 0).Unix()
	latest, horizon := byCard("count", 60, 10).start(t).step(crowd("x", 600, ahead), fresh()).Span()
	if latest != ahead || horizon == host.NoTime || horizon > time.Now().Unix()-70 {
		t.Errorf("records of second %d give the latest time %d and the horizon %d", ahead, latest, horizon)
	}
}

func TestAShortReplayBoundsWhatItLeftOutUndated(t *testing.T) {
	e, step := byCard("count", 60, 10).start(t), fresh()
	step.State.ForgetUndated()
	var c counted
	for second := range int64(100) {
		c.add("a", 1000+second)
	}
	c.add("a", 1089)
	e.run(c.events[:100], 30, host.Step{State: step.State, Replay: true})
	e.expect("after the replay", e.run([]event{c.events[100], visit("a", 1010, 0)}, 2, step), []string{"=", "L"})
	if through, ok := step.State.Forgotten(); !ok || through != 1028 {
		t.Errorf("records are forgotten up to %d, %t", through, ok)
	}
}

func TestTheHorizonCoversTheOriginalOfADuplicate(t *testing.T) {
	s := byCard("count", 10, 0)
	s.ttl = 10
	e := s.start(t)
	keyed := func(second int64) event { return event{"id": 1, "card": "a", "ts": second * 1000, "want0": 0} }
	events := append([]event{keyed(88), keyed(95)}, crowd("x", 512, 100)...)
	if _, horizon := e.step(events, fresh()).Span(); horizon != 80 {
		t.Errorf("the horizon is %d: from 88 on, a replay would take second 95 for the first of its key", horizon)
	}
}

func TestAJournalRestoresTheStateAtAnyBatch(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, r *rand.Rand) {
		s, size := delayed(r, 1500), 100+r.IntN(200)
		e, step := s.start(t), fresh()
		want, begin := e.run(s.events, 600, fresh()), r.IntN(1000)
		e.run(s.events[:begin], size, step)
		step.Journal = true
		var saved []byte
		for start := begin; start+size < 1500; start += size {
			journal, whole := e.step(s.events[start:start+size], step).Journal()
			if whole {
				saved = nil
			}
			saved = append(saved, journal...)
			restored := fresh()
			must(t, restored.State.Restore(saved))
			e.expect(fmt.Sprint("from row ", start+size), e.run(s.events[start+size:], 600, restored), want[start+size:])
		}
	})
}

// encode gives events as a file of some format.
func encode(t *testing.T, format string, events []event) []byte {
	if format == "ndjson" {
		return ndjson(t, events)
	}
	var fields []arrow.Field
	for _, name := range strings.Fields("ts id user risk card shop amount limit want0 want1 want2 want3 want4 want5 want6 want7 want8 want9") {
		types := []arrow.DataType{arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String, arrow.PrimitiveTypes.Float64}
		fields = append(fields, arrow.Field{Name: name, Type: types[min(len(fields)/2, 3)], Nullable: true})
	}
	var out bytes.Buffer
	if format == "csv" {
		for row := -1; row < len(events); row++ {
			var cells []string
			for _, f := range fields {
				switch {
				case row < 0:
					cells = append(cells, f.Name)
				case f.Name == "ts" && events[row]["ts"] != nil:
					// In CSV a small number could be a spreadsheet's day.
					cells = append(cells, time.UnixMilli(events[row]["ts"].(int64)).UTC().Format(time.RFC3339Nano))
				default:
					cells = append(cells, strings.TrimPrefix(fmt.Sprint(events[row][f.Name]), "<nil>"))
				}
			}
			out.WriteString(strings.Join(cells, ",") + "\n")
		}
		return out.Bytes()
	}
	schema := arrow.NewSchema(fields, nil)
	writer := ipc.NewWriter(&out, ipc.WithSchema(schema))
	for some := range slices.Chunk(events, 150) {
		builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
		for _, e := range some {
			for i, f := range fields {
				if e[f.Name] == nil {
					builder.Field(i).AppendNull()
				} else {
					must(t, builder.Field(i).AppendValueFromString(fmt.Sprint(e[f.Name])))
				}
			}
		}
		must(t, writer.Write(builder.NewRecordBatch()))
	}
	must(t, writer.Close())
	return out.Bytes()
}

// verdictSink collects the verdicts of a run.
type verdictSink struct {
	windows int
	all     []string
}

func (*verdictSink) Keep() []string { return nil }

func (s *verdictSink) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return s, nil }

func (s *verdictSink) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	out.Data = append(out.Data, strings.Join(verdicts(b.Result, s.windows), " ")...)
	return nil
}

func (s *verdictSink) Write(_ context.Context, out *pipeline.Output, confirm func(error)) {
	s.all = append(s.all, strings.Fields(string(out.Data))...)
	confirm(nil)
}

func TestAnyFormatOnAnyWorkers(t *testing.T) {
	eachSeed(t, 5, func(t *testing.T, r *rand.Rand) {
		s := newScenario(r, 600, "field")
		s.events = slices.DeleteFunc(s.events, func(e event) bool { return e["limit"] == "none" })
		s.solve()
		e := s.load(t, host.Coerce)
		for _, format := range []string{"ndjson", "csv", "arrow-ipc"} {
			data := encode(t, format, s.events)
			for _, workers := range []int{1, 2, 7} {
				source, err := input.Stream(t.Context(), "events", bytes.NewReader(data), input.Options{Input: format, BatchSize: oneOf(r, 1, 9, 100)})
				must(t, err)
				sink, executor := &verdictSink{windows: len(s.specs)}, pipeline.NewExecutor(workers)
				runner := pipeline.NewRunner(pipeline.Config{Rules: func() *host.Ruleset { return e.set }, Sinks: []pipeline.Sink{sink}, Executor: executor})
				must(t, errors.Join(runner.Run(t.Context(), source), runner.Close(), source.Close()))
				executor.Close()
				e.expect(fmt.Sprint(format, " on ", workers), sink.all, s.want)
			}
		}
	})
}
