package kafkalog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

// A chunk ends once it has this many bytes, or may unpack to this many.
const (
	chunkBytes     = 4 << 20
	chunkAllowance = 128 << 20
)

// part is a run of whole entries.
type part struct {
	data []byte
	// at is the position of data in the file.
	at int64
	// fates has an element for each entry.
	fates []fate
}

var parts = sync.Pool{New: func() any { return new(part) }}

// reader cuts a log into parts and settles their transactions. Checksums and
// decompression are left to the decoders.
type reader struct {
	opts    codecs.ReadOptions
	buffer  *bufio.Reader
	backlog backlog
	scanner scanner
	scout   scout
	// waiting is an entry that was read but is in no chunk yet.
	waiting entry
	// done is the position at which the last chunk ended.
	done int64
	// sized says that each set has its size before it, and setEnd where the current one ends.
	sized  bool
	setEnd int64
	err    error
}

func newReader(file codecs.File, opts codecs.ReadOptions) *reader {
	// Both the reader and the scout must see the stream's last error.
	r := &reader{opts: opts, buffer: bufio.NewReaderSize(&stream.Counter{From: file.Stream}, bufferSize(file))}
	r.backlog.stream, r.scanner.stream, r.scout.file = r.buffer, &r.backlog, file
	if file.Random == nil {
		r.scout.stream = io.TeeReader(r.buffer, &r.backlog)
	}
	return r
}

// bufferSize spares a small log, such as one in a message, a large buffer.
func bufferSize(file codecs.File) int {
	if file.Random == nil {
		return readBytes
	}
	return int(min(file.Size, readBytes))
}

// Next implements codecs.Reader.
func (r *reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	if r.err != nil {
		return nil, r.err
	}
	if r.done == 0 {
		r.sized = startsWithSize(r.buffer)
	}
	p := parts.Get().(*part)
	*p = part{data: p.data[:0], at: r.done, fates: p.fates[:0]}
	r.err = r.gather(ctx, p)
	if len(p.fates) == 0 {
		parts.Put(p)
		return nil, r.err
	}
	start := r.done
	r.done = p.at + int64(len(p.data))
	if errors.Is(r.err, io.EOF) {
		r.done = r.scanner.at
	}
	return &codecs.Chunk{Part: p, Bytes: int(r.done - start), OnRelease: func() { parts.Put(p) }}, nil
}

func (r *reader) gather(ctx context.Context, p *part) (err error) {
	for records, allowance := 0, 0; records < r.opts.Records() && len(p.data) < chunkBytes && allowance < chunkAllowance; {
		start := len(p.data)
		switch {
		case len(r.waiting) > 0:
			p.data, r.waiting = append(p.data, r.waiting...), r.waiting[:0]
		case start > 0 && r.opts.Live && !r.arrived():
			return nil
		case r.sized && r.scanner.at == r.setEnd:
			// The entries of a part have nothing between them, so it ends with its set.
			if start > 0 {
				return nil
			}
			if err := r.startSet(); err != nil {
				return err
			}
			p.at = r.scanner.at
			continue
		default:
			p.data, err = r.scanner.next(ctx, p.data)
			if r.sized {
				err = r.checkSetEnd(err)
			}
			if err != nil {
				p.data = p.data[:start]
				return err
			}
			r.scout.pass(p.data[start:], p.at+int64(start))
		}
		e := entry(p.data[start:])
		if p.at == 0 && start == 0 && e.magic() > 2 {
			return fmt.Errorf("there is no Kafka batch at byte 0: %w", e.verify())
		}
		records, allowance = records+max(e.count(), 1), allowance+e.allowance()
		f, known := r.scout.known(e)
		if start > 0 && (records > r.opts.Records() || r.opts.Live && !known) {
			p.data, r.waiting = p.data[:start], append(r.waiting, e...)
			return nil
		}
		if !known {
			if f, err = r.scout.seek(ctx, e, r.scanner.at); err != nil {
				p.data = p.data[:start]
				return err
			}
		}
		p.fates = append(p.fates, f)
	}
	return nil
}

// arrived reports whether the next entry can be read without waiting.
func (r *reader) arrived() bool {
	if !r.backlog.empty() {
		return true
	}
	buffered, _ := r.buffer.Peek(r.buffer.Buffered()) // Buffered bytes cannot fail.
	if len(buffered) < prefixBytes {
		return false
	}
	size, err := entry(buffered).size()
	return err == nil && size <= len(buffered)
}

// Close implements codecs.Reader.
func (r *reader) Close() error { return r.backlog.close() }
