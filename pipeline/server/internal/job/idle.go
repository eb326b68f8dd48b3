package job

import (
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// idleTime is how long a job's streams have had nothing to read, as of its last acknowledged work
// and as of its checkpoint. It outlasts a runner, so that no update or restart sets a timer back.
type idleTime struct{ acknowledged, saved time.Duration }

// hasTimers reports whether the revision in force or its shadow needs time to pass.
func (r *run) hasTimers() bool {
	shadow := r.job.candidate()
	return r.revision.Rules.HasTimers() || shadow != nil && shadow.HasTimers()
}

// passage returns work that lets time pass, if that is due and the job has had all that its streams hold.
func (r *run) passage() *pipeline.Work {
	if time.Since(r.looked) < pipeline.IdlePace/2 || r.obstacle() != nil {
		return nil
	}
	r.looked = time.Now()
	at := r.job.caughtUp(map[*Job]time.Time{})
	// What was read by that moment may have reached the inbox only now.
	if r.job.inbox.next(r) != nil {
		return nil
	}
	passage, ok := r.clock.CaughtUp(at)
	if !ok {
		return nil
	}
	return pipeline.NewPassage(r.domain, "timers", passage)
}

// ackPassage saves the firings, once the sinks have their timers. The caller holds j.saving.
func (j *Job) ackPassage(work *pipeline.Work) {
	j.idle.acknowledged = work.Passage.Idle
	if effect := work.Effect; len(effect.Journal) > 0 || effect.Whole || pipeline.IdleNeedsSaving(j.idle.acknowledged, j.idle.saved) {
		j.save(effect, effect.Timers > 0, func(error) {})
	}
}

// caughtUp returns a moment by which all that the job's streams then held had reached its inbox, or
// the zero time. finished has the answers of [Job.finished] so far.
func (j *Job) caughtUp(finished map[*Job]time.Time) time.Time {
	at := time.Now()
	for _, m := range j.look().memberships {
		at = earlier(at, m.caughtUp(finished))
	}
	return at
}

// finished is caughtUp for a job that sends to a memory topic. Its backlog and its outages are its subscribers' too.
func (j *Job) finished(known map[*Job]time.Time) time.Time {
	if at, ok := known[j]; ok {
		return at
	}
	known[j] = time.Now() // A circle of jobs ends here.
	at := j.caughtUp(known)
	j.inbox.edit(func(queue []*queued) []*queued {
		if len(queue) > 0 {
			at = earlier(at, queue[0].delivery.read)
		}
		return queue
	})
	known[j] = at
	return at
}

func (m *membership) caughtUp(finished map[*Job]time.Time) time.Time {
	var f *feed
	var reader connect.Reader
	m.locked(func(m *membership) {
		if m.feed != nil && m.feed.open {
			f, reader = m.feed, m.feed.reader
		}
	})
	if f == nil {
		return time.Time{}
	}
	at, ends := time.Now(), connect.Position(nil)
	if follower, ok := reader.(connect.Follower); ok {
		at = follower.CaughtUp()
	} else if measured, ok := f.source.(connect.Measured); ok {
		ends = measured.Ends(m.job.name)
	}
	if logged, ok := f.source.(connect.LoggedInput); ok && logged.Fault(m.job.name) != nil {
		return time.Time{}
	}
	if f.inMemory {
		at = earlier(at, f.sendersFinished(finished))
	}
	m.locked(func(m *membership) {
		if f.delivering != nil {
			at = earlier(at, f.delivering.read)
		}
		for partition, end := range ends {
			if m.next[partition] < end {
				at = time.Time{}
			}
		}
	})
	return at
}

func (f *feed) sendersFinished(finished map[*Job]time.Time) time.Time {
	at := time.Now()
	_, jobs := f.flow.all()
	for _, j := range jobs {
		// The sinks of a job that is still loading are not known.
		now := j.look()
		sends := now.Active == nil && now.Fault == nil
		for _, revision := range []*Revision{now.Active, now.revision} {
			sends = sends || revision != nil && slices.ContainsFunc(revision.Sinks, func(s Sink) bool { return fanout.Reaches(s.Output, f.source) })
		}
		if sends && now.Run {
			at = earlier(at, j.finished(finished))
		}
	}
	return at
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
