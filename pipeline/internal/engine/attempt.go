package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"maps"
	"os"
	"syscall"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// These keep a stalled S3 from ending all reloads.
const (
	statTimeout = 30 * time.Second
	loadTimeout = 10 * time.Minute
)

// versions gives the version of each file by name. It is never changed once its
// attempt has ended.
type versions map[string]string

// The versions of what is not a plain file. The text of an error would not do, as
// it can differ with each request.
const (
	missing    = "missing"
	unreadable = "unreadable"
	pipe       = "pipe"
)

var seed = maphash.MakeSeed()

// attempt is one reading of the files. It reads them for that load, and notes
// the version of each, even of those that it cannot read.
type attempt struct {
	store  *storage.Store
	first  bool
	settle time.Duration

	// files holds the version that each had before it was read.
	files versions
	globs []host.Glob
	// fresh are the local files that may not have settled, with what they held.
	fresh []content
	// settled is when every file will have had time to settle.
	settled time.Time
	// writing names a file that was found open for writing.
	writing string
	// mayPass says that a failure can end with no new version, as by chmod.
	mayPass bool

	rules *host.Ruleset
	err   error
}

type content struct {
	kind host.FileKind
	name string
	sum  uint64
}

// load makes attempts until one has read files that were at rest. Only ctx and,
// for the first load, patience cut that short.
func (r *Rules) load(ctx context.Context, first bool) *attempt {
	waitCtx, cancel := ctx, context.CancelFunc(func() {})
	if first {
		waitCtx, cancel = context.WithTimeout(ctx, r.timing.patience)
	}
	defer cancel()
	for told := false; ; told = true {
		a := r.compile(ctx, first)
		file := r.findChanging(ctx, a)
		if file == "" && ctx.Err() == nil {
			return a
		}
		r.discard(a.rules)
		if !told && ctx.Err() == nil {
			r.opts.Logger.Info("waiting for a file that is being written", "file", file)
		}
		if !r.awaitRest(waitCtx, a.files) {
			err := context.Cause(ctx)
			if err == nil {
				err = fmt.Errorf("%s is still being written after %v; write it under another name and rename it", file, r.timing.patience)
			}
			return &attempt{err: err}
		}
	}
}

func (r *Rules) compile(ctx context.Context, first bool) *attempt {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	a := &attempt{store: r.opts.Store, first: first, settle: r.timing.settle, files: versions{}}
	a.rules, a.err = (&Loader{Resolver: a}).Load(ctx, r.opts.Path, r.opts.Host)
	if invalid, ok := errors.AsType[*host.LoadError](a.err); ok {
		a.globs = invalid.Globs
	} else if a.err == nil {
		a.globs = a.rules.Globs()
	}
	return a
}

// Read implements [host.Resolver].
func (a *attempt) Read(ctx context.Context, kind host.FileKind, name string) ([]byte, error) {
	version, path := versionOf(ctx, a.store, name), storage.LocalPath(name)
	if _, again := a.files[name]; !again {
		a.files[name] = version
	}
	switch {
	case version == pipe && a.first:
		return a.store.Read(ctx, kind, name)
	case version == pipe:
		return nil, fmt.Errorf("%s is a pipe or device, which cannot be read again", name)
	case hasWriter(path):
		a.writing = name
		return nil, fmt.Errorf("%s is being written", name)
	}
	// A start need not wait for files that have long been as they are.
	fresh := !a.first || path != "" && modifiedWithin(path, a.settle)
	if fresh {
		a.settled = time.Now().Add(a.settle)
	}
	data, err := a.store.Read(ctx, kind, name)
	if err != nil {
		_, system := errors.AsType[syscall.Errno](err)
		a.mayPass = a.mayPass || version != missing && (system || path == "")
	} else if fresh && path != "" {
		a.fresh = append(a.fresh, content{kind, name, maphash.Bytes(seed, data)})
	}
	return data, err
}

// ReadDir implements [host.FolderReader].
func (a *attempt) ReadDir(ctx context.Context, folder string) ([]string, error) {
	return a.store.ReadDir(ctx, folder)
}

// findChanging lets the files of an attempt settle. It then names one that is not
// as it was read or that has a writer, or returns "".
func (r *Rules) findChanging(ctx context.Context, a *attempt) string {
	if a.writing != "" || sleep.For(ctx, time.Until(a.settled)) != nil {
		return a.writing
	}
	// A file's time is too coarse to show a rewrite that follows a write at once.
	for _, c := range a.fresh {
		if versionOf(ctx, a.store, c.name) != a.files[c.name] {
			return c.name
		}
		if data, err := a.store.Read(ctx, c.kind, c.name); err != nil || maphash.Bytes(seed, data) != c.sum {
			return c.name
		}
	}
	return changing(a.files, r.look(ctx, a.files, true))
}

// awaitRest returns true once another attempt is worth its cost: when the files
// are at rest, or when there is a new rule file, which may name others.
func (r *Rules) awaitRest(ctx context.Context, tried versions) bool {
	for before, path := tried, r.opts.Path; sleep.For(ctx, r.timing.settle) == nil; {
		now := r.look(ctx, before, true)
		if changing(before, now) == "" || now[path] != tried[path] && now[path] == before[path] {
			return true
		}
		before = now
	}
	return false
}

// changing names a file that has changed or has a writer, or returns "".
func changing(before, now versions) string {
	for name, version := range now {
		if version != before[name] || hasWriter(storage.LocalPath(name)) {
			return name
		}
	}
	return ""
}

// look returns the present versions of files. Unless remote is set, those in S3
// are taken to be unchanged.
func (r *Rules) look(ctx context.Context, files versions, remote bool) versions {
	now := maps.Clone(files)
	for name := range files {
		if remote || storage.LocalPath(name) != "" {
			now[name] = versionOf(ctx, r.opts.Store, name)
		}
	}
	return now
}

func versionOf(ctx context.Context, store *storage.Store, name string) string {
	ctx, cancel := context.WithTimeout(ctx, statTimeout)
	defer cancel()
	switch entry, err := store.Stat(ctx, name); {
	case errors.Is(err, fs.ErrNotExist):
		return missing
	case err != nil:
		return unreadable
	case entry.Size < 0:
		return pipe
	default:
		return entry.Version
	}
}

func modifiedWithin(path string, d time.Duration) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) < d
}
