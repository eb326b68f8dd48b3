package fanout

import "github.com/sluice-rules/sluice/codecs"

// Divide implements [pipeline.Divisible]. The piece has a pool of its own, so that it is
// decoded for one runner's fields, and its large decoder is not kept.
func (l *sharedPart) Divide(start, end int) *codecs.Chunk {
	whole, messages := l.chunk, make([]int, end-start)
	for i := range messages {
		messages[i] = start + i
	}
	piece := NewPool(whole.pool.format, whole.pool.surplus).Share(whole.pick(messages))
	defer piece.Release()
	return piece.Lend(l.epoch)
}
