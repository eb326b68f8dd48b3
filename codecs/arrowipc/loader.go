package arrowipc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

var errNoDictionary = errors.New("its dictionary has not come yet; a file that stores dictionaries last cannot be read from a pipe")

// loader turns ranges of stored arrays into Arrow arrays that start at element
// 0. They point into the batch's body when that is in memory and needs no
// change, and into the arena otherwise. The body itself is never written to.
type loader struct {
	validation Validation
	allowance  *codecs.Allowance
	arena      arena
	batch      *batch
	loaded     int64 // bytes charged so far
}

// rows loads a range of a batch as one struct.
func (l *loader) rows(b *batch, p *projection, rows span) (_ *array.Struct, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("batch %d: %w", b.number, err)
		}
	}()
	defer columnar.RecoverAs(&err)
	l.batch = b
	if b.compression != nil && rows.len < b.rows {
		l.share(b, p.columns)
	}
	columns, err := l.arrays(p.columns, rows)
	if err != nil {
		return nil, err
	}
	return array.NewStructData(array.NewData(p.row, int(rows.len), columnar.Wrap(nil), columns, 0, 0)), nil
}

func (l *loader) arrays(fields []*field, rows span) ([]arrow.ArrayData, error) {
	out := make([]arrow.ArrayData, len(fields))
	for i, f := range fields {
		var err error
		if out[i], err = l.array(f, rows); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (l *loader) array(f *field, rows span) (arrow.ArrayData, error) {
	data, err := l.load(f, rows)
	if err != nil {
		return nil, f.blame(err)
	}
	return data, nil
}

func (l *loader) load(f *field, rows span) (arrow.ArrayData, error) {
	n := l.batch.nodes[f.node]
	if !rows.within(n.length) {
		return nil, fmt.Errorf("%d values from %d on are needed, but %d are stored", rows.len, rows.start, n.length)
	}
	// Some types store nothing for a value, yet cost whoever reads them.
	if err := l.charge(rows.len); err != nil {
		return nil, err
	}
	switch f.Type.ID() {
	case arrow.NULL:
		return array.NewData(f.Type, int(rows.len), columnar.Wrap(nil), nil, int(rows.len), 0), nil
	case arrow.RUN_END_ENCODED:
		return l.runs(f, rows)
	case arrow.SPARSE_UNION, arrow.DENSE_UNION:
		return l.union(f, n, rows)
	}
	validity, nulls, err := l.validity(n, rows)
	if err != nil {
		return nil, err
	}
	if f.storage != nil {
		return l.extension(f, n, rows, validity, nulls)
	}
	var c content
	switch f.Type.ID() {
	case arrow.DICTIONARY:
		return l.encoded(f, n, rows, validity, nulls)
	case arrow.STRUCT:
		c.children, err = l.arrays(f.children, rows)
	case arrow.FIXED_SIZE_LIST:
		size := int64(f.Type.(*arrow.FixedSizeListType).Len())
		c.children, err = l.arrays(f.children, span{rows.start * size, rows.len * size})
	case arrow.STRING, arrow.BINARY:
		c, err = loadBytes[int32](l, f, n, rows, validity)
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		c, err = loadBytes[int64](l, f, n, rows, validity)
	case arrow.STRING_VIEW, arrow.BINARY_VIEW:
		c, err = l.views(f, n, rows, validity)
	case arrow.LIST, arrow.MAP:
		c, err = loadList[int32](l, f, n, rows)
	case arrow.LARGE_LIST:
		c, err = loadList[int64](l, f, n, rows)
	case arrow.LIST_VIEW:
		c, err = loadListView[int32](l, f, n, rows, validity)
	case arrow.LARGE_LIST_VIEW:
		c, err = loadListView[int64](l, f, n, rows, validity)
	default:
		var values []byte
		values, err = l.fixed(f.Type, n.first+1, rows)
		c.buffers = [][]byte{values}
	}
	if err != nil {
		return nil, err
	}
	return array.NewData(f.Type, int(rows.len), columnar.Wrap(validity, c.buffers...), c.children, nulls, 0), nil
}

// content is an array without its validity.
type content struct {
	buffers  [][]byte
	children []arrow.ArrayData
}

func isNull(validity []byte, i int) bool { return validity != nil && bitutil.BitIsNotSet(validity, i) }

func (l *loader) charge(bytes int64) error {
	l.loaded += bytes
	if l.loaded > maxLoadBytes {
		return errTooBig
	}
	l.allowance.Spend(int(bytes))
	return nil
}

// inPlace says whether what fetch returns belongs to the batch, not the arena.
func (l *loader) inPlace() bool { return l.batch.body.file == nil || l.batch.compression != nil }

// fetch returns a range of the bytes of a buffer.
func (l *loader) fetch(buffer int, want span) ([]byte, error) {
	if want.len == 0 {
		return nil, nil
	}
	b := l.batch
	stored, memory := b.buffers[buffer], b.body.memory
	if b.compression != nil {
		var err error
		if memory, err = l.expanded(b, buffer); err != nil {
			return nil, err
		}
		stored = span{0, int64(len(memory))}
	}
	if !want.within(stored.len) {
		return nil, fmt.Errorf("%d bytes from %d on are needed of a buffer that has %d", want.len, want.start, stored.len)
	}
	if err := l.charge(want.len); err != nil {
		return nil, err
	}
	if l.inPlace() {
		return memory[stored.start+want.start:][:want.len:want.len], nil
	}
	out := l.arena.alloc(int(want.len))
	return out, readAt(b.body.file, out, b.body.base+stored.start+want.start)
}

func (l *loader) clone(b []byte) []byte {
	out := l.arena.alloc(len(b))
	copy(out, b)
	return out
}

// own makes the result of fetch safe to change.
func (l *loader) own(b []byte) []byte {
	if l.inPlace() {
		return l.clone(b)
	}
	return b
}

// values returns a range of a buffer of numbers, aligned and in native order.
// An element is made of one number for each of the widths.
func (l *loader) values(buffer int, rows span, widths ...int) ([]byte, error) {
	var size int64
	for _, width := range widths {
		size += int64(width)
	}
	b, err := l.fetch(buffer, span{rows.start * size, rows.len * size})
	if err != nil {
		return nil, err
	}
	swapped := l.batch.schema.swapped
	if swapped || !aligned(b, int(size)) {
		b = l.own(b)
	}
	for rest := b; swapped && len(rest) > 0; {
		for _, width := range widths {
			slices.Reverse(rest[:width])
			rest = rest[width:]
		}
	}
	return b, nil
}

func (l *loader) fixed(t arrow.DataType, buffer int, rows span) ([]byte, error) {
	switch t.ID() {
	case arrow.BOOL:
		return l.bits(buffer, rows)
	case arrow.INTERVAL_DAY_TIME:
		return l.values(buffer, rows, 4, 4)
	case arrow.INTERVAL_MONTH_DAY_NANO:
		return l.values(buffer, rows, 4, 4, 8)
	case arrow.FIXED_SIZE_BINARY:
		width := int64(t.(*arrow.FixedSizeBinaryType).ByteWidth)
		return l.fetch(buffer, span{rows.start * width, rows.len * width})
	}
	return l.values(buffer, rows, t.(arrow.FixedWidthDataType).BitWidth()/8)
}

// bits returns a range of a bitmap, moved to start at bit 0.
func (l *loader) bits(buffer int, rows span) ([]byte, error) {
	if rows.len == 0 {
		return nil, nil
	}
	skip := rows.start % 8
	b, err := l.fetch(buffer, span{rows.start / 8, (skip + rows.len + 7) / 8})
	if err != nil || skip == 0 {
		return b, err
	}
	out := l.arena.alloc(int(rows.len+7) / 8)
	bitutil.CopyBitmap(b, int(skip), int(rows.len), out, 0)
	return out, nil
}

// validity returns a range's bitmap, or nil if it has no nulls, and their count.
func (l *loader) validity(n node, rows span) ([]byte, int, error) {
	stored := l.batch.buffers[n.first].len > 0
	// The range that starts an array answers for the count of all of it.
	if l.validation == Full && rows.start == 0 && stored && n.nulls >= 0 {
		if err := l.checkNullCount(n); err != nil {
			return nil, 0, err
		}
	}
	if n.nulls == 0 || n.nulls < 0 && !stored {
		return nil, 0, nil
	}
	b, err := l.bits(n.first, rows)
	if err != nil {
		return nil, 0, fmt.Errorf("validity: %w", err)
	}
	if nulls := int(rows.len) - bitutil.CountSetBits(b, 0, int(rows.len)); nulls > 0 {
		return b, nulls, nil
	}
	return nil, 0, nil
}

func (l *loader) checkNullCount(n node) error {
	if l.batch.compression != nil && n.nulls == 0 {
		// An absent bitmap may still have been given a length prefix.
		if b, err := l.expanded(l.batch, n.first); len(b) == 0 {
			return err
		}
	}
	b, err := l.bits(n.first, span{0, n.length})
	if err != nil {
		return fmt.Errorf("validity: %w", err)
	}
	if nulls := n.length - int64(bitutil.CountSetBits(b, 0, int(n.length))); nulls != n.nulls {
		return fmt.Errorf("%d values are null, but the header counts %d", nulls, n.nulls)
	}
	return nil
}
