package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

// maxVaryingFiles leaves room in the ledger for the sinks with fixed paths, whatever events hold.
const maxVaryingFiles = maxLedgerFiles * 9 / 10

const maxNameBytes = 255

var errTooManyFiles = errors.New("the tenant's sinks have made as many files as they may")

// CheckDestination implements [connect.VaryingOutput].
func (o output) CheckDestination(path string) error {
	// The file system would refuse the name only once its folders are made, which no limit would then count.
	if slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool { return len(name) > maxNameBytes }) {
		return fmt.Errorf("the name of a file or a folder may have at most %d bytes", maxNameBytes)
	}
	_, err := folder.Find(o.env, path)
	return err
}

// OpenVarying implements [connect.VaryingOutput]. Its writer has one file open at a time.
func (o output) OpenVarying(context.Context) (connect.Writer, error) {
	root, err := o.place.Root(false)
	if err == nil {
		_ = root.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, folder.Cause(err)
	}
	o.mostFiles = min(o.mostFiles, maxVaryingFiles)
	return &varyingWriter{output: o}, nil
}

type varyingWriter struct {
	writer
	output output
}

func (w *varyingWriter) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	err := w.failed
	if err == nil {
		err = connect.WriteEach(out, func(path string, parts *pipeline.Output) error { return w.writeFile(ctx, path, parts) })
	}
	if ctx.Err() == nil {
		w.failed = err
	}
	confirm(err)
}

// writeFile refuses the parts if the fault is that one file's, which must not hold up the others.
func (w *varyingWriter) writeFile(ctx context.Context, path string, parts *pipeline.Output) (err error) {
	o := w.output
	o.place, err = folder.Find(o.env, path)
	if err != nil {
		return err
	}
	o.path = filepath.Join(o.env.Connection.Address, path)
	err = o.appendCharged(ctx, &w.writer, parts.Data)
	if err == nil {
		return nil
	}
	_, missing := os.Lstat(o.path)
	if protected := missing == nil && errors.Is(err, fs.ErrPermission); !protected && !folder.OfName(err) && !errors.Is(err, errTooManyFiles) {
		return err
	}
	for i := range parts.Parts {
		parts.Refused = append(parts.Refused, pipeline.Refusal{Part: i, Reason: err.Error()})
	}
	return nil
}
