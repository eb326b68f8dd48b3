// Package push keeps the events that are pushed to the server, over HTTP or by an MQTT
// broker, in a durable log until every job has finished them.
package push

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/note"
)

const (
	partition       = 0
	defaultMaxBytes = 256 << 20
)

var errClosed = apierror.Errorf(apierror.Unavailable, "the stream is closed")

// Log is the source of an HTTP stream, and what the jobs of an MQTT stream read. Only one may be open on a folder.
//
// Its segments describe only what is durable, and there is always a last one, whose
// name keeps the numbering when all messages are gone. Locks are taken in the order
// writing, trimming, mu, and mu is never held over I/O.
//
// A log that has lost any of what it accepted is damaged: it refuses every push and
// reader, and deletes nothing, until it is recovered.
type Log struct {
	// BeforeTrim, if set before the log is used, is called before each segment is deleted. It must not call the log.
	BeforeTrim func()

	env connect.Env

	// noting guards the bounds and their note. No lock is taken under it.
	noting     sync.Mutex
	first, end int64

	writing sync.Mutex
	file    *os.File // of the last segment, or nil
	// leftover says that a failed write may have left bytes after the last record.
	leftover bool

	trimming sync.Mutex

	mu       sync.Mutex
	segments []*segment
	maxBytes int64
	// floor is the first message that is still needed, and finished the bytes known to lie before it.
	floor, finished int64
	slowest         string
	// open is the group that requests may still join. admitted counts the bytes of all unwritten groups.
	open     *group
	admitted int64
	// grown is closed and replaced when there is more to read.
	grown  chan struct{}
	closed bool
	damage error
}

// Open opens the log in env.Dir, and charges env.Disk for it until Close. It
// makes nothing on disk before the first Append. A damaged log opens too; see [Log.Damage].
func Open(env connect.Env) *Log {
	env.Logger = cmp.Or(env.Logger, slog.New(slog.DiscardHandler))
	l := &Log{env: env, grown: make(chan struct{}), maxBytes: defaultMaxBytes}
	if err := l.load(); err != nil {
		_ = l.setDamage(err)
	}
	env.Disk.Add(l.stored())
	return l
}

// SetMaxBytes changes how much may wait for the slowest job. Zero is the default.
func (l *Log) SetMaxBytes(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.maxBytes = cmp.Or(max(bytes, 0), defaultMaxBytes)
}

// End returns the offset that the next message gets.
func (l *Log) End() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last().end.offset
}

// StartAt has a log that was never written to number its messages from an offset. It comes before any reader.
func (l *Log) StartAt(offset int64) error {
	resume := l.Pause()
	defer resume()
	s := &segment{first: offset, end: mark{offset: offset}}
	file, err := folder.Create(l.path(s), 0)
	if err != nil {
		return folder.Cause(err)
	}
	l.file = file
	l.saveBounds(offset, offset)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments, l.floor = []*segment{s}, offset
	return nil
}

func (l *Log) stored() int64 { return l.last().before + l.last().end.at - l.segments[0].before }

func (l *Log) waiting() int64 { return l.last().before + l.last().end.at - l.finished + l.admitted }

func (l *Log) setFloor(floor int64) {
	floor = min(max(floor, l.segments[0].first), l.last().end.offset)
	s := l.holding(floor)
	if finished := s.before + s.seek(floor).at; floor < l.floor || finished > l.finished {
		l.finished = finished
	}
	l.floor = floor
}

// Demand deletes the segments that no job needs. Without a floor the last one stays in force.
func (l *Log) Demand(d connect.Demand) {
	l.trimming.Lock()
	defer l.trimming.Unlock()
	l.mu.Lock()
	l.slowest = d.Slowest
	before := l.floor
	floor, known := d.Floor[partition]
	known = known && !l.closed && l.damage == nil
	if known && floor <= l.last().end.offset {
		l.setFloor(floor)
	}
	floor = l.floor
	l.mu.Unlock()
	if floor != before {
		note.Write(filepath.Join(l.env.Dir, floorFile), floor)
	}
	if known {
		l.trim()
	}
}

// trim needs the trimming lock. Each deletion is durable before the next, so a crash leaves no hole.
func (l *Log) trim() {
	for {
		l.mu.Lock()
		s := l.segments[0]
		if len(l.segments) == 1 || s.end.offset > l.floor {
			l.mu.Unlock()
			return
		}
		next := l.segments[1].first
		l.mu.Unlock()
		if l.BeforeTrim != nil {
			l.BeforeTrim()
		}
		// The new start is durable first, or a crash would make the deletion look like a loss.
		l.saveBounds(next, next)
		err := folder.Sync(os.Open(filepath.Join(l.env.Dir, boundsFile)))
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = os.Remove(l.path(s))
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(l.path(s) + gapSuffix) // Most segments have none.
			err = folder.Sync(os.Open(l.env.Dir))
		}
		if err != nil {
			l.env.Logger.Warn("finished events cannot be deleted", "stream", l.env.Owner, "error", folder.Cause(err))
			return
		}
		l.mu.Lock()
		l.segments[0], l.segments = nil, l.segments[1:]
		l.mu.Unlock()
		l.env.Disk.Add(-s.end.at)
	}
}

// Pause keeps the log's files as they are until resume is called. Pushes wait meanwhile.
func (l *Log) Pause() (resume func()) {
	l.writing.Lock()
	l.trimming.Lock()
	return func() {
		l.trimming.Unlock()
		l.writing.Unlock()
	}
}

// refusal says why the log cannot be used, if so. The caller holds mu.
func (l *Log) refusal() error {
	if l.closed {
		return errClosed
	}
	return l.damage
}

// Close ends the charge to the disk quota, and with forget deletes the log.
func (l *Log) Close(forget bool) (err error) {
	resume := l.Pause()
	defer resume()
	l.mu.Lock()
	closed, stored := l.closed, l.stored()
	l.closed = true
	l.mu.Unlock()
	if closed {
		return nil
	}
	close(l.grown)
	l.env.Disk.Add(-stored)
	if l.file != nil {
		err = errors.Join(l.cutLeftover(), l.file.Close())
	}
	if forget {
		err = os.RemoveAll(l.env.Dir)
	}
	return folder.Cause(err)
}
