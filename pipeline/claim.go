package pipeline

import (
	"runtime"
	"time"
)

// timeSlice is how long a batch runs before it offers its worker to another.
const timeSlice = time.Millisecond

// workerClaim is one batch's claim on a worker. It is a [host.Pacer].
type workerClaim struct {
	executor *Executor
	account  *account
	runnerQueue     *runnerQueue // nil for a batch that runs on its caller's goroutine
	batch    interface {
		evaluate()
		handOn()
	}
	cancelled <-chan struct{}
	granted   chan struct{} // takes one signal for each resumption

	started bool
	since   time.Duration // when it last got a worker
}

// take claims a worker for a batch on the calling goroutine, which must call leave.
func (b *workerClaim) take() {
	p := b.executor.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	b.started, b.since = true, p.now()
	p.force(b, b.since)
}

// leave gives up the worker.
func (b *workerClaim) leave() {
	p := b.executor.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.stop(b, now)
	p.dispatch(now)
}

// Yield lets others run once the batch has had its slice, and returns how long they did.
func (b *workerClaim) Yield() time.Duration {
	p := b.executor.pool
	began := p.now()
	if began-b.since < timeSlice {
		return 0
	}
	// Sources and sinks would otherwise wait for Go to preempt this goroutine.
	runtime.Gosched()
	b.awaitWorker(true)
	return p.now() - began
}

// Idle gives up the worker while wait runs.
func (b *workerClaim) Idle(wait func()) {
	b.leave()
	defer b.awaitWorker(false)
	wait()
}

// awaitWorker waits for a worker. A batch that is cancelled does not, as it is about to end.
func (b *workerClaim) awaitWorker(running bool) {
	p := b.executor.pool
	p.mu.Lock()
	now := p.now()
	if running {
		p.stop(b, now)
	}
	p.resume(b, now)
	p.dispatch(now)
	p.mu.Unlock()
	select {
	case <-b.granted:
	case <-b.cancelled:
		p.mu.Lock()
		defer p.mu.Unlock()
		select {
		case <-b.granted:
		default:
			b.since = p.now()
			p.force(b, b.since)
		}
	}
}
