// Package file appends lines to a file: a tenant's own within a granted folder, or
// the dead letters that the server keeps.
package file

import (
	"context"
	"os"
	"path"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// CheckConnection checks the admin's definition of a folder.
func CheckConnection(c spec.Connection) error { return folder.Check(c) }

// NewOutput returns the destination of a file sink.
func NewOutput(env connect.Env, sink spec.Sink) (connect.Output, error) {
	place, err := folder.Find(env, sink.Path)
	if err != nil {
		return nil, err
	}
	return output{place}, nil
}

type output struct{ place folder.Place }

func (o output) Open(ctx context.Context) (connect.Writer, error) {
	if err := o.append(ctx, nil); err != nil {
		return nil, err
	}
	return &writer{append: o.append}, nil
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
}

func (w *writer) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	err := w.failed
	if err == nil {
		if err = w.append(ctx, out.Data); ctx.Err() == nil {
			w.failed = err
		}
	}
	confirm(err)
}

func (*writer) Close() error { return nil }
