package json

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

const (
	// bufferBytes is the usual size of a chunk. Only a longer record needs more.
	bufferBytes = 1 << 20
	// maxBufferBytes holds the longest record and every look past it.
	maxBufferBytes = codecs.MaxRecordBytes + bufferBytes
)

// part is a piece of a file. Its text is terminated, and belongs to it alone.
type part struct {
	text       []byte
	items      []item
	blankLines int
}

// wholeParts have a buffer of bufferBytes, and shortParts one that fits their text.
var (
	wholeParts = sync.Pool{New: func() any { return &part{text: make([]byte, 0, bufferBytes+padding)} }}
	shortParts = sync.Pool{New: func() any { return new(part) }}
)

func (p *part) release() {
	if cap(p.text) == bufferBytes+padding {
		wholeParts.Put(p)
	} else if cap(p.text) < bufferBytes {
		shortParts.Put(p)
	}
}

type reader struct {
	stream io.Reader
	opts   codecs.ReadOptions
	// err is what ended the stream.
	err error
	// handed is the offset up to which chunks have been returned.
	handed int64
	framer
}

// Next implements codecs.Reader.
func (r *reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	if r.text == nil && r.err == nil {
		r.start()
	}
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		start := r.pos
		r.frame(r.opts.Records())
		if len(r.items) > 0 || (r.final && (r.blankLines > 0 || r.at.offset > r.handed)) {
			return r.cut(start), nil
		}
		if r.err != nil {
			return nil, r.err
		}
		r.fill(ctx)
	}
}

// start looks at the first bytes for the encoding.
func (r *reader) start() {
	p := wholeParts.Get().(*part)
	r.text, r.items = p.text[:0], p.items[:0]
	r.stream, r.utf16 = charset.NewReader(&stream.Counter{From: r.stream}, nil)
}

// read reads once, to a length of at most limit, and returns what came.
func (r *reader) read(limit int) []byte {
	had := len(r.text)
	var n int
	n, r.err = r.stream.Read(r.text[had:limit])
	r.text = r.text[:had+n]
	// A record that a fault cuts off is reported. One that the caller cuts off is not broken.
	r.final = r.err != nil && !errors.Is(r.err, context.Canceled)
	return r.text[had:]
}

// fill drops the consumed text and reads more.
func (r *reader) fill(ctx context.Context) {
	pending := r.text[r.pos:]
	if size := cap(r.text) - padding; len(pending) == size {
		r.text = append(make([]byte, 0, min(5*size, maxBufferBytes)+padding), pending...)
	} else if r.pos > 0 {
		r.text = r.text[:copy(r.text, pending)]
	}
	r.pos = 0
	// Framing starts a record over, so a long one waits for twice the text, or
	// for a sign that it has ended.
	limit := min(cap(r.text)-padding, max(bufferBytes, 2*len(pending)))
	for len(r.text) < limit && r.err == nil && ctx.Err() == nil {
		if fresh := r.read(limit); r.opts.Live && len(fresh) > 0 && (len(pending) < window || mayEndRecord(fresh)) {
			return
		}
	}
}

func mayEndRecord(text []byte) bool {
	return isBreak(text[len(text)-1]) || bytes.Contains(text, []byte("\n{")) || bytes.Contains(text, []byte("\r{"))
}

// cut makes a chunk of the items, which lie between start and pos. It copies
// either their text or the text after them, whichever is shorter.
func (r *reader) cut(start int) *codecs.Chunk {
	end := r.pos
	if n := len(r.items); n > 0 {
		end = max(end, r.items[n-1].end)
	}
	var p *part
	if pending := r.text[r.pos:]; end-start < max(len(pending), window) || len(pending) > bufferBytes {
		p = shortParts.Get().(*part)
		p.text = padded(p.text, r.text[start:end])
		for i := range r.items {
			r.items[i].start -= start
			r.items[i].end -= start
		}
	} else {
		p = wholeParts.Get().(*part)
		p.text, r.text, r.pos = r.text[:end], append(p.text[:0], pending...), 0
		terminate(p.text)
	}
	p.items, r.items = r.items, p.items[:0]
	p.blankLines, r.blankLines = r.blankLines, 0
	size := r.at.offset - r.handed
	r.handed = r.at.offset
	return &codecs.Chunk{Part: p, Bytes: int(size), OnRelease: p.release}
}

// Close implements codecs.Reader.
func (r *reader) Close() error {
	(&part{text: r.text, items: r.items}).release()
	*r = reader{err: errors.New("the JSON reader is closed")}
	return nil
}
