package plan

import (
	"bytes"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// same tests two fields for equality, as syntax.Same describes.
func (c *compiler) same(cond *syntax.Same, negated bool) *node {
	hinted := func(types ...syntax.HintType) bool {
		for _, t := range types {
			if c.hint(cond.Left) == t || c.hint(cond.Right) == t {
				return true
			}
		}
		return false
	}
	if hinted(syntax.HintNumber, syntax.HintFloat32, syntax.HintTime) {
		return c.compare(c.expr(&cond.Left), order(syntax.Equal, negated), c.expr(&cond.Right))
	}
	if hinted(syntax.HintText) {
		return c.sameText(c.read(cond.Left, bind.Text), c.read(cond.Right, bind.Text), negated)
	}
	left, right := c.field(cond.Left), c.field(cond.Right)
	c.either(left)
	c.either(right)
	pair := share(c, test{"pair", left, right}, func() *group {
		pair := c.group(2, func(m *Machine, state *groupState) { m.pairUp(left, right, state.sets[0], state.sets[1]) })
		left.scope.checks = append(left.scope.checks, func(m *Machine) { pair.state(m) })
		return pair
	})
	member := 0
	if negated {
		member = 1
	}
	return c.dense(test{"same", pair, member}, func(m *Machine) bitmap.Bits { return pair.state(m).sets[member] })
}

// either notes that f is read as whichever type it holds.
func (c *compiler) either(f *field) {
	for ; f != nil; f = f.original {
		f.untyped = true
	}
}

func (c *compiler) sameText(left, right *view, negated bool) *node {
	return c.sparse("same text", left, [2]any{right, negated}, costRow, func() sparse {
		return func(m *Machine, yes, need bitmap.Bits) {
			l, r := &m.views[left.id].Texts, &m.views[right.id].Texts
			for row := range need.Keep(r.Rows).Rows() {
				if bytes.Equal(l.At(row), r.At(row)) != negated {
					yes.Set(row)
				}
			}
		}
	})
}

// pairUp sorts the rows where both fields have a value into equal, different
// and mismatched.
func (m *Machine) pairUp(left, right *field, equal, different bitmap.Bits) {
	l, r := &m.columns[left.id], &m.columns[right.id]
	x, y := operand{l, m.binder.Rows(&l.Numbers, l.Len)}, operand{r, m.binder.Rows(&r.Numbers, r.Len)}
	for row := range m.temp(l.Present, equal).Keep(r.Present).Rows() {
		switch same, ok := sameValue(x, y, row, m.binder.Coerce); {
		case !ok:
			m.mismatch(left, row, "the type of "+m.plan.Fields[right.report], l.Found(row))
		case same:
			equal.Set(row)
		default:
			different.Set(row)
		}
	}
}

type operand struct {
	*bind.Column
	numbers bitmap.Bits
}

func (o operand) number(row int) (number.Number, bool) {
	if o.Times.Rows.Has(row) {
		return number.Int(o.Times.Values[row]), true
	}
	if o.numbers.Has(row) {
		return o.Numbers.At(row), true
	}
	return number.Number{}, false
}

func sameValue(x, y operand, row int, coerce bool) (same, ok bool) {
	if x.Texts.Rows.Has(row) {
		if y.Texts.Rows.Has(row) {
			return bytes.Equal(x.Texts.At(row), y.Texts.At(row)), true
		}
		x, y = y, x
	}
	text := y.Texts.Rows.Has(row)
	if x.Bools.Rows.Has(row) {
		other, ok := y.Bools.True.Has(row), y.Bools.Rows.Has(row)
		if text && coerce {
			other, ok = bind.ParseBool(y.Texts.At(row))
		}
		return x.Bools.True.Has(row) == other, ok
	}
	a, ok := x.number(row)
	if !ok {
		return false, false
	}
	b, ok := y.number(row)
	if text && x.Times.Rows.Has(row) {
		var millis int64
		millis, ok = syntax.ParseTime(y.Texts.At(row))
		b = number.Int(millis)
	}
	if text && !ok && coerce {
		b, ok = bind.ParseNumber(y.Texts.At(row))
	}
	return holds(kernel.Equal, a, b, x.Numbers.Singles.Rows.Has(row) || y.Numbers.Singles.Rows.Has(row)), ok
}
