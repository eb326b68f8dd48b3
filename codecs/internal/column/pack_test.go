package column_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

// cell returns a row of a column as fmt prints the value that was set. Only the view "" of elements is read.
func cell(a arrow.Array, row int) string {
	switch a := a.(type) {
	case *array.RunEndEncoded:
		return cell(a.Values(), a.GetPhysicalIndex(row))
	case *array.SparseUnion:
		return cell(a.Field(a.ChildID(row)), row)
	case *array.Null:
		return "<nil>"
	}
	list, isList := a.(*array.List)
	switch {
	case a.IsNull(row):
		return "<nil>"
	case !isList:
		return a.ValueStr(row)
	}
	var elements []string
	for i, end := list.ValueOffsets(row); i < end; i++ {
		elements = append(elements, cell(list.ListValues().(*array.Struct).Field(0), int(i)))
	}
	return fmt.Sprint(elements)
}

func TestAWideTableOfFewValuesIsPacked(t *testing.T) {
	const width, rows = 1500, 1200
	elements := []arrow.Field{view("")}
	for i := range width {
		elements = append(elements, view(fmt.Sprint("f", i)))
	}
	b := newBuilder(nil, append([]arrow.Field{listView("list", elements...)}, elements[1:]...)...)
	columns := []*column.Column{b.Root.Child([]byte("list")).Column}
	for i := range 4 {
		columns = append(columns, b.Root.Child(fmt.Append(nil, "f", i)).Column)
	}
	random := rand.New(rand.NewPCG(1, 2))
	scalar := func() any {
		return []any{nil, nil, random.IntN(99), fmt.Sprint("t", random.IntN(999)), true}[random.IntN(5)]
	}
	draw := func(row int) []any {
		values := []any{nil, row, scalar(), nil, nil}
		if random.IntN(40) == 0 {
			list := make([]any, random.IntN(600))
			for i := range list {
				list[i] = scalar()
			}
			values[0], values[3] = list, "rare"
		}
		return values
	}
	for range 2 {
		b.Start(t.Context())
		var want [][]any
		for len(want) < rows {
			values, row := draw(len(want)), b.AddRow()
			for i, c := range columns {
				set(c, row, values[i])
			}
			if random.IntN(3) == 0 {
				b.DropRow()
			} else {
				want = append(want, values)
			}
		}
		batch, err := b.Finish()
		if err != nil {
			t.Fatal(err)
		}
		for i, id := range []arrow.Type{arrow.RUN_END_ENCODED, arrow.INT64, arrow.RUN_END_ENCODED, arrow.RUN_END_ENCODED, arrow.NULL} {
			if got := batch.Column(i); got.DataType().ID() != id || got.Len() != rows {
				t.Fatalf("column %d has %d of %s, want %s", i, got.Len(), got.DataType().ID(), id)
			}
			for row, values := range want {
				if got := cell(batch.Column(i), row); got != fmt.Sprint(values[i]) {
					t.Fatalf("column %d, row %d: got %s, want %v", i, row, got, values[i])
				}
			}
		}
	}
}
