package file

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	ledgerName     = "sink-files.v1.ndjson"
	maxLedgerFiles = 100_000
	// recountPause is the least time between two looks at all the files.
	recountPause = time.Second
)

// Ledger charges a tenant for the files that its sinks have opened, at their present
// sizes. It outlives the sinks: a file counts until someone moves or removes it.
// Only one may exist for a folder. It is safe for concurrent use.
type Ledger struct {
	disk connect.Disk
	path string

	// mu guards the list on disk too.
	mu    sync.Mutex
	files map[string]*entry
}

// entry is a line of the ledger.
type entry struct {
	Path    string `json:"path"`
	charged int64
	// writers keep a file that does not exist yet from being forgotten.
	writers int
}

// OpenLedger reads the ledger in a tenant's folder, and charges disk for its files.
// If it cannot be read, the ledger that comes with the error is empty.
func OpenLedger(dir string, disk connect.Disk) (*Ledger, error) {
	l := &Ledger{disk: disk, path: filepath.Join(dir, ledgerName), files: map[string]*entry{}}
	data, err := os.ReadFile(l.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return l, err
	}
	for line := range bytes.Lines(data) {
		// A crash can leave half a line, whose file was never opened.
		if e := new(entry); json.Unmarshal(line, e) == nil {
			l.files[e.Path] = e
		}
	}
	l.recount()
	return l, nil
}

// Watch notices files that others rotate or remove, until ctx ends.
func (l *Ledger) Watch(ctx context.Context) {
	const idleShare = 50
	for pause := recountPause; sleep.For(ctx, pause) == nil; {
		began := time.Now()
		l.recount()
		pause = max(recountPause, idleShare*time.Since(began))
	}
}

// begin lists a file durably before it is written. The caller then calls end.
func (l *Ledger) begin(path string, mostFiles int) (*entry, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.files[path]
	if e == nil {
		if len(l.files) >= mostFiles {
			return nil, fmt.Errorf("%w, %d; ask the admin to remove some", errTooManyFiles, mostFiles)
		}
		e = &entry{Path: path}
		if err := appendFile(l.path, encode(e)); err != nil {
			return nil, folder.Fault("it cannot be noted for the disk quota", err)
		}
		l.files[path] = e
	}
	e.writers++
	return e, nil
}

// end replaces the bytes that were taken for a write with what the file has gained.
func (l *Ledger) end(e *entry, taken int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.writers--
	e.charged += taken
	l.measure(e)
}

// measure brings a charge in line with its file, under mu, and reports whether that is gone.
func (l *Ledger) measure(e *entry) (gone bool) {
	var size int64
	switch info, err := os.Stat(e.Path); {
	case err != nil:
		gone = errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
	case info.Mode().IsRegular():
		size = info.Size()
	default:
		gone = true
	}
	l.disk.Add(size - e.charged)
	e.charged = size
	return gone
}

func (l *Ledger) recount() {
	l.mu.Lock()
	entries := slices.Collect(maps.Values(l.files))
	l.mu.Unlock()
	shrunk := false
	for _, e := range entries {
		l.mu.Lock()
		if e.writers == 0 && l.measure(e) {
			delete(l.files, e.Path)
			shrunk = true
		}
		l.mu.Unlock()
	}
	if !shrunk {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// The old list is as good as the new one, only longer.
	_ = folder.Replace(filepath.Dir(l.path), ledgerName, encode(slices.Collect(maps.Values(l.files))...))
}

func encode(entries ...*entry) (lines []byte) {
	for _, e := range entries {
		line, _ := json.Marshal(e) // An entry holds only a text.
		lines = append(append(lines, line...), '\n')
	}
	return lines
}
