package watch

import (
	"context"
	"slices"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// maxPending is far more batches than a runner's queue holds.
const maxPending = 4096

// Run is one runner's part in a job's record. A batch is tallied on a worker, waits
// from its Write on, and joins the record when Observe says that all sinks have it.
// The job's lock guards a run.
type Run struct {
	job      *Job
	revision int
	stats    func() pipeline.Stats
	seen     pipeline.Totals
	pending  []*batchSummary
}

// Begin starts to watch a runner, whose Config needs the run's Sink, its Observe and CountMatches.
func (j *Job) Begin(revision int) *Run {
	r := &Run{job: j, revision: revision}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.runs = append(j.runs, r)
	return r
}

// Sink samples decisions and dead letters, and compares the candidate's. It confirms at once.
func (r *Run) Sink() pipeline.Sink { return sink{r} }

// Observe is for Config.Observe.
func (r *Run) Observe(totals pipeline.Totals, _ []pipeline.Fault) {
	j := r.job
	j.mu.Lock()
	defer j.mu.Unlock()
	got := size{totals.Records - r.seen.Records, totals.Rejected - r.seen.Rejected, totals.Bytes - r.seen.Bytes}
	r.seen = totals
	if got.records == 0 {
		return
	}
	// Batches are counted in order only within a domain, and a revoked domain's not
	// at all, so a batch is known by its size.
	r.pending = slices.DeleteFunc(r.pending, func(t *batchSummary) bool { return t.domain.Revoked() })
	i := slices.IndexFunc(r.pending, func(t *batchSummary) bool { return t.size == got })
	if i < 0 {
		j.record(&batchSummary{size: got})
		return
	}
	t := r.pending[i]
	r.pending = slices.Delete(r.pending, i, i+1)
	j.record(t)
	t.free()
}

// Follow gives the run its runner's Stats, which must not call the job.
func (r *Run) Follow(stats func() pipeline.Stats) {
	r.job.mu.Lock()
	defer r.job.mu.Unlock()
	r.stats = stats
}

// End adds the runner's last counts to the job's.
func (r *Run) End() {
	j := r.job
	j.mu.Lock()
	defer j.mu.Unlock()
	j.runs = slices.DeleteFunc(j.runs, func(other *Run) bool { return other == r })
	if r.stats != nil {
		stats := r.stats()
		addStats(&j.counted, &stats)
		forgetStale(j.counted.RuleMatches, stats.RuleMatches)
		forgetStale(j.counted.Decisions, stats.Decisions)
		j.warnings = warnings(&stats)
	}
	r.stats, r.pending = nil, nil
}

type sink struct{ *Run }

func (sink) Keep() []string { return nil }

func (s sink) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return s, nil }

func (s sink) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if b.Records > 0 {
		out.Value = s.job.summarize(s.revision, b)
	}
	return nil
}

func (s sink) Write(_ context.Context, out *pipeline.Output, confirm func(error)) {
	if t, ok := out.Value.(*batchSummary); ok {
		s.job.mu.Lock()
		if len(s.pending) == maxPending {
			s.pending = slices.Delete(s.pending, 0, 1)
		}
		s.pending = append(s.pending, t)
		s.job.mu.Unlock()
	}
	confirm(nil)
}
