package arrowipc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

const (
	codeMalformed = "MALFORMED_ARROW"
	// A decoder remembers this many schemas, each of up to this size as stored.
	maxCachedSchemas     = 64
	maxCachedSchemaBytes = 1 << 20
)

// decoder is also the Rows of the batch that it last returned.
type decoder struct {
	req    codecs.Request
	want   columnar.Selection
	loader loader
	// schemas spares messages the parsing of a schema that has been seen.
	schemas map[string]*schema
	plans   map[*schema]*plan

	pieces []piece
	rows   int
	out    codecs.Batch
}

// plan is what a decoder loads of a schema: at once, and for whole rows.
type plan struct{ wanted, whole *projection }

// piece is the rows of a decoded batch that come from one stored batch.
type piece struct {
	part
	plan           *plan
	message, first int
	wanted         *array.Struct
	// whole and wholeErr are set when a whole row is first asked for.
	whole    *array.Struct
	wholeErr error
}

func newDecoder(req codecs.Request, validation Validation) *decoder {
	return &decoder{
		req: req, want: columnar.Select(req),
		loader:  loader{validation: validation, expander: &expander{}},
		schemas: map[string]*schema{}, plans: map[*schema]*plan{},
	}
}

func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (_ *codecs.Batch, err error) {
	defer recoverAs(&err)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	d.loader.arena.reset()
	allowance := codecs.AllowanceOf(ctx)
	d.loader.loaded, d.loader.expander.allowance = 0, allowance
	clear(d.pieces)
	d.pieces, d.rows = d.pieces[:0], 0
	d.out = codecs.Batch{Views: d.req.Views, Rows: d}

	switch p := chunk.Part.(type) {
	case part:
		err = d.add(p, 0)
	case nil:
		err = d.addMessages(ctx, chunk.Messages)
	default:
		err = fmt.Errorf("a chunk of another format (%T) was given to the Arrow decoder", p)
	}
	if err != nil {
		return nil, err
	}
	parts := make([]*array.Struct, len(d.pieces))
	for i := range parts {
		parts[i] = d.pieces[i].wanted
	}
	d.out.Columns = columnar.Merge(parts)
	d.loader.expander.allowance = allowance.ForRows()
	return &d.out, nil
}

func (d *decoder) addMessages(ctx context.Context, messages [][]byte) error {
	for i, message := range messages {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(message) == 0 {
			d.out.Skipped++
			continue
		}
		pieces, rows, loaded := len(d.pieces), d.rows, d.loader.loaded
		if err := d.addMessage(message, i); err != nil {
			// A message is not to blame if the allowance has run out.
			d.loader.expander.allowance.Spend(0)
			clear(d.pieces[pieces:])
			d.pieces, d.rows, d.loader.loaded = d.pieces[:pieces], rows, loaded
			d.out.Bad = append(d.out.Bad, whole.Bad(rows+len(d.out.Bad), codecs.Place{Message: i}, codeMalformed, err.Error(), message))
		}
	}
	return nil
}

func (d *decoder) addMessage(message []byte, index int) error {
	s := scanner{in: input{message: message, size: int64(len(message))}, parse: d.schema}
	for first := d.rows; ; {
		b, err := s.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if int64(d.rows-first)+b.rows > maxMessageRows {
			return fmt.Errorf("the message has more than %d rows", maxMessageRows)
		}
		if b.rows == 0 {
			continue
		}
		if err := d.add(part{b, span{0, b.rows}}, index); err != nil {
			return err
		}
		// The chunk keeps each expanded buffer whole, however little of it is used.
		if b.compression != nil {
			if err := d.loader.charge(b.compression.total.Load()); err != nil {
				return err
			}
		}
	}
}

func (d *decoder) add(p part, message int) error {
	plan := d.plan(p.batch.schema)
	d.loader.expander.allowance.Spend(int(p.rows.len)*codecs.RecordBytes + columnar.ArrayBytes*len(plan.wanted.columns))
	wanted, err := d.loader.rows(p.batch, plan.wanted, p.rows)
	if err != nil {
		return err
	}
	d.pieces = append(d.pieces, piece{part: p, plan: plan, message: message, first: d.rows, wanted: wanted})
	d.rows += int(p.rows.len)
	return nil
}

func (d *decoder) schema(raw []byte, t table) (*schema, error) {
	if s := d.schemas[string(raw)]; s != nil {
		return s, nil
	}
	s, err := parseSchema(t)
	if err == nil && len(raw) <= maxCachedSchemaBytes {
		if len(d.schemas) == maxCachedSchemas {
			clear(d.schemas)
		}
		d.schemas[string(raw)] = s
	}
	return s, err
}

func (d *decoder) plan(s *schema) *plan {
	if d.plans[s] == nil {
		if len(d.plans) == maxCachedSchemas {
			clear(d.plans)
		}
		d.plans[s] = &plan{wanted: project(s, d.want)}
	}
	return d.plans[s]
}

func (d *decoder) piece(row int) *piece {
	return &d.pieces[sort.Search(len(d.pieces), func(i int) bool { return d.pieces[i].first > row })-1]
}

func (d *decoder) Place(row int) codecs.Place {
	return codecs.Place{Message: d.piece(row).message, Offset: -1}
}

func (d *decoder) Raw(int) []byte { return nil }

func (d *decoder) whole(p *piece) (*array.Struct, error) {
	if p.whole == nil && p.wholeErr == nil {
		if p.plan.whole == nil {
			p.plan.whole = project(p.batch.schema, columnar.Everything())
		}
		p.whole, p.wholeErr = d.loader.rows(p.batch, p.plan.whole, p.rows)
	}
	return p.whole, p.wholeErr
}

func (d *decoder) Schema(row int) *arrow.Schema { return d.piece(row).batch.schema.arrow }

func (d *decoder) Stored() (_ arrow.RecordBatch, err error) {
	defer recoverAs(&err)
	parts := make([]*array.Struct, len(d.pieces))
	for i := range parts {
		if parts[i], err = d.whole(&d.pieces[i]); err != nil {
			return nil, err
		}
	}
	return columnar.Merge(parts), nil
}

func (d *decoder) AppendJSON(dst []byte, row int) (out []byte, err error) {
	out = dst
	defer recoverAs(&err)
	p := d.piece(row)
	whole, err := d.whole(p)
	if err != nil {
		return dst, err
	}
	return columnar.AppendJSON(dst, whole, row-p.first)
}

func (d *decoder) AppendKept(dst []byte, row, field int) (out []byte, err error) {
	out = dst
	defer recoverAs(&err)
	p := d.piece(row)
	return columnar.AppendPath(dst, p.wanted, row-p.first, d.req.Keep[field])
}
