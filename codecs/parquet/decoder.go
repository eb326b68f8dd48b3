package parquet

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

const codeMalformed = "MALFORMED_PARQUET"

// decoder is also the Rows of the batch that it last returned.
type decoder struct {
	req       codecs.Request
	want      columnar.Selection
	schemas   schemas
	plans     map[*schema]*plan
	assembler assembler
	columns   []*column
	pieces    []*piece
	// faults are those of the last load.
	faults []valueFault

	sections []section
	// owned are the row groups of messages, which no chunk releases.
	owned []*group
	rows  int
	out   codecs.Batch
}

// plan is what a decoder loads of a schema: at once, and for whole rows.
type plan struct{ wanted, whole *projection }

// loaded is the rows of a chunk that come from one row group.
type loaded struct {
	part
	plan    *plan
	message int
	wanted  *array.Struct
	// whole and wholeErr are set when a whole row is first asked for.
	whole    *array.Struct
	wholeErr error
}

// section is a run of good rows, which begins at start among the loaded ones and
// at first in the batch.
type section struct {
	*loaded
	start, first int
	rows         *array.Struct
}

func newDecoder(req codecs.Request) *decoder {
	return &decoder{req: req, want: columnar.Select(req), schemas: schemas{}, plans: map[*schema]*plan{}}
}

func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (_ *codecs.Batch, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	d.assembler.reset()
	d.assembler.allowance = codecs.AllowanceOf(ctx)
	d.dropFrom(0, 0)
	d.rows, d.out = 0, codecs.Batch{Views: d.req.Views, Rows: d}

	switch p := chunk.Part.(type) {
	case part:
		err = d.add(p, 0, false)
	case nil:
		err = d.addMessages(ctx, chunk.Messages)
	default:
		err = fmt.Errorf("a chunk of another format (%T) was given to the Parquet decoder", p)
	}
	if err != nil {
		return nil, err
	}
	if d.out.Columns, err = d.merge(func(s *section) (*array.Struct, error) { return s.rows, nil }); err != nil {
		return nil, err
	}
	d.assembler.allowance = d.assembler.allowance.ForRows()
	return &d.out, nil
}

func (d *decoder) dropFrom(section, owned int) {
	for _, g := range d.owned[owned:] {
		g.release(0)
	}
	d.sections = slices.Delete(d.sections, section, len(d.sections))
	d.owned = slices.Delete(d.owned, owned, len(d.owned))
}

func (d *decoder) merge(rowsOf func(*section) (*array.Struct, error)) (batch arrow.RecordBatch, err error) {
	parts := make([]*array.Struct, len(d.sections))
	for i := range parts {
		if parts[i], err = rowsOf(&d.sections[i]); err != nil {
			return nil, err
		}
	}
	err = try(func() { batch = columnar.Merge(parts) })
	return batch, err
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
		sections, owned, rows, loaded := len(d.sections), len(d.owned), d.rows, d.assembler.loaded
		bad := len(d.out.Bad)
		if err := d.addMessage(message, i); err != nil {
			// A message is not to blame if the allowance has run out.
			d.assembler.allowance.Spend(0)
			d.dropFrom(sections, owned)
			d.rows, d.assembler.loaded, d.out.Bad = rows, loaded, d.out.Bad[:bad]
			d.out.Bad = append(d.out.Bad, whole.Bad(rows+len(d.out.Bad), codecs.Place{Message: i}, codeMalformed, err.Error(), message))
		}
	}
	return nil
}

func (d *decoder) addMessage(message []byte, index int) error {
	var f *file
	if err := try(func() { f = openFile(bytes.NewReader(message), int64(len(message)), d.schemas) }); err != nil {
		return err
	}
	var rows int64
	for i, info := range f.groups {
		rows += info.rows
		if rows > maxMessageRows {
			return fmt.Errorf("the message has more than %d rows", maxMessageRows)
		}
		if info.rows == 0 {
			continue
		}
		g := newGroup(f, i, info.rows)
		d.owned = append(d.owned, g)
		// Messages are merged, which costs more with a dictionary for each.
		if err := d.add(part{group: g}, index, true); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) add(p part, message int, plain bool) error {
	s := p.group.file.schema
	if d.plans[s] == nil {
		if len(d.plans) == maxCachedSchemas {
			clear(d.plans)
		}
		d.plans[s] = &plan{wanted: project(s, d.want)}
	}
	d.assembler.allowance.Spend(p.group.rowsOf(p.chunk)*codecs.RecordBytes + columnar.ArrayBytes*len(d.plans[s].wanted.leaves))
	wanted, err := d.load(p, d.plans[s].wanted, plain)
	if err != nil {
		return err
	}
	l := &loaded{part: p, plan: d.plans[s], message: message, wanted: wanted}
	if d.req.KeepAll {
		// Every column will be printed, so a fault in any costs its row. An error is
		// kept for the first row that is printed.
		_, _ = d.whole(l)
	}
	if len(d.faults) == 0 {
		d.addSection(l, 0, wanted)
	} else {
		d.addAround(l, slices.SortedStableFunc(slices.Values(d.faults), func(a, b valueFault) int { return a.row - b.row }))
	}
	return nil
}

func (d *decoder) addSection(l *loaded, start int, rows *array.Struct) {
	d.sections = append(d.sections, section{loaded: l, start: start, first: d.rows, rows: rows})
	d.rows += rows.Len()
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

func (d *decoder) section(row int) *section {
	return &d.sections[sort.Search(len(d.sections), func(i int) bool { return d.sections[i].first > row })-1]
}

func (d *decoder) whole(s *loaded) (*array.Struct, error) {
	if s.whole == nil && s.wholeErr == nil {
		if s.plan.whole == nil {
			s.plan.whole = project(s.group.file.schema, columnar.Everything())
		}
		s.whole, s.wholeErr = d.load(s.part, s.plan.whole, true)
	}
	return s.whole, s.wholeErr
}

func (d *decoder) Place(row int) codecs.Place {
	return codecs.Place{Message: d.section(row).message, Offset: -1}
}

func (d *decoder) Raw(int) []byte { return nil }

func (d *decoder) AppendJSON(dst []byte, row int) ([]byte, error) {
	s := d.section(row)
	whole, err := d.whole(s.loaded)
	if err != nil {
		return dst, err
	}
	return columnar.AppendJSON(dst, whole, s.start+row-s.first)
}

func (d *decoder) AppendKept(dst []byte, row, field int) ([]byte, error) {
	s := d.section(row)
	return columnar.AppendPath(dst, s.rows, row-s.first, d.req.Keep[field])
}

func (d *decoder) Schema(row int) *arrow.Schema { return d.section(row).group.file.schema.arrow }

func (d *decoder) Stored() (arrow.RecordBatch, error) {
	return d.merge(func(s *section) (*array.Struct, error) {
		whole, err := d.whole(s.loaded)
		if err != nil {
			return nil, err
		}
		return array.NewSlice(whole, int64(s.start), int64(s.start+s.rows.Len())).(*array.Struct), nil
	})
}
