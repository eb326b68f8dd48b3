package tenant

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

// importer holds an archive on its way into a tenant.
type importer struct {
	*Tenant
	files   []spec.FileInfo
	streams map[string]*stream
	jobs    []importedJob
}

type importedJob struct {
	record    jobRecord
	revisions []revisionRecord
	// rules are those of the live revisions.
	rules   map[int]*compiled
	watcher *watch.Job
}

// Import fills a tenant that has no streams or jobs from such an archive, under its own grants and quotas.
func (t *Tenant) Import(ctx context.Context, archive io.Reader, by string) error {
	if err := t.archiving.enter(ctx); err != nil {
		return err
	}
	defer t.archiving.leave()
	if err := t.change(t.checkEmpty); err != nil {
		return err
	}
	m, sizes, err := t.unpack(archive)
	defer t.blobs.Release(slices.Collect(maps.Keys(sizes))...)
	if err != nil {
		return err
	}
	if needed, limit := int64(max(len(m.Jobs), len(m.Streams))), t.terms.Load().quotas.Jobs; needed > limit {
		return overQuota("jobs", needed, limit)
	}
	a := &importer{Tenant: t, files: m.Files, streams: map[string]*stream{}}
	for i := range a.files {
		a.files[i].Bytes = sizes[a.files[i].SHA256]
	}
	defer func() {
		for _, j := range a.jobs {
			for _, rules := range j.rules {
				rules.release()
			}
		}
	}()
	if err := a.build(ctx, m); err != nil {
		return err
	}
	var jobs []*jobEntry
	err = t.change(func() (err error) {
		jobs, err = a.commit()
		return err
	})
	// Subscribers start first, since a memory topic keeps nothing for a job that is not to run.
	for _, subscribers := range []bool{true, false} {
		for i, j := range jobs {
			if a.subscribes(a.jobs[i]) == subscribers {
				j.watch.Logger().Info("the job was imported", "by", by)
				j.load()
			}
		}
	}
	return err
}

func (a *importer) subscribes(j importedJob) bool {
	return slices.ContainsFunc(j.revisions, func(r revisionRecord) bool {
		return r.live() && slices.ContainsFunc(r.Job.Streams, func(name string) bool { return a.streams[name].connector().Decoded != nil })
	})
}

func (t *Tenant) checkEmpty() error {
	if len(t.streams.entries)+len(t.jobs.entries) > 0 {
		return apierror.Errorf(apierror.Conflict, "an archive can be imported only into a tenant that has no streams or jobs")
	}
	return nil
}

// build compiles all that is to run, and checks it by itself. It changes nothing.
func (a *importer) build(ctx context.Context, m *manifest) error {
	layout := layout{streams: map[string]spec.Stream{}}
	for _, archived := range m.Streams {
		files := a.pinnedUploads(archived.Files)
		s, err := a.draftStream(ctx, archived.Stream, files)
		files.release()
		if err != nil {
			return refusal(fmt.Sprintf("stream %.64q", archived.Name), err)
		}
		a.streams[s.Name], layout.streams[s.Name] = s, s.Stream
	}
	var total size
	for _, archived := range m.Jobs {
		last := archived.Revisions[len(archived.Revisions)-1]
		a.jobs = append(a.jobs, importedJob{watcher: a.newWatcher(archived.Name), rules: map[int]*compiled{}, record: jobRecord{
			Name: archived.Name, Expected: archived.Expected, Previous: archived.Previous, Latest: last.Number, UpdateError: last.Error,
		}})
		j := &a.jobs[len(a.jobs)-1]
		for _, revision := range archived.Revisions {
			r := revisionRecord{Revision: revision}
			if r.live() {
				rules, err := a.compileRevision(ctx, r, j.watcher.Logger())
				if err != nil {
					return refusal(fmt.Sprintf("job %q, revision %d", archived.Name, r.Number), err)
				}
				j.rules[r.Number], r.Outline = rules, rules.outline()
				layout.nodes, total = append(layout.nodes, nodeOf(r)), total.plus(r.Outline.size)
				if err := checkSize(size{}, total, a.terms.Load().quotas); err != nil {
					return err
				}
			}
			j.revisions = append(j.revisions, r)
		}
	}
	if err := a.checkDescriptors(0, layout); err != nil {
		return err
	}
	return layout.check(func(node) bool { return true })
}

func (a *importer) compileRevision(ctx context.Context, r revisionRecord, logger *slog.Logger) (*compiled, error) {
	files := a.pinnedUploads(r.Files)
	defer files.release()
	rules, err := a.compile(ctx, source{r.Job, files, logger, a.pluginMemory})
	if err != nil {
		return nil, err
	}
	err = a.checkJob(r.Job, rules, func(name string) (*stream, error) {
		if s := a.streams[name]; s != nil {
			return s, nil
		}
		return nil, notFound("stream", name)
	})
	if err != nil {
		rules.release()
		return nil, err
	}
	return rules, nil
}

// commit stores everything in one transaction. It is called under changing.
func (a *importer) commit() (jobs []*jobEntry, err error) {
	t := a.Tenant
	if err := t.checkEmpty(); err != nil {
		return nil, err
	}
	var changes []store.Change
	var charged []revisionRecord
	defer func() {
		if err != nil {
			t.forget(charged)
			for _, s := range a.streams {
				s.abandon(nil)
			}
		}
	}()
	count := len(t.files.entries)
	for _, file := range a.files {
		if _, exists := t.files.entries[file.Name]; !exists {
			count++
		}
		changes = append(changes, t.fileTable.Put(file.Name, file))
	}
	if count > maxFiles {
		return nil, apierror.Errorf(apierror.OverQuota, "a tenant can have %d files", maxFiles)
	}
	for _, s := range byName(a.streams) {
		t.connectStream(s, nil)
		if s.broken != nil {
			return nil, refusal(fmt.Sprintf("stream %q", s.Name), s.broken)
		}
		changes = append(changes, t.streamTable.Put(s.Name, s.streamRecord))
	}
	for _, j := range a.jobs {
		for i := range j.revisions {
			if err := t.charge(&j.revisions[i]); err != nil {
				return nil, err
			}
			charged, changes = append(charged, j.revisions[i]), append(changes, t.putRevision(j.revisions[i]))
		}
		changes = append(changes, t.jobTable.Put(j.record.Name, j.record))
	}
	if err := t.write(changes...); err != nil {
		return nil, err
	}

	for _, file := range a.files {
		t.setFile(file)
	}
	for _, s := range a.streams {
		t.hold(s.Files)
		t.installStream(s)
	}
	for _, j := range a.jobs {
		for _, rules := range j.rules {
			rules.hold()
		}
		jobs = append(jobs, t.addJob(j.record, j.revisions, j.rules, j.watcher))
	}
	return jobs, nil
}
