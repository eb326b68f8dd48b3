package plan

import (
	"fmt"
	"math"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Every product in this file is converted to float64, which forbids the compiler
// to fuse it with an addition and so keeps results the same on every processor.

const (
	earthRadius = 6371.0088
	radians     = math.Pi / 180
)

// coordinates returns the values of two points, and the rows of need that have all four.
func (m *Machine) coordinates(points *[4]*value, need bitmap.Bits) (degrees [4][]float64, rows bitmap.Bits) {
	rows = m.temp(need, need)
	for i, v := range points {
		s := m.value(v, need)
		degrees[i], _ = m.wide(s, m.len(v.scope))
		rows.Keep(s.rows)
	}
	return degrees, rows
}

func (c *compiler) distance(points [4]*value) *value {
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		d, rows := m.coordinates(&points, need)
		for row := range rows.Rows() {
			if km := haversine(d[0][row], d[1][row], d[2][row], d[3][row]); !math.IsNaN(km) {
				out.Floats.Put(&m.binder, row, km, len(d[0]))
			}
		}
	}
	return c.value(test{"distance", points, nil}, value{cost: costRegex, lazy: true, points: &points, compute: compute})
}

func haversine(lat, lon, otherLat, otherLon float64) float64 {
	north, east := math.Sin((otherLat-lat)*radians/2), math.Sin((otherLon-lon)*radians/2)
	h := float64(north*north) + float64(math.Cos(lat*radians)*math.Cos(otherLat*radians)*east*east)
	return 2 * earthRadius * math.Asin(math.Sqrt(min(max(h, 0), 1)))
}

// nearer returns rows of need whose points are certainly less than km apart,
// since even the way along a meridian and then a parallel is shorter. That
// settles most rows without trigonometry.
func (m *Machine) nearer(points *[4]*value, km float64, need bitmap.Bits) bitmap.Bits {
	const margin = 0.999
	d, rows := m.coordinates(points, need)
	near := m.stack.Bits(len(d[0]))
	m.kernels.NearOnGrid(near, d[0], d[1], d[2], d[3], min(margin*km/earthRadius/radians, 180))
	return rows.Keep(near)
}

func (c *compiler) vector(e *syntax.Vector) *value {
	if len(e.Dims) == 0 {
		return c.listVector(e)
	}
	dims, ids := make([]*value, len(e.Dims)), make([]int, len(e.Dims))
	for i := range e.Dims {
		dims[i] = c.expr(&e.Dims[i])
		ids[i] = dims[i].id
	}
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		n, rows := m.len(dims[0].scope), m.temp(need, need)
		for _, dim := range dims {
			s := m.value(dim, need)
			m.wide(s, n)
			rows.Keep(s.rows)
		}
		vector := arena.Make[float64](&m.stack, len(dims))
		for row := range rows.Rows() {
			for i, dim := range dims {
				vector[i] = m.values[dim.id].floats[row]
			}
			m.measure(out, row, n, e, vector)
		}
	}
	return c.value(test{"vector", fmt.Sprint(ids), fmt.Sprint(e.Metric, e.Reference)}, value{cost: costRegex, lazy: true, compute: compute})
}

func (c *compiler) listVector(e *syntax.Vector) *value {
	f, size := c.read(e.Field, bind.List).field, int32(len(e.Reference))
	var elements *value
	c.within(f, func() *node {
		elements = c.numbers(c.view(c.fieldOf(c.scope(), "", false), bind.Reading{As: bind.Number}))
		return nil
	})
	share(c, test{"vector size", f, size}, func() bool {
		wanted := fmt.Sprintf("an array of %d numbers", size)
		f.scope.checks = append(f.scope.checks, func(m *Machine) {
			column := &m.columns[f.id]
			for row := range column.Lists.Rows() {
				if column.Offsets[row+1]-column.Offsets[row] != size {
					m.mismatch(f, row, wanted, "another length")
				}
			}
		})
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
	return c.value(test{"list vector", f, fmt.Sprint(e.Metric, e.Reference)}, value{cost: costRegex, lazy: true, compute: compute})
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
