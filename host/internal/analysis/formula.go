package analysis

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

// formula is a condition in normal form: not stands only on tests, and the terms
// of a junction are flat, distinct and sorted. Each step keeps true, false and
// unknown apart, and equal formulas are one pointer.
type formula struct {
	id int
	// A formula with no atom is the conjunction of terms or, with or, their
	// disjunction. With no terms that is true, or false.
	*atom
	or    bool
	terms []*formula
	// mentions has a bit for the topic of each test, and one for each equality, which
	// only itself implies. needs has those that every formula which implies this one mentions.
	mentions, needs uint64
}

// atom is one test.
type atom struct {
	cond    syntax.Cond
	negated bool
	// test identifies cond.
	test int
	// topic identifies the field, or else the computed value, that is tested.
	// Tests of different topics say nothing about each other.
	topic int
	// name is the topic in words, or "".
	name string
	// present says that the test is true only where its field is not null.
	present bool
	// computed says that the topic is a computed value, and so no array.
	computed bool
	// defect is Negative or Itself if the test is true nowhere, and else Never.
	defect Defect

	// A comparison accepts the values of subject on some sides of limit.
	subject int
	sides   side
	limit   [2]number.Number // exact, and as float32
	// single says that the subject may be an array. That passes if some element is on
	// those sides or, with every, if none is on the others.
	single, every bool
	// bounds are the two comparisons of a range, which one element must pass.
	bounds []*formula
	// members and reading belong to In, and where to Quantifier.
	members map[member]bool
	reading reading
	where   *formula
}

type side uint8

const (
	below side = 1 << iota
	at
	above
	anySide = below | at | above
)

var sides = [...]side{
	syntax.Less: below, syntax.LessEqual: below | at, syntax.Equal: at, syntax.GreaterEqual: at | above, syntax.Greater: above,
}

func (s side) mirrored() side { return s&at | s&below<<2 | s&above>>2 }

// member is a literal without its place.
type member struct {
	text             string
	isNumber, isBool bool
}

// reading is what the literals of an In say about how its field is read.
type reading struct{ texts, numbers, bools, times bool }

// builder makes formulas.
type builder struct {
	formulas map[string]*formula
	ids      map[string]int
	// spelled has the id of each operand that holds conditions, which are dear to spell again.
	spelled map[any]int
	// depth counts the enclosing quantifiers.
	depth int
}

func newBuilder() *builder {
	return &builder{formulas: map[string]*formula{}, ids: map[string]int{}, spelled: map[any]int{}}
}

func (b *builder) share(key string, f formula) *formula {
	if b.formulas[key] == nil {
		f.id = len(b.formulas)
		b.formulas[key] = &f
	}
	return b.formulas[key]
}

func (b *builder) formula(c syntax.Cond, negated bool) *formula {
	subject, single := syntax.Subject(c)
	if subject != nil && syntax.HasEach(subject.Path) {
		return b.test(&atom{cond: opaque{c}, negated: negated})
	}
	switch c := c.(type) {
	case *syntax.Const:
		return b.junction(c.Value == negated, nil)
	case *syntax.Not:
		return b.formula(c.Term, !negated)
	case *syntax.Named:
		// Within a quantifier, the depths of the value's own fields would mean other arrays.
		if b.depth == 0 {
			return b.formula(c.Value.Cond, negated)
		}
	case *syntax.And:
		terms := b.formulasOf(c.Terms, negated && !single)
		if !single {
			return b.junction(negated, terms)
		}
		whole := b.test(&atom{cond: c, negated: negated, bounds: terms})
		if negated {
			return whole
		}
		// The bounds follow from the range, and let it be compared with other tests.
		return b.junction(false, append(slices.Clip(terms), whole))
	case *syntax.Or:
		return b.junction(!negated, b.formulasOf(c.Terms, negated))
	}
	return b.test(&atom{cond: c, negated: negated, single: single})
}

// opaque is a test on any element of a path, which is compared only with itself.
type opaque struct{ syntax.Cond }

func (b *builder) formulasOf(conds []syntax.Cond, negated bool) (terms []*formula) {
	for _, c := range conds {
		terms = append(terms, b.formula(c, negated))
	}
	return terms
}

func (b *builder) test(a *atom) *formula {
	key := b.describe(a)
	a.test = intern(b.ids, key)
	bits := uint64(1) << (a.topic % 64)
	if len(a.members) == 1 && !a.negated {
		bits |= 1 << (a.test % 64)
	}
	return b.share(strconv.FormatBool(a.negated)+key, formula{atom: a, mentions: bits, needs: bits})
}

func (b *builder) junction(or bool, terms []*formula) *formula {
	f := formula{or: or}
	for _, term := range terms {
		switch {
		case term.atom == nil && term.or == or:
			f.terms = append(f.terms, term.terms...)
		case term.atom == nil && term.terms == nil:
			return term
		default:
			f.terms = append(f.terms, term)
		}
	}
	slices.SortFunc(f.terms, func(x, y *formula) int { return cmp.Compare(x.id, y.id) })
	f.terms = slices.Compact(f.terms)
	if len(f.terms) == 1 {
		return f.terms[0]
	}
	key := strconv.AppendBool([]byte("junction"), or)
	for i, term := range f.terms {
		key = strconv.AppendInt(append(key, ' '), int64(term.id), 10)
		f.mentions |= term.mentions
		if or && i > 0 {
			f.needs &= term.needs
		} else {
			f.needs |= term.needs
		}
	}
	return b.share(string(key), f)
}

// describe fills in a, and returns a text that only the same test has.
func (b *builder) describe(a *atom) (key string) {
	about := func(e syntax.Expr, present bool) {
		a.topic, a.computed = b.id(e), !isField(e)
		switch e := e.(type) {
		case *syntax.Field:
			a.name, a.present = e.Path, present
		case *syntax.Named:
			a.name = e.Value.Name
		}
		// Read in another way, a choice that has no type may take another branch.
		if choice, ok := syntax.Definition(e).(*syntax.Choice); ok && choice.Result == function.Any {
			a.topic = b.id(a.cond)
		}
	}
	switch c := a.cond.(type) {
	case *syntax.Compare:
		switch subject := b.comparison(a, c).(type) {
		case *syntax.Field:
			about(subject, true)
		case *syntax.Named:
			a.name, a.computed = subject.Value.Name, true
		case *syntax.Apply:
			if (subject.Single || subject.Function == function.ArrayLength) && isField(subject.Args[0]) {
				about(subject.Args[0], true)
			}
		case *syntax.Time:
			if isField(subject.Value) {
				about(subject.Value, true)
			}
		}
		return fmt.Sprint("compare ", a.subject, a.sides, a.limit[0], a.every)
	case *syntax.And:
		low := a.bounds[0]
		a.topic, a.name, a.present = low.topic, low.name, true
		return fmt.Sprint("range ", low.id, a.bounds[1].id)
	case opaque:
		key = fmt.Sprint("opaque ", b.id(c.Cond))
		a.topic = intern(b.ids, key)
		return key
	case *syntax.In:
		about(c.Value, true)
		return fmt.Sprint("in ", a.topic, c.All && len(c.Values) != 1, a.collect(c.Values))
	case *syntax.Same:
		left, right := b.id(c.Left), b.id(c.Right)
		key = fmt.Sprint("same ", min(left, right), max(left, right))
		a.topic = intern(b.ids, key)
		if left == right && a.negated {
			a.defect, a.name = Itself, syntax.Words(c.Left)
			if f, ok := c.Left.(*syntax.Field); ok {
				a.name = f.Path
			}
		}
		return key
	case *syntax.IsNull:
		a.topic = b.id(c.Value)
		if isField(c.Value) {
			about(c.Value, a.negated)
		}
	case *syntax.IsEmpty:
		about(c.Value, a.negated)
	case *syntax.Quantifier:
		// Keys that go on from the path make an object for array_any, though the field is null.
		about(&c.Field, c.All)
		b.depth++
		a.where = b.formula(c.Where, false)
		b.depth--
		return fmt.Sprint("quantifier ", a.topic, c.All, a.where.id)
	case *syntax.Text:
		about(c.Value, true)
	case *syntax.Regex:
		about(c.Value, true)
	case *syntax.Flags:
		about(c.Value, true)
	case *syntax.Subnet:
		about(c.Value, true)
	case *syntax.InLookup:
		about(c.Value, true)
	default:
		a.topic = b.id(c)
	}
	return fmt.Sprint("other ", b.id(a.cond))
}

func isField(e syntax.Expr) bool {
	_, ok := e.(*syntax.Field)
	return ok
}

// isMagnitude reports whether e is never below 0.
func isMagnitude(e syntax.Expr) bool {
	switch e := syntax.Definition(e).(type) {
	case *syntax.Apply:
		return e.Function.NeverNegative
	case *syntax.Vector:
		return e.Metric == syntax.Euclidean
	case *syntax.Window:
		return e.Function.NeverNegative
	}
	return false
}

// comparison fills in a, and returns what is compared with a constant, if anything
// is. Two values are compared as the sign of their difference is with zero.
func (b *builder) comparison(a *atom, c *syntax.Compare) (subject syntax.Expr) {
	a.sides = sides[c.Order]
	if a.negated {
		a.sides, a.negated, a.every = a.sides^anySide, false, a.single
	}
	left, right := c.Left, c.Right
	_, leftConstant := left.(*syntax.Literal)
	if _, rightConstant := right.(*syntax.Literal); !rightConstant && (leftConstant || b.id(left) > b.id(right)) {
		left, right, a.sides = right, left, a.sides.mirrored()
	}
	if l, ok := right.(*syntax.Literal); ok {
		subject, a.subject, a.limit = left, b.id(left), [2]number.Number{l.Number, l.Number.Single()}
	} else {
		x, y := b.id(left), b.id(right)
		a.subject = intern(b.ids, fmt.Sprint("pair ", x, y))
		if x == y && a.sides&at == 0 {
			a.defect = Itself
			if isField(left) {
				a.name = left.(*syntax.Field).Path
			}
		}
	}
	if zero := number.Int(0); isMagnitude(subject) && !a.every && within(a.sides, a.limit, below, [2]number.Number{zero, zero}) {
		a.defect = Negative
	}
	if _, isTime := subject.(*syntax.Time); isTime {
		a.limit[1] = a.limit[0] // whole milliseconds, however they are stored
	}
	a.topic = a.subject
	return subject
}

// collect notes the literals of an In, and returns their sorted spellings.
func (a *atom) collect(values []syntax.Literal) (spellings []string) {
	a.members, a.reading.times = map[member]bool{}, len(values) > 0
	for _, l := range values {
		_, _, isTime := timestamp.Parse([]byte(l.Text))
		r := a.reading
		a.reading = reading{r.texts || !l.IsNumber && !l.IsBool, r.numbers || l.IsNumber, r.bools || l.IsBool, r.times && isTime}
		a.members[member{l.Text, l.IsNumber, l.IsBool}] = true
	}
	for m := range a.members {
		spellings = append(spellings, fmt.Sprintf("%q%t%t", m.text, m.isNumber, m.isBool))
	}
	slices.Sort(spellings)
	return spellings
}

// id numbers a node of the tree by all that it holds but its places. It goes by
// reflection, so that a member which a node gains tells nodes apart by itself.
func (b *builder) id(node any) int {
	return intern(b.ids, string(b.spell(nil, reflect.ValueOf(node))))
}

func (b *builder) spell(key []byte, v reflect.Value) []byte {
	switch node := v.Interface().(type) {
	case syntax.Pos:
		return key
	case *syntax.Lookup:
		return strconv.AppendQuote(key, node.Name)
	case *syntax.Plugin:
		return strconv.AppendQuote(key, node.Name)
	case *syntax.Value:
		return strconv.AppendQuote(key, node.Name)
	case *function.Entry:
		return strconv.AppendQuote(key, node.Name)
	case *syntax.Truth, *syntax.Choice:
		if _, ok := b.spelled[node]; !ok {
			b.spelled[node] = intern(b.ids, string(b.spell(nil, reflect.ValueOf(node).Elem())))
		}
		return fmt.Appendf(key, "operand %d", b.spelled[node])
	case number.Number, netip.Prefix, *regexp.Regexp:
		return fmt.Appendf(key, "%q", node)
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			return key
		}
		if v.Type() == reflect.TypeFor[syntax.Cond]() {
			return strconv.AppendInt(key, int64(b.formula(v.Interface().(syntax.Cond), false).id), 10)
		}
		return b.spell(key, v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			key = append(b.spell(key, v.Index(i)), ' ')
		}
		return key
	case reflect.Struct:
		key = append(append(key, v.Type().Name()...), '(')
		for field, value := range v.Fields() {
			if field.Name != "WhereText" { // Where says the same, in YAML and SQL alike
				key = append(b.spell(key, value), ',')
			}
		}
		return append(key, ')')
	}
	return fmt.Appendf(key, "%#v", v.Interface())
}
