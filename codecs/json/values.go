package json

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

// Values decodes texts that each hold one JSON value of any type, such as the
// cells of a column. One goroutine may use it at a time.
type Values struct {
	// The values are the elements of the one list in the builder's one row.
	builder *column.Builder
	list    *column.Column
	text    []byte
	projector
}

// NewValues returns a decoder for views, which are those of a list's elements: the
// path "" is the value itself.
func NewValues(views []arrow.Field) *Values {
	list := arrow.Field{Name: "values", Type: arrow.ListOf(arrow.StructOf(views...))}
	v := &Values{builder: column.NewBuilder(arrow.NewSchema([]arrow.Field{list}, nil), nil)}
	v.list = v.builder.Root.Child([]byte(list.Name)).Column
	v.init(v.list.Elements)
	v.Reset()
	return v
}

// Reset forgets all rows, which ends the life of the array last finished.
func (v *Values) Reset() {
	v.builder.Start(context.Background())
	v.list.SetList(v.builder.AddRow())
}

// Add appends a row, and reports whether text is valid or blank. The row is null
// unless it is valid.
func (v *Values) Add(text []byte) bool {
	row := v.list.AddElement(0)
	if len(text) == 0 {
		return true
	}
	v.text = padded(v.text, text)
	p := cursorAt(v.text)
	start := v.space(p, 0)
	if start == len(text) {
		return true
	}
	end := v.record(p.from(start), row)
	if end == failed || v.space(p, start+end) != len(text) {
		v.table.DropRow()
		v.table.AddRow()
		return false
	}
	v.dropRepeats(text[start:])
	return true
}

// Finish returns the rows as a struct with a field for each path.
func (v *Values) Finish() (arrow.ArrayData, error) {
	batch, err := v.builder.Finish()
	if err != nil {
		return nil, err
	}
	return batch.Column(0).Data().Children()[0], nil
}
