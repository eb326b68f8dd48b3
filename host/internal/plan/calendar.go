package plan

import (
	"cmp"
	"time"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

func (c *compiler) withinLast(cond *syntax.WithinLast, negated bool) *node {
	at, o, span := c.numbers(c.read(cond.Field, bind.Time)), order(syntax.GreaterEqual, negated), number.Int(cond.Millis)
	if !c.inputs.EventNow {
		s := c.scope()
		return c.dense(test{"recent", at, [2]any{o, span}}, func(m *Machine) bitmap.Bits {
			yes := m.arena.None(m.len(s))
			since, _ := number.Calculate('-', number.Int(m.now), span)
			m.against(yes, &m.value(at, nil).Numbers, o, since)
			return yes
		})
	}
	if c.file.TimeField == "" {
		c.problem(cond.Pos, "", "within_last cannot take the event's time as now: name its field with a top-level time: {field: ...}")
		return c.constant(false)
	}
	now := c.numbers(c.read(syntax.Field{Path: c.file.TimeField}, bind.Time))
	return c.compare(at, o, c.arithmetic('-', now, c.literal(span)))
}

func (c *compiler) calendar(name string, v *view, operand any, holds func(day, clock int64) bool) *node {
	// A date keeps its own day, in the zone that its midnight was placed in.
	dateZone := cmp.Or(v.reading.Time.Zone, time.UTC)
	return c.sparse(name, v, operand, costText, func() sparse {
		return func(m *Machine, yes, need bitmap.Bits) {
			local, ofDates := timestamp.Zone{Location: m.plan.zone}, timestamp.Zone{Location: dateZone}
			times, dates := m.views[v.id].Numbers.Ints.Values, m.views[v.id].Dates
			for row := range need.Rows() {
				var day, clock int64
				if dates.Has(row) {
					day, _ = ofDates.Split(times[row])
				} else {
					day, clock = local.Split(times[row])
				}
				if holds(day, clock) {
					yes.Set(row)
				}
			}
		}
	})
}

func (c *compiler) weekday(v *view, days uint8) *node {
	const thursday = 4 // the day of the epoch
	return c.calendar("weekday", v, days, func(day, _ int64) bool { return days>>((day%7+7+thursday)%7)&1 != 0 })
}

func (c *compiler) timeOfDay(v *view, from, to int64) *node {
	return c.calendar("clock", v, [2]int64{from, to}, func(_, clock int64) bool {
		if from > to {
			return clock >= from || clock <= to
		}
		return clock >= from && clock <= to
	})
}
