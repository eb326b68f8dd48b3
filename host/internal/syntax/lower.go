package syntax

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/number"
)

// This file builds the nodes that YAML and SQL conditions have in common.

// newLiteral types a scalar by its spelling, unless quotes make it text.
func newLiteral(pos Pos, text string, unquoted bool) *Literal {
	l := &Literal{Pos: pos, Text: text}
	if unquoted {
		l.setBool()
		l.Number, l.IsNumber = parseNumber(text)
	}
	return l
}

func (l *Literal) setBool() {
	word := strings.ToLower(l.Text)
	l.Bool, l.IsBool = word == "true", word == "true" || word == "false"
}

func parseNumber(s string) (number.Number, bool) {
	switch s {
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return number.Float(math.Inf(1)), true
	case "-.inf", "-.Inf", "-.INF":
		return number.Float(math.Inf(-1)), true
	}
	if v, ok := number.Parse(s); ok {
		return v, true
	}
	return number.Number{}, false
}

func numberLiteral(pos Pos, v number.Number) *Literal {
	return &Literal{Pos: pos, Text: v.String(), Number: v, IsNumber: true}
}

func negate(c Cond, negated bool) Cond {
	if negated {
		return &Not{c.At(), c}
	}
	return c
}

// order compares two numbers, or two times when a side spells one or is hinted as one.
func (p *parser) order(pos Pos, order Order, left, right Expr) Cond {
	if p.comparedAsTimes(left, right) || p.comparedAsTimes(right, left) {
		return p.orderTimes(pos, order, left, right)
	}
	return &Compare{pos, order, p.numeric(left), p.numeric(right)}
}

// compare is order, but for an equality that need not be between numbers.
func (p *parser) compare(pos Pos, op *operator, left, right Expr) Cond {
	if op.order != Equal {
		return p.order(pos, op.order, left, right)
	}
	subject, other := left, right
	if _, ok := left.(*Literal); ok {
		subject, other = right, left
	}
	l, isLiteral := other.(*Literal)
	if s, ok := subject.(*Literal); ok {
		switch {
		case s.IsBool && l.IsBool:
			return &Const{pos, s.Bool == l.Bool}
		case !s.IsNumber && !l.IsNumber:
			return &Const{pos, s.Text == l.Text}
		}
		return p.order(pos, Equal, left, right)
	}
	a, b := subject.Type(), other.Type()
	switch {
	case isLiteral && l.IsBool && (a == function.Boolean || isCall(subject)):
		return negate(p.condOf(subject), !l.Bool)
	case a == function.Number || isLiteral && isCall(subject):
	case isLiteral:
		return p.in(pos, op, subject, []Literal{*l})
	case b == function.Number:
	case p.hintOf(subject) != HintTime && p.hintOf(other) != HintTime:
		return &Same{pos, subject, p.as(other, a)}
	}
	return p.order(pos, Equal, left, right)
}

// between builds a range whose upper bound is tested by upper.
func (p *parser) between(pos Pos, upper Order, subject, low, high Expr) Cond {
	lower := Greater
	if upper == LessEqual {
		lower = GreaterEqual
	}
	return &And{pos, []Cond{p.order(pos, lower, subject, low), p.order(pos, upper, subject, high)}}
}

// in gives values the type that the subject's hint, or its type, asks for.
func (p *parser) in(pos Pos, op *operator, subject Expr, values []Literal) Cond {
	hint := p.hintOf(subject)
	if hint == HintNone && !slices.ContainsFunc(values, func(l Literal) bool { return !spellsTime(&l) }) {
		// The literals stay text, but must each name one time.
		for i := range values {
			p.asTime(&values[i], subject)
		}
	}
	for i := range values {
		l, want := &values[i], ""
		switch hint {
		case HintNone, HintText:
			if hasLeadingZero(l.Text) {
				l.Number, l.IsNumber = number.Number{}, false
			}
		case HintBool:
			l.setBool()
			if !l.IsBool {
				want = "a boolean"
			}
		case HintTime:
			*l = *p.asTime(l, subject).(*Literal)
		default:
			l.Number, l.IsNumber = parseNumber(l.Text)
			if !l.IsNumber {
				want = "a number"
			}
		}
		if f, ok := subject.(*Field); ok && want != "" {
			p.errorf(l.Pos, "field %s is hinted as %s, which %s is not", quote(f.Path), want, quote(l.Text))
		} else if want != "" {
			p.errorf(l.Pos, "%s is %s, which %s is not", quote(Words(subject)), want, quote(l.Text))
		}
	}
	// The plan keeps the values again, by type.
	p.account.Charge(2*valueBytes*len(values), "the values of the lists")
	return &In{pos, subject, values, op.all, op.names[0]}
}

// like translates a LIKE pattern. escape is the ESCAPE character, or -1.
func (p *parser) like(pos Pos, subject Expr, pattern *Literal, escape rune, fold bool) Cond {
	const anyRun = ".*"
	subject = p.as(subject, function.Text)
	p.account.Charge(64*len(pattern.Text), "a LIKE pattern")
	defer p.account.Refund(64 * len(pattern.Text))
	var pieces []string // of the regular expression, one for each character or run of %
	var text strings.Builder
	wildcards, escaped := 0, false
	for _, r := range pattern.Text {
		switch {
		case !escaped && r == escape:
			escaped = true
		case escaped || r != '%' && r != '_':
			pieces, escaped = append(pieces, regexp.QuoteMeta(string(r))), false
			text.WriteRune(r)
		case r == '_':
			pieces, wildcards = append(pieces, "."), wildcards+1
		case len(pieces) == 0 || pieces[len(pieces)-1] != anyRun:
			pieces, wildcards = append(pieces, anyRun), wildcards+1
		}
	}
	if escaped {
		return p.invalid(pattern.Pos, "the pattern ends with its escape character")
	}
	start, end := "^", "$"
	if len(pieces) > 0 && pieces[0] == anyRun {
		pieces, start, wildcards = pieces[1:], "", wildcards-1
	}
	if len(pieces) > 0 && pieces[len(pieces)-1] == anyRun {
		pieces, end, wildcards = pieces[:len(pieces)-1], "", wildcards-1
	}
	flags := "(?s)"
	switch anchors := start + end; {
	case fold && wildcards == 0 && anchors == "^$":
		return &Text{pos, EqualFold, subject, text.String()}
	case fold:
		flags = "(?is)"
	case wildcards > 0:
	case anchors == "":
		return &Text{pos, Contains, subject, text.String()}
	case anchors == "^":
		return &Text{pos, HasPrefix, subject, text.String()}
	case anchors == "$":
		return &Text{pos, HasSuffix, subject, text.String()}
	}
	return p.regex(pos, subject, flags+start+strings.Join(pieces, "")+end, pattern.Pos)
}
