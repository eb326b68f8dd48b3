package plan

import (
	"slices"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// A computed field is the column of a value. It is in no scope's list of fields, since nothing
// binds it: Machine.fill makes it, and its views, true of the rows that are asked for.

// noReport is the report of a computed field that can have no mismatch.
const noReport = -1

// fieldOfValue returns the column of v, which e is one way to write.
func (c *compiler) fieldOfValue(v *value, e syntax.Expr) *field {
	return share(c, test{"column", v, nil}, func() *field {
		return &field{id: next(&c.fields), scope: v.scope, from: v.scope, value: v, written: e, report: noReport}
	})
}

// report lets a computed field have mismatches, under the words that it is written in.
func (c *compiler) report(f *field) {
	if f.report == noReport {
		f.report = c.reportOf(human.Clip(syntax.Words(f.written), 200))
		c.computedReports = append(c.computedReports, f.report)
	}
}

// watch makes sure that the mismatches of a view of a computed field are found, if it can have any.
func (c *compiler) watch(v *view) {
	f, r, own := v.field, v.reading, v.field.value.typ
	switch wanted := typeFor(r); {
	case c.probing, r.As == bind.Key, r.As == bind.Held, r.Try && wanted != function.Time:
	case r.Doubt == bind.NoDoubt && wanted == own && own != function.Any && r.As != bind.Integer && r.As != bind.UTF8:
	case r.Doubt == bind.NoDoubt && wanted == function.Text && (f.value.untyped || own == function.Number || own == function.Boolean):
	case own == function.Time && r.As == bind.Number:
	default:
		share(c, test{"watch", f, nil}, func() bool {
			c.check(func(m *Machine) { m.reportField(f) }, f)
			return true
		})
	}
}

// check adds a search for mismatches among some fields of one scope. It runs on every row, so
// that what is reported does not depend on the order of evaluation.
func (c *compiler) check(find func(*Machine), fields ...*field) {
	s, checks := fields[0].scope, &fields[0].scope.checks
	for _, f := range fields {
		c.report(f)
		if f.value != nil && !f.value.infallible {
			checks = &s.lastChecks
		}
	}
	*checks = append(*checks, func(m *Machine) {
		defer m.stack.Rewind(m.stack.Mark())
		for _, f := range fields {
			m.fill(f, m.table(s).All)
		}
		find(m)
	})
}

// runLastChecks runs those that may need the answers of windows.
func (m *Machine) runLastChecks() {
	for _, s := range m.plan.scopes {
		for i := 0; i < len(s.lastChecks) && m.table(s) != nil; i++ {
			s.lastChecks[i](m)
		}
	}
}

// fill makes the column and the views of a field true of at least the rows of need.
func (m *Machine) fill(f *field, need bitmap.Bits) {
	if f.value == nil {
		return
	}
	s, n := m.value(f.value, need), m.len(f.scope)
	if s.viewed {
		return
	}
	s.viewed = true
	column := &m.columns[f.id]
	*column = bind.Column{Len: n, Present: m.arena.Copy(s.rows, n), Lanes: s.Lanes}
	for _, v := range f.views {
		m.read(v, column)
	}
}

func (f *field) isUntyped() bool { return f.value != nil && f.value.untyped }

// converts reports whether a field's values are converted whatever the mismatch mode. One
// with a type has been checked at load.
func (f *field) converts() bool {
	return f.isUntyped() || f.value != nil && f.value.typ != function.Any
}

// read makes a view that of a column.
func (m *Machine) read(v *view, column *bind.Column) {
	state := &m.views[v.id]
	state.keys, state.addresses = nil, addresses{}
	m.binder.Coerce = m.plan.inputs.Coerce || v.reading.Try || v.field.converts()
	m.binder.Read(&state.View, column, v.reading)
	m.binder.Coerce = m.plan.inputs.Coerce
}

// view returns v, which is true of at least the rows of need.
func (m *Machine) view(v *view, need bitmap.Bits) *viewState {
	m.fill(v.field, need)
	return &m.views[v.id]
}

// wholeView returns v, which is true of every row.
func (m *Machine) wholeView(v *view) *viewState { return m.view(v, m.table(v.field.scope).All) }

// failures returns the rows of a filled field that a failed call or a late window has left open.
func (m *Machine) failures(f *field) bitmap.Bits {
	if f.value == nil {
		return nil
	}
	return m.values[f.value.id].failed
}

// onComputed is a test of fields of which some are computed.
type onComputed struct {
	test   operation
	fields []*field
	// dense says that the test finds all its rows at once, as that of a node that is not lazy does.
	dense bool
}

// testNode returns the node of an operation that reads the columns or views of some fields.
func (c *compiler) testNode(cost int, lazy bool, op operation, fields ...*field) *node {
	if !slices.ContainsFunc(fields, func(f *field) bool { return f.value != nil }) {
		return c.node(cost, lazy, op)
	}
	wrapped := &onComputed{op, slices.Clone(fields), !lazy}
	for _, f := range fields {
		if f.value != nil {
			cost, lazy = cost+f.value.cost, lazy || f.value.lazy
		}
	}
	return c.node(cost, lazy, wrapped)
}

func (op *onComputed) run(m *Machine, need bitmap.Bits, out *truth) {
	all := m.table(op.fields[0].scope).All
	if out.yes == nil {
		out.yes = m.arena.None(64 * len(need))
	}
	failed, possible := m.temp(nil, need), m.temp(need, need)
	for _, f := range op.fields {
		m.fill(f, need)
		failed.Add(m.failures(f))
		possible.Keep(m.temp(m.columns[f.id].Present, need).Add(m.failures(f)))
	}
	if yes := out.yes; op.dense {
		op.test.run(m, all, out)
		out.yes, out.occupied = yes.Add(m.temp(out.yes, need).Keep(need).Remove(failed)), nil
	} else {
		op.test.run(m, need, out)
	}
	m.doubt(out, failed.Keep(possible))
}

func (op *onComputed) blame(m *Machine, row int, visit func(int, string)) {
	for _, f := range op.fields {
		if f.value != nil {
			f.value.blame(m, row, visit)
		}
	}
}
