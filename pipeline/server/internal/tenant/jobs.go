package tenant

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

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

// jobSet is a tenant's jobs with their revisions.
type jobSet struct {
	*scope
	fileSet       *fileSet
	streamSet     *streamSet
	jobs          *catalog[*jobEntry]
	jobTable      store.Table[jobRecord]
	revisionTable store.Table[revisionRecord]
	checkpoints   *store.Checkpoints
}

// jobEntry is a job's records. It has no goroutine: after each change it sets the goal of the flow's job.
type jobEntry struct {
	set     *jobSet
	name    string
	flow    *job.Job
	watch   *watch.Job
	kept    *file.Kept
	account *account
	// deleting is set from the start of a deletion, unless that fails.
	deleting atomic.Bool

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
}

// version is a revision that is active, pending or in shadow.
type version struct {
	revisionRecord
	// rules is nil until they are compiled. compiling is set while they are, and is closed after that.
	rules     *compiled
	compiling chan struct{}
	// fault is why they did not compile.
	fault error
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
func (set *jobSet) addJob(record jobRecord, revisions []revisionRecord, rules map[int]*compiled, watcher *watch.Job) *jobEntry {
	j := &jobEntry{set: set, name: record.Name, watch: watcher, record: record, account: &account{disk: &set.disk, spare: jobSpare}}
	env := set.streamSet.env(nil, j.name)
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
	j.flow = set.streamSet.flow.AddJob(j.name, j.active.Job.Streams, j.watch)
	j.flow.SetGoal(job.Goal{Run: record.Expected == spec.Running})
	set.jobs.put(j.name, j)
	return j
}

func (j *jobEntry) dir() string { return filepath.Join(j.set.dir, "jobs", j.name) }

// newWatcher is for a job that does not exist yet, whose rules are compiled first.
func (set *jobSet) newWatcher(name string) *watch.Job {
	return watch.New(set.logger.With("job", name))
}

func (set *jobSet) reviewJobs() {
	for _, j := range set.jobs.all() {
		j.review()
	}
}

// Jobs lists the jobs.
func (set *jobSet) Jobs() []spec.JobInfo {
	jobs := set.jobs.all()
	infos := make([]spec.JobInfo, len(jobs))
	for i, j := range jobs {
		infos[i] = j.info()
	}
	return infos
}

// Job finds a job.
func (set *jobSet) Job(name string) (spec.JobInfo, error) {
	j, err := set.jobs.get(name)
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
		s.LastError = j.set.terms.Load().hidden.Text(s.LastError)
	}
	if shadowFault != nil {
		s.Warnings = append(s.Warnings, shadowFault.Error())
	}
	j.set.streamSet.describeInputs(j.name, &s)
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
func (set *jobSet) StartJob(_ context.Context, name string) (spec.JobInfo, error) {
	return set.expect(name, spec.Running, false)
}

// StopJob stops a job.
func (set *jobSet) StopJob(_ context.Context, name string) (spec.JobInfo, error) {
	return set.expect(name, spec.Stopped, false)
}

// RestartJob restarts a job.
func (set *jobSet) RestartJob(_ context.Context, name string) (spec.JobInfo, error) {
	return set.expect(name, spec.Running, true)
}

func (set *jobSet) expect(name, status string, restart bool) (spec.JobInfo, error) {
	j, err := set.jobs.get(name)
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
	case j.set.ctx.Err() != nil:
		return j.set.gone()
	case j.record.Deleting:
		return apierror.Errorf(apierror.Conflict, "job %q is being deleted", j.name)
	}
	defer j.setGoal()
	return f()
}

// save stores the job's record with other changes, under mu.
func (j *jobEntry) save(record jobRecord, more ...store.Change) error {
	err := j.set.write(append(slices.Concat(j.unsaved, more), j.set.jobTable.Put(j.name, record))...)
	if err == nil {
		j.record, j.unsaved = record, nil
	}
	return err
}

// DeleteJob removes a job with its revisions, position and state.
func (set *jobSet) DeleteJob(name string) error {
	j, err := set.jobs.get(name)
	if err != nil {
		return err
	}
	if err := set.checkpoints.Damage(); err != nil {
		return err
	}
	return j.delete()
}

// delete waits for the job without a lock. If it fails, the next start or deletion finishes it.
func (j *jobEntry) delete() (err error) {
	if j.deleting.Swap(true) {
		return apierror.Errorf(apierror.Conflict, "job %q is being deleted", j.name)
	}
	defer func() { j.deleting.Store(err == nil) }()
	set := j.set
	j.mu.Lock()
	record := j.record
	record.Deleting = true
	err = j.save(record)
	j.mu.Unlock()
	if err != nil {
		return err
	}
	if err := j.flow.Delete(); err != nil {
		return err
	}
	j.close()
	remove(j.dir(), set.logger)
	j.account.settle()
	return set.change(func() error {
		revisions, err := j.revisions()
		if err != nil {
			return err
		}
		if err := set.write(append(set.deletions(revisions), set.jobTable.Delete(j.name))...); err != nil {
			return err
		}
		set.forget(revisions)
		set.jobs.remove(j.name)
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
func (set *jobSet) Watch(job string) (*watch.Job, error) {
	j, err := set.jobs.get(job)
	if err != nil {
		return nil, err
	}
	return j.watch, nil
}

// DeadLetterLog opens the dead letters that the server has kept for a job, as lines of JSON.
func (set *jobSet) DeadLetterLog(job string) (io.ReadCloser, error) {
	j, err := set.jobs.get(job)
	if err != nil {
		return nil, err
	}
	return j.kept.Reader()
}

// ClearDeadLetters removes them.
func (set *jobSet) ClearDeadLetters(job string) error {
	j, err := set.jobs.get(job)
	if err != nil {
		return err
	}
	return j.kept.Clear()
}
