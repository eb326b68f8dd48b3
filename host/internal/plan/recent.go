package plan

import (
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

func (c *compiler) withinLast(cond *syntax.WithinLast, negated bool) *node {
	at, o, span := c.numbers(c.read(cond.Value, bind.Time)), order(syntax.GreaterEqual, negated), number.Int(cond.Millis)
	if !c.inputs.EventNow {
		op := recent{at, o, span}
		return share(c, op, func() *node { return c.node(at.cost+costKernel, at.lazy, op) })
	}
	if c.file.TimeField == "" {
		c.problem(cond.Pos, "", "within_last cannot take the event's time as now: name its field with a top-level time: {field: ...}")
		return c.constant(false)
	}
	now := c.numbers(c.read(&syntax.Field{Path: c.file.TimeField}, bind.Time))
	minus := &syntax.Apply{Function: function.Find(function.Operator, "-"), Result: function.Number}
	return c.compare(at, o, c.applyTo(minus, now, c.literal(span)))
}

// recent orders a time against the machine's now, less a span.
type recent struct {
	*value
	order kernel.Order
	span  number.Number
}

func (op recent) run(m *Machine, need bitmap.Bits, out *truth) {
	since, _ := number.Calculate('-', number.Int(m.now), op.span)
	test := threshold{value: op.value, order: op.order, limit: since}
	test.run(m, need, out)
}
