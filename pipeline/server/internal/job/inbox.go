package job

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// Each delivery that waits holds a decoder's memory, however few its bytes, so their
// number is bounded too. A job that drops has more, as its feed does not wait for batches to grow.
const (
	maxQueued         = 256
	maxQueuedDropping = 4096
)

// inbox is the deliveries that a job has yet to finish, from all its streams, in order.
type inbox struct {
	bytes atomic.Int64
	// filled wakes the runner, and freed the feeds that wait for room.
	filled, freed waiters

	// mu guards the queue, and each run's count of what it has taken.
	mu    sync.Mutex
	queue []*queued
}

// next returns the first delivery that a run has not taken, or nil.
func (b *inbox) next(r *run) *queued {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.taken < len(b.queue) {
		return b.queue[r.taken]
	}
	return nil
}

func (b *inbox) take(r *run) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.taken++
}

// pop removes the first delivery, which the run has taken.
func (b *inbox) pop(r *run) *queued {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.queue[0]
	b.queue[0], b.queue = nil, b.queue[1:]
	r.taken--
	return q
}

func (b *inbox) edit(f func([]*queued) []*queued) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = f(b.queue)
}

// step is a move of a job's position.
type step struct {
	progress *progress
	ends     connect.Position
	count    int64
	senders  senderRanks
}

func (s step) take() {
	p := s.progress
	maps.Copy(p.Position, s.ends)
	p.Count, p.Seen, p.Senders = s.count, nil, s.senders
}

// queued is a delivery in one job's inbox. The lock of its input's stream guards it.
type queued struct {
	step
	in       *input
	delivery *delivery
	// chunk has the messages that are new to the job. It is nil once they have left the inbox.
	chunk    *fanout.Chunk
	dropping bool
	epoch    uint64
	// dropped, if set, is the step past what was dropped after it.
	dropped *step
}

// lend returns work for a runner. It returns nil until a crash would bring the job back to this
// delivery, and not to wherever a new job starts then. Progress that was replaced is saved no more.
func (q *queued) lend() *pipeline.Work {
	q.in.stream.mu.Lock()
	defer q.in.stream.mu.Unlock()
	if q.chunk == nil || q.progress.durable == nil && q.progress == q.in.progress {
		return nil
	}
	work := *q.delivery.work
	work.Chunk, work.Format = q.chunk.Lend(q.epoch), fanout.Lent
	return &work
}

// The methods below need the stream's lock.

func (in *input) enqueue(q *queued) {
	in.last = q
	q.account(+1)
	q.delivery.unsettled++
	in.job.inbox.edit(func(queue []*queued) []*queued { return append(queue, q) })
	in.job.inbox.filled.wake()
}

// account counts the delivery into the inbox, or out of it.
func (q *queued) account(n int) {
	box, bytes := &q.in.job.inbox, int64(n*q.delivery.work.Chunk.Bytes)
	box.bytes.Add(bytes)
	q.in.bytes += bytes
	q.in.queued += n
	q.delivery.hold(q.dropping, n)
	if n < 0 {
		q.chunk = nil
		box.freed.wake()
	}
	if q.in.queued == 0 {
		q.in.last = nil
	}
}

// finish moves the job's position past a delivery that has left the inbox. The caller settles it.
func (q *queued) finish() {
	q.take()
	if q.dropped != nil {
		q.dropped.take()
	}
	q.account(-1)
}

// skip moves an input past a dropped delivery, once its last queued one is finished.
func (in *input) skip(s step) {
	ends := connect.Position{}
	if earlier := in.last.dropped; earlier != nil && earlier.progress == s.progress {
		ends = earlier.ends
	}
	maps.Copy(ends, s.ends)
	s.ends, in.last.dropped = ends, &s
}

// detach gives up what the job has not finished, while it has no runner, and goes back to its position.
func (in *input) detach() {
	in.pause()
	in.job.inbox.edit(func(queue []*queued) []*queued {
		return slices.DeleteFunc(queue, func(q *queued) bool {
			if q.in == in {
				q.account(-1)
				q.delivery.settleUnfinished()
			}
			return q.in == in
		})
	})
	in.next, in.senders = maps.Clone(in.progress.Position), in.progress.Senders
}

// fits reports whether the input has room for a delivery. One that holds nothing
// always has, so a large delivery passes alone and no stream starves another.
func (in *input) fits(v *delivery) bool {
	b, bytes := &in.job.flow.Buffer, int64(v.work.Chunk.Bytes)
	switch {
	case in.queued == 0:
		return true
	case in.job.inbox.bytes.Load()+bytes > in.limit:
		return false
	case !in.drop:
		return in.queued < maxQueued
	case in.queued >= maxQueuedDropping:
		return false
	}
	// Dropping jobs have half of the tenant's buffer between them, and a quarter
	// in equal shares, which one that is stuck cannot take from the others.
	limit, droppable := b.limit.Load(), b.droppable.Load()
	return v.bytes == 0 || droppable+bytes <= limit/2 || v.dropping > 0 && droppable <= limit/2 ||
		in.bytes+bytes <= limit/4/b.droppers.Load()
}
