package syntax

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// Expr is an operand: for each record a value, or null.
type Expr interface {
	At() Pos
	// Type is what is known of the value from the node alone, without hints or manifests.
	Type() function.Type
}

// Field names a value of the record. Read as a number, a typed time is its epoch
// milliseconds, rounded down, and text needs coercion. A field hinted as a timestamp
// is then read as Time reads it, and one hinted as float32 is rounded to that.
type Field struct {
	Pos
	// Path is dotted, and may have indexes and [Each]. Inside a Quantifier, "" is the element itself.
	Path string
	// Depth says what Path starts from: 0 is the record, 1 the element of the
	// outermost enclosing Quantifier, and so on. Hints apply at depth 0 only.
	Depth int
}

// Literal is a constant. Where text is wanted, any literal is its Text.
type Literal struct {
	Pos
	// Text is the literal as it is spelled, without quotes.
	Text string
	// Number is set for an unquoted number, and where a number or a time is wanted. Among
	// the values of In, a spelling with a leading zero, such as 01234, is only text. Against
	// a numeric, time or boolean operand, the parser gives every literal that type.
	Number   number.Number
	IsNumber bool
	// Bool is set for an unquoted true or false, in any case.
	Bool   bool
	IsBool bool
}

// Time reads an operand as whole epoch milliseconds, rounded down: a number, a typed
// time or text, as its [File.TimeHint] says. Text that holds a number needs coercion.
type Time struct {
	Pos
	Value Expr
}

// Apply is an operator or a function with its arguments, each read as its parameter's
// type. It is a Cond too if its result is a boolean.
type Apply struct {
	Pos
	Function *function.Entry
	Args     []Expr
	// Result is that of Function, but for the least or greatest of times.
	Result function.Type
	// Pattern is the compiled pattern among Args, if there is one.
	Pattern *regexp.Regexp
	// Single says that the node is part of a test of a single value, Args[0], which an
	// array passes by any element. Otherwise an array there is a mismatch.
	Single bool
}

// Choice is CASE, coalesce or nullif: the value of the first branch that applies. Each
// is read as Result or, if that is Any, as the use of the Choice needs.
type Choice struct {
	Pos
	Branches []Branch
	Result   function.Type
}

// Branch applies where When is true or, with no When, where Value is known. With no Value it gives null.
type Branch struct {
	When  Cond
	Value Expr
}

// Truth is a condition as a boolean, which is null where the condition is unknown.
type Truth struct {
	Pos
	Cond Cond
}

// Named is a use of one of [File.Values]. It is a Cond too if Value.Cond is set.
type Named struct {
	Pos
	Value *Value
}

// Call is a plugin call: a Cond if the function returns a boolean. Each of Args is read
// as the function's signature says.
type Call struct {
	Pos
	Plugin   *Plugin
	Function string
	Args     []Expr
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
	Dims      []Expr
	Field     Field
	Reference []float64
}

// Model is the score of an ONNX model, given Features as float32 with NaN for
// null. It is compared in float32. Pos is that of Name.
type Model struct {
	Pos
	Name     string
	Features []Expr
	// Output is output_index, or -1 when the rule does not say.
	Output int
	// Class is the class whose probability is wanted, or "".
	Class string
}

// Type implements [Expr].
func (*Field) Type() function.Type { return function.Any }

// Type implements [Expr].
func (l *Literal) Type() function.Type {
	switch {
	case l.IsNumber:
		return function.Number
	case l.IsBool:
		return function.Boolean
	}
	return function.Text
}

// Type implements [Expr].
func (*Time) Type() function.Type { return function.Time }

// Type implements [Expr].
func (a *Apply) Type() function.Type { return a.Result }

// Type implements [Expr].
func (c *Choice) Type() function.Type { return c.Result }

// Type implements [Expr].
func (*Truth) Type() function.Type { return function.Boolean }

// Type implements [Expr].
func (n *Named) Type() function.Type { return n.Value.Expr.Type() }

// Type implements [Expr].
func (*Call) Type() function.Type { return function.Any }

// Type implements [Expr].
func (*Vector) Type() function.Type { return function.Number }

// Type implements [Expr].
func (*Model) Type() function.Type { return function.Number }

// Definition returns e, or what it is the name of.
func Definition(e Expr) Expr {
	if named, ok := e.(*Named); ok {
		return Definition(named.Value.Expr)
	}
	return e
}

func isField(t term) bool {
	_, ok := t.(*Field)
	return ok
}

func isLiteral(t term) bool {
	_, ok := t.(*Literal)
	return ok
}

func isCall(e Expr) bool {
	_, ok := Definition(e).(*Call)
	return ok
}

// typeHints has the hint that says of a field what a type says of a computed value.
var typeHints = [...]HintType{function.Boolean: HintBool, function.Number: HintNumber, function.Text: HintText, function.Time: HintTime, function.Array: HintNone}

// HintOfType returns the hint under which a field is read as a value of that type is.
func HintOfType(t function.Type) HintType { return typeHints[t] }

// Type returns the type of a field that has the hint.
func (t HintType) Type() function.Type {
	if t == HintFloat32 {
		return function.Number
	}
	return function.Type(slices.Index(typeHints[:], t))
}

// hintOf returns the hint of a field, and what stands for one in any other operand.
func (p *parser) hintOf(e Expr) HintType {
	if f, ok := e.(*Field); ok {
		return FindHint(p.hints, p.fullName(*f)).At(f.Depth)
	}
	return HintOfType(e.Type())
}

// typeOf is e.Type, but counts a field's hint too.
func (p *parser) typeOf(e Expr) function.Type { return p.hintOf(e).Type() }

// as returns e fit to be read as a type, or reports why it cannot be. Any field can: its records tell.
func (p *parser) as(e Expr, want function.Type) Expr {
	l, ok := e.(*Literal)
	switch {
	case ok && want == function.Number:
		return p.numberLiteral(l)
	case ok && want == function.Time:
		return p.asTime(l, nil)
	case ok && want == function.Text:
		return e
	}
	if problem := Misfit(e, e.Type(), want); problem != "" {
		p.errorf(e.At(), "%s", problem)
	}
	return e
}

func (p *parser) numeric(e Expr) Expr { return p.as(e, function.Number) }

func (p *parser) numberLiteral(l *Literal) *Literal {
	if l.IsNumber {
		return l
	}
	v, ok := parseNumber(l.Text)
	if !ok && p.values[l.Text] != nil {
		p.errorf(l.Pos, "expected a number, not %s; to compare with the value of that name, write other_field, or SQL", quote(l.Text))
	} else if !ok {
		p.errorf(l.Pos, "expected a number, not %s", quote(l.Text))
	}
	return &Literal{Pos: l.Pos, Text: l.Text, Number: v, IsNumber: true}
}

var typeWords = [...]string{function.Boolean: "a boolean", function.Number: "a number", function.Text: "text", function.Time: "a time", function.Array: "an array"}

// Misfit says why e, which has one type, cannot stand where another is wanted, or returns "".
// A time is its epoch milliseconds, and text may spell a time.
func Misfit(e Expr, have, want function.Type) string {
	switch {
	case want == function.Array && !isField(e):
		return fmt.Sprintf("%s is no array; only a field, or a value that passes one on, can be", quote(Words(e)))
	case have == want, have == function.Any, want == function.Any:
		return ""
	case want == function.Time && have != function.Boolean, want == function.Number && have == function.Time:
		return ""
	}
	problem := fmt.Sprintf("%s is %s, but %s is needed here", quote(Words(e)), typeWords[have], typeWords[want])
	cast := [...]string{function.Boolean: "BOOLEAN", function.Number: "DOUBLE", function.Text: "VARCHAR", function.Array: ""}[want]
	if cast == "" || have == function.Time {
		return problem
	}
	return problem + "; convert it with TRY_CAST(... AS " + cast + ")"
}

// array returns the field that e must be.
func (p *parser) array(e Expr) Field {
	if f, ok := p.as(e, function.Array).(*Field); ok {
		return *f
	}
	return Field{Pos: e.At()}
}

// condOf returns e as a condition, or nil if it can be no boolean.
func (p *parser) condOf(e Expr) Cond {
	if t := e.Type(); t != function.Boolean && t != function.Any {
		return nil
	}
	switch e := e.(type) {
	case *Truth:
		return e.Cond
	case *Literal:
		return &Const{e.Pos, e.Bool}
	case *Call:
		return e
	case *Apply:
		return e
	case *Named:
		if e.Value.Cond != nil {
			return e
		}
	}
	return p.in(e.At(), operatorByName["eq"], e, []Literal{*newLiteral(e.At(), "true", true)})
}
