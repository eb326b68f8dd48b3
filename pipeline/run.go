package pipeline

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/sluice-rules/sluice/pipeline/internal/guard"
)

var errExecutorClosed = errors.New("the executor is closed")

// run is one call of Runner.Run. Three goroutines pass each task along, and the
// last of them releases it: read reads and submits, write serves the sinks in
// input order, and acknowledge settles what the sinks confirm.
type run struct {
	*Runner
	source Source

	entries *semaphore.Weighted
	bytes   *semaphore.Weighted
	// The channels have room for all that the queue admits, so no send blocks.
	submitted chan *task
	events    chan event

	stopWork  context.CancelFunc // ends reading and evaluating
	stopSinks context.CancelFunc // ends the writes in flight as well
	failure   sync.Once
	err       error
}

// event tells the acknowledger about a task.
type event struct {
	kind eventKind
	task *task
}

type eventKind uint8

const (
	// written comes first, in input order, and is followed by a confirmed or a
	// failed for each sink.
	written eventKind = iota
	confirmed
	failed
	// skipped stands in for written when the sinks will not see the task.
	skipped
	// ended follows the last written or skipped.
	ended
)

func newRun(r *Runner, source Source) *run {
	depth := r.config.QueueDepth
	return &run{
		Runner:    r,
		source:    source,
		entries:   semaphore.NewWeighted(int64(depth)),
		bytes:     semaphore.NewWeighted(r.config.QueueBytes),
		submitted: make(chan *task, depth),
		events:    make(chan event, (depth+1)*(1+len(r.config.Sinks))+1),
	}
}

func (r *run) run(ctx context.Context) error {
	var sinkCtx, workCtx context.Context
	sinkCtx, r.stopSinks = context.WithCancel(ctx)
	defer r.stopSinks()
	workCtx, r.stopWork = context.WithCancel(sinkCtx)
	defer r.stopWork()

	var sourceErr error
	go func() {
		defer close(r.submitted)
		sourceErr = guard.In("the source", func() error { return r.read(workCtx) })
	}()
	go r.write(workCtx, sinkCtx)
	r.acknowledge()

	// A source's error lies behind all of its work, so any other comes first.
	if !errors.Is(sourceErr, io.EOF) {
		r.fail(sourceErr)
	}
	if ctx.Err() != nil && errors.Is(r.err, ctx.Err()) {
		return context.Cause(ctx)
	}
	return r.err
}

// fail keeps the first error and starts no more writes. Those in flight go on.
func (r *run) fail(err error) {
	r.failure.Do(func() { r.err = err })
	r.stopWork()
}

// abort is fail for when the writes in flight are not worth waiting for.
func (r *run) abort(err error) {
	r.fail(err)
	r.stopSinks()
}

func (r *run) read(ctx context.Context) error {
	var queue runnerQueue
	timed, _ := r.source.(TimedSource)
	for {
		if err := r.entries.Acquire(ctx, 1); err != nil {
			return err
		}
		if err := r.awaitRoom(ctx); err != nil {
			return err
		}
		work, err := r.source.Next(ctx)
		if err != nil {
			if err != io.EOF && errors.Is(err, io.EOF) { //nolint:errorlint // A wrapped EOF is input that was cut short.
				return errors.New(err.Error())
			}
			return err
		}
		cost := min(int64(work.Chunk.Bytes), r.config.QueueBytes)
		if err := r.bytes.Acquire(ctx, cost); err != nil {
			work.Chunk.Release()
			return err
		}
		t, err := r.newTask(work)
		if err != nil {
			return err
		}
		if timed != nil && (t.version.names[deciding].hasTimers || t.version.names[candidate].hasTimers) {
			timed.LetTimePass()
			timed = nil
		}
		t.cost, t.bytes = cost, int64(work.Chunk.Bytes)
		r.countQueued(t, +1)
		t.runner, t.ctx = r.Runner, ctx
		t.claimWorker(ctx, r.config.Executor, &queue)
		if !r.config.Executor.submit(&t.claim) {
			t.work.Domain.finish(&t.turns)
			r.countQueued(t, -1)
			r.release(t)
			return errExecutorClosed
		}
		r.submitted <- t
	}
}

func (r *run) countQueued(t *task, sign int64) {
	r.queuedBatches.Add(sign)
	r.queuedBytes.Add(sign * t.bytes)
}

// write waits for each task's worker, in input order. A task that was too large is evaluated here, in pieces.
func (r *run) write(workCtx, sinkCtx context.Context) {
	for t := range r.submitted {
		<-t.evaluated
		if t.tooLarge() {
			t.divided = true
			t.err = r.inPieces(workCtx, t, nil, func(piece *task) error { return r.writePiece(sinkCtx, piece) })
		}
		switch {
		case workCtx.Err() != nil:
			r.fail(workCtx.Err())
		case t.work.Domain.Revoked():
		case t.err != nil:
			r.fail(t.err)
		default:
			r.writeTask(sinkCtx, t)
			continue
		}
		r.events <- event{skipped, t}
	}
	r.events <- event{kind: ended}
}

// writePiece waits for the sinks, so that one piece is in memory at a time.
func (r *run) writePiece(ctx context.Context, piece *task) error {
	r.writeTask(ctx, piece)
	if !<-piece.settled {
		return errBroken
	}
	return nil
}

// writeTask gives a task to each sink in turn, until one fails. The last
// confirmation may free the task, so nothing of it is read after the last Write starts.
func (r *run) writeTask(ctx context.Context, t *task) {
	stop := t.stop
	sinks := r.sinksOf(t)
	r.events <- event{written, t}
	var anyFailed atomic.Bool
	for i, sink := range sinks {
		if anyFailed.Load() {
			r.events <- event{failed, t}
			continue
		}
		var settled atomic.Bool
		confirm := func(err error) {
			switch {
			case settled.Swap(true):
			case err != nil:
				anyFailed.Store(true)
				r.abort(err)
				r.events <- event{failed, t}
			default:
				r.events <- event{confirmed, t}
			}
		}
		out := &t.outputs[i]
		if err := guard.In("the sink", func() error { sink.Write(ctx, out, confirm); return nil }); err != nil {
			r.abort(err)
			confirm(err)
		}
	}
	if stop != nil {
		r.fail(stop)
	}
}

// backlog is a domain's unsettled tasks, in input order.
type backlog struct {
	tasks []*task
	// stopped says that some work was not acknowledged, so no later work may be.
	stopped bool
}

// acknowledge returns when the writer has ended and every task is released.
func (r *run) acknowledge() {
	backlogs := map[*Domain]*backlog{}
	for writing, open := true, 0; writing || open > 0; {
		e := <-r.events
		if e.kind == ended {
			writing = false
			continue
		}
		t, domain := e.task, e.task.work.Domain
		b := backlogs[domain]
		if b == nil {
			b = new(backlog)
			backlogs[domain] = b
		}
		switch e.kind {
		case written:
			t.waiting = len(r.sinksOf(t))
			fallthrough
		case skipped:
			b.tasks = append(b.tasks, t)
			open++
		default:
			t.waiting--
		}
		t.dropped = t.dropped || e.kind == skipped || e.kind == failed
		for len(b.tasks) > 0 && b.tasks[0].waiting == 0 {
			r.settle(shift(&b.tasks), b)
			open--
		}
		if len(b.tasks) == 0 && (!b.stopped || domain.Revoked()) {
			delete(backlogs, domain)
		}
	}
}

// settle counts and acknowledges a task that every sink has answered for, unless it or an
// earlier one is not safe, and releases it.
func (r *run) settle(t *task, b *backlog) {
	b.stopped = b.stopped || t.dropped || t.work.Domain.Revoked()
	if !b.stopped {
		err := guard.In("the acknowledgement", func() error {
			r.record(t)
			if t.stop != nil || t.work.Whole != nil {
				return nil
			}
			return r.source.Ack(t.work)
		})
		if err != nil {
			r.abort(err)
		}
		b.stopped = err != nil || t.stop != nil
	}
	if t.work.Whole != nil {
		r.release(t)
		t.settled <- !b.stopped
		return
	}
	cost := t.cost
	r.countQueued(t, -1)
	r.release(t)
	r.bytes.Release(cost)
	r.entries.Release(1)
}
