package arrowipc

import (
	"bufio"
	"context"
	"os"

	"github.com/sluice-rules/sluice/codecs"
)

// part is a range of a stored batch's rows, and the Part of a chunk.
type part struct {
	batch *batch
	rows  span
}

// reader never looks past the batch that it is cutting, so it is always live.
type reader struct {
	scanner   scanner
	batchSize int64
	rest      part  // the rows of the current batch that are yet to be handed out
	unclaimed int64 // input bytes that have been scanned and that no chunk stands for yet
	err       error
}

// Open starts to read a stream or a file, or several streams end to end.
func (Format) Open(_ context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	r := &reader{batchSize: int64(opts.Records())}
	if file.Random != nil {
		r.scanner.in = input{file: file.Random, size: file.Size}
	} else {
		r.scanner.in = input{pipe: bufio.NewReaderSize(file.Stream, 64<<10)}
	}
	return r, nil
}

func (r *reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if r.rest.rows.len > 0 {
			return r.cut(), nil
		}
		r.drop()
		if r.err != nil {
			return nil, r.err
		}
		before := r.scanner.in.pos
		b, err := r.scanner.next()
		r.err = err
		if err == nil {
			r.rest = part{b, span{0, b.rows}}
			r.unclaimed += max(r.scanner.in.pos-before, b.body.size)
		}
	}
}

func (r *reader) cut() *codecs.Chunk {
	b, left := r.rest.batch, r.rest.rows.len
	rowBytes := b.body.size/b.rows + 1
	n := min(left, r.batchSize, max(1, chunkBytes/rowBytes))
	bytes := r.unclaimed
	if n < left {
		bytes = int64(float64(bytes) * float64(n) / float64(left))
	}
	chunk := &codecs.Chunk{Part: part{b, span{r.rest.rows.start, n}}, Bytes: int(bytes), OnRelease: b.release}
	b.retain()
	r.rest.rows, r.unclaimed = span{r.rest.rows.start + n, left - n}, r.unclaimed-bytes
	return chunk
}

func (r *reader) drop() {
	if r.rest.batch != nil {
		r.rest.batch.release()
	}
	r.rest = part{}
}

func (r *reader) Close() error {
	r.drop()
	r.err = os.ErrClosed
	return nil
}
