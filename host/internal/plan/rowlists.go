package plan

import (
	"cmp"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// RowLists holds a list of indexes for each of the few rows that have any.
type RowLists []rowItem

type rowItem struct{ row, index int32 }

func (l *RowLists) add(row, index int) { *l = append(*l, rowItem{int32(row), int32(index)}) }

// sort puts each row's indexes in order, once each. It comes before any Append.
func (l *RowLists) sort() {
	slices.SortFunc(*l, func(a, b rowItem) int { return cmp.Or(cmp.Compare(a.row, b.row), cmp.Compare(a.index, b.index)) })
	*l = slices.Compact(*l)
}

// AddRows adds to rows those that have a list.
func (l RowLists) AddRows(rows bitmap.Bits) {
	for _, item := range l {
		rows.Set(int(item.row))
	}
}

// Append appends the indexes of a row.
func (l RowLists) Append(dst []int, row int) []int {
	if len(l) == 0 {
		return dst
	}
	i, _ := slices.BinarySearchFunc(l, row, func(item rowItem, row int) int { return cmp.Compare(int(item.row), row) })
	for ; i < len(l) && int(l[i].row) == row; i++ {
		dst = append(dst, int(l[i].index))
	}
	return dst
}
