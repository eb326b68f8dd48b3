package plan

import (
	"slices"
	"strings"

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
	// prefix is the path from the record to these elements, and lone counts the
	// arrays on it that may be a lone object.
	prefix string
	lone   int
	// views say what the fields read, as package codecs describes it.
	views []arrow.Field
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
	path bind.Path
	// original is set when the path belongs to an outer scope and its values are
	// repeated here for each element. Mismatches are reported there.
	original *field
	// report indexes Plan.Fields.
	report   int
	required bool
	// untyped fields are compared as whichever type they hold.
	untyped bool
	// single says that some view is.
	single   bool
	views    []*view
	elements *scope
}

// view is a field read as one type.
type view struct {
	id      int
	field   *field
	reading bind.Reading
	// single says that a test of a single value reads the view, and whole that something
	// else does. Only to the latter is an array a mismatch.
	single, whole bool
}

// maxLone is how many arrays within each other may each be a lone object. Each doubles the views.
const maxLone = 4

func (c *compiler) newScope(list *field) *scope {
	s := &scope{id: len(c.scopes), list: list}
	if list != nil {
		s.prefix, s.lone = list.from.pathTo(list.path.Name)+syntax.Each, list.from.lone+bit(list.path.Lone)
	}
	c.scopes = append(c.scopes, s)
	return s
}

// pathTo returns the path from the record to one that starts at the rows of s.
func (s *scope) pathTo(path string) string { return syntax.Join(s.prefix, path) }

// scopeOf returns the scope at whose rows the path of f starts.
func (c *compiler) scopeOf(f syntax.Field) *scope {
	if f.Depth == 0 {
		return c.scopes[0]
	}
	return c.quantified[f.Depth-1]
}

// field returns f as the current scope sees it.
func (c *compiler) field(f syntax.Field) *field { return c.fieldOrObject(f, false) }

// fieldOrObject is field. With lone, an object there is an array of one.
func (c *compiler) fieldOrObject(f syntax.Field, lone bool) *field {
	if c.standIn.field != nil && c.standIn.subject == f {
		return c.standIn.field
	}
	if syntax.HasEach(f.Path) {
		c.problem(f.Pos, "", "%q stands for any element, and one value is needed here; give an index such as [0], or test the elements under array_any", f.Path)
	}
	if !c.checkPath(f) {
		f.Path = ""
	}
	return c.repeat(c.fieldOf(c.scopeOf(f), f.Path, lone), c.scope())
}

func (c *compiler) fieldOf(s *scope, path string, lone bool) *field {
	type key struct {
		*scope
		path string
		lone bool
	}
	lone = lone && s.lone < maxLone
	return share(c, key{s, path, lone}, func() *field {
		f := &field{id: next(&c.fields), scope: s, from: s}
		f.path = bind.Path{Name: path, Lone: lone, JSON: c.hintedJSON(s, path), Views: &s.views}
		if s.list != nil && s.list.original != nil {
			f.original = c.fieldOf(c.elements(s.list.original), path, lone)
			f.path.Views = f.original.path.Views
		}
		name := syntax.ArrayName(s.pathTo(path))
		if _, ok := c.reports[name]; !ok {
			c.reports[name] = len(c.Fields)
			c.Fields = append(c.Fields, name)
		}
		f.report = c.reports[name]
		s.fields = append(s.fields, f)
		return f
	})
}

// hintedJSON returns bind.Path.JSON for a path from the rows of s.
func (c *compiler) hintedJSON(s *scope, path string) (rests []int) {
	if len(c.file.JSONFields) == 0 {
		return nil
	}
	for end := range len(path) + 1 {
		if end < len(path) && path[end] != '.' && path[end] != '[' && (end > 0 || s.list == nil) {
			continue
		}
		if c.file.HoldsJSON(s.pathTo(path[:end])) {
			rests = append(rests, len(strings.TrimPrefix(path[end:], ".")))
		}
	}
	return rests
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
	return c.viewFor(f, reading, c.standIn.single && c.standIn.field == f)
}

// viewFor is view, for a test of a single value or for something else.
func (c *compiler) viewFor(f *field, reading bind.Reading, single bool) *view {
	reading.Time = c.timeHint(f)
	if f.original != nil {
		c.viewFor(f.original, reading, single)
	}
	if reading.As == bind.List {
		c.elements(f)
	}
	i := slices.IndexFunc(f.views, func(v *view) bool { return v.reading == reading })
	if i < 0 {
		i, f.views = len(f.views), append(f.views, &view{id: next(&c.views), field: f, reading: reading})
	}
	v := f.views[i]
	v.single, v.whole, f.single = v.single || single, v.whole || !single && !c.probing, f.single || single
	return v
}

func (c *compiler) timeHint(f *field) timestamp.Hint { return c.file.TimeHint(c.Fields[f.report]) }

func (c *compiler) read(f syntax.Field, as bind.Kind) *view {
	return c.view(c.field(f), bind.Reading{As: as})
}

func (c *compiler) hint(f syntax.Field) syntax.HintType {
	return syntax.FindHint(c.hints, c.scopeOf(f).pathTo(f.Path)).At(f.Depth)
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
