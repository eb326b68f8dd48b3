package plan

import (
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/match"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// Tests and functions take a constant as it is. It becomes a column only where it stands in for a field.

// firstRow is the set of rows of a constant. Nothing changes it.
var firstRow = bitmap.Bits{1}

func (c *compiler) literal(n number.Number) *value { return c.constantValue(function.Number, n, "") }

// constantOf returns a literal as a value of a type.
func (c *compiler) constantOf(l *syntax.Literal, as function.Type) *value {
	problem := ""
	switch {
	case as == function.Text:
		return c.constantValue(as, number.Number{}, l.Text)
	case as == function.Time && l.IsNumber:
		return c.constantValue(as, l.Number, l.Text)
	case as == function.Time:
		var millis int64
		millis, problem = syntax.TimeLiteral(l.Text, c.file.TimeHint(""))
		if problem == "" {
			return c.constantValue(as, number.Int(millis), l.Text)
		}
	case as != l.Type():
		problem = syntax.Misfit(l, l.Type(), as)
	case as == function.Boolean:
		return c.constantValue(as, number.Int(int64(bit(l.Bool))), "")
	}
	if problem != "" {
		c.problem(l.Pos, "", "%s", problem)
	}
	return c.literal(l.Number)
}

// constantValue returns a constant. That of a boolean is 0 or 1, and that of a time its milliseconds.
func (c *compiler) constantValue(typ function.Type, n number.Number, text string) *value {
	type key struct {
		*scope
		typ  function.Type
		n    number.Number
		text string
	}
	return share(c, key{c.scope(), typ, n, text}, func() *value {
		v := &value{id: next(&c.values), scope: c.scope(), typ: typ, infallible: true, constant: &n, text: text}
		v.compute = func(m *Machine, all bitmap.Bits, out *valueState) {
			if len(out.parts) == 0 {
				out.parts = append(out.parts, bind.Part{From: v.oneRow(), First: true})
			}
			out.parts[0].Rows = all
			m.gather(out, nil, m.len(v.scope))
		}
		return v
	})
}

func (v *value) isConstant() bool { return v.constant != nil }

// oneRow returns a constant as lanes of one row.
func (v *value) oneRow() *bind.Lanes {
	l, n := new(bind.Lanes), *v.constant
	bits, whole := n.Bits()
	switch i, signed := n.Int64(); {
	case v.typ == function.Text:
		l.Texts = bind.Texts{Rows: firstRow, Column: match.Column{Offsets: []int32{0, int32(len(v.text))}, Data: []byte(v.text)}}
	case v.typ == function.Boolean:
		l.Bools = bind.Bools{Rows: firstRow, True: bitmap.Bits{bits}}
	case v.typ == function.Time:
		l.Times = bind.Lane[int64]{Rows: firstRow, Values: []int64{i}}
		if _, form, ok := timestamp.Parse([]byte(v.text)); ok && form == timestamp.Date {
			l.Dates = firstRow
		}
	case !whole || number.Float(n.Float64()) == n:
		l.Floats = bind.Lane[float64]{Rows: firstRow, Values: []float64{n.Float64()}}
	case signed:
		l.Ints = bind.Lane[int64]{Rows: firstRow, Values: []int64{i}}
	default:
		l.Uints = bind.Lane[uint64]{Rows: firstRow, Values: []uint64{bits}}
	}
	return l
}
