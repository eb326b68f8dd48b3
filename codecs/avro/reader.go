package avro

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/decompress"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

const (
	// A chunk ends at the block that takes it past chunkBytes, or past about expandedChunkBytes once decompressed.
	chunkBytes         = 1 << 20
	expandedChunkBytes = 8 << 20
	// maxSpareBytes is the largest buffer that is kept for another chunk.
	maxSpareBytes = 16 << 20
)

const noSchema = "the data is not an Avro container, so it needs {schema} or {schema_registry}"

// part is the Part of a chunk.
type part struct {
	blocks []block
	buffer []byte
}

var parts = sync.Pool{New: func() any { return new(part) }}

func (p *part) release() {
	if cap(p.buffer) <= maxSpareBytes {
		clear(p.blocks)
		p.blocks, p.buffer = p.blocks[:0], p.buffer[:0]
		parts.Put(p)
	}
}

// reader gathers whole blocks into chunks, and leaves them to the workers. Only a
// block with more records than a batch is expanded and divided here.
type reader struct {
	container
	opts codecs.ReadOptions
	// counted is how much of the input the chunks so far stand for.
	counted int64
	// waiting is a block whose data, of waitingSize bytes, comes next in the input.
	waiting     block
	waitingSize int
	// large is the rest of a block that is being divided.
	large block
	// ratio is how much the first compressed block expands, which is taken to hold for all.
	ratio int
	// err follows what has been read.
	err error

	machine machine
}

func (r *reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if r.offset == 0 && r.err == nil {
		if chunk := r.begin(ctx); chunk != nil {
			return chunk, nil
		}
	}
	p := parts.Get().(*part)
	if r.large.schema == nil {
		r.gather(p)
	}
	bytes := r.offset - r.counted
	if r.large.schema != nil {
		all := int64(len(r.large.data))
		piece := r.divide()
		p.blocks = append(p.blocks, piece)
		if r.large.schema != nil && all > 0 {
			bytes = bytes * int64(len(piece.data)) / all
		}
	}
	if len(p.blocks) == 0 {
		p.release()
		return nil, r.err
	}
	r.counted += bytes
	return &codecs.Chunk{Part: p, Bytes: int(bytes), OnRelease: p.release}, nil
}

func (r *reader) Close() error { return nil }

// begin returns the whole file as a message, unless it is a container or empty.
func (r *reader) begin(ctx context.Context) *codecs.Chunk {
	head, err := r.in.Peek(len(magic))
	switch {
	case Sniff(head):
		return nil
	case len(head) == 0 || err != nil && !errors.Is(err, io.EOF):
		r.err = err
		return nil
	case r.format.local == nil && !r.format.framing.Enabled():
		r.err = errors.New(r.format.spelling.Text(noSchema))
		return nil
	}
	chunk, err := whole.NewReader(r.in).Next(ctx)
	r.err = io.EOF
	if err != nil {
		r.err = fmt.Errorf("the file is not an Avro container: %w", err)
	}
	return chunk
}

// gather adds blocks to p, or else finds a large one or an error.
func (r *reader) gather(p *part) {
	const maxBlocks = 1 << 16
	for room := int64(r.opts.Records()); r.err == nil && len(p.blocks) < maxBlocks; {
		if r.waiting.schema == nil {
			r.waiting, r.waitingSize, r.err = r.next()
			if r.err != nil {
				return
			}
		}
		b := r.waiting
		if b.count > room && len(p.blocks) > 0 {
			return
		}
		r.waiting = block{}
		if b.count > room {
			if r.readBody(nil, &b) {
				r.startLarge(p, b)
			}
			return
		}
		if r.readBody(p, &b) {
			p.blocks = append(p.blocks, b)
		}
		room -= b.count
		if r.opts.Live || len(p.buffer) >= chunkBytes || len(p.buffer)*r.ratioOf(b) >= expandedChunkBytes {
			return
		}
	}
}

func (r *reader) ratioOf(b block) int {
	if r.ratio == 0 && b.codec != codecNull && len(b.data) > 0 {
		data, err := b.expandTo(nil, expandedChunkBytes) // A decoder reports any fault.
		expanded := len(data)
		if errors.Is(err, decompress.ErrLimit) {
			expanded = expandedChunkBytes
		}
		r.ratio = expanded/len(b.data) + 1
	}
	return r.ratio
}

// readBody reads a block's data, into p if there is one. It reports whether there
// is something to decode, as there may be in a block that is cut off.
func (r *reader) readBody(p *part, b *block) bool {
	if p == nil {
		p = new(part)
	}
	p.buffer, r.err = r.body(p.buffer, b, r.waitingSize)
	switch {
	case r.err == nil:
		return true
	case len(b.data) == 0:
		return false
	case len(b.data) == r.waitingSize:
		return true
	case b.codec != codecNull:
		return false
	}
	var size int
	b.count, size = r.measure(b, b.count)
	b.data = b.data[:size]
	return b.count > 0
}

// startLarge leaves a block that does not expand in p, for a decoder to report.
func (r *reader) startLarge(p *part, b block) {
	if b.codec != codecNull {
		data, err := b.expand(nil, nil)
		if err != nil {
			p.blocks = append(p.blocks, b)
			return
		}
		b.codec, b.data = codecNull, data
	}
	r.large = b
}

// divide takes a batch off the large block. A damaged record takes all that
// follows with it, as it would if the block were decoded whole.
func (r *reader) divide() block {
	piece, want := r.large, int64(r.opts.Records())
	if piece.count > want {
		if count, size := r.measure(&piece, want); count == want {
			r.large.drop(count, size)
			piece.count, piece.data = count, piece.data[:size:size]
			return piece
		}
	}
	r.large = block{}
	return piece
}

// measure counts the good records at the start of a plain block, up to most.
func (r *reader) measure(b *block, most int64) (count int64, size int) {
	r.machine.load(b.schema, nil)
	for ; count < most; count++ {
		end := r.machine.record(b.data[size:], 0, 0)
		if end < 0 {
			break
		}
		size += end
	}
	return count, size
}
