package job

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// limited is a destination that can never take a line above a length.
type limited struct {
	*destination
	most int
}

func (l limited) Open(ctx context.Context) (connect.Writer, error) {
	_, err := l.destination.Open(ctx)
	return l, err
}

func (l limited) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	var taken pipeline.Output
	for i := range out.Parts {
		if line := out.PartData(i); len(line) > l.most {
			out.Refused = append(out.Refused, pipeline.Refusal{Part: i, Reason: "too long"})
		} else {
			taken.Data = append(taken.Data, line...)
			taken.Parts = append(taken.Parts, pipeline.Part{End: len(taken.Data)})
		}
	}
	l.destination.Write(ctx, &taken, confirm)
}

func limitedJob(w *world, deadLetterSinks ...limited) job {
	decisions := w.destination()
	j := w.running("j", plain, func(r *Revision) {
		r.Sinks[0].Output = limited{decisions, 1000}
		for _, sink := range deadLetterSinks {
			r.Sinks = append(r.Sinks, Sink{Name: "dead", Output: sink, DeadLetters: true})
		}
	})
	j.destination = decisions
	return j
}

func TestARefusedDecisionBecomesADeadLetterThatIsCutToFit(t *testing.T) {
	w, s := begin(t, replaying)
	roomy, tight := limited{w.destination(), 1 << 20}, limited{w.destination(), 600}
	j := limitedJob(w, roomy, tight)
	long := fmt.Sprintf(`{"n":1,"id":"%s"}`, strings.Repeat("é", 3000))
	s.push(5)
	s.send(0, long)
	s.send(0, strings.Repeat("junk", 1000))
	s.push(5)
	j.reaches(12)
	j.receivesOnce(10)

	for _, sink := range []limited{roomy, tight} {
		equal(w, "dead letters", sink.count(), 2)
		for _, l := range sink.got() {
			equal(w, "truncated", l.Truncated, sink == tight)
			if l.Code == pipeline.SinkRefused && (l.Record == "" || !strings.HasPrefix(long, l.Record) || sink == roomy && l.Record != long) {
				t.Errorf("the letter has the record %q", l.Record)
			}
		}
	}
	status := j.Status()
	c := status.Counters
	equal(w, "counters and restarts", [5]int64{c.Records, c.Decided, c.Rejected, c.Undelivered, status.Restarts}, [5]int64{12, 11, 1, 1, 0})
	equal(w, "recent dead letters", len(j.watcher.DeadLetters()), 2)
}

func TestARefusedDecisionHoldsTheJobUntilItsDeadLetterIsSafe(t *testing.T) {
	w, s := begin(t, replaying)
	j := limitedJob(w, limited{w.destination(), 10})
	s.send(0, fmt.Sprintf(`{"n":1,"id":"%2000d"}`, 1))
	status := j.becomes(spec.Failed)
	w.contains(status.LastError, "it takes no dead letter")
	equal(w, "position", status.Inputs[0].Position[0], 0)
}
