package tenant

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

// scope is what all parts of a tenant share: its names, its terms, its limits and its lifetime.
type scope struct {
	server        *Server
	name, id, dir string
	logger        *slog.Logger
	terms         atomic.Pointer[terms]
	limits

	// ctx ends when the tenant starts to close.
	ctx     context.Context
	cancel  context.CancelFunc
	deleted atomic.Bool

	// changing orders the changes of files, streams and jobs.
	changing sync.Mutex
	// writing lets one of the tenant's changes at a time wait for the store, which all tenants share. No lock is taken under it.
	writing sync.Mutex
	// helpers counts the tenant's goroutines. None is added once ctx has ended, which it does under spawning.
	spawning sync.Mutex
	helpers  sync.WaitGroup
}

// spawn starts a goroutine that close waits for, unless the tenant is closing.
func (t *scope) spawn(work func()) {
	t.spawning.Lock()
	defer t.spawning.Unlock()
	if t.ctx.Err() == nil {
		t.helpers.Go(func() {
			defer t.catchPanic(new(error))
			work()
		})
	}
}

// catchPanic is deferred, and turns a panic into an error.
func (t *scope) catchPanic(err *error) {
	if fault := recover(); fault != nil {
		t.logger.Error("internal error", "panic", fault, "stack", string(debug.Stack()))
		*err = apierror.Errorf(apierror.Internal, "an internal error, which the server's log describes")
	}
}

// change makes one change to the definitions.
func (t *scope) change(f func() error) error {
	t.changing.Lock()
	defer t.changing.Unlock()
	if t.ctx.Err() != nil {
		return t.gone()
	}
	return f()
}

func (t *scope) write(changes ...store.Change) error {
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

func (t *scope) gone() error {
	if t.deleted.Load() {
		return notFound("tenant", t.name)
	}
	return errClosed
}

// within returns a context that also ends when the tenant closes.
func (t *scope) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}
