package stream

import (
	"cmp"
	"context"
	"io"
	"sync"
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
	pipeline.Source
	pipeline.Sink
	journal *journal
	routes  map[string]string
	hasDLQ  bool
	stdout  io.Writer // nil when every decision has a topic
	lines   []byte
	// deadLetterLog takes the decisions that a topic refuses. It may be nil.
	deadLetterLog io.Writer

	room   *semaphore.Weighted // of outputBytes
	growth atomic.Int64        // output for a byte of input, in the last batch

	mu sync.Mutex
	// pending holds the counts of written work, which join total when it is
	// acknowledged, just as the runner's do.
	pending map[*pipeline.Work]counts
	total   counts
}

type counts struct{ messages, emitted, omitted, deadLetters int64 }

func (p *plan) newOutlet(client *kafka.Client, journal *journal, splits *splits, deadLetterLog io.Writer) *outlet {
	o := &outlet{
		Source: client, Sink: client.Sink(p.messages.Keep(), splits.watching(p.messages.NewEncoder)),
		journal: journal, routes: p.kafka.Routes, hasDLQ: p.DLQTopic != "", pending: map[*pipeline.Work]counts{},
		room: semaphore.NewWeighted(outputBytes), deadLetterLog: deadLetterLog,
	}
	o.growth.Store(firstGrowth)
	if p.PrintsDecisions() {
		o.stdout = p.Stdout
	}
	return o
}

func (c counts) plus(d counts) counts {
	return counts{c.messages + d.messages, c.emitted + d.emitted, c.omitted + d.omitted, c.deadLetters + d.deadLetters}
}

// Next implements [pipeline.Source]. It holds work back until there is room for
// the output that it is likely to give.
func (o *outlet) Next(ctx context.Context) (*pipeline.Work, error) {
	work, err := o.Source.Next(ctx)
	if err != nil {
		return nil, err
	}
	if work.Replay {
		return work, nil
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
	c := counts{messages: int64(len(out.Work.Chunk.Messages)), omitted: int64(out.Omitted)}
	o.growth.Store(int64(len(out.Data)/max(out.Work.Chunk.Bytes, 1) + 1))
	o.lines = o.lines[:0]
	start := 0
	for i := range out.Parts {
		part := &out.Parts[i]
		if part.Dead {
			o.journal.badMessage(out.Work, part.Message, out.Data[start:part.End])
			if o.hasDLQ {
				c.deadLetters++
			}
		} else {
			c.emitted++
			if o.stdout != nil && o.routes[part.Label] == "" {
				o.lines = append(o.lines, out.Data[start:part.End]...)
			}
		}
		start = part.End
	}
	if err := o.print(ctx); err != nil {
		confirm(err)
		return
	}
	o.mu.Lock()
	for work := range o.pending {
		if work.Domain.Revoked() {
			delete(o.pending, work)
		}
	}
	whole := cmp.Or(out.Work.Whole, out.Work)
	o.pending[whole] = o.pending[whole].plus(c)
	o.mu.Unlock()
	o.Sink.Write(ctx, out, func(err error) {
		if err == nil && len(out.Refused) > 0 && !out.Work.Domain.Revoked() {
			err = o.keepRefused(out)
		}
		confirm(err)
	})
}

// keepRefused counts the decisions that their topics can never take as dead letters, and logs them.
func (o *outlet) keepRefused(out *pipeline.Output) error {
	dead := map[int]bool{}
	for _, part := range out.Parts {
		dead[part.Message] = dead[part.Message] || part.Dead
	}
	o.mu.Lock()
	whole := cmp.Or(out.Work.Whole, out.Work)
	c := o.pending[whole]
	for _, refusal := range out.Refused {
		c.emitted--
		if message := out.Parts[refusal.Part].Message; o.hasDLQ && !dead[message] {
			dead[message] = true
			c.deadLetters++
		}
	}
	o.pending[whole] = c
	o.mu.Unlock()
	if o.deadLetterLog == nil {
		return nil
	}
	_, err := o.deadLetterLog.Write(output.RefusedLetters(out).Data)
	return err
}

// print gives up when ctx ends, so that a reader who has stalled cannot hold up a shutdown.
func (o *outlet) print(ctx context.Context) error {
	if len(o.lines) == 0 {
		return nil
	}
	written := make(chan error, 1)
	go func(lines []byte) {
		_, err := o.stdout.Write(lines)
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

// Ack implements [pipeline.Source].
func (o *outlet) Ack(work *pipeline.Work) error {
	o.mu.Lock()
	o.total = o.total.plus(o.pending[work])
	delete(o.pending, work)
	o.mu.Unlock()
	return o.Source.Ack(work)
}

// report is for after the run.
func (o *outlet) report(stats pipeline.Stats) *Report {
	t := o.total
	return &Report{Stats: stats, Messages: t.messages, Emitted: t.emitted, Omitted: t.omitted, DeadLetters: t.deadLetters}
}
