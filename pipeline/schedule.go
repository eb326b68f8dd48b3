package pipeline

import (
	"slices"
	"time"
)

const (
	// idleGrace is how long a share that has run out of work still keeps the others
	// from one worker, which leaves a core to its source and its sinks.
	idleGrace = 250 * time.Millisecond
	// shortRun is the most that a quiet share uses at a stretch, and the longest that
	// a batch runs without a pause before others stop waiting for it.
	shortRun = 10 * time.Millisecond
)

// schedule decides which batches run. It starts nothing and reads no clock: now is
// a time since any fixed moment. Its invariants:
//
//   - A free worker goes to the waiting share that has used the least time. A share
//     that starts to wait is first brought up to the one last served, so it banks nothing.
//   - A runner's batches start in order, and a batch that waits for another holds no
//     worker. So the earliest batch of a domain always comes to run.
//   - Within a share, a paused batch goes on before a new one starts, and a runner has
//     no more started batches than there are workers. That bounds their memory.
type schedule struct {
	workers, running int
	shares           []*account // those that have work, or lately had
	served           time.Duration
}

// account is a share's place in a schedule.
type account struct {
	// used is the time that its batches had run by at, when one last started or stopped.
	used, at time.Duration
	// woke is what it had used when it last came out of idleness.
	woke    time.Duration
	running int
	listed  bool
	paused  []*workerClaim
	ready   []*runnerQueue // those that can start a batch, next to be served first
}

// runnerQueue is one runner's queue.
type runnerQueue struct {
	queued  []*workerClaim
	started int
	ready   bool
}

func (a *account) usedBy(now time.Duration) time.Duration {
	return a.used + time.Duration(a.running)*(now-a.at)
}

func (a *account) waiting() bool { return len(a.paused)+len(a.ready) > 0 }

// arrive comes before a gains something to run.
func (s *schedule) arrive(a *account, now time.Duration) {
	if a.waiting() {
		return
	}
	a.used += max(s.served-a.usedBy(now), 0)
	if a.running == 0 && (!a.listed || now-a.at > shortRun) {
		a.woke = a.used
	}
	if !a.listed {
		a.listed, s.shares = true, append(s.shares, a)
	}
}

// submit queues a batch that has not started.
func (s *schedule) submit(c *workerClaim, now time.Duration) {
	c.queue.queued = append(c.queue.queued, c)
	s.offer(c.account, c.queue, now)
}

func (s *schedule) offer(a *account, q *runnerQueue, now time.Duration) {
	if !q.ready && len(q.queued) > 0 && q.started < s.workers {
		s.arrive(a, now)
		q.ready, a.ready = true, append(a.ready, q)
	}
}

// resume queues a batch that was stopped.
func (s *schedule) resume(c *workerClaim, now time.Duration) {
	s.arrive(c.account, now)
	c.account.paused = append(c.account.paused, c)
}

// force lets a batch run at once, though no worker may be free.
func (s *schedule) force(c *workerClaim, now time.Duration) {
	s.arrive(c.account, now)
	c.account.paused = slices.DeleteFunc(c.account.paused, func(other *workerClaim) bool { return other == c })
	s.count(c.account, +1, now)
}

// stop takes the worker from a running batch.
func (s *schedule) stop(c *workerClaim, now time.Duration) {
	s.count(c.account, -1, now)
	if len(s.shares) == 1 {
		// Time that nobody else wanted is no debt.
		s.served = max(s.served, c.account.used)
	}
}

// finish is stop for a batch of a runner that is done.
func (s *schedule) finish(c *workerClaim, now time.Duration) {
	s.stop(c, now)
	c.queue.started--
	s.offer(c.account, c.queue, now)
}

func (s *schedule) count(a *account, change int, now time.Duration) {
	a.used, a.at = a.usedBy(now), now
	a.running += change
	s.running += change
}

// next returns a batch that may now start or go on, or nil.
func (s *schedule) next(now time.Duration) (c *workerClaim) {
	s.shares = slices.DeleteFunc(s.shares, func(a *account) bool {
		a.listed = a.running > 0 || a.waiting() || now-a.at < idleGrace
		return !a.listed
	})
	a := s.choose(now)
	if a == nil {
		return nil
	}
	s.served = max(s.served, a.usedBy(now))
	s.count(a, +1, now)
	if len(a.paused) > 0 {
		return shift(&a.paused)
	}
	q := shift(&a.ready)
	c = shift(&q.queued)
	q.started++
	q.ready = len(q.queued) > 0 && q.started < s.workers
	if q.ready {
		a.ready = append(a.ready, q)
	}
	return c
}

func (s *schedule) choose(now time.Duration) (least *account) {
	most := s.workers
	if len(s.shares) > 1 {
		most = max(most-1, 1)
	}
	// With every worker taken, a share that has none may still run beside one that
	// has had more, if it is quiet or the other's batches do not pause.
	full := s.running >= s.workers
	ahead, stalled := time.Duration(-1), time.Duration(-1)
	for _, a := range s.shares {
		if full && a.running > 0 && s.running < 2*s.workers {
			ahead = max(ahead, a.usedBy(now))
			if now-a.at >= shortRun {
				stalled = max(stalled, a.usedBy(now))
			}
		}
	}
	for _, a := range s.shares {
		beside := a.running == 0 && (a.used <= stalled || a.used <= ahead && a.used-a.woke < shortRun)
		if a.waiting() && a.running < most && (!full || beside) && (least == nil || a.usedBy(now) < least.usedBy(now)) {
			least = a
		}
	}
	return least
}

// shift removes the head of a queue and lets go of it. A queue of one keeps its memory.
func shift[T any](queue *[]T) T {
	head := (*queue)[0]
	clear((*queue)[:1])
	if len(*queue) == 1 {
		*queue = (*queue)[:0]
	} else {
		*queue = (*queue)[1:]
	}
	return head
}
