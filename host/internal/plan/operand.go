package plan

import (
	"fmt"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// An operand is planned in one of two shapes, and each can be had from the other.
//
//   - A value is what is computed: lanes, filled on the rows that are asked for.
//   - A field is a column that tests read through views. It is decoded from the batch, or
//     else it is a value's; see computed.go.
//
// So whatever reads a view serves every kind of operand, and a new kind is one case of
// compiler.computed.

// computed plans anything but a field. An operand whose type is left to its use may take as for it.
func (c *compiler) computed(e syntax.Expr, as function.Type) *value {
	switch e := e.(type) {
	case *syntax.Literal:
		return c.constantOf(e, e.Type())
	case *syntax.Time:
		return c.valueOf(c.read(e.Value, bind.Time))
	case *syntax.Apply:
		return c.apply(e)
	case *syntax.Choice:
		return c.once(e, as, func() *value { return c.choice(e, as) })
	case *syntax.Truth:
		return c.once(e, as, func() *value { return c.truthValue(e.Cond) })
	case *syntax.Named:
		return c.once(e.Value, as, func() *value { return c.named(e.Value, as) })
	case *syntax.Cell:
		return c.tableCell(e, as)
	case *syntax.Vector:
		return c.vector(e)
	case *syntax.Window:
		return c.window(e)
	case *syntax.Model:
		return c.score(e)
	case *syntax.Call:
		return c.call(e, [function.Array + 1]abi.Type{function.Boolean: abi.Bool, function.Number: abi.Float64}[as])
	}
	panic(fmt.Sprintf("plan: no value for %T", e))
}

// plannedKey identifies one planning of a part of the tree.
type plannedKey struct {
	part    any
	as      function.Type
	scope   *scope
	standIn standIn
}

// once plans a part that holds conditions once for each rule. A condition is planned several
// times over, so the work would otherwise multiply at each level of nesting.
func (c *compiler) once(part any, as function.Type, plan func() *value) *value {
	key := plannedKey{part, as, c.scope(), c.standIn}
	if c.planned[key] == nil {
		c.planned[key] = plan()
	}
	return c.noteFallible(c.planned[key])
}

// named plans a value among the records, where it is defined, and repeats it for the current scope.
func (c *compiler) named(v *syntax.Value, as function.Type) *value {
	path, quantified, standIn := c.path, c.quantified, c.standIn
	c.path, c.quantified, c.standIn = path[:1:1], nil, noStandIn
	own := c.computed(v.Expr, as)
	c.path, c.quantified, c.standIn = path, quantified, standIn
	if len(path) == 1 {
		return own
	}
	return c.spread(own)
}

// spread gives each element of the current scope the value of its record.
func (c *compiler) spread(own *value) *value {
	s := c.scope()
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		n, records := m.len(s), m.ancestors(s, own.scope)
		wanted := m.stack.None(m.len(own.scope))
		for row := range need.Rows() {
			wanted.Set(int(records[row]))
		}
		state, failed := m.value(own, wanted), m.temp(nil, need)
		for row := range need.Rows() {
			if state.failed.Has(int(records[row])) {
				failed.Set(row)
			}
		}
		out.parts = append(out.parts[:0], bind.Part{Rows: need, From: &state.Lanes, Index: records})
		m.gather(out, failed, n)
	}
	v := own.like(compute)
	v.cost, v.lazy, v.untyped = costText, true, own.untyped
	v.blameFor = func(m *Machine, row int, visit func(int, string)) { own.blame(m, m.record(s, row), visit) }
	return c.built(test{"spread", own, s}, v)
}

// typeOf returns the type of an operand, as far as hints and manifests tell it.
func (c *compiler) typeOf(e syntax.Expr) function.Type {
	switch e := syntax.Definition(e).(type) {
	case *syntax.Field:
		return c.hint(e).Type()
	case *syntax.Call:
		return c.resultOf(e)
	default:
		return e.Type()
	}
}

// kinds has the way to read a value of each type.
var kinds = [...]bind.Kind{function.Any: bind.Held, function.Boolean: bind.Bool, function.Number: bind.Number, function.Text: bind.Text, function.Time: bind.Time}

// typeFor returns the one type that a reading takes, or Any.
func typeFor(r bind.Reading) function.Type {
	switch r.As {
	case bind.Number, bind.Single, bind.Integer:
		if !r.Times {
			return function.Number
		}
	case bind.Time:
		return function.Time
	case bind.Text, bind.UTF8, bind.Bytes:
		return function.Text
	case bind.Bool:
		return function.Boolean
	}
	return function.Any
}

// viewOf returns any operand as a column that is read in one way.
func (c *compiler) viewOf(e syntax.Expr, r bind.Reading) *view {
	as := typeFor(r)
	if r.Try || isCall(e) {
		as = function.Any
	}
	return c.view(c.column(e, as), r)
}

func isCall(e syntax.Expr) bool {
	_, ok := syntax.Definition(e).(*syntax.Call)
	return ok
}

func (c *compiler) read(e syntax.Expr, as bind.Kind) *view { return c.viewOf(e, bind.Reading{As: as}) }

// column returns the column of any operand.
func (c *compiler) column(e syntax.Expr, as function.Type) *field {
	if f, ok := e.(*syntax.Field); ok {
		return c.field(*f)
	}
	return c.fieldOfValue(c.computed(e, as), e)
}

// expr returns any operand as numbers. A time is its epoch milliseconds.
func (c *compiler) expr(e syntax.Expr) *value {
	switch e := e.(type) {
	case *syntax.Literal:
		return c.constantOf(e, function.Number)
	case *syntax.Field:
		return c.numbers(c.read(e, c.numberKind(e)))
	case *syntax.Time:
		return c.numbers(c.read(e.Value, bind.Time))
	}
	v := c.computed(e, function.Number)
	if v.typ == function.Number {
		return v
	}
	return c.numbers(c.view(c.fieldOfValue(v, e), bind.Reading{As: bind.Number}))
}

// held returns any operand with its own type or, if it has none, as the record held it.
func (c *compiler) held(e syntax.Expr) *value { return c.typed(e, function.Any) }

// typed returns any operand as values of one type. Any stands for its own.
func (c *compiler) typed(e syntax.Expr, as function.Type) *value {
	if as == function.Any {
		as = c.typeOf(e)
	}
	if as == function.Number {
		return c.expr(e)
	}
	switch e := e.(type) {
	case *syntax.Literal:
		return c.constantOf(e, as)
	case *syntax.Field:
		// A tracer shows what the rules read, and must add no mismatch to it.
		return c.valueOf(c.viewOf(e, bind.Reading{As: kinds[as], Try: c.probing && as == function.Any}))
	}
	if isCall(e) && as != function.Boolean {
		return c.converted(c.computed(e, function.Any), e, as)
	}
	return c.converted(c.computed(e, as), e, as)
}

// converted returns v, which is the value of e, as values of a type.
func (c *compiler) converted(v *value, e syntax.Expr, as function.Type) *value {
	if v.typ == as || as == function.Any {
		return v
	}
	return c.valueOf(c.view(c.fieldOfValue(v, e), bind.Reading{As: kinds[as]}))
}

// numbers returns the numbers of a view, among which times are their epoch milliseconds.
func (c *compiler) numbers(v *view) *value {
	return c.viewValue("numbers", v, function.Number, func(out *valueState, from *bind.View) { out.Numbers = from.Numbers })
}

// valueOf returns what a view has read as a value of that type.
func (c *compiler) valueOf(v *view) *value {
	typ := typeFor(v.reading)
	if typ == function.Time {
		return c.viewValue("times", v, typ, func(out *valueState, from *bind.View) {
			out.Times, out.Dates = from.Ints, from.Dates
		})
	}
	return c.viewValue("lanes", v, typ, func(out *valueState, from *bind.View) { out.Lanes = from.Lanes })
}

func (c *compiler) viewValue(name string, v *view, typ function.Type, take func(*valueState, *bind.View)) *value {
	if known, ok := c.shared[test{name, v, nil}]; ok {
		return c.noteFallible(known.(*value))
	}
	result := value{infallible: true, dateZone: v.reading.Time.Zone}
	if source := v.field.value; source != nil {
		result = source.like(nil)
	} else if typ == function.Text || typ == function.Any {
		result.size = textSize{v: 1}
	}
	result.typ = typ
	result.compute = func(m *Machine, need bitmap.Bits, out *valueState) {
		take(out, &m.view(v, need).View)
		out.failed = m.failures(v.field)
	}
	return c.value(test{name, v, nil}, result)
}
