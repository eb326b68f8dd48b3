// Package control keeps the server's definitions, checks them against grants and
// quotas, and makes the flows follow them. It knows no HTTP, and trusts its caller
// to have checked who is asking.
//
// A method that changes a definition returns once the change is durable. An error
// that is a [*spec.Error] is for the caller's eyes; any other is internal.
package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

const (
	// loadPatience is how long Open waits for rules to compile. A tenant that takes
	// longer goes on loading while the others are served.
	loadPatience = 10 * time.Second
	// drainPatience is how long the jobs of a deleted tenant may finish their work.
	drainPatience = 2 * time.Second
)

var (
	tenantTable     = store.Table[tenantRecord]{Scope: store.Root, Kind: "tenant"}
	connectionTable = store.Table[spec.Connection]{Scope: store.Root, Kind: "connection"}
	tokenTable      = store.Table[tokenRecord]{Scope: store.Root, Kind: "token"}

	errClosed = spec.Errorf(spec.Unavailable, "the server is shutting down")
)

// Options set up a [Server].
type Options struct {
	DataDir string
	// Workers is the number of workers; 0 means one for each core.
	Workers int
	// AdminToken, if set, is accepted as the admin's, and is not stored.
	AdminToken string
	Logger     *slog.Logger
}

// Server is safe for concurrent use, as are its tenants.
type Server struct {
	dir      string
	workers  int
	logger   *slog.Logger
	store    *store.Store
	executor *pipeline.Executor
	// standIn holds a job's place in the flow until its own rules are compiled. It decides nothing.
	standIn *host.Ruleset

	// admin orders the admin's changes, and is taken before any other lock.
	admin  sync.Mutex
	closed bool

	// mu guards the maps, which change only under admin too. No lock is taken under it.
	mu          sync.RWMutex
	tenants     map[string]*Tenant
	connections map[string]spec.Connection
	tokens      map[tokenHash]spec.Token
	// given is the hash of Options.AdminToken.
	given *tokenHash
}

// Open brings every job back to its expected status. generated is the admin's
// token, if there was none and one was made.
func Open(options Options) (server *Server, generated string, err error) {
	if options.DataDir == "" {
		return nil, "", errors.New("the server needs a data directory")
	}
	s := &Server{
		workers: cmp.Or(max(options.Workers, 0), runtime.GOMAXPROCS(0)), logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		tenants: map[string]*Tenant{}, connections: map[string]spec.Connection{}, tokens: map[tokenHash]spec.Token{},
	}
	if s.dir, err = filepath.Abs(options.DataDir); err != nil {
		return nil, "", err
	}
	if s.standIn, err = loadStandIn(); err != nil {
		return nil, "", err
	}
	if s.store, err = store.Open(s.dir); err != nil {
		return nil, "", err
	}
	s.executor = pipeline.NewExecutor(s.workers)
	if err = s.load(); err == nil {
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

func (s *Server) load() error {
	connections, err := connectionTable.List(s.store, "")
	if err != nil {
		return err
	}
	for _, connection := range connections {
		s.connections[connection.Name] = connection
	}
	records, err := tenantTable.List(s.store, "")
	if err != nil {
		return err
	}
	folders := map[string]bool{}
	for _, record := range records {
		t, err := s.openTenant(record)
		if err != nil {
			return fmt.Errorf("tenant %s: %w", record.Name, err)
		}
		s.tenants[record.Name], folders[record.ID] = t, true
	}
	sweep(filepath.Join(s.dir, "tenants"), folders, s.logger)
	ctx, cancel := context.WithTimeout(context.Background(), loadPatience)
	defer cancel()
	for _, t := range s.tenants {
		select {
		case <-t.loaded:
		case <-ctx.Done():
		}
	}
	return nil
}

// sweep removes the folders whose owners were deleted just before a crash.
func sweep(dir string, keep map[string]bool, logger *slog.Logger) {
	entries, _ := os.ReadDir(dir) // It may not exist.
	for _, entry := range entries {
		if !keep[entry.Name()] {
			remove(filepath.Join(dir, entry.Name()), logger)
		}
	}
}

func remove(dir string, logger *slog.Logger) {
	if err := os.RemoveAll(dir); err != nil {
		logger.Warn("cannot remove a folder that is no longer needed", "error", err)
	}
}

// Close drains the jobs until ctx ends.
func (s *Server) Close(ctx context.Context) error {
	s.admin.Lock()
	defer s.admin.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	tenants := s.Tenants()
	errs := make([]error, len(tenants))
	var closing sync.WaitGroup
	for i, t := range tenants {
		closing.Go(func() { errs[i] = t.close(ctx) })
	}
	closing.Wait()
	s.executor.Close()
	return errors.Join(append(errs, s.store.Close(), s.standIn.Close())...)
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
func (s *Server) Tenants() []*Tenant {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return byName(s.tenants)
}

// byName returns a map's values in the order of its keys. The result is not nil.
func byName[T any](m map[string]T) []T {
	values := make([]T, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}

// Tenant finds a tenant.
func (s *Server) Tenant(name string) (*Tenant, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.tenants[name]; t != nil {
		return t, nil
	}
	return nil, notFound("tenant", name)
}

// PutTenant adds or changes a tenant. What loses its grant stops at once.
func (s *Server) PutTenant(definition spec.Tenant) error {
	return s.administer(func() error {
		if err := s.checkTenant(definition); err != nil {
			return err
		}
		definition.Grants = slices.Clone(definition.Grants)
		if t := s.tenants[definition.Name]; t != nil {
			if err := s.store.Write(tenantTable.Put(t.name, tenantRecord{definition, t.id})); err != nil {
				return err
			}
			t.follow(s.termsOf(definition))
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
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tenants[t.name] = t
		return nil
	})
}

func (s *Server) checkTenant(definition spec.Tenant) error {
	if err := cmp.Or(checkName("tenant", definition.Name), checkQuotas(definition.Quotas)); err != nil {
		return err
	}
	granted := map[string]bool{}
	for _, grant := range definition.Grants {
		if _, ok := s.connections[grant.Connection]; !ok {
			return spec.Errorf(spec.Invalid, "cannot grant connection %.64q, which does not exist", grant.Connection)
		}
		if granted[grant.Connection] {
			return spec.Errorf(spec.Invalid, "connection %q is granted twice; for a second prefix, add a second connection", grant.Connection)
		}
		granted[grant.Connection] = true
	}
	return nil
}

// DeleteTenant stops a tenant's jobs, and removes all that it has.
func (s *Server) DeleteTenant(name string) error {
	return s.administer(func() error {
		t, err := s.Tenant(name)
		if err != nil {
			return err
		}
		changes := []store.Change{tenantTable.Delete(name), store.DeleteScope(t.id)}
		for _, token := range s.tokens {
			if token.Tenant == name {
				changes = append(changes, tokenTable.Delete(token.ID))
			}
		}
		if err := s.store.Write(changes...); err != nil {
			return err
		}
		s.mu.Lock()
		delete(s.tenants, name)
		maps.DeleteFunc(s.tokens, func(_ tokenHash, token spec.Token) bool { return token.Tenant == name })
		s.mu.Unlock()

		ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
		defer cancel()
		t.deleted.Store(true)
		if err := t.close(ctx); err != nil {
			t.logger.Warn("the deleted tenant's jobs did not end cleanly", "error", err)
		}
		remove(t.dir, t.logger)
		return nil
	})
}
