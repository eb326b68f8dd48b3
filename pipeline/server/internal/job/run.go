package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

const (
	// roomPause is how often a job that waits for the disk quota asks again.
	roomPause = 250 * time.Millisecond
)

var errGivenUp = errors.New("the sinks did not confirm in time")

// run is one runner's time in a job. It is the runner's [pipeline.Source].
type run struct {
	job      *Job
	revision *Revision
	outlets  []*outlet
	domain   *pipeline.Domain
	started  time.Time
	cancel   context.CancelFunc
	// ended is closed when the runner has returned err, and closed when its sinks are closed too.
	ended, closed chan struct{}
	err           error

	// yielding ends it before the next queued delivery, and emptying after the last. Once it is
	// dismissed, the inbox is no longer its own. All three are guarded by f.mu.
	yielding, emptying, dismissed bool
}

// launch starts a runner, which takes over the sinks.
func (j *Job) launch(outlets []*outlet) {
	f := j.flow
	r := &run{job: j, revision: j.revision, outlets: outlets, domain: j.domain, started: time.Now(), ended: make(chan struct{}), closed: make(chan struct{})}
	config := pipeline.Config{
		Rules: func() *host.Ruleset { return r.revision.Rules }, Candidate: j.candidate,
		Budget: f.options.Windows, Memory: f.batches, Journal: true, Executor: f.options.Executor,
	}
	for _, o := range outlets {
		o.stall = &stall{patience: f.timing.stall, logger: j.watcher.Logger(), sink: o.Name}
		o.noteRefusals = func(out *pipeline.Output) { j.watcher.Refused(r.revision.Number, out) }
		config.Sinks = append(config.Sinks, o)
	}
	j.watcher.Watch(&config, r.revision.Number)
	runner := pipeline.NewRunner(config)
	ctx, cancel := context.WithCancel(f.ctx)
	r.cancel = cancel

	f.mu.Lock()
	// A runner that was given up may still wait on the old signal.
	j.run, j.inbox.filled = r, newSignal()
	j.hold(r.revision)
	f.mu.Unlock()
	go func() {
		r.err = guard.Call(func() error { return runner.Run(ctx, r) })
		for _, o := range outlets {
			o.stall.stop()
		}
		close(r.ended)
		if err := errors.Join(closeSinks(outlets), guard.Call(runner.Close)); err != nil {
			j.watcher.Logger().Warn("cannot close", "error", err)
		}
		cancel()
		j.release(r.revision)
		close(r.closed)
	}()
}

// candidate is Config.Candidate.
func (j *Job) candidate() *host.Ruleset {
	if shadow := j.shadow.Load(); shadow != nil {
		return shadow.Rules
	}
	return nil
}

func (r *run) Next(ctx context.Context) (*pipeline.Work, error) {
	f, box := r.job.flow, &r.job.inbox
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case r.yielding || r.dismissed || r.emptying && box.taken == len(box.loans):
			return nil, io.EOF
		case box.taken < len(box.loans) && r.obstacle() != nil:
			if r.emptying {
				return nil, io.EOF
			}
			pause, cancel := context.WithTimeout(ctx, roomPause)
			f.await(pause, box.filled)
			cancel()
			continue
		case box.taken < len(box.loans) && box.loans[box.taken].startSaved():
			l := box.loans[box.taken]
			box.taken++
			delivery := l.flight.delivery
			reading := fanout.Reading{Epoch: l.epoch, Partition: l.partition}
			return &pipeline.Work{
				Chunk: l.chunk.Lend(reading), Format: fanout.Lent, Origin: delivery.Origin, Partition: delivery.Partition,
				Domain: r.domain, Position: delivery.Position,
			}, nil
		}
		f.await(ctx, box.filled)
	}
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
	for _, o := range r.outlets {
		if err := o.obstacle(); err != nil {
			warnings = append(warnings, fmt.Sprintf("sink %s and the job wait, since %v", o.Name, err))
		} else if waited, stalled := o.stall.waited(); stalled {
			warnings = append(warnings, fmt.Sprintf("sink %s has confirmed no write for %v, and the job waits for it", o.Name, waited))
		}
	}
	return warnings
}

// startSaved reports whether a crash would bring the job back to this queued delivery, and not
// to wherever a new job starts then. A place that was replaced is saved no more.
func (l *queuedDelivery) startSaved() bool { return l.place.durable != nil || l.place != l.in.place }

func (r *run) Ack(work *pipeline.Work) error {
	j := r.job
	j.saving.Lock()
	defer j.saving.Unlock()
	j.flow.mu.Lock()
	if err := j.stale; err != nil || r.dismissed {
		j.flow.mu.Unlock()
		if err == nil {
			return errGivenUp
		}
		return err
	}
	fl := j.inbox.finish().flight
	if fl.feed.replays || !r.revision.hasWindows() {
		fl.settle(false)
		j.saveAndUnlock(work.Effect, false, nil)
		return nil
	}
	// The source forgets what it hears of, so the windows must have it safe first.
	j.saveAndUnlock(work.Effect, true, func(err error) {
		if err != nil {
			// The job is about to fail. It leaves first, so that the source keeps the delivery if no other job reads it.
			for _, in := range j.inputs {
				in.pause()
			}
			fl.releaseUnfinished()
		} else {
			fl.settle(false)
		}
	})
	return nil
}

// halt ends the runner, once it has finished its own queued deliveries, or with empty all of them. If
// it fails or is too slow, the windows are dropped, and its queued deliveries are left for the next.
func (j *Job) halt(empty bool, patience time.Duration) error {
	f, r := j.flow, j.run
	f.mu.Lock()
	r.yielding, r.emptying = !empty, empty
	j.inbox.filled.send()
	f.mu.Unlock()
	err := errGivenUp
	if isClosed(r.ended) || within(patience, r.ended) {
		err = r.err
	} else {
		r.cancel()
	}
	within(f.timing.drain, r.closed)

	j.saving.Lock() // An Ack that is under way is saved before the state is read back.
	f.mu.Lock()
	r.dismissed, j.run, j.inbox.taken = true, nil, 0
	f.mu.Unlock()
	j.saving.Unlock()
	if err != nil {
		if domain := j.dropState(); !isClosed(r.ended) {
			go func() {
				<-r.ended
				domain.State.Clear()
			}()
		}
	}
	return err
}

// dropState gives the windows' memory back to the budget.
func (j *Job) dropState() *pipeline.Domain {
	j.flow.mu.Lock()
	domain := j.domain
	j.domain = nil
	j.flow.mu.Unlock()
	if domain != nil {
		domain.Revoke()
		domain.State.Clear()
	}
	return domain
}

// restoreState rebuilds the windows from the checkpoint, unless the job has them.
func (j *Job) restoreState() (err error) {
	f := j.flow
	f.mu.Lock()
	held, saved := j.domain != nil, j.journal > 0
	f.mu.Unlock()
	if held {
		return nil
	}
	state := host.NewState(f.options.Windows)
	if saved {
		if state, _, err = f.restore(streamsKey(j.name), j.watcher.Logger()); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	j.domain = &pipeline.Domain{Name: j.name, State: state}
	return nil
}
