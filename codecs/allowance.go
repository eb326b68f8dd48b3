package codecs

import (
	"context"
	"errors"
	"math"
)

// ErrTooLarge says that a chunk needs more memory than its allowance. Fewer of its messages may not.
var ErrTooLarge = errors.New("the records need too much memory to be decoded together")

// RecordBytes is what a record costs beside its values: its place, its decision and a line of output.
const RecordBytes = 256

// Allowance bounds the memory of one decoding. A [Decoder] finds it in its context, and
// spends from it before it takes memory. A nil Allowance allows everything.
type Allowance struct {
	// Limit is for the decoding itself, and RowsLimit for what its [Rows] load when they are asked.
	Limit, RowsLimit int

	spent int
	ctx   context.Context
	// err is why Spend panicked.
	err error
}

type allowanceKey struct{}

// AllowanceOf returns the allowance of the decoding that ctx belongs to, or nil.
func AllowanceOf(ctx context.Context) *Allowance {
	a, _ := ctx.Value(allowanceKey{}).(*Allowance)
	return a
}

// Decode decodes a chunk within the allowance, which serves once. After [ErrTooLarge] the
// decoder still holds the memory that it took, so it is best dropped.
func (a *Allowance) Decode(ctx context.Context, decoder Decoder, chunk *Chunk) (batch *Batch, err error) {
	defer func() {
		if a.err != nil {
			_ = recover()
			batch, err = nil, a.err
		}
	}()
	a.ctx = ctx
	// A decoder may copy the input, and then the text in it.
	a.Spend(2 * chunk.Bytes)
	return decoder.Decode(context.WithValue(ctx, allowanceKey{}, a), chunk)
}

// Spend ends the decoding with a panic, which [Allowance.Decode] recovers, if the bytes are
// more than is left or the context has ended. Every later call then panics too.
func (a *Allowance) Spend(bytes int) {
	if a == nil {
		return
	}
	if a.err == nil {
		a.err = a.ctx.Err()
	}
	if a.err == nil && bytes > a.Left() {
		a.err = ErrTooLarge
	}
	if a.err != nil {
		panic(a.err)
	}
	a.spent += bytes
}

// Spent returns the bytes that were spent.
func (a *Allowance) Spent() int { return a.spent }

// Left returns the bytes that can still be spent.
func (a *Allowance) Left() int {
	if a == nil {
		return math.MaxInt
	}
	return a.Limit - a.spent
}

// ForRows returns a new allowance of RowsLimit.
func (a *Allowance) ForRows() *Allowance {
	if a == nil {
		return nil
	}
	return &Allowance{Limit: a.RowsLimit, RowsLimit: a.RowsLimit, ctx: context.Background()}
}

// Slice returns the messages from start up to end, without any Part. The result lives no
// longer than c, and releasing it does nothing.
func (c *Chunk) Slice(start, end int) *Chunk {
	slice := &Chunk{Messages: c.Messages[start:end:end], Topic: c.Topic}
	if len(c.Metadata) > 0 {
		slice.Metadata = c.Metadata[start:end:end]
	}
	for _, message := range slice.Messages {
		slice.Bytes += len(message)
	}
	return slice
}
