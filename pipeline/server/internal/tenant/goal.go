package tenant

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/server/internal/job"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// This file derives a job's goal from its records, and records the outcomes that the
// job reports. The methods that do not take the entry's mu are called under it.

// fallback is the job as it was before a revision came into force while it was stopped.
type fallback struct {
	Revision int `json:"revision,omitempty"`
	Previous int `json:"previous,omitempty"`
}

// setGoal tells the job what its records, its streams and the terms now ask of it. It follows every change of those.
func (j *jobEntry) setGoal() {
	if j.record.Deleting {
		return
	}
	goal := job.Goal{Run: j.record.Expected == spec.Running, Rebuild: j.review}
	goal.Hold = goal.Run && j.record.Fallback.Revision != 0
	goal.Active, goal.Fault = j.build(j.active)
	j.fault, j.shadowFault = goal.Fault, nil
	if j.shadow != nil {
		goal.Shadow, j.shadowFault = j.build(j.shadow)
	}
	if j.shadowFault != nil {
		j.shadowFault = fmt.Errorf("shadow revision %d cannot run: %w", j.shadow.Number, j.shadowFault)
	}
	switch {
	case j.set.ctx.Err() != nil:
	case len(j.pending) > 0:
		goal.Next = j.update(j.active.Job, j.pending[0], j.settlePending)
	case goal.Hold:
		goal.Next = j.proof()
	}
	j.flow.SetGoal(goal)
	j.closeUnused()
}

// review sets the goal after a change outside the job, which may also let rules compile that did not.
func (j *jobEntry) review() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, v := range j.versions() {
		if v.fault != nil {
			j.compile(v)
		}
	}
	j.setGoal()
}

// load sets the job's first goal, and waits for the rules that it lacks.
func (j *jobEntry) load() {
	j.review()
	var compiles []chan struct{}
	j.mu.Lock()
	for _, v := range j.versions() {
		if v.compiling != nil && v.State != pending {
			compiles = append(compiles, v.compiling)
		}
	}
	j.mu.Unlock()
	for _, compiled := range compiles {
		sleep.Until(j.set.ctx, compiled)
	}
}

// build returns a version as the job runs it, which is the same one while nothing that it is made from
// has changed. It returns neither that nor an error while the version's first rules are being compiled.
func (j *jobEntry) build(v *version) (*job.Revision, error) {
	terms := j.set.terms.Load()
	next, madeFrom, err := j.set.streamSet.revisionOf(v.Job, v.Outline.Models, terms, j.set.streamSet.streams.get, j)
	switch {
	case err != nil:
		return nil, err
	case v.rules.fits(terms):
		v.fault = nil
	case v.fault == nil:
		j.compile(v)
	}
	if v.rules == nil || v.fault != nil {
		return nil, v.fault
	}
	if v.built == nil || v.built.Rules != v.rules.Ruleset || v.madeFrom != madeFrom {
		next.Number, next.Rules = v.Number, v.rules.Ruleset
		v.built, v.madeFrom = next, madeFrom
	}
	return v.built, nil
}

// compile loads a version's rules on another goroutine, unless that is under way, and then sets the goal.
func (j *jobEntry) compile(v *version) {
	if v.compiling != nil {
		return
	}
	set, compiled := j.set, make(chan struct{})
	v.compiling = compiled
	from := source{v.Job, set.fileSet.pinnedUploads(v.Files), j.watch.Logger(), set.pluginMemory}
	set.spawn(func() {
		defer close(compiled)
		defer from.files.release()
		if set.compiling.wait(set.ctx) != nil {
			return
		}
		rules, err := set.compileNow(from)
		set.compiling.leave()
		j.mu.Lock()
		defer j.mu.Unlock()
		if set.ctx.Err() != nil || j.record.Deleting || !slices.Contains(j.versions(), v) {
			rules.release()
			return
		}
		j.unload(v)
		v.rules, v.fault, v.compiling = rules, err, nil
		j.setGoal()
	})
}

// unload takes a version's rules, which stay open until the job has a goal without them.
func (j *jobEntry) unload(v *version) {
	j.unused, v.rules = append(j.unused, v.rules), nil
}

func (j *jobEntry) closeUnused() {
	for _, rules := range j.unused {
		rules.release()
	}
	j.unused = nil
}

// update has the job try what a version adds to a definition. It returns nil while the version's rules are being compiled.
func (j *jobEntry) update(before spec.Job, v *version, settle func(*version, error)) *job.Update {
	set, definition := j.set, v.Job
	revision, fault := j.build(v)
	if revision == nil && fault == nil {
		return nil
	}
	asNew, fallsBack := &draft{definition: definition, rules: v.rules}, v.replacesFailure != nil
	try := func(ctx context.Context) error {
		err := fault
		if err == nil && fallsBack {
			err = set.change(func() error { return set.check(asNew, j) })
		}
		if err != nil {
			return err
		}
		return set.streamSet.tryAdditions(ctx, before, definition, revision)
	}
	return &job.Update{Revision: revision, Try: try, Settle: func(err error) {
		if err != nil && fault == nil {
			err = fmt.Errorf("cannot start: %w", set.terms.Load().refuse("", err))
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		// An update that a shutdown cuts short is tried again at the next start.
		if !j.record.Deleting && (err == nil || set.ctx.Err() == nil) {
			settle(v, err)
		}
		j.setGoal()
	}}
}

// settlePending records the outcome of the first pending version.
func (j *jobEntry) settlePending(v *version, err error) {
	j.pending = j.pending[1:]
	old, record, log := j.active, j.record, j.watch.Logger()
	markFailed := func(v *version, why error) {
		v.State, v.Error = failed, human.Clip(why.Error(), maxErrorBytes)
		if v.Number == record.Latest {
			record.UpdateError = v.Error
		}
	}
	switch {
	case err != nil && v.replacesFailure != nil:
		log.Warn("the job cannot go back to an earlier revision", "revision", v.Number, "error", err)
		record.Fallback = fallback{}
	case err != nil:
		markFailed(v, err)
		log.Error("the revision failed, and the one before it stays in force", "revision", v.Number, "error", v.Error)
	case v.replacesFailure != nil:
		markFailed(old, v.replacesFailure)
		record.Previous, record.Fallback, v.replacesFailure = record.Fallback.Previous, fallback{}, nil
		log.Error("the revision failed, and the job goes back to the one before it", "revision", old.Number, "error", old.Error)
	default:
		old.State, record.Previous, record.Fallback = superseded, old.Number, j.fallbackAfter(v)
	}
	if err != nil {
		j.unload(v)
		j.saveOutcome(record, v)
		return
	}
	j.active, v.State = v, active
	changed := []*version{old, v}
	if s := j.shadow; s != nil && s.Number == v.Restores {
		s.State, changed = superseded, append(changed, s)
		j.setShadow(nil)
	}
	j.unload(old)
	j.saveOutcome(record, changed...)
	log.Info("the revision is in force", "revision", v.Number)
}

// fallbackAfter returns the job's fallback once a version has replaced the active one.
func (j *jobEntry) fallbackAfter(v *version) fallback {
	before, after, kept := j.active.Job, v.Job, j.record.Fallback
	switch {
	case !covers(after.Streams, before.Streams...):
		// A stream's position goes with it, so going back would lose or repeat events.
		return fallback{}
	case kept.Revision == 0 && j.record.Expected == spec.Stopped && (!covers(before.Streams, after.Streams...) || !covers(before.Sinks, after.Sinks...)):
		return fallback{j.active.Number, j.record.Previous}
	}
	return kept
}

// covers reports whether all has each of some.
func covers[T any](all []T, some ...T) bool {
	return !slices.ContainsFunc(some, func(one T) bool {
		return !slices.ContainsFunc(all, func(other T) bool { return same(one, other) })
	})
}

// proof tries again what the active revision adds to the job's fallback. If that fails, the fallback becomes pending.
func (j *jobEntry) proof() *job.Update {
	earlier, found := j.stored(j.record.Fallback.Revision)
	if !found {
		earlier = j.active.revisionRecord
	}
	return j.update(earlier.Job, j.active, func(_ *version, err error) {
		switch record := j.record; {
		case len(j.pending) > 0: // Those come first, and the proof is made again after them.
		case err != nil && found:
			j.pending = []*version{{revisionRecord: earlier, replacesFailure: err}}
		default:
			record.Fallback = fallback{}
			j.saveOutcome(record)
		}
	})
}

// saveOutcome records what has happened already. If the store fails, that is written
// with the job's next change, or else the next start tries the revision again.
func (j *jobEntry) saveOutcome(record jobRecord, changed ...*version) {
	for _, v := range changed {
		j.unsaved = append(j.unsaved, j.set.putRevision(v.revisionRecord))
	}
	if err := j.save(record); err != nil {
		j.record = record
		j.set.logger.Error("cannot store the outcome of an update", "job", j.name, "error", err)
	}
}

// setShadow replaces the shadow revision with another, or with none.
func (j *jobEntry) setShadow(v *version) {
	if j.shadow != nil {
		j.unload(j.shadow)
	}
	j.shadow = v
}
