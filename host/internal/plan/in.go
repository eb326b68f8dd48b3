package plan

import (
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/lookup"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// fewValues is the longest list that is tested value by value, so that other
// rules can share the tests. A longer one gets a hash set.
const fewValues = 16

func (c *compiler) in(cond *syntax.In, negated bool) *node {
	reading := c.inReading(cond)
	element := reading
	reading.Lists = true
	if cond.TestsArray() && !slices.ContainsFunc(cond.Values, func(l syntax.Literal) bool { return bind.ListLike.Holds([]byte(l.Text)) }) {
		reading.Doubt = bind.ListLike
	}
	v := c.viewOf(cond.Value, reading)
	f := v.field
	oneOf := func(values []syntax.Literal) *node {
		if f.value != nil {
			return c.among(v, values)
		}
		op := oneOf{scalar: c.among(v, values)}
		op.elements = c.exists(f, c.within(f, func() *node {
			return c.among(c.view(c.fieldOf(c.scope(), "", false), element), values)
		}))
		return share(c, op, func() *node {
			op.scalar.uses++
			op.elements.uses++
			return c.node(op.scalar.cost, op.scalar.lazy, op)
		})
	}
	if !cond.All {
		return c.negateIf(negated, oneOf(cond.Values), c.known(v))
	}
	var terms []*node
	if len(cond.Values) == 0 {
		terms = append(terms, c.known(v)())
	}
	for i := range cond.Values {
		terms = append(terms, oneOf(cond.Values[i:i+1]))
	}
	return c.negateIf(negated, c.junction(false, terms...), c.known(v))
}

func (c *compiler) inReading(cond *syntax.In) bind.Reading {
	switch c.hint(cond.Value) {
	case syntax.HintText:
		return bind.Reading{As: bind.Text}
	case syntax.HintBool:
		return bind.Reading{As: bind.Bool}
	case syntax.HintNumber, syntax.HintFloat32, syntax.HintTime:
		return bind.Reading{As: c.numberKind(cond.Value)}
	}
	r := bind.Reading{As: bind.Scalar, Times: len(cond.Values) > 0}
	for _, literal := range cond.Values {
		r.Numbers = r.Numbers || literal.IsNumber
		r.Bools = r.Bools || literal.IsBool
		r.Texts = r.Texts || !literal.IsNumber && !literal.IsBool
		_, _, isTime := timestamp.Parse([]byte(literal.Text))
		r.Times = r.Times && isTime
	}
	if r.Texts && !r.Numbers && !r.Bools && !r.Times {
		return bind.Reading{As: bind.Text}
	}
	if r.Bools && !r.Numbers && !r.Texts {
		return bind.Reading{As: bind.Bool}
	}
	r.Cells = r.Numbers && len(cellsOf(cond.Value)) > 0
	if r.Cells && !r.Texts && !r.Bools {
		return bind.Reading{As: bind.Number}
	}
	return r
}

// oneOf tests a value that is usually a scalar, but may be an array.
type oneOf struct{ scalar, elements *node }

func (op oneOf) run(m *Machine, need bitmap.Bits, out *truth) {
	scalar := m.truth(op.scalar, need)
	lists := m.table(op.elements.op.(exists).list.elements) != nil
	if !lists {
		out.yes, out.occupied = scalar.yes, scalar.occupied
		return
	}
	if out.yes == nil {
		out.yes = m.arena.None(m.len(op.scalar.scope))
	}
	out.yes.Add(scalar.yes).Add(m.truth(op.elements, need).yes)
}

// among returns the node that is true where a scalar of v is one of values.
func (c *compiler) among(v *view, values []syntax.Literal) *node {
	var texts []string
	var numbers []number.Number
	var terms []*node
	as := v.reading.As
	for _, literal := range values {
		if as == bind.Text || as == bind.Scalar {
			texts = append(texts, literal.Text)
		}
		if literal.IsNumber && as != bind.Text {
			numbers = append(numbers, literal.Number)
		}
		if literal.IsNumber && as == bind.Scalar {
			c.checkLiteralBesideTime(v.field, literal.Number)
		}
		if v.reading.Times {
			millis, _ := v.reading.Time.Literal(literal.Text)
			numbers = append(numbers, number.Int(millis))
		}
		if literal.IsBool && as != bind.Text {
			terms = append(terms, c.equalBool(v, literal.Bool))
		}
	}
	slices.Sort(texts)
	if len(texts) > fewValues {
		key := [2]any{len(texts), strings.Join(texts, "\xff")}
		terms = append(terms, c.inStrings(v, key, lookup.NewStrings(texts)))
	} else {
		for _, text := range texts {
			terms = append(terms, c.equalText(v, text))
		}
	}
	if len(numbers) > fewValues {
		terms = append(terms, c.inNumbers(v, numbers))
	} else {
		for _, n := range numbers {
			terms = append(terms, c.compare(c.numbers(v), kernel.Equal, c.literal(n)))
		}
	}
	return c.junction(true, terms...)
}

func (c *compiler) equalBool(v *view, want bool) *node {
	return c.dense(test{"bool", v, want}, v.field, func(m *Machine) bitmap.Bits {
		bools, n := m.views[v.id].Bools, m.len(v.field.scope)
		if want {
			return m.arena.Copy(bools.True, n)
		}
		return m.arena.Copy(bools.Rows, n).Remove(bools.True)
	})
}

func (c *compiler) inNumbers(v *view, numbers []number.Number) *node {
	slices.SortFunc(numbers, number.Compare)
	var key []byte
	for _, n := range numbers {
		key = append(n.Append(key), ' ')
	}
	return c.sparse("numbers", v, string(key), func() sparse {
		exact, singles := map[number.Number]bool{}, map[number.Number]bool{}
		for _, n := range numbers {
			exact[n], singles[n.Single()] = true, true
		}
		return func(m *Machine, yes, need bitmap.Bits) {
			values := &m.views[v.id].Numbers
			for row := range need.Keep(m.binder.Rows(values, m.len(v.field.scope))).Rows() {
				set := exact
				if values.Singles.Rows.Has(row) {
					set = singles
				}
				if set[values.At(row)] {
					yes.Set(row)
				}
			}
		}
	})
}
