package job

import (
	"context"
	"math/rand/v2"
	"sort"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// A batch costs each job some tens of microseconds whatever its size, so a feed
// with many jobs leaves time between its reads for the batches to grow.
const (
	spacePerJob = 100 * time.Microsecond
	minSpace    = time.Millisecond
	maxSpace    = 250 * time.Millisecond
)

// read passes the reader's work to the jobs, until ctx ends or the reader fails.
func (d *feed) read(ctx context.Context, reader connect.Reader) error {
	for {
		// It waits for room in the tenant's buffer only if its own jobs can make any.
		for ctx.Err() == nil && (d.halted() || d.blockingBytes.Load() > 0 && d.flow.full()) {
			d.flow.freed.add(d.wake)
			d.wake.wait(ctx)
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
		if space := min(time.Duration(jobs)*spacePerJob, maxSpace) - time.Since(read); space >= minSpace && small && !d.inMemory {
			within(space, ctx.Done())
		}
	}
}

// halted says that the flow is draining.
func (d *feed) halted() bool { return d.flow.closing.Load() && !d.inMemory }

// deliver takes over some work, queues it for all of the feed's jobs at one moment, and returns their number.
func (d *feed) deliver(ctx context.Context, work *pipeline.Work) (jobs int, err error) {
	s, v := d.stream, &delivery{feed: d, work: work}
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
	for ; ctx.Err() == nil; d.wake.wait(ctx) {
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
	d.head[work.Partition], jobs = work.Position, len(d.inputs)
	d.track(v)
	if v.unsettled == 0 {
		d.settled.send()
	}
	d.rejoin()
	return jobs
}

// queueFor gives a job what it has not had of a delivery. The caller holds the stream's lock.
func (d *feed) queueFor(in *input, v *delivery) {
	work, raw, partition, gap := v.work, v.work.Chunk, v.work.Partition, v.work.Gap
	first := work.Position
	if len(raw.Metadata) > 0 {
		first = raw.Metadata[0].Offset
	}
	in.learn(partition, first)
	next, head, had := in.next[partition], d.head[partition], 0
	// A source that goes back and says why has started its numbering anew.
	ahead := !d.inMemory && next >= first && (gap == nil || first >= head && next > head)
	if ahead {
		if next >= work.Position {
			return
		}
		had = sort.Search(len(raw.Metadata), func(i int) bool { return raw.Metadata[i].Offset >= next })
	} else if !d.inMemory && next > first {
		// Subscribers must not take the new numbers for repeats.
		in.progress.Epoch = rand.Uint64()
	}
	sender, ranks := fanout.Ranks(raw)
	switch {
	case !in.windows:
		in.senders = nil
	case len(ranks) > 0:
		had = in.senders.repeats(sender, ranks)
		in.senders = in.senders.extend(sender, ranks[had:])
	}
	to := step{progress: in.progress, partition: partition, end: work.Position, count: d.stream.count, senders: in.senders}
	logged := gap != nil && !gap.To.IsZero()
	told := in.lastGap.progress == in.progress && in.lastGap.partition == partition && in.lastGap.end == first
	switch {
	case gap == nil || ahead:
	case logged:
		in.addGap(spec.Gap(*gap))
	case d.inMemory || !told:
		in.lastGap = step{progress: in.progress, partition: partition, end: first}
		in.addGap(spec.Gap{From: in.heard, Messages: gap.Messages, Reason: gap.Reason})
	}
	in.next[partition] = work.Position
	// A delivery of nothing but repeats is queued empty, so that it is acknowledged only once their first
	// coming is saved. So is a gap that a log has recorded, so that the job's position moves past it.
	switch {
	case had == len(raw.Messages) && !logged && len(ranks) == 0:
	case !in.drop || in.fits(v):
		in.enqueue(&queued{step: to, in: in, delivery: v, chunk: v.from(had), dropping: in.drop, epoch: in.progress.Epoch})
	default:
		in.skip(to)
		in.job.watcher.Dropped(len(raw.Messages) - had)
	}
}
