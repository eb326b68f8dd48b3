package pipeline

import (
	"runtime"
	"sync"
	"time"
)

// Executor is a pool of workers that any number of runners can use. Runners with
// work waiting take turns, a batch each. To be fair in time, see [Executor.Share].
type Executor struct {
	*pool
	account account
	isShare bool
	closed  bool           // guarded by pool.mu
	pending sync.WaitGroup // its batches
}

// pool runs what its schedule chooses. A worker is the right to run, not a
// goroutine: a batch that pauses keeps its goroutine and gives up its worker.
type pool struct {
	epoch  time.Time
	exited sync.WaitGroup // the goroutines, and the batches that are submitted

	// mu guards what follows, and every account and queue of the schedule.
	mu sync.Mutex
	schedule
	idle    []chan *workerClaim // goroutines that wait for a batch
	stopped bool
}

// NewExecutor returns an executor with the given number of workers, or one for
// each usable core when that is not positive.
func NewExecutor(workers int) *Executor {
	if workers <= 0 {
		workers = runtime.GOMAXPROCS(0)
	}
	return &Executor{pool: &pool{epoch: time.Now(), schedule: schedule{workers: workers}}}
}

// Share returns an executor on the same workers, such as for one tenant. Shares that
// have work get equal time, however many runners each has and however long their
// batches take, and an idle one saves none up. A share alone uses every worker; while
// another has work, or had some in the last quarter of a second, it leaves one free.
// [Runner.Decide] starts at once, but its time counts too.
//
// The runners of the first executor are one share among the others.
func (e *Executor) Share() *Executor { return &Executor{pool: e.pool, isShare: true} }

// Close finishes the queued batches. A runner that is still going fails at its next
// batch. Closing a share leaves the others as they are; closing the executor that
// [NewExecutor] gave closes all, and stops the workers.
func (e *Executor) Close() {
	e.mu.Lock()
	e.closed = true
	if !e.isShare {
		e.stopped = true
		for _, inbox := range e.idle {
			close(inbox)
		}
		e.idle = nil
	}
	e.mu.Unlock()
	e.pending.Wait()
	if !e.isShare {
		e.exited.Wait()
	}
}

// submit queues a batch without blocking, or reports that the executor is closed.
func (e *Executor) submit(c *workerClaim) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed || e.stopped {
		return false
	}
	e.pending.Add(1)
	e.exited.Add(1)
	now := e.now()
	e.schedule.submit(c, now)
	e.dispatch(now)
	return true
}

func (p *pool) now() time.Duration { return time.Since(p.epoch) }

// dispatch sets going all that the schedule allows. The caller holds mu.
func (p *pool) dispatch(now time.Duration) {
	for c := p.next(now); c != nil; c = p.next(now) {
		c.since = now
		switch last := len(p.idle) - 1; {
		case c.started:
			c.granted <- struct{}{}
		case last >= 0:
			c.started = true
			p.idle[last] <- c
			p.idle = p.idle[:last]
		default:
			c.started = true
			p.exited.Go(func() { p.work(c) })
		}
	}
}

// work runs batches for as long as it is needed. Its stack has grown to fit them,
// so it waits for more unless enough other goroutines do.
func (p *pool) work(c *workerClaim) {
	inbox := make(chan *workerClaim, 1)
	for ; c != nil; c = <-inbox {
		t := c.task
		t.runner.process(t.ctx, t, nil)
		p.mu.Lock()
		now := p.now()
		p.finish(c, now)
		if p.stopped || len(p.idle) > p.workers {
			close(inbox)
		} else {
			p.idle = append(p.idle, inbox)
		}
		p.dispatch(now)
		p.mu.Unlock()
		// The claim may be reused as soon as the writer has the task.
		executor := c.executor
		t.evaluated <- struct{}{}
		executor.pending.Done()
		p.exited.Done()
	}
}
