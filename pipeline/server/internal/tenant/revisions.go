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

func (t *Tenant) putRevision(r revisionRecord) store.Change { return t.revisionTable.Put(r.key(), r) }

// charge takes the room and the files of a revision that is about to be stored. forget undoes it.
func (t *Tenant) charge(r *revisionRecord) error {
	r.Bytes = int64(len(encode(r)))
	if err := (wholeDisk{&t.disk}).Take(r.Bytes); err != nil {
		return err
	}
	t.hold(r.Files)
	return nil
}

func (t *Tenant) forget(revisions []revisionRecord) {
	for _, r := range revisions {
		t.disk.Add(-r.Bytes)
		t.release(r.Files)
	}
}

func (t *Tenant) deletions(revisions []revisionRecord) (changes []store.Change) {
	for _, r := range revisions {
		changes = append(changes, t.revisionTable.Delete(r.key()))
	}
	return changes
}

// add stores the job's next revision, and drops those that are too old. It is called under mu.
func (j *jobEntry) add(r *revisionRecord, more ...store.Change) error {
	t, record := j.tenant, j.record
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
	if err := t.charge(r); err != nil {
		return err
	}
	if err := j.save(record, slices.Concat(more, t.deletions(old), []store.Change{t.putRevision(*r)})...); err != nil {
		t.forget([]revisionRecord{*r})
		return err
	}
	t.forget(old)
	return nil
}

// revisions are oldest first. They keep their files while the caller holds mu.
func (j *jobEntry) revisions() ([]revisionRecord, error) {
	return j.tenant.revisionTable.List(j.tenant.server.store, j.name+"/")
}

// stored returns one of the job's revisions, unless it is gone or cannot be read.
func (j *jobEntry) stored(number int) (r revisionRecord, found bool) {
	r.Job.Name, r.Number = j.name, number
	all, _ := j.tenant.revisionTable.List(j.tenant.server.store, r.key())
	if len(all) != 1 {
		return r, false
	}
	return all[0], true
}

// Revisions lists a job's revisions, newest first.
func (t *Tenant) Revisions(job string) ([]spec.Revision, error) {
	j, err := t.job(job)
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
func (t *Tenant) Rollback(ctx context.Context, job string, revision int, by string) (spec.JobInfo, error) {
	j, err := t.job(job)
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
		d = draft{Put: Put{By: by}, definition: all[i].Job, files: t.pinnedUploads(all[i].Files), restores: revision, of: j}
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
	return t.deploy(ctx, d)
}

// EndShadow stops a job's shadow revision.
func (t *Tenant) EndShadow(job string) error {
	j, err := t.job(job)
	if err != nil {
		return err
	}
	return j.change(func() error {
		if j.shadow == nil {
			return apierror.Errorf(apierror.NotFound, "job %q has no shadow revision", job)
		}
		if err := j.save(j.record, t.putRevision(j.shadow.as(superseded))); err != nil {
			return err
		}
		j.setShadow(nil)
		return nil
	})
}
