package syntax

import (
	"net/netip"
	"regexp"

	"github.com/sluice-rules/sluice/host/internal/number"
)

// Cond is a condition: true, false or unknown for each record. Unless a node
// says otherwise, it is unknown when a value that it reads is null or is a
// mismatch. A negative operator such as neq is a Not around the positive one.
// A test of a single value, as [Subject] tells, is true on an array if it is true
// for some element, and else false.
type Cond interface {
	At() Pos
	cond()
}

// Expr is a value: a number, or null.
type Expr interface {
	At() Pos
	expr()
}

// Field names a value of the record. As an Expr it is read as a number: a typed
// time is its epoch milliseconds, rounded down, and text needs coercion. A field
// hinted as a timestamp is read as Time reads it, and one hinted as float32 is
// rounded to that.
type Field struct {
	Pos
	// Path is dotted, and may have indexes and [Each]. Inside a Quantifier, "" is the element itself.
	Path string
	// Depth says what Path starts from: 0 is the record, 1 the element of the
	// outermost enclosing Quantifier, and so on. Hints apply at depth 0 only.
	Depth int
}

// Literal is a constant. As an Expr it has IsNumber set.
type Literal struct {
	Pos
	// Text is the literal as it is spelled, without quotes.
	Text string
	// Number is set for an unquoted number. Among the values of In, a spelling
	// with a leading zero, such as 01234, is only text. Against a field with a
	// numeric, time or boolean hint, the parser gives every literal that type.
	Number   number.Number
	IsNumber bool
	// Bool is set for an unquoted true or false, in any case.
	Bool   bool
	IsBool bool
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
	Left, Right Field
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
	Field  Field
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
	Field Field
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
	Field Field
	Value string
}

// Regex searches a field read as text. LIKE and ILIKE become this where no
// simpler node says the same.
type Regex struct {
	Pos
	Field   Field
	Pattern *regexp.Regexp
}

// Flags tests a field read as an integer for any, or all, of the bits of Mask.
// A number that is no integer is a mismatch.
type Flags struct {
	Pos
	Field Field
	Mask  uint64
	All   bool
}

// Subnet tests a field read as an address: text, or an integer from -2^31 to
// 2^32-1 whose low 32 bits are an IPv4 address. IPv4-mapped addresses are IPv4.
// Text that is no address is a mismatch. Prefix is masked and unmapped.
type Subnet struct {
	Pos
	Field  Field
	Prefix netip.Prefix
}

// InLookup tests a field, read as the lookup's kind needs: as text, as an
// address, or as a number, which is in an int_set only when it is an integer.
type InLookup struct {
	Pos
	Field  Field
	Lookup *Lookup
}

// WithinLast is true when a field, read as by Time, is at or after now minus Millis.
type WithinLast struct {
	Pos
	Field  Field
	Millis int64
}

// Weekday tests the day of a field, read as by Time, in the file's zone. Bit 0
// of Days is Sunday.
type Weekday struct {
	Pos
	Field Field
	Days  uint8
}

// TimeOfDay tests the wall clock of a field, read as by Time, in the file's
// zone. Both bounds are milliseconds and are included; From above To wraps.
type TimeOfDay struct {
	Pos
	Field    Field
	From, To int64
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

// Call is a plugin call: a Cond if the function returns a boolean, an Expr if a
// number. Each of Args is a *Field, read as the function's signature says, or a
// *Literal.
type Call struct {
	Pos
	Plugin   *Plugin
	Function string
	Args     []Expr
}

// Arithmetic applies Op, one of + - * /, as number.Calculate does.
type Arithmetic struct {
	Pos
	Op          byte
	Left, Right Expr
}

// Time reads a field as whole epoch milliseconds, rounded down: a number, a typed
// time or text, as its [File.TimeHint] says. Text that holds a number needs coercion.
type Time struct {
	Pos
	Field Field
}

// Length counts the characters of a field read as text or, with Elements, the
// elements of an array, nulls included. There, any other value is a mismatch.
type Length struct {
	Pos
	Field    Field
	Elements bool
}

// Distance is the haversine distance in kilometres between two points in degrees.
type Distance struct {
	Pos
	Lat, Lon, OtherLat, OtherLon Field
}

// Metric is a measure between vectors.
type Metric uint8

// The metrics.
const (
	Cosine Metric = iota // similarity; 0 when either vector is zero
	Euclidean
	Dot
)

// Vector measures a vector against Reference in float64, summing in order. The
// vector is the numbers of Dims or, when there are none, the array at Field. It
// is null when a dimension is; an array of another length is a mismatch.
type Vector struct {
	Pos
	Metric    Metric
	Dims      []Field
	Field     Field
	Reference []float64
}

// Aggregate is a window's function.
type Aggregate uint8

// The functions of windows.
const (
	Count Aggregate = iota
	Sum
	Average
	Minimum
	Maximum
	Ratio
	DistinctCount
)

// Window folds the earlier records of the same entity whose time, in whole
// seconds, is above the record's own minus Seconds. It stands only at depth 0.
//
// Entity, and Value for DistinctCount, are read as keys, whatever the mode and the
// hints: text and bytes as they are, a number or boolean as it is spelled, and a
// typed time as its epoch milliseconds. Sums are exact and rounded once.
type Window struct {
	Pos
	Function Aggregate
	Entity   []Field
	// Value is unset for Count, and Divisor for all but Ratio.
	Value, Divisor Field
	Seconds        int64
	// Where, if set, picks the records that are counted. WhereText identifies it.
	Where          Cond
	WhereText      string
	IncludeCurrent bool
}

// Model is the score of an ONNX model, given Features as float32 with NaN for
// null. It is compared in float32. Pos is that of Name.
type Model struct {
	Pos
	Name     string
	Features []Field
	// Output is output_index, or -1 when the rule does not say.
	Output int
	// Class is the class whose probability is wanted, or "".
	Class string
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
func (*Weekday) cond()    {}
func (*TimeOfDay) cond()  {}
func (*Quantifier) cond() {}
func (*Call) cond()       {}

func (*Field) expr()      {}
func (*Literal) expr()    {}
func (*Call) expr()       {}
func (*Arithmetic) expr() {}
func (*Time) expr()       {}
func (*Length) expr()     {}
func (*Distance) expr()   {}
func (*Vector) expr()     {}
func (*Window) expr()     {}
func (*Model) expr()      {}
