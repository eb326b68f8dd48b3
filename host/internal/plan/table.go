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
	"github.com/sluice-rules/sluice/host/internal/number"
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
		found := &out.Ints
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
		own := &m.views[clock.id].Ints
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

// cellsOf returns the cells whose text an operand may pass on as it is.
func cellsOf(e syntax.Expr) (cells []*syntax.Cell) {
	switch e := syntax.Definition(e).(type) {
	case *syntax.Cell:
		return []*syntax.Cell{e}
	case *syntax.Window:
		if e.Picks() {
			return cellsOf(e.Value)
		}
	case *syntax.Choice:
		for i := 0; i < len(e.Branches) && e.Result == function.Any; i++ {
			cells = append(cells, cellsOf(e.Branches[i].Value)...)
		}
	}
	return cells
}

// checkDecimalMarks refuses a field that may be read as a number, if it comes from a column whose numbers are unclear.
func (c *compiler) checkDecimalMarks(f *field) {
	if !f.isUntyped() {
		return
	}
	for _, e := range cellsOf(f.written) {
		set := c.inputs.Lookups[e.Lookup]
		if set.Table == nil {
			continue
		}
		if p := set.Table.Columns[e.Lookup.Place(e.Column)].Unclear; p != nil {
			share(c, test{"unclear", p, nil}, func() bool {
				c.problem(e.Pos, "", "column %q is read as a number, but at %s:%d %s", e.Column, set.Path, p.Line, p.Message)
				return true
			})
		}
	}
}

// plainNumber returns a row that has a value, if v is a table's cell and that is plainly a number.
func (v *value) plainNumber(s *valueState, row int) (number.Number, bool) {
	if !v.untyped || v.origin == nil {
		return number.Number{}, false
	}
	return bind.PlainNumber(s.Texts.At(row))
}

// tableCell plans a cell as text, which each use converts. Unless text is what is wanted, a
// number has a decimal point and no other mark.
func (c *compiler) tableCell(e *syntax.Cell, as function.Type) *value {
	set, s, column := c.inputs.Lookups[e.Lookup], c.scope(), e.Lookup.Place(e.Column)
	rows, held := c.tableRows(e.Lookup, c.keyView(e.Lookup, e.Key)), lookup.Column{}
	if set.Table != nil {
		held = set.Table.Columns[column]
	}
	rewrites, size := held.HasMarks && as != function.Text, textSize{nil: float64(held.Longest)}
	compute := func(m *Machine, need bitmap.Bits, out *valueState) {
		n, found := m.len(s), m.value(rows, need)
		filled := m.arena.Copy(found.rows, n).Keep(need)
		texts := m.binder.Build(filled, n, func(dst []byte, row int) []byte {
			text := set.Table.Cell(lookup.Row(found.Ints.Values[row]), column)
			if len(text) == 0 {
				filled.Clear(row)
			}
			if rewrites {
				return held.AppendPlain(dst, text)
			}
			return append(dst, text...)
		})
		m.binder.Join(&out.Lanes, &bind.Lanes{Texts: texts}, n)
		m.fail(out, m.temp(found.failed, need).Keep(need), n)
	}
	origin := func(m *Machine, row int) string {
		if found := &m.values[rows.id]; found.rows.Has(row) {
			return fmt.Sprintf("%s:%d", set.Path, set.Table.Line(lookup.Row(found.Ints.Values[row])))
		}
		return "no row of " + set.Path
	}
	return c.built(test{"cell", rows, [2]any{column, rewrites}}, value{
		typ: function.Any, untyped: true, cost: costRow, lazy: true, infallible: true, operands: []*value{rows}, size: size, compute: compute, origin: origin,
	})
}
