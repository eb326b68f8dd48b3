package syntax

import (
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// sqlParser reads this grammar, in which parentheses may hold a condition or a value:
//
//	or        = and {OR and}
//	and       = not {AND not}
//	not       = NOT not | predicate
//	predicate = operand [comparison operand | IS [NOT] NULL | [NOT] IN ("(" list ")" | name)
//	            | [NOT] BETWEEN operand AND operand | [NOT] (LIKE | ILIKE) string [ESCAPE string]]
//	operand   = sum {"||" sum}
//	sum       = product {("+" | "-") product}
//	product   = signed {("*" | "/" | "%") signed}
//	signed    = ("+" | "-") signed | literal | name | name "(" list ")" | name "[" or "]" "." name
//	            | (any_match | all_match) "(" name "," name "->" or ")" | "(" or ")"
//	            | TRY_CAST "(" or AS name ")" | CASE [operand] when {when} [ELSE result] END
//	when      = WHEN or THEN result
//	result    = NULL | or
type sqlParser struct {
	scanner
	// variables name the elements of the enclosing lambdas, outermost first.
	variables []string
}

// term is a Cond or an Expr; what surrounds it settles which is wanted.
type term interface{ At() Pos }

func (p *parser) sql(n *yaml.Node) Cond {
	if c, ok := readSQL(p, n, (*sqlParser).cond); ok {
		return c
	}
	return &Const{Pos: at(n)}
}

// sqlValue reads SQL of any type. Its stand-in is a field.
func (p *parser) sqlValue(n *yaml.Node) Expr {
	if e, ok := readSQL(p, n, func(_ *sqlParser, t term) Expr { return exprOf(t) }); ok {
		return e
	}
	return &Field{Pos: at(n)}
}

// readSQL returns what finish makes of the SQL in a scalar, and whether that had no problem.
func readSQL[T term](p *parser, n *yaml.Node, finish func(*sqlParser, term) T) (result T, ok bool) {
	if p.name(n, "sql") == "" {
		return result, false
	}
	p.checkEscapes(n)
	s := &sqlParser{scanner: scanner{parser: p, cursor: p.source.cursor(n), text: n.Value}}
	before := len(p.problems)
	s.next()
	t := s.or()
	if s.token.kind != endToken {
		s.unexpected("an operator or the end")
	}
	result = finish(s, t)
	return result, !s.failed && len(p.problems) == before && !p.full()
}

// standIn fits any place, so that a syntax error brings no error of types with it.
func (s *sqlParser) standIn() Expr { return &Field{Pos: s.token.Pos} }

// again counts an operand that the tree holds once more, and stops if that is too much.
func (s *sqlParser) again(pos Pos, size int) bool {
	if !s.expand(pos, size) {
		s.stop()
	}
	return !s.failed
}

func (s *sqlParser) cond(t term) Cond {
	e, isExpr := t.(Expr)
	if !isExpr {
		return t.(Cond)
	}
	if c := s.condOf(e); c != nil {
		return c
	}
	s.fail(t.At(), "expected a condition, found a value; compare it with something", "")
	return &Const{Pos: t.At()}
}

func exprOf(t term) Expr {
	if e, ok := t.(Expr); ok {
		return e
	}
	return &Truth{t.At(), t.(Cond)}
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
	first, pos, start := s.token, s.token.Pos, s.size
	left := s.operand()
	leftSize := s.size - start
	if name, ok := symbols[s.token.text]; ok && s.token.kind == symbolToken {
		s.next()
		second := s.token
		op, subject, other := operatorByName[name], exprOf(left), exprOf(s.operand())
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
		return negate(&IsNull{pos, exprOf(left)}, negated)
	}
	negated := s.accept("NOT")
	switch {
	case s.accept("IN"):
		return negate(s.member(pos, exprOf(left), leftSize), negated)
	case s.accept("BETWEEN"):
		low := exprOf(s.operand())
		s.expect("AND")
		if high := exprOf(s.operand()); s.again(pos, leftSize) {
			return negate(s.between(pos, LessEqual, exprOf(left), low, high), negated)
		}
	case s.is("LIKE") || s.is("ILIKE"):
		return negate(s.pattern(pos, exprOf(left)), negated)
	case negated:
		s.unexpected("IN, BETWEEN, LIKE or ILIKE")
	}
	return left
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
		items = append(items, exprOf(s.nested(s.or)))
		if !s.accept(",") {
			break
		}
	}
	s.expect(")")
	return items
}

// member reads what follows IN. size is that of the subject.
func (s *sqlParser) member(pos Pos, subject Expr, size int) Cond {
	if name := s.token; name.kind == nameToken {
		s.next()
		if lookup := declared(s.parser, name.Pos, "lookup", name.text, s.lookups); lookup != nil {
			return s.inLookup(pos, subject, lookup)
		}
		s.stop()
	}
	items := s.list()
	if s.failed {
		return &Const{Pos: pos}
	}
	other := slices.IndexFunc(items, func(item Expr) bool { return !isLiteral(item) })
	oneByOne := isLiteral(subject) || isCall(subject)
	switch {
	case other < 0 && !oneByOne:
		values := make([]Literal, len(items))
		for i, item := range items {
			values[i] = *item.(*Literal)
		}
		return s.in(pos, operatorByName["in"], subject, values)
	case !oneByOne && subject.Type() != function.Number:
		// A list of bare words is far more often a list of texts that lack
		// their quotes than one of fields.
		return s.invalid(items[other].At(), "SQL: IN lists literals; quote a text, or compare fields with = and OR")
	case len(items) == 0:
		return s.invalid(pos, "SQL: a literal or a call cannot be tested against an empty list")
	}
	or := &Or{Pos: pos}
	for _, item := range items {
		if s.again(pos, size) {
			or.Terms = append(or.Terms, s.compare(pos, operatorByName["eq"], subject, item))
		}
	}
	return or
}

func (s *sqlParser) pattern(pos Pos, subject Expr) Cond {
	fold := s.next().text == "ILIKE"
	pattern, escape := s.string("a quoted pattern"), rune(-1)
	if s.acceptWord("ESCAPE") {
		l := s.string("a quoted escape character")
		escape, _ = utf8.DecodeRuneInString(l.Text)
		if string(escape) != l.Text {
			s.fail(l.Pos, "ESCAPE takes exactly one character", "")
		}
	}
	return s.like(pos, subject, pattern, escape, fold)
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
