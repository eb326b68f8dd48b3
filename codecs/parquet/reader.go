package parquet

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// part is the Part of a chunk.
type part struct {
	group *group
	chunk int64
}

type reader struct {
	file      *file
	batchSize int64
	// next is the chunk to return, and groups counts the row groups begun.
	next   part
	groups int
	// Chunks account for all of the input's bytes, in step with its rows.
	bytesLeft, rowsLeft int64

	// holders counts the reader and its chunks, less one. The last calls free, if set.
	holders atomic.Int64
	free    func()
	closed  bool
}

// interruptible ends a long copy when its context does.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(b []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(b)
}

// Open reads a file's footer. A file that cannot be read by position is first
// copied to a temporary file.
func (Format) Open(ctx context.Context, in codecs.File, opts codecs.ReadOptions) (_ codecs.Reader, err error) {
	r := &reader{batchSize: int64(opts.Records())}
	if in.Random == nil {
		if in.Random, in.Size, r.free, err = columnar.Spool(interruptible{ctx, in.Stream}); err != nil {
			return nil, err
		}
	}
	if err := try(func() { r.file = openFile(in.Random, in.Size, nil) }); err != nil {
		r.release()
		return nil, err
	}
	r.bytesLeft = in.Size
	for _, g := range r.file.groups {
		r.rowsLeft += g.rows
	}
	return r, nil
}

func (r *reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for r.next.group == nil || r.next.chunk == r.next.group.chunks() {
		if r.groups == len(r.file.groups) {
			return nil, io.EOF
		}
		info := r.file.groups[r.groups]
		rowBytes := max(1, info.expanded/max(1, info.rows))
		r.next = part{group: newGroup(r.file, r.groups, min(r.batchSize, max(1, chunkBytes/rowBytes)))}
		r.groups++
	}
	p := r.next
	r.next.chunk++
	rows := int64(p.group.rowsOf(p.chunk))
	bytes := int64(float64(r.bytesLeft) * (float64(rows) / float64(r.rowsLeft)))
	r.bytesLeft, r.rowsLeft = r.bytesLeft-bytes, r.rowsLeft-rows
	r.holders.Add(1)
	return &codecs.Chunk{Part: p, Bytes: int(bytes), OnRelease: func() {
		p.group.release(p.chunk)
		r.release()
	}}, nil
}

func (r *reader) Close() error {
	if !r.closed {
		r.closed = true
		r.release()
	}
	return nil
}

func (r *reader) release() {
	if r.holders.Add(-1) < 0 && r.free != nil {
		r.free()
	}
}
