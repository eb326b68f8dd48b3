package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/template"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// deployment applies one tenant's section. The stored maps are what the server had at its start.
type deployment struct {
	*applier
	*section
	at            route
	storedFiles   map[string]*spec.FileInfo
	storedStreams map[string]*spec.StreamInfo
	storedJobs    map[string]*spec.JobInfo
	// filters has the topic of each memory stream, as the file leaves it.
	filters map[string]string
}

func (a *applier) applySection(ctx context.Context, s *section) error {
	d := &deployment{applier: a, section: s, at: tenantAt(s.tenant)}
	err := d.survey(ctx)
	if a.DryRun && refused(err, apierror.NotFound) && slices.ContainsFunc(a.tenants, func(t tenantEntry) bool { return t.Name == s.tenant }) {
		err = nil
	}
	if err != nil {
		return fmt.Errorf("tenant %s: %w", s.tenant, err)
	}
	d.findFilters()
	for _, step := range []func(context.Context) error{d.pruneIncluded, d.applyFiles, d.applyStreams, d.applyJobs, d.pruneSection} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *deployment) findFilters() {
	d.filters = map[string]string{}
	for name, stream := range d.storedStreams {
		if stream.Source.Type == connect.Memory {
			d.filters[name] = stream.Source.Topic
		}
	}
	for _, stream := range d.streams {
		delete(d.filters, stream.Name)
		if stream.Source.Type == connect.Memory {
			d.filters[stream.Name] = stream.Source.Topic
		}
	}
}

func (d *deployment) survey(ctx context.Context) (err error) {
	if d.storedFiles, err = byName(ctx, d.Client, d.at.to("files"), func(f *spec.FileInfo) string { return f.Name }); err != nil {
		return err
	}
	if d.storedStreams, err = byName(ctx, d.Client, d.at.to("streams"), func(s *spec.StreamInfo) string { return s.Name }); err != nil {
		return err
	}
	d.storedJobs, err = byName(ctx, d.Client, d.at.to("jobs"), func(j *spec.JobInfo) string { return j.Name })
	return err
}

func (d *deployment) differs(name string) bool {
	stored := d.storedFiles[name]
	return stored == nil || stored.SHA256 != d.files[name].sha256
}

func (d *deployment) applyFiles(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		if !d.differs(name) {
			continue
		}
		file, stored := d.files[name], d.storedFiles[name]
		c := change{Action: update, Kind: "file", Tenant: d.tenant, Name: name, Note: file.size()}
		var err error
		if stored == nil {
			c.Action = create
		} else if d.DryRun {
			c.Diff, err = d.fileDifference(ctx, d.at.file(name), stored.SHA256, file)
		}
		if !d.DryRun {
			err = d.call(ctx, http.MethodPut, d.at.file(name), bytes.NewReader(file.data), nil)
		}
		if err != nil {
			return fmt.Errorf("cannot upload %s: %w", file.path, err)
		}
		if err := d.report(c); err != nil {
			return err
		}
	}
	return nil
}

func (d *deployment) applyStreams(ctx context.Context) error {
	for i, wanted := range d.streams {
		var old *spec.Stream
		if info := d.storedStreams[wanted.Name]; info != nil {
			old = &info.Stream
		}
		c := changeOf("stream", d.tenant, wanted.Name, old, wanted.Stream)
		if c.Action == unchanged && slices.ContainsFunc(d.formats[i], d.differs) {
			c.Action, c.Note = update, "its schema differs"
		}
		d.unsettled = d.unsettled || c.Action != unchanged
		// The stored schema may be newer than the stream's, after an apply that failed.
		if !d.DryRun && (c.Action != unchanged || len(d.formats[i]) > 0) {
			if err := d.call(ctx, http.MethodPut, d.at.to("streams", wanted.Name), wanted.Stream, nil); err != nil {
				return fmt.Errorf("%v: stream %s: %w", place{d.file, wanted.Line}, wanted.Name, err)
			}
		}
		if err := d.report(c); err != nil {
			return err
		}
	}
	return nil
}

// applyJobs goes on past a job that fails. The server checks a memory sink against its
// subscribers, so which of the two must change first depends on whether a field comes or
// goes: such a job, if refused, is tried again for as long as others make progress.
func (d *deployment) applyJobs(ctx context.Context) error {
	var failures []error
	for todo := d.order(); len(todo) > 0; {
		var again []int
		var refusals []error
		changes := d.changes
		for _, i := range todo {
			job := &d.jobs[i]
			err := d.applyJob(ctx, job, d.needs[i])
			if err == nil {
				continue
			}
			err = fmt.Errorf("%v: %s %s: %w", place{d.file, job.Line}, job.kind(), job.Name, err)
			switch {
			case ctx.Err() != nil || refused(err, apierror.Unauthorized):
				return err
			case refused(err, apierror.Invalid, apierror.Conflict, apierror.NotFound) && d.dependent(job) && !d.DryRun:
				again, refusals = append(again, i), append(refusals, err)
			default:
				failures = append(failures, err)
			}
		}
		todo = again
		if d.changes == changes {
			return errors.Join(append(failures, refusals...)...)
		}
	}
	return errors.Join(failures...)
}

// order puts a job after those that read its memory sinks, so that none of its first
// decisions finds no reader. Shadows come last.
func (d *deployment) order() []int {
	var order, shadows []int
	seen := make([]bool, len(d.jobs))
	var visit func(int)
	visit = func(i int) {
		if seen[i] {
			return
		}
		seen[i] = true
		if d.jobs[i].Shadow {
			shadows = append(shadows, i)
			return
		}
		for _, sink := range d.jobs[i].AllSinks() {
			topic, err := template.Parse(sink.Topic, template.Text)
			if sink.Type != connect.Memory || err != nil {
				continue // The server refuses a template that does not parse.
			}
			reads := func(stream string) bool { return d.filters[stream] != "" && topic.MayMatch(d.filters[stream], true) }
			for reader := range d.jobs {
				if slices.ContainsFunc(d.jobs[reader].Streams, reads) {
					visit(reader)
				}
			}
		}
		order = append(order, i)
	}
	for i := range d.jobs {
		visit(i)
	}
	return append(order, shadows...)
}

func (d *deployment) pruneSection(ctx context.Context) error {
	if !d.Prune {
		return nil
	}
	jobs, shadows := maps.Clone(d.storedJobs), map[string]bool{}
	for _, job := range d.jobs {
		delete(jobs, job.Name)
		shadows[job.Name] = shadows[job.Name] || job.Shadow
	}
	var ended []string
	for _, name := range slices.Sorted(maps.Keys(shadows)) {
		if info := d.storedJobs[name]; info != nil && info.Status.Shadow != nil && !shadows[name] {
			ended = append(ended, name)
		}
	}
	streams := maps.Clone(d.storedStreams)
	for _, stream := range d.streams {
		delete(streams, stream.Name)
	}
	files := slices.DeleteFunc(slices.Sorted(maps.Keys(d.storedFiles)), func(name string) bool { return d.files[name] != nil })
	for _, group := range []struct {
		kind  string
		names []string
		at    func(string) route
	}{
		{"shadow of job", ended, func(name string) route { return d.at.to("jobs", name, "shadow") }},
		{"job", slices.Sorted(maps.Keys(jobs)), func(name string) route { return d.at.to("jobs", name) }},
		{"stream", slices.Sorted(maps.Keys(streams)), func(name string) route { return d.at.to("streams", name) }},
		{"file", files, d.at.file},
	} {
		if err := d.prune(ctx, group.at, group.kind, d.tenant, group.names); err != nil {
			return err
		}
	}
	return nil
}
