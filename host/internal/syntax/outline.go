package syntax

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Outline is a condition as its author sees it: neq and between are each one
// test, though the tree has several nodes for them.
type Outline struct {
	Cond Cond
	Text string
	// Reads are the fields and computed numbers that a test looks at.
	Reads []Operand
	// Terms are those of and, or and not, or the where of a Quantifier.
	Terms []*Outline
}

// Operand is a field or a computed number, with its name.
type Operand struct {
	Expr Expr
	Text string
}

// OutlineOf puts the condition of a rule into words.
func OutlineOf(c Cond) *Outline { return (&speaker{}).outline(c) }

// maxSpoken is the most items of a list that are spelled out.
const maxSpoken = 12

type speaker struct {
	// elements name those of the enclosing quantifiers, outermost first.
	elements []string
	reads    []Operand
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
		symbols := [...][2]string{Less: {"<", ">="}, LessEqual: {"<=", ">"}, Greater: {">", "<="}, GreaterEqual: {">=", "<"}, Equal: {"=", "!="}}[c.Order]
		return s.expr(c.Left) + " " + pick(negated, symbols[0], symbols[1]) + " " + s.expr(c.Right)
	case *Same:
		return s.expr(&c.Left) + pick(negated, " = ", " != ") + s.expr(&c.Right)
	case *In:
		return s.in(c, negated)
	case *IsNull:
		return s.expr(c.Value) + " is_" + not + "null"
	case *IsEmpty:
		return s.expr(&c.Field) + " is_" + not + "empty"
	case *Text:
		op := [...]string{Contains: "contains", HasPrefix: "starts_with", HasSuffix: "ends_with", EqualFold: "ci_eq"}[c.Op]
		return fmt.Sprintf("%s %s%s %q", s.expr(&c.Field), pick(negated, "", "not "), op, c.Value)
	case *Regex:
		return fmt.Sprintf("%s %sregex /%s/", s.expr(&c.Field), not, c.Pattern)
	case *Flags:
		return fmt.Sprintf("%s flags_%s %d", s.expr(&c.Field), pick(c.All, pick(negated, "any", "none"), "all"), c.Mask)
	case *Subnet:
		return fmt.Sprintf("%s ip_%sin_subnet %s", s.expr(&c.Field), not, c.Prefix)
	case *InLookup:
		return fmt.Sprintf("%s %sin_lookup %s", s.expr(&c.Field), not, c.Lookup.Name)
	case *WithinLast:
		return fmt.Sprintf("%s within_last %ss", s.expr(&c.Field), strconv.FormatFloat(float64(c.Millis)/1000, 'f', -1, 64))
	case *Weekday:
		var days []string
		for day := range time.Weekday(7) {
			if c.Days>>day&1 != 0 {
				days = append(days, day.String()[:3])
			}
		}
		return fmt.Sprintf("%s day_of_week_in [%s]", s.expr(&c.Field), strings.Join(days, ", "))
	case *TimeOfDay:
		const hour = 3_600_000.0
		return fmt.Sprintf("%s time_of_day_between %.6g and %.6g", s.expr(&c.Field), float64(c.From)/hour, float64(c.To)/hour)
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
	field, op := s.expr(&c.Field), strings.TrimPrefix(c.Operator, "not_")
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

func (s *speaker) fields(fields ...Field) string {
	return spoken(fields, func(f Field) string { return s.expr(&f) })
}

func (s *speaker) call(c *Call) string {
	return fmt.Sprintf("%s.%s(%s)", c.Plugin.Name, c.Function, spoken(c.Args, s.expr))
}

// expr names a value, and notes it as read after its own operands.
func (s *speaker) expr(e Expr) (text string) {
	switch e := e.(type) {
	case *Literal:
		return pick(e.IsNumber || e.IsBool, strconv.Quote(e.Text), e.Text)
	case *Time:
		return s.expr(&e.Field)
	case *Field:
		s.each = s.each || HasEach(e.Path)
		text = e.Path
		if e.Depth > 0 {
			text = Join(s.elements[e.Depth-1], e.Path)
		}
	case *Call:
		text = s.call(e)
	case *Arithmetic:
		operand := func(e Expr) string {
			if _, nested := e.(*Arithmetic); nested {
				return "(" + s.expr(e) + ")"
			}
			return s.expr(e)
		}
		text = fmt.Sprintf("%s %c %s", operand(e.Left), e.Op, operand(e.Right))
	case *Length:
		text = pick(e.Elements, "length(", "array_len(") + s.expr(&e.Field) + ")"
	case *Distance:
		text = "distance_km(" + s.fields(e.Lat, e.Lon, e.OtherLat, e.OtherLon) + ")"
	case *Vector:
		dims := e.Dims
		if len(dims) == 0 {
			dims = []Field{e.Field}
		}
		text = [...]string{Cosine: "cosine", Euclidean: "l2", Dot: "dot"}[e.Metric] + "(" + s.fields(dims...) + "; reference)"
	case *Window:
		text = s.window(e)
	case *Model:
		s.fields(e.Features...)
		output := pick(e.Output < 0, fmt.Sprintf(", output %d", e.Output), "")
		text = "model_score(" + e.Name + cmp.Or(pick(e.Class == "", ", class "+e.Class, ""), output) + ")"
	}
	if _, bare := e.(*Field); (bare || !s.each) && !slices.ContainsFunc(s.reads, func(o Operand) bool { return o.Text == text }) {
		s.reads = append(s.reads, Operand{e, text})
	}
	return text
}

func (s *speaker) window(w *Window) string {
	parts := []string{w.Value.Path + pick(w.Function == Ratio, "", " / "+w.Divisor.Path), "by " + s.fields(w.Entity...), fmt.Sprintf("over %ds", w.Seconds)}
	if w.Where != nil {
		parts = append(parts, "where "+OutlineOf(w.Where).line())
	}
	return w.Function.String() + "(" + strings.TrimSpace(strings.Join(parts, " ")) + pick(w.IncludeCurrent, "", ", this record too") + ")"
}

// Word returns the name that a rule file gives the severity.
func (s Severity) Word() string { return severities[s] }
