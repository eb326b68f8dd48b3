package syntax

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/internal/number"
)

// sqlParser reads this grammar, in which parentheses may hold a condition or a value:
//
//	or        = and {OR and}
//	and       = not {AND not}
//	not       = NOT not | predicate
//	predicate = sum [comparison sum | IS [NOT] NULL | [NOT] IN "(" list ")"
//	            | [NOT] BETWEEN sum AND sum | [NOT] (LIKE | ILIKE) string [ESCAPE string]]
//	sum       = product {("+" | "-") product}
//	product   = signed {("*" | "/") signed}
//	signed    = ("+" | "-") signed | literal | name | name "(" list ")"
//	            | (any_match | all_match) "(" name "," name "->" or ")" | "(" or ")"
type sqlParser struct {
	scanner
	// variables name the elements of the enclosing lambdas, outermost first.
	variables []string
}

// term is a Cond or an Expr; what surrounds it settles which is wanted.
type term interface{ At() Pos }

func (p *parser) sql(n *yaml.Node) Cond {
	if p.name(n, "sql") == "" {
		return &Const{Pos: at(n)}
	}
	p.checkEscapes(n)
	s := &sqlParser{scanner: scanner{parser: p, cursor: p.source.cursor(n), text: n.Value}}
	before := len(p.problems)
	s.next()
	t := s.or()
	if s.token.kind != endToken {
		s.unexpected("an operator or the end")
	}
	if c := s.cond(t); !s.failed && len(p.problems) == before && !p.full() {
		return c
	}
	return &Const{Pos: at(n)}
}

func (s *sqlParser) standIn() *Literal { return numberLiteral(s.token.Pos, number.Number{}) }

func (s *sqlParser) cond(t term) Cond {
	switch t := t.(type) {
	case Cond:
		return t
	case *Field:
		return s.compare(t.Pos, operatorByName["eq"], t, newLiteral(t.Pos, "true", true))
	case *Literal:
		if t.IsBool {
			return &Const{t.Pos, t.Bool}
		}
	}
	s.fail(t.At(), "expected a condition, found a value; compare it with something", "")
	return &Const{Pos: t.At()}
}

func (s *sqlParser) expr(t term) Expr {
	if e, ok := t.(Expr); ok {
		return e
	}
	s.fail(t.At(), "expected a value, found a condition", "")
	return s.standIn()
}

// nested runs parse one level down.
func (s *sqlParser) nested(parse func() term) term {
	if !s.descend(s.token.Pos) {
		s.stop()
		return s.standIn()
	}
	defer s.ascend()
	return parse()
}

func (s *sqlParser) or() term {
	first := s.and()
	if !s.is("OR") {
		return first
	}
	return &Or{first.At(), s.terms(first, "OR", s.and)}
}

func (s *sqlParser) and() term {
	first := s.not()
	if !s.is("AND") {
		return first
	}
	return &And{first.At(), s.terms(first, "AND", s.not)}
}

func (s *sqlParser) terms(first term, joint string, parse func() term) []Cond {
	terms := []Cond{s.cond(first)}
	for s.accept(joint) {
		terms = append(terms, s.cond(parse()))
	}
	return terms
}

func (s *sqlParser) not() term {
	if pos := s.token.Pos; s.accept("NOT") {
		return &Not{pos, s.cond(s.nested(s.not))}
	}
	return s.predicate()
}

func (s *sqlParser) predicate() term {
	first, pos := s.token, s.token.Pos
	left := s.sum()
	if name, ok := symbols[s.token.text]; ok && s.token.kind == symbolToken {
		s.next()
		second := s.token
		op, subject, other := operatorByName[name], s.expr(left), s.expr(s.sum())
		if isLiteral(subject) && isLiteral(other) {
			s.refuseQuotedName(first)
			s.refuseQuotedName(second)
		}
		if s.failed {
			return left
		}
		return negate(s.compare(pos, op, subject, other), op.negated)
	}
	if isLiteral(left) && slices.ContainsFunc([]string{"IS", "NOT", "IN", "BETWEEN", "LIKE", "ILIKE"}, s.is) {
		s.refuseQuotedName(first)
	}
	if s.accept("IS") {
		negated := s.accept("NOT")
		s.expect("NULL")
		if isLiteral(left) {
			return &Const{pos, negated}
		}
		return negate(&IsNull{pos, s.expr(left)}, negated)
	}
	negated := s.accept("NOT")
	switch {
	case s.accept("IN"):
		return negate(s.member(pos, s.expr(left)), negated)
	case s.accept("BETWEEN"):
		low := s.expr(s.sum())
		s.expect("AND")
		return negate(s.between(pos, LessEqual, s.expr(left), low, s.expr(s.sum())), negated)
	case s.is("LIKE") || s.is("ILIKE"):
		return negate(s.pattern(pos, left), negated)
	case negated:
		s.unexpected("IN, BETWEEN, LIKE or ILIKE")
	}
	return left
}

func isLiteral(t term) bool {
	_, ok := t.(*Literal)
	return ok
}

// refuseQuotedName is for a token where only a field makes sense. Standard SQL
// would take double quotes for a name, and here they make text.
func (s *sqlParser) refuseQuotedName(t token) {
	if t.kind == stringToken && t.spelling[0] == '"' {
		s.fail(t.Pos, "double quotes make text, so this tests no field; put a field's name in backquotes", "`"+printable(t.text)+"`")
	}
}

// list reads values in parentheses. A comma may follow the last.
func (s *sqlParser) list() (items []Expr) {
	s.expect("(")
	for !s.is(")") && !s.failed {
		items = append(items, s.expr(s.nested(s.sum)))
		if !s.accept(",") {
			break
		}
	}
	s.expect(")")
	return items
}

func (s *sqlParser) member(pos Pos, subject Expr) Cond {
	items := s.list()
	if s.failed {
		return &Const{Pos: pos}
	}
	if f, ok := subject.(*Field); ok {
		values := make([]Literal, 0, len(items))
		for _, item := range items {
			// A list of bare words is far more often a list of texts that lack
			// their quotes than one of fields.
			l, ok := item.(*Literal)
			if !ok {
				return s.invalid(item.At(), "SQL: IN lists literals; quote a text, or compare fields with = and OR")
			}
			values = append(values, *l)
		}
		return s.in(pos, operatorByName["in"], *f, values)
	}
	if len(items) == 0 {
		return s.invalid(pos, "SQL: only a field can be tested against an empty list")
	}
	or := &Or{Pos: pos}
	for _, item := range items {
		or.Terms = append(or.Terms, s.compare(pos, operatorByName["eq"], subject, item))
	}
	return or
}

func (s *sqlParser) pattern(pos Pos, subject term) Cond {
	fold := s.next().text == "ILIKE"
	pattern, escape := s.string("a quoted pattern"), rune(-1)
	if s.token.kind == nameToken && strings.EqualFold(s.token.spelling, "ESCAPE") {
		s.next()
		l := s.string("a quoted escape character")
		escape, _ = utf8.DecodeRuneInString(l.Text)
		if string(escape) != l.Text {
			s.fail(l.Pos, "ESCAPE takes exactly one character", "")
		}
	}
	f, ok := subject.(*Field)
	if !ok {
		s.fail(pos, "LIKE and ILIKE test a field", "")
		return &Const{Pos: pos}
	}
	return s.like(pos, *f, pattern, escape, fold)
}

func (s *sqlParser) take(kind tokenKind, what string) token {
	if s.token.kind != kind {
		s.unexpected(what)
	}
	return s.next()
}

func (s *sqlParser) string(what string) *Literal {
	t := s.take(stringToken, what)
	return newLiteral(t.Pos, t.text, false)
}

func (s *sqlParser) sum() term { return s.chain(s.product(), "+", "-", s.product) }

func (s *sqlParser) product() term { return s.chain(s.signed(), "*", "/", s.signed) }

// chain groups from the left. Each operator deepens the tree, so each is a level.
func (s *sqlParser) chain(left term, one, other string, parse func() term) term {
	if !s.is(one) && !s.is(other) {
		return left
	}
	return s.nested(func() term {
		op := s.next().text[0]
		return s.chain(&Arithmetic{left.At(), op, s.numeric(s.expr(left)), s.numeric(s.expr(parse()))}, one, other, parse)
	})
}

func (s *sqlParser) signed() term {
	if !s.is("-") && !s.is("+") {
		return s.primary()
	}
	sign := s.next()
	if s.token.kind == numberToken {
		return newLiteral(sign.Pos, sign.text+s.next().text, true)
	}
	return &Arithmetic{sign.Pos, sign.text[0], numberLiteral(sign.Pos, number.Number{}), s.numeric(s.expr(s.nested(s.signed)))}
}

func (s *sqlParser) primary() term {
	switch t := s.token; {
	case t.kind == stringToken:
		return s.string("")
	case t.kind == numberToken || s.is("TRUE") || s.is("FALSE"):
		return newLiteral(t.Pos, s.next().spelling, true)
	case s.is("NULL"):
		s.fail(t.Pos, fmt.Sprintf(nullLiteral, "IS NULL (is_null) or IS NOT NULL"), "")
	case s.accept("("):
		inner := s.nested(s.or)
		s.expect(")")
		return inner
	case t.kind == nameToken:
		s.next()
		if s.is("(") {
			return s.call(t)
		}
		f := s.resolve(t)
		return &f
	default:
		s.unexpected("a field, a literal or (")
	}
	return s.standIn()
}

// resolve gives a name to the innermost lambda that binds its first part. Other
// names are read as a YAML condition in this place would read them.
func (s *sqlParser) resolve(name token) Field {
	for i, variable := range slices.Backward(s.variables) {
		if variable == name.text[:name.head] {
			return Field{name.Pos, strings.TrimPrefix(name.text[name.head:], "."), s.scope + i + 1}
		}
	}
	return s.relativeField(name.Pos, name.text, s.scope)
}

var quantifiers = []string{"any_match", "all_match"}

func (s *sqlParser) call(name token) term {
	if i := slices.Index(quantifiers, strings.ToLower(name.text)); i >= 0 {
		return s.quantifier(name.Pos, i == 1)
	}
	if name.head == len(name.text) {
		s.fail(name.Pos, "unknown function "+quote(name.text)+"; a plugin's is called as plugin.function(...)", Nearest(name.text, quantifiers))
		return s.standIn()
	}
	call := &Call{Pos: name.Pos, Function: name.text[name.head+1:]}
	call.Plugin = declared(s.parser, name.Pos, "plugin", name.text[:name.head], s.plugins)
	call.Args = s.list()
	for _, arg := range call.Args {
		switch arg.(type) {
		case *Field, *Literal:
		default:
			s.fail(arg.At(), "a plugin's argument is a field or a literal", "")
		}
	}
	if call.Plugin == nil {
		s.stop()
	}
	return call
}

func (s *sqlParser) quantifier(pos Pos, all bool) term {
	s.expect("(")
	q := &Quantifier{Pos: pos, Field: s.resolve(s.take(nameToken, "the array's name")), All: all}
	s.expect(",")
	variable := s.take(nameToken, "a name for the element")
	if variable.head != len(variable.text) {
		s.fail(variable.Pos, "the element's name cannot hold a dot", "")
	}
	s.expect("->")
	s.variables = append(s.variables, variable.text)
	s.arrays = append(s.arrays, s.fullName(q.Field))
	q.Where = s.cond(s.nested(s.or))
	s.arrays = s.arrays[:len(s.arrays)-1]
	s.variables = s.variables[:len(s.variables)-1]
	s.expect(")")
	return q
}
