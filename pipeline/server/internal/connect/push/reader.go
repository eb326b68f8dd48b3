package push

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/folder"
)

type reader struct {
	log *Log
	// next is the offset of the next message to deliver.
	start, next int64
	// rest is what is left of the record that was read last.
	rest record
	// charged is what that record holds of the tenant's memory.
	charged int64

	// at is the next record in file. buffer never reads past limit, which is durable.
	segment *segment
	file    *os.File
	buffer  *bufio.Reader
	at      mark
	limit   int64

	lost         string
	lostMessages int64
}

// Open starts at from, or else at the first message that is still needed.
func (l *Log) Open(_ context.Context, _ string, from connect.Position) (connect.Reader, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.refusal(); err != nil {
		return nil, err
	}
	r := &reader{log: l, start: l.floor, buffer: bufio.NewReaderSize(nil, 16<<10)}
	if offset, ok := from[lane]; ok && offset > l.last().end.offset {
		r.lost = "the log of pushed events ends before the saved position, so a part of it was removed"
	} else if ok {
		r.start = offset
	}
	r.next = r.start
	return r, nil
}

func (r *reader) Start() connect.Position { return connect.Position{lane: r.start} }

func (r *reader) Next(ctx context.Context) (*connect.Delivery, error) {
	chunk := &codecs.Chunk{}
	for len(chunk.Messages) < connect.MaxMessages && chunk.Bytes < connect.MaxBytes {
		if r.rest.count > 0 {
			offset := r.rest.first
			if message, _ := r.rest.pop(); offset >= r.next {
				chunk.Messages = append(chunk.Messages, message)
				chunk.Metadata = append(chunk.Metadata, codecs.Metadata{Offset: offset, Time: time.Unix(0, r.rest.time)})
				chunk.Bytes += len(message)
				r.next = offset + 1
			}
			continue
		}
		r.dropRecord()
		if r.at.at < r.limit {
			if fits := r.chargeRecord(); !fits && len(chunk.Messages) > 0 {
				break
			} else if !fits {
				if err := sleep.For(ctx, memoryPause); err != nil {
					return nil, err
				}
				continue
			}
			rec, err := readRecord(r.buffer, r.limit-r.at.at, r.at.offset)
			if err != nil {
				return nil, r.log.setDamage(fmt.Errorf("segment %s, byte %d: %w", r.segment.name(), r.at.at, folder.Cause(err)))
			}
			r.rest, r.at = rec, mark{rec.first + rec.count, r.at.at + rec.size}
			continue
		}
		if len(chunk.Messages) > 0 {
			break
		}
		if err := r.wait(ctx); err != nil {
			return nil, err
		}
	}
	if r.rest.count == 0 {
		r.dropRecord()
	}
	d := &connect.Delivery{Chunk: chunk, Origin: r.log.env.Owner, Lane: lane, End: r.next, Lost: r.lost, LostMessages: r.lostMessages}
	r.lost, r.lostMessages = "", 0
	return d, nil
}

// memoryPause is how often a reader that waits for memory asks again.
const memoryPause = 20 * time.Millisecond

// chargeRecord pays for the next record if it is larger than a delivery, and reports whether it may be read.
func (r *reader) chargeRecord() bool {
	memory := r.log.env.Memory
	header, err := r.buffer.Peek(headerBytes)
	if memory == nil || err != nil || bodySize(header) <= connect.MaxBytes {
		return true
	}
	// A damaged length is left to readRecord, and so must not wait for ever.
	_, most := memory.Bytes()
	bytes := min(bodySize(header), r.limit-r.at.at, most/4)
	if !memory.Take(bytes) {
		return false
	}
	r.charged = bytes
	return true
}

func (r *reader) dropRecord() {
	if r.charged > 0 {
		r.log.env.Memory.Add(-r.charged)
	}
	r.rest.body, r.charged = nil, 0
}

// wait returns when the log may have changed, or has aimed the buffer at the next message.
func (r *reader) wait(ctx context.Context) error {
	l := r.log
	l.mu.Lock()
	s := l.holding(r.next)
	if r.next < s.first {
		r.lost, r.lostMessages = "they were deleted once the other jobs had finished them", r.lostMessages+s.first-r.next
		if s.afterGap {
			r.lost = "they were in a damaged part of the stream's log"
		}
		r.next = s.first
	}
	at, end, grown, refusal := s.seek(r.next), s.end, l.grown, l.refusal()
	l.mu.Unlock()
	if refusal != nil {
		return refusal
	}
	if r.next == end.offset {
		select {
		case <-grown:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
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
			return fmt.Errorf("the log of pushed events cannot be read: segment %s: %w", s.name(), folder.Cause(err))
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
func (*reader) Ack(*connect.Delivery) error { return nil }

func (r *reader) Close() error {
	r.dropRecord()
	if r.file != nil {
		_ = r.file.Close() // it was only read
	}
	return nil
}
