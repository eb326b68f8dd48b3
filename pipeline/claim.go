package pipeline

import (
	"runtime"
	"time"
)

// timeSlice is how long a batch runs before it offers its worker to another.
const timeSlice = time.Millisecond

// workerClaim is one task's claim on a worker. It is a [host.Pacer].
type workerClaim struct {
	task      *task
	executor  *Executor
	account   *account
	queue     *runnerQueue // nil for a task that runs on its caller's goroutine
	cancelled <-chan struct{}
	granted   chan struct{} // takes one signal for each resumption

	// The pool's lock guards these, but the task reads since while it has a worker.
	started bool
	since   time.Duration // when it last got a worker
}

// take claims a worker for a batch on the calling goroutine, which must call leave.
func (c *workerClaim) take() {
	p := c.executor.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.started, c.since = true, p.now()
	p.force(c, c.since)
}

// leave gives up the worker.
func (c *workerClaim) leave() {
	p := c.executor.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.stop(c, now)
	p.dispatch(now)
}

// Yield lets others run once the batch has had its slice, and returns how long they did.
func (c *workerClaim) Yield() time.Duration {
	p := c.executor.pool
	began := p.now()
	if began-c.since < timeSlice {
		return 0
	}
	// Sources and sinks would otherwise wait for Go to preempt this goroutine.
	runtime.Gosched()
	c.awaitWorker(true)
	return p.now() - began
}

// Idle gives up the worker while wait runs.
func (c *workerClaim) Idle(wait func()) {
	c.leave()
	defer c.awaitWorker(false)
	wait()
}

// awaitWorker waits for a worker. A batch that is cancelled does not, as it is about to end.
func (c *workerClaim) awaitWorker(running bool) {
	p := c.executor.pool
	p.mu.Lock()
	now := p.now()
	if running {
		p.stop(c, now)
	}
	p.resume(c, now)
	p.dispatch(now)
	p.mu.Unlock()
	select {
	case <-c.granted:
	case <-c.cancelled:
		p.mu.Lock()
		defer p.mu.Unlock()
		select {
		case <-c.granted:
		default:
			c.since = p.now()
			p.force(c, c.since)
		}
	}
}
