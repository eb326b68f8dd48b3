package column_test

import (
	"math"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

func newBuilder(keep []string, views ...arrow.Field) *column.Builder {
	return column.NewBuilder(arrow.NewSchema(views, nil), keep)
}

func view(path string) arrow.Field { return arrow.Field{Name: path, Type: arrow.Null} }

func listView(path string, elements ...arrow.Field) arrow.Field {
	return arrow.Field{Name: path, Type: arrow.ListOf(arrow.StructOf(elements...))}
}

func finish(t *testing.T, b *column.Builder) arrow.Array {
	t.Helper()
	batch, err := b.Finish()
	if err != nil {
		t.Fatal(err)
	}
	if err := array.ValidateFull(batch.Column(0)); err != nil {
		t.Fatal(err)
	}
	return batch.Column(0)
}

func set(c *column.Column, row int, value any) {
	switch v := value.(type) {
	case bool:
		c.SetBool(row, v)
	case int:
		c.SetInt(row, int64(v))
	case uint64:
		c.SetUint(row, v)
	case float64:
		c.SetFloat(row, v)
	case float32:
		c.SetFloat32(row, v)
	case arrow.Timestamp:
		c.SetTime(row, int64(v))
	case string:
		c.SetText(row, []byte(v))
	case []byte:
		c.SetBytes(row, v)
	case struct{}:
		c.SetObject(row)
	case []any:
		if c.SetList(row) {
			for _, element := range v {
				if i := c.AddElement(row); c.Elements != nil {
					set(c.Elements.Root.Column, i, element)
				}
			}
		}
	}
}

func TestArrays(t *testing.T) {
	// One builder serves every case, so anything left from a batch shows in the next.
	b := newBuilder(nil, view("v"), listView("v", view(""), listView("", view(""))))
	c := b.Root.Child([]byte("v")).Column
	for _, tc := range []struct {
		values []any
		id     arrow.Type
		json   string
	}{
		{nil, arrow.NULL, `[]`},
		{[]any{true, nil, false}, arrow.BOOL, `[true,null,false]`},
		{[]any{nil, nil}, arrow.NULL, `[null,null]`},
		{[]any{-1, uint64(2)}, arrow.INT64, `[-1,2]`},
		{[]any{uint64(math.MaxUint64)}, arrow.UINT64, `[18446744073709551615]`},
		{[]any{-1 << 53, 0.5, nil, 1 << 53}, arrow.FLOAT64, `[-9007199254740992,0.5,null,9007199254740992]`},
		{[]any{1<<53 + 1, 0.5}, arrow.SPARSE_UNION, `[[2,9007199254740993],[4,0.5]]`},
		{[]any{float32(0.25), float32(2)}, arrow.FLOAT32, `[0.25,2]`},
		{[]any{arrow.Timestamp(1000)}, arrow.TIMESTAMP, `["1970-01-01T00:00:01Z"]`},
		{[]any{"a", nil, "", "bc"}, arrow.STRING, `["a",null,"","bc"]`},
		{[]any{[]byte{0xff}}, arrow.BINARY, `["/w=="]`},
		{[]any{struct{}{}, nil}, arrow.STRUCT, `[{},null]`},
		{[]any{[]any{"x", "y"}, nil, []any{}}, arrow.LIST, `[[{"":"x"},{"":"y"}],null,[]]`},
		{[]any{[]any{[]any{1}}}, arrow.LIST, `[[{"":[{"":1}]}]]`},
		{[]any{"a", 7, []byte{0xff}, []any{1}, "b", nil}, arrow.SPARSE_UNION, `[[7,"a"],[2,7],[8,"/w=="],[9,[{"":1}]],[7,"b"],[0,null]]`},
	} {
		b.Start(t.Context())
		for _, value := range tc.values {
			set(c, b.AddRow(), []any{"dropped", []any{"too"}})
			b.DropRow()
			set(c, b.AddRow(), "dropped")
			b.DropRow()
			row := b.AddRow()
			set(c, row, value)
			if value != nil {
				set(c, row, "second")
				set(c, row, []any{2})
				set(c, row, 2)
			}
		}
		got := finish(t, b)
		text, err := got.MarshalJSON()
		text = slices.DeleteFunc(text, func(c byte) bool { return c == '\n' })
		if err != nil || got.DataType().ID() != tc.id || string(text) != tc.json {
			t.Errorf("%v gives %s %s, %v; want %s %s", tc.values, got.DataType(), text, err, tc.id, tc.json)
		}
	}
}

func TestManyRowsOfText(t *testing.T) {
	const text = "0123456789abcdefghijklmnopqrstuvwxyz0123456789abcdefghijklmnopqrstuvwxyz0123456789"
	b := newBuilder(nil, view("v"))
	c := b.Root.Child([]byte("v")).Column
	for i := range 1001 {
		if row := b.AddRow(); i%7 != 0 {
			c.SetText(row, []byte(text)[:i%len(text)])
		}
	}
	got := finish(t, b).(*array.String)
	for i := range got.Len() {
		if got.IsNull(i) != (i%7 == 0) || (got.IsValid(i) && got.Value(i) != text[:i%len(text)]) {
			t.Fatalf("row %d = %s", i, got.ValueStr(i))
		}
	}
	if data := got.Data().Buffers()[2].Buf(); cap(data)-len(data) < 32 {
		t.Errorf("%d spare bytes after the text", cap(data)-len(data))
	}
}

func TestAListWithoutAViewIsOnlyEmptyOrNot(t *testing.T) {
	b := newBuilder(nil, view("v"))
	for _, list := range [][]any{{1, 2, 3}, {}} {
		set(b.Root.Child([]byte("v")).Column, b.AddRow(), list)
	}
	if got := finish(t, b).(*array.List).Offsets(); !slices.Equal(got, []int32{0, 1, 1}) {
		t.Errorf("offsets = %v", got)
	}
}

func TestTrie(t *testing.T) {
	b := newBuilder([]string{"k", "a.b", "k"}, view("a.b.c"), view("a.b"), view("a.b"))
	find := func(keys ...string) *column.Node {
		node := b.Root
		for _, key := range keys {
			node = node.Child([]byte(key))
		}
		return node
	}
	if leaf := find("a", "b", "c"); leaf.Column == nil || leaf.HasChildren() || find("a.b", "c") != leaf || find("a", "b.c") != leaf {
		t.Error("dotted keys do not reach the leaf")
	}
	if parent := find("a.b"); parent.Column == nil || !parent.HasChildren() || find("a").Column != nil || find("a.x") != nil || find("a.") != nil {
		t.Error("the nodes above the leaf are wrong")
	}
	if kept := find("k"); kept.Column != nil || !slices.Equal(kept.Kept, []int{0, 2}) {
		t.Errorf("kept node = %+v", kept)
	}
	if batch, err := b.Finish(); err != nil || batch.NumCols() != 2 {
		t.Errorf("Finish = %v, %v", batch, err)
	}
}
