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

// writeCut writes other forms of the refused dead letters. One without a key first gets
// a spare one, which a compacted topic needs. Then it is cut, and at last a key of its own gives way to the spare.
func (o *outlet) writeCut(ctx context.Context, out *pipeline.Output) error {
	refused := out.Refused
	out.Refused = nil // They are no decisions, so the runner must not count them.
	for len(refused) > 0 {
		shorter := &pipeline.Output{Work: out.Work}
		var keys [][]byte
		for _, refusal := range refused {
			line, message := out.PartData(refusal.Part), out.Parts[refusal.Part].Message
			key, spare := keyOf(out, refusal.Part), spareKey(out.Work, message)
			switch cut := output.CutLetter(line); {
			case key != nil && cut != nil:
				line = cut
			case !bytes.Equal(key, spare):
				key = spare
			default:
				return fmt.Errorf("it takes no dead letter, however short: %s", refusal.Reason)
			}
			shorter.Data, keys = append(shorter.Data, line...), append(keys, key)
			shorter.Parts = append(shorter.Parts, pipeline.Part{End: len(shorter.Data), Message: message})
		}
		shorter.Value = keys
		done := make(chan error, 1)
		o.send(ctx, shorter, func(err error) { done <- err })
		if err := <-done; err != nil {
			return err
		}
		out, refused = shorter, shorter.Refused
	}
	return nil
}

func keyOf(out *pipeline.Output, part int) []byte {
	if keys, rekeyed := out.Value.([][]byte); rekeyed {
		return keys[part]
	}
	if message := out.Parts[part].Message; message >= 0 {
		return out.Work.Chunk.Metadata[message].Key
	}
	return nil
}

// spareKey names a message's place, or with -1 that of the work's first.
func spareKey(work *pipeline.Work, message int) []byte {
	log := work.Log(message)
	return fmt.Appendf(nil, "%s/%d/%d", log.Topic, log.Partition, work.Chunk.Metadata[max(message, 0)].Offset)
}
