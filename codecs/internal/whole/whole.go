// Package whole takes input as one piece: a file that is one message, or a
// message that is one bad record.
package whole

import (
	"context"
	"fmt"
	"io"
	"math"
	"sort"

	"github.com/sluice-rules/sluice/codecs"
)

// Bad returns all of raw as a bad record, cut at [codecs.MaxRecordBytes].
func Bad(place codecs.Place, code, reason string, raw []byte) codecs.BadRecord {
	return codecs.BadRecord{
		Place: place, Code: code, Reason: reason,
		Bytes: raw[:min(len(raw), codecs.MaxRecordBytes)], Truncated: len(raw) > codecs.MaxRecordBytes,
	}
}

// Refuse returns a copy of a batch in which some messages, which its decoder was given as
// tombstones, are bad records. Those are in order, and need no Index. It overwrites dst.
func Refuse(dst []codecs.BadRecord, batch *codecs.Batch, refused []codecs.BadRecord) codecs.Batch {
	out, others := *batch, batch.Bad
	out.Bad, out.Skipped = dst[:0], batch.Skipped-len(refused)
	// take moves over the batch's own bad records that precede a message.
	take := func(message, refusedBefore int) {
		for ; len(others) > 0 && others[0].Place.Message < message; others = others[1:] {
			out.Bad = append(out.Bad, others[0])
			out.Bad[len(out.Bad)-1].Index += refusedBefore
		}
	}
	for i, bad := range refused {
		take(bad.Place.Message, i)
		rows := sort.Search(int(batch.Columns.NumRows()), func(row int) bool { return batch.Rows.Place(row).Message > bad.Place.Message })
		bad.Index = rows + len(out.Bad)
		out.Bad = append(out.Bad, bad)
	}
	take(math.MaxInt, len(refused))
	return out
}

// NewReader returns a reader whose only chunk has all of stream as its message.
// An empty stream is an empty message, not a tombstone.
func NewReader(stream io.Reader) codecs.Reader { return &reader{stream} }

type reader struct{ stream io.Reader }

func (r *reader) Next(ctx context.Context) (*codecs.Chunk, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if r.stream == nil {
		return nil, io.EOF
	}
	message, err := io.ReadAll(io.LimitReader(r.stream, codecs.MaxRecordBytes+1))
	r.stream = nil
	if err != nil {
		return nil, err
	}
	if len(message) > codecs.MaxRecordBytes {
		return nil, fmt.Errorf("in this format a file is one message, and this one is longer than the limit of %d MiB", codecs.MaxRecordBytes>>20)
	}
	return &codecs.Chunk{Messages: [][]byte{message}, Bytes: len(message)}, nil
}

func (r *reader) Close() error { return nil }
