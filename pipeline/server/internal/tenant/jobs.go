package tenant

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/file"
	"github.com/sluice-rules/sluice/pipeline/server/internal/job"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

type jobRecord struct {
	Name     string `json:"name"`
	Expected string `json:"expected_status"`
	// Previous is the revision that was in force before the present one.
	Previous    int    `json:"previous,omitempty"`
	Latest      int    `json:"latest"`
	UpdateError string `json:"update_error,omitempty"`
	// Fallback is set while the revision in force has sinks or streams that the job has never started with.
	Fallback fallback `json:"fallback,omitzero"`
	// Deleting says that the job is gone, but that its position may not be yet.
	Deleting bool `json:"deleting,omitempty"`
}

// jobEntry is a job's records. It has no goroutine: after each change it sets the goal of the flow's job.
type jobEntry struct {
	tenant  *Tenant
	name    string
	flow    *job.Job
	watch   *watch.Job
	kept    *file.Kept
	account *account

	// mu guards the rest, and the versions.
	mu     sync.Mutex
	record jobRecord
	// unsaved holds the outcomes of updates that the store has yet to take.
	unsaved []store.Change
	// active is never nil. pending is in order.
	active, shadow *version
	pending        []*version
	// fault and shadowFault say why those two could not be built for the last goal.
	fault, shadowFault error
	// unused are rules that the last goal may have, and the next will not.
	unused []*compiled
	// undeleted says that a deletion has failed, and may be tried again.
	undeleted bool
}

// version is a revision that is active, pending or in shadow.
type version struct {
	revisionRecord
	// rules is nil until they are compiled. compiling is set while they are, and is closed after that.
	rules     *compiled
	compiling chan struct{}
	// fault is why they did not compile, which is not tried again by itself before retryAt.
	fault   error
	retryAt time.Time
	// built is what the job was last given, and madeFrom what the terms put into it.
	built    *job.Revision
	madeFrom string
	// replacesFailure is set for a job's fallback, and says why the active revision cannot start.
	replacesFailure error
}

func (j *jobEntry) versions() []*version {
	versions := append([]*version{j.active}, j.pending...)
	if j.shadow != nil {
		versions = append(versions, j.shadow)
	}
	return versions
}

// addJob gives a job its place in the flow, and takes over any rules that are compiled. The caller then calls load.
func (t *Tenant) addJob(record jobRecord, revisions []revisionRecord, rules map[int]*compiled) *jobEntry {
	j := &jobEntry{tenant: t, name: record.Name, record: record, account: &account{disk: &t.disk}}
	j.watch = watch.New(t.logger.With("job", j.name))
	env := t.env(nil, j.name)
	env.Dir, env.Disk, env.Logger = j.dir(), j.account, j.watch.Logger()
	j.kept = file.NewKept(env)
	for _, r := range revisions {
		switch v := (&version{revisionRecord: r, rules: rules[r.Number]}); r.State {
		case active:
			j.active = v
		case pending:
			j.pending = append(j.pending, v)
		case shadow:
			j.shadow = v
		}
	}
	j.flow = t.flow.AddJob(j.name, j.active.Job.Streams, j.watch)
	j.flow.SetGoal(job.Goal{Run: record.Expected == spec.Running})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs[j.name] = j
	return j
}

func (j *jobEntry) dir() string { return filepath.Join(j.tenant.dir, "jobs", j.name) }

func (t *Tenant) allJobs() []*jobEntry {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return byName(t.jobs)
}

func (t *Tenant) job(name string) (*jobEntry, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if j := t.jobs[name]; j != nil {
		return j, nil
	}
	return nil, notFound("job", name)
}

// Jobs lists the jobs.
func (t *Tenant) Jobs() []spec.JobInfo {
	jobs := t.allJobs()
	infos := make([]spec.JobInfo, len(jobs))
	for i, j := range jobs {
		infos[i] = j.info()
	}
	return infos
}

// Job finds a job.
func (t *Tenant) Job(name string) (spec.JobInfo, error) {
	j, err := t.job(name)
	if err != nil {
		return spec.JobInfo{}, err
	}
	return j.info(), nil
}

func (j *jobEntry) info() spec.JobInfo {
	j.mu.Lock()
	inForce, record, fault, shadowFault := j.active.Revision, j.record, j.fault, j.shadowFault
	j.mu.Unlock()
	s := j.flow.Status()
	s.Revision, s.LatestRevision, s.UpdateError = inForce.Number, record.Latest, record.UpdateError
	if fault == nil || fault.Error() != s.LastError { // A fault has had its secrets hidden.
		s.LastError = j.tenant.terms.Load().hidden.Text(s.LastError)
	}
	if shadowFault != nil {
		s.Warnings = append(s.Warnings, shadowFault.Error())
	}
	j.tenant.describeInputs(j.name, &s)
	return spec.JobInfo{Job: inForce.Job, Status: s}
}

// size counts the largest revision that is or may come to be in force, and the shadow.
func (j *jobEntry) size() size {
	j.mu.Lock()
	defer j.mu.Unlock()
	inForce, inShadow := j.sizes()
	return inForce.plus(inShadow)
}

func (j *jobEntry) sizes() (inForce, inShadow size) {
	for _, v := range j.versions() {
		if v == j.shadow {
			inShadow = v.Outline.size
		} else {
			inForce = size{max(inForce.Rules, v.Outline.Rules), max(inForce.LookupEntries, v.Outline.LookupEntries)}
		}
	}
	return inForce, inShadow
}

// StartJob sets the expected status. Like StopJob and RestartJob, it does not wait for it.
func (t *Tenant) StartJob(_ context.Context, name string) (spec.JobInfo, error) {
	return t.expect(name, spec.Running, false)
}

// StopJob stops a job.
func (t *Tenant) StopJob(_ context.Context, name string) (spec.JobInfo, error) {
	return t.expect(name, spec.Stopped, false)
}

// RestartJob restarts a job.
func (t *Tenant) RestartJob(_ context.Context, name string) (spec.JobInfo, error) {
	return t.expect(name, spec.Running, true)
}

func (t *Tenant) expect(name, status string, restart bool) (spec.JobInfo, error) {
	j, err := t.job(name)
	if err != nil {
		return spec.JobInfo{}, err
	}
	err = j.change(func() error {
		record := j.record
		if record.Expected == status {
			if restart {
				j.flow.Retry(true)
			}
			return nil
		}
		record.Expected = status
		return j.save(record)
	})
	if err == nil && status == spec.Running {
		j.review()
	}
	return j.info(), err
}

// change runs f under mu and sets the goal, unless the job or its tenant is gone.
func (j *jobEntry) change(f func() error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.tenant.ctx.Err() != nil:
		return j.tenant.gone()
	case j.record.Deleting:
		return apierror.Errorf(apierror.Conflict, "job %q is being deleted", j.name)
	}
	defer j.setGoal()
	return f()
}

// save stores the job's record with other changes, under mu.
func (j *jobEntry) save(record jobRecord, more ...store.Change) error {
	err := j.tenant.write(append(slices.Concat(j.unsaved, more), j.tenant.jobTable.Put(j.name, record))...)
	if err == nil {
		j.record, j.unsaved = record, nil
	}
	return err
}

// DeleteJob removes a job with its revisions, position and state.
func (t *Tenant) DeleteJob(name string) error {
	j, err := t.job(name)
	if err != nil {
		return err
	}
	if err := t.checkpoints.Damage(); err != nil {
		return err
	}
	j.mu.Lock()
	again := j.undeleted
	j.undeleted = false
	j.mu.Unlock()
	if again {
		return j.finishDeleting()
	}
	err = j.change(func() error {
		record := j.record
		record.Deleting = true
		return j.save(record)
	})
	if err != nil {
		return err
	}
	return j.finishDeleting()
}

// finishDeleting waits for the job without a lock. If it fails, the next start or deletion does it.
func (j *jobEntry) finishDeleting() (err error) {
	defer func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.undeleted = err != nil
	}()
	t := j.tenant
	if err := j.flow.Delete(); err != nil {
		return err
	}
	j.close()
	remove(j.dir(), t.logger)
	j.account.settle()
	return t.change(func() error {
		revisions, err := t.revisionTable.List(t.server.store, j.name+"/")
		if err != nil {
			return err
		}
		if err := t.write(append(t.deletions(revisions), t.jobTable.Delete(j.name))...); err != nil {
			return err
		}
		t.forget(revisions)
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.jobs, j.name)
		return nil
	})
}

// close lets go of the rules of a job that has ended.
func (j *jobEntry) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, v := range j.versions() {
		j.unload(v)
	}
	j.closeUnused()
}

// Watch returns a job's rates, recent decisions, dead letters and log.
func (t *Tenant) Watch(job string) (*watch.Job, error) {
	j, err := t.job(job)
	if err != nil {
		return nil, err
	}
	return j.watch, nil
}

// DeadLetterLog opens the dead letters that the server has kept for a job, as lines of JSON.
func (t *Tenant) DeadLetterLog(job string) (io.ReadCloser, error) {
	j, err := t.job(job)
	if err != nil {
		return nil, err
	}
	return j.kept.Reader()
}

// ClearDeadLetters removes them.
func (t *Tenant) ClearDeadLetters(job string) error {
	j, err := t.job(job)
	if err != nil {
		return err
	}
	return j.kept.Clear()
}
