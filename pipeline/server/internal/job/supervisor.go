package job

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/guard"
)

// supervise does one thing at a time until the job is as it should be. A job that is stopped has no goroutine.
func (j *Job) supervise() {
	for {
		act := j.plan()
		if act == nil {
			return
		}
		started := time.Now()
		if j.run != nil {
			started = j.run.started
		}
		if err := guard.Call(act); err != nil {
			j.flow.shield("stop a failed job", func() { j.fail(err, started) })
		}
	}
}

// action is one thing that the supervisor does. Its error fails the job.
type action func() error

// plan returns the next action, or nil if none is left.
func (j *Job) plan() action {
	j.flow.mu.Lock()
	defer j.flow.mu.Unlock()
	r, wanted := j.run, j.wanted()
	switch {
	case !wanted && (j.attached || r != nil):
		return j.stop
	case r != nil && (isClosed(r.ended) || j.stale != nil):
		stale := j.stale
		return func() error { return cmp.Or(stale, j.halt(false, 0), errGivenUp) }
	case len(j.updates) > 0 && (r != nil || !wanted || j.failed || !j.updates[0].live):
		u, gone := j.updates[0], j.ending()
		j.updates = j.updates[1:]
		return func() error {
			switch {
			case gone != nil:
				j.refuse(u, gone)
			case r != nil:
				return j.swap(u)
			default:
				j.adopt(u, nil)
			}
			return nil
		}
	case !wanted:
		if j.inline.used {
			return func() error { j.resetInline(false); return nil }
		}
		close(j.supervisor)
		j.supervisor = nil
		return nil
	case r != nil && j.restart:
		return j.renew
	case r != nil:
		return func() error {
			select {
			case <-j.wake:
			case <-r.ended:
			}
			return nil
		}
	case j.failed && time.Now().Before(j.retryAt):
		retry := time.After(time.Until(j.retryAt))
		return func() error {
			select {
			case <-j.wake:
			case <-retry:
			}
			return nil
		}
	}
	if j.failed {
		j.failed, j.since = false, time.Now()
		j.restarts++
	}
	return j.begin
}

var errInterrupted = errors.New("the job was stopped")

// opening runs open with a context that Stop ends.
func (j *Job) opening(open func(context.Context) error) error {
	f := j.flow
	ctx, cancel := context.WithTimeout(f.ctx, f.timing.open)
	defer cancel()
	f.mu.Lock()
	j.interrupt = cancel
	if !j.wanted() {
		cancel()
	}
	f.mu.Unlock()
	err := guard.Call(func() error { return open(ctx) })
	f.mu.Lock()
	defer f.mu.Unlock()
	j.interrupt = nil
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return errInterrupted
	}
	return err
}

// begin starts a job that has no runner. After a failure it attaches only once its
// sinks are open, so that a job that keeps failing holds no other back.
func (j *Job) begin() error {
	f := j.flow
	f.mu.Lock()
	stale := j.stale != nil
	j.restart = false
	if stale {
		j.detach()
	}
	f.mu.Unlock()
	if stale {
		j.dropState()
		if err := j.reload(); err != nil {
			return err
		}
	}
	var outlets []*outlet
	err := j.opening(func(ctx context.Context) (err error) {
		outlets, err = openSinks(ctx, j.revision)
		return err
	})
	if errors.Is(err, errInterrupted) {
		return nil
	} else if err != nil {
		return err
	}
	if err := j.resume(outlets); err != nil {
		return err
	}
	j.watcher.Logger().Info("started", "revision", j.revision.Number)
	return nil
}

// resume gives open sinks to a new runner.
func (j *Job) resume(outlets []*outlet) error {
	err := guard.Call(func() error {
		if err := j.restoreState(); err != nil {
			return err
		}
		j.launch(outlets)
		return nil
	})
	if err != nil {
		return errors.Join(err, closeSinks(outlets))
	}
	j.flow.mu.Lock()
	defer j.flow.mu.Unlock()
	if j.wanted() {
		j.attach()
	}
	return nil
}

// renew ends the runner and leaves the job attached, for begin to do the rest.
func (j *Job) renew() error {
	j.drain(false)
	return nil
}

// drain is halt for a job that goes on, or stops, whatever becomes of its runner.
func (j *Job) drain(empty bool) {
	if err := j.halt(empty, j.flow.timing.drain); err != nil && j.flow.ctx.Err() == nil {
		j.watcher.Logger().Warn("some work was not finished, so the job goes on from its checkpoint", "error", err)
	}
}

func (j *Job) stop() error {
	f := j.flow
	f.mu.Lock()
	for _, in := range j.inputs {
		in.pause()
	}
	f.mu.Unlock()
	if j.run != nil {
		j.drain(true)
	}
	j.dropState()
	j.resetInline(false)
	j.backOff = 0
	j.watcher.Logger().Info("stopped")
	f.mu.Lock()
	defer f.mu.Unlock()
	j.since, j.restart = time.Now(), false
	j.detach()
	if j.wanted() && j.stale == nil {
		j.attach()
	}
	return nil
}

// detach takes a job that has no runner off its streams. The caller holds f.mu.
func (j *Job) detach() {
	for _, in := range j.inputs {
		// At a shutdown no job goes on, so none misses anything.
		in.detach()
		if j.attached && !j.flow.closing() && in.place.Left.IsZero() && in.place.Position != nil {
			in.place.Left = time.Now()
		}
	}
	if j.attached {
		j.attached = false
		j.saveSoon()
	}
}

func (j *Job) fail(err error, started time.Time) {
	f := j.flow
	if j.run != nil {
		_ = j.halt(false, 0) // The first error is the cause.
	}
	j.dropState()
	j.backOff = f.timing.backOff(j.backOff, started)
	now := time.Now()
	f.mu.Lock()
	j.detach()
	j.failed, j.restart, j.since, j.retryAt = j.expected, false, now, now.Add(j.backOff)
	j.lastError, j.lastErrorAt = err.Error(), now
	f.mu.Unlock()
	j.watcher.Logger().Error("failed", "error", err, "retry_in", j.backOff)
}
