// Package file appends lines to a file: a tenant's own within a granted folder, or
// the dead letters that the server keeps.
package file

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// roomPause is how often a write that waits for the disk quota asks again.
const roomPause = 250 * time.Millisecond

// Connector declares the type file as a sink. Its state is the tenant's [Ledger].
var Connector = &connect.Connector{
	Type: connect.File, Doc: "A file, to which lines are appended. A connection's address is the absolute path of a folder.",
	CheckConnection: folder.Check, Descriptors: 1, SinkKeys: []string{"path"},
	NewState: func(env connect.Env) (any, func(context.Context)) {
		ledger, err := OpenLedger(env.Dir, env.Disk)
		if err != nil {
			env.Logger.Warn("what file sinks wrote earlier does not count against the quota, since its list cannot be read", "error", err)
		}
		return ledger, ledger.Watch
	},
	NewOutput: func(env connect.Env, sink connect.SinkDefinition) (connect.Output, error) {
		return env.State.(*Ledger).NewOutput(env, sink)
	},
}

// NewOutput returns the destination of a file sink, whose writes wait while the ledger's disk has no room.
func (l *Ledger) NewOutput(env connect.Env, sink connect.SinkDefinition) (connect.Output, error) {
	place, err := folder.Find(env, sink.Path)
	if err != nil {
		return nil, err
	}
	return output{place, filepath.Join(env.Connection.Address, place.Path), l, env, maxLedgerFiles}, nil
}

type output struct {
	place folder.Place
	// path is the host's, which the tenant is not shown.
	path   string
	ledger *Ledger
	env    connect.Env
	// mostFiles is how many files the ledger may list for the output to add one.
	mostFiles int
}

func (o output) Open(ctx context.Context) (connect.Writer, error) {
	w := new(writer)
	w.append = func(ctx context.Context, lines []byte) error { return o.appendCharged(ctx, w, lines) }
	if err := w.append(ctx, nil); err != nil {
		return nil, err
	}
	return w, nil
}

// appendCharged appends within the disk quota, for which w waits.
func (o output) appendCharged(ctx context.Context, w *writer, lines []byte) error {
	if err := w.awaitRoom(ctx, o.ledger.disk, int64(len(lines))); err != nil {
		return err
	}
	e, err := o.ledger.begin(o.path, o.mostFiles)
	if err != nil {
		o.ledger.disk.Add(-int64(len(lines)))
		return o.place.Fault(err)
	}
	defer o.ledger.end(e, int64(len(lines)))
	return o.append(ctx, lines)
}

// append opens the file by its name each time, which costs little beside the fsync
// and follows any rotation.
func (o output) append(ctx context.Context, lines []byte) (err error) {
	defer func() { err = o.place.Fault(err) }()
	root, err := o.place.Root(true)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	file, info, err := folder.Open(root, o.place.Name, os.O_RDWR|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info.Size() == 0 || lines == nil {
		if err := folder.Sync(root.Open(path.Dir(o.place.Name))); err != nil {
			return err
		}
	}
	if err := lock(ctx, file); err != nil {
		return err
	}
	return appendLines(file, lines)
}

// writer fails every write after one that failed, so that no batch overtakes another.
type writer struct {
	append func(ctx context.Context, lines []byte) error
	failed error
	// short is the quota's last refusal, while a write waits.
	short atomic.Pointer[error]
}

// awaitRoom takes bytes of the quota. To fail instead would detach the job, which loses events on some streams.
func (w *writer) awaitRoom(ctx context.Context, disk connect.Disk, bytes int64) error {
	defer w.short.Store(nil)
	for {
		refusal := disk.Take(bytes)
		if refusal == nil {
			return nil
		}
		w.short.Store(&refusal)
		if err := sleep.For(ctx, roomPause); err != nil {
			return err
		}
	}
}

// Obstacle implements [connect.Waiter].
func (w *writer) Obstacle() error {
	if refusal := w.short.Load(); refusal != nil {
		return *refusal
	}
	return nil
}

func (w *writer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	err := w.failed
	if err == nil {
		err = w.append(ctx, out.Data)
		if ctx.Err() == nil {
			w.failed = err
		}
	}
	confirm(err)
}

func (*writer) Close() error { return nil }
