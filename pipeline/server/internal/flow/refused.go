package flow

import (
	"context"
	"fmt"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// handleRefusals finishes a write of which the sink has refused some parts for good.
// Decisions go to the job's sinks of dead letters, and dead letters are cut until they fit.
func (o *outlet) handleRefusals(ctx context.Context, out *pipeline.Output) error {
	if o.DeadLetters {
		return o.writeCut(ctx, out)
	}
	for i := range out.Refused {
		out.Refused[i].Reason = fmt.Sprintf("sink %s: %s", o.Name, out.Refused[i].Reason)
	}
	if len(o.deadLetterSinks) == 0 {
		return fmt.Errorf("the job has no place for dead letters: %s", out.Refused[0].Reason)
	}
	letters := output.RefusedLetters(out)
	for _, sink := range o.deadLetterSinks {
		done := make(chan error, 1)
		sink.Write(ctx, letters, func(err error) { done <- err })
		if err := <-done; err != nil {
			return err
		}
	}
	o.noteRefusals(out)
	return nil
}

// writeCut writes shorter forms of the refused dead letters, and at last the shortest without its key.
func (o *outlet) writeCut(ctx context.Context, out *pipeline.Output) error {
	refused := out.Refused
	out.Refused = nil // They are no decisions, so the runner must not count them.
	for len(refused) > 0 {
		shorter := &pipeline.Output{Work: out.Work}
		for _, refusal := range refused {
			line, message := out.PartData(refusal.Part), out.Parts[refusal.Part].Message
			switch cut := output.CutLetter(line); {
			case cut != nil:
				line = cut
			case message >= 0:
				message = -1
			default:
				return fmt.Errorf("it takes no dead letter, however short: %s", refusal.Reason)
			}
			shorter.Data = append(shorter.Data, line...)
			shorter.Parts = append(shorter.Parts, pipeline.Part{End: len(shorter.Data), Message: message})
		}
		done := make(chan error, 1)
		o.send(ctx, shorter, func(err error) { done <- err })
		if err := <-done; err != nil {
			return err
		}
		out, refused = shorter, shorter.Refused
	}
	return nil
}
