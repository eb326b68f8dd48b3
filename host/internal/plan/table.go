package plan

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/lookup"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// keyView reads an operand as the keys of a lookup need.
func (c *compiler) keyView(l *syntax.Lookup, e syntax.Expr) *view {
	switch set := c.inputs.Lookups[l]; {
	case l.HoldsNetworks():
		return c.address(e)
	case l.Kind == syntax.IntSet:
		return c.read(e, c.numberKind(e))
	case set.Strings != nil && set.Strings.HasLongNumbers, set.Table != nil && set.Table.HasLongNumbers:
		return c.viewOf(e, bind.Reading{As: bind.Text, Doubt: bind.Rounded})
	}
	return c.read(e, bind.Text)
}

// tableRows returns, as integers, the row of a table that each key picks. All cells of that row share it.
func (c *compiler) tableRows(l *syntax.Lookup, key *view) *value {
	table, s := c.inputs.Lookups[l].Table, c.scope()
	var clock *view
	if l.Expires != "" && c.file.TimeField != "" {
		clock = c.read(&syntax.Field{Path: c.file.TimeField}, bind.Time)
	}
	v := value{typ: function.Number, cost: costText, lazy: true, infallible: true}
	if key.field.value != nil {
		v.operands = []*value{key.field.value}
	}
	v.compute = func(m *Machine, need bitmap.Bits, out *valueState) {
		n := m.len(s)
		keys := m.keys(l, key, m.temp(m.view(key, need).Known, need).Keep(need))
		var times []int64
		if table.Expires() {
			times = m.expiryTimes(clock, keys.Rows, n)
		}
		found := &out.Numbers.Ints
		if found.Rows == nil {
			found.Rows, found.Values = m.arena.None(n), arena.Make[int64](&m.arena, n)
		}
		table.Find(found.Rows, found.Values, keys.Rows, keys.Column, times)
		m.fail(out, m.temp(m.failures(key.field), need).Keep(need), n)
	}
	return c.value(test{"table rows", key, l}, v)
}

// keys returns some known rows of a view in the form that [lookup.Table.Find] takes. It changes rows.
func (m *Machine) keys(l *syntax.Lookup, v *view, rows bitmap.Bits) bind.Texts {
	state, n := &m.views[v.id], m.len(v.field.scope)
	switch {
	case l.HoldsNetworks():
		parsed := m.addresses(v, rows)
		return m.binder.Build(rows.Keep(m.temp(parsed.four, rows).Add(parsed.six)), n, func(dst []byte, row int) []byte {
			if parsed.four.Has(row) {
				return binary.BigEndian.AppendUint32(dst, uint32(parsed.values[row]))
			}
			addr, _ := lookup.ParseIPv6(bind.WithoutPort(state.Texts.At(row)))
			six := addr.As16()
			return append(dst, six[:]...)
		})
	case l.Kind == syntax.IntSet:
		return m.binder.Build(rows, n, func(dst []byte, row int) []byte {
			if i, whole := state.Numbers.At(row).Int64(); whole {
				return strconv.AppendInt(dst, i, 10)
			}
			return dst // No entry is empty.
		})
	}
	return bind.Texts{Rows: rows, Column: state.Texts.Column}
}

// expiryTimes returns, for some rows, the record's own time or else now. The clock may be nil.
func (m *Machine) expiryTimes(clock *view, rows bitmap.Bits, n int) []int64 {
	times := arena.Make[int64](&m.stack, n)
	for row := range rows.Rows() {
		times[row] = m.now
	}
	if clock != nil {
		own := &m.views[clock.id].Numbers.Ints
		for row := range m.temp(own.Rows, rows).Keep(rows).Rows() {
			times[row] = own.Values[row]
		}
	}
	return times
}

// inTable tests for a key of a table, or for an entry of a set that has not expired.
func (c *compiler) inTable(l *syntax.Lookup, key *view, negated bool) *node {
	known := c.known(key)
	if l.HoldsNetworks() {
		known = c.isAddress(key)
	}
	return c.negateIf(negated, c.hasValue(c.tableRows(l, key)), known)
}

// tableCell plans a cell as text, which each use converts.
func (c *compiler) tableCell(e *syntax.Cell, as function.Type) *value {
	set, s, column := c.inputs.Lookups[e.Lookup], c.scope(), e.Lookup.Place(e.Column)
	rows, size := c.tableRows(e.Lookup, c.keyView(e.Lookup, e.Key)), textSize{}
	if set.Table != nil {
		held := set.Table.Columns[column]
		size[nil] = float64(held.Longest)
		if p := held.Unclear; p != nil && as == function.Number {
			c.problem(e.Pos, "", "column %q is read as a number, but at %s:%d %s", e.Column, set.Path, p.Line, p.Message)
		}
	}
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		n, found := m.len(s), m.value(rows, need)
		filled := m.arena.Copy(found.rows, n).Keep(need)
		texts := m.binder.Build(filled, n, func(dst []byte, row int) []byte {
			text := set.Table.Cell(lookup.Row(found.Numbers.Ints.Values[row]), column)
			if len(text) == 0 {
				filled.Clear(row)
			}
			return append(dst, text...)
		})
		m.binder.Join(&out.Lanes, &bind.Lanes{Texts: texts}, n)
		m.fail(out, m.temp(found.failed, need).Keep(need), n)
	}
	origin := func(m *Machine, row int) string {
		if found := &m.values[rows.id]; found.rows.Has(row) {
			return fmt.Sprintf("%s:%d", set.Path, set.Table.Line(lookup.Row(found.Numbers.Ints.Values[row])))
		}
		return "no row of " + set.Path
	}
	return c.built(test{"cell", rows, column}, value{
		typ: function.Any, untyped: true, cost: costRow, lazy: true, infallible: true, operands: []*value{rows}, size: size, compute: compute, origin: origin,
	})
}
