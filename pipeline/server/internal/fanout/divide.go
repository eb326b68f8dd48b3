package fanout

import "github.com/sluice-rules/sluice/codecs"

// Divide implements [pipeline.Divisible]. The piece has a pool of its own, so that it is
// decoded for one runner's fields, and its large decoder is not kept.
func (l *sharedPart) Divide(start, end int) *codecs.Chunk {
	whole := l.chunk
	whole.holders.Add(1)
	raw := whole.raw.Slice(start, end)
	raw.OnRelease = whole.Release
	if d, ok := whole.raw.Part.(*decided); ok {
		piece, rows := d.from(start), end-start
		piece.rows, piece.messages, piece.decisions = piece.rows[:rows], piece.messages[:rows], piece.decisions[:rows]
		raw.Part = piece
	}
	piece := NewPool(whole.pool.format, whole.pool.surplus).Share(raw)
	defer piece.Release()
	return piece.Lend(l.reading)
}
