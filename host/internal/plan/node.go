package plan

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

// Rough costs of a row, by which the terms of a junction are ordered.
const (
	costKernel = 1
	costText   = 4
	costRow    = 16
	costRegex  = 64
	costPlugin = 1024
	costModel  = 4096
)

// node is a condition without negation above its tests.
type node struct {
	id    int
	scope *scope
	cost  int
	// lazy nodes run only on the rows that are asked for.
	lazy bool
	// uses counts parents. With only one, no row is asked for twice.
	uses int
	op   operation
}

// operation is what a node computes.
type operation interface {
	// run adds to out the rows of need for which the condition is true. For a
	// node that is not lazy, need is every row and run sets out.yes.
	run(m *Machine, need bitmap.Bits, out *truth)
}

// fallible is an operation that can depend on a plugin, a model or the limit of a function.
type fallible interface {
	// blame visits the failed calls that keep a row of maybe from being decided.
	// A culprit indexes the plan's Plugins followed by its Models, or is its limitCulprit.
	blame(m *Machine, row int, visit func(culprit int, reason string))
}

// truth is a node's result in the current block. It is exact on the rows that
// were asked for, and claims nothing false about the others.
type truth struct {
	block uint64
	yes   bitmap.Bits
	// maybe are the rows that are not in yes, but would be for some answer to the
	// calls that failed. It is nil when there are none.
	maybe bitmap.Bits
	done  bitmap.Bits
	// occupied is that of yes, if it is known without reading yes.
	occupied *occupancy
}

func (c *compiler) node(cost int, lazy bool, op operation) *node {
	return &node{id: next(&c.nodes), scope: c.scope(), cost: cost, lazy: lazy, op: op}
}

// truth returns the result of n, which is exact at least on need.
func (m *Machine) truth(n *node, need bitmap.Bits) *truth {
	t, table := &m.truths[n.id], m.table(n.scope)
	m.spend(table.Len / 4)
	if t.block != m.block {
		*t = truth{block: m.block}
		if !n.lazy {
			n.op.run(m, table.All, t)
			return t
		}
		t.yes = m.arena.None(table.Len)
		if n.uses > 1 {
			t.done = m.arena.None(table.Len)
		}
	}
	if !n.lazy {
		return t
	}
	mark := m.stack.Mark()
	if t.done == nil {
		n.op.run(m, need, t)
	} else if todo := m.stack.Bits(table.Len); m.kernels.AndNot(todo, need, t.done) {
		m.kernels.Or(t.done, t.done, todo)
		n.op.run(m, todo, t)
	}
	m.stack.Rewind(mark)
	return t
}

// doubt adds rows, which run may change, to out.maybe.
func (m *Machine) doubt(out *truth, rows bitmap.Bits) {
	if !rows.Remove(out.yes).Any() {
		return
	}
	if out.maybe == nil {
		out.maybe = m.arena.None(64 * len(rows))
	}
	out.maybe.Add(rows)
}

// temp returns a copy of a set on the stack, as long as like.
func (m *Machine) temp(rows, like bitmap.Bits) bitmap.Bits { return m.stack.Copy(rows, 64*len(like)) }

func (n *node) blame(m *Machine, row int, visit func(int, string)) {
	if t := &m.truths[n.id]; t.block == m.block && t.maybe.Has(row) {
		m.spend(costRow)
		n.op.(fallible).blame(m, row, visit)
	}
}

// junction is a conjunction or a disjunction, cheapest term first.
type junction struct {
	any   bool
	terms []*node
}

func (c *compiler) junction(anyOf bool, terms ...*node) *node {
	var flat []*node
	for _, term := range terms {
		// A short junction of the same kind dissolves, so that its terms are ordered with ours.
		if j, ok := term.op.(*junction); ok && j.any == anyOf && len(j.terms) <= 4 {
			flat = append(flat, j.terms...)
		} else {
			flat = append(flat, term)
		}
	}
	slices.SortFunc(flat, func(a, b *node) int { return cmp.Or(cmp.Compare(a.cost, b.cost), cmp.Compare(a.id, b.id)) })
	flat = slices.Compact(flat)
	switch len(flat) {
	case 0:
		return c.constant(!anyOf)
	case 1:
		return flat[0]
	}
	var ids []byte
	for _, term := range flat {
		ids = binary.AppendUvarint(ids, uint64(term.id))
	}
	type key struct {
		any bool
		ids string
	}
	return share(c, key{anyOf, string(ids)}, func() *node {
		// A conjunction is always lazy, since it can stop at a term that no needed row passes.
		cost, lazy := 0, !anyOf
		for _, term := range flat {
			term.uses++
			cost, lazy = cost+term.cost, lazy || term.lazy
		}
		return c.node(cost, lazy, &junction{anyOf, flat})
	})
}

func (j *junction) run(m *Machine, need bitmap.Bits, out *truth) {
	if j.any {
		j.runOr(m, need, out)
	} else {
		j.runAnd(m, need, out)
	}
}

func (j *junction) runAnd(m *Machine, need bitmap.Bits, out *truth) {
	open := m.stack.Bits(64 * len(need))
	var doubtful bitmap.Bits
	for _, term := range j.terms {
		t := m.truth(term, need)
		possible := t.yes
		if t.maybe != nil {
			doubtful, possible = m.temp(doubtful, need).Add(t.maybe), m.temp(t.yes, need).Add(t.maybe)
		}
		if !m.kernels.And(open, need, possible) {
			return
		}
		need = open
	}
	if doubtful != nil {
		m.doubt(out, doubtful.Keep(open))
		open.Remove(doubtful)
	}
	m.kernels.Or(out.yes, out.yes, open)
}

func (j *junction) runOr(m *Machine, need bitmap.Bits, out *truth) {
	open := m.temp(need, need)
	var doubtful bitmap.Bits
	for _, term := range j.terms {
		t := m.truth(term, open)
		if t.maybe != nil {
			doubtful = m.temp(doubtful, need).Add(t.maybe)
		}
		if !m.kernels.AndNot(open, open, t.yes) {
			break
		}
	}
	if doubtful != nil {
		m.doubt(out, doubtful.Keep(open))
	}
	if out.yes == nil {
		out.yes = m.arena.None(64 * len(need))
	}
	m.kernels.AndNot(open, need, open)
	m.kernels.Or(out.yes, out.yes, open)
}

func (j *junction) blame(m *Machine, row int, visit func(int, string)) {
	for _, term := range j.terms {
		term.blame(m, row, visit)
	}
}

type constant struct {
	scope *scope
	value bool
}

func (c *compiler) constant(value bool) *node {
	op := constant{c.scope(), value}
	return share(c, op, func() *node { return c.node(0, false, op) })
}

func (op constant) run(m *Machine, all bitmap.Bits, out *truth) {
	out.yes = all
	if !op.value {
		out.yes = m.arena.None(m.len(op.scope))
	}
}

// complement is true where known is and of is not. With known the rows on which
// of can be decided, that is its negation.
type complement struct{ of, known *node }

func (c *compiler) complement(of, known *node) *node {
	op := complement{of, known}
	return share(c, op, func() *node {
		of.uses++
		known.uses++
		return c.node(of.cost+known.cost, of.lazy || known.lazy, op)
	})
}

// negateIf returns of or, when negated, its complement.
func (c *compiler) negateIf(negated bool, of *node, known func() *node) *node {
	if negated {
		return c.complement(of, known())
	}
	return of
}

func (op complement) run(m *Machine, need bitmap.Bits, out *truth) {
	if out.yes == nil {
		out.yes = m.arena.None(m.len(op.of.scope))
	}
	rows, known := m.stack.Bits(64*len(need)), m.truth(op.known, need)
	possible := known.yes
	if known.maybe != nil {
		possible = m.temp(known.yes, need).Add(known.maybe)
	}
	if !m.kernels.And(rows, need, possible) {
		return
	}
	t := m.truth(op.of, rows)
	m.kernels.AndNot(rows, rows, t.yes)
	if t.maybe != nil || known.maybe != nil {
		doubtful := m.temp(t.maybe, need).Add(known.maybe).Keep(rows)
		rows.Remove(doubtful)
		m.doubt(out, doubtful)
	}
	m.kernels.Or(out.yes, out.yes, rows)
}

func (op complement) blame(m *Machine, row int, visit func(int, string)) {
	op.of.blame(m, row, visit)
	op.known.blame(m, row, visit)
}

// exists is true where some element of an array makes a condition true.
type exists struct {
	list  *field
	where *node
}

func (c *compiler) exists(list *field, where *node) *node {
	op := exists{list, where}
	return share(c, op, func() *node {
		where.uses++
		return c.node(costRow+where.cost, true, op)
	})
}

func (op exists) run(m *Machine, need bitmap.Bits, out *truth) {
	table, column := m.table(op.list.elements), &m.columns[op.list.id]
	if table == nil {
		return
	}
	wanted := table.All
	if op.where.lazy {
		wanted = m.stack.None(table.Len)
		for e, row := range m.scopes[op.list.elements.id].parents {
			if need.Has(int(row)) {
				wanted.Set(e)
			}
		}
	}
	t, doubtful := m.truth(op.where, wanted), m.temp(nil, need)
	for row := range m.temp(need, need).Keep(column.Lists).Rows() {
		if start, end := int(column.Offsets[row]), int(column.Offsets[row+1]); t.yes.AnyIn(start, end) {
			out.yes.Set(row)
		} else if t.maybe != nil && t.maybe.AnyIn(start, end) {
			doubtful.Set(row)
		}
	}
	m.doubt(out, doubtful)
}

func (op exists) blame(m *Machine, row int, visit func(int, string)) {
	offsets := m.columns[op.list.id].Offsets
	for e := offsets[row]; e < offsets[row+1]; e++ {
		op.where.blame(m, int(e), visit)
	}
}

// dense is an operation that finds its rows at once.
type dense func(m *Machine) bitmap.Bits

func (op dense) run(m *Machine, _ bitmap.Bits, out *truth) { out.yes = op(m) }

// sparse is an operation that adds to yes the rows of need that pass.
type sparse func(m *Machine, yes, need bitmap.Bits)

func (op sparse) run(m *Machine, need bitmap.Bits, out *truth) { op(m, out.yes, need) }

// test is the key of a dense or sparse operation.
type test struct {
	name    string
	subject any
	operand any
}

// dense shares a test of the column or the views of f.
func (c *compiler) dense(key test, f *field, op dense) *node {
	return share(c, key, func() *node { return c.testNode(costKernel, false, op, f) })
}

// sparse shares a test that runs on the rows of v that are needed and known. It may read other fields too.
func (c *compiler) sparse(name string, v *view, operand any, build func() sparse, others ...*field) *node {
	return share(c, test{name, v, operand}, func() *node {
		op := build()
		return c.testNode(costRow, true, sparse(func(m *Machine, yes, need bitmap.Bits) {
			if rows := m.stack.Bits(64 * len(need)); m.kernels.And(rows, need, m.views[v.id].Known) {
				op(m, yes, rows)
			}
		}), append(others, v.field)...)
	})
}

// known returns the node that is true where v has a value.
func (c *compiler) known(v *view) func() *node {
	return func() *node {
		return c.dense(test{"known", v, nil}, v.field, func(m *Machine) bitmap.Bits { return m.views[v.id].Known })
	}
}

func (c *compiler) always() *node { return c.constant(true) }
