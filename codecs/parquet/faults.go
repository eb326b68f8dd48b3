package parquet

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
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

// addAround adds a chunk's rows as sections, but for those with a fault, which
// become bad records. The faults are in the order of their rows.
func (d *decoder) addAround(l *loaded, faults []valueFault) {
	start := 0
	addUpTo := func(end int) {
		if end > start {
			d.addSection(l, start, array.NewSlice(l.wanted, int64(start), int64(end)).(*array.Struct))
		}
	}
	for _, f := range faults {
		if f.row < start {
			continue
		}
		addUpTo(f.row)
		start = f.row + 1
		var text []byte
		if rows, err := d.whole(l); err == nil {
			text, _ = columnar.AppendJSON(nil, rows, f.row) // A row that cannot be printed still has its reason.
		}
		reason := fmt.Sprintf("row group %d: column %.200q: %v", l.group.number, f.leaf.path(), f.err)
		d.out.Bad = append(d.out.Bad, whole.Bad(d.rows+len(d.out.Bad), codecs.Place{Message: l.message, Offset: -1}, codeMalformed, reason, text))
	}
	addUpTo(l.wanted.Len())
}
