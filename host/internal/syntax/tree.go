package syntax

import (
	"net/netip"
	"regexp"
)

// Cond is a condition: true, false or unknown for each record. Unless a node
// says otherwise, it is unknown when a value that it reads is null or is a
// mismatch. A negative operator such as neq is a Not around the positive one.
// A test of a single value, as [Subject] tells, is true on an array if it is true
// for some element, and else false. What a node says of a field holds for any operand,
// whose type stands for a hint.
type Cond interface {
	At() Pos
	cond()
}

// Const is always Value. An empty and, like an empty or, is false.
type Const struct {
	Pos
	Value bool
}

// And is SQL's conjunction of one or more conditions.
type And struct {
	Pos
	Terms []Cond
}

// Or is SQL's disjunction of one or more conditions.
type Or struct {
	Pos
	Terms []Cond
}

// Not is SQL's negation.
type Not struct {
	Pos
	Term Cond
}

// Order is a comparison operator.
type Order uint8

// The comparison operators.
const (
	Less Order = iota
	LessEqual
	Greater
	GreaterEqual
	Equal
)

// Compare orders two numbers exactly. When a side is a bare Field whose value
// is hinted or stored as float32, both sides are rounded to float32 first.
// Two bare fields with no hints may also be times that are written as text.
// A range is an And of two of these.
type Compare struct {
	Pos
	Order       Order
	Left, Right Expr
}

// Same tests two fields for equality. If either has a numeric hint,
// both are read as numbers, as by Compare; else if either has a text hint, both
// are read as text. Otherwise two numbers, two texts or two booleans compare as
// such, and a text beside a number or boolean is coerced to that type (a text
// beside a typed time is read as a time, which needs no coercion); where that
// fails or is off, and for any other pair, the left field is a mismatch. Two texts
// that spell one time are equal.
type Same struct {
	Pos
	Left, Right Expr
}

// In tests whether a value is one of Values. It serves eq, in, contains_any and
// intersects. On an array it tests whether any element is, and is never unknown:
// null and mismatched elements match nothing. All asks for each of Values in
// turn, as contains_all does.
//
// A field with a hint is read as the hinted type. Without one, text equals a
// literal's spelling. A number or boolean equals a literal of its own type, or a
// text-only literal that spells it. It is a mismatch when Values is not empty
// and has no literal of its type, unless one is text-only and the value can be
// coerced to text. An object, or an array inside the array, is always a mismatch.
// With coercion, a plain decimal in text also equals a number, and what can be read as
// a boolean equals that. When all of Values are booleans the field is read as one, and
// when all spell times, a value that can be read as a time equals the one that names it.
type In struct {
	Pos
	Value  Expr
	Values []Literal
	All    bool
	// Operator names what was written, such as neq or contains_any.
	Operator string
}

// TestsArray reports whether the operator is one for arrays, to which text that looks like a list is a mismatch.
func (in *In) TestsArray() bool {
	return in.All || in.Operator == "contains_any" || in.Operator == "intersects" || in.Operator == "not_intersects"
}

// IsNull is never unknown. A bare Field is null when it is missing, null or NaN,
// whatever its type. Value may be a Call that returns a boolean.
type IsNull struct {
	Pos
	Value Expr
}

// IsEmpty is true for null, "" and [], and is never unknown.
type IsEmpty struct {
	Pos
	Value Expr
}

// TextOp is a way to match text.
type TextOp uint8

// The ways to match text.
const (
	Contains TextOp = iota
	HasPrefix
	HasSuffix
	EqualFold // Unicode simple folding
)

// Text matches a field read as text. Coercion spells booleans, and numbers as
// number.Number does (a stored float32 by its shortest spelling), but not typed
// times, nor numbers beyond the integers that are exact, whose digits are lost.
// Bytes that are valid UTF-8 are text.
type Text struct {
	Pos
	Op    TextOp
	Value Expr
	Text  string
}

// Regex searches a field read as text. LIKE and ILIKE become this where no
// simpler node says the same.
type Regex struct {
	Pos
	Value   Expr
	Pattern *regexp.Regexp
}

// Flags tests a field read as an integer for any, or all, of the bits of Mask.
// A number that is no integer is a mismatch.
type Flags struct {
	Pos
	Value Expr
	Mask  uint64
	All   bool
}

// Subnet tests a field read as an address: text, or an integer from -2^31 to
// 2^32-1 whose low 32 bits are an IPv4 address. IPv4-mapped addresses are IPv4.
// Text that is no address is a mismatch. Prefix is masked and unmapped.
type Subnet struct {
	Pos
	Value  Expr
	Prefix netip.Prefix
}

// InLookup tests a field, read as the lookup's kind needs: as text, as an
// address, or as a number, which is in an int_set only when it is an integer.
type InLookup struct {
	Pos
	Value  Expr
	Lookup *Lookup
}

// WithinLast is true when a field, read as by Time, is at or after now minus Millis.
type WithinLast struct {
	Pos
	Value  Expr
	Millis int64
}

// Quantifier tests the elements of an array. Without All it is true when Where
// is true for an element, and else false, never unknown. With All it is the
// conjunction of Where over the elements, and unknown when there is no array.
// Without All an object is an array of one. Any other value is a mismatch. A field from outside that Where reads
// can be a mismatch though there is no element, except by Same's rule for pairs.
type Quantifier struct {
	Pos
	Field Field
	Where Cond
	All   bool
}

func (*Const) cond()      {}
func (*And) cond()        {}
func (*Or) cond()         {}
func (*Not) cond()        {}
func (*Compare) cond()    {}
func (*Same) cond()       {}
func (*In) cond()         {}
func (*IsNull) cond()     {}
func (*IsEmpty) cond()    {}
func (*Text) cond()       {}
func (*Regex) cond()      {}
func (*Flags) cond()      {}
func (*Subnet) cond()     {}
func (*InLookup) cond()   {}
func (*WithinLast) cond() {}
func (*Quantifier) cond() {}
func (*Call) cond()       {}
func (*Apply) cond()      {}
func (*Named) cond()      {}
