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

// queued is a delivery in one job's inbox. The lock of its owner's stream guards it.
type queued struct {
	step
	owner    *membership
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
	q.owner.stream.mu.Lock()
	defer q.owner.stream.mu.Unlock()
	if q.chunk == nil || q.owner.early || q.progress.durable == nil && q.progress == q.owner.progress {
		return nil
	}
	work := *q.delivery.work
	work.Chunk, work.Format = q.chunk.Lend(q.epoch), fanout.Lent
	return &work
}

// The methods below need the stream's lock.

func (m *membership) enqueue(q *queued) {
	m.last = q
	q.account(+1)
	q.delivery.unsettled++
	m.job.inbox.edit(func(queue []*queued) []*queued { return append(queue, q) })
	m.job.inbox.filled.wake()
}

// account counts the delivery into the inbox, or out of it.
func (q *queued) account(n int) {
	box, bytes := &q.owner.job.inbox, int64(n*q.delivery.work.Chunk.Bytes)
	box.bytes.Add(bytes)
	q.owner.bytes += bytes
	q.owner.queued += n
	q.delivery.hold(q.dropping, n)
	if n < 0 {
		q.chunk = nil
		box.freed.wake()
	}
	if q.owner.queued == 0 {
		q.owner.last = nil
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

// skip moves a member past a dropped delivery, once its last queued one is finished.
func (m *membership) skip(s step) {
	ends := connect.Position{}
	if earlier := m.last.dropped; earlier != nil && earlier.progress == s.progress {
		ends = earlier.ends
	}
	maps.Copy(ends, s.ends)
	s.ends, m.last.dropped = ends, &s
}

// detach gives up what the job has not finished, while no runner has any of it, and goes back to its position.
func (m *membership) detach() {
	m.pause()
	m.job.inbox.edit(func(queue []*queued) []*queued {
		return slices.DeleteFunc(queue, func(q *queued) bool {
			if q.owner == m {
				q.account(-1)
				q.delivery.settleUnfinished()
			}
			return q.owner == m
		})
	})
	m.next, m.senders = maps.Clone(m.progress.Position), m.progress.Senders
}

// fits reports whether the member has room for a delivery. One that holds nothing
// always has, so a large delivery passes alone and no stream starves another.
func (m *membership) fits(d *delivery) bool {
	b, bytes := &m.job.flow.Buffer, int64(d.work.Chunk.Bytes)
	switch {
	case m.queued == 0:
		return true
	case m.job.inbox.bytes.Load()+bytes > m.limit:
		return false
	case !m.drop:
		return m.queued < maxQueued
	case m.queued >= maxQueuedDropping:
		return false
	}
	// Dropping jobs have half of the tenant's buffer between them, and a quarter
	// in equal shares, which one that is stuck cannot take from the others.
	limit, droppable := b.limit.Load(), b.droppable.Load()
	return d.bytes == 0 || droppable+bytes <= limit/2 || d.dropping > 0 && droppable <= limit/2 ||
		m.bytes+bytes <= limit/4/b.droppers.Load()
}
