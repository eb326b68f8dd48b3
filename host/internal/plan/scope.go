package plan

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// scope is a table that conditions run on: the records, or the elements of one
// of the arrays of another scope.
type scope struct {
	id int
	// list is the field whose elements these are, or nil for the records.
	list   *field
	fields []*field
	// checks find mismatches that no single view shows. They run on every row,
	// so that what is reported does not depend on the order of evaluation.
	checks []func(m *Machine)
}

// field is a path in a scope.
type field struct {
	id    int
	scope *scope
	// path starts from the rows of from, which is scope or one around it.
	from *scope
	path string
	// original is set when the path belongs to an outer scope and its values are
	// repeated here for each element. Mismatches are reported there.
	original *field
	// report indexes Plan.Fields.
	report   int
	required bool
	// untyped fields are compared as whichever type they hold.
	untyped  bool
	views    []*view
	elements *scope
}

// view is a field read as one type.
type view struct {
	id      int
	field   *field
	reading bind.Reading
}

func (c *compiler) newScope(list *field) *scope {
	s := &scope{id: len(c.scopes), list: list}
	c.scopes = append(c.scopes, s)
	return s
}

// field returns f as the current scope sees it.
func (c *compiler) field(f syntax.Field) *field {
	own := c.fieldOf(c.path[f.Depth], f.Path)
	return c.repeat(own, c.scope())
}

func (c *compiler) fieldOf(s *scope, path string) *field {
	type key struct {
		*scope
		path string
	}
	return share(c, key{s, path}, func() *field {
		f := &field{id: next(&c.fields), scope: s, from: s, path: path}
		name := path
		if s.list != nil {
			if name = c.Fields[s.list.report]; path != "" {
				name += "[]." + path
			}
			if outer := s.list.original; outer != nil {
				f.original = c.fieldOf(c.elements(outer), path)
			}
		}
		if _, ok := c.reports[name]; !ok {
			c.reports[name] = len(c.Fields)
			c.Fields = append(c.Fields, name)
		}
		f.report = c.reports[name]
		s.fields = append(s.fields, f)
		return f
	})
}

// repeat returns f in a scope that lies inside its own.
func (c *compiler) repeat(f *field, s *scope) *field {
	if f.scope == s {
		return f
	}
	type key struct {
		*field
		*scope
	}
	return share(c, key{f, s}, func() *field {
		repeated := &field{id: next(&c.fields), scope: s, from: f.scope, path: f.path, original: f, report: f.report}
		s.fields = append(s.fields, repeated)
		return repeated
	})
}

func (c *compiler) elements(f *field) *scope {
	if f.elements == nil {
		f.elements = c.newScope(f)
	}
	return f.elements
}

// within compiles with the elements of f as the current scope.
func (c *compiler) within(f *field, compile func() *node) *node {
	c.path = append(c.path, c.elements(f))
	defer func() { c.path = c.path[:len(c.path)-1] }()
	return compile()
}

func (c *compiler) view(f *field, reading bind.Reading) *view {
	reading.Time = c.timeHint(f)
	if f.original != nil {
		c.view(f.original, reading)
	}
	if reading.As == bind.List {
		c.elements(f)
	}
	if i := slices.IndexFunc(f.views, func(v *view) bool { return v.reading == reading }); i >= 0 {
		return f.views[i]
	}
	v := &view{id: next(&c.views), field: f, reading: reading}
	f.views = append(f.views, v)
	return v
}

func (c *compiler) timeHint(f *field) timestamp.Hint { return c.file.TimeHint(c.Fields[f.report]) }

func (c *compiler) read(f syntax.Field, as bind.Kind) *view {
	return c.view(c.field(f), bind.Reading{As: as})
}

func (c *compiler) hint(f syntax.Field) syntax.HintType {
	if f.Depth > 0 {
		return syntax.HintNone
	}
	return c.hints[f.Path]
}

// numberKind returns how a field is read where a number is needed.
func (c *compiler) numberKind(f syntax.Field) bind.Kind {
	switch c.hint(f) {
	case syntax.HintFloat32:
		return bind.Single
	case syntax.HintTime:
		return bind.Time
	default:
		return bind.Number
	}
}

// Views returns what the plan reads, as package codecs describes it.
func (p *Plan) Views() *arrow.Schema { return arrow.NewSchema(p.scopes[0].arrowFields(), nil) }

func (s *scope) arrowFields() (fields []arrow.Field) {
	for _, f := range s.fields {
		if f.original != nil {
			continue
		}
		var types []arrow.DataType
		var readings []bind.Reading
		if f.untyped {
			readings = append(readings, bind.Reading{As: bind.Scalar, Numbers: true, Bools: true})
		}
		for _, v := range f.views {
			readings = append(readings, v.reading)
		}
		for _, reading := range readings {
			for _, typ := range arrowTypes(reading) {
				if !slices.Contains(types, typ) {
					types = append(types, typ)
				}
			}
		}
		if f.elements != nil {
			types = append(types, arrow.ListOf(arrow.StructOf(f.elements.arrowFields()...)))
		}
		if len(types) == 0 {
			types = append(types, arrow.Null)
		}
		for _, typ := range types {
			fields = append(fields, arrow.Field{Name: f.path, Type: typ, Nullable: true})
		}
	}
	return fields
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
	add(arrow.PrimitiveTypes.Float64, r.Numbers || r.As == bind.Number || r.As == bind.Single || r.As == bind.Integer || r.As == bind.Flags)
	add(arrow.FixedWidthTypes.Timestamp_ms, r.As == bind.Time)
	add(arrow.FixedWidthTypes.Boolean, r.Bools || r.As == bind.Bool)
	add(arrow.BinaryTypes.String, r.As == bind.Text || r.As == bind.UTF8 || r.As == bind.Address || r.As == bind.Scalar || r.As == bind.Key)
	add(arrow.BinaryTypes.Binary, r.As == bind.Bytes)
	return types
}
