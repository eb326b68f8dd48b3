package job

import (
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Status fills in all but what the job's owner knows of its revisions.
func (j *Job) Status() spec.JobStatus {
	now := j.look()
	status := spec.JobStatus{
		Expected: spec.Stopped, Runtime: now.runtime(), Since: now.since,
		LastError: now.lastError, LastErrorAt: now.lastErrorAt, Restarts: now.restarts,
	}
	if now.Run {
		status.Expected = spec.Running
	}
	if now.Fault != nil {
		status.LastError, status.LastErrorAt = now.Fault.Error(), now.faultSince
	}
	if status.Runtime == spec.Failed {
		status.Since, status.RetryAt = status.LastErrorAt, now.retryAt
	}
	// A job is running only once its readers are open too, and has failed while one of them has.
	each(now.memberships, func(m *membership) {
		status.Inputs = append(status.Inputs, m.status())
		switch f := m.feed; {
		case status.Runtime != spec.Running && (status.Runtime != spec.Starting || now.run == nil):
		case f != nil && f.err != nil:
			status.Runtime, status.LastError, status.LastErrorAt, status.RetryAt = spec.Failed, f.err.Error(), f.failedAt, f.retryAt
		case f == nil || !f.open:
			status.Runtime = spec.Starting
		}
	})
	var openWaits int64
	_ = j.Inspect(func(rules *host.Ruleset, state *host.State) error { // A job that has no rules has no windows.
		if state != nil {
			openWaits = state.OpenWaits()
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
	status.Stats.OpenWaits, status.Counters.OpenWaits = openWaits, openWaits
	if now.run != nil {
		status.Warnings = append(now.run.warnings(), status.Warnings...)
	}
	return status
}

// runtime maps the state to a runtime status. Orders count at once, before the goroutine has followed them.
func (v *view) runtime() string {
	switch {
	case !v.Run && (v.attached || v.run != nil || v.state == starting):
		return spec.Stopping
	case !v.Run:
		return spec.Stopped
	case v.Fault != nil || v.state == failed && v.request == noRequest:
		return spec.Failed
	case v.Active != nil && v.request != restartNow && (v.state == running || v.state == swapping):
		return spec.Running
	}
	return spec.Starting
}

// unusable says why the job has no rules to decide with, if so.
func (v *view) unusable(name string) error {
	switch {
	case v.gone != nil:
		return v.gone
	case v.Fault != nil:
		return apierror.Errorf(apierror.Unavailable, "job %q cannot run: %v", name, v.Fault)
	case v.Active == nil:
		return apierror.Errorf(apierror.Unavailable, "job %q is still loading; try again shortly", name)
	}
	return nil
}

// Inspect calls f with the rules in force and the state of the streams' windows,
// which may be nil. Both stay valid until f returns, and f changes neither.
func (j *Job) Inspect(f func(*host.Ruleset, *host.State) error) (err error) {
	var rules *host.Ruleset
	var state *host.State
	j.change(func() {
		if err = j.unusable(j.name); err != nil {
			return
		}
		rules = j.Active.Rules
		rules.Retain()
		if j.domain != nil {
			state = j.domain.State
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = rules.Close() }() // It only frees memory.
	return guard.Call(func() error { return f(rules, state) })
}
