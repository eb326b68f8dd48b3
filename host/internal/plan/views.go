package plan

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// Views returns what the plan reads, as package codecs describes it.
func (p *Plan) Views() *arrow.Schema { return arrow.NewSchema(p.scopes[0].views, nil) }

// describeScopes sets the views of every scope, from the innermost out.
func (p *Plan) describeScopes() {
	for _, s := range slices.Backward(p.scopes) {
		for _, f := range s.fields {
			if f.original == nil {
				s.views = f.appendViews(s.views)
			}
		}
	}
}

func (f *field) appendViews(views []arrow.Field) []arrow.Field {
	var types, singles []arrow.DataType
	if f.untyped {
		types = addTypes(types, bind.Reading{As: bind.Scalar, Numbers: true, Bools: true})
	}
	for _, v := range f.views {
		types = addTypes(types, v.reading)
		if v.single {
			singles = addTypes(singles, v.reading)
		}
	}
	var elements []arrow.Field
	if f.elements != nil {
		elements = slices.Clip(f.elements.views)
	}
	for _, typ := range singles {
		elements = appendView(elements, "", typ, true)
	}
	if f.elements != nil || singles != nil {
		types = append(types, arrow.ListOf(arrow.StructOf(elements...)))
	}
	if len(types) == 0 {
		types = append(types, arrow.Null)
	}
	name := f.path.Name
	for _, typ := range types {
		views = appendView(views, name, typ, true)
	}
	for _, rest := range f.path.JSON {
		views = appendView(views, strings.TrimSuffix(name[:len(name)-rest], "."), arrow.BinaryTypes.String, true)
	}
	var path string
	for i, view := range elements {
		if !f.path.Lone || view.Name == "" {
			continue
		}
		// The views of one field share their path, which is charged once.
		if i == 0 || view.Name != elements[i-1].Name {
			path = strings.TrimPrefix(name+"."+view.Name, ".")
		}
		views = appendView(views, path, view.Type, true)
	}
	return views
}

// appendView adds the view of a path as it is spelled, and those that reach it through
// the arrays that it indexes: through each of them, or else only through the first.
func appendView(views []arrow.Field, path string, typ arrow.DataType, each bool) []arrow.Field {
	views = append(views, arrow.Field{Name: path, Type: typ, Nullable: true})
	for i := range len(path) {
		if path[i] != '[' {
			continue
		}
		if _, rest, ok := syntax.CutIndex(path[i:]); ok {
			list := arrow.ListOf(arrow.StructOf(appendView(nil, rest, typ, false)...))
			views = append(views, arrow.Field{Name: path[:i], Type: list, Nullable: true})
			if !each {
				break
			}
		}
	}
	return views
}

func bracketsIn(path string) int { return strings.Count(path, "[") }

func addTypes(types []arrow.DataType, r bind.Reading) []arrow.DataType {
	for _, typ := range arrowTypes(r) {
		if !slices.Contains(types, typ) {
			types = append(types, typ)
		}
	}
	return types
}

func arrowTypes(r bind.Reading) (types []arrow.DataType) {
	add := func(typ arrow.DataType, wanted bool) {
		if wanted {
			types = append(types, typ)
		}
	}
	// A format with no types must not apply its own habits to a time whose hint says how to read it.
	if r.As == bind.Time && r.Time.Format != (timestamp.Format{}) {
		return []arrow.DataType{arrow.BinaryTypes.String}
	} else if r.As == bind.Time && r.Time.Unit != timestamp.NoUnit {
		return []arrow.DataType{arrow.FixedWidthTypes.Date64}
	}
	add(arrow.PrimitiveTypes.Float64, r.Numbers || r.As == bind.Held || r.As == bind.Number || r.As == bind.Single || r.As == bind.Integer || r.As == bind.Flags)
	add(arrow.FixedWidthTypes.Timestamp_ms, r.As == bind.Time || r.As == bind.Scalar && r.Times)
	add(arrow.FixedWidthTypes.Date64, r.As == bind.Number && r.Times)
	add(arrow.FixedWidthTypes.Boolean, r.Bools || r.As == bind.Held || r.As == bind.Bool)
	add(arrow.BinaryTypes.String, r.As == bind.Text || r.As == bind.UTF8 || r.As == bind.Address || r.As == bind.Scalar || r.As == bind.Key || r.As == bind.Held)
	add(arrow.BinaryTypes.Binary, r.As == bind.Bytes)
	return types
}
