package tenant

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

// Put says how a job's definition is to be taken.
type Put struct {
	// By names the token.
	By string
	// Stopped keeps a new job from starting. An existing job keeps its expected status.
	Stopped bool
	// Shadow runs the revision beside the one in force, and not in its place.
	Shadow bool
	// DryRun only checks.
	DryRun bool
}

// draft is a revision on its way through the checks.
type draft struct {
	Put
	definition spec.Job
	files      *uploads
	// restores is the revision of the job that this is a copy of.
	restores int
	of       *jobEntry
	note     string

	watcher *watch.Job
	rules   *compiled
	// fault is why it fails its checks.
	fault error
}

// PutJob checks a definition with the files as they are now, and makes it the next
// revision, unless nothing differs. The revision starts after PutJob has returned.
func (set *jobSet) PutJob(ctx context.Context, definition spec.Job, put Put) (spec.JobInfo, error) {
	if err := checkDefinition("job", definition.Name, definition); err != nil {
		return spec.JobInfo{}, err
	}
	j, err := set.jobs.get(definition.Name)
	if err != nil && put.Shadow {
		return spec.JobInfo{}, apierror.Errorf(apierror.NotFound, "there is no job %q for a shadow revision to run beside", definition.Name)
	}
	if j != nil && j.has(definition, put.Shadow) {
		return j.info(), nil
	}
	files := set.fileSet.latestUploads()
	defer files.release()
	return set.deploy(ctx, draft{Put: put, definition: cloneJob(definition), files: files})
}

// cloneJob copies a definition, so that the caller cannot change what is kept.
func cloneJob(d spec.Job) (copied spec.Job) {
	_ = json.Unmarshal([]byte(encode(d)), &copied) // It reads what was just written.
	return copied
}

// has reports whether a definition, with the files as they are now, is what the job is already to run.
func (j *jobEntry) has(definition spec.Job, inShadow bool) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	v := j.active
	if inShadow {
		v = j.shadow
	} else if len(j.pending) > 0 {
		v = j.pending[len(j.pending)-1]
	}
	if v != nil && v.State == superseded {
		return false // The job may yet fail to fall back to it.
	}
	if v == nil || j.record.Deleting || j.record.UpdateError != "" || j.fault != nil && v == j.active {
		return false
	}
	changed := func(g host.Glob) bool { return g.Changed(context.Background(), j.set.fileSet.latestUploads()) }
	return same(v.Job, definition) && j.set.fileSet.current(v.Files) && !slices.ContainsFunc(v.Outline.Globs, changed)
}

// errOtherJob says that the job was created or deleted while its rules were compiled. They
// are compiled again, since their plugins log to the watcher that they were loaded with.
var errOtherJob = errors.New("the name stands for another job")

func (set *jobSet) deploy(ctx context.Context, d draft) (spec.JobInfo, error) {
	name := d.definition.Name
	before, _ := set.jobs.get(name)
	if before != nil {
		d.watcher = before.watch
	} else {
		d.watcher = set.newWatcher(name)
	}
	d.rules, d.fault = set.compile(ctx, source{d.definition, d.files, d.watcher.Logger(), set.pluginMemory})
	if isTemporary(d.fault) {
		return spec.JobInfo{}, d.fault
	}
	defer d.rules.release()
	var j, created *jobEntry
	err := set.change(func() (err error) {
		j = set.jobs.entries[name]
		if j == nil && d.Shadow || d.of != nil && d.of != j {
			return notFound("job", name)
		}
		if j != nil && d.restores == 0 && j.has(d.definition, d.Shadow) {
			return nil
		}
		if j != before {
			return errOtherJob
		}
		if d.fault == nil {
			d.fault = set.check(&d, j)
		}
		switch {
		case d.DryRun || j == nil && d.fault != nil:
			return d.fault
		case j == nil:
			created, err = set.create(&d)
			return err
		}
		return j.change(func() error { return j.revise(&d) })
	})
	switch {
	case errors.Is(err, errOtherJob):
		return set.deploy(ctx, d)
	case err != nil:
		return spec.JobInfo{}, err
	case created != nil:
		created.load()
		return created.info(), nil
	case !d.DryRun:
		return j.info(), nil
	}
	info := spec.JobInfo{Status: spec.JobStatus{Expected: spec.Stopped, Runtime: spec.Stopped}}
	if j != nil {
		info = j.info()
	}
	info.Job = d.definition
	return info, nil
}

func (d *draft) record(state string) revisionRecord {
	r := revisionRecord{Restores: d.restores, Revision: spec.Revision{
		Created: time.Now().UTC(), By: d.By, State: state, Note: d.note, Job: d.definition, Files: d.files.files(),
	}}
	if d.fault != nil {
		r.State, r.Error = failed, d.fault.Error()
		if refused, ok := errors.AsType[*apierror.Error](d.fault); ok && len(refused.Problems) > 1 {
			r.Error = "the rules do not load:\n" + strings.Join(refused.Problems, "\n")
		}
		r.Error = human.Clip(r.Error, maxErrorBytes)
	} else {
		r.Outline = d.rules.outline()
	}
	return r
}

// check is called under changing. j is nil for a new job.
func (set *jobSet) check(d *draft, j *jobEntry) error {
	if err := set.streamSet.checkJob(d.definition, d.rules, set.streamSet.streams.get); err != nil {
		return err
	}
	outline, q := d.rules.outline(), set.terms.Load().quotas
	if j == nil && int64(len(set.jobs.entries)) >= q.Jobs {
		return overQuota("jobs", int64(len(set.jobs.entries))+1, q.Jobs)
	}
	var before, after size
	for _, other := range set.jobs.all() {
		other.mu.Lock()
		inForce, inShadow := other.sizes()
		promoted := other.shadow != nil && other.shadow.Number == d.restores
		other.mu.Unlock()
		before = before.plus(inForce).plus(inShadow)
		switch {
		case other != j:
			after = after.plus(inForce).plus(inShadow)
		case d.Shadow:
			after = after.plus(inForce)
		case !promoted:
			after = after.plus(inShadow)
		}
	}
	if err := checkSize(before, after.plus(outline.size), q); err != nil {
		return err
	}
	layout, n := set.layout(), node{Job: d.definition, reads: outline.Fields, outputs: outline.Outputs, shadow: d.Shadow}
	descriptors := layout.descriptors()
	layout.nodes = append(layout.nodes, n)
	if err := set.checkDescriptors(descriptors, layout); err != nil {
		return err
	}

	linked := slices.ContainsFunc(d.definition.AllSinks(), set.streamSet.feedsStream) ||
		slices.ContainsFunc(d.definition.Streams, func(name string) bool { return set.streamSet.streams.entries[name].connector().Decoded != nil })
	if !linked && !d.Shadow {
		return nil
	}
	if d.Shadow {
		// Its rules see the records of the revision in force.
		j.mu.Lock()
		n.Streams = slices.Concat(n.Streams, j.active.Job.Streams)
		j.mu.Unlock()
	}
	// The job's other revisions never run beside this one, and have passed this check.
	layout.nodes = append(slices.DeleteFunc(layout.nodes, func(other node) bool { return other.Name == n.Name }), n)
	return layout.check(func(other node) bool { return other.Name == n.Name })
}

// checkSize lets a tenant that is over a lowered quota make changes that add nothing.
func checkSize(before, after size, q spec.Quotas) error {
	switch {
	case after.Rules > max(q.Rules, before.Rules):
		return overQuota("rules", after.Rules, q.Rules)
	case after.LookupEntries > max(q.LookupEntries, before.LookupEntries):
		return overQuota("lookup_entries", after.LookupEntries, q.LookupEntries)
	}
	return nil
}

func (set *jobSet) create(d *draft) (*jobEntry, error) {
	r := d.record(active)
	r.Number = 1
	record := jobRecord{Name: d.definition.Name, Expected: spec.Running, Latest: 1}
	if d.Stopped {
		record.Expected = spec.Stopped
	}
	if err := set.charge(&r); err != nil {
		return nil, err
	}
	revisions := []revisionRecord{r}
	if err := set.write(set.jobTable.Put(record.Name, record), set.putRevision(r)); err != nil {
		set.forget(revisions)
		return nil, err
	}
	return set.addJob(record, revisions, map[int]*compiled{1: d.rules.hold()}, d.watcher), nil
}

// revise makes a draft the next revision, even if it has failed. It is called under mu.
func (j *jobEntry) revise(d *draft) error {
	r := d.record(pending)
	switch {
	case d.fault != nil:
		if j.record.UpdateError == r.Error && j.repeats(r) {
			return d.fault
		}
		if err := j.add(&r); err != nil {
			j.set.logger.Warn("cannot record a failed revision", "job", j.name, "error", err)
		}
		j.watch.Logger().Error("the revision failed its checks", "revision", r.Number, "error", r.Error)
		return d.fault
	case d.Shadow:
		var ended []store.Change
		r.State = shadow
		if j.shadow != nil {
			ended = append(ended, j.set.putRevision(j.shadow.as(superseded)))
		}
		if err := j.add(&r, ended...); err != nil {
			return err
		}
		j.setShadow(&version{revisionRecord: r, rules: d.rules.hold()})
	case len(j.pending) >= maxPending:
		return apierror.Errorf(apierror.Full, "job %q has %d revisions that wait to start; try again shortly", j.name, maxPending)
	default:
		if err := j.add(&r); err != nil {
			return err
		}
		j.pending = append(j.pending, &version{revisionRecord: r, rules: d.rules.hold()})
	}
	return nil
}

// repeats reports whether the latest revision has the same definition and files.
func (j *jobEntry) repeats(r revisionRecord) bool {
	latest, found := j.stored(j.record.Latest)
	return found && same(latest.Job, r.Job) && maps.Equal(latest.Files, r.Files)
}
