package tenant

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

const (
	// keptRevisions is how many of a job's latest revisions are kept. Those that run,
	// and the one that was in force before, are kept however old they are.
	keptRevisions = 200
	// maxPending bounds the revisions of a job that wait to start.
	maxPending    = 32
	maxErrorBytes = 8 << 10
)

// The states of a revision.
const (
	pending    = "pending"
	active     = "active"
	shadow     = "shadow"
	superseded = "superseded"
	failed     = "failed"
)

// revisionRecord holds each of its files in the tenant's blobs.
type revisionRecord struct {
	spec.Revision
	Outline outline `json:"outline,omitzero"`
	// Restores is the revision that this one is a copy of.
	Restores int `json:"restores,omitempty"`
	// Bytes is what it is charged to the disk.
	Bytes int64 `json:"bytes"`
}

func (r revisionRecord) key() string { return fmt.Sprintf("%s/%010d", r.Job.Name, r.Number) }

func (r revisionRecord) as(state string) revisionRecord {
	r.State = state
	return r
}

func (r revisionRecord) live() bool {
	return r.State == active || r.State == pending || r.State == shadow
}

func (set *jobSet) putRevision(r revisionRecord) store.Change {
	return set.revisionTable.Put(r.key(), r)
}

// charge takes the room and the files of a revision that is about to be stored. forget undoes it.
func (set *jobSet) charge(r *revisionRecord) error {
	r.Bytes = int64(len(encode(r)))
	if err := set.disk.take(r.Bytes, fileSpare); err != nil {
		return err
	}
	set.fileSet.hold(r.Files)
	return nil
}

func (set *jobSet) forget(revisions []revisionRecord) {
	for _, r := range revisions {
		set.disk.Add(-r.Bytes)
		set.fileSet.release(r.Files)
	}
}

func (set *jobSet) deletions(revisions []revisionRecord) (changes []store.Change) {
	for _, r := range revisions {
		changes = append(changes, set.revisionTable.Delete(r.key()))
	}
	return changes
}

// add stores the job's next revision, and drops those that are too old. It is called under mu.
func (j *jobEntry) add(r *revisionRecord, more ...store.Change) error {
	set, record := j.set, j.record
	r.Number = record.Latest + 1
	record.Latest, record.UpdateError = r.Number, r.Error
	var old []revisionRecord
	if r.Number > keptRevisions {
		all, err := j.revisions()
		if err != nil {
			return err
		}
		old = slices.DeleteFunc(all, func(other revisionRecord) bool {
			return other.Number > r.Number-keptRevisions || other.live() ||
				other.Number == record.Previous || other.Number == record.Fallback.Revision
		})
	}
	if err := set.charge(r); err != nil {
		return err
	}
	if err := j.save(record, slices.Concat(more, set.deletions(old), []store.Change{set.putRevision(*r)})...); err != nil {
		set.forget([]revisionRecord{*r})
		return err
	}
	set.forget(old)
	return nil
}

// revisions are oldest first. They keep their files while the caller holds mu.
func (j *jobEntry) revisions() ([]revisionRecord, error) {
	return j.set.revisionTable.List(j.set.server.store, j.name+"/")
}

// stored returns one of the job's revisions, unless it is gone or cannot be read.
func (j *jobEntry) stored(number int) (r revisionRecord, found bool) {
	r.Job.Name, r.Number = j.name, number
	all, _ := j.set.revisionTable.List(j.set.server.store, r.key())
	if len(all) != 1 {
		return r, false
	}
	return all[0], true
}

// Revisions lists a job's revisions, newest first.
func (set *jobSet) Revisions(job string) ([]spec.Revision, error) {
	j, err := set.jobs.get(job)
	if err != nil {
		return nil, err
	}
	records, err := j.revisions()
	if err != nil {
		return nil, err
	}
	revisions := make([]spec.Revision, 0, len(records))
	for _, r := range slices.Backward(records) {
		revisions = append(revisions, r.Revision)
	}
	return revisions, nil
}

// Rollback makes a copy of an earlier revision, or of the shadow one, the next.
// 0 stands for the one that was in force before the present one.
func (set *jobSet) Rollback(ctx context.Context, job string, revision int, by string) (spec.JobInfo, error) {
	j, err := set.jobs.get(job)
	if err != nil {
		return spec.JobInfo{}, err
	}
	var d draft
	err = j.change(func() error {
		if revision == 0 {
			revision = j.record.Previous
			if revision == 0 {
				return apierror.Errorf(apierror.Conflict, "job %q has had no other revision in force", job)
			}
		}
		all, err := j.revisions()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(all, func(r revisionRecord) bool { return r.Number == revision })
		if i < 0 {
			return apierror.Errorf(apierror.NotFound, "job %q has no revision %d; the latest %d are kept", job, revision, keptRevisions)
		}
		d = draft{Put: Put{By: by}, definition: all[i].Job, files: set.fileSet.pinnedUploads(all[i].Files), restores: revision, of: j}
		d.note = fmt.Sprintf("restores revision %d", revision)
		if all[i].State == shadow {
			d.note = fmt.Sprintf("promotes shadow revision %d", revision)
		}
		return nil
	})
	if err != nil {
		return spec.JobInfo{}, err
	}
	defer d.files.release()
	return set.deploy(ctx, d)
}

// EndShadow stops a job's shadow revision.
func (set *jobSet) EndShadow(job string) error {
	j, err := set.jobs.get(job)
	if err != nil {
		return err
	}
	return j.change(func() error {
		if j.shadow == nil {
			return apierror.Errorf(apierror.NotFound, "job %q has no shadow revision", job)
		}
		if err := j.save(j.record, set.putRevision(j.shadow.as(superseded))); err != nil {
			return err
		}
		j.setShadow(nil)
		return nil
	})
}
