package plan

import (
	"bytes"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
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
	if hinted(syntax.HintNumber, syntax.HintFloat32) {
		return c.compare(c.expr(cond.Left), order(syntax.Equal, negated), c.expr(cond.Right))
	}
	if hinted(syntax.HintText) {
		return c.sameText(c.read(cond.Left, bind.Text), c.read(cond.Right, bind.Text), negated)
	}
	left, right := c.column(cond.Left, function.Any), c.column(cond.Right, function.Any)
	for _, f := range [...]*field{left, right} {
		c.either(f)
		c.checkDecimalMarks(f)
	}
	hint := c.file.TimeHint("")
	pair := share(c, test{"pair", left, right}, func() *group {
		pair := c.group(2, func(m *Machine, state *groupState) { m.pairUp(left, right, &hint, state.sets[0], state.sets[1]) })
		c.check(func(m *Machine) { pair.state(m) }, left, right)
		return pair
	})
	member := 0
	if negated {
		member = 1
	}
	op := dense(func(m *Machine) bitmap.Bits { return pair.state(m).sets[member] })
	return share(c, test{"same", pair, member}, func() *node { return c.testNode(costKernel, false, op, left, right) })
}

// either notes that f is read as whichever type it holds.
func (c *compiler) either(f *field) {
	for ; f != nil; f = f.original {
		f.untyped = true
	}
}

func (c *compiler) sameText(left, right *view, negated bool) *node {
	return c.sparse("same text", left, [2]any{right, negated}, func() sparse {
		return func(m *Machine, yes, need bitmap.Bits) {
			l, r := &m.views[left.id].Texts, &m.views[right.id].Texts
			for row := range need.Keep(r.Rows).Rows() {
				if bytes.Equal(l.At(row), r.At(row)) != negated {
					yes.Set(row)
				}
			}
		}
	}, right.field)
}

// pairUp sorts the rows where both fields have a value into equal, different and mismatched.
func (m *Machine) pairUp(left, right *field, hint *timestamp.Hint, equal, different bitmap.Bits) {
	m.fill(left, m.table(left.scope).All)
	m.fill(right, m.table(left.scope).All)
	l, r, coerce := &m.columns[left.id], &m.columns[right.id], m.binder.Coerce || left.isUntyped() || right.isUntyped()
	for row := range m.temp(l.Present, equal).Keep(r.Present).Rows() {
		same, ok := m.sameTime(left, right, hint, row)
		if !ok {
			same, ok = sameValue(l, r, row, coerce)
		}
		switch {
		case !ok:
			m.mismatch(left, row, "the type of "+m.plan.Fields[right.report], l.Found(row))
		case same:
			equal.Set(row)
		default:
			different.Set(row)
		}
	}
}

// sameTime compares two times, or a time and a number. It reports false for any other pair.
func (m *Machine) sameTime(left, right *field, hint *timestamp.Hint, row int) (same, ok bool) {
	x, formX, timeX := m.columns[left.id].TimeAt(row, hint)
	y, formY, timeY := m.columns[right.id].TimeAt(row, hint)
	switch {
	case !timeX && !timeY:
		return false, false
	case timeX && timeY && formX == formY:
		// Whatever their zone is, it is the same.
		return x == y, true
	case !timeX:
		left, right, x, formX, timeY = right, left, y, formY, false
	}
	x, errX := hint.Place(x, formX, nil)
	var errY error
	if timeY {
		y, errY = hint.Place(y, formY, nil)
	} else if n, ok := m.columns[right.id].NumberAt(row, m.binder.Coerce); ok {
		y, errY = hint.Epoch(n)
	} else {
		return false, false
	}
	if timestamp.IsAmbiguous(errX) {
		m.ambiguous(left, row, errX)
	} else if timestamp.IsAmbiguous(errY) {
		m.ambiguous(right, row, errY)
	}
	return x == y && errY == nil, true
}

func sameValue(x, y *bind.Column, row int, coerce bool) (same, ok bool) {
	if x.Texts.Rows.Has(row) && y.Texts.Rows.Has(row) {
		return bytes.Equal(x.Texts.At(row), y.Texts.At(row)), true
	}
	if x.Bools.Rows.Has(row) || y.Bools.Rows.Has(row) {
		a, okA := x.BoolAt(row, coerce)
		b, okB := y.BoolAt(row, coerce)
		return a == b, okA && okB
	}
	a, okA := x.NumberAt(row, coerce)
	b, okB := y.NumberAt(row, coerce)
	return holds(kernel.Equal, a, b, x.Singles.Rows.Has(row) || y.Singles.Rows.Has(row)), okA && okB
}
