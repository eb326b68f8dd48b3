package plan

import (
	"fmt"
	"math"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Every product in this file is converted to float64, which forbids the compiler
// to fuse it with an addition and so keeps results the same on every processor.

// nearer returns rows of need whose points are certainly less than km apart,
// since even the way along a meridian and then a parallel is shorter. That
// settles most rows without trigonometry.
func (m *Machine) nearer(points *[4]*value, km float64, need bitmap.Bits) bitmap.Bits {
	const margin, radians = 0.999, math.Pi / 180
	var d [4][]float64
	rows, _ := m.operandRows(points[:], need, false)
	for i, v := range points {
		d[i], _ = m.wide(m.value(v, rows), m.len(v.scope))
	}
	near := m.stack.Bits(len(d[0]))
	m.kernels.NearOnGrid(near, d[0], d[1], d[2], d[3], min(margin*km/function.EarthRadius/radians, 180))
	return rows.Keep(near)
}

func (c *compiler) vector(e *syntax.Vector) *value {
	if len(e.Dims) == 0 {
		return c.listVector(e)
	}
	dims, ids := make([]*value, len(e.Dims)), make([]int, len(e.Dims))
	for i := range e.Dims {
		dims[i] = c.expr(e.Dims[i])
		ids[i] = dims[i].id
	}
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		n := m.len(dims[0].scope)
		rows, failed := m.operandRows(dims, need, false)
		m.fail(out, failed, n)
		for _, dim := range dims {
			m.wide(m.value(dim, rows), n)
		}
		vector := arena.Make[float64](&m.stack, len(dims))
		for row := range rows.Rows() {
			for i, dim := range dims {
				vector[i] = m.values[dim.id].floats[row]
			}
			m.measure(out, row, n, e, vector)
		}
	}
	return c.value(test{"vector", fmt.Sprint(ids), fmt.Sprint(e.Metric, e.Reference)}, value{typ: function.Number, cost: costRegex, lazy: true, infallible: true, operands: dims, compute: compute})
}

func (c *compiler) listVector(e *syntax.Vector) *value {
	f, size := c.read(&e.Field, bind.List).field, int32(len(e.Reference))
	var elements *value
	c.within(f, func() *node {
		elements = c.numbers(c.view(c.fieldOf(c.scope(), "", false), bind.Reading{As: bind.Number}))
		return nil
	})
	share(c, test{"vector size", f, size}, func() bool {
		wanted := fmt.Sprintf("an array of %d numbers", size)
		c.check(func(m *Machine) {
			column := &m.columns[f.id]
			for row := range column.Lists.Rows() {
				if column.Offsets[row+1]-column.Offsets[row] != size {
					m.mismatch(f, row, wanted, "another length")
				}
			}
		}, f)
		return true
	})
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		column, table := &m.columns[f.id], m.table(f.elements)
		if table == nil {
			return
		}
		s := m.value(elements, nil)
		floats, _ := m.wide(s, table.Len)
		missing := m.stack.Copy(table.All, table.Len).Remove(s.rows)
		for row := range m.temp(need, need).Keep(column.Lists).Rows() {
			if start, end := column.Offsets[row], column.Offsets[row+1]; end-start == size && !missing.AnyIn(int(start), int(end)) {
				m.measure(out, row, column.Len, e, floats[start:end])
			}
		}
	}
	return c.value(test{"list vector", f, fmt.Sprint(e.Metric, e.Reference)}, value{typ: function.Number, cost: costRegex, lazy: true, infallible: true, compute: compute})
}

func (m *Machine) measure(out *valueState, row, n int, e *syntax.Vector, vector []float64) {
	var result, own, other float64
	for i, r := range e.Reference {
		switch v := vector[i]; e.Metric {
		case syntax.Euclidean:
			result += float64((v - r) * (v - r))
		case syntax.Cosine:
			own, other = own+float64(v*v), other+float64(r*r)
			fallthrough
		default:
			result += float64(v * r)
		}
	}
	switch {
	case e.Metric == syntax.Euclidean:
		result = math.Sqrt(result)
	case e.Metric == syntax.Cosine && (own == 0 || other == 0):
		result = 0
	case e.Metric == syntax.Cosine:
		result /= math.Sqrt(own) * math.Sqrt(other)
	}
	if !math.IsNaN(result) {
		out.Floats.Put(&m.binder, row, result, n)
	}
}
