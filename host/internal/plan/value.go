package plan

import (
	"cmp"
	"time"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// value is an operand that is computed for the rows of a scope.
type value struct {
	id    int
	scope *scope
	// typ says which lanes the value fills. With untyped, its text is converted in every mismatch mode.
	typ     function.Type
	untyped bool
	cost    int
	// lazy values are computed only for the rows that are asked for. One that is not infallible must be.
	lazy bool
	// infallible says that no call, model, window or function with a limit has a part in the value.
	infallible bool
	// compute adds at least the rows of need to out.
	compute func(m *Machine, need bitmap.Bits, out *valueState)
	// operands lead to the calls that the value depends on, unless blameFor is set.
	operands []*value
	blameFor func(m *Machine, row int, visit func(int, string))
	// origin, if set, tells an explanation where a row's value was found.
	origin func(m *Machine, row int) string
	// size bounds the value's text; see value.textSize. dateZone is where its dates were placed, or nil for UTC.
	size     textSize
	dateZone *time.Location
	nesting  nesting
	// The planner treats these kinds of value specially. A constant of text has text too.
	constant *number.Number
	text     string
	call     *call
	scoring  *scoring
	points   *[4]*value
}

// valueState is a value in the current block.
type valueState struct {
	block uint64
	bind.Lanes
	// rows have a value. failed have none, but would have if no call had failed and no window were late.
	rows, failed bitmap.Bits
	// done are the rows that a lazy value was computed for, in as many steps as fills.
	done  bitmap.Bits
	fills int
	// viewed says that the value's column has all of it.
	viewed bool
	// reasons, by row, belong to a call, a scoring or a function with a limit.
	reasons map[int]string
	// parts is scratch of Machine.gather.
	parts []bind.Part
	// floats and inexact belong to Machine.wide.
	floats  []float64
	inexact bitmap.Bits
}

// value shares v, which takes on the cost and the nature of its operands.
func (c *compiler) value(key test, v value) *value {
	return c.noteFallible(share(c, key, func() *value {
		v.id, v.scope = next(&c.values), c.scope()
		for _, operand := range v.operands {
			v.cost, v.lazy = v.cost+operand.cost, v.lazy || operand.lazy
			v.infallible, v.dateZone = v.infallible && operand.infallible, cmp.Or(v.dateZone, operand.dateZone)
		}
		return &v
	}))
}

// noteFallible counts a use of v, by which the planner learns whether a condition can fail.
func (c *compiler) noteFallible(v *value) *value {
	c.fallibles += bit(!v.infallible)
	return v
}

// like returns a value that compute makes of v, with the same type and size.
func (v *value) like(compute func(*Machine, bitmap.Bits, *valueState)) value {
	return value{typ: v.typ, infallible: true, operands: []*value{v}, size: v.textSize(), compute: compute}
}

// mostFills is in how many steps a lazy value may be computed before the next takes all the
// rows that are left. Each step may copy those before it. Calls are too dear for that.
const mostFills = 4

// value returns v, computed at least on need.
func (m *Machine) value(v *value, need bitmap.Bits) *valueState {
	s, table := &m.values[v.id], m.table(v.scope)
	if s.block != m.block {
		clear(s.reasons)
		*s = valueState{block: m.block, reasons: s.reasons, parts: s.parts}
	} else if !v.lazy {
		return s
	}
	defer m.stack.Rewind(m.stack.Mark())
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
		s.fills++
		if s.fills > mostFills && (v.infallible || v.cost < costPlugin) {
			m.kernels.AndNot(todo, table.All, s.done)
		}
		s.done.Add(todo)
		v.compute(m, todo, s)
	}
	s.floats, s.viewed, s.rows = nil, false, m.binder.Filled(&s.Lanes, table.Len)
	return s
}

// fail adds rows, which may be nil, to those that a failure has left without a value.
func (m *Machine) fail(out *valueState, rows bitmap.Bits, n int) {
	if rows.Any() {
		out.failed = m.arena.Copy(out.failed, n).Add(rows)
	}
}

func (s *valueState) setReason(row int, reason string) {
	if s.reasons == nil {
		s.reasons = map[int]string{}
	}
	s.reasons[row] = reason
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

func (v *value) blame(m *Machine, row int, visit func(int, string)) {
	s := &m.values[v.id]
	if s.block != m.block || !s.failed.Has(row) {
		return
	}
	m.spend(costRow)
	if v.blameFor != nil {
		v.blameFor(m, row, visit)
		return
	}
	switch reason, ok := s.reasons[row]; {
	case !ok:
	case v.call != nil:
		visit(v.call.plugin, reason)
	case v.scoring != nil:
		visit(len(m.plan.Plugins)+v.scoring.model, reason)
	default:
		visit(m.plan.limitCulprit(), reason)
	}
	for _, operand := range v.operands {
		operand.blame(m, row, visit)
	}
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
