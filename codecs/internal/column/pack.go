package column

import (
	"bytes"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// A table has a cell for each row of each column, so that a value is set with two stores.
// When it is large and most cells are null, it does not grow: its values move to runs, and
// the cells serve the next rows. Its memory so follows the values that are there.
const (
	firstRows = 64
	// A table is packed from packCells on, if fewer than one cell in packRatio has a value.
	packCells = 1 << 18
	packRatio = 8
	// spendRows is how many rows are paid for at once.
	spendRows = 256
	// The cost of a cell and of a run includes the smaller arrays that they outgrew.
	cellBytes = 14
	runBytes  = 32
)

// runs hold the packed rows of a column. A run is one value, or the nulls before one.
type runs struct {
	kinds []byte
	slots []uint64
	// ends has the row after each run.
	ends []int32
}

func (r *runs) end() int {
	if len(r.ends) == 0 {
		return 0
	}
	return int(r.ends[len(r.ends)-1])
}

func (r *runs) add(kind byte, slot uint64, end int) {
	r.kinds, r.slots, r.ends = append(r.kinds, kind), append(r.slots, slot), append(r.ends, int32(end))
}

func (r *runs) padTo(row int) {
	if r.end() < row {
		r.add(kindNull, 0, row)
	}
}

func (r *runs) truncate(n int) { r.kinds, r.slots, r.ends = r.kinds[:n], r.slots[:n], r.ends[:n] }

// pop removes the last packed row, and returns its value.
func (r *runs) pop(row int) (kind byte, slot uint64) {
	if r.end() <= row {
		return kindNull, 0
	}
	last := len(r.ends) - 1
	kind, slot = r.kinds[last], r.slots[last]
	if last > 0 && r.kinds[last-1] == kindNull {
		last--
	}
	r.truncate(last)
	return kind, slot
}

// makeRoom pays for the next rows, and finds them cells.
func (t *Table) makeRoom() {
	switch {
	case t.rows < t.window:
	case t.window == 0:
		t.window = firstRows
	case t.isSparse():
		t.pack()
		if t.follower != nil {
			t.follower.pack()
		}
	default:
		t.allowance.Spend(t.window * len(t.columns) * cellBytes)
		t.window *= 2
	}
	if t.window > t.capacity {
		t.grow()
	}
	t.paidRows = min(t.rows+spendRows, t.window)
	t.allowance.Spend((t.paidRows - t.rows) * t.rowBytes)
}

func (t *Table) isSparse() bool {
	cells := t.rows * len(t.columns)
	return cells >= packCells && !t.follows && t.Rows() < math.MaxInt32/2 && t.values() < cells/packRatio
}

// values counts the cells that are not null.
func (t *Table) values() (n int) {
	for _, c := range t.columns {
		n += t.rows - bytes.Count(c.kinds[:t.rows], []byte{kindNull})
	}
	return n
}

// pack moves all rows to the runs.
func (t *Table) pack() {
	for _, c := range t.columns {
		kinds := c.kinds[:t.rows]
		values := t.rows - bytes.Count(kinds, []byte{kindNull})
		if values == 0 {
			continue
		}
		t.allowance.Spend(min(2*values, t.rows) * runBytes)
		for i, kind := range kinds {
			if kind != kindNull {
				c.packed.padTo(t.packed + i)
				c.packed.add(kind, c.slots[i], t.packed+i+1)
				kinds[i], c.slots[i] = kindNull, 0
			}
		}
	}
	t.packed, t.rows, t.paidRows = t.packed+t.rows, 0, 0
}

// finishRuns is finish for a column whose rows are all packed.
func (c *Column) finishRuns(rows int) (arrow.ArrayData, error) {
	r := &c.packed
	if len(r.ends) == 0 {
		return array.NewData(arrow.Null, rows, []*memory.Buffer{nil}, nil, rows, 0), nil
	}
	r.padTo(rows)
	count := len(r.ends)
	// bitmapOf reads whole words of kinds.
	r.kinds = append(r.kinds, make([]byte, 8)...)[:count]
	kinds, slots := c.kinds, c.slots
	c.kinds, c.slots = r.kinds, r.slots
	values, err := c.finish(count)
	c.kinds, c.slots = kinds, slots
	if err != nil || count == rows {
		return values, err
	}
	ends := array.NewData(arrow.PrimitiveTypes.Int32, count, []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(r.ends))}, nil, 0, 0)
	typ := arrow.RunEndEncodedOf(ends.DataType(), values.DataType())
	return array.NewData(typ, rows, []*memory.Buffer{nil}, []arrow.ArrayData{ends, values}, 0, 0), nil
}
