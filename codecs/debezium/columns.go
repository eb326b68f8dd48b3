package debezium

import (
	"cmp"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// view is a column of the batch, or of the elements of a list in it.
type view struct {
	path     string
	col      *column.Column
	elements []*view
	// own is the shape at path below parent, kept from the last row.
	parent, own *shape
}

func viewsOf(table *column.Table) (views []*view) {
	for _, col := range table.Columns() {
		v := &view{path: col.Name, col: col}
		if col.Elements != nil {
			v.elements = viewsOf(col.Elements)
		}
		views = append(views, v)
	}
	return views
}

// withElement makes a view show the elements themselves if it meets a list,
// since they may be a placeholder.
func withElement(t arrow.DataType) arrow.DataType {
	fields := []arrow.Field{{Type: arrow.Null}}
	if list, ok := t.(arrow.ListLikeType); ok {
		fields = append(fields, column.ElementViews(list)...)
	}
	return arrow.ListOf(arrow.StructOf(fields...))
}

// columnOf returns the column that a row format made for a path.
func columnOf(batch arrow.RecordBatch, path string) arrow.Array {
	return batch.Column(batch.Schema().FieldIndices(path)[0])
}

// bytesOf returns the bytes of a string, which must not be changed.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// copyValue sets a row of a view to a[i], a value within a row or an element of
// the parent shape. It restores the types that JSON lacks.
func (c *converter) copyValue(v *view, row int, a arrow.Array, i int, parent *shape) {
	if parent != v.parent {
		v.parent, v.own = parent, parent.find(bytesOf(v.path))
	}
	as := cmp.Or(v.own, &untyped)
	a, i = columnar.Resolve(a, i)
	switch a := a.(type) {
	case *array.Boolean:
		v.col.SetBool(row, a.Value(i))
	case *array.Int64:
		switch n := a.Value(i); as.kind {
		case kindTime:
			scalar.SetMillis(v.col, row, as.time.Kind, n)
		case kindFloat32:
			v.col.SetFloat32(row, float32(n))
		default:
			v.col.SetInt(row, n)
		}
	case *array.Float64:
		switch n := a.Value(i); {
		case as.kind == kindTime && n == float64(int64(n)):
			scalar.SetMillis(v.col, row, as.time.Kind, int64(n))
		case as.kind == kindFloat32:
			v.col.SetFloat32(row, float32(n))
		default:
			v.col.SetFloat(row, n)
		}
	case *array.Uint64:
		v.col.SetUint(row, a.Value(i))
	case *array.Float32:
		v.col.SetFloat32(row, a.Value(i))
	case *array.Timestamp:
		scalar.SetMillis(v.col, row, columnar.KindOfTimestamp(a), int64(a.Value(i)))
	case *array.Date64:
		v.col.SetDate(row, int64(a.Value(i)))
	case *array.String:
		c.setText(v.col, row, a.Value(i), as)
	case *array.Binary:
		if string(a.Value(i)) != unavailable {
			v.col.SetBytes(row, a.Value(i))
		}
	case *array.Struct:
		v.col.SetObject(row)
	case *array.List:
		c.copyList(v, row, a, i)
	}
}

// untyped is the shape of a value that is what it seems.
var untyped shape

func (c *converter) setText(col *column.Column, row int, text string, as *shape) {
	switch as.kind {
	case kindBytes:
		if c.decodeBase64(bytesOf(text)) {
			col.SetBytes(row, c.binary)
			return
		}
	case kindTime:
		if t, ok := as.time.FromText(bytesOf(text)); ok {
			t.Set(col, row)
			return
		}
	default:
	}
	if !isUnavailableText(text) {
		col.SetText(row, bytesOf(text))
	}
}

func (c *converter) copyList(v *view, row int, list *array.List, i int) {
	first, last := list.ValueOffsets(i)
	start, end := int(first), int(last)
	elements := list.ListValues().(*array.Struct)
	names := elements.DataType().(*arrow.StructType)
	if self, ok := names.FieldIdx(""); ok && end-start == 1 && isUnavailableElement(elements.Field(self), start) {
		return
	}
	v.col.SetList(row)
	for ; start < end; start++ {
		element := v.col.AddElement(row)
		for _, inner := range v.elements {
			if field, ok := names.FieldIdx(inner.path); ok {
				c.copyValue(inner, element, elements.Field(field), start, v.own.element())
			}
		}
	}
}

// origin says where a row's values are.
type origin uint8

// The first three are in a typed record's own columns.
const (
	fromRecord origin = iota
	fromAfter
	fromBefore
	// fromText is in the columns that the row gives as JSON.
	fromText
)

// pathsOf returns where a row's path is in a typed record, for each origin.
func pathsOf(path string) [fromText]string {
	if first, _, _ := strings.Cut(path, "."); first == beforeField || first == sourceField {
		inner := strings.TrimPrefix(path, "__")
		return [...]string{path, inner, inner}
	}
	return [...]string{path, "after." + path, "before." + path}
}
