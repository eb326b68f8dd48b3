package plan

import (
	"cmp"
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/match"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// application is an entry of the function table with its operands.
type application struct {
	entry    *function.Entry
	scope    *scope
	result   function.Type
	operands []*value
	// literals has the argument of each operand that is a constant.
	literals []function.Arg
	pattern  *match.Groups
	// refusal is the reason of a row that is past the entry's limit, or "" if none can be.
	refusal string
	nesting nesting
}

func (c *compiler) apply(e *syntax.Apply) *value {
	entry := e.Function
	switch {
	case entry == function.ArrayLength:
		return c.arrayLength(c.read(e.Args[0], bind.List).field)
	case entry == function.Length && !e.Single && isField(e.Args[0]):
		return c.length(e)
	case entry.Form == function.Cast && entry.Row == nil:
		return c.valueOf(c.viewOf(e.Args[0], bind.Reading{As: kinds[entry.Result], Try: true}))
	}
	operands := make([]*value, len(e.Args))
	for i, arg := range e.Args {
		if isField(arg) && entry.Form == function.Cast && c.typeOf(arg) == function.Any {
			operands[i] = c.valueOf(c.viewOf(arg, bind.Reading{As: bind.Held, Try: true}))
		} else {
			operands[i] = c.typed(respelled(arg), entry.Param(i).Type)
		}
	}
	return c.applyTo(e, operands...)
}

// respelled gives a boolean literal, or a number with an exponent, the text that its value has when it is computed.
func respelled(e syntax.Expr) syntax.Expr {
	written, ok := e.(*syntax.Literal)
	if !ok {
		return e
	}
	l := *written
	if l.IsBool {
		l.Text = strconv.FormatBool(l.Bool)
	} else if l.IsNumber && strings.ContainsAny(l.Text, "eE") {
		l.Text = l.Number.String()
	}
	return &l
}

// applyTo plans e with operands in place of its arguments.
func (c *compiler) applyTo(e *syntax.Apply, operands ...*value) *value {
	entry, ids := e.Function, []byte{byte(e.Result)}
	for _, operand := range operands {
		ids = binary.AppendUvarint(ids, uint64(operand.id))
	}
	key := test{"apply", entry, string(ids)}
	if known, ok := c.shared[key]; ok {
		return c.noteFallible(known.(*value))
	}
	op := &application{entry: entry, scope: c.scope(), result: e.Result, operands: operands, literals: make([]function.Arg, len(operands))}
	for i, operand := range operands {
		if operand.isConstant() {
			op.literals[i] = operand.literalArg()
		}
	}
	if e.Pattern != nil {
		op.pattern = match.NewGroups(e.Pattern, c.inputs.Account)
	}
	if entry.Limit != nil && entry.Limit(op.literals) != "" {
		op.refusal = entry.Name + ": " + entry.Limit(op.literals)
	}
	v := value{typ: e.Result, cost: entry.Cost, lazy: entry.Cost > function.Cheap, operands: operands, compute: op.run}
	if entry == function.DistanceKm {
		v.points = (*[4]*value)(operands)
	}
	if e.Result == function.Text {
		v.size = op.planSize()
		c.checkGrowth(e.Pos, v.size)
	}
	v.nesting, v.infallible = op.nesting, op.refusal == ""
	c.limited = c.limited || op.refusal != ""
	return c.built(key, v)
}

// planSize bounds the text of the result, and sets the nesting that it may need for that.
func (op *application) planSize() textSize {
	factor, extra := 1.0, 0.0
	if op.entry.Size != nil {
		factor, extra = op.entry.Size(op.literals)
	}
	op.nesting = op.nest(factor)
	if op.nesting.limited {
		op.refusal = nestedTooLong
		return op.nesting.size()
	}
	size := textSize{nil: extra}
	for _, operand := range op.operands {
		for source, bytes := range operand.textSize() {
			size[source] += factor * bytes
		}
	}
	return size
}

// literalArg returns a constant as the argument of a kernel.
func (v *value) literalArg() function.Arg {
	lanes := v.oneRow()
	arg := function.Arg{
		Literal: true, Strings: lanes.Texts.Rows, Texts: lanes.Texts.Column, Bools: lanes.Bools.Rows, True: lanes.Bools.True,
		Millis: lanes.Times.Values, Dates: lanes.Dates, DateZone: human.Zone{Location: time.UTC},
	}
	if v.typ == function.Number {
		arg.Numbers, arg.Floats, arg.Exact = firstRow, []float64{v.constant.Float64()}, &lanes.Numbers
		if lanes.Floats.Rows == nil {
			arg.Inexact = firstRow
		}
	}
	return arg
}

// operandRows computes values on need. It returns the rows where all are known, and those where
// they would be but for a failure, or nil. With skipNulls, a null one takes no row away.
func (m *Machine) operandRows(operands []*value, need bitmap.Bits, skipNulls bool) (rows, failed bitmap.Bits) {
	rows = m.temp(need, need)
	for _, operand := range operands {
		if operand.isConstant() {
			continue
		}
		s := m.value(operand, rows)
		possible := s.rows
		if s.failed != nil {
			failed, possible = m.temp(failed, need).Add(s.failed), m.temp(s.rows, need).Add(s.failed)
		}
		if !skipNulls {
			rows.Keep(possible)
		}
	}
	if failed != nil {
		rows.Remove(failed.Keep(rows))
	}
	return rows, failed
}

func (op *application) run(m *Machine, need bitmap.Bits, out *valueState) {
	n, call := m.len(op.scope), &m.function
	rows, failed := m.operandRows(op.operands, need, op.entry.SkipsNulls)
	if rows.Any() || failed.Any() && op.entry.Cost == function.Cheap {
		call.Len, call.Pattern, call.Rows, call.Open = n, op.pattern, m.arena.Copy(rows, n), failed
		call.Args, call.Bound = append(call.Args[:0], op.literals...), op.nesting.bound(m)
		for i, operand := range op.operands {
			if !operand.isConstant() {
				m.fillArg(&call.Args[i], operand, n)
			}
		}
		call.Run(op.entry)
		results := m.results(op.result, n)
		m.binder.Join(&out.Lanes, &results, n)
		m.fail(out, call.Refused, n)
		for row := range call.Refused.Rows() {
			out.setReason(row, op.refusal)
		}
	}
	m.fail(out, failed, n)
}

func (m *Machine) fillArg(arg *function.Arg, v *value, n int) {
	s := &m.values[v.id]
	*arg = function.Arg{
		Strings: s.Texts.Rows, Texts: s.Texts.Column, Bools: s.Bools.Rows, True: s.Bools.True,
		Millis: s.Times.Values, Dates: s.Dates, DateZone: human.Zone{Location: cmp.Or(v.dateZone, time.UTC)},
	}
	if v.typ == function.Number || v.typ == function.Any {
		arg.Numbers, arg.Exact, arg.Integers = m.binder.Rows(&s.Numbers, n), &s.Numbers, s.Ints.Rows
		arg.Floats, arg.Inexact = m.wide(s, n)
	}
}

// results returns what the last function has computed.
func (m *Machine) results(typ function.Type, n int) (lanes bind.Lanes) {
	call := &m.function
	switch {
	case !call.Rows.Any():
	case typ == function.Text:
		lanes.Texts = bind.Texts{Rows: call.Rows, Column: call.Texts}
	case typ == function.Boolean:
		lanes.Bools = bind.Bools{Rows: call.Rows, True: call.True}
	case typ == function.Time:
		lanes.Times = bind.Lane[int64]{Rows: call.Rows, Values: arena.Make[int64](&m.arena, n)}
		for row := range call.Rows.Rows() {
			lanes.Times.Values[row] = int64(call.Floats[row])
		}
		for _, wide := range call.Wides {
			lanes.Times.Values[wide.Row], _ = wide.Number.Int64()
		}
	default:
		for _, wide := range call.Wides {
			call.Rows.Clear(wide.Row)
			m.binder.Put(&lanes.Numbers, wide.Row, wide.Number, n)
		}
		lanes.Floats = bind.Lane[float64]{Rows: call.Rows, Values: call.Floats}
	}
	return lanes
}

func isField(e syntax.Expr) bool {
	_, ok := e.(*syntax.Field)
	return ok
}

// length counts the elements of a field that holds an array, and otherwise its characters.
func (c *compiler) length(e *syntax.Apply) *value {
	elements := c.arrayLength(c.viewOf(e.Args[0], bind.Reading{As: bind.List, Try: true}).field)
	characters := c.applyTo(e, c.valueOf(c.viewOf(e.Args[0], bind.Reading{As: bind.Text, Lists: true})))
	op := &choice{scope: c.scope(), branches: []branch{{value: elements}, {value: characters}}}
	return c.value(test{"length", elements, characters}, value{typ: function.Number, infallible: true, operands: []*value{elements, characters}, compute: op.run})
}

func (c *compiler) arrayLength(f *field) *value {
	return c.value(test{"elements", f, nil}, value{typ: function.Number, cost: costText, infallible: true, compute: func(m *Machine, _ bitmap.Bits, out *valueState) {
		column := &m.columns[f.id]
		for row := range column.Lists.Rows() {
			out.Floats.Put(&m.binder, row, float64(column.Offsets[row+1]-column.Offsets[row]), column.Len)
		}
	}})
}
