package watch

import (
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// rejected is what a candidate makes of a record that it gives no decision.
const rejected = "REJECTED"

// batchSummary is what one batch adds to a job's rates, samples and comparison. It holds
// none of the batch's memory.
type batchSummary struct {
	records, rejected int64
	labels            []string
	counts            []int64 // parallel to labels
	samples           []spec.Recent
	// compared and changes belong to comparison, which may have ended since.
	comparison           *comparison
	compared             int64
	changes              map[change]int64
	timers, shadowTimers int64
}

// summarize runs on a worker, without the job's lock.
func (j *Job) summarize(revision int, b *pipeline.Batch) *batchSummary {
	t := &batchSummary{records: int64(b.Records), rejected: int64(len(b.Faults)), comparison: j.comparison.Load()}
	s := sampler{batch: b, summary: t, pace: &j.pace, now: j.now(), revision: revision}
	if b.Result != nil && len(b.Spans) > 0 {
		t.labels = b.Rules.Labels()
		t.counts = b.Result.AppendLabelCounts(nil, b.Spans[len(b.Spans)-1].End)
		if b.CandidateResult != nil {
			s.differing = t.compare(b)
		}
		s.decisions()
	}
	s.deadLetters()
	if b.Timers != nil {
		s.timers()
	}
	if b.CandidateResult != nil {
		t.timers, t.shadowTimers = b.Work.Effect.Timers, timersToSend(b.Candidate, b.CandidateResult)
	}
	return t
}

func timersToSend(rules *host.Ruleset, result *host.Result) (n int64) {
	timers := result.Timers()
	for i := 0; timers != nil && i < timers.Len(); i++ {
		if !rules.Rules()[timers.Timer(i).Rule].Shadow {
			n++
		}
	}
	return n
}

// difference is a row that the candidate decides in another way.
type difference struct {
	index int
	label string
}

// compare counts the disagreements, and returns the first few.
func (t *batchSummary) compare(b *pipeline.Batch) (first []difference) {
	labels, refused := b.Candidate.Labels(), b.CandidateResult.Rejected()
	for i := range b.Decided {
		for len(refused) > 0 && refused[0].Row < i {
			refused = refused[1:]
		}
		from, to := t.labels[b.Result.Decision(i).Label], rejected
		if len(refused) == 0 || refused[0].Row != i {
			to = labels[b.CandidateResult.Decision(i).Label]
		} else if refused[0].Code == host.Duplicate {
			continue
		}
		t.compared++
		if from != to {
			add(&t.changes, change{from, to}, 1)
			if len(first) < burst {
				first = append(first, difference{i, to})
			}
		}
	}
	return first
}

// record adds confirmed work to all but the counters.
func (j *Job) record(t *batchSummary) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.rates.add(j.now().Unix(), t)
	for _, sample := range t.samples {
		if sample.Error != nil {
			j.deadLetters = keep(j.deadLetters, sample)
		} else {
			j.decisions = keep(j.decisions, sample)
		}
	}
	c := t.comparison
	if c == nil {
		return
	}
	c.compared += t.compared
	c.timers, c.shadowTimers = c.timers+t.timers, c.shadowTimers+t.shadowTimers
	for pair, n := range t.changes {
		c.differing += n
		if len(c.changes) < maxChanges || c.changes[pair] > 0 {
			add(&c.changes, pair, n)
		}
	}
}
