package plan

import (
	"cmp"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// RowLists holds a list of indexes for each row that has any. A piece's Set is an
// index, so one that many rows have takes about two bits for each.
type RowLists []bitmap.Piece

// add is best given the rows of one index together.
func (l *RowLists) add(row, index int) {
	piece := bitmap.Piece{Set: int32(index), Word: int32(row >> 6), Bits: 1 << (row & 63)}
	if n := len(*l); n > 0 && (*l)[n-1].Set == piece.Set && (*l)[n-1].Word == piece.Word {
		(*l)[n-1].Bits |= piece.Bits
	} else {
		*l = append(*l, piece)
	}
}

// sort puts each row's indexes in order. It comes before any Append.
func (l RowLists) sort() {
	slices.SortFunc(l, func(a, b bitmap.Piece) int { return cmp.Or(cmp.Compare(a.Word, b.Word), cmp.Compare(a.Set, b.Set)) })
}

// AddRows adds to rows those that have a list.
func (l RowLists) AddRows(rows bitmap.Bits) {
	for _, piece := range l {
		rows[piece.Word] |= piece.Bits
	}
}

// Append appends the indexes of a row, once each.
func (l RowLists) Append(dst []int, row int) []int {
	word, last := int32(row>>6), int32(-1)
	i, _ := slices.BinarySearchFunc(l, word, func(piece bitmap.Piece, word int32) int { return cmp.Compare(piece.Word, word) })
	for ; i < len(l) && l[i].Word == word; i++ {
		if l[i].Bits>>(row&63)&1 != 0 && l[i].Set != last {
			dst, last = append(dst, int(l[i].Set)), l[i].Set
		}
	}
	return dst
}
