// Package function is the table of the rule language's operators, functions and
// aggregates. An entry is all that the parser, the planner, the JSON Schema, the
// manual and explanations know of one, so a new function is one call of add.
package function

import (
	"cmp"
	"slices"
	"strings"
)

// Type is what is known of a value when the rules load.
type Type uint8

// The types. A value of type Any is read as each use needs.
const (
	Any Type = iota
	Boolean
	Number
	Text
	Time
	Array
)

// String returns the manual's word for the type.
func (t Type) String() string {
	return [...]string{"any", "boolean", "number", "text", "time", "array"}[t]
}

// Form is how a rule file uses an entry.
type Form uint8

// The forms.
const (
	// Scalar is called by its name in SQL.
	Scalar Form = iota
	// Operator stands between two operands in SQL.
	Operator
	// Cast is a type that TRY_CAST names.
	Cast
	// Test is the op of a YAML condition.
	Test
	// Aggregate is the function of a window.
	Aggregate
)

// Rough costs of one row, in the planner's units.
const (
	// Cheap entries run on every row, since picking rows would cost more.
	Cheap  = 1
	Simple = 4
	PerRow = 16
	// Dear entries of text alone run once for each distinct value.
	Dear = 64
)

// Param is one of an entry's parameters.
type Param struct {
	Name string
	Type Type
	// Literal says that the argument must be written out, and Whole that it is a whole number.
	Literal, Whole bool
}

func text(name string) Param    { return Param{Name: name, Type: Text} }
func numeric(name string) Param { return Param{Name: name, Type: Number} }
func whole(name string) Param   { return Param{Name: name, Type: Number, Whole: true} }

// Entry is an operator, a function or an aggregate.
//
// Its result is unknown where an argument is, unless SkipsNulls is set. An entry with no
// kernel is one that the parser or the planner builds from other parts.
type Entry struct {
	// Name is part of the identity of saved windows, so it must stay the same in every release.
	Name    string
	Aliases []string
	Form    Form
	// The last Optional of Params may be left out. With Variadic the last may be repeated.
	Params   []Param
	Optional int
	Variadic bool
	Result   Type
	Doc      string
	Cost     int

	SkipsNulls, NeverNegative bool
	// Size bounds a text result: it has at most factor times the bytes of the arguments,
	// plus extra. Only literals are filled in among args. The default factor is 1.
	Size func(args []Arg) (factor, extra float64)
	// Limit says why the kernel may refuse a row, given args as for Size, or returns "" if it
	// refuses none. Such a row counts as a failed call, and never as an unknown value.
	Limit func(args []Arg) string

	// Column, if set, is tried first. It computes all of Call.Rows, or reports false.
	Column func(c *Call) bool
	// Row computes one row, and reports whether it has a result.
	Row func(c *Call, row int) bool
}

var table []*Entry

func add(e Entry) *Entry {
	table = append(table, &e)
	return &e
}

// All returns the entries of one form, by name.
func All(form Form) []*Entry {
	entries := slices.DeleteFunc(slices.Clone(table), func(e *Entry) bool { return e.Form != form })
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries
}

// Names returns the names of the entries of one form.
func Names(form Form) (names []string) {
	for _, e := range All(form) {
		names = append(names, e.Name)
	}
	return names
}

// Find returns the entry that has a name or an alias, in any case, or nil.
func Find(form Form, name string) *Entry {
	same := func(known string) bool { return strings.EqualFold(known, name) }
	for _, e := range table {
		if e.Form == form && (same(e.Name) || slices.ContainsFunc(e.Aliases, same)) {
			return e
		}
	}
	return nil
}

// Param returns the parameter that takes argument i.
func (e *Entry) Param(i int) Param { return e.Params[min(i, len(e.Params)-1)] }

// Takes reports whether the entry can be given n arguments.
func (e *Entry) Takes(n int) bool {
	return n >= len(e.Params)-e.Optional && (e.Variadic || n <= len(e.Params))
}

// Spell writes a use of the entry, given the words of its arguments.
func (e *Entry) Spell(args ...string) string {
	switch e.Form {
	case Operator:
		return strings.Join(args, " "+e.Name+" ")
	case Cast:
		return "TRY_CAST(" + args[0] + " AS " + e.Name + ")"
	}
	return e.Name + "(" + strings.Join(args, ", ") + ")"
}

// Signature shows how the entry is used, such as substr(text, start, [length]).
func (e *Entry) Signature() string {
	var words []string
	for i, param := range e.Params {
		word := param.Name
		if param.Literal && param.Type == Text {
			word = "'" + word + "'"
		}
		if i >= len(e.Params)-e.Optional {
			word = "[" + word + "]"
		}
		words = append(words, word)
	}
	if e.Variadic {
		words = append(words, "...")
	}
	return e.Spell(words...)
}
