package watch

import (
	"sync"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// rejected is what a candidate makes of a record that it gives no decision.
const rejected = "REJECTED"

type size struct{ records, rejected, bytes int64 }

// batchSummary is what one batch adds to a job's record. It holds none of the batch's memory.
type batchSummary struct {
	size
	domain   *pipeline.Domain
	labels   []string
	counts   []int64 // parallel to labels
	samples  []spec.Recent
	compared int64
	changes  map[change]int64
}

var tallies = sync.Pool{New: func() any { return new(batchSummary) }}

func (t *batchSummary) free() {
	*t = batchSummary{counts: t.counts[:0]}
	tallies.Put(t)
}

// batchSummary runs on a worker, without the job's lock.
func (j *Job) summarize(revision int, b *pipeline.Batch) *batchSummary {
	t := tallies.Get().(*batchSummary)
	t.size = size{int64(b.Records), int64(len(b.Faults)), int64(b.Work.Chunk.Bytes)}
	t.domain = b.Work.Domain
	s := sampler{batch: b, tally: t, pace: &j.pace, now: j.now(), revision: revision}
	if b.Result != nil && len(b.Spans) > 0 {
		t.labels = b.Rules.Labels()
		t.counts = b.Result.AppendLabelCounts(t.counts, b.Spans[len(b.Spans)-1].End)
		if b.CandidateResult != nil {
			s.differing = t.compare(b)
		}
		s.decisions()
	}
	s.deadLetters()
	return t
}

// difference is a row that the candidate decides in another way.
type difference struct {
	index int
	label string
}

// compare counts the disagreements, and returns the first few.
func (t *batchSummary) compare(b *pipeline.Batch) (first []difference) {
	labels, refused := b.Candidate.Labels(), b.CandidateResult.Rejected()
	for _, span := range b.Spans {
		t.compared += int64(span.End - span.Start)
		for i := span.Start; i < span.End; i++ {
			for len(refused) > 0 && refused[0].Row < i {
				refused = refused[1:]
			}
			from, to := t.labels[b.Result.Decision(i).Label], rejected
			if len(refused) == 0 || refused[0].Row != i {
				to = labels[b.CandidateResult.Decision(i).Label]
			} else if refused[0].Code == host.Duplicate {
				t.compared--
				continue
			}
			if from != to {
				add(&t.changes, change{from, to}, 1)
				if len(first) < burst {
					first = append(first, difference{i, to})
				}
			}
		}
	}
	return first
}

// record adds confirmed work to all but the counters. The caller holds the lock.
func (j *Job) record(t *batchSummary) {
	j.rates.add(j.now().Unix(), t)
	for _, sample := range t.samples {
		if sample.Error != nil {
			j.deadLetters = keep(j.deadLetters, sample)
		} else {
			j.decisions = keep(j.decisions, sample)
		}
	}
	if j.shadow == 0 {
		return
	}
	j.compared += t.compared
	for pair, n := range t.changes {
		j.differing += n
		if len(j.changes) < maxChanges || j.changes[pair] > 0 {
			add(&j.changes, pair, n)
		}
	}
}
