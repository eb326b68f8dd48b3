package parquet

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// decoder is the [columnar.Loader] of Parquet.
type decoder struct {
	out       columnar.Decoder
	want      columnar.Selection
	schemas   schemas
	plans     map[*schema]*plan
	assembler assembler
	columns   []*column
	pieces    []*piece
	// faults are those of the last load.
	faults []valueFault
	// owned are the row groups of messages, which no chunk releases.
	owned []*group
}

// plan is what a decoder loads of a schema: at once, and for whole rows.
type plan struct{ wanted, whole *projection }

func (d *decoder) Reset() {
	d.assembler.reset()
	d.releaseFrom(0)
}

func (d *decoder) Allow(allowance *codecs.Allowance) { d.assembler.allowance = allowance }

func (d *decoder) releaseFrom(owned int) {
	for _, g := range d.owned[owned:] {
		g.release(0)
	}
	d.owned = slices.Delete(d.owned, owned, len(d.owned))
}

func (d *decoder) LoadPart(p any) error {
	if p, ok := p.(part); ok {
		return d.add(p, false)
	}
	return fmt.Errorf("the Parquet decoder was given a chunk of another format (%T)", p)
}

func (d *decoder) LoadMessage(message []byte) (err error) {
	defer func(owned, loaded int) {
		if err != nil {
			d.releaseFrom(owned)
			d.assembler.loaded = loaded
		}
	}(len(d.owned), d.assembler.loaded)
	var f *file
	if err := try(func() { f = openFile(bytes.NewReader(message), int64(len(message)), &d.schemas) }); err != nil {
		return err
	}
	var rows int64
	for i, info := range f.groups {
		rows += info.rows
		if rows > columnar.MaxMessageRows {
			return columnar.ErrManyRows
		}
		if info.rows == 0 {
			continue
		}
		g := newGroup(f, i, info.rows)
		d.owned = append(d.owned, g)
		// Messages are merged, which costs more with a dictionary for each.
		if err := d.add(part{group: g}, true); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) add(p part, plain bool) error {
	s := p.group.file.schema
	known := cache.Get(&d.plans, maxCachedSchemas, s, func() *plan { return &plan{wanted: project(s, d.want)} })
	d.assembler.allowance.Spend(p.group.rowsOf(p.chunk)*codecs.RecordBytes + columnar.ArrayBytes*len(known.wanted.leaves))
	wanted, err := d.load(p, known.wanted, plain)
	if err != nil {
		return err
	}
	rows := &columnar.Range{Schema: s.arrow, Wanted: wanted, LoadWhole: func() (*array.Struct, error) {
		if known.whole == nil {
			known.whole = project(s, columnar.Everything())
		}
		return d.load(p, known.whole, true)
	}}
	if d.out.Request.KeepAll {
		// Every column will be printed, so a fault in any costs its row. An error is
		// kept for the first row that is printed.
		_, _ = rows.Whole()
	}
	d.addAround(rows, p.group.number)
	return nil
}

// load returns the rows of a chunk as one struct.
func (d *decoder) load(p part, want *projection, plain bool) (rows *array.Struct, err error) {
	d.columns = p.group.columnsOf(d.columns[:0], want.leaves)
	d.pieces = append(d.pieces[:0], make([]*piece, len(d.columns))...)
	defer clear(d.columns)
	defer clear(d.pieces)
	err = try(func() {
		// Columns that another worker is busy with wait until there is nothing else to do.
		for i, c := range d.columns {
			if c.mu.TryLock() {
				d.take(p, i)
			}
		}
		for i, c := range d.columns {
			if d.pieces[i] == nil {
				c.mu.Lock()
				d.take(p, i)
			}
		}
		d.faults = d.faults[:0]
		for _, piece := range d.pieces {
			d.faults = append(d.faults, piece.faults...)
		}
		d.assembler.pieces, d.assembler.plain = d.pieces, plain
		n := p.group.rowsOf(p.chunk)
		rows = array.NewStructData(d.assembler.nest(want.root, slots{length: n}, n))
	})
	if err != nil {
		return nil, fmt.Errorf("row group %d: %w", p.group.number, err)
	}
	return rows, nil
}

// take gets the piece of column i, which is locked, and unlocks it.
func (d *decoder) take(p part, i int) {
	c := d.columns[i]
	defer c.mu.Unlock()
	c.cursor.allowance = d.assembler.allowance
	d.pieces[i] = p.group.piece(c, p.chunk)
	d.assembler.charge(d.pieces[i].size())
	if dictionary := c.cursor.dictionary; dictionary != nil {
		d.assembler.charge(len(dictionary.data))
	}
}
