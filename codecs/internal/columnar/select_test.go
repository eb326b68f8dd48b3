package columnar

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
)

func TestSelection(t *testing.T) {
	listView := func(views ...arrow.Field) arrow.DataType { return arrow.ListOf(arrow.StructOf(views...)) }
	s := Select(codecs.Request{Keep: []string{"kept"}, Views: arrow.NewSchema([]arrow.Field{
		field("a.b.c", texts), field("tags", listView(field("", texts))), field("counted", listView()),
		field("orders", listView(field("lines", listView(field("sku", texts))))),
	}, nil)})
	object := arrow.StructOf()
	lines := s.Field("orders").Element().Field("lines").Element()
	for name, c := range map[string]struct{ got, want bool }{
		"a nested field":          {s.Field("a").Field("b").Field("c").Reaches(arrow.Field{Type: texts}), true},
		"a name with dots":        {s.Field("a.b").Field("c").Reaches(arrow.Field{Type: texts}), true},
		"a sibling":               {s.Field("a").Field("x").Reaches(arrow.Field{Type: object}), false},
		"part of a name":          {s.Field("a.").Reaches(arrow.Field{Type: object}), false},
		"an object on the way":    {s.Field("a").Reaches(arrow.Field{Type: object}), true},
		"a scalar on the way":     {s.Field("a").Reaches(arrow.Field{Type: texts}), false},
		"all of a kept field":     {s.Field("kept").Element().Field("x").Reaches(arrow.Field{Type: texts}), true},
		"an element itself":       {s.Field("tags").Element().Field("x").Reaches(arrow.Field{Type: texts}), true},
		"a list that is counted":  {s.Field("counted").Reaches(arrow.Field{Type: listView()}), true},
		"elements that are not":   {s.Field("counted").Element().Reaches(arrow.Field{Type: object}), false},
		"a field of inner lists":  {lines.Field("sku").Reaches(arrow.Field{Type: texts}), true},
		"others of inner lists":   {lines.Field("price").Reaches(arrow.Field{Type: texts}), false},
		"anything, of everything": {Everything().Field("x").Reaches(arrow.Field{Type: texts}), true},
	} {
		if c.got != c.want {
			t.Errorf("%s: reached is %v", name, c.got)
		}
	}
}
