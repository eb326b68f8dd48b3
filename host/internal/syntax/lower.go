package syntax

import (
	"math"
	"regexp"
	"slices"
	"strings"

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

// numeric returns e fit to be an operand: a literal must spell a number.
func (p *parser) numeric(e Expr) Expr {
	l, ok := e.(*Literal)
	if !ok || l.IsNumber {
		return e
	}
	v, ok := parseNumber(l.Text)
	if !ok {
		p.errorf(l.Pos, "expected a number, not %s", quote(l.Text))
	}
	return &Literal{Pos: l.Pos, Text: l.Text, Number: v, IsNumber: true}
}

// hintOf returns the hinted type of a bare field.
func (p *parser) hintOf(e Expr) HintType {
	if f, ok := e.(*Field); ok {
		return FindHint(p.hints, p.fullName(*f)).At(f.Depth)
	}
	return HintNone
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
	switch s := subject.(type) {
	case *Field:
		if isLiteral {
			return p.in(pos, op, *s, []Literal{*l})
		}
		if f, ok := other.(*Field); ok && p.hintOf(s) != HintTime && p.hintOf(f) != HintTime {
			return &Same{pos, *s, *f}
		}
	case *Call:
		if isLiteral && l.IsBool {
			return negate(s, !l.Bool)
		}
	case *Literal:
		switch {
		case s.IsBool && l.IsBool:
			return &Const{pos, s.Bool == l.Bool}
		case !s.IsNumber && !l.IsNumber:
			return &Const{pos, s.Text == l.Text}
		}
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

// in gives values the type that the field's hint asks for.
func (p *parser) in(pos Pos, op *operator, f Field, values []Literal) Cond {
	hint := p.hintOf(&f)
	if hint == HintNone && !slices.ContainsFunc(values, func(l Literal) bool { return !spellsTime(&l) }) {
		// The literals stay text, but must each name one time.
		for i := range values {
			p.asTime(&values[i], &f)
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
			*l = *p.asTime(l, &f).(*Literal)
		default:
			l.Number, l.IsNumber = parseNumber(l.Text)
			if !l.IsNumber {
				want = "a number"
			}
		}
		if want != "" {
			p.errorf(l.Pos, "field %s is hinted as %s, which %s is not", quote(f.Path), want, quote(l.Text))
		}
	}
	// The plan keeps the values again, by type.
	p.account.Charge(2*valueBytes*len(values), "the values of the lists")
	return &In{pos, f, values, op.all, op.names[0]}
}

// like translates a LIKE pattern. escape is the ESCAPE character, or -1.
func (p *parser) like(pos Pos, f Field, pattern *Literal, escape rune, fold bool) Cond {
	const anyRun = ".*"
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
		return &Text{pos, EqualFold, f, text.String()}
	case fold:
		flags = "(?is)"
	case wildcards > 0:
	case anchors == "":
		return &Text{pos, Contains, f, text.String()}
	case anchors == "^":
		return &Text{pos, HasPrefix, f, text.String()}
	case anchors == "$":
		return &Text{pos, HasSuffix, f, text.String()}
	}
	return p.regex(pos, f, flags+start+strings.Join(pieces, "")+end, pattern.Pos)
}
