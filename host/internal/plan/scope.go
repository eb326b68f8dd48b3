package plan

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/function"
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
	// checks find mismatches that no single decoded view shows. lastChecks wait for the windows.
	checks, lastChecks []func(m *Machine)
}

// field is a column of a scope: a path or, with value, what that computes.
type field struct {
	id    int
	scope *scope
	value *value
	// written is an operand whose value that is.
	written syntax.Expr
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
		f.report = c.reportOf(syntax.ArrayName(s.pathTo(path)))
		s.fields = append(s.fields, f)
		return f
	})
}

// reportOf returns the place of a name in Plan.Fields.
func (c *compiler) reportOf(name string) int {
	if _, ok := c.reports[name]; !ok {
		c.reports[name] = len(c.Fields)
		c.Fields = append(c.Fields, name)
	}
	return c.reports[name]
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
		if reading.TakesNumbers() {
			c.checkDecimalMarks(f)
		}
	}
	v := f.views[i]
	v.single, v.whole, f.single = v.single || single, v.whole || !single && !c.probing, f.single || single
	if f.value != nil {
		c.watch(v)
	}
	return v
}

func (c *compiler) timeHint(f *field) timestamp.Hint {
	if f.value == nil {
		return c.file.TimeHint(c.Fields[f.report])
	}
	if f.value.typ == function.Time {
		// Its dates have been placed already.
		return timestamp.Hint{}
	}
	return c.file.TimeHint("")
}

// hint returns the hint of a field, and what stands for one in any other operand.
func (c *compiler) hint(e syntax.Expr) syntax.HintType {
	if f, ok := e.(*syntax.Field); ok {
		return syntax.FindHint(c.hints, c.scopeOf(*f).pathTo(f.Path)).At(f.Depth)
	}
	return syntax.HintOfType(c.typeOf(e))
}

// numberKind returns how an operand is read where a number is needed.
func (c *compiler) numberKind(e syntax.Expr) bind.Kind {
	switch c.hint(e) {
	case syntax.HintFloat32:
		return bind.Single
	case syntax.HintTime:
		return bind.Time
	default:
		return bind.Number
	}
}
