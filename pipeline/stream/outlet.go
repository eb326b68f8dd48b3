package stream

import (
	"context"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/output"
)

const (
	// outputBytes bounds the decisions in the runner's queue. Those of a compact
	// format are many times the size of their input.
	outputBytes = 32 << 20
	// firstGrowth is the guess at that factor until a batch has shown it.
	firstGrowth = 32
)

// outlet stands between the runner and the transport, as both source and sink. It
// bounds the output, prints the decisions that have no topic, logs bad messages, and counts.
type outlet struct {
	*kafka.Client
	*output.Messages
	plan   *plan
	splits *splits
	log    *dataLog
	lines  []byte
	// deadLetterLog takes the decisions that a topic refuses. It may be nil.
	deadLetterLog io.Writer

	room   *semaphore.Weighted // of outputBytes
	growth atomic.Int64        // output for a byte of input, in the last batch

	// These count as the runner's stats do, and may be read after the run.
	emitted, deadLetters int64
}

func (p *plan) newOutlet(client *kafka.Client, log *dataLog, splits *splits, deadLetterLog io.Writer) *outlet {
	o := &outlet{Client: client, Messages: p.messages, plan: p, splits: splits, log: log, deadLetterLog: deadLetterLog, room: semaphore.NewWeighted(outputBytes)}
	o.growth.Store(firstGrowth)
	return o
}

// Next implements [pipeline.Source]. It holds work back until there is room for
// the output that it is likely to give.
func (o *outlet) Next(ctx context.Context) (*pipeline.Work, error) {
	work, err := o.Client.Next(ctx)
	if err != nil || work.Replay {
		return work, err
	}
	chunk := work.Chunk
	cost, release := min(int64(chunk.Bytes)*o.growth.Load(), outputBytes), chunk.OnRelease
	if err := o.room.Acquire(ctx, cost); err != nil {
		chunk.Release()
		return nil, err
	}
	chunk.OnRelease = func() {
		// The transport reuses its chunks, with their functions.
		chunk.OnRelease = release
		chunk.Release()
		o.room.Release(cost)
	}
	return work, nil
}

// Write implements [pipeline.Sink].
func (o *outlet) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	if out.Work.Passage == nil {
		o.growth.Store(int64(len(out.Data)/max(out.Work.Chunk.Bytes, 1) + 1))
	}
	o.lines = o.lines[:0]
	prints := o.plan.PrintsDecisions()
	var dead []int // the messages that are dead letters
	for i := range out.Parts {
		if part := &out.Parts[i]; part.Fault != nil {
			o.log.badMessage(out.Work, part.Fault)
			dead = append(dead, part.Message)
		} else if prints && o.plan.kafka.Routes[part.Label] == "" {
			o.lines = append(o.lines, out.PartData(i)...)
		}
	}
	if err := o.print(ctx); err != nil {
		confirm(err)
		return
	}
	out.Counted = func() { o.count(out, dead) }
	o.Client.Write(ctx, out, func(err error) {
		if err == nil && len(out.Refused) > 0 && o.deadLetterLog != nil && !out.Work.Domain.Revoked() {
			_, err = o.deadLetterLog.Write(output.RefusedLetters(out).Data)
		}
		confirm(err)
	})
}

// count takes a message whose decision a topic has refused for a dead letter too.
func (o *outlet) count(out *pipeline.Output, dead []int) {
	o.emitted += int64(len(out.Parts) - len(dead) - len(out.Refused))
	for _, refusal := range out.Refused {
		dead = append(dead, out.Parts[refusal.Part].Message)
	}
	if o.plan.DLQTopic != "" {
		slices.Sort(dead)
		o.deadLetters += int64(len(slices.Compact(dead)))
	}
}

// print gives up when ctx ends, so that a reader who has stalled cannot hold up a shutdown.
func (o *outlet) print(ctx context.Context) error {
	if len(o.lines) == 0 {
		return nil
	}
	written := make(chan error, 1)
	go func(lines []byte) {
		_, err := o.plan.Stdout.Write(lines)
		written <- err
	}(o.lines)
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		o.lines = nil
		return ctx.Err()
	}
}
