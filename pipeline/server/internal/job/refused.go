package job

import (
	"context"
	"fmt"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// handleRefusals finishes a write of which the sink has refused some parts for good.
// Decisions go to the job's sinks of dead letters, and dead letters are cut until they fit.
func (o *openSink) handleRefusals(ctx context.Context, out *pipeline.Output) error {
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

// writeCut writes the refused dead letters again, cut ever shorter.
func (o *openSink) writeCut(ctx context.Context, out *pipeline.Output) error {
	refused := out.Refused
	out.Refused = nil // They are no decisions, so the runner must not count them.
	for len(refused) > 0 {
		shorter := &pipeline.Output{Work: out.Work}
		for _, refusal := range refused {
			letter := out.Letters[refusal.Part]
			if !output.CutLetter(&letter) {
				return fmt.Errorf("it takes no dead letter, however short: %s", refusal.Reason)
			}
			output.AddLetter(shorter, letter)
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
