package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

const keptName = "dead-letters.v1.ndjson"

// Kept is the output for the dead letters of a job that has no sink for them. Only
// one may exist for a folder. It is safe for concurrent use.
type Kept struct {
	env  connect.Env
	path string

	mu      sync.Mutex
	charged int64
}

// NewKept returns the dead letters in env.Dir, and charges env.Disk for them until
// they are cleared. It makes nothing on disk before the first one.
func NewKept(env connect.Env) *Kept {
	k := &Kept{env: env, path: filepath.Join(env.Dir, keptName)}
	k.recount()
	return k
}

// recount brings the charge in line with the file.
func (k *Kept) recount() {
	var size int64
	if info, err := os.Stat(k.path); err == nil {
		size = info.Size()
	}
	if size != k.charged {
		k.env.Disk.Add(size - k.charged)
		k.charged = size
	}
}

// Open returns a writer.
func (k *Kept) Open(context.Context) (connect.Writer, error) { return &writer{append: k.append}, nil }

func (k *Kept) append(_ context.Context, lines []byte) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.env.Disk.Take(int64(len(lines))); err != nil {
		advice := "ask the admin to raise disk_bytes, or give the job a sink with dead_letters"
		if k.charged > 0 {
			advice = fmt.Sprintf("download the %d bytes that are kept with GET and clear them with DELETE on /v1/tenants/%s/jobs/{job}/dead-letters/log, %s",
				k.charged, k.env.Tenant, advice)
		}
		return apierror.Errorf(apierror.OverQuota, "the dead letters cannot be kept: %v; %s", err, advice)
	}
	k.charged += int64(len(lines))
	defer k.recount()
	return keptFault(appendFile(k.path, lines))
}

// Reader returns the whole lines that are kept now. Later writes and Clear do not change them.
func (k *Kept) Reader() (io.ReadCloser, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	file, err := os.OpenFile(k.path, os.O_RDWR|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(strings.NewReader("")), nil
	}
	if err != nil {
		return nil, keptFault(err)
	}
	if err := mend(file); err != nil {
		_ = file.Close()
		return nil, keptFault(err)
	}
	k.recount()
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, 0, k.charged), file}, nil
}

// Clear deletes the dead letters, and gives their bytes back to the quota.
func (k *Kept) Clear() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	defer k.recount()
	if err := os.Remove(k.path); !errors.Is(err, fs.ErrNotExist) {
		return keptFault(err)
	}
	return nil
}

func keptFault(err error) error { return folder.Fault("the file of kept dead letters", err) }
