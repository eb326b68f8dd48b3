package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

func TestOutputKeepsInputOrder(t *testing.T) {
	const n = 200
	src, out := newSource(n), new(sink)
	src.beforeDecode(func(position int) { time.Sleep(time.Duration(position*7%5) * 100 * time.Microsecond) })
	if err := newRunner(t, 8, pipeline.Config{Sinks: sinks(out)}).Run(t.Context(), src); err != nil {
		t.Fatal(err)
	}
	var want []string
	var positions []int
	for i := range n {
		want = append(want, fmt.Sprintf("%d:%s", i, map[bool]string{false: "APPROVE", true: "BLOCK"}[i > 5]))
		positions = append(positions, i)
	}
	if got := out.text(); got != strings.Join(want, " ") {
		t.Errorf("wrote %s", got)
	}
	src.expect(t, fmt.Sprint(positions))
}

func TestFaultsKeepTheirRowsAndTotalsAddUp(t *testing.T) {
	src, out, domain := newSource(0), new(sink), new(pipeline.Domain)
	src.add(domain, `{"n":`, `{"n":9}`, `{"n":"x"}`, `{`, `{"n":1}`)
	src.add(domain, `[]`)
	src.add(domain, `[{"n":7},{"n":"y"}]`)
	runner := newRunner(t, 2, pipeline.Config{Sinks: sinks(out), MaxSamples: 2, CountMatches: true})
	if err := runner.Run(t.Context(), src); err != nil {
		t.Fatal(err)
	}
	want := "1:BLOCK 4:APPROVE 0!MALFORMED_JSON 2!FIELD_TYPE_COERCION_FAILED 3!MALFORMED_JSON 5:BLOCK 6!FIELD_TYPE_COERCION_FAILED"
	if got := out.text(); got != want {
		t.Errorf("wrote %s\nwant  %s", got, want)
	}
	src.expect(t, "[0 1 2]")
	s := runner.Stats()
	got := fmt.Sprint(s.Batches, s.Records, s.Decided, s.Rejected, s.Matched, s.RuleMatches, s.Faults, len(s.Samples), s.Mismatches["n"].Count, s.Mismatches["n"].First.Row)
	if want := "2 7 3 4 2 map[big:2] map[FIELD_TYPE_COERCION_FAILED:2 MALFORMED_JSON:2] 2 2 2"; got != want {
		t.Errorf("counted %s\nwant    %s", got, want)
	}
}

func TestStopAtFaultWritesAllBeforeIt(t *testing.T) {
	src, out := newSource(2), new(sink)
	src.add(src.works[0].Domain, `{"n":9}`, `oops`, `{"n":9}`)
	src.add(src.works[0].Domain, `{"n":9}`)
	runner := newRunner(t, 4, pipeline.Config{Sinks: sinks(out), StopAtFault: true, CountMatches: true})
	err := runner.Run(t.Context(), src)
	if fault, ok := errors.AsType[*pipeline.Fault](err); !ok || fault.Row != 3 || fault.Message != 1 {
		t.Errorf("error is %v", err)
	}
	if got := out.text(); got != "0:APPROVE 1:APPROVE 2:BLOCK 3!MALFORMED_JSON" {
		t.Errorf("wrote %s", got)
	}
	if s := runner.Stats(); s.Records != 4 || s.Decided != 3 || s.RuleMatches["big"] != 1 {
		t.Errorf("counted %+v", s)
	}
	src.expect(t, "[0 1]")
}

func TestAckWaitsForEverySinkAndAllEarlierWorkOfItsDomain(t *testing.T) {
	src, fast, slow := newSource(2), new(sink), &sink{manual: true}
	src.add(new(pipeline.Domain), `{"n":0}`)
	runner := newRunner(t, 2, pipeline.Config{Sinks: sinks(fast, slow)})
	done := start(t.Context(), runner, src)
	confirms := slow.await(t, 3)
	confirms[1](nil)
	confirms[2](nil)
	eventually(t, "the other domain's chunk", func() bool { return src.released.Load() > 0 })
	pause()
	if src.acks() != "[2]" || src.released.Load() != 1 || runner.Stats().Records != 1 {
		t.Fatalf("acknowledged %s, released %d, counted %d", src.acks(), src.released.Load(), runner.Stats().Records)
	}
	confirms[0](nil)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	src.expect(t, "[2 0 1]")
	if got := fast.text(); got != "0:APPROVE 1:APPROVE 0:APPROVE" {
		t.Errorf("wrote %s", got)
	}
}

func TestNothingIsAcknowledgedPastARefusal(t *testing.T) {
	src, out, refusal := newSource(3), &sink{manual: true}, errors.New("refused")
	src.end = nil
	done := start(t.Context(), newRunner(t, 2, pipeline.Config{Sinks: sinks(out)}), src)
	confirms := out.await(t, 3)
	confirms[0](nil)
	confirms[2](nil)
	confirms[1](refusal)
	if err := <-done; !errors.Is(err, refusal) {
		t.Errorf("error is %v", err)
	}
	src.expect(t, "[0]")
}

func TestAFailedAckStopsTheRun(t *testing.T) {
	src := newSource(50)
	src.ackErr = errors.New("cannot commit")
	if err := newRunner(t, 2, pipeline.Config{}).Run(t.Context(), src); !errors.Is(err, src.ackErr) {
		t.Errorf("error is %v", err)
	}
	src.expect(t, "[0]")
}

func TestASourceErrorFollowsAllItsWork(t *testing.T) {
	for _, end := range []error{errors.New("broken"), fmt.Errorf("cut short: %w", io.EOF)} {
		src := newSource(3)
		src.end = end
		if err := newRunner(t, 2, pipeline.Config{}).Run(t.Context(), src); err == nil || err.Error() != end.Error() {
			t.Errorf("error is %v, want %v", err, end)
		}
		src.expect(t, "[0 1 2]")
	}
}

func TestQueueIsBounded(t *testing.T) {
	for name, test := range map[string]struct {
		config         pipeline.Config
		written, taken int
	}{
		"entries":         {pipeline.Config{QueueDepth: 3}, 3, 3},
		"bytes":           {pipeline.Config{QueueDepth: 50, QueueBytes: 450}, 4, 5},
		"oversized chunk": {pipeline.Config{QueueDepth: 50, QueueBytes: 10}, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			src, out := newSource(100), &sink{manual: true}
			test.config.Sinks = sinks(out)
			ctx, cancel := context.WithCancel(t.Context())
			done := start(ctx, newRunner(t, 2, test.config), src)
			out.await(t, test.written)
			pause()
			if written, taken := len(out.await(t, 0)), src.taken.Load(); written != test.written || taken != int64(test.taken) {
				t.Errorf("%d written and %d taken", written, taken)
			}
			cancel()
			if err := <-done; !errors.Is(err, context.Canceled) {
				t.Errorf("error is %v", err)
			}
			src.expect(t, "[]")
		})
	}
}

func TestCancellingAnIdleRunGivesTheCause(t *testing.T) {
	src, cause := newSource(1), errors.New("shutting down")
	src.end = nil
	ctx, cancel := context.WithCancelCause(t.Context())
	done := start(ctx, newRunner(t, 2, pipeline.Config{}), src)
	eventually(t, "the acknowledgement", func() bool { return src.acks() == "[0]" })
	cancel(cause)
	if err := <-done; !errors.Is(err, cause) {
		t.Errorf("error is %v", err)
	}
	src.expect(t, "[0]")
}

func TestRevokedWorkIsNeitherWrittenNorAcknowledged(t *testing.T) {
	src, out := newSource(3), &sink{manual: true}
	src.add(&pipeline.Domain{Epoch: 1}, `{"n":9}`)
	revoked := make(chan struct{})
	src.beforeDecode(func(position int) {
		if position == 1 {
			<-revoked
		}
	})
	done := start(t.Context(), newRunner(t, 3, pipeline.Config{Sinks: sinks(out)}), src)
	stale := out.await(t, 1)[0]
	src.works[0].Domain.Revoke()
	close(revoked)
	stale(nil)
	out.await(t, 2)[1](nil)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	if got := out.text(); got != "0:APPROVE 0:BLOCK" {
		t.Errorf("wrote %s", got)
	}
	src.expect(t, "[3]")
}

func TestAPanicEndsOneRunAndSparesTheExecutor(t *testing.T) {
	src := newSource(20)
	src.beforeDecode(func(position int) {
		if position == 2 {
			panic("boom")
		}
	})
	runner := newRunner(t, 4, pipeline.Config{})
	if err := runner.Run(t.Context(), src); err == nil || !strings.Contains(err.Error(), "internal error: boom") {
		t.Errorf("error is %v", err)
	}
	src.expect(t, "[0 1]")

	spent := newSource(0)
	spent.add(src.works[0].Domain, `{"n":1}`)
	if err := runner.Run(t.Context(), spent); err == nil {
		t.Error("a domain with a hole in it was run again")
	}
	fresh := newSource(2)
	if err := runner.Run(t.Context(), fresh); err != nil {
		t.Error(err)
	}
	fresh.expect(t, "[0 1]")
}

func TestABlockedSinkHoldsNoSharedWorker(t *testing.T) {
	executor := pipeline.NewExecutor(1)
	defer executor.Close()
	blocked, stalled := &sink{gate: make(chan struct{})}, newSource(20)
	done := start(t.Context(), newRunner(t, 0, pipeline.Config{Executor: executor, Sinks: sinks(blocked)}), stalled)
	eventually(t, "a full queue", func() bool { return stalled.taken.Load() == 4 })
	if err := newRunner(t, 0, pipeline.Config{Executor: executor}).Run(t.Context(), newSource(50)); err != nil {
		t.Error(err)
	}
	close(blocked.gate)
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestRunnersTakeTurns(t *testing.T) {
	executor := pipeline.NewExecutor(1)
	defer executor.Close()
	var order []byte // only the one worker appends
	queued := make(chan struct{})
	var runs []<-chan error
	for i, n := range []int{30, 4} {
		src := newSource(n)
		src.beforeDecode(func(int) {
			<-queued
			order = append(order, "ab"[i])
		})
		runs = append(runs, start(t.Context(), newRunner(t, 0, pipeline.Config{Executor: executor, QueueDepth: 50}), src))
		eventually(t, "the backlog", func() bool { return src.taken.Load() == int64(n) })
	}
	close(queued)
	if err := errors.Join(<-runs[0], <-runs[1]); err != nil {
		t.Fatal(err)
	}
	// The last of b may not have been queued yet.
	if !strings.Contains(string(order[:7]), "babab") {
		t.Errorf("the order was %s", order)
	}
}

func TestAClosedExecutorIsAnError(t *testing.T) {
	executor, src := pipeline.NewExecutor(1), newSource(3)
	executor.Close()
	if err := newRunner(t, 0, pipeline.Config{Executor: executor}).Run(t.Context(), src); err == nil {
		t.Error("no error")
	}
	src.expect(t, "[]")
}

func TestRulesSwapBetweenBatches(t *testing.T) {
	versions := []*host.Ruleset{load(t, 100), load(t, 100), load(t, 0), load(t, 0), load(t, 100)}
	next := func() (rules *host.Ruleset) {
		rules, versions = versions[0], versions[1:]
		return rules
	}
	out := new(sink)
	if err := newRunner(t, 3, pipeline.Config{Rules: next, Sinks: sinks(out)}).Run(t.Context(), newSource(5)); err != nil {
		t.Fatal(err)
	}
	if got := out.text(); got != "0:APPROVE 1:APPROVE 2:BLOCK 3:BLOCK 4:APPROVE" {
		t.Errorf("wrote %s", got)
	}
}

func TestDecideIsSafeForConcurrentUse(t *testing.T) {
	src, runner := newSource(40), newRunner(t, 1, pipeline.Config{})
	rows := make([]int64, len(src.works))
	var callers sync.WaitGroup
	for i, work := range src.works {
		callers.Go(func() {
			if err := runner.Decide(t.Context(), work, func(b *pipeline.Batch) error {
				rows[i] = b.FirstRow
				if b.Result.Decision(0).Matched != (i > 5) {
					return fmt.Errorf("wrong decision for %d", i)
				}
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	slices.Sort(rows)
	if len(slices.Compact(rows)) != 40 || rows[39] != 39 || runner.Stats().Decided != 40 || src.released.Load() != 40 {
		t.Errorf("rows %v, totals %+v, released %d", rows, runner.Stats().Totals, src.released.Load())
	}
}

// countingSink notes the batches that are counted, by their numbers of messages.
type countingSink struct {
	sink
	counted []int64
}

func (s *countingSink) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	out.Counted = func() { s.counted = append(s.counted, int64(len(out.Work.Chunk.Messages))) }
	s.sink.Write(ctx, out, confirm)
}

func TestOnlyConfirmedBatchesAreCountedAndALedgerOutlivesItsRunners(t *testing.T) {
	var total pipeline.Ledger
	for range 2 {
		src, out := &source{end: io.EOF}, &countingSink{sink: sink{manual: true}}
		dropped, kept := new(pipeline.Domain), new(pipeline.Domain)
		src.add(dropped, `{"n":9}`)
		src.add(kept, `{"n":9}`, `{`)
		runner := newRunner(t, 2, pipeline.Config{Sinks: sinks(out), Ledger: total.Part(), CountMatches: true})
		done := start(t.Context(), runner, src)
		confirms := out.await(t, 2)
		dropped.Revoke()
		confirms[1](nil)
		confirms[0](nil)
		if err := <-done; err != nil || !slices.Equal(out.counted, []int64{2}) || runner.Stats().Records != 2 {
			t.Errorf("%v; counted batches of %v messages, and %d records", err, out.counted, runner.Stats().Records)
		}
	}
	if s := total.Stats(); s.Records != 4 || s.Decisions["BLOCK"] != 2 || s.Faults["MALFORMED_JSON"] != 2 || s.Rejections["MALFORMED_JSON"].First.Row != 1 {
		t.Errorf("the total is %+v", s)
	}
}
