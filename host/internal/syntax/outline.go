package syntax

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// Outline is a condition as its author sees it: neq and between are each one
// test, though the tree has several nodes for them.
type Outline struct {
	Cond Cond
	Text string
	// Reads are the fields and computed values that a test looks at.
	Reads []Operand
	// Terms are those of and, or and not, or the where of a Quantifier.
	Terms []*Outline
}

// Operand is a field or a computed value, with its name.
type Operand struct {
	Expr Expr
	Text string
}

// OutlineOf puts the condition of a rule into words.
func OutlineOf(c Cond) *Outline { return (&speaker{}).outline(c) }

// OutlineOfValue describes a value as a test of whether it is null. Its Text is the
// definition, and the last of its Reads is the value itself.
func OutlineOfValue(v *Value) *Outline {
	s := &speaker{}
	o := &Outline{Cond: &IsNull{v.Pos, v.Expr}}
	if truth, ok := v.Expr.(*Truth); ok {
		o.Text = s.inline(truth.Cond)
	} else {
		o.Text = s.expr(v.Expr)
	}
	o.Reads = append(slices.DeleteFunc(s.reads, func(read Operand) bool { return read.Expr == v.Expr }), Operand{v.Expr, v.Name})
	return o
}

// Words puts an operand into words.
func Words(e Expr) string { return (&speaker{}).expr(e) }

// maxSpoken is the most items of a list that are spelled out.
const maxSpoken = 12

type speaker struct {
	// elements name those of the enclosing quantifiers, outermost first.
	elements []string
	reads    []Operand
	noted    map[string]bool // the texts of reads
	// each says that a field with Each has been read, so that what is computed has no one value.
	each bool
}

func (s *speaker) outline(c Cond) *Outline {
	o, inner := &Outline{Cond: c}, &speaker{elements: s.elements}
	o.Text = inner.test(c, false)
	if o.Text != "" {
		o.Reads = inner.reads
		return o
	}
	var terms []Cond
	switch c := c.(type) {
	case *And:
		o.Text, terms = "and", c.Terms
	case *Or:
		o.Text, terms = "or", c.Terms
	case *Not:
		o.Text, terms = "not", []Cond{c.Term}
	case *Quantifier:
		array := inner.expr(&c.Field)
		o.Text, terms = pick(c.All, "array_any ", "array_all ")+array, []Cond{c.Where}
		o.Reads, inner.elements = inner.reads, append(slices.Clip(s.elements), array+"[]")
	}
	for _, term := range terms {
		o.Terms = append(o.Terms, inner.outline(term))
	}
	if inner.each {
		// The elements are those of many arrays, so the quantifier is shown as one test.
		o.Text, o.Terms = o.line(), nil
	}
	return o
}

// line gives the whole outline on one line.
func (o *Outline) line() string {
	if len(o.Terms) == 0 {
		return o.Text
	}
	parts := make([]string, len(o.Terms))
	for i, term := range o.Terms {
		parts[i] = term.line()
		if len(term.Terms) > 1 {
			parts[i] = "(" + parts[i] + ")"
		}
	}
	switch o.Cond.(type) {
	case *And, *Or:
		return strings.Join(parts, " "+o.Text+" ")
	}
	return o.Text + " (" + o.Terms[0].line() + ")"
}

func pick(second bool, a, b string) string {
	if second {
		return b
	}
	return a
}

// test words a single test, or its negation, and returns "" for anything else.
// The nodes that one operator became are known by their sharing a place.
func (s *speaker) test(c Cond, negated bool) string {
	not := pick(negated, "", "not_")
	switch c := c.(type) {
	case *Not:
		if c.Pos == c.Term.At() {
			return s.test(c.Term, !negated)
		}
	case *And:
		return s.between(c, not)
	case *Const:
		return strconv.FormatBool(c.Value != negated)
	case *Compare:
		if w := PatternOf(c); w != nil {
			return pick(negated, "", "not ") + s.pattern(w)
		}
		symbols := [...][2]string{Less: {"<", ">="}, LessEqual: {"<=", ">"}, Greater: {">", "<="}, GreaterEqual: {">=", "<"}, Equal: {"=", "!="}}[c.Order]
		return s.expr(c.Left) + " " + pick(negated, symbols[0], symbols[1]) + " " + s.expr(c.Right)
	case *Same:
		return s.expr(c.Left) + pick(negated, " = ", " != ") + s.expr(c.Right)
	case *In:
		return s.in(c, negated)
	case *IsNull:
		return s.expr(c.Value) + " is_" + not + "null"
	case *IsEmpty:
		return s.expr(c.Value) + " is_" + not + "empty"
	case *Text:
		op := [...]string{Contains: "contains", HasPrefix: "starts_with", HasSuffix: "ends_with", EqualFold: "ci_eq"}[c.Op]
		return fmt.Sprintf("%s %s%s %q", s.expr(c.Value), pick(negated, "", "not "), op, c.Text)
	case *Regex:
		return fmt.Sprintf("%s %sregex /%s/", s.expr(c.Value), not, c.Pattern)
	case *Flags:
		return fmt.Sprintf("%s flags_%s %d", s.expr(c.Value), pick(c.All, pick(negated, "any", "none"), "all"), c.Mask)
	case *Subnet:
		return fmt.Sprintf("%s ip_%sin_subnet %s", s.expr(c.Value), not, c.Prefix)
	case *InLookup:
		return fmt.Sprintf("%s %sin_lookup %s", s.expr(c.Value), not, c.Lookup.Name)
	case *WithinLast:
		return fmt.Sprintf("%s within_last %ss", s.expr(c.Value), strconv.FormatFloat(float64(c.Millis)/1000, 'f', -1, 64))
	case *Named:
		return pick(negated, "", "not ") + s.expr(c)
	case *Apply:
		return pick(negated, "", "not ") + s.apply(c)
	case *Call:
		return pick(negated, "", "not ") + s.call(c)
	}
	return ""
}

func (s *speaker) between(c *And, not string) string {
	low, high := c.Range()
	if low == nil {
		return ""
	}
	op := pick(high.Order == Less, "between", "between_excluding")
	return fmt.Sprintf("%s %s%s %s and %s", s.expr(low.Left), not, op, s.expr(low.Right), s.expr(high.Right))
}

func (s *speaker) in(c *In, negated bool) string {
	field, op := s.expr(c.Value), strings.TrimPrefix(c.Operator, "not_")
	values := spoken(c.Values, func(l Literal) string { return s.expr(&l) })
	if strings.HasPrefix(op, "eq") || strings.HasPrefix(op, "neq") {
		return field + pick(negated, " = ", " != ") + values
	}
	return fmt.Sprintf("%s %s%s [%s]", field, pick(negated, "", "not_"), op, values)
}

func spoken[T any](items []T, word func(T) string) string {
	var words []string
	for i, item := range items {
		// Every item is visited, since that is what notes a field as read.
		if w := word(item); i < maxSpoken {
			words = append(words, w)
		}
	}
	if len(items) > maxSpoken {
		words = append(words, fmt.Sprintf("and %d more", len(items)-maxSpoken))
	}
	return strings.Join(words, ", ")
}

func (s *speaker) call(c *Call) string {
	return fmt.Sprintf("%s.%s(%s)", c.Plugin.Name, c.Function, spoken(c.Args, s.expr))
}

func (s *speaker) apply(a *Apply) string {
	constant := func(i int) float64 { return a.Args[i].(*Literal).Number.Float64() }
	switch a.Function {
	case function.DayOfWeekIn:
		var days []string
		for day := range time.Weekday(7) {
			if int(constant(1))>>day&1 != 0 {
				days = append(days, day.String()[:3])
			}
		}
		return fmt.Sprintf("%s day_of_week_in [%s]", s.expr(a.Args[0]), strings.Join(days, ", "))
	case function.TimeOfDayBetween:
		const hour = 3_600_000
		return fmt.Sprintf("%s time_of_day_between %.6g and %.6g", s.expr(a.Args[0]), constant(1)/hour, constant(2)/hour)
	}
	words := make([]string, len(a.Args))
	for i, arg := range a.Args {
		words[i] = s.expr(arg)
		if inner, ok := arg.(*Apply); ok && inner.Function.Form == function.Operator && a.Function.Form == function.Operator {
			words[i] = "(" + words[i] + ")"
		}
	}
	return a.Function.Spell(words...)
}

func (s *speaker) choice(c *Choice) string {
	value := func(b Branch) string {
		if b.Value == nil {
			return "NULL"
		}
		return s.expr(b.Value)
	}
	if len(c.Branches) > 0 && c.Branches[0].When == nil {
		return function.Coalesce.Spell(spoken(c.Branches, value))
	}
	words := []string{"CASE"}
	for _, b := range c.Branches {
		if b.When == nil {
			words = append(words, "ELSE", value(b))
		} else {
			words = append(words, "WHEN", s.inline(b.When), "THEN", value(b))
		}
	}
	return strings.Join(append(words, "END"), " ")
}

// inline words a condition within an operand, and notes what it reads outside quantifiers.
func (s *speaker) inline(c Cond) string {
	o := s.outline(c)
	for open := []*Outline{o}; len(open) > 0; open = open[1:] {
		for _, read := range open[0].Reads {
			s.note(read)
		}
		if _, isQuantifier := open[0].Cond.(*Quantifier); !isQuantifier {
			open = append(open, open[0].Terms...)
		}
	}
	return o.line()
}

func (s *speaker) note(read Operand) {
	if s.noted == nil {
		s.noted = map[string]bool{}
	}
	if !s.noted[read.Text] {
		s.noted[read.Text], s.reads = true, append(s.reads, read)
	}
}

// expr names a value, and notes it as read after its own operands.
func (s *speaker) expr(e Expr) (text string) {
	switch e := e.(type) {
	case *Literal:
		return pick(e.IsNumber || e.IsBool, strconv.Quote(e.Text), e.Text)
	case *Time:
		return s.expr(e.Value)
	case *Field:
		s.each = s.each || HasEach(e.Path)
		text = e.Path
		if e.Depth > len(s.elements) {
			text = Join(Each, e.Path)
		} else if e.Depth > 0 {
			text = Join(s.elements[e.Depth-1], e.Path)
		}
	case *Call:
		text = s.call(e)
	case *Named:
		text = e.Value.Name
	case *Apply:
		text = s.apply(e)
	case *Choice:
		text = s.choice(e)
	case *Truth:
		text = "(" + s.inline(e.Cond) + ")"
	case *Cell:
		text = e.Lookup.Name + "[" + s.expr(e.Key) + "]." + e.Column
	case *Vector:
		dims := e.Dims
		if len(dims) == 0 {
			dims = []Expr{&e.Field}
		}
		text = [...]string{Cosine: "cosine", Euclidean: "l2", Dot: "dot"}[e.Metric] + "(" + spoken(dims, s.expr) + "; reference)"
	case *Window:
		text = s.window(e)
	case *Model:
		spoken(e.Features, s.expr)
		output := pick(e.Output < 0, fmt.Sprintf(", output %d", e.Output), "")
		text = "model_score(" + e.Name + cmp.Or(pick(e.Class == "", ", class "+e.Class, ""), output) + ")"
	}
	if _, named := e.(*Named); named || isField(e) || !s.each {
		s.note(Operand{e, text})
	}
	return text
}

func (s *speaker) window(w *Window) string {
	var parts []string
	if w.Value != nil {
		parts = append(parts, Words(w.Value))
	}
	if w.Divisor != nil {
		parts = append(parts, "/", Words(w.Divisor))
	}
	parts = append(parts, "by "+spoken(w.Entity, s.expr), "over "+spellSeconds(w.Seconds))
	if w.Where != nil {
		parts = append(parts, "where "+OutlineOf(w.Where).line())
	}
	least := pick(w.MinCount > 0, "", fmt.Sprintf(", of at least %d", w.MinCount))
	return w.Function.Name + "(" + strings.Join(parts, " ") + pick(w.IncludeCurrent, "", ", this record too") + least + ")"
}

// Word returns the name that a rule file gives the severity.
func (s Severity) Word() string { return severities[s] }
