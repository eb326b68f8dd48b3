package plan

import (
	"cmp"
	"fmt"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// branch is a syntax.Branch. constant is set if its value is one.
type branch struct {
	when     *node
	value    *value
	constant *bind.Lanes
}

// choice gives each row the value of the first branch that applies, and computes no other for it.
type choice struct {
	scope    *scope
	branches []branch
}

// choice plans e. If that has no type, its branches are read as the use needs, so that a
// field among them is decoded and checked just as it would be on its own.
func (c *compiler) choice(e *syntax.Choice, as function.Type) *value {
	op, fallibles := &choice{scope: c.scope()}, c.fallibles
	v := value{typ: cmp.Or(e.Result, as), cost: costText, lazy: true, size: textSize{}, compute: op.run, blameFor: op.blame}
	var ids []int
	for _, b := range e.Branches {
		var own branch
		whenID, valueID := -1, -1
		if b.When != nil {
			own.when = c.cond(b.When, false)
			own.when.uses++
			v.cost, whenID = v.cost+own.when.cost, own.when.id
		}
		if b.Value != nil {
			own.value = c.typed(b.Value, v.typ)
			v.operands, valueID = append(v.operands, own.value), own.value.id
			v.untyped = v.untyped || own.value.untyped
			for source, bytes := range own.value.textSize() {
				v.size[source] = max(v.size[source], bytes)
			}
			if own.value.isConstant() {
				own.constant = own.value.oneRow()
			}
		}
		op.branches, ids = append(op.branches, own), append(ids, whenID, valueID)
	}
	v.infallible = c.fallibles == fallibles
	return c.built(test{"choice", op.scope, fmt.Sprint(v.typ, ids)}, v)
}

func (op *choice) run(m *Machine, need bitmap.Bits, out *valueState) {
	open, failed := m.temp(need, need), m.temp(nil, need)
	out.parts = out.parts[:0]
	for _, b := range op.branches {
		if !open.Any() {
			break
		}
		rows := m.temp(open, need)
		if b.when != nil {
			t := m.truth(b.when, open)
			failed.Add(m.temp(t.maybe, need).Keep(open))
			open.Remove(rows.Keep(t.yes)).Remove(failed)
		}
		switch {
		case b.value == nil || !rows.Any():
			continue
		case b.constant != nil:
			out.parts = append(out.parts, bind.Part{Rows: rows, From: b.constant, First: true})
		default:
			s := m.value(b.value, rows)
			failed.Add(m.temp(s.failed, need).Keep(rows))
			out.parts = append(out.parts, bind.Part{Rows: rows.Keep(s.rows), From: &s.Lanes})
		}
		open.Remove(rows).Remove(failed)
	}
	m.gather(out, failed, m.len(op.scope))
}

// blame follows a row to the branch that left it open. Later ones may have failed on it for another use.
func (op *choice) blame(m *Machine, row int, visit func(int, string)) {
	for _, b := range op.branches {
		if b.when != nil && m.truths[b.when.id].maybe.Has(row) {
			b.when.blame(m, row, visit)
			return
		}
		if b.value != nil && (b.when == nil || m.truths[b.when.id].yes.Has(row)) && m.values[b.value.id].failed.Has(row) {
			b.value.blame(m, row, visit)
			return
		}
	}
}

// gather adds to a value the rows that its parts make up, and those that failed.
func (m *Machine) gather(out *valueState, failed bitmap.Bits, n int) {
	more := m.binder.Gather(out.parts, n)
	m.binder.Join(&out.Lanes, &more, n)
	m.fail(out, failed, n)
}

// truthValue returns a condition as booleans.
func (c *compiler) truthValue(cond syntax.Cond) *value {
	s, fallibles := c.scope(), c.fallibles
	yes, no := c.cond(cond, false), c.cond(cond, true)
	yes.uses++
	no.uses++
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		n := m.len(s)
		t := m.truth(yes, need)
		trues := m.arena.Copy(t.yes, n).Keep(need)
		rest := m.temp(need, need).Remove(trues)
		f := m.truth(no, rest)
		known := m.arena.Copy(f.yes, n).Keep(rest).Add(trues)
		m.binder.Join(&out.Lanes, &bind.Lanes{Bools: bind.Bools{Rows: known, True: trues}}, n)
		m.fail(out, m.temp(t.maybe, need).Add(f.maybe).Keep(need).Remove(known), n)
	}
	return c.value(test{"truth", yes, no}, value{
		typ: function.Boolean, cost: yes.cost + costKernel, lazy: true, infallible: c.fallibles == fallibles, compute: compute,
		blameFor: func(m *Machine, row int, visit func(int, string)) {
			yes.blame(m, row, visit)
			no.blame(m, row, visit)
		},
	})
}
