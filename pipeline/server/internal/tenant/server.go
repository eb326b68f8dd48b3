// Package tenant keeps the server's definitions, checks them against grants and
// quotas, and makes the flows follow them. It knows no HTTP, and trusts its caller
// to have checked who is asking.
//
// A method that changes a definition returns once the change is durable. An error
// that is a [*apierror.Error] is for the caller's eyes; any other is internal.
package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

const (
	// loadPatience is how long Open waits for rules to compile. A tenant that takes
	// longer goes on loading while the others are served.
	loadPatience = 10 * time.Second
	// drainPatience is how long the jobs of a deleted tenant may finish their work.
	drainPatience = 2 * time.Second
	// Patience is the longest that the admin or a shutdown waits for a tenant that has been told to stop or change.
	Patience = 3 * time.Second
)

var (
	tenantTable = store.Table[tenantRecord]{Scope: store.Root, Kind: "tenant"}
	// removedTable has the ids of deleted tenants whose folders may still exist.
	removedTable = store.Table[string]{Scope: store.Root, Kind: "removed"}
	tokenTable   = store.Table[tokenRecord]{Scope: store.Root, Kind: "token"}

	errClosed = apierror.Errorf(apierror.Unavailable, "the server is shutting down")
)

// Options set up a [Server].
type Options struct {
	DataDir string
	// Workers is the number of workers; 0 means one for each core.
	Workers int
	// AdminToken, if set, is accepted as the admin's, and is not stored.
	AdminToken string
	// SecretKeys encrypt the connections' secrets. The first is used, and the others only read what they encrypted.
	SecretKeys []string
	// ForgetSecrets empties the secrets that none of the keys decrypts, in place of refusing to open.
	ForgetSecrets bool
	Logger        *slog.Logger

	// Memory is what the tenants share. The default is [host.ProcessMemory].
	Memory *host.Memory

	// freeBytes, if set, stands in for the disk's own account of its free space.
	freeBytes func(dir string) int64
}

// Server is safe for concurrent use, as are its tenants.
type Server struct {
	dir       string
	workers   int
	logger    *slog.Logger
	store     *store.Store
	executor  *pipeline.Executor
	keys      keys
	openFiles int
	memory    *host.Memory
	freeBytes func(dir string) int64

	// background counts the watcher of the disk, which stopWatching ends, and the removals of tenants.
	background   sync.WaitGroup
	stopWatching context.CancelFunc
	backingUp    sync.Mutex

	// admin orders the admin's changes, and is taken before any other lock. No lock of a tenant
	// that is in service is taken under it, so it is held only for the store.
	admin  sync.Mutex
	closed bool

	tenants     *catalog[*Tenant]
	connections *catalog[connect.Connection]
	tokens      *catalog[spec.Token] // by the hash of the secret
	// given is the hash of Options.AdminToken.
	given string
}

// Open brings every job back to its expected status. generated is the admin's
// token, if there was none and one was made.
func Open(options Options) (server *Server, generated string, err error) {
	if options.DataDir == "" {
		return nil, "", errors.New("the server needs a data directory")
	}
	s := &Server{
		workers: cmp.Or(max(options.Workers, 0), runtime.GOMAXPROCS(0)), logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		tenants: newCatalog[*Tenant]("tenant"), connections: newCatalog[connect.Connection]("connection"), tokens: newCatalog[spec.Token]("token"),
	}
	s.memory = cmp.Or(options.Memory, host.ProcessMemory())
	s.openFiles, s.freeBytes = OpenFileLimit(), freeBytes
	if options.freeBytes != nil {
		s.freeBytes = options.freeBytes
	}
	if s.keys, err = newKeys(options.SecretKeys); err != nil {
		return nil, "", err
	}
	if s.dir, err = filepath.Abs(options.DataDir); err != nil {
		return nil, "", err
	}
	if s.store, err = store.Open(s.dir); err != nil {
		return nil, "", err
	}
	s.executor = pipeline.NewExecutor(s.workers)
	var watching context.Context
	watching, s.stopWatching = context.WithCancel(context.Background())
	s.background.Go(func() { s.watchDisk(watching) })
	err = s.loadConnections(options.ForgetSecrets)
	if err == nil {
		err = s.loadTenants()
	}
	if err == nil {
		// This comes last, since a token that is made must reach the admin.
		generated, err = s.loadTokens(options.AdminToken)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
		defer cancel()
		return nil, "", errors.Join(err, s.Close(ctx))
	}
	return s, generated, nil
}

func (s *Server) loadTenants() error {
	records, err1 := tenantTable.List(s.store, "")
	removed, err2 := removedTable.List(s.store, "")
	if err := errors.Join(err1, err2); err != nil {
		return s.store.Damaged(err)
	}
	remove(filepath.Join(s.dir, stagingFolder), s.logger)
	for _, id := range removed {
		s.removeFolder(id)
	}
	folders := map[string]bool{}
	for _, record := range records {
		t, err := s.openTenant(record)
		if err != nil {
			return s.store.Damaged(fmt.Errorf("tenant %s: %w", record.Name, err))
		}
		folders[record.ID] = true
		s.tenants.put(record.Name, t)
	}
	reportUnknown(s.logger, unknownIn(filepath.Join(s.dir, store.TenantsFolder), folders))
	ctx, cancel := context.WithTimeout(context.Background(), loadPatience)
	defer cancel()
	for _, t := range s.Tenants() {
		sleep.Until(ctx, t.loaded)
	}
	return nil
}

// removeFolder finishes the deletion of a tenant. If it fails, the next start does it.
func (s *Server) removeFolder(id string) {
	err := os.RemoveAll(filepath.Join(s.dir, store.TenantsFolder, id))
	if err == nil {
		err = s.store.Write(removedTable.Delete(id))
	}
	if err != nil {
		s.logger.Warn("cannot remove the folder of a deleted tenant", "folder", id, "error", err)
	}
}

func remove(dir string, logger *slog.Logger) {
	if err := os.RemoveAll(dir); err != nil {
		logger.Warn("cannot remove a folder that is no longer needed", "error", err)
	}
}

// await runs work that a tenant can hold up, and reports whether it finished by [Patience] after the end of ctx. If not, it goes on.
func await(ctx context.Context, work func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	sleep.Until(ctx, done)
	return sleep.Within(Patience, done)
}

// Close drains the jobs until ctx ends. It leaves behind those that have not stopped
// [Patience] later: the next start goes on from their last saved positions.
func (s *Server) Close(ctx context.Context) error {
	s.admin.Lock()
	closed := s.closed
	s.closed = true
	s.admin.Unlock()
	if closed {
		return nil
	}
	s.stopWatching()
	tenants := s.Tenants()
	errs := make([]error, len(tenants))
	finished := await(ctx, func() {
		for i, t := range tenants {
			s.background.Go(func() { errs[i] = t.close(ctx) })
		}
		s.background.Wait()
		s.executor.Close()
	})
	if finished {
		return errors.Join(append(errs, s.store.Close())...)
	}
	s.logger.Warn("some jobs did not stop in time; they go on from their saved positions at the next start")
	var unsaved []error
	for _, t := range tenants {
		unsaved = append(unsaved, t.checkpoints.Close())
	}
	return errors.Join(append(unsaved, s.store.Close())...)
}

// announce has tenants take up their new terms. One that is busy does so after it has returned.
func announce(tenants []*Tenant) {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	await(now, func() {
		var following sync.WaitGroup
		for _, t := range tenants {
			following.Go(t.follow)
		}
		following.Wait()
	})
}

// administer makes one of the admin's changes.
func (s *Server) administer(change func() error) error {
	s.admin.Lock()
	defer s.admin.Unlock()
	if s.closed {
		return errClosed
	}
	return change()
}

// Tenants lists the tenants by name.
func (s *Server) Tenants() []*Tenant { return s.tenants.all() }

// Tenant finds a tenant.
func (s *Server) Tenant(name string) (*Tenant, error) { return s.tenants.get(name) }

// PutTenant adds or changes a tenant. What loses its grant stops at once.
func (s *Server) PutTenant(definition spec.Tenant) error {
	var changed []*Tenant
	err := s.administer(func() error {
		if err := s.checkTenant(definition); err != nil {
			return err
		}
		definition.Grants = slices.Clone(definition.Grants)
		if t := s.tenants.entries[definition.Name]; t != nil {
			if err := s.store.Write(tenantTable.Put(t.name, tenantRecord{definition, t.id})); err != nil {
				return err
			}
			t.terms.Store(s.termsOf(definition))
			changed = append(changed, t)
			return nil
		}
		record := tenantRecord{definition, newID(definition.Name)}
		if err := s.store.Write(store.AddScope(record.ID), tenantTable.Put(record.Name, record)); err != nil {
			return err
		}
		t, err := s.openTenant(record)
		if err != nil {
			return errors.Join(err, s.store.Write(store.DeleteScope(record.ID), tenantTable.Delete(record.Name)))
		}
		<-t.loaded
		s.tenants.put(t.name, t)
		return nil
	})
	announce(changed)
	return err
}

func (s *Server) checkTenant(definition spec.Tenant) error {
	if err := cmp.Or(checkName("tenant", definition.Name), settings.CheckAPI(definition)); err != nil {
		return refusal("", err)
	}
	granted := map[string]bool{}
	for _, grant := range definition.Grants {
		if _, ok := s.connections.entries[grant.Connection]; !ok {
			return apierror.Errorf(apierror.Invalid, "cannot grant connection %.64q, which does not exist", grant.Connection)
		}
		if granted[grant.Connection] {
			return apierror.Errorf(apierror.Invalid, "connection %q is granted twice; for a second prefix, add a second connection", grant.Connection)
		}
		granted[grant.Connection] = true
	}
	return nil
}

// DeleteTenant stops a tenant's jobs, and removes all that it has. The tenant is gone when
// it returns, but the folder of one whose jobs are slow to stop is removed later.
func (s *Server) DeleteTenant(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
	defer cancel()
	removed := make(chan struct{})
	err := s.administer(func() error {
		t, err := s.Tenant(name)
		if err != nil {
			return err
		}
		if err := s.store.Write(append(t.removal(s.tokens.all()), removedTable.Put(t.id, t.id))...); err != nil {
			return err
		}
		t.deleted.Store(true)
		for hash, token := range s.tokens.entries {
			if token.Tenant == name {
				s.tokens.remove(hash)
			}
		}
		s.tenants.remove(name)
		s.background.Go(func() {
			defer close(removed)
			if err := t.close(ctx); err != nil {
				t.logger.Warn("the deleted tenant's jobs did not end cleanly", "error", err)
			}
			s.removeFolder(t.id)
		})
		return nil
	})
	if err == nil {
		await(ctx, func() { <-removed })
	}
	return err
}

// removal deletes the tenant's records, and those of the tokens that are its own.
func (t *scope) removal(tokens []spec.Token) []store.Change {
	changes := []store.Change{tenantTable.Delete(t.name), store.DeleteScope(t.id)}
	for _, token := range tokens {
		if token.Tenant == t.name {
			changes = append(changes, tokenTable.Delete(token.ID))
		}
	}
	return changes
}
