package convert

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/arrowipc"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/shape"
	"github.com/sluice-rules/sluice/pipeline/internal/spool"
	"github.com/sluice-rules/sluice/pipeline/internal/table"
)

// collector holds the whole input back, because a typed file starts with its
// schema and any record may change that. A block of its spool is either lines of
// JSON objects or an Arrow stream of one batch.
type collector struct {
	spool spool.Spool
	// root is the shape of the JSON blocks, and schemas those of the Arrow blocks.
	root    shape.Node
	schemas []*arrow.Schema
}

func (c *collector) sink() sink { return sink{encode: c.pack} }

func (c *collector) pack(b *pipeline.Batch, out *pipeline.Output) (write func() error, err error) {
	describe := c.survey
	if _, ok := b.Rows.(codecs.StoredRows); ok {
		describe = c.store
	}
	merge, err := describe(b, out)
	out.Data = spool.Pack(out.Data[:0], out.Data)
	return func() error { return cmp.Or(merge(), c.spool.Write(out.Data)) }, err
}

// store renders a batch as an Arrow stream, and merge notes its schema.
func (c *collector) store(b *pipeline.Batch, out *pipeline.Output) (merge func() error, err error) {
	record, err := b.Rows.(codecs.StoredRows).Stored()
	if err != nil {
		return nil, err
	}
	if out.Data, err = table.Marshal(out.Data, record); err != nil {
		return nil, err
	}
	// Extension types take their final form only when they are read back.
	schema, err := table.Schema(out.Data)
	return func() error {
		if !slices.ContainsFunc(c.schemas, schema.Equal) {
			c.schemas = append(c.schemas, schema)
		}
		return nil
	}, err
}

// survey renders a batch as lines of JSON, and merge notes their shape.
func (c *collector) survey(b *pipeline.Batch, out *pipeline.Output) (merge func() error, err error) {
	var found *shape.Node
	out.Data, found, err = shape.Survey(out.Data, b, b.Records)
	return func() error { return c.root.Merge(found) }, err
}

// replay is the [pipeline.Source] of a spool.
type replay struct {
	spool *spool.Spool
	// maxLines cuts JSON blocks; zero leaves them out.
	maxLines int

	domain pipeline.Domain
	at     int64
	rest   []byte
}

func (r *replay) Next(context.Context) (_ *pipeline.Work, err error) {
	for len(r.rest) == 0 || r.maxLines == 0 && !arrowipc.Sniff(r.rest) {
		if r.rest, r.at, err = r.spool.Read(r.at); err != nil {
			return nil, err
		}
	}
	var format codecs.Format = arrowipc.Format{}
	end := len(r.rest)
	if !arrowipc.Sniff(r.rest) {
		format, end = json.Format{}, 0
		for lines := 0; lines < r.maxLines && end < len(r.rest); lines++ {
			end += bytes.IndexByte(r.rest[end:], '\n') + 1
		}
	}
	chunk := &codecs.Chunk{Messages: [][]byte{r.rest[:end]}, Bytes: end}
	r.rest = r.rest[end:]
	return &pipeline.Work{Chunk: chunk, Format: format, Origin: "the temporary file", Domain: &r.domain}, nil
}

func (*replay) Ack(*pipeline.Work) error { return nil }
