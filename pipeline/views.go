package pipeline

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// JoinViews returns the views that serve several rule sets at once, so that their
// records are decoded only once.
func JoinViews(all ...*arrow.Schema) *arrow.Schema {
	var joined []arrow.Field
	for _, views := range all {
		joined = joinFields(joined, views.Fields())
	}
	return arrow.NewSchema(joined, nil)
}

// joinFields leaves each path with at most one view of an array.
func joinFields(joined, more []arrow.Field) []arrow.Field {
	elements := func(f arrow.Field) []arrow.Field { return f.Type.(*arrow.ListType).Elem().(*arrow.StructType).Fields() }
	for _, field := range more {
		i := slices.IndexFunc(joined, func(f arrow.Field) bool { return f.Name == field.Name && f.Type.ID() == field.Type.ID() })
		if i < 0 {
			joined = append(joined, field)
		} else if field.Type.ID() == arrow.LIST {
			joined[i].Type = arrow.ListOf(arrow.StructOf(joinFields(elements(joined[i]), elements(field))...))
		}
	}
	return joined
}
