package fanout

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
)

// Lent is the format of every chunk from [Chunk.Lend].
var Lent codecs.Format = lent{}

// noFiles is part of the formats whose chunks come from no file.
type noFiles struct{}

func (noFiles) Open(context.Context, codecs.File, codecs.ReadOptions) (codecs.Reader, error) {
	return nil, errors.New("shared chunks cannot be read from a file")
}

type lent struct{ noFiles }

func (lent) NewDecoder(request codecs.Request) (codecs.Decoder, error) {
	return &claim{request: request}, nil
}

// claim is one request on the decodings of others. It is a [codecs.Decoder], and
// the [codecs.Rows] of its batch.
type claim struct {
	request codecs.Request
	// union is the last one that served the request, and kept the place in it of each kept path.
	union *codecs.Request
	kept  []int

	from  *decoding
	batch codecs.Batch
}

func (c *claim) deciding() *arrow.Schema { return cmp.Or(c.request.Deciding, c.request.Views) }

func (c *claim) servedBy(union *codecs.Request) bool {
	if union == c.union {
		return true
	}
	if join(union, &c.request) != union {
		return false
	}
	c.union, c.kept = union, c.kept[:0]
	for _, path := range c.request.Keep {
		c.kept = append(c.kept, slices.Index(union.Keep, path))
	}
	return true
}

func (c *claim) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	return c.borrow(ctx, chunk.Part.(*sharedPart).chunk)
}

func (c *claim) borrow(ctx context.Context, chunk *Chunk) (_ *codecs.Batch, err error) {
	if c.from, err = chunk.decode(ctx, c); err != nil {
		return nil, err
	}
	c.batch = *c.from.batch
	c.batch.Rows = c
	return &c.batch, nil
}

func (c *claim) Place(row int) codecs.Place {
	c.from.rows.Lock()
	defer c.from.rows.Unlock()
	return c.from.batch.Rows.Place(row)
}

func (c *claim) Raw(row int) []byte {
	c.from.rows.Lock()
	defer c.from.rows.Unlock()
	return c.from.batch.Rows.Raw(row)
}

func (c *claim) AppendJSON(dst []byte, row int) ([]byte, error) {
	c.from.rows.Lock()
	defer c.from.rows.Unlock()
	return c.from.batch.Rows.AppendJSON(dst, row)
}

func (c *claim) AppendKept(dst []byte, row, field int) ([]byte, error) {
	c.from.rows.Lock()
	defer c.from.rows.Unlock()
	return c.from.batch.Rows.AppendKept(dst, row, c.kept[field])
}
