package pipeline_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// loadCounter returns rules that block unless n is the number of earlier records of card.
func loadCounter(t *testing.T, seconds int) *host.Ruleset {
	t.Helper()
	return loadSource(t, fmt.Sprintf(`rules: [{id: miscounted, action: block, conditions:
  {window: {entity_field: card, duration_seconds: %d, op: neq_field, other_field: n}}}]`, seconds))
}

// countedSource gives one card's records, each with the count that it should see.
func countedSource(counts ...int) *source {
	s, domain := &source{end: io.EOF}, new(pipeline.Domain)
	for _, n := range counts {
		s.add(domain, fmt.Sprintf(`{"card":"a","n":%d}`, n))
	}
	return s
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func TestWindowsThatComeBackStartEmpty(t *testing.T) {
	counter, plain, asked := loadCounter(t, 86400), load(t, 5), 0
	out := &sink{}
	runner := newRunner(t, 4, pipeline.Config{Sinks: sinks(out), Rules: func() *host.Ruleset {
		asked++
		if asked == 4 {
			return plain
		}
		return counter
	}})
	if err := runner.Run(t.Context(), countedSource(0, 1, 2, 0, 0, 1)); err != nil || strings.Count(out.text(), "APPROVE") != 6 {
		t.Errorf("got %q, %v", out.text(), err)
	}
}

func TestAFailedBatchEndsTheRunAfterTheEarlierOnes(t *testing.T) {
	counter, candidate := loadCounter(t, 86400), loadCounter(t, 3600)
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			in, out, broken := countedSource(upTo(30)...), &sink{}, r.IntN(30)
			in.beforeDecode(func(position int) {
				for range (position*7 + int(seed)) % 5 * 20 {
					runtime.Gosched()
				}
				if position == broken {
					panic("broken")
				}
			})
			runner := newRunner(t, 1+r.IntN(6), pipeline.Config{
				Sinks: sinks(out), Rules: func() *host.Ruleset { return counter },
				Candidate: func() *host.Ruleset { return []*host.Ruleset{nil, candidate}[r.IntN(2)] },
			})
			if err := runner.Run(t.Context(), in); !strings.Contains(fmt.Sprint(err), "broken") || strings.Count(out.text(), "APPROVE") != broken {
				t.Errorf("batch %d fails; got %q, %v", broken, out.text(), err)
			}
			in.expect(t, fmt.Sprint(upTo(broken)))
		})
	}
}

func TestRevokeGivesBackOnlyTheRunnersStates(t *testing.T) {
	counter, budget, own := loadCounter(t, 86400), host.NewBudget(1<<20), host.NewState(nil)
	rules := func() *host.Ruleset { return counter }
	in := countedSource(0, 1)
	domain := in.works[0].Domain
	domain.State = own
	if err := newRunner(t, 2, pipeline.Config{Rules: rules, Candidate: rules, Budget: budget}).Run(t.Context(), in); err != nil {
		t.Fatal(err)
	}
	before, _ := budget.Bytes()
	domain.Revoke()
	if after, _ := budget.Bytes(); before == 0 || after != 0 || !own.Clear() {
		t.Errorf("the budget went from %d bytes to %d, or the source's state was cleared", before, after)
	}
}

func TestConcurrentWorkMeetsAReloadAtOnePlace(t *testing.T) {
	editions := []*host.Ruleset{loadCounter(t, 86400), loadCounter(t, 3600)}
	var asked atomic.Int64
	runner := newRunner(t, 1, pipeline.Config{Rules: func() *host.Ruleset { return editions[min(asked.Add(1)/50, 1)] }})
	used := make([]*host.Ruleset, 100)
	var callers sync.WaitGroup
	for _, work := range countedSource(upTo(len(used))...).works {
		callers.Go(func() {
			if err := runner.Decide(t.Context(), work, func(b *pipeline.Batch) error { used[b.FirstRow] = b.Rules; return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	for row, rules := range used {
		if rules != editions[min((row+1)/50, 1)] {
			t.Errorf("row %d had the wrong rules", row)
		}
	}
}
