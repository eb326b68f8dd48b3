package syntax

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// This file reads the operands of SQL. CASE, WHEN and the other words of its grammar are
// keywords only where no name could stand.

// maxArguments bounds those of a function, and the branches of a CASE.
const maxArguments = 1000

// levels has the symbols of the operators, those that bind least first.
var levels = [][]string{{"||"}, {"+", "-"}, {"*", "/", "%"}}

func (s *sqlParser) operand() term { return s.level(0) }

func (s *sqlParser) level(i int) term {
	if i == len(levels) {
		return s.signed()
	}
	return s.chain(s.level(i+1), i)
}

// chain groups from the left. Each operator deepens the tree, so each is a level of nesting.
func (s *sqlParser) chain(left term, level int) term {
	if s.token.kind != symbolToken || !slices.Contains(levels[level], s.token.text) {
		return left
	}
	return s.nested(func() term {
		entry := operatorEntries[s.next().text]
		right := s.level(level + 1)
		if s.failed {
			return left
		}
		return s.chain(s.apply(left.At(), entry, exprOf(left), exprOf(right)), level)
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
	return s.apply(sign.Pos, operatorEntries[sign.text], numberLiteral(sign.Pos, number.Number{}), exprOf(s.nested(s.signed)))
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
		switch {
		case t.isWord("CASE") && s.startsCase():
			return s.nested(func() term { return s.cases(t.Pos) })
		case s.is("("):
			return s.call(t)
		case s.is("[") && s.isTable(t.text):
			return s.tableCell(t)
		}
		return s.resolve(t)
	default:
		s.unexpected("a field, a literal or (")
	}
	return s.standIn()
}

// resolve gives a name to the innermost lambda that binds its first part. Other
// names are read as a YAML condition in this place would read them.
func (s *sqlParser) resolve(name token) Expr {
	for i, variable := range slices.Backward(s.variables) {
		if variable == name.text[:name.head] {
			return &Field{name.Pos, strings.TrimPrefix(name.text[name.head:], "."), s.scope + i + 1}
		}
	}
	return s.named(s.relativeField(name.Pos, name.text, s.scope))
}

func (s *sqlParser) tableCell(name token) term {
	s.expect("[")
	key := exprOf(s.nested(s.or))
	s.expect("]")
	if !s.accept(".") {
		s.fail(name.Pos, "name a column of the table, as in "+printable(name.text)+"[key].column", "")
	}
	column := s.token
	if column.kind == symbolToken && slices.Contains(keywords, column.text) {
		s.token.kind, column.text = nameToken, column.spelling
	}
	s.take(nameToken, "the name of a column")
	if s.failed {
		return s.standIn()
	}
	return s.cell(name.Pos, s.lookups[name.text], key, column)
}

// startsCase reports whether the token after the word CASE can follow only the keyword.
func (s *sqlParser) startsCase() bool {
	switch s.token.kind {
	case nameToken:
		return !slices.ContainsFunc([]string{"THEN", "ELSE", "END", "AS"}, s.token.isWord)
	case symbolToken:
		return s.is("(") || s.is("TRUE") || s.is("FALSE")
	}
	return s.token.kind != endToken
}

func (s *sqlParser) cases(pos Pos) term {
	var subject Expr
	start := s.size
	if !s.token.isWord("WHEN") {
		subject = exprOf(s.operand())
	}
	subjectSize := s.size - start
	var branches []Branch
	for s.expectWord("WHEN"); !s.failed; {
		var when Cond
		if test := s.or(); subject == nil {
			when = s.cond(test)
		} else if s.again(pos, subjectSize) {
			when = s.compare(test.At(), operatorByName["eq"], subject, exprOf(test))
		}
		s.expectWord("THEN")
		branches = append(branches, Branch{when, s.result()})
		if !s.acceptWord("WHEN") {
			break
		}
		if len(branches) == maxArguments {
			s.fail(pos, fmt.Sprintf("a CASE may have %d branches; put more in a lookup of type table", maxArguments), "")
		}
	}
	if s.acceptWord("ELSE") {
		if value := s.result(); value != nil {
			branches = append(branches, Branch{Value: value})
		}
	}
	s.expectWord("END")
	if s.failed {
		return s.standIn()
	}
	return s.choice(pos, branches)
}

// result reads what follows THEN or ELSE. It returns nil for NULL.
func (s *sqlParser) result() Expr {
	if s.accept("NULL") {
		return nil
	}
	return exprOf(s.or())
}

var quantifiers = []string{"any_match", "all_match"}

func (s *sqlParser) call(name token) term {
	if i := slices.Index(quantifiers, strings.ToLower(name.text)); i >= 0 {
		return s.quantifier(name.Pos, i == 1)
	}
	if name.isWord("TRY_CAST") {
		return s.cast(name.Pos)
	}
	if name.head < len(name.text) {
		return s.pluginCall(name)
	}
	entry := function.Find(function.Scalar, name.text)
	if entry == nil {
		s.unknownFunction(name)
		return s.standIn()
	}
	start := s.size
	args := s.list()
	if len(args) > maxArguments {
		s.fail(name.Pos, fmt.Sprintf("a function may have %d arguments", maxArguments), "")
	}
	if !s.failed && !entry.Takes(len(args)) {
		s.fail(name.Pos, fmt.Sprintf("write %s; this call has %d %s", entry.Signature(), len(args), pick(len(args) == 1, "arguments", "argument")), "")
	}
	if s.failed || entry == function.NullIf && !s.again(name.Pos, s.size-start) {
		return s.standIn()
	}
	return s.function(name.Pos, entry, args)
}

func (s *sqlParser) unknownFunction(name token) {
	message := "unknown function " + quote(name.text)
	nearest := human.Nearest(name.text, slices.Concat(function.Names(function.Scalar), quantifiers, []string{"TRY_CAST"}))
	switch {
	case name.isWord("CAST"):
		nearest = "TRY_CAST"
	case function.Find(function.Aggregate, name.text) != nil:
		message += "; that is a function of a window, which can be named under values"
		nearest = map[string]string{"min": "least", "max": "greatest"}[strings.ToLower(name.text)]
	case nearest == "":
		message += "; a plugin's is called as plugin.function(...)"
	}
	s.fail(name.Pos, message, nearest)
}

func (s *sqlParser) cast(pos Pos) term {
	s.expect("(")
	value := exprOf(s.nested(s.or))
	s.expectWord("AS")
	name := s.take(nameToken, "a type")
	entry := function.Find(function.Cast, name.text)
	if entry == nil {
		types := function.Names(function.Cast)
		s.fail(name.Pos, "unknown type "+quote(name.text)+"; expected "+alternatives(types), human.Nearest(name.text, types))
	}
	s.expect(")")
	if s.failed {
		return s.standIn()
	}
	if have := value.Type(); have == function.Time && entry.Result != have || have == function.Boolean && entry.Result == function.Time {
		s.errorf(pos, "%s is %s, which cannot be cast to %s", quote(Words(value)), typeWords[have], entry.Name)
	}
	return s.apply(pos, entry, value)
}

func (s *sqlParser) pluginCall(name token) term {
	call := &Call{Pos: name.Pos, Function: name.text[name.head+1:]}
	call.Plugin = declared(s.parser, name.Pos, "plugin", name.text[:name.head], s.plugins)
	call.Args = s.list()
	if call.Plugin == nil {
		s.stop()
		return s.standIn()
	}
	return call
}

func (s *sqlParser) quantifier(pos Pos, all bool) term {
	s.expect("(")
	q := &Quantifier{Pos: pos, Field: s.array(s.resolve(s.take(nameToken, "the array's name"))), All: all}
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
