package csv

import (
	"slices"
	"unsafe"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

const (
	// margin is how far the assembly may read before and after a row.
	margin = 64
	// maxCopyBytes bounds the copy that a decoder keeps of a row.
	maxCopyBytes = 1 << 20
)

// step is the common case of decoder.setCell for one column of a target. With
// neither column, it only passes over a null cell.
type step struct {
	// offset is that of the cell in a row's cells, in bytes. It is -1 without one.
	offset       int
	text, number *column.Column
	// unlessList leaves out text that mayBeList, and unlessDigits an integer of that length.
	unlessList   bool
	unlessDigits uint8
	// fractions says that a point is a decimal point.
	fractions bool

	// target is nil in the step that ends a list of them. After setCell, the row
	// goes on at next, the first step of the following target.
	target *boundTarget
	next   int
}

func planSteps(targets []boundTarget, pointIsSure bool) (steps []step) {
	for i := range targets {
		to := &targets[i]
		var own []step
		switch {
		case to.index < 0:
			own = []step{{}}
		case to.wants == wantText|wantList:
			own = []step{{text: to.typed, unlessList: true}}
		default:
			if to.text != nil {
				own = append(own, step{text: to.text})
			}
			switch {
			case to.wants&wantTime != 0:
				own = append(own, step{number: to.typed, unlessDigits: dayDigits})
			case to.wants&wantNumber != 0:
				own = append(own, step{number: to.typed, fractions: pointIsSure})
			case to.typed != nil:
				own = append(own, step{})
			}
		}
		next := len(steps) + len(own)
		for _, s := range own {
			s.offset, s.target, s.next = max(-1, to.index*int(unsafe.Sizeof(cell{}))), to, next
			steps = append(steps, s)
		}
	}
	return append(steps, step{offset: -1})
}

// rowCopy holds a row between margins, for assembly that reads whole vectors.
type rowCopy struct {
	buf []byte
	// filler follows the row. It starts a cell that is tidy and never ends.
	filler [margin]byte
}

// of copies a row and ends it with a separator. It returns nil if the assembly
// is not to be used.
func (c *rowCopy) of(text []byte, separator byte) *byte {
	if !useVectors || len(text) > maxCopyBytes {
		return nil
	}
	if size := len(text) + 1 + 2*margin; size > len(c.buf) {
		c.buf = make([]byte, 2*size)
	}
	if letter := 'y' - separator&1; c.filler[0] != letter {
		for i := range c.filler {
			c.filler[i] = letter
		}
	}
	end := margin + copy(c.buf[margin:], text)
	c.buf[end] = separator
	*(*[margin]byte)(c.buf[end+1:]) = c.filler
	return &c.buf[margin]
}

// splitCopy splits the copy of a row of size bytes, if it is tidy and has at most
// width cells. It may miss that a row is ASCII.
func (s *splitter) splitCopy(text *byte, size, width int) (done, ascii bool) {
	if text == nil {
		return false, false
	}
	cells := slices.Grow(s.cells[:0], width)
	count, ascii := splitRow(text, size+1, s.separator, unsafe.SliceData(cells), min(width, maxColumns))
	s.cells = cells[:count]
	return count > 0, ascii
}
