package watch

import (
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Refused lists, among the recent dead letters, a sample of the decisions that a sink has refused.
func (r *Run) Refused(out *pipeline.Output) {
	j, work := r.job, out.Work
	s := sampler{tally: new(batchSummary), now: j.now(), revision: r.revision}
	for _, refusal := range out.Refused[:j.pace.take(deadLane, s.now, int64(len(out.Refused)))] {
		fault := pipeline.Fault{Location: pipeline.Location{Origin: work.Origin}, Code: pipeline.SinkRefused, Reason: refusal.Reason}
		var event []byte
		if message := out.Parts[refusal.Part].Message; message >= 0 && message < len(work.Chunk.Metadata) {
			fault.MessageOffset, fault.InLog, event = work.Chunk.Metadata[message].Offset, true, work.Chunk.Messages[message]
		}
		s.add(spec.Recent{Decision: faultAt(&fault), Origin: fault.String()}, event)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, sample := range s.tally.samples {
		j.deadLetters = keep(j.deadLetters, sample)
	}
}
