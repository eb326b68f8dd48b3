package job

import (
	"bytes"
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

// writeCut writes other forms of the refused dead letters. One without a key first gets
// a spare one, which a compacted topic needs. Then it is cut, and at last a key of its own gives way to the spare.
func (o *openSink) writeCut(ctx context.Context, out *pipeline.Output) error {
	refused := out.Refused
	out.Refused = nil // They are no decisions, so the runner must not count them.
	for len(refused) > 0 {
		shorter := &pipeline.Output{Work: out.Work}
		for _, refusal := range refused {
			letter, key := out.Letters[refusal.Part], out.Key(refusal.Part)
			if key == nil || !output.CutLetter(&letter) {
				spare := spareKey(out.Work, letter.Message)
				if bytes.Equal(key, spare) {
					return fmt.Errorf("it takes no dead letter, however short: %s", refusal.Reason)
				}
				key = spare
			}
			output.AddLetter(shorter, letter)
			shorter.Keys = append(shorter.Keys, key)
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

// spareKey names a message's place, or with -1 that of the work's first.
func spareKey(work *pipeline.Work, message int) []byte {
	log := work.Log(message)
	return fmt.Appendf(nil, "%s/%d/%d", log.Topic, log.Partition, work.Chunk.Metadata[max(message, 0)].Offset)
}
