// Package fanout lets many runners work on one decoding of a chunk: the jobs of a
// shared stream through a [Pool], and the jobs after a memory sink through [Topics].
package fanout

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
)

// reviewChunks is how often the union drops what no runner asks for any more.
const reviewChunks = 1024

// Pool decodes the chunks of one stream for the union of all that runners ask of
// them. It learns that union from their requests, so jobs join, leave and change
// their rules without telling it: a chunk that was decoded without some field is
// decoded again for the runner that needs it. It is safe for concurrent use.
//
// A chunk's lock is taken before its pool's, and before that of any chunk upstream.
type Pool struct {
	format  codecs.Format
	surplus func(records int)

	mu    sync.Mutex
	union *codecs.Request // never changed in place
	// idle has decodings for the union. The collector frees those of a quiet stream.
	idle   *sync.Pool
	claims map[*claim]bool // those used since the last review
	chunks int
}

// NewPool returns the pool of a stream in that format. surplus, if set, hears by how many a
// chunk's records outnumber its messages, once for each chunk in which they do.
func NewPool(format codecs.Format, surplus func(records int)) *Pool {
	return &Pool{format: format, surplus: surplus, union: emptyRequest(), idle: new(sync.Pool), claims: map[*claim]bool{}}
}

// Share takes over a chunk. The caller releases the result once it has lent it to all who need it.
func (p *Pool) Share(raw *codecs.Chunk) *Chunk {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chunks++
	if p.chunks%reviewChunks == 0 && len(p.claims) > 0 {
		needed := emptyRequest()
		for c := range p.claims {
			needed = join(needed, &c.request)
		}
		clear(p.claims)
		if join(needed, p.union) != needed {
			p.union, p.idle = needed, new(sync.Pool)
		}
	}
	c := &Chunk{pool: p, raw: raw}
	c.holders.Store(1)
	return c
}

// noViews decide for the union, which so refuses no record as a wrapper: that depends on each runner's own rules.
var noViews = arrow.NewSchema(nil, nil)

func emptyRequest() *codecs.Request { return &codecs.Request{Views: noViews, Deciding: noViews} }

// join returns a request for all that a and b ask. That is a itself, if it will do.
func join(a, b *codecs.Request) *codecs.Request {
	both := &codecs.Request{Views: pipeline.JoinViews(a.Views, b.Views), Keep: slices.Clip(a.Keep), KeepAll: a.KeepAll || b.KeepAll, Deciding: a.Deciding}
	for _, path := range b.Keep {
		if !slices.Contains(both.Keep, path) {
			both.Keep = append(both.Keep, path)
		}
	}
	if len(both.Keep) == len(a.Keep) && both.KeepAll == a.KeepAll && both.Views.Equal(a.Views) {
		return a
	}
	return both
}

// take returns a decoder whose union serves c. A request that the format refuses
// does not enter the union, and so fails no other runner.
func (p *Pool) take(c *claim) (*decoding, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	union := p.union
	if !c.servedBy(union) {
		union = join(union, &c.request)
	} else if d, ok := p.idle.Get().(*decoding); ok {
		return d, nil
	}
	decoder, err := p.format.NewDecoder(*union)
	if err != nil {
		return nil, err
	}
	if union != p.union {
		p.union, p.idle = union, new(sync.Pool)
	}
	return &decoding{union: union, decoder: decoder}, nil
}

// decoding is a decoder, with the batch that it holds for one chunk.
type decoding struct {
	union   *codecs.Request
	decoder codecs.Decoder
	batch   *codecs.Batch
	// rows guards batch.Rows, which may use the decoder's scratch memory.
	rows sync.Mutex
}

// Chunk is a chunk that several runners can hold.
type Chunk struct {
	pool    *Pool
	raw     *codecs.Chunk
	holders atomic.Int32

	mu        sync.Mutex
	decodings []*decoding
}

// sharedPart is the Part of a chunk that is lent.
type sharedPart struct {
	chunk *Chunk
	epoch uint64
}

// Lend returns a chunk for one runner's work, whose Format must be [Lent]. epoch is another number for each job
// and stream, and whenever the offsets start anew. What the job sends to a memory topic is ranked within it.
func (c *Chunk) Lend(epoch uint64) *codecs.Chunk {
	c.holders.Add(1)
	return &codecs.Chunk{Messages: c.raw.Messages, Metadata: c.raw.Metadata, Topic: c.raw.Topic, Bytes: c.raw.Bytes, Part: &sharedPart{c, epoch}, OnRelease: c.Release}
}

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

// Only returns some of the messages, as a chunk that is decoded apart and that the caller releases.
func (c *Chunk) Only(messages []int) *Chunk { return c.pool.Share(c.pick(messages)) }

func (c *Chunk) pick(messages []int) *codecs.Chunk {
	c.holders.Add(1)
	part := &codecs.Chunk{Messages: pick(c.raw.Messages, messages), Metadata: pick(c.raw.Metadata, messages), Topic: c.raw.Topic, OnRelease: c.Release}
	for _, message := range part.Messages {
		part.Bytes += len(message)
	}
	if d, ok := c.raw.Part.(*decided); ok {
		part.Part = d.pick(messages)
	}
	return part
}

// pick returns some of the decisions.
func (d *decided) pick(indexes []int) *decided {
	rest := *d
	rest.rows, rest.messages, rest.decisions = pick(d.rows, indexes), pick(d.messages, indexes), pick(d.decisions, indexes)
	rest.matches, rest.ranks = pick(d.matches, indexes), pick(d.ranks, indexes)
	return &rest
}

// pick returns some entries of a list, or none of one that is empty.
func pick[T any](list []T, indexes []int) (picked []T) {
	for i := 0; i < len(indexes) && len(list) > 0; i++ {
		picked = append(picked, list[indexes[i]])
	}
	return picked
}

// Release gives up the caller's hold. The last one releases the chunk that was shared.
func (c *Chunk) Release() {
	if c.holders.Add(-1) > 0 {
		return
	}
	p := c.pool
	p.mu.Lock()
	for _, d := range c.decodings {
		d.batch = nil
		if d.union == p.union {
			p.idle.Put(d)
		}
	}
	p.mu.Unlock()
	c.raw.Release()
}

// decode returns a decoding that serves the claim, and that lasts as long as the chunk.
func (c *Chunk) decode(ctx context.Context, claim *claim) (*decoding, error) {
	c.pool.mu.Lock()
	c.pool.claims[claim] = true
	c.pool.mu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range slices.Backward(c.decodings) {
		if d.union.Deciding == claim.deciding() && claim.servedBy(d.union) {
			return d, nil
		}
	}
	d, err := c.decodeShared(ctx, claim)
	if err != nil || d.union.Deciding != noViews || d.batch.HasWrappers == nil || !d.batch.HasWrappers(claim.deciding()) {
		return d, err
	}
	if d, err = c.decodeAlone(ctx, claim); err != nil {
		return nil, err
	}
	c.add(d, claim)
	return d, nil
}

// decodeShared returns a decoding for a union that has the claim's fields. The chunk's lock is held.
func (c *Chunk) decodeShared(ctx context.Context, claim *claim) (*decoding, error) {
	for _, d := range slices.Backward(c.decodings) {
		if d.union.Deciding == noViews && claim.servedBy(d.union) {
			return d, nil
		}
	}
	d, err := c.pool.take(claim)
	if err != nil {
		return nil, err
	}
	d.batch, err = d.decoder.Decode(ctx, c.raw)
	if err != nil && ctx.Err() == nil {
		// The cause may be a field that only another runner reads, such as an encrypted one.
		c.pool.forgetUnion()
		d, err = c.decodeAlone(ctx, claim)
	}
	if err != nil {
		return nil, err
	}
	c.add(d, claim)
	return d, nil
}

// add keeps a decoding that was made for a claim. The chunk's lock is held.
func (c *Chunk) add(d *decoding, claim *claim) {
	if more := d.batch.Records() - len(c.raw.Messages); more > 0 && len(c.decodings) == 0 && c.pool.surplus != nil {
		c.pool.surplus(more)
	}
	c.decodings = append(c.decodings, d)
	claim.servedBy(d.union)
}

// forgetUnion starts the union anew, so that it loses the fields of runners that fail.
func (p *Pool) forgetUnion() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.union, p.idle = emptyRequest(), new(sync.Pool)
	clear(p.claims)
}

// decodeAlone decodes the chunk as if no other runner read it.
func (c *Chunk) decodeAlone(ctx context.Context, claim *claim) (*decoding, error) {
	own := join(emptyRequest(), &claim.request)
	own.Deciding = claim.deciding()
	decoder, err := c.pool.format.NewDecoder(*own)
	if err != nil {
		return nil, err
	}
	batch, err := decoder.Decode(ctx, c.raw)
	return &decoding{union: own, decoder: decoder, batch: batch}, err
}
