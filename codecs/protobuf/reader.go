package protobuf

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/sluice-rules/sluice/codecs"
)

const (
	// bufferBytes is the usual size of a chunk. Only a longer record needs more.
	bufferBytes = 1 << 20
	// readBytes is little enough to stay in the cache. Each length leads to the
	// next, so misses in following them cannot overlap.
	readBytes = 128 << 10
)

const expectedDelimited = " (protobuf-delimited expects each message to follow its length as a varint; for a bare message, use protobuf)"

var (
	errShort = errors.New("the record is cut off")
	errLong  = fmt.Errorf("the record's length is not a varint within the limit of %d MiB", codecs.MaxRecordBytes>>20)
	errBare  = errors.New("the input is a bare message" + expectedDelimited)
)

// delimit returns the bounds of the message that follows the length at data[0].
func delimit(data []byte) (start, end int, _ error) {
	size, start := binary.Uvarint(data)
	switch {
	case start < 0 || size > codecs.MaxRecordBytes:
		return 0, 0, errLong
	case start == 0 || int(size) > len(data)-start:
		return 0, 0, errShort
	}
	return start, start + int(size), nil
}

// isBare reports whether input that starts with head has no lengths. Such input
// would be cut at random, and some of the pieces would pass for records.
func (f *Format) isBare(t *tree, head []byte, final bool) bool {
	if f.framed {
		return false
	}
	start, end, err := delimit(head)
	if !final && errors.Is(err, errShort) {
		return false
	}
	if err == nil && t.parse(f.message, head[start:end]) {
		for rest := head; final && len(rest) > 0 && err == nil; rest = rest[end:] {
			_, end, err = delimit(rest)
		}
		if err == nil {
			return false
		}
	}
	if !t.parse(f.message, head) && (final || t.fault != cutOff || t.faultAt < len(head)/2) {
		return false
	}
	return slices.ContainsFunc(t.cells[rootFrame:][:len(f.message.fields)], func(c cell) bool { return c.set })
}

// part is a run of whole records with their lengths, at an offset in a file.
type part struct {
	data   []byte
	offset int64
}

// buffers have room for bufferBytes.
var buffers = sync.Pool{New: func() any { return &part{data: make([]byte, 0, bufferBytes)} }}

func (p *part) release() {
	if cap(p.data) == bufferBytes {
		p.data, p.offset = p.data[:0], 0
		buffers.Put(p)
	}
}

// reader cuts a delimited file. It looks at nothing but the lengths.
type reader struct {
	format *Format
	stream io.Reader
	opts   codecs.ReadOptions
	// pending holds what has been read, of which the first taken bytes are in chunks.
	pending *part
	taken   int
	// After those come size bytes that are count whole records.
	size, count int
	// err is what ended the stream.
	err error
}

// Next implements codecs.Reader.
func (r *reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		rest, offset := r.pending.data[r.taken:], r.pending.offset+int64(r.taken)
		ended := errors.Is(r.err, io.EOF)
		if offset == 0 && (ended || len(rest) >= bufferBytes) && r.format.isBare(new(tree), rest, ended) {
			return nil, errBare
		}
		switch fault := r.measure(); {
		case r.size > 0:
			return r.cut(), nil
		case errors.Is(fault, errLong) || (ended && len(rest) > 0):
			return nil, fmt.Errorf("at byte %d, %w%s", offset, fault, expectedDelimited)
		case r.err != nil:
			return nil, r.err
		}
		r.fill(ctx)
	}
}

// measure passes whole records, up to a batch, and returns what stops it short of one.
func (r *reader) measure() error {
	for rest, most := r.pending.data[r.taken:], r.opts.Records(); r.count < most; r.count++ {
		_, end, err := delimit(rest[r.size:])
		if err != nil {
			return err
		}
		r.size += end
	}
	return nil
}

// fill drops what has been taken and reads more. The buffer grows only as bytes
// arrive, whatever a length claims.
func (r *reader) fill(ctx context.Context) {
	p := r.pending
	if r.taken > 0 {
		p.data, p.offset, r.taken = p.data[:copy(p.data, p.data[r.taken:])], p.offset+int64(r.taken), 0
	}
	if len(p.data) == cap(p.data) {
		p.data = append(make([]byte, 0, min(2*len(p.data), codecs.MaxRecordBytes+bufferBytes)), p.data...)
	}
	for limit := min(cap(p.data), len(p.data)+bufferBytes); len(p.data) < limit && r.err == nil && ctx.Err() == nil; {
		var n int
		n, r.err = r.stream.Read(p.data[len(p.data):min(limit, len(p.data)+readBytes)])
		p.data = p.data[:len(p.data)+n]
		if r.opts.Live && n > 0 {
			return
		}
		_ = r.measure() // Next meets any fault again.
	}
}

// cut makes a chunk of the measured bytes. It hands over the buffer if they fill
// most of it, and otherwise copies them.
func (r *reader) cut() *codecs.Chunk {
	p, size, end := r.pending, r.size, r.taken+r.size
	r.size, r.count = 0, 0
	if r.taken > 0 || size < bufferBytes/2 {
		p = &part{data: slices.Clone(p.data[r.taken:end]), offset: p.offset + int64(r.taken)}
		r.taken = end
	} else {
		r.pending = buffers.Get().(*part)
		r.pending.data, r.pending.offset = append(r.pending.data, p.data[end:]...), p.offset+int64(end)
		p.data = p.data[:end]
	}
	return &codecs.Chunk{Part: p, Bytes: size, OnRelease: p.release}
}

// Close implements codecs.Reader.
func (r *reader) Close() error {
	r.pending.release()
	*r = reader{pending: new(part), err: errors.New("the Protobuf reader is closed")}
	return nil
}
