package plan

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Tracer is a Machine that can be asked, after a Run on one row, about any part
// of any rule. Its plan is compiled with a further rule for each part, for its
// negation and for each value that it computes. Those run only when asked for,
// so the outcome of Run is that of the plain plan.
//
// A row is 0 for the record, or one that Elements gave.
type Tracer struct {
	*Machine
	// Outlines runs parallel to the rules.
	Outlines []*syntax.Outline
	// Values has the values that the rules use, in file order.
	Values []TracedValue
	probes map[*syntax.Outline]*probe
}

// TracedValue is a named value with its outline.
type TracedValue struct {
	*syntax.Value
	Outline *syntax.Outline
}

type probe struct {
	yes, no *node
	// values runs parallel to the outline's Reads, and is nil for a field.
	values []*node
}

// NewTracer returns a tracer for p, which was compiled from f.
func (p *Plan) NewTracer(f *syntax.File) *Tracer {
	t := &Tracer{probes: map[*syntax.Outline]*probe{}}
	derived := *f
	derived.Rules = slices.Clip(f.Rules)
	type target struct {
		node  **node
		depth int
	}
	var targets []target
	add := func(to **node, c syntax.Cond, arrays []syntax.Field) {
		for _, array := range slices.Backward(arrays) {
			c = &syntax.Quantifier{Field: array, Where: c}
		}
		derived.Rules = append(derived.Rules, &syntax.Rule{Shadow: true, Condition: c})
		targets = append(targets, target{to, len(arrays)})
	}
	var walk func(o *syntax.Outline, arrays []syntax.Field)
	walk = func(o *syntax.Outline, arrays []syntax.Field) {
		probe := &probe{values: make([]*node, len(o.Reads))}
		t.probes[o] = probe
		add(&probe.yes, o.Cond, arrays)
		add(&probe.no, &syntax.Not{Term: o.Cond}, arrays)
		for i, read := range o.Reads {
			if _, bare := read.Expr.(*syntax.Field); !bare {
				add(&probe.values[i], &syntax.Not{Term: &syntax.IsNull{Value: read.Expr}}, arrays)
			}
		}
		if q, ok := o.Cond.(*syntax.Quantifier); ok {
			arrays = append(slices.Clip(arrays), q.Field)
		}
		for _, term := range o.Terms {
			walk(term, arrays)
		}
	}
	for i, rule := range f.Rules {
		t.Outlines = append(t.Outlines, syntax.OutlineOf(rule.Condition))
		walk(t.Outlines[i], nil)
	}
	used := f.UsedValues(p.inputs.DedupeKeys)
	for _, v := range f.Values {
		// Of a field that only has paths below it read, nothing else is decoded.
		field, passedOn := v.Expr.(*syntax.Field)
		if used[v] && (!passedOn || syntax.HasEach(field.Path) || p.scopes[0].own(field.Path) != nil) {
			t.Values = append(t.Values, TracedValue{v, syntax.OutlineOfValue(v)})
			walk(t.Values[len(t.Values)-1].Outline, nil)
		}
	}

	// The parts of rules that compiled have no problems of their own.
	inputs := p.inputs
	inputs.arrays, inputs.probes = true, len(targets)
	traced, _ := Compile(&derived, inputs)
	for i, target := range targets {
		n := traced.rules[len(p.rules)+i]
		for range target.depth {
			n = n.op.(exists).where
		}
		// A node with several uses keeps its rows, and may be asked again.
		n.uses++
		*target.node = n
	}
	t.Machine = traced.NewMachine()
	t.keeps = true
	return t
}

// Err returns what kept a question from being answered.
func (t *Tracer) Err() error { return t.err }

func (t *Tracer) only(s *scope, row int) bitmap.Bits {
	need := t.stack.None(t.len(s))
	need.Set(row)
	return need
}

// Test says whether a condition is true or false on a row. When it is neither,
// failure is set if a call is to blame.
func (t *Tracer) Test(o *syntax.Outline, row int) (yes, no bool, failure string) {
	defer t.stack.Rewind(t.stack.Mark())
	p := t.probes[o]
	need := t.only(p.yes.scope, row)
	yes, no = t.truth(p.yes, need).yes.Has(row), t.truth(p.no, need).yes.Has(row)
	if !yes && !no {
		for _, n := range [...]*node{p.yes, p.no} {
			n.blame(t.Machine, row, func(_ int, reason string) { failure = reason })
		}
	}
	return yes, no, failure
}

// Elements returns the rows on which the where of a Quantifier is tested.
func (t *Tracer) Elements(o *syntax.Outline, row int) (start, end int) {
	list := t.probes[o.Terms[0]].yes.scope.list
	// The probes reach the elements as array_any does, to which a lone object is one. To array_all it is no array.
	for _, f := range list.scope.fields {
		if o.Cond.(*syntax.Quantifier).All && !f.path.Lone && f.from == list.from && f.path.Name == list.path.Name && !t.columns[f.id].Lists.Has(row) {
			return 0, 0
		}
	}
	return t.elements(list, row)
}

func (t *Tracer) elements(list *field, row int) (start, end int) {
	if column := &t.columns[list.id]; column.Lists.Has(row) {
		return int(column.Offsets[row]), int(column.Offsets[row+1])
	}
	return 0, 0
}

// Seen is a value as it was read; see host.Value.
type Seen struct{ Type, Value, Problem, Origin string }

// Read returns one of a condition's Reads.
func (t *Tracer) Read(o *syntax.Outline, read, row int) Seen {
	defer t.stack.Rewind(t.stack.Mark())
	p := t.probes[o]
	if f, ok := o.Reads[read].Expr.(*syntax.Field); ok {
		return t.field(*f, p.yes.scope, row)
	}
	v := p.values[read].op.(present).value
	state := t.value(v, t.only(v.scope, row))
	seen := Seen{Type: "unknown"}
	if state.rows.Has(row) {
		seen = seeValue(v.typ, &state.Lanes, row)
		if n, ok := v.plainNumber(state, row); ok {
			seen = Seen{Type: "number", Value: n.String()}
		}
	}
	if v.origin != nil && !state.failed.Has(row) {
		seen.Origin = v.origin(t.Machine, row)
	}
	if state.failed.Has(row) {
		seen.Problem = "history that it needs was let go"
	}
	v.blame(t.Machine, row, func(_ int, reason string) { seen.Problem = reason })
	return seen
}

// field finds f from a row of s.
func (t *Tracer) field(f syntax.Field, s *scope, row int) Seen {
	depth := 0
	for outer := s; outer.list != nil; outer = outer.list.scope {
		depth++
	}
	for ; depth > f.Depth; depth-- {
		s, row = s.list.scope, int(t.scopes[s.id].parents[row])
	}
	if own := s.own(f.Path); !syntax.HasEach(f.Path) || t.columns[own.id].Present.Has(row) {
		return t.see(own, row)
	}
	values := t.each(nil, s, f.Path, row)
	return Seen{Type: "array", Value: spellList(values[:min(len(values), mostSpelled)], len(values))}
}

// each appends the values that a path with syntax.Each stands for.
func (t *Tracer) each(values []Seen, s *scope, path string, row int) []Seen {
	own := s.own(path)
	array, rest, each := syntax.CutEach(path)
	if !each || t.columns[own.id].Present.Has(row) {
		return append(values, t.see(own, row))
	}
	// The field that the path leads through is the one whose elements have the rest.
	for _, f := range s.fields {
		if f.from == s && f.path.Name == array && f.elements != nil && f.elements.own(rest) != nil {
			for e, end := t.elements(f, row); e < end; e++ {
				values = t.each(values, f.elements, rest, e)
			}
			break
		}
	}
	return values
}

func (s *scope) own(path string) *field {
	if i := slices.IndexFunc(s.fields, func(f *field) bool { return f.from == s && f.path.Name == path }); i >= 0 {
		return s.fields[i]
	}
	return nil
}

func (t *Tracer) see(f *field, row int) Seen {
	column, seen := &t.columns[f.id], Seen{}
	switch {
	case !column.Present.Has(row):
		if column.NotJSON.Has(row) {
			return Seen{Type: "null", Problem: "expected JSON, found other text"}
		}
		return Seen{Type: "null"}
	case t.binder.Filled(&column.Lanes, column.Len).Has(row):
		seen = seeValue(function.Any, &column.Lanes, row)
	case column.Blobs.Has(row):
		seen.Type = "bytes"
	case column.Lists.Has(row) && f.elements == nil:
		// A decoder leaves out the elements that no rule reads.
		seen.Type = "array"
	case column.Lists.Has(row):
		seen = Seen{Type: "array", Value: t.spellArray(f, row)}
	default:
		seen.Type = "object"
	}
	for _, v := range f.views {
		if !t.views[v.id].Known.Has(row) && !v.reading.Try && (v.whole || !column.Lists.Has(row)) {
			seen.Problem = "expected " + v.reading.Wanted() + ", found " + column.Found(row)
		}
	}
	return seen
}

// spellArray lists the elements where the rules read them whole, and else counts them.
func (t *Tracer) spellArray(f *field, row int) string {
	start, end := t.elements(f, row)
	var first []Seen
	for e := start; e < min(end, start+mostSpelled) && f.elements.own("") != nil; e++ {
		first = append(first, t.see(f.elements.own(""), e))
	}
	return spellList(first, end-start)
}

// mostSpelled is how many elements of an array are shown.
const mostSpelled = 12

// spellList shows the first of some number of values.
func spellList(first []Seen, count int) string {
	var words []string
	for _, seen := range first {
		switch {
		case seen.Type == "text":
			words = append(words, strconv.Quote(seen.Value))
		case seen.Value == "":
			words = append(words, seen.Type)
		default:
			words = append(words, seen.Value)
		}
	}
	switch rest := strconv.Itoa(count - len(words)); {
	case rest == "0":
	case len(words) > 0:
		words = append(words, "and "+rest+" more")
	case rest == "1":
		words = append(words, "1 element")
	default:
		words = append(words, rest+" elements")
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// seeValue describes a row that has a value.
func seeValue(typ function.Type, l *bind.Lanes, row int) Seen {
	switch cell, text := cellOf(typ, l, row); cell.Kind {
	case Text:
		return Seen{Type: "text", Value: human.Clip(text, 256)}
	case Bool:
		return Seen{Type: "boolean", Value: strconv.FormatBool(cell.Bits != 0)}
	case Single:
		return Seen{Type: "number", Value: strconv.FormatFloat(l.Singles.Values[row], 'g', -1, 32)}
	case Instant, WallClock, Date:
		return Seen{Type: "time", Value: time.UnixMilli(int64(cell.Bits)).UTC().Format(timeLayouts[cell.Kind])}
	}
	return Seen{Type: "number", Value: l.At(row).String()}
}
