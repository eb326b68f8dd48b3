package tenant

import (
	"slices"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// fallback is the job as it was before a revision came into force while it was stopped.
// The job does not start until prove has settled which of the two is to run.
type fallback struct {
	Revision int `json:"revision,omitempty"`
	Previous int `json:"previous,omitempty"`
}

// The methods of this file are the driver's, and are called under mu.

// unproven says that the job is to start, with a revision that it may have to give up.
func (j *jobEntry) unproven() bool {
	return j.record.Fallback.Revision != 0 && j.record.Expected == spec.Running
}

// fallbackAfter returns the job's fallback once a version has replaced the active one.
func (j *jobEntry) fallbackAfter(v *version) fallback {
	before, after, kept := j.active.Job, v.Job, j.record.Fallback
	switch {
	case !covers(after.Streams, before.Streams):
		// A stream's position goes with it, so going back would lose or repeat events.
		return fallback{}
	case kept.Revision == 0 && j.record.Expected == spec.Stopped && (!covers(before.Streams, after.Streams) || !covers(before.Sinks, after.Sinks)):
		return fallback{j.active.Number, j.record.Previous}
	}
	return kept
}

// covers reports whether all has each of some.
func covers[T any](all, some []T) bool {
	return !slices.ContainsFunc(some, func(one T) bool {
		return !slices.ContainsFunc(all, func(other T) bool { return same(one, other) })
	})
}

// prove tries again what the active revision adds, and goes back to the earlier one if only that can start.
func (j *jobEntry) prove() {
	earlier := revisionRecord{Revision: spec.Revision{Number: j.record.Fallback.Revision, Job: j.active.Job}}
	found, err := j.tenant.revisionTable.List(j.tenant.server.store, earlier.key())
	if len(found) == 1 {
		why := j.tryActive(found[0].Job)
		if j.over() || len(j.pending) > 0 {
			return
		}
		if why != nil {
			err = j.fallBack(found[0], why)
		}
	}
	if j.over() {
		return
	}
	if err != nil {
		j.watch.Logger().Warn("the job cannot go back to an earlier revision", "revision", earlier.Number, "error", err)
	}
	if record := j.record; record.Fallback.Revision != 0 {
		record.Fallback = fallback{}
		j.saveOutcome(record)
	}
	j.syncDesiredState()
}

func (j *jobEntry) tryActive(before spec.Job) error {
	if fault := j.fault.Load(); fault != nil {
		return fault.err
	}
	w, err := j.wire(j.active, j.tenant.terms.Load())
	if err != nil {
		return err
	}
	return j.tryIdle(before, j.active, w)
}

// fallBack puts an earlier revision in force again, if it passes the checks of a new one.
func (j *jobEntry) fallBack(earlier revisionRecord, why error) error {
	t, v := j.tenant, &version{revisionRecord: earlier}
	// While it waits here, other jobs' checks allow for it.
	j.pending = append(j.pending, v)
	w, _, err := j.build(v)
	if err == nil {
		d := &draft{definition: v.Job, rules: v.rules.hold()}
		j.unlocked(func() {
			defer d.rules.release()
			err = t.change(func() error { return t.check(d, j) })
		})
	}
	if err == nil && !j.over() {
		err = j.tryIdle(j.active.Job, v, w)
	}
	if err == nil && !j.over() {
		j.update(v, w, func(refusal error) {
			if refusal != nil {
				return
			}
			old, record := j.active, j.record
			old.State, old.Error = failed, human.Clip(why.Error(), maxErrorBytes)
			record.Previous, record.Fallback = record.Fallback.Previous, (fallback{})
			if old.Number == record.Latest {
				record.UpdateError = old.Error
			}
			j.watch.Logger().Error("the revision failed, and the job goes back to the one before it", "revision", old.Number, "error", old.Error)
			j.takeOver(v, w, record)
		})
	}
	if j.active != v && !j.over() {
		j.pending = j.pending[1:]
		v.unload()
	}
	return err
}
