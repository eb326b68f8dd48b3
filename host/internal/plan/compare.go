package plan

import (
	"fmt"
	"math"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

var (
	orders    = [...]kernel.Order{syntax.Less: kernel.Less, syntax.LessEqual: kernel.LessEqual, syntax.Greater: kernel.Greater, syntax.GreaterEqual: kernel.GreaterEqual, syntax.Equal: kernel.Equal}
	opposites = [...]kernel.Order{kernel.GreaterEqual, kernel.Greater, kernel.LessEqual, kernel.Less, kernel.NotEqual, kernel.Equal}
	mirrors   = [...]kernel.Order{kernel.Greater, kernel.GreaterEqual, kernel.Less, kernel.LessEqual, kernel.Equal, kernel.NotEqual}
	// accepts says whether an order holds when the left side is below, at and above the right.
	accepts = [...][3]bool{{true, false, false}, {true, true, false}, {false, false, true}, {false, true, true}, {false, true, false}, {true, false, true}}
)

func order(o syntax.Order, negated bool) kernel.Order {
	if negated {
		return opposites[orders[o]]
	}
	return orders[o]
}

func holds(o kernel.Order, a, b number.Number, single bool) bool {
	if single {
		a, b = a.Single(), b.Single()
	}
	return accepts[o][number.Compare(a, b)+1]
}

// ordered compares two numbers. Two fields with no hints may also be two times, whatever their spelling.
func (c *compiler) ordered(cond *syntax.Compare, negated bool) *node {
	leftBare, rightBare := c.typeOf(cond.Left) == function.Any, c.typeOf(cond.Right) == function.Any
	if literal, ok := cond.Right.(*syntax.Literal); ok && leftBare && isAmbiguous(literal.Number) {
		c.checkLiteralBesideTime(c.column(cond.Left, function.Any), literal.Number)
	} else if literal, ok := cond.Left.(*syntax.Literal); ok && rightBare && isAmbiguous(literal.Number) {
		c.checkLiteralBesideTime(c.column(cond.Right, function.Any), literal.Number)
	}
	if !leftBare || !rightBare {
		return c.compare(c.expr(cond.Left), order(cond.Order, negated), c.expr(cond.Right))
	}
	reading := bind.Reading{As: bind.Number, Times: true}
	left, right := c.viewOf(cond.Left, reading), c.viewOf(cond.Right, reading)
	c.checkBesideTime(left, right)
	c.checkBesideTime(right, left)
	return c.compare(c.numbers(left), order(cond.Order, negated), c.numbers(right))
}

// isAmbiguous reports whether a number, read as a time, has no clear unit.
func isAmbiguous(n number.Number) bool {
	_, err := new(timestamp.Hint).Epoch(n)
	return timestamp.IsAmbiguous(err)
}

// checkLiteralBesideTime rejects the records where f holds a typed time, if the literal is a number of no clear unit.
func (c *compiler) checkLiteralBesideTime(f *field, literal number.Number) {
	_, err := new(timestamp.Hint).Epoch(literal)
	if !timestamp.IsAmbiguous(err) {
		return
	}
	share(c, test{"literal beside time", f, nil}, func() bool {
		cause := fmt.Errorf("is a time, and is compared with %v, which %w", literal, err)
		c.check(func(m *Machine) {
			for row := range m.columns[f.id].Times.Rows.Rows() {
				m.ambiguous(f, row, cause)
			}
		}, f)
		return true
	})
}

// checkBesideTime rejects the records where v holds a number of no clear unit, and other a time.
func (c *compiler) checkBesideTime(v, other *view) {
	share(c, test{"beside time", v, other}, func() bool {
		c.check(func(m *Machine) {
			state := &m.views[v.id]
			for row := range m.views[other.id].Timed.Rows() {
				if !state.Known.Has(row) || state.Timed.Has(row) {
					continue
				}
				if _, err := new(timestamp.Hint).Epoch(state.At(row)); timestamp.IsAmbiguous(err) {
					m.ambiguous(v.field, row, err)
				}
			}
		}, v.field, other.field)
		return true
	})
}

func (c *compiler) compare(left *value, o kernel.Order, right *value) *node {
	if left.constant != nil {
		left, o, right = right, mirrors[o], left
	}
	return share(c, comparison{left, right, o}, func() *node {
		cost, lazy := left.cost+right.cost+costKernel, left.lazy || right.lazy
		if right.constant == nil {
			return c.node(cost, lazy, comparison{left, right, o})
		}
		n := c.node(cost, lazy, &threshold{value: left, order: o, limit: *right.constant})
		c.leaves = append(c.leaves, n)
		return n
	})
}

// comparison orders two values.
type comparison struct {
	left, right *value
	order       kernel.Order
}

func (op comparison) run(m *Machine, need bitmap.Bits, out *truth) {
	n := m.len(op.left.scope)
	if out.yes == nil {
		out.yes = m.arena.None(n)
	}
	rows, failed := m.operandRows([]*value{op.left, op.right}, need, false)
	l, r := &m.values[op.left.id], &m.values[op.right.id]
	x, roundedX := m.wide(l, n)
	y, roundedY := m.wide(r, n)
	single := m.temp(l.Singles.Rows, need).Add(r.Singles.Rows)
	slow, yes := m.temp(single, need).Add(roundedX).Add(roundedY).Keep(rows), m.stack.Bits(n)
	m.kernels.CompareFloats(yes, x, y, op.order)
	out.yes.Add(yes.Keep(rows).Remove(slow))
	for row := range slow.Rows() {
		if holds(op.order, l.At(row), r.At(row), single.Has(row)) {
			out.yes.Set(row)
		}
	}
	m.doubt(out, m.temp(failed, need))
}

func (op comparison) blame(m *Machine, row int, visit func(int, string)) {
	op.left.blame(m, row, visit)
	op.right.blame(m, row, visit)
}

// threshold orders a value against a constant.
type threshold struct {
	*value
	order kernel.Order
	limit number.Number
	// ladder, if set, serves this and the value's other thresholds; rung is the
	// place of limit in it.
	ladder *ladder
	rung   int
}

func (op *threshold) run(m *Machine, need bitmap.Bits, out *truth) {
	n := m.len(op.scope)
	if op.ladder != nil && op.ladder.answer(m, op.rung, op.order, out) {
		return
	}
	if out.yes == nil {
		out.yes = m.arena.None(n)
	}
	if op.points != nil {
		near := m.nearer(op.points, op.limit.Float64(), need)
		need = m.temp(need, need).Remove(near)
		if accepts[op.order][0] {
			out.yes.Add(near)
		}
	}
	s := m.value(op.value, need)
	m.against(out.yes, &s.Numbers, op.order, op.limit)
	if s.failed != nil {
		m.doubt(out, m.temp(s.failed, need).Keep(need))
	}
}

// against adds to yes the rows whose number stands in order o to limit.
func (m *Machine) against(yes bitmap.Bits, v *bind.Numbers, o kernel.Order, limit number.Number) {
	found := m.stack.Bits(64 * len(yes))
	add := func(rows bitmap.Bits, o kernel.Order, side int, compare func(kernel.Order)) {
		if rows == nil {
			return
		}
		// The lane cannot hold the limit, but only a neighbour on this side of it,
		// and nothing in the lane lies between the two.
		if below, above := accepts[o][0], accepts[o][2]; side != 0 {
			switch {
			case below && above:
				yes.Add(rows)
				return
			case below:
				o = [...]kernel.Order{kernel.LessEqual, 2: kernel.Less}[side+1]
			case above:
				o = [...]kernel.Order{kernel.Greater, 2: kernel.GreaterEqual}[side+1]
			default:
				return
			}
		}
		compare(o)
		m.kernels.And(found, found, rows)
		m.kernels.Or(yes, yes, found)
	}
	if v.Ints.Rows != nil {
		near := nearestInt(limit)
		add(v.Ints.Rows, o, number.Compare(number.Int(near), limit), func(o kernel.Order) { m.kernels.CompareInt(found, v.Ints.Values, o, near) })
	}
	if near := limit.Float64(); v.Floats.Rows != nil {
		add(v.Floats.Rows, o, number.Compare(number.Float(near), limit), func(o kernel.Order) { m.kernels.CompareFloat(found, v.Floats.Values, o, near) })
	}
	add(v.Singles.Rows, o, 0, func(o kernel.Order) { m.kernels.CompareFloat(found, v.Singles.Values, o, limit.Single().Float64()) })
	for row := range v.Uints.Rows.Rows() {
		if holds(o, number.Uint(v.Uints.Values[row]), limit, false) {
			yes.Set(row)
		}
	}
}

// nearestInt returns n, or an int64 next to it.
func nearestInt(n number.Number) int64 {
	if i, ok := n.Int64(); ok {
		return i
	}
	switch f := n.Float64(); {
	case f >= math.MaxInt64:
		return math.MaxInt64
	case f <= math.MinInt64:
		return math.MinInt64
	default:
		return int64(f)
	}
}
