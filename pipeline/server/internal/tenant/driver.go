package tenant

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/server/internal/job"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

// The back-off of a job that cannot be built.
const minBackOff, maxBackOff = 5 * time.Second, 10 * time.Minute

// The methods of this file that do not take the job's mu are called under it.

// syncDesiredState tells the flow whether the job is to run.
func (j *jobEntry) syncDesiredState() {
	j.held = j.held && len(j.pending) > 0
	run := j.record.Expected == spec.Running && j.fault.Load() == nil && !j.held && !j.unproven()
	if run == j.started || j.over() {
		return
	}
	j.started = run
	if run {
		j.flow.Start()
	} else {
		j.flow.Stop()
	}
}

func (j *jobEntry) over() bool { return j.record.Deleting || j.tenant.ctx.Err() != nil }

// fail stops a job that cannot be built or may not run, and tries it again later.
func (j *jobEntry) fail(err error) {
	now := time.Now()
	j.backOff = min(max(2*j.backOff, minBackOff), maxBackOff)
	next := &fault{err: err, since: now, retry: now.Add(j.backOff)}
	if last := j.fault.Load(); last != nil && last.err != nil && last.err.Error() == err.Error() {
		next.since = last.since
	} else {
		j.watch.Logger().Error("the job cannot run", "revision", j.active.Number, "error", err)
	}
	j.fault.Store(next)
	j.syncDesiredState()
	if j.retry != nil {
		j.retry.Stop()
	}
	j.retry = time.AfterFunc(j.backOff, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.fault.Load() != nil && j.record.Expected == spec.Running {
			j.wake()
		}
	})
}

// review stops the job at once if the terms or its streams forbid it, and has the driver take up any other change.
func (j *jobEntry) review() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.verify()
}

func (j *jobEntry) verify() {
	terms := j.tenant.terms.Load()
	w, err := j.wire(j.active, terms)
	if err != nil {
		j.fail(err)
	}
	if j.shadow != nil || err == nil && (j.fault.Load() != nil || w.recipe != j.active.recipe || !j.active.rules.fits(terms)) {
		j.wake()
	}
}

func (j *jobEntry) wire(v *version, terms *terms) (*wiring, error) {
	return j.tenant.wire(v.Job, v.Outline.Models, terms, j.tenant.stream, j)
}

// wake has the driver look at everything.
func (j *jobEntry) wake() {
	j.stale = true
	if !j.driving && !j.over() {
		j.driving = true
		j.tenant.spawn(j.drive)
	}
}

// loadFirst builds the revision in force on the caller's goroutine. The caller then calls proceed.
func (j *jobEntry) loadFirst() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stale = false
	if !j.over() {
		j.buildActive()
		j.buildShadow()
	}
}

// proceed leaves the job to a driver, who tries the pending revisions.
func (j *jobEntry) proceed() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.driving = false
	if j.stale || len(j.pending) > 0 || j.unproven() {
		j.wake()
	}
}

// drive holds mu except while it waits, so whatever it knew before a wait it checks again.
func (j *jobEntry) drive() {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer func() { j.driving = false }()
	for !j.over() {
		switch {
		case len(j.pending) > 0:
			j.tryPending(j.pending[0])
		case j.stale:
			j.stale = false
			j.buildActive()
			j.buildShadow()
		case j.unproven():
			j.prove()
		default:
			return
		}
	}
}

func (j *jobEntry) unlocked(wait func()) {
	j.mu.Unlock()
	defer j.mu.Lock()
	wait()
}

// errMoot says that a revision was no longer wanted by the time that it was built.
var errMoot = errors.New("the revision is no longer needed")

// build compiles a version's rules, unless those that it has will do, and wires its sinks.
// fresh says that they were compiled.
func (j *jobEntry) build(v *version) (w *wiring, fresh bool, err error) {
	t := j.tenant
	for {
		terms := t.terms.Load()
		w, err = j.wire(v, terms)
		if err != nil || v.rules.fits(terms) {
			return w, fresh, err
		}
		var rules *compiled
		from := source{v.Job, t.pinnedUploads(v.Files), j.watch.Logger(), t.pluginMemory}
		j.unlocked(func() {
			defer from.files.release()
			err = t.compiling.wait(t.ctx)
			if err == nil {
				defer t.compiling.leave()
				rules, err = t.compileNow(from)
			}
		})
		if j.over() || !slices.Contains(j.versions(), v) {
			rules.release()
			return nil, false, errMoot
		}
		if err != nil {
			return nil, false, err
		}
		v.unload()
		v.rules, fresh = rules, true
	}
}

func (v *version) revision(w *wiring) *job.Revision {
	return &job.Revision{
		Number: v.Number, Streams: v.Job.Streams, Rules: v.rules.Ruleset, Sinks: w.sinks,
		BufferBytes: w.bufferBytes, Drop: v.Job.Buffer.WhenFull == "drop", Release: v.rules.hold().release,
	}
}

// update hands the flow a version, and waits until settled has had the outcome.
// That is under mu, and before the version decides anything.
func (j *jobEntry) update(v *version, w *wiring, settled func(error)) {
	revision, done := v.revision(w), make(chan struct{})
	j.unlocked(func() {
		j.flow.Update(revision, func(err error) {
			defer close(done)
			j.mu.Lock()
			defer j.mu.Unlock()
			// An update that a shutdown cuts short is tried again at the next start.
			if !j.record.Deleting && (err == nil || !j.over()) {
				settled(err)
			}
		})
		select {
		case <-done:
		case <-j.tenant.ctx.Done():
		}
	})
}

// inForce notes that the flow has the active revision with a wiring, which the terms may have overtaken.
func (j *jobEntry) inForce(w *wiring) {
	j.active.recipe = w.recipe
	terms := j.tenant.terms.Load()
	now, err := j.wire(j.active, terms)
	if err != nil {
		j.fail(err)
		return
	}
	j.stale = j.stale || now.recipe != w.recipe || !j.active.rules.fits(terms)
	j.backOff = 0
	j.fault.Store(nil)
	j.syncDesiredState()
}

func (j *jobEntry) buildActive() {
	v := j.active
	w, fresh, err := j.build(v)
	switch {
	case errors.Is(err, errMoot):
	case err != nil:
		j.fail(err)
	case fresh || w.recipe != v.recipe || j.fault.Load() != nil:
		j.update(v, w, func(err error) {
			if err == nil {
				j.inForce(w)
				return
			}
			// The old connection must not be kept. A stopped job takes any revision, and then retries it.
			wasStarted := j.started
			j.fail(j.tenant.terms.Load().refuse("", err))
			j.stale = j.stale || wasStarted
		})
	}
}

func (j *jobEntry) tryPending(v *version) {
	w, _, err := j.build(v)
	if err == nil {
		err = j.tryIdle(j.active.Job, v, w)
	}
	if errors.Is(err, errMoot) {
		return
	}
	if err != nil {
		j.reject(v, err)
		return
	}
	j.update(v, w, func(err error) {
		if err != nil {
			j.reject(v, fmt.Errorf("cannot start: %w", j.tenant.terms.Load().refuse("", err)))
			return
		}
		record := j.record
		j.active.State, record.Previous, record.Fallback = superseded, j.active.Number, j.fallbackAfter(v)
		j.takeOver(v, w, record)
	})
}

// takeOver makes the first pending version the active one, whose new state the caller has set.
func (j *jobEntry) takeOver(v *version, w *wiring, record jobRecord) {
	old := j.active
	j.active, j.pending, v.State = v, j.pending[1:], active
	changes := []store.Change{j.tenant.putRevision(v.revisionRecord), j.tenant.putRevision(old.revisionRecord)}
	if j.shadow != nil && j.shadow.Number == v.Restores {
		changes = append(changes, j.tenant.putRevision(j.shadow.as(superseded)))
		j.setShadow(nil)
	}
	j.saveOutcome(record, changes...)
	old.unload()
	j.watch.Logger().Info("the revision is in force", "revision", v.Number)
	j.inForce(w)
}

func (j *jobEntry) reject(v *version, err error) {
	j.pending = j.pending[1:]
	v.State, v.Error = failed, human.Clip(err.Error(), maxErrorBytes)
	v.unload()
	record := j.record
	if v.Number == record.Latest {
		record.UpdateError = v.Error
	}
	j.saveOutcome(record, j.tenant.putRevision(v.revisionRecord))
	j.watch.Logger().Error("the revision failed, and the one before it stays in force", "revision", v.Number, "error", v.Error)
	j.syncDesiredState()
}

// saveOutcome records what has happened already. If the store fails, that is written
// with the job's next change, or else the next start tries the revision again.
func (j *jobEntry) saveOutcome(record jobRecord, changes ...store.Change) {
	j.unsaved = append(j.unsaved, changes...)
	if err := j.save(record); err != nil {
		j.record = record
		j.tenant.logger.Error("cannot store the outcome of an update", "job", j.name, "error", err)
	}
}

// setShadow replaces the shadow revision with another, or with none.
func (j *jobEntry) setShadow(v *version) {
	if j.shadow != nil {
		j.shadow.unload()
	}
	j.shadow, j.shadowError = v, ""
	if v == nil {
		j.endShadowing()
	} else {
		j.startShadowing()
	}
}

func (j *jobEntry) startShadowing() {
	if v := j.shadow; j.shadowing != v.rules {
		j.shadowing, j.shadowError = v.rules, ""
		j.flow.Shadow(v.revision(&wiring{bufferBytes: defaultBufferBytes}))
	}
}

func (j *jobEntry) endShadowing() {
	if j.shadowing != nil {
		j.shadowing = nil
		j.flow.Shadow(nil)
	}
}

func (j *jobEntry) buildShadow() {
	v := j.shadow
	if v == nil || j.over() {
		return
	}
	if _, _, err := j.build(v); err == nil {
		j.startShadowing()
	} else if !errors.Is(err, errMoot) {
		j.shadowError = fmt.Sprintf("shadow revision %d cannot run: %v", v.Number, err)
		j.endShadowing()
	}
}
