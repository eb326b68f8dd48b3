package job

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
)

// inlineEvent is flagged by the counting rule if that many of its like came before it.
func inlineEvent(seen int) string {
	return fmt.Sprintf(`{"n":1,"k":"s0","seen":%d,"ts":1700000000000}`, seen)
}

// expect evaluates a body whose records must all be flagged.
func (j job) expect(body string, records int, dryRun bool) {
	j.w.Helper()
	evaluation, err := j.Evaluate(j.w.Context(), json.Format{}, []byte(body), dryRun)
	j.w.must(err)
	equal(j.w, "records", len(evaluation.Decisions), records)
	for _, d := range evaluation.Decisions {
		equal(j.w, "the decision on "+body, d.Decision, flagged)
	}
}

func TestEvaluateKeepsWindowsOfItsOwn(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", counting)
	s.push(9)
	j.reaches(9)
	j.expect(inlineEvent(0), 1, true)
	j.expect(strings.ReplaceAll(inlineEvent(0), ",", ",\n  "), 1, false)
	j.expect("["+inlineEvent(1)+","+inlineEvent(2)+"]", 2, false)
	j.expect(inlineEvent(3)+"\n"+inlineEvent(4), 2, true)
	j.expect(inlineEvent(3)+"\n"+inlineEvent(4), 2, false)
	equal(w, "inline records", j.Status().Counters.Inline, 5)
	s.push(9)
	j.receivesOnce(18)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := j.Evaluate(cancelled, json.Format{}, []byte(inlineEvent(5)), false); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call: %v", err)
	}
	if evaluation, err := j.Evaluate(t.Context(), json.Format{}, []byte(`{"n":`), false); err != nil || evaluation.Decisions[0].Error == nil {
		t.Errorf("a broken record: %+v, %v", evaluation, err)
	}
	j.expect(inlineEvent(5), 1, false)

	w.must(j.update(w.revision(2, counting, j.destination, "s")))
	j.expect(inlineEvent(6), 1, false)
	j.stop()
	var refusal *apierror.Error
	if _, err := j.Evaluate(t.Context(), json.Format{}, []byte(inlineEvent(7)), false); !errors.As(err, &refusal) || refusal.Code != apierror.Conflict {
		t.Errorf("a call to a stopped job: %v", err)
	}

	w.disk.commit()
	w.crash()
	j = w.add("a", w.revision(2, counting, nil))
	j.Start()
	j.expect(inlineEvent(7), 1, false)
	w.must(j.update(w.revision(3, plain, nil)))
	w.must(j.update(w.revision(4, counting, nil)))
	j.expect(inlineEvent(0), 1, false)
}

func TestConcurrentCallsEachCountOnceAcrossUpdates(t *testing.T) {
	for _, condition := range []string{plain, counting} {
		w := newWorld(t)
		w.Begin()
		j := w.add("a", w.revision(1, condition, nil))
		j.Start()
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				for range 100 {
					if _, err := j.Evaluate(t.Context(), json.Format{}, []byte(inlineEvent(0)), false); err != nil {
						t.Error(err)
					}
				}
			})
		}
		for number := 2; number < 8; number++ {
			w.must(j.update(w.revision(number, condition, nil)))
			evaluation, err := j.Evaluate(t.Context(), json.Format{}, []byte(inlineEvent(0)), true)
			w.must(err)
			equal(w, "revision", evaluation.Revision, number)
		}
		group.Wait()
		j.expect(inlineEvent(400), 1, false)
	}
}
