package job

import (
	"context"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// A batch costs each job some tens of microseconds whatever its size, so a feed
// with many jobs leaves time between its reads for the batches to grow.
const (
	pausePerJob = 100 * time.Microsecond
	minPause    = time.Millisecond
	maxPause    = 250 * time.Millisecond
)

// read passes the reader's work to the jobs, until ctx ends or the reader fails.
func (d *feed) read(ctx context.Context, reader connect.Reader) error {
	for {
		// It waits for room in the tenant's buffer only if its own jobs can make any.
		for ctx.Err() == nil && (d.halted() || d.blockingBytes.Load() > 0 && d.flow.full()) {
			d.flow.freed.add(d.wake)
			d.wake.Wait(ctx)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		work, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		read := time.Now()
		small := len(work.Chunk.Messages) < connect.MaxMessages/2 && work.Chunk.Bytes < connect.MaxBytes/2
		jobs, err := d.deliver(ctx, work)
		if err != nil {
			return err
		}
		if pause := min(time.Duration(jobs)*pausePerJob, maxPause) - time.Since(read); pause >= minPause && small && !d.inMemory {
			within(pause, ctx.Done())
		}
	}
}

// halted says that the flow is draining.
func (d *feed) halted() bool { return d.flow.closing.Load() && !d.inMemory }

// deliver takes over some work, queues it for all of the feed's jobs at one moment, and returns their number.
func (d *feed) deliver(ctx context.Context, work *pipeline.Work) (jobs int, err error) {
	s, v := d.stream, newDelivery(d, work)
	if !d.inMemory {
		v.bytes = int64(work.Chunk.Bytes)
	}
	d.flow.add(v.bytes)
	var paced bool
	s.locked(func() {
		v.chunk, paced = s.pool.Share(work.Chunk), s.Paced
		v.hold(false, +1)
	})
	defer s.locked(func() { v.hold(false, -1) })
	if paced {
		if err := d.flow.options.Pace(ctx, len(work.Chunk.Messages)); err != nil {
			return 0, err
		}
	}
	for ; ctx.Err() == nil; d.wake.Wait(ctx) {
		if jobs := d.queueForAll(ctx, v); jobs > 0 {
			return jobs, nil
		}
	}
	return 0, ctx.Err()
}

// queueForAll returns 0 if the delivery must wait, as for a job that has no room and does not drop. That job then wakes the feed.
func (d *feed) queueForAll(ctx context.Context, v *delivery) (jobs int) {
	s, work := d.stream, v.work
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil || d.halted() {
		return 0
	}
	for in := range d.inputs {
		if !in.drop && !in.fits(v) {
			in.job.inbox.freed.add(d.wake)
			return 0
		}
	}
	messages := int64(len(work.Chunk.Messages))
	s.messages, s.bytes, v.before = s.messages+messages, s.bytes+int64(work.Chunk.Bytes), s.count
	if d.inMemory {
		s.count += messages
		if work.Gap != nil {
			s.count += work.Gap.Messages
		}
	}
	now := time.Now()
	for in := range d.inputs {
		d.queueFor(in, v)
		in.heard = now
	}
	maps.Copy(d.head, v.ends)
	jobs = len(d.inputs)
	d.track(v)
	if v.unsettled == 0 {
		d.settled.Send()
	}
	d.rejoin()
	return jobs
}

// queueFor gives a job what it has not had of a delivery. The caller holds the stream's lock.
func (d *feed) queueFor(in *input, v *delivery) {
	gap, ends, ahead := v.work.Gap, v.ends, false
	for partition, first := range v.starts {
		in.learn(partition, first)
		switch next, head := in.next[partition], d.head[partition]; {
		case d.inMemory:
		case gap == nil && next > first, gap != nil && next >= first && first >= head && next > head:
			ahead = true
		case next > first:
			// A source that goes back and says why has started its numbering anew. Subscribers must not take the new numbers for repeats.
			in.progress.Epoch = rand.Uint64()
		}
	}
	var fresh []int // the messages that are new to the job, unless all are
	if ahead {
		fresh, ends = v.after(in.next), maps.Clone(ends)
		maps.DeleteFunc(ends, func(partition int32, end int64) bool { return end <= in.next[partition] })
		if len(ends) == 0 {
			return
		}
	}
	ranks := fanout.Ranks(v.work.Chunk)
	switch {
	case !in.windows:
		in.senders = nil
	case len(ranks) > 0:
		in.senders, fresh = in.senders.extend(ranks)
	}
	to := step{progress: in.progress, ends: ends, count: d.stream.count, senders: in.senders}
	logged := gap != nil && !gap.To.IsZero()
	switch {
	case gap == nil || ahead:
	case logged:
		in.addGap(spec.Gap(*gap))
	case d.inMemory || in.lastGap.progress != in.progress || !maps.Equal(in.lastGap.ends, v.starts):
		in.lastGap = step{progress: in.progress, ends: v.starts}
		in.addGap(spec.Gap{From: in.heard, Messages: gap.Messages, Reason: gap.Reason})
	}
	maps.Copy(in.next, ends)
	messages := len(v.work.Chunk.Messages)
	if fresh != nil {
		messages = len(fresh)
	}
	// A delivery of nothing but repeats is queued empty, so that it is acknowledged only once their first
	// coming is saved. So is a gap, so that the job's position moves past it.
	switch {
	case messages == 0 && gap == nil && len(ranks) == 0:
	case !in.drop || in.fits(v):
		in.enqueue(&queued{step: to, in: in, delivery: v, chunk: v.only(fresh), dropping: in.drop, epoch: in.progress.Epoch})
	default:
		in.skip(to)
		in.job.watcher.Dropped(messages)
	}
}
