package push

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

type reader struct {
	log *Log
	// next is the offset of the next message to deliver.
	start, next int64
	// rest is what is left of the record that was read last.
	rest record
	// charged is what that record holds of memory, which may be nil.
	charged int64
	memory  *host.Budget

	// at is the next record in file. buffer never reads past limit, which is durable.
	segment *segment
	file    *os.File
	buffer  *bufio.Reader
	at      mark
	limit   int64

	// gap goes with the next work.
	gap *pipeline.Gap
}

// Open starts at from, or else at the first message that is still needed.
func (l *Log) Open(_ context.Context, _ string, from connect.Position) (connect.Reader, error) {
	r, err := l.newReader(from)
	if err != nil {
		return nil, err
	}
	r.memory = l.env.Memory
	return r, nil
}

func (l *Log) newReader(from connect.Position) (*reader, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.refusal(); err != nil {
		return nil, err
	}
	r := &reader{log: l, start: l.floor, buffer: bufio.NewReaderSize(nil, 16<<10)}
	if offset, ok := from[partition]; ok && offset > l.last().end.offset {
		r.gap = &pipeline.Gap{Reason: "the stream's log ends before the saved position, so a part of it was removed"}
	} else if ok {
		r.start = offset
	}
	r.next = r.start
	return r, nil
}

func (r *reader) Start() connect.Position { return connect.Position{partition: r.start} }

// Next gives the notice of a gap as a delivery of its own, with no messages.
func (r *reader) Next(ctx context.Context) (*pipeline.Work, error) {
	chunk := &codecs.Chunk{}
	for len(chunk.Messages) < connect.MaxMessages && chunk.Bytes < connect.MaxBytes {
		e, found, err := r.peek()
		switch {
		case err != nil && !errors.Is(err, errNoMemory):
			return nil, err
		case found && e.Gap == nil:
			if len(chunk.Messages) == 0 {
				count := int(min(r.rest.count, connect.MaxMessages))
				chunk.Messages, chunk.Metadata = slices.Grow(chunk.Messages, count), slices.Grow(chunk.Metadata, count)
			}
			chunk.Messages = append(chunk.Messages, e.Payload)
			chunk.Metadata = append(chunk.Metadata, codecs.Metadata{Offset: r.next, Time: e.Time, Key: e.Key, Headers: e.Headers})
			chunk.Bytes += r.skip()
		case len(chunk.Messages) > 0 || found && r.gap != nil:
			return r.deliver(chunk), nil
		case found:
			r.skip()
			r.gap = e.Gap
			return r.deliver(chunk), nil
		case err != nil:
			if err := sleep.For(ctx, memoryPause); err != nil {
				return nil, err
			}
		default:
			if err := r.wait(ctx); err != nil {
				return nil, err
			}
		}
	}
	return r.deliver(chunk), nil
}

func (r *reader) deliver(chunk *codecs.Chunk) *pipeline.Work {
	if r.rest.count == 0 {
		r.dropRecord()
	}
	work := &pipeline.Work{Chunk: chunk, Origin: r.log.env.Owner, Position: r.next, Gap: r.gap}
	r.gap = nil
	return work
}

// peek returns the entry at the reader's offset, if that lies before its limit.
func (r *reader) peek() (e Entry, found bool, err error) {
	for r.rest.count == 0 || r.rest.first < r.next {
		if r.rest.count > 0 {
			r.rest.pop()
			continue
		}
		r.dropRecord()
		if r.at.at >= r.limit {
			return e, false, nil
		}
		if !r.chargeRecord() {
			return e, false, errNoMemory
		}
		rec, err := readRecord(r.buffer, r.limit-r.at.at, r.at.offset)
		if err != nil {
			return e, false, r.damaged(err)
		}
		r.rest, r.at = rec, mark{rec.first + rec.count, r.at.at + rec.size}
	}
	message, _, _ := cutText(r.rest.body)
	if r.rest.version != entriesVersion {
		return Entry{Time: time.Unix(0, r.rest.time), Payload: message}, true, nil
	}
	if e, err = parseEntry(message); err != nil {
		return e, false, r.damaged(err)
	}
	return e, true, nil
}

// skip moves past the entry that peek has found, and returns its bytes.
func (r *reader) skip() int {
	message, _ := r.rest.pop()
	r.next++
	return len(message)
}

func (r *reader) damaged(cause error) error {
	return r.log.setDamage(fmt.Errorf("segment %s, byte %d: %w", r.segment.name(), r.at.at, folder.Cause(cause)))
}

// memoryPause is how often a reader that waits for memory asks again.
const memoryPause = 20 * time.Millisecond

var errNoMemory = errors.New("the tenant has no memory for the next record")

// chargeRecord pays for the next record if it is larger than a delivery, and reports whether it may be read.
func (r *reader) chargeRecord() bool {
	header, err := r.buffer.Peek(headerBytes)
	if r.memory == nil || err != nil || bodySize(header) <= connect.MaxBytes {
		return true
	}
	// A damaged length is left to readRecord, and so must not wait for ever.
	_, most := r.memory.Bytes()
	bytes := min(bodySize(header), r.limit-r.at.at, most/4)
	if !r.memory.Take(bytes) {
		return false
	}
	r.charged = bytes
	return true
}

func (r *reader) dropRecord() {
	if r.charged > 0 {
		r.memory.Add(-r.charged)
	}
	r.rest.body, r.charged = nil, 0
}

// wait returns when the log may have changed, or has aimed the buffer at the next message.
func (r *reader) wait(ctx context.Context) error {
	l := r.log
	l.mu.Lock()
	s := l.holding(r.next)
	if r.next < s.first {
		r.gap = cmp.Or(r.gap, new(pipeline.Gap))
		r.gap.Messages += s.first - r.next
		r.gap.Reason = "they were deleted once the other jobs had finished them"
		if s.afterGap {
			r.gap.Reason = "they were in a damaged part of the stream's log"
		}
		r.next = s.first
	}
	at, end, grown, refusal := s.seek(r.next), s.end, l.grown, l.refusal()
	l.mu.Unlock()
	if refusal != nil {
		return refusal
	}
	if r.next == end.offset {
		sleep.Until(ctx, grown)
		return ctx.Err()
	}
	if s != r.segment {
		file, err := os.Open(l.path(s))
		if errors.Is(err, fs.ErrNotExist) && l.deleted(s) {
			return nil
		}
		if errors.Is(err, fs.ErrNotExist) {
			return l.setDamage(fmt.Errorf("segment %s is missing", s.name()))
		}
		if err != nil {
			return fmt.Errorf("the stream's log cannot be read: segment %s: %w", s.name(), folder.Cause(err))
		}
		_ = r.Close()
		r.segment, r.file, r.at = s, file, at
	}
	r.limit = end.at
	r.buffer.Reset(io.NewSectionReader(r.file, r.at.at, r.limit-r.at.at))
	return nil
}

func (l *Log) deleted(s *segment) bool {
	l.trimming.Lock()
	defer l.trimming.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	return s.first < l.segments[0].first
}

// Ack does nothing, since it is the saved positions that let messages go.
func (*reader) Ack(*pipeline.Work) error { return nil }

func (r *reader) Close() error {
	r.dropRecord()
	if r.file != nil {
		_ = r.file.Close() // it was only read
	}
	return nil
}
