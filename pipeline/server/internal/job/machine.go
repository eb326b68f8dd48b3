package job

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// state is what a job's goroutine is doing. The job has a runner only in running and
// swapping, and when it enters starting or stopping from there.
type state string

const (
	idle     state = "idle"
	blocked  state = "blocked"
	trying   state = "trying"
	starting state = "starting"
	running  state = "running"
	swapping state = "swapping"
	stopping state = "stopping"
	failed   state = "failed"
	ended    state = "ended"
)

// event is why a state is left.
type event string

const (
	start       event = "start"
	stop        event = "stop"
	restart     event = "restart"
	update      event = "update"
	block       event = "block"
	end         event = "end"
	done        event = "done"
	interrupted event = "interrupted"
	// failure is an error or a panic. It leads from any state to failed.
	failure event = "failure"
)

// machine has each state's work, which ends with an event, and the state that each event leads to.
// A test keeps the diagram in docs/architecture.md the same.
var machine = map[state]struct {
	work func(*Job) (event, error)
	next map[event]state
}{
	idle:     {(*Job).awaitOrders, map[event]state{start: starting, update: trying, block: blocked, stop: stopping, end: ended}},
	blocked:  {(*Job).awaitRebuild, map[event]state{done: idle}},
	trying:   {(*Job).tryUpdate, map[event]state{done: idle, interrupted: idle}},
	starting: {(*Job).startRunner, map[event]state{done: running, interrupted: idle}},
	running:  {(*Job).watchRunner, map[event]state{update: swapping, restart: starting, stop: stopping}},
	swapping: {(*Job).swap, map[event]state{done: running, interrupted: running}},
	stopping: {(*Job).stopRunner, map[event]state{done: idle}},
	failed:   {(*Job).awaitRetry, map[event]state{done: idle}},
}

// live is the job's goroutine.
func (j *Job) live() {
	defer close(j.exited)
	for j.state != ended {
		var outcome event
		err := guard.Call(func() (err error) {
			outcome, err = machine[j.state].work(j)
			return err
		})
		if errors.Is(err, errInterrupted) {
			outcome = interrupted
		} else if err != nil {
			outcome = failure
			j.flow.logPanic("stop a failed job", func() { j.fail(err) })
		}
		j.transition(outcome)
	}
	j.exitErr = guard.Call(j.saveLast)
}

// transition is the only place where the state changes.
func (j *Job) transition(outcome event) {
	j.change(func() { j.state = cmp.Or(machine[j.state].next[outcome], failed) })
}

func (j *Job) awaitOrders() (event, error) {
	for ; ; <-j.wake {
		now := j.look()
		if now.Active != nil && now.Active != j.revision {
			j.adopt(now.Active)
		}
		if !now.runs() {
			j.dropInline(false)
		}
		if !now.Run {
			j.backOff.Reset()
		}
		if now.Active != nil {
			j.rebuild.Reset()
		}
		switch {
		case !now.runs() && (now.attached || j.domain != nil):
			return stop, nil
		case now.gone != nil:
			return end, nil
		case now.Next != nil:
			return update, nil
		case now.Run && now.Fault != nil:
			return block, nil
		case now.runs() && !now.Hold:
			return start, nil
		}
	}
}

// pause waits until a time, and reports whether that came before the orders gave a reason to go on.
func (j *Job) pause(until time.Time, reason func(view) bool) bool {
	for {
		if now := j.look(); now.gone != nil || !now.Run || now.Next != nil || reason(now) {
			return false
		}
		if !sleep.Within(time.Until(until), j.wake) {
			return true
		}
	}
}

func (j *Job) awaitRebuild() (event, error) {
	j.change(func() { j.retryAt = time.Now().Add(j.rebuild.Next()) })
	if j.pause(j.retryAt, func(now view) bool { return now.Fault == nil }) {
		j.look().Rebuild()
	}
	return done, nil
}

func (j *Job) awaitRetry() (event, error) {
	if j.pause(j.retryAt, func(now view) bool { return now.request != noRequest || now.Active != j.revision }) {
		j.change(func() { j.since, j.restarts = time.Now(), j.restarts+1 })
	}
	return done, nil
}

// fail ends the runner and detaches, so that a job that keeps failing holds no other back.
func (j *Job) fail(cause error) {
	pause := j.backOff.NextAfter(j.started)
	defer j.change(func() {
		now := time.Now()
		j.request, j.since, j.retryAt = noRequest, now, now.Add(pause)
		j.lastError, j.lastErrorAt = cause.Error(), now
		j.detach()
	})
	_ = j.endRunner(0) // The first error is the cause.
	j.dropWindows()
	j.log.Error("failed", "error", cause, "retry_in", pause)
}

// errInterrupted says that the orders have changed under some work.
var errInterrupted = errors.New("the job was given other orders")

// open runs work that waits for the outside. The revision's rules stay open until release is called.
func (j *Job) open(now view, r *Revision, work func(context.Context) error) (release func(), err error) {
	release = func() {}
	if r != nil {
		if !r.Rules.Retain() {
			return release, errInterrupted
		}
		release = func() { _ = r.Rules.Close() } // It only frees memory.
	}
	ctx, cancel := context.WithTimeout(now.opening, j.flow.timing.open)
	defer cancel()
	err = guard.Call(func() error { return work(ctx) })
	if err != nil && now.opening.Err() != nil {
		return release, errInterrupted
	}
	return release, err
}

// settle puts an update in force, unless it has failed, and tells its owner.
func (j *Job) settle(u *Update, err error) {
	endsWindows := err == nil && j.revision.hasWindows() && !u.Revision.hasWindows()
	if err == nil {
		j.adopt(u.Revision)
	}
	j.change(func() { j.Next = nil })
	j.flow.logPanic("report an update", func() { u.Settle(err) })
	// Windows that come back in a later revision must not have a gap in them. Inline calls add to them until Settle has returned.
	if endsWindows {
		j.dropInline(true)
	}
}

func (j *Job) tryUpdate() (event, error) {
	now := j.look()
	if now.Next == nil || now.gone != nil {
		return interrupted, nil
	}
	release, err := j.open(now, now.Next.Revision, now.Next.Try)
	defer release()
	if errors.Is(err, errInterrupted) {
		return "", err
	}
	j.settle(now.Next, err)
	return done, nil
}

func (j *Job) startRunner() (event, error) {
	j.change(func() { j.request = noRequest })
	j.drain()
	j.started = time.Now()
	now := j.look()
	if !now.runs() || now.Active != j.revision {
		return interrupted, nil
	}
	if now.stale != nil {
		if err := j.reload(); err != nil {
			return "", err
		}
	}
	var sinks []*openSink
	release, err := j.open(now, j.revision, func(ctx context.Context) (err error) {
		sinks, err = j.openSinks(ctx, j.revision)
		return err
	})
	defer release()
	if err != nil {
		return "", err
	}
	return done, j.launch(sinks)
}

func (j *Job) watchRunner() (event, error) {
	for {
		switch now := j.look(); {
		case !now.runs():
			return stop, nil
		case now.stale != nil:
			return "", now.stale
		case isClosed(j.run.ended):
			return "", cmp.Or(j.run.err, errGivenUp)
		case now.Next != nil || now.Active != j.revision:
			return update, nil
		case now.request == restartNow:
			return restart, nil
		}
		select {
		case <-j.wake:
		case <-j.run.ended:
		case <-time.After(j.flow.timing.stall / 2):
			j.logStalls()
		}
	}
}

// swap opens a revision's sinks and added streams while the runner goes on, and only then replaces that.
func (j *Job) swap() (event, error) {
	now := j.look()
	if !now.runs() {
		return interrupted, nil
	}
	rebuilt := now.Active != j.revision || now.Next == nil
	u := now.Next
	if rebuilt {
		u = &Update{Revision: now.Active, Try: func(context.Context) error { return nil }}
	}
	var sinks []*openSink
	defer j.leaveAdded()
	release, err := j.open(now, u.Revision, func(ctx context.Context) (err error) {
		if err = u.Try(ctx); err != nil {
			return err
		}
		if sinks, err = j.openSinks(ctx, u.Revision); err != nil {
			return err
		}
		if err = j.openAdded(ctx, u.Revision); err != nil {
			return errors.Join(err, closeSinks(sinks))
		}
		return nil
	})
	defer release()
	switch {
	case errors.Is(err, errInterrupted) || err != nil && rebuilt:
		// The job must not go on with a connection that has been changed.
		return "", err
	case err != nil:
		j.leaveAdded()
		j.settle(u, err)
		return done, nil
	}
	j.drain()
	if rebuilt {
		j.adopt(u.Revision)
	} else {
		j.settle(u, nil)
	}
	j.started = time.Now()
	return done, j.launch(sinks)
}

func (j *Job) stopRunner() (event, error) {
	each(j.memberships, (*membership).pause)
	if j.run != nil {
		j.run.emptying.Store(true)
	}
	j.drain()
	j.dropWindows()
	j.dropInline(false)
	j.log.Info("stopped")
	j.change(func() {
		j.since = time.Now()
		j.detach()
		j.attach() // It may have been started again meanwhile.
	})
	return done, nil
}

// adopt puts a revision in force, while the job has no runner.
func (j *Job) adopt(r *Revision) {
	before := slices.Concat(j.memberships, j.added)
	j.added = nil
	dropped := func(m *membership) bool { return !slices.Contains(r.Streams, m.stream.name) }
	j.change(func() {
		each(before, func(m *membership) {
			m.early = false
			if dropped(m) {
				m.leave()
			}
		})
		j.revision, j.memberships = r, slices.DeleteFunc(slices.Clone(before), dropped)
		for _, name := range r.Streams {
			if !slices.ContainsFunc(j.memberships, func(m *membership) bool { return m.stream.name == name }) {
				j.memberships = append(j.memberships, j.newMembership(name, nil))
			}
		}
		each(j.memberships, func(m *membership) { m.follow(r) })
		if j.attached {
			j.attach()
		}
	})
	each(j.memberships, (*membership).retry)
	sendDemands(slices.Concat(before, j.memberships))
	j.saveSoon()
	j.backOff.Reset()
}
