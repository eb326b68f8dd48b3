// Package audit records who changed what, and who was refused, as lines of JSON.
package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Version is that of an [Entry].
	Version = 1
	// MaxBytes is the size at which the server's log is rotated.
	MaxBytes = 16 << 20
	// rotated is the number of earlier files, PATH.1 being the newest.
	rotated = 4
	maxText = 512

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

	mu     sync.Mutex
	file   *os.File // nil after a failure, so that the next entry opens it afresh
	size   int64
	closed bool

	// The allowances have their own lock, so that a flood never waits for the disk.
	allowing   sync.Mutex
	allowances map[string]*allowance
}

type allowance struct {
	*rate.Limiter
	omitted int64
}

// Open appends to the log at path, which it rotates at maxBytes.
func Open(path string, maxBytes int64) (*Log, error) {
	l := &Log{path: path, maxBytes: maxBytes, allowances: map[string]*allowance{}}
	if err := l.open(); err != nil {
		return nil, fmt.Errorf("cannot open the audit log: %w", err)
	}
	return l, nil
}

func (l *Log) open() error {
	file, err := os.OpenFile(l.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() > 0 {
		// A line that a crash cut short must not spoil the next.
		var last [1]byte
		if _, err = file.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
			_, err = file.WriteString("\n")
		}
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	l.file, l.size = file, info.Size()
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
		if len(*text) > maxText {
			*text = strings.ToValidUTF8((*text)[:maxText], "") + "..."
		}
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
	if _, err = l.file.Write(line); err == nil && durable {
		err = l.file.Sync()
	}
	if err != nil {
		return errors.Join(err, l.release())
	}
	l.size += int64(len(line))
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

// Close closes the log.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.release()
}
