package columnar

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

// MaxMessageRows bounds a message, all of which becomes part of one batch.
const MaxMessageRows = 1 << 24

// ErrManyRows is the refusal past [MaxMessageRows].
var ErrManyRows = fmt.Errorf("the message has more than %d rows", MaxMessageRows)

// Loader is the half of a [Decoder] that knows the format. It gives what it loads to [Decoder.Add].
type Loader interface {
	// Reset ends the life of all that was loaded.
	Reset()
	// Allow sets the allowance that loading spends from.
	Allow(*codecs.Allowance)
	// LoadPart loads the Part of a chunk.
	LoadPart(part any) error
	// LoadMessage loads a whole message. After an error it holds nothing of it.
	LoadMessage(message []byte) error
}

// Decoder is a format's [codecs.Decoder], and the Rows of the batch that it last returned.
type Decoder struct {
	Loader  Loader
	Request codecs.Request
	// Code is that of the format's bad records.
	Code string

	sections []section
	// rows counts those of the sections, and message is the one being loaded.
	rows, message int
	out           codecs.Batch
}

// Range is a range of stored rows that are loaded together.
type Range struct {
	Schema *arrow.Schema
	// Wanted has the columns that the request reaches.
	Wanted *array.Struct
	// LoadWhole loads every column. It is called at most once.
	LoadWhole func() (*array.Struct, error)

	whole    *array.Struct
	wholeErr error
}

// Whole returns the rows with every column.
func (r *Range) Whole() (*array.Struct, error) {
	if r.whole == nil && r.wholeErr == nil {
		r.whole, r.wholeErr = r.LoadWhole()
	}
	return r.whole, r.wholeErr
}

// section is the good rows from start up to end of a range, which begin at first in the batch.
type section struct {
	*Range
	start, end, first, message int
}

// Add makes the rows of a range from start up to end the next of the batch.
func (d *Decoder) Add(r *Range, start, end int) {
	if end > start {
		d.sections = append(d.sections, section{r, start, end, d.rows, d.message})
		d.rows += end - start
	}
}

// Reject makes the next record of the batch a bad one.
func (d *Decoder) Reject(offset int64, reason string, raw []byte) {
	bad := whole.Bad(codecs.Place{Message: d.message, Offset: offset}, d.Code, reason, raw)
	bad.Index = d.rows + len(d.out.Bad)
	d.out.Bad = append(d.out.Bad, bad)
}

// Decode implements [codecs.Decoder].
func (d *Decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (_ *codecs.Batch, err error) {
	defer RecoverAs(&err)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	allowance := codecs.AllowanceOf(ctx)
	d.Loader.Reset()
	d.Loader.Allow(allowance)
	clear(d.sections)
	d.sections, d.rows, d.message = d.sections[:0], 0, 0
	d.out = codecs.Batch{Views: d.Request.Views, Rows: d}
	if chunk.Part != nil {
		err = d.Loader.LoadPart(chunk.Part)
	} else {
		err = d.loadMessages(ctx, chunk.Messages)
	}
	if err != nil {
		return nil, err
	}
	if d.out.Columns, err = d.merge(func(r *Range) (*array.Struct, error) { return r.Wanted, nil }); err != nil {
		return nil, err
	}
	d.Loader.Allow(allowance.ForRows())
	return &d.out, nil
}

func (d *Decoder) loadMessages(ctx context.Context, messages [][]byte) error {
	for i, message := range messages {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(message) == 0 {
			d.out.Skipped++
			continue
		}
		d.message = i
		sections, rows, bad := len(d.sections), d.rows, len(d.out.Bad)
		if err := d.Loader.LoadMessage(message); err != nil {
			// A message is not to blame if the allowance has run out.
			codecs.AllowanceOf(ctx).Spend(0)
			d.sections, d.rows, d.out.Bad = slices.Delete(d.sections, sections, len(d.sections)), rows, d.out.Bad[:bad]
			d.Reject(0, err.Error(), message)
		}
	}
	return nil
}

func (d *Decoder) merge(rowsOf func(*Range) (*array.Struct, error)) (_ arrow.RecordBatch, err error) {
	parts := make([]*array.Struct, len(d.sections))
	for i, s := range d.sections {
		if parts[i], err = rowsOf(s.Range); err != nil {
			return nil, err
		}
		if s.end-s.start < parts[i].Len() {
			parts[i] = array.NewSlice(parts[i], int64(s.start), int64(s.end)).(*array.Struct)
		}
	}
	return Merge(parts), nil
}

func (d *Decoder) section(row int) *section {
	return &d.sections[sort.Search(len(d.sections), func(i int) bool { return d.sections[i].first > row })-1]
}

// Place implements [codecs.Rows].
func (d *Decoder) Place(row int) codecs.Place {
	return codecs.Place{Message: d.section(row).message, Offset: -1}
}

// Raw implements [codecs.Rows].
func (d *Decoder) Raw(int) []byte { return nil }

// AppendJSON implements [codecs.Rows].
func (d *Decoder) AppendJSON(dst []byte, row int) (out []byte, err error) {
	out = dst
	defer RecoverAs(&err)
	s := d.section(row)
	rows, err := s.Whole()
	if err != nil {
		return dst, err
	}
	return AppendJSON(dst, rows, s.start+row-s.first)
}

// AppendKept implements [codecs.Rows].
func (d *Decoder) AppendKept(dst []byte, row, field int) (out []byte, err error) {
	out = dst
	defer RecoverAs(&err)
	s := d.section(row)
	return AppendPath(dst, s.Wanted, s.start+row-s.first, d.Request.Keep[field])
}

// Schema implements [codecs.TypedRows].
func (d *Decoder) Schema(row int) *arrow.Schema { return d.section(row).Schema }

// Stored implements [codecs.StoredRows].
func (d *Decoder) Stored() (_ arrow.RecordBatch, err error) {
	defer RecoverAs(&err)
	return d.merge((*Range).Whole)
}

// RecoverAs turns a panic into an error. The Arrow library reports what it does
// not like by panicking, and trusted input may be damaged after all.
func RecoverAs(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("invalid Arrow data: %v", cause)
	}
}
