package arrowipc

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// A decoder remembers this many schemas, each of up to this size as stored.
const maxCachedSchemas, maxCachedSchemaBytes = 64, 1 << 20

// decoder is the [columnar.Loader] of Arrow IPC.
type decoder struct {
	out    columnar.Decoder
	want   columnar.Selection
	loader loader
	// schemas spares messages the parsing of a schema that has been seen.
	schemas map[string]*schema
	plans   map[*schema]*plan
}

// plan is what a decoder loads of a schema: at once, and for whole rows.
type plan struct{ wanted, whole *projection }

func (d *decoder) Reset() {
	d.loader.arena.reset()
	d.loader.loaded = 0
}

func (d *decoder) Allow(allowance *codecs.Allowance) { d.loader.allowance = allowance }

func (d *decoder) LoadPart(p any) error {
	if p, ok := p.(part); ok {
		return d.add(p)
	}
	return fmt.Errorf("the Arrow decoder was given a chunk of another format (%T)", p)
}

func (d *decoder) LoadMessage(message []byte) (err error) {
	defer func(loaded int64) {
		if err != nil {
			d.loader.loaded = loaded
		}
	}(d.loader.loaded)
	s := scanner{in: input{message: message, size: int64(len(message))}, known: &d.schemas}
	for rows := int64(0); ; {
		b, err := s.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		rows += b.rows
		if rows > columnar.MaxMessageRows {
			return columnar.ErrManyRows
		}
		if b.rows == 0 {
			continue
		}
		if err := d.add(part{b, span{0, b.rows}}); err != nil {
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

func (d *decoder) add(p part) error {
	s := p.batch.schema
	known := cache.Get(&d.plans, maxCachedSchemas, s, func() *plan { return &plan{wanted: project(s, d.want)} })
	d.loader.allowance.Spend(int(p.rows.len)*codecs.RecordBytes + columnar.ArrayBytes*len(known.wanted.columns))
	wanted, err := d.loader.rows(p.batch, known.wanted, p.rows)
	if err != nil {
		return err
	}
	d.out.Add(&columnar.Range{Schema: s.arrow, Wanted: wanted, LoadWhole: func() (*array.Struct, error) {
		if known.whole == nil {
			known.whole = project(s, columnar.Everything())
		}
		return d.loader.rows(p.batch, known.whole, p.rows)
	}}, 0, wanted.Len())
	return nil
}
