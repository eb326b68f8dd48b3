package plan

import (
	"cmp"
	"strings"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// argument is a field or a literal as a column of a plugin's type. Calls share
// it, so that it is placed in a guest's memory once.
type argument struct {
	id   int
	fill func(m *Machine, out *sandbox.Column)
	// computed is set if the argument is a value.
	computed *value
}

type argumentState struct {
	block  uint64
	column sandbox.Column
}

func (m *Machine) argument(arg *argument) *sandbox.Column {
	s := &m.arguments[arg.id]
	if s.block != m.block {
		s.block = m.block
		arg.fill(m, &s.column)
	}
	return &s.column
}

func (c *compiler) sharedArgument(key test, fill func(*Machine, *sandbox.Column)) *argument {
	return share(c, key, func() *argument { return &argument{id: next(&c.arguments), fill: fill} })
}

// argumentTypes has the type of value that each of a plugin's types takes. The others are arrays.
var argumentTypes = map[abi.Type]function.Type{
	abi.Bool: function.Boolean, abi.Int64: function.Number, abi.Float64: function.Number,
	abi.Timestamp: function.Time, abi.String: function.Text, abi.Bytes: function.Text,
}

func (c *compiler) argument(e syntax.Expr, typ abi.Type, name string) *argument {
	switch e := e.(type) {
	case *syntax.Field:
		return c.fieldArgument(c.field(*e), typ, c.numberKind(e))
	case *syntax.Literal:
		return c.literalArgument(e, typ, name)
	}
	want := cmp.Or(argumentTypes[typ], function.Array)
	if problem := syntax.Misfit(e, c.typeOf(e), want); problem != "" {
		c.problem(e.At(), "", "in the call of %s, %s", name, problem)
		return &argument{}
	}
	f := c.column(e, want)
	arg := c.fieldArgument(f, typ, bind.Number)
	arg.computed = f.value
	return arg
}

func (c *compiler) literalArgument(literal *syntax.Literal, typ abi.Type, name string) *argument {
	if typ == abi.Timestamp {
		millis, problem := syntax.TimeLiteral(literal.Text, c.file.TimeHint(""))
		if problem != "" {
			c.problem(literal.Pos, "", "%s takes a time here, and %s", name, problem)
		}
		literal = &syntax.Literal{Pos: literal.Pos, Text: literal.Text, Number: number.Int(millis), IsNumber: true}
	}
	one, ok := literalColumn(literal, typ)
	if !ok {
		c.problem(literal.Pos, "", "%s takes %s here, which the literal %q is not", name, typ, literal.Text)
	} else if len(one.Bytes) > maxLiteralBytes {
		c.problem(literal.Pos, "", "a literal argument is limited to %d bytes: pass longer text in the plugin's config", maxLiteralBytes)
	}
	s := c.scope()
	return c.sharedArgument(test{"literal " + string(typ), s, literal.Text}, func(m *Machine, out *sandbox.Column) {
		m.repeatColumn(out, &one, m.len(s))
	})
}

func (c *compiler) fieldArgument(f *field, typ abi.Type, number bind.Kind) *argument {
	if element, ok := typ.Element(); ok {
		v := c.view(f, bind.Reading{As: bind.List})
		child := c.fieldArgument(c.fieldOf(c.elements(f), "", false), element, bind.Number)
		return c.sharedArgument(test{"argument " + string(typ), v, nil}, func(m *Machine, out *sandbox.Column) {
			column := &m.columns[f.id]
			*out = sandbox.Column{Type: typ, Len: column.Len, Valid: m.views[v.id].Known, Offsets: column.Offsets, Child: m.argument(child)}
			if column.Lists == nil {
				out.Offsets = arena.Repeat[int32](&m.arena, 0, column.Len+1)
			}
		})
	}
	readings := map[abi.Type]bind.Kind{
		abi.Bool: bind.Bool, abi.Int64: bind.Integer, abi.Float64: number,
		abi.Timestamp: bind.Time, abi.String: bind.UTF8, abi.Bytes: bind.Bytes,
	}
	v := c.view(f, bind.Reading{As: readings[typ]})
	return c.sharedArgument(test{"argument " + string(typ), v, nil}, func(m *Machine, out *sandbox.Column) {
		if m.table(f.scope) == nil {
			m.scalarColumn(out, typ, &bind.View{}, 0)
		} else {
			m.scalarColumn(out, typ, &m.wholeView(v).View, m.len(f.scope))
		}
	})
}

func (m *Machine) scalarColumn(out *sandbox.Column, typ abi.Type, v *bind.View, n int) {
	*out = sandbox.Column{Type: typ, Len: n, Valid: v.Known}
	switch typ {
	case abi.Bool:
		out.Bits = m.arena.Copy(v.Bools.True, n)
	case abi.Float64:
		out.Floats = m.binder.Widen(&v.Numbers, n)
	case abi.Int64, abi.Timestamp:
		out.Ints = v.Ints.Values
		if out.Ints == nil {
			out.Ints = arena.Repeat[int64](&m.arena, 0, n)
		}
	default:
		out.Offsets, out.Bytes = v.Texts.Offsets, v.Texts.Data
		if out.Offsets == nil {
			out.Offsets = arena.Repeat[int32](&m.arena, 0, n+1)
		}
	}
}

// maxLiteralBytes bounds a text literal, which is repeated for every row of a block.
const maxLiteralBytes = 4096

// literalColumn returns a literal as a column of one row.
func literalColumn(literal *syntax.Literal, typ abi.Type) (column sandbox.Column, ok bool) {
	column = sandbox.Column{Type: typ, Len: 1}
	n, numeric := literal.Number, literal.IsNumber
	if !numeric {
		n, numeric = bind.ParseNumber([]byte(literal.Text))
	}
	switch typ {
	case abi.Bool:
		value, ok := bind.ParseBool([]byte(literal.Text))
		column.Bits = []uint64{uint64(bit(value))}
		return column, ok
	case abi.Float64:
		column.Floats = []float64{n.Float64()}
		return column, numeric
	case abi.Int64, abi.Timestamp:
		i, whole := n.Int64()
		column.Ints = []int64{i}
		return column, numeric && whole
	case abi.String, abi.Bytes:
		column.Bytes = []byte(strings.ToValidUTF8(literal.Text, "\uFFFD"))
		return column, true
	default:
		return column, false
	}
}

// repeatColumn makes out n copies of the row of one.
func (m *Machine) repeatColumn(out, one *sandbox.Column, n int) {
	*out = sandbox.Column{Type: one.Type, Len: n}
	switch {
	case one.Bits != nil && one.Bits[0] != 0:
		out.Bits = m.arena.Bits(n).Fill(n)
	case one.Bits != nil:
		out.Bits = m.arena.None(n)
	case one.Floats != nil:
		out.Floats = arena.Repeat(&m.arena, one.Floats[0], n)
	case one.Ints != nil:
		out.Ints = arena.Repeat(&m.arena, one.Ints[0], n)
	default:
		size := len(one.Bytes)
		out.Offsets, out.Bytes = arena.Make[int32](&m.arena, n+1), arena.Make[byte](&m.arena, n*size)
		for row := range out.Offsets {
			out.Offsets[row] = int32(row * size)
			copy(out.Bytes[row*size:], one.Bytes)
		}
	}
}
