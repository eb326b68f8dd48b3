package analysis

import (
	"math"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// subject is a field read one way. Intervals and sets are never compared with
// each other.
type subject struct {
	field string
	isSet bool
}

// demand is what one rule allows of one subject.
type demand struct {
	subject
	id int // of subject
	// low and high bound an interval and are included. They count on a scale
	// where the file's nth smallest literal is 2n and odd places are the gaps.
	low, high int
	members   []int // of a set: the ids of its texts, ascending
}

type rule struct {
	demands []demand
	dead    bool // some field's comparisons exclude each other
}

// bound is one comparison of a field with a number.
type bound struct {
	order syntax.Order
	value number.Number
}

// test is one condition that the analysis understands. With no bounds and no
// texts it allows any number.
type test struct {
	subject
	bounds []bound
	texts  []syntax.Literal
}

func demandsOf(rules []*syntax.Rule) []rule {
	tests := make([][]test, len(rules))
	var scale []number.Number
	for i, r := range rules {
		tests[i] = appendTests(nil, r.Condition)
		for _, t := range tests[i] {
			for _, b := range t.bounds {
				scale = append(scale, b.value)
			}
		}
	}
	slices.SortFunc(scale, number.Compare)

	subjects, texts := map[subject]int{}, map[string]int{}
	result := make([]rule, len(rules))
	for i := range result {
		r, places := &result[i], map[subject]int{}
		for _, t := range tests[i] {
			place := intern(places, t.subject)
			first := place == len(r.demands)
			if first {
				r.demands = append(r.demands, demand{subject: t.subject, id: intern(subjects, t.subject), low: math.MinInt, high: math.MaxInt})
			}
			d := &r.demands[place]
			for _, l := range t.texts {
				d.members = append(d.members, intern(texts, l.Text))
			}
			for _, b := range t.bounds {
				n, _ := slices.BinarySearchFunc(scale, b.value, number.Compare)
				d.narrow(b.order, 2*n)
			}
			r.dead = r.dead || !first && d.low > d.high
		}
		for j := range r.demands {
			slices.Sort(r.demands[j].members)
			r.demands[j].members = slices.Compact(r.demands[j].members)
		}
	}
	return result
}

func intern[K comparable](ids map[K]int, key K) int {
	id, ok := ids[key]
	if !ok {
		id = len(ids)
		ids[key] = id
	}
	return id
}

func (d *demand) narrow(order syntax.Order, place int) {
	switch order {
	case syntax.Less:
		d.high = min(d.high, place-1)
	case syntax.LessEqual:
		d.high = min(d.high, place)
	case syntax.Greater:
		d.low = max(d.low, place+1)
	case syntax.GreaterEqual:
		d.low = max(d.low, place)
	case syntax.Equal:
		d.low, d.high = max(d.low, place), min(d.high, place)
	}
}

var mirrored = [...]syntax.Order{
	syntax.Less: syntax.Greater, syntax.LessEqual: syntax.GreaterEqual,
	syntax.Greater: syntax.Less, syntax.GreaterEqual: syntax.LessEqual, syntax.Equal: syntax.Equal,
}

// boundOf returns the field and bound of a comparison between a field and a literal.
func boundOf(c syntax.Cond) (*syntax.Field, bound) {
	if c, ok := c.(*syntax.Compare); ok {
		left, right, order := c.Left, c.Right, c.Order
		if _, ok := left.(*syntax.Literal); ok {
			left, right, order = right, left, mirrored[order]
		}
		f, _ := left.(*syntax.Field)
		if l, ok := right.(*syntax.Literal); ok {
			return f, bound{order, l.Number}
		}
	}
	return nil, bound{}
}

func appendTests(tests []test, c syntax.Cond) []test {
	switch c := c.(type) {
	case *syntax.And:
		// A range is one test. Its two comparisons share the node of their field.
		if len(c.Terms) == 2 {
			f, low := boundOf(c.Terms[0])
			if g, high := boundOf(c.Terms[1]); f != nil && f == g {
				return append(tests, test{subject: subject{field: f.Path}, bounds: []bound{low, high}})
			}
		}
		for _, term := range c.Terms {
			tests = appendTests(tests, term)
		}
	case *syntax.Compare:
		if f, b := boundOf(c); f != nil {
			return append(tests, test{subject: subject{field: f.Path}, bounds: []bound{b}})
		}
	case *syntax.Named:
		return appendTests(tests, c.Value.Cond)
	case *syntax.In:
		switch f, ok := c.Value.(*syntax.Field); {
		case !ok:
		case c.Operator == "eq" && c.Values[0].IsNumber:
			return append(tests, test{subject: subject{field: f.Path}, bounds: []bound{{syntax.Equal, c.Values[0].Number}}})
		case c.Operator == "eq" || c.Operator == "in":
			return append(tests, test{subject: subject{f.Path, true}, texts: c.Values})
		}
	case *syntax.Not:
		if in, ok := c.Term.(*syntax.In); ok && in.Operator == "neq" && in.Values[0].IsNumber && isField(in.Value) {
			return append(tests, test{subject: subject{field: in.Value.(*syntax.Field).Path}})
		}
	}
	return tests
}
