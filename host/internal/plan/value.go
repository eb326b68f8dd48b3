package plan

import (
	"fmt"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// value is an expression that gives a number for each row.
type value struct {
	id    int
	scope *scope
	cost  int
	// lazy values are computed only for the rows that are asked for.
	lazy bool
	// compute adds at least the rows of need to out.
	compute func(m *Machine, need bitmap.Bits, out *valueState)
	// operands lead to the calls that the value depends on.
	operands []*value
	// The planner treats these kinds of value specially.
	constant *number.Number
	call     *call
	scoring  *scoring
	points   *[4]*value
}

// valueState is a value in the current block.
type valueState struct {
	block uint64
	bind.Numbers
	// rows have a number. failed have none, but would have if no call had failed.
	rows, failed bitmap.Bits
	done         bitmap.Bits
	// bools and reasons, by row, belong to a call or a scoring.
	bools   bitmap.Bits
	reasons map[int]string
	// floats and inexact belong to Machine.wide.
	floats  []float64
	inexact bitmap.Bits
}

func (c *compiler) value(key test, v value) *value {
	return share(c, key, func() *value {
		v.id, v.scope = next(&c.values), c.scope()
		for _, operand := range v.operands {
			v.cost, v.lazy = v.cost+operand.cost, v.lazy || operand.lazy
		}
		return &v
	})
}

// value returns v, computed at least on need.
func (m *Machine) value(v *value, need bitmap.Bits) *valueState {
	s, table := &m.values[v.id], m.table(v.scope)
	if s.block != m.block {
		clear(s.reasons)
		*s = valueState{block: m.block, reasons: s.reasons}
	} else if !v.lazy {
		return s
	}
	if !v.lazy {
		v.compute(m, table.All, s)
	} else {
		if s.done == nil {
			s.done = m.arena.None(table.Len)
		}
		todo := m.stack.Bits(table.Len)
		if !m.kernels.AndNot(todo, need, s.done) {
			return s
		}
		s.done.Add(todo)
		v.compute(m, todo, s)
	}
	s.floats, s.rows = nil, m.binder.Rows(&s.Numbers, table.Len)
	return s
}

// wide returns s in float64, and the rows where that may have rounded it.
func (m *Machine) wide(s *valueState, n int) (floats []float64, inexact bitmap.Bits) {
	if s.floats == nil {
		s.floats, s.inexact = m.binder.Widen(&s.Numbers, n), s.Uints.Rows
		if s.Ints.Rows != nil {
			s.inexact = m.huge(&m.arena, s.floats, s.Ints.Rows).Add(s.Uints.Rows)
		}
	}
	return s.floats, s.inexact
}

// huge returns those of rows whose value is past the integers that are exact.
func (m *Machine) huge(a *arena.Arena, floats []float64, rows bitmap.Bits) bitmap.Bits {
	small := a.Bits(len(floats))
	m.kernels.AbsBelow(small, floats, number.MaxExact)
	m.kernels.AndNot(small, rows, small)
	return small
}

// operands computes a pair of values, and returns the rows of need where both
// have a number, and those where both would have but for a failure.
func (m *Machine) operands(left, right *value, need bitmap.Bits) (l, r *valueState, rows, failed bitmap.Bits) {
	l = m.value(left, need)
	rows = m.temp(l.rows, need).Add(l.failed).Keep(need)
	r = m.value(right, rows)
	if l.failed != nil || r.failed != nil {
		failed = m.temp(r.rows, need).Add(r.failed).Keep(rows)
	}
	rows.Keep(l.rows).Keep(r.rows)
	if failed != nil {
		failed.Remove(rows)
	}
	return l, r, rows, failed
}

func (v *value) blame(m *Machine, row int, visit func(int, string)) {
	s := &m.values[v.id]
	if s.block != m.block || !s.failed.Has(row) {
		return
	}
	if v.call != nil {
		visit(v.call.plugin, s.reasons[row])
	}
	if v.scoring != nil {
		visit(len(m.plan.Plugins)+v.scoring.model, s.reasons[row])
	}
	for _, operand := range v.operands {
		operand.blame(m, row, visit)
	}
}

func (c *compiler) expr(e syntax.Expr) *value {
	switch e := e.(type) {
	case *syntax.Field:
		return c.numbers(c.read(*e, c.numberKind(*e)))
	case *syntax.Literal:
		return c.literal(e.Number)
	case *syntax.Time:
		return c.numbers(c.read(e.Field, bind.Time))
	case *syntax.Arithmetic:
		return c.arithmetic(e.Op, c.expr(e.Left), c.expr(e.Right))
	case *syntax.Length:
		return c.length(e)
	case *syntax.Distance:
		return c.distance([4]*value{c.expr(&e.Lat), c.expr(&e.Lon), c.expr(&e.OtherLat), c.expr(&e.OtherLon)})
	case *syntax.Vector:
		return c.vector(e)
	case *syntax.Window:
		return c.window(e)
	case *syntax.Model:
		return c.score(e)
	case *syntax.Call:
		return c.call(e, abi.Float64)
	}
	panic(fmt.Sprintf("plan: no value for %T", e))
}

func (c *compiler) numbers(v *view) *value {
	return c.value(test{"numbers", v, nil}, value{compute: func(m *Machine, _ bitmap.Bits, out *valueState) {
		out.Numbers = m.views[v.id].Numbers
	}})
}

func (c *compiler) literal(n number.Number) *value {
	s := c.scope()
	return c.value(test{"literal", s, n}, value{constant: &n, compute: func(m *Machine, all bitmap.Bits, out *valueState) {
		m.repeat(out, n, all, m.len(s))
	}})
}

// repeat gives all n rows one number.
func (m *Machine) repeat(out *valueState, v number.Number, all bitmap.Bits, n int) {
	bits, whole := v.Bits()
	switch i, signed := v.Int64(); {
	case !whole || number.Float(v.Float64()) == v:
		out.Floats = bind.Lane[float64]{Rows: all, Values: arena.Repeat(&m.arena, v.Float64(), n)}
	case signed:
		out.Ints = bind.Lane[int64]{Rows: all, Values: arena.Repeat(&m.arena, i, n)}
	default:
		out.Uints = bind.Lane[uint64]{Rows: all, Values: arena.Repeat(&m.arena, bits, n)}
	}
}

func (c *compiler) arithmetic(op byte, left, right *value) *value {
	s := c.scope()
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		n := m.len(s)
		l, r, rows, failed := m.operands(left, right, need)
		x, _ := m.wide(l, n)
		y, _ := m.wide(r, n)
		floats, test := arena.Make[float64](&m.arena, n), m.stack.Bits(n)
		m.kernels.Arithmetic(floats, x, y, op)
		if op == '+' || op == '-' {
			integers := m.temp(l.Ints.Rows, need).Keep(m.temp(r.Ints.Rows, need))
			addAmounts(floats, x, y, op, m.temp(rows, need).Remove(integers))
		}
		if op == '/' {
			m.kernels.CompareFloat(test, y, kernel.Equal, 0)
			rows.Remove(test.Keep(r.rows))
			if failed != nil {
				failed.Remove(test)
			}
		}
		// Below 2^53 the kernel's answer is the exact one. NaN is not below it.
		slow := m.huge(&m.stack, floats, rows).Add(m.huge(&m.stack, x, rows)).Add(m.huge(&m.stack, y, rows))
		var exact bind.Numbers
		for row := range slow.Rows() {
			if result, ok := number.Calculate(op, l.At(row), r.At(row)); ok {
				m.binder.Put(&exact, row, result, n)
			}
		}
		m.binder.Merge(&out.Numbers, &bind.Numbers{Floats: bind.Lane[float64]{Rows: m.arena.Copy(rows, n).Remove(slow), Values: floats}})
		m.binder.Merge(&out.Numbers, &exact)
		if failed != nil {
			out.failed = m.arena.Copy(out.failed, n).Add(failed)
		}
	}
	return c.value(test{string(op), left, right}, value{cost: costKernel, operands: []*value{left, right}, compute: compute})
}

// addAmounts redoes the sums or differences in some rows as decimal arithmetic would.
func addAmounts(results, x, y []float64, op byte, rows bitmap.Bits) {
	sign := 1.0
	if op == '-' {
		sign = -1
	}
	for row := range rows.Rows() {
		results[row] = number.Add(x[row], sign*y[row])
	}
}

func (c *compiler) length(e *syntax.Length) *value {
	if e.Elements {
		f := c.read(e.Field, bind.List).field
		return c.value(test{"elements", f, nil}, value{cost: costText, compute: func(m *Machine, _ bitmap.Bits, out *valueState) {
			column := &m.columns[f.id]
			for row := range column.Lists.Rows() {
				out.Floats.Put(&m.binder, row, float64(column.Offsets[row+1]-column.Offsets[row]), column.Len)
			}
		}})
	}
	v := c.read(e.Field, bind.Text)
	return c.value(test{"characters", v, nil}, value{cost: costRow, lazy: true, compute: func(m *Machine, need bitmap.Bits, out *valueState) {
		texts, n := &m.views[v.id].Texts, m.len(v.field.scope)
		for row := range m.temp(need, need).Keep(texts.Rows).Rows() {
			out.Floats.Put(&m.binder, row, float64(utf8.RuneCount(texts.At(row))), n)
		}
	}})
}

// present is true where a value is not null.
type present struct{ *value }

func (c *compiler) hasValue(v *value) *node {
	return share(c, present{v}, func() *node { return c.node(v.cost+costKernel, true, present{v}) })
}

func (op present) run(m *Machine, need bitmap.Bits, out *truth) {
	s := m.value(op.value, need)
	out.yes.Add(m.temp(s.rows, need).Keep(need))
	m.doubt(out, m.temp(s.failed, need).Keep(need))
}
