package plan

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Output is a value that each decision lists. It has a place among Plan.rules, after the
// rules, by which Outcome.Failed and Outcome.Late name it.
type Output struct {
	// Rule is what stands for the output where a rule's id is expected.
	Rule string
	Type function.Type
	key  outputKey
	source
}

// cellTypes has the type of each kind of cell that only one type has.
var cellTypes = map[CellKind]function.Type{
	Bool: function.Boolean, Int: function.Number, Uint: function.Number, Float: function.Number, Single: function.Number,
	Text: function.Text, Instant: function.Time, WallClock: function.Time, Date: function.Time,
}

// takes reports whether the output can have a cell, which one of its name in an earlier rule set had.
func (o *Output) takes(kind CellKind) bool {
	typ, scalar := cellTypes[kind]
	return o.Type == function.Any || scalar && typ == o.Type || o.field != nil && (!scalar || o.Type == function.Array)
}

// source is where an output, or each element of one, comes from.
type source struct {
	value *value
	// field is set for a field that is passed on, and elements if its arrays are read.
	field    *field
	elements *source
	// For a path with syntax.Each, list is the first array on it, and each the rest of the path.
	list *field
	each *source
}

// outputDepth is how many arrays within each other an output spells out.
const outputDepth = 2

func (c *compiler) output(o syntax.Output) *node {
	out := Output{Rule: c.rule, Type: c.typeOf(o.Value), key: keyOfOutput(o.Name)}
	f, isField := o.Value.(*syntax.Field)
	switch {
	case !isField:
		out.value = c.held(o.Value)
		c.reserveText(out.value.typ, out.value.textSize())
	case !c.checkPath(*f):
		return c.constant(false)
	default:
		kind := kinds[out.Type]
		if out.Type == function.Number {
			kind = c.numberKind(f)
		}
		out.source = *c.passOn(f.Path, kind, outputDepth)
		if out.each != nil {
			out.Type = function.Array
		}
	}
	c.outputPlaces[out.key], c.Outputs = len(c.Outputs), append(c.Outputs, out)
	root := c.hasValue(out.value)
	// The rows that open a wait are asked for before the others.
	root.uses += bit(c.HasTimers)
	return root
}

// passOn plans a path from the rows of the current scope.
func (c *compiler) passOn(path string, kind bind.Kind, depth int) *source {
	s := &source{field: c.fieldOf(c.scope(), path, false)}
	s.value = c.valueOf(c.view(s.field, bind.Reading{As: kind, Lists: true, Try: kind == bind.Held}))
	c.reserveText(s.value.typ, s.value.textSize())
	if array, rest, each := syntax.CutEach(path); each {
		s.list = c.view(c.fieldOf(c.scope(), array, true), bind.Reading{As: bind.List}).field
		c.within(s.list, func() *node {
			s.each = c.passOn(rest, kind, depth)
			return nil
		})
	} else if depth > 0 {
		c.within(s.field, func() *node {
			s.elements = c.passOn("", kind, depth-1)
			return nil
		})
	}
	return s
}

// CellKind says what a Cell holds.
type CellKind uint8

// The kinds, whose numbers are stored in journals. Nested is an object, bytes, or an array that holds either. Decoders give only the
// paths that rules name, so the rest of it is not to be had from a batch.
const (
	Null CellKind = iota
	Bool
	Int
	Uint
	Float
	Single
	Text
	Instant
	WallClock
	Date
	Array
	Nested
)

// Cell is one output of one row.
type Cell struct {
	Kind CellKind
	// Text, and the JSON of an Array, are Size bytes of Outcome.Text from Bits. Otherwise Bits is the value.
	Size uint32
	Bits uint64
}

// runOutputs adds the outputs of a block to the outcome. A batch that has no room for them
// fails whole, since no record's decision may depend on the records beside it.
func (m *Machine) runOutputs(n int) {
	mostText := 2 * m.plan.inputs.RowBytes
	for i := range m.plan.Outputs {
		mark, o, place := m.stack.Mark(), &m.plan.Outputs[i], m.plan.RuleCount+i
		root, need := m.plan.rules[place], m.stack.Copy(m.live, n)
		if result := m.truth(root, need); result.maybe != nil {
			m.settle(place, root, m.reportLate(place, m.stack.Copy(result.maybe, n).Keep(need)), m.stack.None(n))
		}
		cells := m.out.Cells[i*m.out.Rows+m.start:][:n]
		for row := range need.Rows() {
			cells[row] = m.cell(&o.source, row)
			m.spend(int(cells[row].Size)/16 + 1)
			if len(m.out.Text) > mostText {
				m.err = fmt.Errorf("the outputs of one batch take more than %d MiB; output less text, use smaller batches, or give the process more memory", mostText>>20)
				return
			}
		}
		m.stack.Rewind(mark)
	}
}

func (m *Machine) cell(s *source, row int) Cell {
	out, start := m.out, len(m.out.Text)
	cell, text := m.scalar(s, row)
	switch cell.Kind {
	case Text:
		out.Text = append(out.Text, text...)
	case Array:
		var whole bool
		out.Text, whole = m.appendArray(out.Text, s, row)
		if !whole {
			out.Text = out.Text[:start]
			return Cell{Kind: Nested}
		}
	default:
		return cell
	}
	return Cell{cell.Kind, uint32(len(out.Text) - start), uint64(start)}
}

// scalar returns a row's cell with its text apart. Of an array it gives only the kind.
func (m *Machine) scalar(s *source, row int) (Cell, []byte) {
	state := &m.values[s.value.id]
	if state.block != m.block {
		m.value(s.value, m.table(s.value.scope).All)
	}
	switch {
	case state.rows.Has(row):
		if n, ok := s.value.plainNumber(state, row); ok {
			return numberCell(n), nil
		}
		return cellOf(s.value.typ, &state.Lanes, row)
	case s.field == nil:
	case m.columns[s.field.id].Lists.Has(row) && s.elements != nil:
		return Cell{Kind: Array}, nil
	case m.columns[s.field.id].Present.Has(row) && s.value.typ == function.Any:
		return Cell{Kind: Nested}, nil
	case s.list != nil && m.columns[s.list.id].Lists.Has(row):
		return Cell{Kind: Array}, nil
	}
	return Cell{}, nil
}

func numberCell(n number.Number) Cell {
	bits, whole := n.Bits()
	switch _, signed := n.Int64(); {
	case !whole:
		return Cell{Kind: Float, Bits: math.Float64bits(n.Float64())}
	case signed:
		return Cell{Kind: Int, Bits: bits}
	}
	return Cell{Kind: Uint, Bits: bits}
}

// cellOf returns a row that has a value, with its text apart. A value of the type time is an instant.
func cellOf(typ function.Type, l *bind.Lanes, row int) (Cell, []byte) {
	switch {
	case l.Texts.Rows.Has(row):
		return Cell{Kind: Text}, l.Texts.At(row)
	case l.Floats.Rows.Has(row):
		return Cell{Kind: Float, Bits: math.Float64bits(l.Floats.Values[row])}, nil
	case l.Ints.Rows.Has(row):
		return Cell{Kind: Int, Bits: uint64(l.Ints.Values[row])}, nil
	case l.Singles.Rows.Has(row):
		return Cell{Kind: Single, Bits: math.Float64bits(l.Singles.Values[row])}, nil
	case l.Uints.Rows.Has(row):
		return Cell{Kind: Uint, Bits: l.Uints.Values[row]}, nil
	case l.Bools.Rows.Has(row):
		return Cell{Kind: Bool, Bits: uint64(bit(l.Bools.True.Has(row)))}, nil
	}
	cell := Cell{Kind: Instant, Bits: uint64(l.Times.Values[row])}
	switch {
	case typ == function.Time:
	case l.Dates.Has(row):
		cell.Kind = Date
	case l.WallClocks.Has(row):
		cell.Kind = WallClock
	}
	return cell, nil
}

// appendArray appends an array as JSON, and reports whether it could spell every element.
func (m *Machine) appendArray(dst []byte, s *source, row int) ([]byte, bool) {
	start := len(dst)
	dst, whole := m.appendElements(dst, s, row)
	if len(dst) == start {
		return append(dst, "[]"...), whole
	}
	dst[start] = '['
	return append(dst, ']'), whole
}

// appendElements puts a comma before each. Those of a path through several arrays make one list.
func (m *Machine) appendElements(dst []byte, s *source, row int) ([]byte, bool) {
	column, inner := &m.columns[s.field.id], s.elements
	if s.each != nil {
		column, inner = &m.columns[s.list.id], s.each
	}
	whole := true
	for e := int(column.Offsets[row]); whole && e < int(column.Offsets[row+1]); e++ {
		switch cell, text := m.scalar(inner, e); {
		case cell.Kind == Array && inner.each != nil:
			dst, whole = m.appendElements(dst, inner, e)
		case cell.Kind == Array:
			dst, whole = m.appendArray(append(dst, ','), inner, e)
		case cell.Kind != Null || inner.each == nil:
			dst, whole = cell.AppendJSON(append(dst, ','), text), cell.Kind != Nested
		}
	}
	return dst, whole
}

// timeLayouts give a zone only to an instant.
var timeLayouts = [...]string{Instant: time.RFC3339Nano, WallClock: "2006-01-02T15:04:05.999", Date: time.DateOnly}

// AppendJSON appends a cell, given its text. What JSON cannot say is null.
func (c Cell) AppendJSON(dst, text []byte) []byte {
	switch c.Kind {
	case Bool:
		return strconv.AppendBool(dst, c.Bits != 0)
	case Int:
		return strconv.AppendInt(dst, int64(c.Bits), 10)
	case Uint:
		return strconv.AppendUint(dst, c.Bits, 10)
	case Float:
		f := math.Float64frombits(c.Bits)
		if math.Abs(f) < 1<<63 && f == math.Trunc(f) {
			return strconv.AppendInt(dst, int64(f), 10)
		}
		return jsontext.AppendFloat(dst, f, 64)
	case Single:
		return jsontext.AppendFloat(dst, math.Float64frombits(c.Bits), 32)
	case Text:
		return jsontext.AppendString(dst, text)
	case Instant, WallClock, Date:
		return append(time.UnixMilli(int64(c.Bits)).UTC().AppendFormat(append(dst, '"'), timeLayouts[c.Kind]), '"')
	case Array:
		return append(dst, text...)
	}
	return append(dst, "null"...)
}
