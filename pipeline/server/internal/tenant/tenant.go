package tenant

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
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

// Tenant is one tenant's objects.
//
// Locks are taken in the order changing, a job's mu, the tenant's mu. Nothing is
// compiled under any of them, and events pass under none but a read of mu.
type Tenant struct {
	server        *Server
	name, id, dir string
	logger        *slog.Logger
	terms         atomic.Pointer[terms]

	fileTable     store.Table[spec.FileInfo]
	streamTable   store.Table[streamRecord]
	jobTable      store.Table[jobRecord]
	revisionTable store.Table[revisionRecord]
	blobs         *store.Blobs
	checkpoints   *store.Checkpoints

	executor *pipeline.Executor
	flow     *job.Flow
	// connectorStates has what each connector keeps for the tenant.
	connectorStates map[*connect.Connector]any

	disk                  disk
	ingest                ingest
	memory                memory
	windows, pluginMemory *host.Budget
	// trialMemory is for the plugins of the one explanation at a time, which so cannot starve a job's.
	trialMemory                                  *host.Budget
	compiling, evaluating, explaining, archiving *gate

	// ctx ends when the tenant starts to close. loaded is closed once every saved job has been tried.
	ctx     context.Context
	cancel  context.CancelFunc
	loaded  chan struct{}
	deleted atomic.Bool

	// changing orders the changes of files, streams and jobs.
	changing sync.Mutex
	// writing lets one of the tenant's changes at a time wait for the store, which all tenants share. No lock is taken under it.
	writing sync.Mutex

	// mu guards the maps, which change only under changing too.
	mu      sync.RWMutex
	files   map[string]spec.FileInfo
	streams map[string]*stream
	jobs    map[string]*jobEntry
	// helpers counts the tenant's goroutines. None is added once ctx has ended, which it does under mu.
	helpers sync.WaitGroup
}

func (s *Server) openTenant(record tenantRecord) (_ *Tenant, err error) {
	t := &Tenant{
		server: s, name: record.Name, id: record.ID, dir: filepath.Join(s.dir, store.TenantsFolder, record.ID), logger: s.logger.With("tenant", record.Name),
		fileTable:     store.Table[spec.FileInfo]{Scope: record.ID, Kind: "file"},
		streamTable:   store.Table[streamRecord]{Scope: record.ID, Kind: "stream"},
		jobTable:      store.Table[jobRecord]{Scope: record.ID, Kind: "job"},
		revisionTable: store.Table[revisionRecord]{Scope: record.ID, Kind: "revision"},
		compiling:     newGate(1), evaluating: newGate(max(s.workers, 2)), explaining: newGate(1), archiving: newGate(1), loaded: make(chan struct{}),
		files: map[string]spec.FileInfo{}, streams: map[string]*stream{}, jobs: map[string]*jobEntry{},
	}
	files, err1 := t.fileTable.List(s.store, "")
	streams, err2 := t.streamTable.List(s.store, "")
	jobs, err3 := t.jobTable.List(s.store, "")
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	t.blobs = store.OpenBlobs(filepath.Join(t.dir, blobsFolder), wholeDisk{&t.disk})
	t.checkpoints = store.OpenCheckpoints(t.dir, len(files)+len(streams)+len(jobs) == 0, &t.disk, t.checkpointsDamaged)
	if err := t.checkpoints.Damage(); err != nil {
		t.logger.Error("the tenant's jobs are stopped", "error", err, "folder", t.dir)
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.executor, t.memory = s.executor.Share(), shareOf(s.memory)
	t.windows, t.pluginMemory, t.trialMemory = t.memory.state.Part(0), t.memory.plugins.Part(0), t.memory.plugins.Part(0)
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

func (t *Tenant) openConnectors() {
	t.connectorStates = map[*connect.Connector]any{}
	for _, c := range connectors.All {
		if c.NewState == nil {
			continue
		}
		state, watch := c.NewState(t.env(c, ""))
		t.connectorStates[c] = state
		if watch != nil {
			t.spawn(func() { watch(t.ctx) })
		}
	}
}

// load takes up the records, and leaves the compiling to another goroutine.
func (t *Tenant) load(files []spec.FileInfo, streams []streamRecord, jobs []jobRecord) error {
	for _, file := range files {
		t.blobs.Hold(file.SHA256)
		t.files[file.Name] = file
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
		t.addJob(record, revisions, nil)
		jobFolders[record.Name] = true
	}
	t.checkPositions()
	reportUnknown(t.logger, slices.Concat(
		t.blobs.Sweep(), unknownIn(filepath.Join(t.dir, "streams"), streamFolders), unknownIn(filepath.Join(t.dir, "jobs"), jobFolders)))
	t.disk.setFree(t.server.freeBytes(t.server.dir))

	for _, j := range byName(t.jobs) {
		if j.record.Deleting {
			if err := j.finishDeleting(); err != nil {
				t.logger.Warn("cannot finish deleting a job; delete it again", "job", j.name, "error", err)
			}
		}
	}
	all := byName(t.jobs)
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

// spawn starts a goroutine that close waits for, unless the tenant is closing.
func (t *Tenant) spawn(work func()) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.ctx.Err() == nil {
		t.helpers.Go(func() {
			defer t.contain(new(error))
			work()
		})
	}
}

// contain is deferred, and turns a panic into an error.
func (t *Tenant) contain(err *error) {
	if fault := recover(); fault != nil {
		t.logger.Error("internal error", "panic", fault, "stack", string(debug.Stack()))
		*err = apierror.Errorf(apierror.Internal, "an internal error, which the server's log describes")
	}
}

// follow takes up the latest terms. By its return, what they forbid has been told to stop.
func (t *Tenant) follow() {
	defer t.contain(new(error))
	t.changing.Lock()
	defer t.changing.Unlock()
	if t.ctx.Err() != nil {
		return
	}
	q := t.terms.Load().quotas
	t.disk.quota.Store(q.DiskBytes)
	t.ingest.setRate(q.EventsPerSecond)
	t.windows.SetLimit(min(q.WindowBytes, t.memory.mostWindows))
	t.pluginMemory.SetLimit(q.PluginMemoryBytes)
	t.trialMemory.SetLimit(q.PluginMemoryBytes)
	t.flow.SetBufferLimit(min(q.BufferedBytes, t.memory.mostBuffered))
	for _, s := range byName(t.streams) {
		t.refreshStream(s)
	}
	for _, j := range t.jobs {
		j.review()
	}
}

// change makes one change to the definitions.
func (t *Tenant) change(f func() error) error {
	t.changing.Lock()
	defer t.changing.Unlock()
	if t.ctx.Err() != nil {
		return t.gone()
	}
	return f()
}

func (t *Tenant) write(changes ...store.Change) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	err := t.server.store.Write(changes...)
	if errors.Is(err, store.ErrNoScope) {
		return notFound("tenant", t.name)
	}
	if err != nil && t.ctx.Err() != nil {
		return t.gone()
	}
	return err
}

func (t *Tenant) gone() error {
	if t.deleted.Load() {
		return notFound("tenant", t.name)
	}
	return errClosed
}

// within returns a context that also ends when the tenant closes.
func (t *Tenant) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

func (t *Tenant) close(ctx context.Context) (err error) {
	defer t.contain(&err)
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	// A change that is under way may yet add a job.
	t.changing.Lock()
	jobs := t.allJobs()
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
	for _, j := range t.allJobs() {
		size := j.size()
		used.Jobs, used.Rules, used.LookupEntries = used.Jobs+1, used.Rules+size.Rules, used.LookupEntries+size.LookupEntries
	}
	used.PluginMemoryBytes, _ = t.pluginMemory.Bytes()
	used.WindowBytes, _ = t.windows.Bytes()
	used.BufferedBytes, used.DiskBytes, used.EventsPerSecond = t.flow.Buffered(), t.disk.used.Load(), t.ingest.lastSecond()
	return info
}
