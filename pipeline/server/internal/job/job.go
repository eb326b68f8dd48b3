package job

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

// Revision is a job's definition, built. It never changes.
type Revision struct {
	Number  int
	Streams []string
	Rules   *host.Ruleset
	Sinks   []Sink
	// BufferBytes is above zero.
	BufferBytes int64
	Drop        bool
}

func (r *Revision) hasWindows() bool { return r != nil && len(r.Rules.Windows()) > 0 }

// Goal is what a job is to be. Its owner keeps the rules of its revisions open until it has set another.
type Goal struct {
	// Run is the expected status. Hold keeps a job from starting, while an update is being built.
	Run, Hold bool
	// Active is the revision in force. It is nil while that is being loaded, or if Fault says why it cannot be used.
	// A running job swaps to it if it is another than before, and fails if it cannot.
	Active *Revision
	Fault  error
	// Rebuild is called, ever less often, while a job that is to run has a Fault.
	Rebuild func()
	// Next, if set, is tried before the job starts, or while it runs.
	Next *Update
	// Shadow, if set, has rules that are evaluated beside those in force.
	Shadow *Revision
}

// Update is a revision that comes into force only if it can start. Its functions are called by the job's goroutine.
type Update struct {
	Revision *Revision
	// Try opens and closes the sinks and streams that the revision adds. It fails if there is no Revision.
	Try func(context.Context) error
	// Settle hears the outcome before the revision decides anything, and sets the goal that follows from it.
	Settle func(error)
}

// request is something that a job is asked to do once.
type request int

const (
	noRequest request = iota
	// retryNow ends the pause after a failure.
	retryNow
	// restartNow does that too, and replaces a runner.
	restartNow
)

// orders are what others tell a job's goroutine.
type orders struct {
	Goal
	request request
	// gone says why the job is to end for good.
	gone error
	// stale says why the positions in memory may not be the checkpoint's. Nothing is saved while it is set.
	stale error
}

// runs reports whether the job is to run, and has a revision to do it with.
func (o *orders) runs() bool { return o.Run && o.Active != nil && o.gone == nil }

// view is all that is known of a job outside its goroutine.
type view struct {
	orders
	// opening ends, and is replaced, when the job is no longer to run. That interrupts the opening of sinks and streams.
	opening   context.Context
	interrupt context.CancelFunc
	// attached says that the memberships are taking deliveries.
	attached bool

	// Only the goroutine changes these, so it reads them without the lock.
	state       state
	revision    *Revision
	memberships []*membership // replaced, never changed
	run         *run
	domain      *pipeline.Domain

	since, faultSince, lastErrorAt, retryAt time.Time
	lastError                               string
	restarts                                int64
}

// Job is a job in the flow, whether it runs or not. One goroutine takes it through the
// states of machine.go. Others only give it orders, and never wait for it but to delete it.
type Job struct {
	flow    *Flow
	name    string
	watcher *watch.Job
	log     *slog.Logger
	inbox   inbox
	inline  inline
	// wake tells the goroutine of new orders. It closes exited once it has set exitErr.
	wake    sleep.Signal
	exited  chan struct{}
	exitErr error
	// wanted is whether senders are to wait for the job, which a shutdown does not change. saveDue says that a save is on its way.
	wanted, saveDue atomic.Bool

	// These are the goroutine's own. started is when it last began to open sinks.
	backOff, rebuild sleep.Backoff
	started          time.Time
	// added are its early memberships, during a swap.
	added []*membership

	// saving keeps the job's saves in order. It guards the length of the saved journal, the idle time, and whether the last save is made.
	saving  sync.Mutex
	journal int64
	idle    idleTime
	sealed  bool

	// mu guards the view.
	mu sync.Mutex
	view
}

// AddJob adds a job with no goal yet, which holds its saved positions in some streams.
// The job reports to the watcher, and logs to its logger.
func (f *Flow) AddJob(name string, streams []string, watcher *watch.Job) *Job {
	saved, _, err := f.load(streamsKey(name))
	j := &Job{
		flow: f, name: name, watcher: watcher, log: watcher.Logger(), inline: inline{turn: make(chan struct{}, 1)},
		wake: sleep.NewSignal(), exited: make(chan struct{}), backOff: f.timing.backOff, rebuild: f.timing.rebuild, journal: saved.Journal,
		idle: idleTime{saved.Idle, saved.Idle},
		view: view{orders: orders{stale: err}, state: idle, since: time.Now()},
	}
	j.opening, j.interrupt = context.WithCancel(f.ctx)
	j.change(func() {
		for _, stream := range streams {
			j.memberships = append(j.memberships, j.newMembership(stream, saved.Streams[stream]))
		}
	})
	sendDemands(j.memberships)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.jobs[j] = true
	go j.live()
	return j
}

// look returns the view as it is now.
func (j *Job) look() view {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.view
}

// change changes the view.
func (j *Job) change(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
}

// order changes the job's orders, does what must not wait for its goroutine, and wakes that.
func (j *Job) order(edit func(*orders)) {
	var outdated *decider
	j.change(func() {
		was := j.orders
		edit(&j.orders)
		if was.Run != j.Run || was.runs() != j.runs() || was.request < j.request {
			j.since = time.Now()
		}
		switch {
		case j.runs() && !was.runs():
			j.request = max(j.request, retryNow)
			// It attaches before its sinks are open, so that it misses nothing that follows this call.
			// One that is still attached may be emptying its inbox, which must not fill again.
			if !j.attached {
				j.attach()
			}
		case was.runs() && !j.runs() || j.gone != nil:
			j.interrupt()
			j.opening, j.interrupt = context.WithCancel(j.flow.ctx)
		}
		if was.Active != j.Active || !j.runs() {
			outdated, j.inline.decider = j.inline.decider, nil
		}
	})
	j.releaseDecider(outdated)
	j.wake.Send()
}

// SetGoal returns at once, and the job then works toward the goal. Calls must not overlap.
func (j *Job) SetGoal(goal Goal) {
	was := j.look()
	newFault := goal.Fault != nil && (was.Fault == nil || was.Fault.Error() != goal.Fault.Error())
	if newFault {
		j.log.Error("the job cannot run", "error", goal.Fault)
		j.change(func() { j.faultSince = time.Now() })
	}
	if goal.Shadow == nil {
		j.watcher.Shadow(0)
	} else if was.Shadow == nil || was.Shadow.Rules != goal.Shadow.Rules {
		j.watcher.Shadow(goal.Shadow.Number)
	}
	j.order(func(o *orders) { o.Goal = goal })
	j.setWanted(goal.Run && goal.Active != nil)
}

func (j *Job) setWanted(wanted bool) {
	if j.wanted.Swap(wanted) != wanted {
		sendDemands(j.look().memberships)
	}
}

// Retry has a job that has failed, or whose readers have, try again at once. With
// restart a job that is running stops and starts too, without a gap.
func (j *Job) Retry(restart bool) {
	j.order(func(o *orders) {
		if restart {
			o.request = restartNow
		} else if j.state == failed {
			o.request = max(o.request, retryNow)
		}
	})
	each(j.look().memberships, (*membership).retry)
}

// attach has the memberships take deliveries, if the job is to run. The caller holds mu.
func (j *Job) attach() {
	if !j.runs() || j.stale != nil {
		return
	}
	j.attached = true
	each(j.memberships, func(m *membership) {
		if j.revision == nil {
			m.follow(j.Active)
		}
		m.attach()
	})
}

// detach takes a job that has no runner off its streams. The caller holds mu.
func (j *Job) detach() {
	if !j.attached {
		return
	}
	j.attached = false
	each(j.memberships, func(m *membership) {
		m.detach()
		// At a shutdown no job goes on, so none misses anything.
		if p := m.progress; !j.flow.closing.Load() && p.Left.IsZero() && p.Position != nil {
			p.Left = time.Now()
		}
	})
	j.saveSoon()
}

// Delete stops the job, waits for that, and forgets its positions and windows. If it fails it can be called again.
func (j *Job) Delete() error {
	f := j.flow
	j.order(func(o *orders) { o.gone = apierror.Errorf(apierror.NotFound, "job %s was deleted", j.name) })
	j.setWanted(false)
	<-j.exited
	each(j.memberships, (*membership).leave)
	sendDemands(j.memberships)
	f.mu.Lock()
	delete(f.jobs, j)
	f.mu.Unlock()
	return errors.Join(f.options.Checkpoints.Delete(streamsKey(j.name)), f.options.Checkpoints.Delete(inlineKey(j.name)))
}
