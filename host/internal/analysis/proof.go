package analysis

import (
	"math"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// prover answers questions about where formulas are true. A yes holds for every
// record, in every mismatch mode; a no only means that no proof was found. So:
//
//   - Numbers are compared both exactly and in float32, as any column may be stored so.
//   - Any field may be an array. Two tests may then pass on different elements, and one
//     that asks for none passes on an empty array.
//   - Nothing is true for being "not false", as a test may be unknown.
type prover struct {
	// steps is the work that is left. Without any, every answer is no.
	steps int
	// scalars assumes that no field is an array where a single value is tested.
	scalars bool
	// clash is the last test that was found to be true nowhere, alone or beside another.
	clash *atom
}

func (p *prover) step(n int) bool {
	p.steps -= n
	return p.steps > 0
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// implies reports whether b is true wherever a is.
func (p *prover) implies(a, b *formula) bool {
	fromTerm := func(term *formula) bool { return p.implies(term, b) }
	toTerm := func(term *formula) bool { return p.implies(a, term) }
	switch {
	case a == b:
		return true
	case !p.step(1) || b.needs&^a.mentions != 0:
		return false
	case b.atom == nil && !b.or:
		return every(b.terms, toTerm)
	case a.atom == nil && a.or:
		return every(a.terms, fromTerm)
	case a.atom == nil || b.atom == nil:
		return slices.ContainsFunc(a.terms, fromTerm) || slices.ContainsFunc(b.terms, toTerm)
	}
	return p.settles(a.atom, b.atom, true)
}

// never reports whether f is true nowhere.
func (p *prover) never(f *formula) bool {
	if f.atom != nil && f.defect != Never {
		if !p.scalars {
			p.clash = f.atom
		}
		return true
	}
	switch c := f.condition().(type) {
	case nil:
	case *syntax.In:
		return !f.negated && !c.All && len(f.members) == 0
	case *syntax.Quantifier:
		return !f.negated && !c.All && p.never(f.where)
	case *syntax.And:
		low, high := f.bounds[0], f.bounds[1]
		if f.negated || low.subject != high.subject || !within(low.sides, low.limit, high.sides^anySide, high.limit) {
			return false
		}
		p.clash = f.atom
		return true
	default:
		return false
	}
	if f.or {
		return every(f.terms, p.never)
	}
	for i, term := range f.terms {
		if p.never(term) || p.steps > 0 && slices.ContainsFunc(f.terms[:i], func(other *formula) bool { return p.excludes(term, other) }) {
			return true
		}
	}
	return false
}

func (f *formula) condition() syntax.Cond {
	if f.atom == nil {
		return nil
	}
	return f.cond
}

// excludes reports whether a and b are nowhere both true.
func (p *prover) excludes(a, b *formula) bool {
	if a.atom != nil || b.atom == nil && b.or {
		a, b = b, a
	}
	byTerm := func(term *formula) bool { return p.excludes(term, b) }
	switch {
	case !p.step(1) || a.mentions&b.mentions == 0:
		return false
	case a.atom == nil && a.or:
		return every(a.terms, byTerm)
	case a.atom == nil:
		return slices.ContainsFunc(a.terms, byTerm)
	case p.settles(a.atom, b.atom, false) || p.settles(b.atom, a.atom, false):
		p.clash = a.atom
		return true
	}
	return false
}

// settles reports whether, wherever a is true, b is true or, without truth, is not.
func (p *prover) settles(a, b *atom, truth bool) bool {
	if a.topic != b.topic {
		return false
	}
	// positive says that the test within b, without its not, is to be shown true.
	positive := truth != b.negated
	switch y := b.cond.(type) {
	case *syntax.IsNull:
		if _, same := a.cond.(*syntax.IsNull); same {
			return positive != a.negated
		}
		return !positive && a.present && isField(y.Value)
	case *syntax.IsEmpty:
		switch a.cond.(type) {
		case *syntax.IsEmpty:
			return positive != a.negated
		case *syntax.IsNull:
			return positive && !a.negated
		}
		return false
	case *syntax.Compare:
		return p.settlesComparison(a, b, truth)
	case *syntax.In:
		if x, ok := a.cond.(*syntax.In); ok && (p.scalars || a.computed) && !truth && !a.negated && !b.negated && !x.All && !y.All {
			return p.step(len(x.Values)+len(y.Values)) && disjoint(x.Values, y.Values)
		}
	}
	if positive {
		return !a.negated && p.narrower(a, b)
	}
	// Where a wider test is false, the narrower is not true. It is also known, if
	// both read the field alike.
	return a.negated && (!truth || a.reading == b.reading && a.where == b.where) && p.narrower(b, a)
}

func (p *prover) settlesComparison(a, b *atom, truth bool) bool {
	wanted := b.sides
	if !truth {
		wanted ^= anySide
	}
	switch x := a.cond.(type) {
	case *syntax.Compare:
		// On arrays, a test implies one of its own form and excludes one of the other.
		forms := !b.single || p.scalars || truth == (a.every == b.every)
		return forms && a.subject == b.subject && within(a.sides, a.limit, wanted, b.limit)
	case *syntax.In:
		return (p.scalars || a.computed) && !truth && !a.negated && !x.All && b.subject == b.topic && p.step(len(x.Values)) &&
			every(x.Values, func(l syntax.Literal) bool {
				return l.IsNumber && within(at, [2]number.Number{l.Number, l.Number.Single()}, wanted, b.limit)
			})
	}
	return false
}

// within reports whether the numbers on some sides of x all lie on the wanted sides of y.
func within(have side, x [2]number.Number, wanted side, y [2]number.Number) bool {
	for i := range x {
		reach := have
		switch c := number.Compare(x[i], y[i]); {
		case c < 0 && have&above == 0:
			reach = below
		case c > 0 && have&below == 0:
			reach = above
		case c != 0:
			return false
		}
		if reach&^wanted != 0 {
			return false
		}
	}
	return true
}

// narrower reports whether the test within b is true wherever that within a is.
// They have one topic.
func (p *prover) narrower(a, b *atom) bool {
	switch x := a.cond.(type) {
	case *syntax.In:
		y, ok := b.cond.(*syntax.In)
		// A time equals a literal only among literals that all spell times.
		if !ok || a.reading.times && !b.reading.times || len(a.members) > len(b.members) || !p.step(len(a.members)) {
			return false
		}
		if x.All && len(a.members) == 0 || y.All && len(b.members) != 1 {
			return a.test == b.test
		}
		for m := range a.members {
			if !b.members[m] {
				return false
			}
		}
		return true
	case *syntax.And:
		return b.bounds != nil && p.implies(a.bounds[0], b.bounds[0]) && p.implies(a.bounds[1], b.bounds[1])
	case *syntax.Text:
		y, ok := b.cond.(*syntax.Text)
		switch {
		case !ok || x.Op == syntax.EqualFold || y.Op == syntax.EqualFold:
		case y.Op == syntax.Contains:
			return strings.Contains(x.Text, y.Text)
		case x.Op == y.Op && y.Op == syntax.HasPrefix:
			return strings.HasPrefix(x.Text, y.Text)
		case x.Op == y.Op:
			return strings.HasSuffix(x.Text, y.Text)
		}
	case *syntax.Subnet:
		y, ok := b.cond.(*syntax.Subnet)
		return ok && x.Prefix.Bits() >= y.Prefix.Bits() && y.Prefix.Contains(x.Prefix.Addr())
	case *syntax.Quantifier:
		y, ok := b.cond.(*syntax.Quantifier)
		return ok && x.All == y.All && p.implies(a.where, b.where)
	}
	return a.test == b.test
}

// disjoint reports whether no value but an array equals a literal of each list.
func disjoint(xs, ys []syntax.Literal) bool {
	seen := map[any]bool{}
	for _, l := range xs {
		seen[likeness(l)] = true
	}
	return every(ys, func(l syntax.Literal) bool { return !seen[likeness(l)] })
}

// likeness is the same for two literals that one value can equal, as 1 and "1.0" can.
func likeness(l syntax.Literal) any {
	if l.IsNumber && !math.IsInf(l.Number.Float64(), 0) {
		return l.Number.Single()
	}
	if strings.EqualFold(strings.TrimLeft(l.Text, "+-."), "inf") {
		return number.Float(math.Inf(1 - 2*strings.Count(l.Text, "-")))
	}
	if n, ok := number.Parse(l.Text); ok {
		return n.Single()
	}
	if millis, _, ok := timestamp.Parse([]byte(l.Text)); ok {
		return number.Int(millis).Single()
	}
	switch strings.ToLower(l.Text) {
	case "true", "t":
		return number.Int(1)
	case "false", "f":
		return number.Int(0)
	}
	return l.Text
}
