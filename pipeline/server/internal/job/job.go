package job

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

// Job is a job's place in the flow, whether it runs or not.
type Job struct {
	flow    *Flow
	name    string
	watcher *watch.Job
	wake    signal
	shadow  atomic.Pointer[Revision]
	inline  inline
	// saving keeps the job's saves in the order of their marks.
	saving sync.Mutex

	// Callers say what they want in these, and the supervisor brings it about.
	expected, restart bool
	updates           []update
	// gone says why the job has ended for good.
	gone error
	// supervisor is set while there is one, and closed by it. interrupt ends its wait for an opening.
	supervisor chan struct{}
	interrupt  context.CancelFunc

	// Only the supervisor changes these, so it reads them without f.mu.
	revision *Revision
	inputs   []*input
	run      *run
	domain   *pipeline.Domain
	backOff  time.Duration

	holds              map[*Revision]int
	inbox              inbox
	attached, swapping bool
	// announcing is open while the outcome of an update is being told.
	announcing chan struct{}

	// journal is the length of the saved one. dirty says that a save is on its way.
	journal int64
	dirty   bool
	// stale is why the mark here may not be the checkpoint's. Nothing is saved while it is set, or once it is sealed.
	stale  error
	sealed bool

	failed                      bool
	since, lastErrorAt, retryAt time.Time
	lastError                   string
	restarts                    int64
}

type update struct {
	revision *Revision
	done     func(error)
	// live says that the job was to run when the update came.
	live bool
}

// AddJob adds a stopped job with its first revision, and any saved position and state.
// The job reports to the watcher, and logs to its logger.
func (f *Flow) AddJob(name string, revision *Revision, watcher *watch.Job) *Job {
	saved, _, err := f.load(streamsKey(name))
	j := &Job{
		flow: f, name: name, watcher: watcher, wake: newSignal(), holds: map[*Revision]int{},
		inline: inline{turn: make(chan struct{}, 1)}, journal: saved.Journal, stale: err, since: time.Now(),
	}
	f.mu.Lock()
	if f.closing() {
		j.gone = errClosed
		j.hold(revision)
		j.revision = revision
		f.mu.Unlock()
		j.release(revision)
		return j
	}
	f.jobs[j], j.revision = true, j.hold(revision)
	for _, stream := range revision.Streams {
		if j.input(stream) == nil {
			in := j.newInput(stream, saved.Places[stream], &j.inbox)
			in.follow(revision)
			j.inputs = append(j.inputs, in)
		}
	}
	j.unlockAndTell()
	return j
}

func (j *Job) input(stream string) *input {
	if i := slices.IndexFunc(j.inputs, func(in *input) bool { return in.stream.name == stream }); i >= 0 {
		return j.inputs[i]
	}
	return nil
}

// unlockAndTell gives up f.mu, and brings the demands on the streams of the job and of others up to date.
func (j *Job) unlockAndTell(others ...*input) {
	var streams []*stream
	for _, in := range slices.Concat(j.inputs, others) {
		streams = append(streams, in.stream)
	}
	begun := isClosed(j.flow.begun)
	j.flow.mu.Unlock()
	if begun {
		tell(streams...)
	}
}

// Update returns at once. A job that is to run opens the revision's sinks and
// streams, and only then swaps; if that fails it goes on as it was. Any other job,
// and one that has failed, just takes the revision. done is called once with the
// outcome, and a swap decides no record before it has returned. Updates take effect in order.
func (j *Job) Update(revision *Revision, done func(error)) {
	j.flow.mu.Lock()
	defer j.flow.mu.Unlock()
	j.updates = append(j.updates, update{j.hold(revision), done, j.expected})
	j.rouse()
}

// Shadow evaluates a revision's rules beside those in force. Nil ends that.
func (j *Job) Shadow(revision *Revision) {
	j.flow.mu.Lock()
	old, number := j.hold(revision), 0
	if j.gone == nil {
		old = j.shadow.Swap(revision)
	}
	j.flow.mu.Unlock()
	if revision != nil {
		number = revision.Number
	}
	j.watcher.Shadow(number)
	j.release(old)
}

// Start returns at once. The job then runs, and starts again with back-off whenever it fails.
func (j *Job) Start() { j.start(false) }

// Restart stops and starts, without a gap or back-off.
func (j *Job) Restart() { j.start(true) }

func (j *Job) start(anew bool) {
	j.flow.mu.Lock()
	if j.gone == nil {
		if !j.expected || j.failed || anew {
			j.since = time.Now()
		}
		j.expected, j.failed, j.restart = true, false, j.restart || anew && j.run != nil
		// It attaches before its sinks are open, so that it misses nothing that follows this call.
		if !j.attached && j.stale == nil {
			j.attach()
		}
		j.retryFeeds()
		j.rouse()
	}
	j.unlockAndTell()
}

func (j *Job) attach() {
	j.attached = true
	for _, in := range j.inputs {
		in.attach()
	}
}

func (j *Job) retryFeeds() {
	for _, in := range j.inputs {
		if in.feed != nil && in.feed.err != nil {
			in.feed.retry.send()
		}
	}
}

// Stop returns at once. The job finishes the work that it holds, and detaches.
func (j *Job) Stop() {
	j.flow.mu.Lock()
	if j.expected && j.gone == nil {
		j.expected, j.failed, j.since = false, false, time.Now()
		j.rouse()
	}
	j.unlockAndTell()
}

func (j *Job) wanted() bool { return j.expected && j.ending() == nil }

// ending says why the job will not run again, if it will not.
func (j *Job) ending() error {
	if j.gone == nil && j.flow.ctx.Err() != nil {
		return errClosed
	}
	return j.gone
}

// rouse has the supervisor look at what is wanted.
func (j *Job) rouse() {
	if j.interrupt != nil && !j.wanted() {
		j.interrupt()
	}
	j.wake.send()
	if j.supervisor == nil {
		j.supervisor = make(chan struct{})
		go j.supervise()
	}
}

// end stops the job for good, saves its mark, and lets go of its revisions.
func (j *Job) end(why error) error {
	f := j.flow
	f.mu.Lock()
	first := j.gone == nil
	if first {
		j.gone = why
	}
	j.rouse()
	supervisor := j.supervisor
	f.mu.Unlock()
	<-supervisor
	if !first {
		return nil
	}
	saved := make(chan error, 1)
	err := guard.Call(func() error { j.saveCheckpoint(func(err error) { saved <- err }); return <-saved })
	j.saving.Lock()
	f.mu.Lock()
	j.sealed = true
	revision, shadow := j.revision, j.shadow.Swap(nil)
	f.mu.Unlock()
	j.saving.Unlock()
	j.release(revision, shadow)
	return err
}

// Delete stops the job, waits for that, and forgets its position and state. If it fails it can be called again.
func (j *Job) Delete() error {
	f := j.flow
	j.Stop()
	_ = j.end(apierror.Errorf(apierror.NotFound, "job %s was deleted", j.name)) // Its mark is not needed.
	f.mu.Lock()
	if !f.jobs[j] {
		f.mu.Unlock()
		return nil
	}
	for _, in := range j.inputs {
		in.leave()
	}
	j.unlockAndTell()
	if err := errors.Join(f.options.Checkpoints.Delete(streamsKey(j.name)), f.options.Checkpoints.Delete(inlineKey(j.name))); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.jobs, j)
	return nil
}

// Status fills in all but LatestRevision and UpdateError. A job is running once its
// sinks and readers are open, and has failed while a reader has, too.
func (j *Job) Status() spec.JobStatus {
	j.flow.mu.Lock()
	status := spec.JobStatus{
		Expected: spec.Stopped, Runtime: spec.Stopped, Since: j.since, Revision: j.revision.Number,
		LastError: j.lastError, LastErrorAt: j.lastErrorAt, Restarts: j.restarts,
	}
	switch {
	case j.expected:
		status.Expected = spec.Running
		j.describe(&status)
	case j.attached || j.run != nil || j.interrupt != nil:
		status.Runtime = spec.Stopping
	}
	for _, in := range j.inputs {
		status.Inputs = append(status.Inputs, in.status())
	}
	var warnings []string
	if j.run != nil {
		warnings = j.run.warnings()
	}
	j.flow.mu.Unlock()
	_ = j.Inspect(func(rules *host.Ruleset, state *host.State) error { // A job that is gone has no windows.
		if state != nil {
			for _, w := range state.Status(rules) {
				status.Windows = append(status.Windows, spec.WindowStatus{
					Rule: w.Rule, Function: w.Function, Entity: w.Entity, Seconds: int64(w.Duration / time.Second),
					Entities: w.Entities, Bytes: w.Bytes, WarmingSeconds: int64(w.Warming / time.Second),
				})
			}
		}
		return nil
	})
	j.watcher.Fill(&status)
	status.Warnings = append(warnings, status.Warnings...)
	return status
}

// describe gives the runtime status of a job that is expected to run.
func (j *Job) describe(status *spec.JobStatus) {
	if j.failed {
		status.Runtime, status.RetryAt = spec.Failed, j.retryAt
		return
	}
	status.Runtime = spec.Running
	if !j.attached || j.domain == nil || j.restart || j.run == nil && !j.swapping {
		status.Runtime = spec.Starting
	}
	for _, in := range j.inputs {
		if err := in.fault(); err != nil {
			status.Runtime, status.LastError = spec.Failed, err.Error()
			if in.feed != nil {
				status.LastErrorAt, status.RetryAt = in.feed.failedAt, in.feed.retryAt
			}
			return
		}
		if in.feed == nil || !in.feed.open {
			status.Runtime = spec.Starting
		}
	}
}

// Inspect calls f with the rules in force and the state of the streams' windows,
// which may be nil. Both stay valid until f returns, and f changes neither.
func (j *Job) Inspect(f func(*host.Ruleset, *host.State) error) error {
	j.flow.mu.Lock()
	if err := j.gone; err != nil {
		j.flow.mu.Unlock()
		return err
	}
	revision := j.hold(j.revision)
	var state *host.State
	if j.domain != nil {
		state = j.domain.State
	}
	j.flow.mu.Unlock()
	defer j.release(revision)
	return guard.Call(func() error { return f(revision.Rules, state) })
}
