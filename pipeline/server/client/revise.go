package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// applyJob makes a revision if the definition or one of its files differs, sets the
// job's state, and waits for both.
func (d *deployment) applyJob(ctx context.Context, job *jobEntry, needs []string) error {
	at := d.at.to("jobs", job.Name)
	before, err := get[spec.JobStatus](ctx, d.Client, at.to("status"))
	if err != nil && !refused(err, apierror.NotFound) {
		return err
	}
	c, err := d.compare(ctx, job, needs, before)
	if err != nil {
		return err
	}
	if c.Action == unchanged && before.UpdateError != "" && !job.Shadow {
		c.Action, c.Note = update, fmt.Sprintf("in place of the failed revision %d", before.LatestRevision)
	}
	revise := c.Action != unchanged
	verb := ""
	if job.State != "" && before.Expected != "" && job.State != before.Expected {
		verb = map[string]string{spec.Running: "start", spec.Stopped: "stop"}[job.State]
		c.Action, c.Diff = update, c.Diff+fmt.Sprintf("-state: %s\n+state: %s\n", before.Expected, job.State)
	}
	put := at
	if job.Shadow {
		put = put.with("shadow", "true")
	} else if job.State == spec.Stopped {
		put = put.with("stopped", "true")
	}
	if d.DryRun {
		if err := d.report(c); err != nil || !revise {
			return err
		}
		return d.check(ctx, put, job, needs)
	}

	// A refusal is recorded as a failed revision, which one that only comes too early does not deserve.
	if revise && d.dependent(job) {
		err = d.call(ctx, http.MethodPut, put.with("dry_run", "true"), job.Job, nil)
	}
	if err == nil && verb == "stop" {
		// A revision that is to be stopped must not run first.
		err = d.call(ctx, http.MethodPost, at.to(verb), nil, nil)
	}
	// A revision that is still pending may differ from the file where the one in force does not.
	if err == nil && (revise || before.LatestRevision > before.Revision && !job.Shadow) {
		var info spec.JobInfo
		err = d.call(ctx, http.MethodPut, put, job.Job, &info)
		if err == nil && (revise || info.Status.LatestRevision > before.LatestRevision) {
			c.Action = strings.Replace(c.Action, unchanged, update, 1)
			err = d.awaitRevision(ctx, at, info.Status.LatestRevision)
		}
	}
	if err == nil && verb == "start" {
		err = d.call(ctx, http.MethodPost, at.to(verb), nil, nil)
	}
	if err != nil {
		return err
	}
	after, err := d.awaitStatus(ctx, at, func(s spec.JobStatus) bool { return c.Action != unchanged && sameFailure(before, s) })
	if err != nil {
		return err
	}
	c.Note = fmt.Sprintf("revision %d, %s", after.Revision, after.Runtime)
	if job.Shadow && after.Shadow != nil {
		c.Note = fmt.Sprintf("revision %d", after.Shadow.Revision)
	}
	if info := d.storedJobs[job.Name]; info != nil {
		info.Status = after // For pruning, since a promoted shadow is gone.
	}
	return d.report(c)
}

// compare sets an entry against the revision in force, or against the shadow one.
func (d *deployment) compare(ctx context.Context, job *jobEntry, needs []string, status spec.JobStatus) (change, error) {
	number := status.Revision
	if job.Shadow && status.Shadow != nil {
		number = status.Shadow.Revision
	}
	if number == 0 {
		return changeOf(job.kind(), d.tenant, job.Name, nil, job.Job), nil
	}
	revision, err := d.revision(ctx, d.at.to("jobs", job.Name), number)
	if err != nil {
		return change{}, err
	}
	c := changeOf(job.kind(), d.tenant, job.Name, &revision.Job, job.Job)
	var changed []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(needs))) {
		held := revision.Files[name]
		if held == d.files[name].sha256 || held == "" {
			// A file that the revision does not hold is named by a change elsewhere, or is never read.
			continue
		}
		changed = append(changed, name)
		// The file's own entry shows the difference, unless a rollback has left the revision with another copy.
		if stored := d.storedFiles[name]; d.DryRun && (stored == nil || stored.SHA256 != held) {
			text, err := d.fileDifference(ctx, d.at.file(name), held, d.files[name])
			if err != nil {
				return c, err
			}
			c.Diff += name + ":\n" + text
		}
	}
	if !slices.Equal(d.included(ctx, needs, needs), d.included(ctx, needs, slices.Collect(maps.Keys(revision.Files)))) {
		c.Action, c.Note = update, "it includes other files"
	}
	if len(changed) > 0 {
		c.Action, c.Note = update, "with the new "+strings.Join(changed, ", ")
	}
	if job.Shadow && status.Shadow == nil && c.Action == update {
		c.Action = create
	}
	return c, nil
}

// dependent says that the server's verdict on an entry may turn on another in the file.
func (d *deployment) dependent(job *jobEntry) bool {
	return len(d.jobs) > 1 && (job.Shadow ||
		slices.ContainsFunc(job.Sinks, func(s connect.SinkDefinition) bool { return s.Type == connect.Memory }) ||
		slices.ContainsFunc(job.Streams, func(name string) bool { return d.filters[name] != "" }))
}

// check finds what it can of a job's faults without a change. The server judges by what
// it has now, so a job that needs something new is loaded here instead.
func (d *deployment) check(ctx context.Context, put route, job *jobEntry, needs []string) error {
	if !d.unsettled && !d.dependent(job) && !slices.ContainsFunc(needs, d.differs) {
		return d.call(ctx, http.MethodPut, put.with("dry_run", "true"), job.Job, nil)
	}
	for _, name := range job.Streams {
		if (d.Prune || d.storedStreams[name] == nil) && !slices.ContainsFunc(d.streams, func(s streamEntry) bool { return s.Name == name }) {
			return errors.New("there is no stream " + name)
		}
	}
	if len(job.Models) > 0 {
		return nil // Loading them needs ONNX Runtime, which a client may lack.
	}
	rules, err := host.LoadContext(ctx, d.files[job.Rules].path, host.Options{Resolver: storage.New(storage.AWS{})})
	if err != nil {
		return err
	}
	return rules.Close()
}
