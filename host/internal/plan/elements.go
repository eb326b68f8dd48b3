package plan

import (
	"context"
	"runtime"
	"sync"

	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/budget"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// A test of a single value asks of an array whether any element passes. Most fields never
// hold one, so a plan has only the tests of scalars. A machine that meets an array where
// it matters moves, for good, to a second plan of the same rules that has both. The two
// agree on every index that an Outcome holds.

// secondPlan is compiled when it is first needed.
type secondPlan struct {
	file *syntax.File
	// account is that of the first plan.
	account *budget.Account

	mu sync.Mutex
	// plan and its account are guarded by mu.
	plan *Plan
	own  *budget.Account
}

// withArrays returns the plan that also tests the elements of arrays. It fails if ctx
// ends or the budget has no room, and may then be called again.
func (p *Plan) withArrays(ctx context.Context) (_ *Plan, err error) {
	p.second.mu.Lock()
	defer p.second.mu.Unlock()
	if p.second.plan != nil {
		return p.second.plan, nil
	}
	inputs := p.inputs
	inputs.arrays, inputs.Account = true, p.second.account.Another(ctx)
	defer func() {
		fault := recover()
		if stop, ok := fault.(budget.Stop); ok {
			inputs.Account.Close()
			err = stop.Err
		} else if fault != nil {
			panic(fault)
		}
	}()
	// Rules that compiled once have no problems.
	second, _ := Compile(p.second.file, inputs)
	if inputs.Account != nil {
		runtime.AddCleanup(second, (*budget.Account).Close, inputs.Account)
	}
	second.serial, p.second.plan, p.second.own = p.serial, second, inputs.Account
	return second, nil
}

// Close gives back what was charged after the load.
func (p *Plan) Close() {
	p.second.mu.Lock()
	defer p.second.mu.Unlock()
	if p.second.own != nil {
		p.second.own.Close()
	}
}

// untestedArrays yields the fields of the block that have an array whose elements the plan should test, and cannot.
func (m *Machine) untestedArrays(yield func(*field) bool) {
	if m.plan.inputs.arrays {
		return
	}
	for _, s := range m.plan.scopes {
		for _, f := range s.fields {
			if f.single && m.table(s) != nil && m.columns[f.id].Lists != nil && !yield(f) {
				return
			}
		}
	}
}

// moveToSecondPlan reports whether the block needs the second plan and the machine now has it.
// If the budget has no room for that, it is not asked again during the batch.
func (m *Machine) moveToSecondPlan() bool {
	if m.noSecondPlan != nil {
		return false
	}
	for range m.untestedArrays {
		second, err := m.plan.withArrays(m.ctx)
		if err != nil {
			m.noSecondPlan, m.err = err, m.ctx.Err()
			return false
		}
		m.adopt(second)
		return true
	}
	return false
}

// rejectArrays rejects the records that need the second plan, so that the others are decided.
func (m *Machine) rejectArrays() {
	reason := "the record has an array where the rules test one value, and there is " + m.noSecondPlan.Error()
	for f := range m.untestedArrays {
		for row := range m.columns[f.id].Lists.Rows() {
			row = m.record(f.scope, row)
			m.live.Clear(row)
			m.out.Rejected = append(m.out.Rejected, Rejection{m.start + row, TooLarge, m.plan.Fields[f.report], reason})
		}
	}
}

// standIn is the field that is read in place of the subject of the test being compiled.
type standIn struct {
	subject syntax.Field
	field   *field
	// single says that the test is one of a single value, and field may hold an array.
	single bool
}

var noStandIn standIn

// cond returns the node that is true where cond is true or, when negated, false.
func (c *compiler) cond(cond syntax.Cond, negated bool) *node {
	subject, single := syntax.Subject(cond)
	if subject == nil || c.standIn.field != nil && c.standIn.subject == *subject {
		return c.test(cond, negated)
	}
	if in, ok := cond.(*syntax.In); ok && in.All && len(in.Values) > 1 {
		// Each value may be found in another element.
		terms := make([]*node, len(in.Values))
		for i := range in.Values {
			one := *in
			one.Values = in.Values[i : i+1]
			terms[i] = c.cond(&one, negated)
		}
		return c.junction(negated, terms...)
	}
	if !c.checkPath(*subject) {
		return c.constant(false)
	}
	return c.testPath(cond, standIn{subject: *subject, single: single}, c.scopeOf(*subject), subject.Path, negated)
}

// testPath compiles cond with its subject at a path from the rows of a scope. A key that
// holds the brackets of syntax.Each comes before the elements that they stand for.
func (c *compiler) testPath(cond syntax.Cond, in standIn, from *scope, path string, negated bool) *node {
	_, isQuantifier := cond.(*syntax.Quantifier)
	in.field = c.repeat(c.fieldOf(from, path, isQuantifier), c.scope())
	own := c.testValue(cond, in, negated)
	array, rest, each := syntax.CutEach(path)
	if !each {
		return own
	}
	// A path is null or empty when no element has a value, so those tests look for one that fails.
	var lacks bool
	switch cond.(type) {
	case *syntax.IsNull, *syntax.IsEmpty:
		lacks = true
	}
	list := c.view(c.repeat(c.fieldOf(from, array, true), c.scope()), bind.Reading{As: bind.List})
	elements := c.exists(list.field, c.within(list.field, func() *node { return c.testPath(cond, in, c.scope(), rest, lacks) }))
	known := c.known(list)
	if lacks || isQuantifier {
		known = c.always
	}
	elements = c.negateIf(negated != lacks, elements, known)
	hasKey := c.isPresent(in.field)
	return c.junction(true, c.junction(false, hasKey, own), c.junction(false, c.complement(hasKey, c.always()), elements))
}

// testValue compiles cond on a field that, for a test of a single value, may hold an array.
func (c *compiler) testValue(cond syntax.Cond, in standIn, negated bool) *node {
	scalar := c.testInstead(cond, in, negated)
	if !in.single || !c.inputs.arrays {
		return scalar
	}
	op := elementwise{list: in.field, scalar: scalar, negated: negated}
	op.whole = c.testInstead(cond, in, false)
	op.some = c.exists(in.field, c.within(in.field, func() *node {
		return c.testInstead(cond, standIn{subject: in.subject, field: c.fieldOf(c.scope(), "", false)}, false)
	}))
	return share(c, op, func() *node {
		op.scalar.uses++
		op.whole.uses++
		op.some.uses++
		return c.node(scalar.cost, scalar.lazy, op)
	})
}

func (c *compiler) testInstead(cond syntax.Cond, in standIn, negated bool) *node {
	outer := c.standIn
	c.standIn = in
	n := c.test(cond, negated)
	c.standIn = outer
	return n
}

// elementwise is a test of a value that may be an array. That passes if some element
// passes or, when negated, if none does. A format with no types gives the characters of
// what may be a list too, and whole tests those as one more element.
type elementwise struct {
	list                *field
	scalar, whole, some *node
	negated             bool
}

func (op elementwise) run(m *Machine, need bitmap.Bits, out *truth) {
	scalar, lists := m.truth(op.scalar, need), m.columns[op.list.id].Lists
	if lists == nil {
		out.yes, out.occupied = scalar.yes, scalar.occupied
		return
	}
	if out.yes == nil {
		out.yes = m.arena.None(m.len(op.list.scope))
	}
	out.yes.Add(m.temp(scalar.yes, need).Keep(need).Remove(lists))
	arrays := m.temp(lists, need).Keep(need)
	if some := m.temp(m.truth(op.some, need).yes, need).Add(m.truth(op.whole, need).yes); op.negated {
		out.yes.Add(arrays.Remove(some))
	} else {
		out.yes.Add(arrays.Keep(some))
	}
}

// checkPath reports whether f has few enough brackets, and the problem if it has not.
func (c *compiler) checkPath(f syntax.Field) bool {
	ok := bracketsIn(f.Path) <= syntax.MaxBrackets
	if !ok {
		c.problem(f.Pos, "", "a field's name may have at most %d pairs of brackets", syntax.MaxBrackets)
	}
	return ok
}
