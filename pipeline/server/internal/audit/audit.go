// Package audit records who changed what, and who was refused, as lines of JSON.
package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/internal/note"
)

const (
	// Version is that of an [Entry].
	Version = 1
	// MaxBytes is the size at which the server's log is rotated.
	MaxBytes = 16 << 20
	// rotated is the number of earlier files, PATH.1 being the newest.
	rotated = 4
	maxText = 512
	// noteSuffix names the note of the size and checksum that the file had when it was last synced.
	noteSuffix = ".written"

	refusalsPerSecond = 1
	refusalBurst      = 200
)

// Entry is one request. It holds no header, query or body.
type Entry struct {
	Version   int       `json:"version"`
	Time      time.Time `json:"time"`
	TokenID   string    `json:"token_id,omitempty" doc:"Missing if the caller had no valid token."`
	TokenName string    `json:"token_name,omitempty"`
	Tenant    string    `json:"tenant,omitempty" doc:"The token's tenant, or else the one in the path."`
	Method    string    `json:"method"`
	Path      string    `json:"path"`
	Object    string    `json:"object,omitempty" doc:"The name or id of what a POST made."`
	Status    int       `json:"status"`
	Remote    string    `json:"remote"`
	Omitted   int64     `json:"omitted,omitempty" doc:"The caller's earlier refusals that came too fast to be recorded."`
}

// Log is safe for concurrent use.
type Log struct {
	path     string
	maxBytes int64

	mu       sync.Mutex
	file     *os.File // nil after a failure, so that the next entry opens it afresh
	size     int64
	checksum uint32
	closed   bool

	// The allowances have their own lock, so that a flood never waits for the disk.
	allowing   sync.Mutex
	allowances map[string]*allowance
}

type allowance struct {
	*rate.Limiter
	omitted int64
}

// Open appends to the log at path, which it rotates at maxBytes. It reports a log that lacks
// what was written to it, or that cannot be written now, and goes on with it.
func Open(path string, maxBytes int64, logger *slog.Logger) *Log {
	l := &Log{path: path, maxBytes: maxBytes, allowances: map[string]*allowance{}}
	if !l.intact() {
		logger.Error("the audit log is missing, cut or changed; new entries are added to it, and a backup may have the earlier ones", "file", path)
	}
	if err := l.open(); err != nil {
		logger.Error("cannot open the audit log", "error", err)
	}
	return l
}

// intact reports whether the file starts with the bytes that its note describes.
func (l *Log) intact() bool {
	noted, _ := note.Read(l.path+noteSuffix, 2)
	text, _ := os.ReadFile(l.path) // One that cannot be read lacks them.
	return int64(len(text)) >= noted[0] && int64(crc32.ChecksumIEEE(text[:noted[0]])) == noted[1]
}

func (l *Log) open() error {
	file, err := os.OpenFile(l.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(file)
	if err == nil && len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		// A line that a crash cut short must not spoil the next.
		text = append(text, '\n')
		_, err = file.WriteString("\n")
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	l.file, l.size, l.checksum = file, int64(len(text)), crc32.ChecksumIEEE(text)
	return nil
}

// Change records a change, and returns once the entry is durable.
func (l *Log) Change(e Entry) error { return l.write(e, true) }

// Refusal records a refusal, unless they come too fast. Each token has its own
// allowance, and callers without one share another, so a flood hides no token's refusals.
func (l *Log) Refusal(e Entry) error {
	l.allowing.Lock()
	a := l.allowances[e.TokenID]
	if a == nil {
		a = &allowance{Limiter: rate.NewLimiter(refusalsPerSecond, refusalBurst)}
		l.allowances[e.TokenID] = a
	}
	if !a.AllowN(e.Time, 1) {
		a.omitted++
		l.allowing.Unlock()
		return nil
	}
	e.Omitted, a.omitted = a.omitted, 0
	l.allowing.Unlock()
	return l.write(e, false)
}

func (l *Log) write(e Entry, durable bool) error {
	e.Version, e.Time = Version, e.Time.UTC()
	for _, text := range []*string{&e.Tenant, &e.Method, &e.Path, &e.Object} {
		*text = human.Clip(*text, maxText)
	}
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	line = append(line, '\n')

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return fs.ErrClosed
	}
	if l.file != nil && l.size+int64(len(line)) > l.maxBytes {
		if err := l.rotate(); err != nil {
			return err
		}
	}
	if l.file == nil {
		if err := l.open(); err != nil {
			return err
		}
	}
	_, err = l.file.Write(line)
	if err == nil && durable {
		err = l.file.Sync()
	}
	if err != nil {
		return errors.Join(err, l.release())
	}
	l.size, l.checksum = l.size+int64(len(line)), crc32.Update(l.checksum, crc32.IEEETable, line)
	if durable {
		note.Write(l.path+noteSuffix, l.size, int64(l.checksum))
	}
	return nil
}

func (l *Log) release() error {
	if l.file == nil {
		return nil
	}
	defer func() { l.file = nil }()
	return l.file.Close()
}

func (l *Log) name(age int) string {
	if age == 0 {
		return l.path
	}
	return fmt.Sprint(l.path, ".", age)
}

func (l *Log) rotate() error {
	if err := l.release(); err != nil {
		return err
	}
	note.Write(l.path+noteSuffix, 0, 0)
	l.keepQuietCallers()
	for age := rotated; age > 0; age-- {
		if err := os.Rename(l.name(age-1), l.name(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Tail returns the last entries, oldest first. A tenant of "" stands for all.
func (l *Log) Tail(tenant string, limit int) ([]Entry, error) {
	files, err := l.snapshot()
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for i := 0; i < len(files) && len(entries) < limit; i++ {
		text, err := io.ReadAll(files[i])
		if err != nil {
			return nil, err
		}
		for len(text) > 0 && len(entries) < limit {
			start := bytes.LastIndexByte(text[:len(text)-1], '\n') + 1
			var e Entry
			if json.Unmarshal(text[start:], &e) == nil && e.Version == Version && (tenant == "" || e.Tenant == tenant) {
				entries = append(entries, e)
			}
			text = text[:start]
		}
	}
	slices.Reverse(entries)
	return entries, nil
}

// snapshot opens the files, newest first, while no rotation can move them.
func (l *Log) snapshot() (files []*os.File, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for age := range rotated + 1 {
		switch file, err := os.Open(l.name(age)); {
		case err == nil:
			files = append(files, file)
		case !errors.Is(err, fs.ErrNotExist):
			return files, err
		}
	}
	return files, nil
}

// LinkInto gives each of the log's files a second name in a folder on the same disk.
func (l *Log) LinkInto(dir string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for age := range rotated + 1 {
		if err := os.Link(l.name(age), filepath.Join(dir, filepath.Base(l.name(age)))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Close closes the log.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.release()
}
