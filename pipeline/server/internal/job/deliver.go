package job

import (
	"context"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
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
func (f *feed) read(ctx context.Context, reader connect.Reader) error {
	for {
		// It waits for room in the tenant's buffer only if its own jobs can make any.
		for ctx.Err() == nil && (f.halted() || f.blockingBytes.Load() > 0 && f.flow.full()) {
			f.flow.freed.add(f.wake)
			f.wake.Wait(ctx)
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
		jobs, err := f.deliver(ctx, work)
		if err != nil {
			return err
		}
		if pause := min(time.Duration(jobs)*pausePerJob, maxPause) - time.Since(read); pause >= minPause && small && !f.inMemory {
			sleep.Within(pause, ctx.Done())
		}
	}
}

// halted says that the flow is draining.
func (f *feed) halted() bool { return f.flow.closing.Load() && !f.inMemory }

// deliver takes over some work, queues it for all of the feed's jobs at one moment, and returns their number.
func (f *feed) deliver(ctx context.Context, work *pipeline.Work) (jobs int, err error) {
	s, d := f.stream, newDelivery(f, work)
	if !f.inMemory {
		d.bytes = int64(work.Chunk.Bytes)
	}
	f.flow.add(d.bytes)
	var paced bool
	s.locked(func() {
		d.chunk, paced = s.pool.Share(work.Chunk), s.Paced
		d.hold(false, +1)
		f.delivering = d
	})
	defer s.locked(func() {
		f.delivering = nil
		d.hold(false, -1)
	})
	if paced {
		if err := f.flow.options.Pace(ctx, len(work.Chunk.Messages)); err != nil {
			return 0, err
		}
	}
	for ; ctx.Err() == nil; f.wake.Wait(ctx) {
		if jobs := f.queueForAll(ctx, d); jobs > 0 {
			return jobs, nil
		}
	}
	return 0, ctx.Err()
}

// queueForAll returns 0 if the delivery must wait, as for a job that has no room and does not drop. That job then wakes the feed.
func (f *feed) queueForAll(ctx context.Context, d *delivery) (jobs int) {
	s, work := f.stream, d.work
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil || f.halted() {
		return 0
	}
	for m := range f.members {
		if !m.drop && !m.fits(d) {
			m.job.inbox.freed.add(f.wake)
			return 0
		}
	}
	messages := int64(len(work.Chunk.Messages))
	s.messages, s.bytes, d.before = s.messages+messages, s.bytes+int64(work.Chunk.Bytes), s.count
	if f.inMemory {
		s.count += messages
		if work.Gap != nil {
			s.count += work.Gap.Messages
		}
	}
	now := time.Now()
	for m := range f.members {
		f.queueFor(m, d)
		m.heard = now
	}
	maps.Copy(f.head, d.ends)
	jobs = len(f.members)
	f.track(d)
	if d.unsettled == 0 {
		f.settled.Send()
	}
	f.rejoin()
	return jobs
}

// queueFor gives a job what it has not had of a delivery. The caller holds the stream's lock.
func (f *feed) queueFor(m *membership, d *delivery) {
	gap, ends, ahead := d.work.Gap, d.ends, false
	for partition, first := range d.starts {
		m.learn(partition, first)
		switch next, head := m.next[partition], f.head[partition]; {
		case f.inMemory:
		case gap == nil && next > first, gap != nil && next >= first && first >= head && next > head:
			ahead = true
		case next > first:
			// A source that goes back and says why has started its numbering anew. Subscribers must not take the new numbers for repeats.
			m.progress.Epoch = rand.Uint64()
		}
	}
	var fresh []int // the messages that are new to the job, unless all are
	if ahead {
		fresh, ends = d.after(m.next), maps.Clone(ends)
		maps.DeleteFunc(ends, func(partition int32, end int64) bool { return end <= m.next[partition] })
		if len(ends) == 0 {
			return
		}
	}
	ranks := fanout.Ranks(d.work.Chunk)
	switch {
	case !m.windows:
		m.senders = nil
	case len(ranks) > 0:
		m.senders, fresh = m.senders.extend(ranks)
	}
	to := step{progress: m.progress, ends: ends, count: f.stream.count, senders: m.senders}
	logged := gap != nil && !gap.To.IsZero()
	switch {
	case gap == nil || ahead:
	case logged:
		m.addGap(spec.Gap(*gap))
	case f.inMemory || m.lastGap.progress != m.progress || !maps.Equal(m.lastGap.ends, d.starts):
		m.lastGap = step{progress: m.progress, ends: d.starts}
		m.addGap(spec.Gap{From: m.heard, Messages: gap.Messages, Reason: gap.Reason})
	}
	maps.Copy(m.next, ends)
	messages := len(d.work.Chunk.Messages)
	if fresh != nil {
		messages = len(fresh)
	}
	// A delivery of nothing but repeats is queued empty, so that it is acknowledged only once their first
	// coming is saved. So is a gap, so that the job's position moves past it.
	switch {
	case messages == 0 && gap == nil && len(ranks) == 0:
	case !m.drop || m.fits(d):
		m.enqueue(&queued{step: to, owner: m, delivery: d, chunk: d.only(fresh), dropping: m.drop, epoch: m.progress.Epoch})
	default:
		m.skip(to)
		m.job.watcher.Dropped(messages)
	}
}
