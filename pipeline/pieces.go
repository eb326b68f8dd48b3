package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
)

// Divisible is the Part of a chunk that has messages too, and needs to know when they are divided.
type Divisible interface {
	// Divide returns the messages from start up to end, as a chunk that the caller releases.
	Divide(start, end int) *codecs.Chunk
}

// tooLarge reports whether the task was put back, with none of its turns taken, to be done in pieces.
func (t *task) tooLarge() bool { return errors.Is(t.err, codecs.ErrTooLarge) }

// inPieces evaluates the messages of a task that was too large, as many at a time as fit.
// A message that does not fit alone is one bad record. Each piece goes to use or else to the
// encoders, and then to deliver, which must have released it when it returns. The pieces of
// a passage have some of its timers each.
//
// The task holds all its turns meanwhile, so to its domain the pieces are one unit of work.
func (r *Runner) inPieces(ctx context.Context, t *task, use func(*Batch) error, deliver func(piece *task) error) error {
	defer t.work.Domain.finish(&t.turns)
	for i := range t.turns {
		t.turns[i].pacer = nil
		if err := t.turns[i].Enter(); err != nil {
			return err
		}
	}
	messages, more := len(t.work.Chunk.Messages), t.work.Passage != nil
	for start, count := 0, max(messages/2, 1); start < messages || more; {
		piece, err := r.evaluatePiece(ctx, t, start, min(start+count, messages), use)
		if errors.Is(err, codecs.ErrTooLarge) {
			count = max(min(count, messages-start)/2, 1)
			continue
		}
		if err != nil {
			return err
		}
		start, more = start+len(piece.work.Chunk.Messages), piece.moreTimers
		if piece.decodedBytes < leastAllowance/4 && count < messages {
			count *= 2
		}
		t.work.Effect.extend(piece.work.Effect)
		if err := deliver(piece); err != nil {
			return err
		}
	}
	for i := range t.turns {
		t.turns[i].Leave()
	}
	return nil
}

// evaluatePiece gives several messages the usual allowance, and one alone up to the largest.
func (r *Runner) evaluatePiece(ctx context.Context, t *task, start, end int, use func(*Batch) error) (*task, error) {
	largest := r.messageAllowance()
	for allowance, oversized := leastAllowance, false; ; allowance *= 2 {
		piece := r.newPiece(t, start, end)
		piece.allowance = min(allowance, largest)
		if oversized {
			piece.oversized, piece.allowance = true, 0
		}
		done, err := r.reserve(ctx, piece)
		if err == nil {
			piece.claimWorker(ctx, r.config.Executor, nil)
			piece.claim.take()
			r.process(ctx, piece, use)
			done()
			err = piece.err
		}
		if err == nil {
			return piece, nil
		}
		r.release(piece)
		if !errors.Is(err, codecs.ErrTooLarge) || end-start > 1 {
			return nil, err
		}
		oversized = allowance >= largest
	}
}

func (r *Runner) newPiece(t *task, start, end int) *task {
	work, whole := *t.work, t.work.Chunk
	work.Whole, work.Effect = t.work, Effect{Latest: host.NoTime, Horizon: host.NoTime}
	if work.Passage != nil {
		work.Passage = new(*work.Passage)
		work.Passage.Limit = timersInPiece
	}
	if part, ok := whole.Part.(Divisible); ok {
		work.Chunk = part.Divide(start, end)
	} else {
		work.Chunk = whole.Slice(start, end)
	}
	piece := &task{work: &work, version: t.version, start: t.start, outputs: make([]Output, len(r.config.Sinks)), settled: make(chan bool, 1)}
	if work.Passage != nil {
		// The pieces of a passage are many and alike, so each uses the buffers of the one before.
		piece.outputs = t.outputs
		for i, out := range t.outputs {
			t.outputs[i] = Output{Data: out.Data[:0], Parts: out.Parts[:0]}
		}
	}
	piece.claim.granted = make(chan struct{}, 1)
	// Its turns are in a domain of its own, so they are always due.
	new(Domain).admit(&piece.turns)
	return piece
}

// extend adds the effect of the piece that comes next.
func (e *Effect) extend(next Effect) {
	e.Latest, e.Fired, e.Timers = max(e.Latest, next.Latest), cmp.Or(next.Fired, e.Fired), e.Timers+next.Timers
	if next.Horizon != host.NoTime {
		e.Horizon = next.Horizon
	}
	if next.Whole {
		e.Journal, e.Whole = nil, true
	}
	e.Journal = append(e.Journal, next.Journal...)
}

// oversizedBatch stands for a message that needs too much memory, as one bad record.
func (r *Runner) oversizedBatch(message []byte) *codecs.Batch {
	return &codecs.Batch{
		Columns: noRecords().Columns,
		Bad: []codecs.BadRecord{{
			Code: "RECORD_TOO_LARGE", Bytes: message[:min(len(message), codecs.MaxRecordBytes)], Truncated: len(message) > codecs.MaxRecordBytes,
			Reason: fmt.Sprintf("the message needs more than %d MiB of memory once it is decoded; send fewer records or "+
				"array elements in one message, or give the process more memory", r.messageAllowance()>>20),
		}},
	}
}
