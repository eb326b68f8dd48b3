package push

import (
	"context"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

// A segment is ended at a quarter of the log's limit, within these bounds.
const (
	minSegmentBytes = 4 << 10
	maxSegmentBytes = 16 << 20
)

// buffers holds the memory in which records are put together.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// borrow returns an empty buffer with room for some bytes. It is valid until giveBack is called.
func borrow(bytes int) (buffer []byte, giveBack func()) {
	const mostKept = 4 << 20
	if bytes > mostKept {
		return make([]byte, 0, bytes), func() {}
	}
	kept := buffers.Get().(*[]byte)
	*kept = slices.Grow(*kept, bytes)
	return *kept, func() { buffers.Put(kept) }
}

// group is the requests that come while an earlier record is written. The first of
// them writes it as one record, and the others wait.
type group struct {
	version  byte
	requests [][][]byte
	// charged has room for a header for each request, since each is admitted alone.
	count, charged int64
	done           chan struct{}
	err            error
}

// Append adds all of the messages or none, and returns once they are durable. It
// fails with [apierror.Full] if they would bring what waits past the limit or the disk
// quota. A request is never too much for the limit when nothing else waits.
func (l *Log) Append(ctx context.Context, messages [][]byte) error {
	if err := ctx.Err(); err != nil || len(messages) == 0 {
		return err
	}
	return l.append(payloadsVersion, messages)
}

func (l *Log) append(version byte, messages [][]byte) error {
	size := int64(headerBytes)
	for _, m := range messages {
		size += int64(len(m) + (bits.Len(uint(len(m))|1)+6)/7)
	}
	if size > maxRequestBytes {
		return apierror.Errorf(apierror.TooLarge, "one push may have at most %d MiB", maxRequestBytes>>20)
	}
	if err := l.env.Disk.Take(size); err != nil {
		if l.reclaim() {
			err = l.env.Disk.Take(size)
		}
		if err != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.full(err.Error())
		}
	}
	g, first, err := l.admit(version, messages, size)
	if err != nil {
		l.env.Disk.Add(-size)
		return err
	}
	if first {
		l.commit(g)
	}
	<-g.done
	return g.err
}

func (l *Log) full(why string) error {
	who := fmt.Sprintf("job %q, which is the slowest", l.slowest)
	switch {
	case l.waiting() == 0:
		return apierror.Errorf(apierror.Full, "the stream is full: %s", why)
	case l.slowest == "":
		who = "a job to read them"
	}
	return apierror.Errorf(apierror.Full, "the stream is full: %s; %d bytes wait for %s", why, l.waiting(), who)
}

func (l *Log) admit(version byte, messages [][]byte, size int64) (g *group, first bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.refusal(); err != nil {
		return nil, false, err
	}
	if waiting := l.waiting(); waiting > 0 && waiting+size > l.maxBytes {
		return nil, false, l.full(fmt.Sprintf("its max_bytes is %d", l.maxBytes))
	}
	first = l.open == nil || l.open.version != version || l.open.charged+size > groupBytes
	if first {
		l.open = &group{version: version, done: make(chan struct{})}
	}
	g = l.open
	g.requests, g.count = append(g.requests, messages), g.count+int64(len(messages))
	g.charged += size
	l.admitted += size
	return g, first, nil
}

func (l *Log) commit(g *group) {
	defer close(g.done)
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	if l.open == g {
		l.open = nil
	}
	refusal, end, limit := l.refusal(), l.last().end, min(max(l.maxBytes/4, minSegmentBytes), maxSegmentBytes)
	l.mu.Unlock()

	data, giveBack := borrow(int(g.charged))
	defer giveBack()
	data = data[:headerBytes]
	for _, request := range g.requests {
		for _, m := range request {
			data = appendText(data, m)
		}
	}
	seal(data, g.version, end.offset, g.count, time.Now().UnixNano())
	if refusal != nil {
		g.err = refusal
	} else if err := l.write(data, end.at >= limit); err != nil {
		g.err = apierror.Errorf(apierror.Unavailable, "the events cannot be stored: %v", folder.Cause(err))
	} else {
		l.saveBounds(0, end.offset+g.count)
	}

	unused := g.charged
	l.mu.Lock()
	l.admitted -= g.charged
	if g.err == nil {
		unused -= int64(len(data))
		l.addRecord(g.count, int64(len(data)))
		close(l.grown)
		l.grown = make(chan struct{})
	}
	l.mu.Unlock()
	l.env.Disk.Add(-unused)
}

// The methods below need the writing lock.

func (l *Log) active() *segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last()
}

func (l *Log) write(data []byte, roll bool) (err error) {
	if err = l.cutLeftover(); err != nil {
		return err
	}
	if roll {
		err = l.roll()
	} else if l.file == nil {
		l.file, err = folder.Create(l.path(l.active()), 0)
	}
	if err != nil {
		return err
	}
	_, err = l.file.WriteAt(data, l.active().end.at)
	if err == nil {
		err = l.file.Sync()
	}
	l.leftover = err != nil
	if l.leftover {
		_ = l.cutLeftover() // the next write tries again
	}
	return err
}

func (l *Log) cutLeftover() (err error) {
	if l.leftover {
		err = l.file.Truncate(l.active().end.at)
		if err == nil {
			err = l.file.Sync()
		}
		l.leftover = err != nil
	}
	return err
}

func (l *Log) roll() error {
	next := &segment{first: l.active().end.offset}
	file, err := folder.Create(l.path(next), 0)
	if err != nil {
		_ = os.Remove(l.path(next)) // else it would overlap the segment that stays in use
		return err
	}
	if l.file != nil {
		_ = l.file.Close() // all of it is synced
	}
	l.file = file
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addSegment(next.first)
	return nil
}

// reclaim frees the last segment too, if every job has finished it. It takes the writing lock.
func (l *Log) reclaim() bool {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	finished := l.refusal() == nil && l.last().end.at > 0 && l.floor == l.last().end.offset
	l.mu.Unlock()
	if !finished || l.cutLeftover() != nil || l.roll() != nil {
		return false
	}
	l.trimming.Lock()
	defer l.trimming.Unlock()
	l.trim()
	return true
}
