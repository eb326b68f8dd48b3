package pipeline

import (
	"runtime"
	"sync"
)

// Executor is a pool of workers that any number of runners can share. Runners
// with work waiting take turns, a batch each.
//
// A lane's jobs start in the order in which they were submitted. So a job that
// waits for an earlier one of its lane waits for a job that is running, and the
// ordered step cannot deadlock.
type Executor struct {
	*pool
	shared bool
}

// Share returns an executor on the same workers. Closing it frees only the share.
func (e *Executor) Share() *Executor { return &Executor{e.pool, true} }

type pool struct {
	workers int
	exited  sync.WaitGroup

	mu     sync.Mutex
	wake   sync.Cond
	ready  []*lane // the lanes that hold jobs, next to be served first
	closed bool
}

// lane is one runner's queue, guarded by the executor's mutex.
type lane struct {
	jobs []func(worker int)
}

// NewExecutor starts the given number of workers, or one for each usable core
// when that is not positive.
func NewExecutor(workers int) *Executor {
	if workers <= 0 {
		workers = runtime.GOMAXPROCS(0)
	}
	e := &Executor{pool: &pool{workers: workers}}
	e.wake.L = &e.mu
	for worker := range workers {
		e.exited.Go(func() {
			for job := e.take(); job != nil; job = e.take() {
				job(worker)
			}
		})
	}
	return e
}

// Close finishes the queued batches and stops the workers. A runner that is
// still going fails at its next batch.
func (e *Executor) Close() {
	if e.shared {
		return
	}
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.wake.Broadcast()
	e.exited.Wait()
}

// submit queues a job without blocking, or reports that the executor is closed.
func (e *Executor) submit(l *lane, job func(worker int)) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return false
	}
	if len(l.jobs) == 0 {
		e.ready = append(e.ready, l)
	}
	l.jobs = append(l.jobs, job)
	e.wake.Signal()
	return true
}

func (e *Executor) take() func(worker int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.ready) == 0 {
		if e.closed {
			return nil
		}
		e.wake.Wait()
	}
	l := shift(&e.ready)
	job := shift(&l.jobs)
	if len(l.jobs) > 0 {
		e.ready = append(e.ready, l)
	}
	return job
}

// shift removes the head of a queue and lets go of it.
func shift[T any](queue *[]T) T {
	head := (*queue)[0]
	clear((*queue)[:1])
	*queue = (*queue)[1:]
	return head
}
