package watch

import (
	"context"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Watch sets up the runner that reads the job's streams from now on. Its counts join the
// job's, its troubles are the job's warnings, and one more sink samples its batches.
func (j *Job) Watch(config *pipeline.Config, revision int) {
	config.Ledger, config.CountMatches = j.total.Part(), true
	config.Sinks = append(config.Sinks, sink{j, revision})
	j.latest.Store(config.Ledger)
}

// sink summarizes a batch on its worker. The summary joins the job's record once all sinks have the batch.
type sink struct {
	job      *Job
	revision int
}

func (sink) Keep() []string { return nil }

func (s sink) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return s, nil }

func (s sink) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if b.Records > 0 || b.Work.Passage != nil {
		summary := s.job.summarize(s.revision, b)
		out.Counted = func() { s.job.record(summary) }
	}
	return nil
}

func (sink) Write(_ context.Context, _ *pipeline.Output, confirm func(error)) { confirm(nil) }

// Refused lists, among the recent dead letters, a sample of the decisions that a sink has refused.
func (j *Job) Refused(revision int, out *pipeline.Output) {
	s := sampler{summary: new(batchSummary), now: j.now(), revision: revision}
	for _, refusal := range out.Refused[:j.pace.take(deadClass, s.now, int64(len(out.Refused)))] {
		fault := out.Fault(refusal)
		event, _, _ := out.Work.Message(fault.Message)
		s.add(spec.Recent{Decision: faultAt(&fault), Origin: fault.String()}, event)
	}
	j.record(s.summary)
}
