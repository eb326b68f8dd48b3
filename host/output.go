package host

import (
	"math"
	"time"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/plan"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Type is the type of an output.
type Type uint8

// The types. Only an [Output] has AnyType, and only a [Scalar] has NullType or NestedType.
const (
	// AnyType says that each record decides: the value is passed on as it was held.
	AnyType     = Type(function.Any)
	BooleanType = Type(function.Boolean)
	NumberType  = Type(function.Number)
	TextType    = Type(function.Text)
	TimeType    = Type(function.Time)
	ArrayType   = Type(function.Array)
	// NullType is an unknown value.
	NullType = ArrayType + 1
	// NestedType is an object, bytes, or an array that holds either. A batch has only the paths
	// that rules read, so the value must be taken from the record, at [Output.Field].
	NestedType = ArrayType + 2
)

// String returns the manual's word for the type.
func (t Type) String() string {
	if t >= NullType {
		return [...]string{"null", "nested"}[t-NullType]
	}
	return function.Type(t).String()
}

// Output describes an entry of the rule file's outputs.
type Output struct {
	Name string
	// Type is that of every row that has a value, except that a hinted field may hold an array of such.
	Type Type
	// Field is the path of the field that the value only passes on, or "".
	Field string
}

// Outputs returns the values that each decision lists, in file order.
func (r *Ruleset) Outputs() []Output { return r.outputs }

func (r *Ruleset) describeOutputs() {
	for i, o := range r.file.Outputs {
		output := Output{Name: o.Name, Type: Type(r.plan.Outputs[i].Type)}
		if f, ok := o.Value.(*syntax.Field); ok {
			output.Field = f.Path
		}
		r.outputs = append(r.outputs, output)
		r.outputKeys = append(r.outputKeys, append(jsontext.AppendString(nil, o.Name), ':'))
	}
}

// Scalar is one output of one row. Type says which member is set.
type Scalar struct {
	Type Type
	Bool bool
	// Float is the nearest float64 to a number. IsInt says that Int holds it exactly.
	Float float64
	Int   int64
	IsInt bool
	// Time is in UTC. One that was passed on with no zone is read as if it were UTC.
	Time time.Time
	// Text is a text, or the JSON of an array. It is valid as long as the result.
	Text []byte
}

func (r *Result) cell(output, row int) (cell plan.Cell, text []byte) {
	cell = r.outcome.Cells[output*r.Len():][:r.Len()][row]
	if cell.Kind == plan.Text || cell.Kind == plan.Array {
		text = r.outcome.Text[cell.Bits:][:cell.Size:cell.Size]
	}
	return cell, text
}

// Output returns one of [Ruleset.Outputs] in a row that is not rejected.
//
// A value that a failed call or a late window left unknown is null. The row's [FailedRules]
// or [LateRules] then list it, as values.NAME.
func (r *Result) Output(output, row int) Scalar {
	switch cell, text := r.cell(output, row); cell.Kind {
	case plan.Bool:
		return Scalar{Type: BooleanType, Bool: cell.Bits != 0}
	case plan.Int:
		return Scalar{Type: NumberType, Float: float64(int64(cell.Bits)), Int: int64(cell.Bits), IsInt: true}
	case plan.Uint:
		return Scalar{Type: NumberType, Float: float64(cell.Bits)}
	case plan.Float, plan.Single:
		s := Scalar{Type: NumberType, Float: math.Float64frombits(cell.Bits)}
		if s.Float >= math.MinInt64 && s.Float < 1<<63 && s.Float == math.Trunc(s.Float) {
			s.Int, s.IsInt = int64(s.Float), true
		}
		return s
	case plan.Text:
		return Scalar{Type: TextType, Text: text}
	case plan.Instant, plan.WallClock, plan.Date:
		return Scalar{Type: TimeType, Time: time.UnixMilli(int64(cell.Bits)).UTC()}
	case plan.Array:
		return Scalar{Type: ArrayType, Text: text}
	case plan.Nested:
		return Scalar{Type: NestedType}
	}
	return Scalar{Type: NullType}
}

// AppendOutputJSON appends [Result.Output] as JSON. Integers are exact, and a time is in
// RFC 3339. An unknown value, an infinity and a value of [NestedType] are null.
func (r *Result) AppendOutputJSON(dst []byte, output, row int) []byte {
	cell, text := r.cell(output, row)
	return cell.AppendJSON(dst, text)
}

// AppendOutputsJSON appends all of a row's outputs as a JSON object.
func (r *Result) AppendOutputsJSON(dst []byte, row int) []byte {
	dst = append(dst, '{')
	for output, key := range r.rules.outputKeys {
		if output > 0 {
			dst = append(dst, ',')
		}
		dst = r.AppendOutputJSON(append(dst, key...), output, row)
	}
	return append(dst, '}')
}
