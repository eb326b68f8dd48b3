package plan

import (
	"fmt"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// test is cond, once it is settled which field stands for the subject.
func (c *compiler) test(cond syntax.Cond, negated bool) *node {
	switch cond := cond.(type) {
	case *syntax.Const:
		return c.constant(cond.Value != negated)
	case *syntax.And:
		return c.junction(negated, c.conds(cond.Terms, negated)...)
	case *syntax.Or:
		return c.junction(!negated, c.conds(cond.Terms, negated)...)
	case *syntax.Not:
		return c.cond(cond.Term, !negated)
	case *syntax.Compare:
		return c.ordered(cond, negated)
	case *syntax.Same:
		return c.same(cond, negated)
	case *syntax.In:
		return c.in(cond, negated)
	case *syntax.IsNull:
		return c.isNull(cond.Value, negated)
	case *syntax.IsEmpty:
		return c.negateIf(negated, c.isEmpty(c.column(cond.Value, function.Any)), c.always)
	case *syntax.Text:
		v := c.read(cond.Value, bind.Text)
		return c.negateIf(negated, c.text(v, cond.Op, cond.Text), c.known(v))
	case *syntax.Regex:
		v := c.read(cond.Value, bind.Text)
		return c.negateIf(negated, c.regex(v, cond.Pattern), c.known(v))
	case *syntax.Flags:
		return c.flags(cond, negated)
	case *syntax.Subnet:
		return c.subnet(cond, negated)
	case *syntax.InLookup:
		return c.inLookup(cond, negated)
	case *syntax.WithinLast:
		return c.withinLast(cond, negated)
	case *syntax.Apply:
		return c.equalBool(c.read(cond, bind.Bool), !negated)
	case *syntax.Named:
		if len(c.path) > 1 {
			return c.equalBool(c.view(c.column(cond, function.Boolean), bind.Reading{As: bind.Bool}), !negated)
		}
		return c.cond(cond.Value.Cond, negated)
	case *syntax.Quantifier:
		return c.quantifier(cond, negated)
	case *syntax.Call:
		return c.predicate(cond, negated)
	}
	panic(fmt.Sprintf("plan: no operation for %T", cond))
}

func (c *compiler) conds(conds []syntax.Cond, negated bool) []*node {
	nodes := make([]*node, len(conds))
	for i, cond := range conds {
		nodes[i] = c.cond(cond, negated)
	}
	return nodes
}

func (c *compiler) quantifier(q *syntax.Quantifier, negated bool) *node {
	v := c.view(c.fieldOrObject(q.Field, !q.All), bind.Reading{As: bind.List})
	c.quantified = append(c.quantified, v.field.elements)
	defer func() { c.quantified = c.quantified[:len(c.quantified)-1] }()
	some := func(where func() *node) *node { return c.exists(v.field, c.within(v.field, where)) }
	switch {
	case !q.All:
		return c.negateIf(negated, some(func() *node { return c.cond(q.Where, false) }), c.always)
	case negated:
		return some(func() *node { return c.cond(q.Where, true) })
	}
	return c.complement(some(func() *node { return c.complement(c.cond(q.Where, false), c.always()) }), c.known(v)())
}

func (c *compiler) isNull(value syntax.Expr, negated bool) *node {
	if f, ok := value.(*syntax.Field); ok {
		return c.negateIf(!negated, c.isPresent(c.field(*f)), c.always)
	}
	return c.negateIf(!negated, c.hasValue(c.held(value)), c.always)
}

func (c *compiler) isPresent(f *field) *node {
	return c.dense(test{"present", f, nil}, f, func(m *Machine) bitmap.Bits { return m.columns[f.id].Present })
}

func (c *compiler) isEmpty(f *field) *node {
	return c.dense(test{"empty", f, nil}, f, func(m *Machine) bitmap.Bits {
		column := &m.columns[f.id]
		empty := m.arena.Copy(m.table(f.scope).All, column.Len).Remove(column.Present)
		add := func(rows bitmap.Bits, offsets []int32) {
			for row := range rows.Rows() {
				if offsets[row] == offsets[row+1] {
					empty.Set(row)
				}
			}
		}
		add(column.Texts.Rows, column.Texts.Offsets)
		add(column.Lists, column.Offsets)
		return empty
	})
}

func (c *compiler) flags(cond *syntax.Flags, negated bool) *node {
	v := c.read(cond.Value, bind.Flags)
	var want uint64
	if cond.All {
		want = cond.Mask
	}
	equal := c.dense(test{"masked", v, [2]uint64{cond.Mask, want}}, v.field, func(m *Machine) bitmap.Bits {
		ints := m.views[v.id].Ints
		if ints.Rows == nil {
			return m.arena.None(m.len(v.field.scope))
		}
		yes := m.arena.Bits(len(ints.Values))
		m.kernels.MaskedEqual(yes, bind.Unsigned(ints.Values), cond.Mask, want)
		return yes.Keep(ints.Rows)
	})
	return c.negateIf(negated == cond.All, equal, c.known(v))
}

func (c *compiler) inLookup(cond *syntax.InLookup, negated bool) *node {
	set, v := c.inputs.Lookups[cond.Lookup], c.keyView(cond.Lookup, cond.Value)
	switch {
	case cond.Lookup.IsTable():
		return c.inTable(cond.Lookup, v, negated)
	case cond.Lookup.Kind == syntax.StringSet:
		return c.negateIf(negated, c.inStrings(v, cond.Lookup, set.Strings), c.known(v))
	case cond.Lookup.Kind == syntax.IntSet:
		return c.negateIf(negated, c.sparse("ints", v, cond.Lookup, func() sparse {
			return func(m *Machine, yes, need bitmap.Bits) {
				numbers := &m.views[v.id].Numbers
				for row := range need.Rows() {
					if i, ok := numbers.At(row).Int64(); ok && set.Ints.Contains(i) {
						yes.Set(row)
					}
				}
			}
		}), c.known(v))
	default:
		return c.inNetworks(cond.Value, cond.Lookup, set.Networks, negated)
	}
}
