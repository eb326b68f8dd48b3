package tenant

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/job"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

const blobsFolder = "blobs"

type tenantRecord struct {
	spec.Tenant
	// ID names the tenant's scope in the store, and its folder.
	ID string `json:"id"`
}

// Tenant is one tenant's objects. Each part owns one kind, and knows only the parts before it.
// The tenant's own methods are those that span them.
//
// Locks are taken in the order changing, a job's mu, a catalog's. Nothing is
// compiled under any of them, and events pass under none but a read of a catalog.
type Tenant struct {
	*scope
	*fileSet
	*streamSet
	*jobSet
	executor *pipeline.Executor
	// loaded is closed once the rules of every saved job have been tried.
	loaded chan struct{}
}

func (s *Server) openTenant(record tenantRecord) (*Tenant, error) {
	id := record.ID
	t := &Tenant{loaded: make(chan struct{}), scope: &scope{
		server: s, name: record.Name, id: id, dir: filepath.Join(s.dir, store.TenantsFolder, id), logger: s.logger.With("tenant", record.Name),
	}}
	t.fileSet = &fileSet{scope: t.scope, files: newCatalog[spec.FileInfo]("file"), fileTable: store.Table[spec.FileInfo]{Scope: id, Kind: "file"}}
	t.streamSet = &streamSet{
		scope: t.scope, fileSet: t.fileSet, streams: newCatalog[*stream]("stream"), streamTable: store.Table[streamRecord]{Scope: id, Kind: "stream"},
	}
	t.jobSet = &jobSet{
		scope: t.scope, fileSet: t.fileSet, streamSet: t.streamSet, jobs: newCatalog[*jobEntry]("job"),
		jobTable: store.Table[jobRecord]{Scope: id, Kind: "job"}, revisionTable: store.Table[revisionRecord]{Scope: id, Kind: "revision"},
	}
	files, err1 := t.fileTable.List(s.store, "")
	streams, err2 := t.streamTable.List(s.store, "")
	jobs, err3 := t.jobTable.List(s.store, "")
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.executor = s.executor.Share()
	t.openLimits(s.memory, s.workers)
	t.blobs = store.OpenBlobs(filepath.Join(t.dir, blobsFolder), &account{disk: &t.disk, spare: fileSpare})
	t.checkpoints = store.OpenCheckpoints(t.dir, len(files)+len(streams)+len(jobs) == 0, &t.disk, t.checkpointsDamaged)
	if err := t.checkpoints.Damage(); err != nil {
		t.logger.Error("the tenant's jobs are stopped", "error", err, "folder", t.dir)
	}
	t.flow = job.New(job.Options{
		Executor: t.executor, Checkpoints: t.checkpoints, Room: t.disk.room, Windows: t.windows, Memory: t.memory.events,
		Pace: t.ingest.pace, Logger: t.logger,
	})
	t.openConnectors()
	t.terms.Store(s.termsOf(record.Tenant))
	t.follow()
	if err := t.load(files, streams, jobs); err != nil {
		return nil, errors.Join(err, t.close(context.Background()))
	}
	return t, nil
}

// load takes up the records, and leaves the compiling to another goroutine.
func (t *Tenant) load(files []spec.FileInfo, streams []streamRecord, jobs []jobRecord) error {
	for _, file := range files {
		t.setFile(file)
	}
	streamFolders, jobFolders := map[string]bool{}, map[string]bool{}
	for _, record := range streams {
		t.hold(record.Files)
		t.refreshStream(&stream{streamRecord: record})
		streamFolders[record.ID] = true
	}
	for _, record := range jobs {
		revisions, err := t.revisionTable.List(t.server.store, record.Name+"/")
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(revisions, func(r revisionRecord) bool { return r.State == active }) {
			return fmt.Errorf("job %s has no revision in force", record.Name)
		}
		for _, r := range revisions {
			t.hold(r.Files)
			t.disk.Add(r.Bytes)
		}
		t.addJob(record, revisions, nil, t.newWatcher(record.Name))
		jobFolders[record.Name] = true
	}
	t.checkPositions()
	reportUnknown(t.logger, slices.Concat(
		t.blobs.Sweep(), unknownIn(filepath.Join(t.dir, "streams"), streamFolders), unknownIn(filepath.Join(t.dir, "jobs"), jobFolders)))
	t.disk.setFree(t.server.freeBytes(t.server.dir))

	for _, j := range t.jobs.all() {
		if j.record.Deleting {
			if err := j.delete(); err != nil {
				t.logger.Warn("cannot finish deleting a job; delete it again", "job", j.name, "error", err)
			}
		}
	}
	all := t.jobs.all()
	t.spawn(func() {
		defer close(t.loaded)
		for _, j := range all {
			j.load()
		}
		if t.ctx.Err() == nil {
			t.flow.Begin()
		}
	})
	return nil
}

// follow takes up the latest terms. By its return, what they forbid has been told to stop.
func (t *Tenant) follow() {
	defer t.catchPanic(new(error))
	_ = t.change(func() error { // A tenant that is closing has nothing to take up.
		q := t.terms.Load().quotas
		t.setQuotas(q)
		t.flow.SetBufferLimit(min(q.BufferedBytes, t.memory.mostBuffered))
		for _, s := range t.streams.all() {
			t.refreshStream(s)
		}
		t.reviewJobs()
		return nil
	})
}

func (t *Tenant) close(ctx context.Context) (err error) {
	defer t.catchPanic(&err)
	t.spawning.Lock()
	t.cancel()
	t.spawning.Unlock()
	// A change that is under way may yet add a job.
	t.changing.Lock()
	jobs := t.jobs.all()
	t.changing.Unlock()
	t.helpers.Wait()
	err = t.flow.Close(ctx)
	for _, j := range jobs {
		j.close()
	}
	t.executor.Close()
	t.memory.leave()
	err = errors.Join(err, t.checkpoints.Close())
	if t.checkpoints.Damage() != nil {
		return nil // That nothing can be saved has been reported.
	}
	return err
}

// Info describes the tenant.
func (t *Tenant) Info() spec.TenantInfo {
	terms := t.terms.Load()
	info := spec.TenantInfo{Tenant: terms.Tenant, Damage: t.damage()}
	info.Quotas = terms.quotas
	used := &info.Usage
	for _, j := range t.jobs.all() {
		size := j.size()
		used.Jobs, used.Rules, used.LookupEntries = used.Jobs+1, used.Rules+size.Rules, used.LookupEntries+size.LookupEntries
	}
	used.PluginMemoryBytes, _ = t.pluginMemory.Bytes()
	used.WindowBytes, _ = t.windows.Bytes()
	used.BufferedBytes, used.DiskBytes, used.EventsPerSecond = t.flow.Buffered(), t.disk.used.Load(), t.ingest.lastSecond()
	return info
}
