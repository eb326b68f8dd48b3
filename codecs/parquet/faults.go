package parquet

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// valueFault is a stored value that its column's type cannot hold.
type valueFault struct {
	// value counts the piece's values that are not null, and row the chunk's rows.
	value, row int
	leaf       *leaf
	err        error
}

// placeFaults finds the row of each fault, and makes its value null.
func (p *piece) placeFaults(l *leaf) {
	if p.nulls == 0 {
		fill(p.validity.resize(p.length/8+1), 0xff)
	}
	row, slot, value := -1, -1, -1
	for entry, faults := 0, p.faults; len(faults) > 0; entry++ {
		if l.rep == 0 || p.reps[entry] == 0 {
			row++
		}
		if l.def == 0 || p.defs[entry] >= l.slot {
			slot++
		}
		if l.def == 0 || p.defs[entry] == l.def {
			value++
		}
		if value == faults[0].value {
			bitutil.ClearBit(p.validity, slot)
			faults[0].row, faults = row, faults[1:]
			p.nulls++
		}
	}
}

// addAround adds the rows that were last loaded. Those with a fault become bad records.
func (d *decoder) addAround(rows *columnar.Range, group int) {
	start := 0
	for _, f := range slices.SortedStableFunc(slices.Values(d.faults), func(a, b valueFault) int { return a.row - b.row }) {
		if f.row < start {
			continue
		}
		d.out.Add(rows, start, f.row)
		start = f.row + 1
		var text []byte
		if whole, err := rows.Whole(); err == nil {
			text, _ = columnar.AppendJSON(nil, whole, f.row) // A row that cannot be printed still has its reason.
		}
		d.out.Reject(-1, fmt.Sprintf("row group %d: column %.200q: %v", group, f.leaf.path(), f.err), text)
	}
	d.out.Add(rows, start, rows.Wanted.Len())
}
