package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	// roomPause is how often a job that waits for the disk quota asks again.
	roomPause = 250 * time.Millisecond
	// stallLogInterval is the least time between two lines about one sink.
	stallLogInterval = time.Minute
)

var errGivenUp = errors.New("the sinks did not confirm in time")

// run is one runner's time in a job. It is the runner's [pipeline.Source].
type run struct {
	job      *Job
	revision *Revision
	sinks    []*openSink
	domain   *pipeline.Domain
	cancel   context.CancelFunc
	wake     sleep.Signal
	// ended is closed when the runner has returned err, and closed when its sinks are closed too.
	ended, closed chan struct{}
	err           error
	// ending has it take no more deliveries, or with emptying no more than the inbox has.
	ending, emptying atomic.Bool
	// taken counts the deliveries at the front of the inbox that are with the runner. The inbox's lock guards it.
	taken int
	// clock and looked belong to Next, and serve rules with timers.
	clock  pipeline.IdleClock
	looked time.Time
}

// launch starts a runner, which takes over the sinks, and attaches the job. The caller keeps the rules open meanwhile.
func (j *Job) launch(sinks []*openSink) error {
	f := j.flow
	if err := j.restoreWindows(); err != nil {
		return errors.Join(err, closeSinks(sinks))
	}
	r := &run{job: j, revision: j.revision, sinks: sinks, domain: j.domain, wake: sleep.NewSignal(), ended: make(chan struct{}), closed: make(chan struct{})}
	j.saving.Lock()
	r.clock.Idle = j.idle.acknowledged
	j.saving.Unlock()
	config := pipeline.Config{
		Rules: func() *host.Ruleset { return r.revision.Rules }, Candidate: j.candidate,
		Budget: f.options.Windows, Memory: f.batches, Journal: true, Executor: f.options.Executor,
	}
	for _, sink := range sinks {
		config.Sinks = append(config.Sinks, sink)
	}
	j.watcher.Watch(&config, r.revision.Number)
	runner := pipeline.NewRunner(config)
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(f.ctx)
	r.revision.Rules.Retain()
	j.change(func() {
		j.run = r
		j.attach()
	})
	j.log.Info("started", "revision", r.revision.Number)
	go func() {
		defer close(r.closed)
		defer r.cancel()
		r.err = guard.Call(func() error { return runner.Run(ctx, r) })
		close(r.ended)
		if err := errors.Join(closeSinks(sinks), guard.Call(runner.Close), r.revision.Rules.Close()); err != nil {
			j.log.Warn("cannot close", "error", err)
		}
	}()
	return nil
}

// candidate is Config.Candidate.
func (j *Job) candidate() *host.Ruleset {
	if shadow := j.look().Shadow; shadow != nil {
		return shadow.Rules
	}
	return nil
}

func (r *run) Next(ctx context.Context) (*pipeline.Work, error) {
	box := &r.job.inbox
	for ctx.Err() == nil {
		ending := r.ending.Load()
		q := box.next(r)
		switch held := q != nil && r.obstacle() != nil; {
		case ending && (q == nil || held || !r.emptying.Load()):
			return nil, io.EOF
		case held:
			sleep.Within(roomPause, r.wake)
			continue
		case q != nil:
			if work := q.lend(); work != nil {
				box.take(r)
				work.Domain = r.domain
				r.clock.Restart()
				return work, nil
			}
		}
		box.filled.add(r.wake)
		if r.hasTimers() {
			if work := r.passage(); work != nil {
				return work, nil
			}
			sleep.Within(pipeline.IdlePace/2, r.wake)
			continue
		}
		r.wake.Wait(ctx)
	}
	return nil, ctx.Err()
}

func (r *run) Ack(work *pipeline.Work) error {
	j := r.job
	j.saving.Lock()
	defer j.saving.Unlock()
	if now := j.look(); now.stale != nil {
		return now.stale
	} else if now.run != r {
		return errGivenUp
	}
	if work.Passage != nil {
		j.ackPassage(work)
		return nil
	}
	j.idle.acknowledged = 0
	q := j.inbox.pop(r)
	// A memory topic forgets what it hears of, so the windows must have it safe first.
	saveFirst := q.delivery.feed.inMemory && r.revision.hasWindows()
	q.owner.locked(func(*membership) {
		q.finish()
		if !saveFirst {
			q.delivery.settle(false)
		}
	})
	j.save(work.Effect, saveFirst, func(err error) {
		if !saveFirst {
			return
		}
		q.owner.locked(func(m *membership) {
			if err == nil {
				q.delivery.settle(false)
				return
			}
			// The job is about to fail. It leaves first, so that the source keeps the delivery if no other job reads it.
			m.pause()
			q.delivery.settleUnfinished()
		})
	})
	return nil
}

// obstacle says why the run may decide nothing for now, if so.
func (r *run) obstacle() error {
	if !r.revision.hasWindows() {
		return nil
	}
	return r.job.flow.options.Room()
}

// warnings says what the run waits for.
func (r *run) warnings() (warnings []string) {
	if err := r.obstacle(); err != nil {
		warnings = append(warnings, fmt.Sprintf("the job waits, since %v", err))
	}
	for _, o := range r.sinks {
		if err := o.obstacle(); err != nil {
			warnings = append(warnings, fmt.Sprintf("sink %s and the job wait, since %v", o.Name, err))
		} else if waited := o.waited(); waited >= r.job.flow.timing.stall {
			warnings = append(warnings, fmt.Sprintf("sink %s has confirmed no write for %v, and the job waits for it", o.Name, waited.Round(time.Second)))
		}
	}
	return warnings
}

func (j *Job) logStalls() {
	for _, o := range j.run.sinks {
		if waited := o.waited(); waited >= j.flow.timing.stall && time.Since(o.stallLogged) >= stallLogInterval {
			o.stallLogged = time.Now()
			j.log.Warn("a sink is not confirming its writes", "sink", o.Name, "waited", waited.Round(time.Second))
		}
	}
}

// drain is endRunner for a job that goes on, or stops, whatever becomes of its runner.
func (j *Job) drain() {
	if err := j.endRunner(j.flow.timing.drain); err != nil && j.flow.ctx.Err() == nil {
		j.log.Warn("some work was not finished, so the job goes on from its checkpoint", "error", err)
	}
}

// endRunner ends the runner, if there is one, once it has finished its deliveries. If it fails
// or is too slow, the windows are dropped, and its deliveries are left for the next.
func (j *Job) endRunner(patience time.Duration) error {
	r := j.run
	if r == nil {
		return nil
	}
	r.ending.Store(true)
	r.wake.Send()
	err := errGivenUp
	if isClosed(r.ended) || sleep.Within(patience, r.ended) {
		err = r.err
	} else {
		r.cancel()
	}
	sleep.Within(j.flow.timing.drain, r.closed)

	j.saving.Lock() // An Ack that is under way is saved before the windows are read back.
	j.change(func() { j.run = nil })
	j.saving.Unlock()
	if err != nil {
		j.dropWindows()
		go func() {
			<-r.ended // Until then it may add to them.
			r.domain.State.Clear()
		}()
	}
	return err
}

// dropWindows gives the windows' memory back to the budget.
func (j *Job) dropWindows() {
	if domain := j.domain; domain != nil {
		j.change(func() { j.domain = nil })
		domain.Revoke()
		domain.State.Clear()
	}
}

// restoreWindows rebuilds the windows from the checkpoint, unless the job has them.
func (j *Job) restoreWindows() (err error) {
	if j.domain != nil {
		return nil
	}
	j.saving.Lock()
	saved := j.journal > 0
	j.saving.Unlock()
	state := host.NewState(j.flow.options.Windows)
	if saved {
		if state, _, err = j.restore(streamsKey(j.name)); err != nil {
			return err
		}
	}
	j.change(func() { j.domain = &pipeline.Domain{Name: j.name, State: state} })
	return nil
}
