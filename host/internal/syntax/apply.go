package syntax

import (
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// operatorEntries has the entry of each SQL operator, by its symbol.
var operatorEntries = func() map[string]*function.Entry {
	entries := map[string]*function.Entry{}
	for _, e := range function.All(function.Operator) {
		entries[e.Name] = e
	}
	return entries
}()

// apply checks the arguments of an entry, of which there are as many as it takes.
func (p *parser) apply(pos Pos, entry *function.Entry, args ...Expr) *Apply {
	a := &Apply{Pos: pos, Function: entry, Args: args, Result: entry.Result}
	isTime := func(e Expr) bool { return p.typeOf(e) == function.Time || spellsTime(e) }
	if (entry == function.Least || entry == function.Greatest) && slices.ContainsFunc(args, isTime) {
		a.Result = function.Time
		for i, arg := range args {
			args[i] = p.asTime(p.as(arg, function.Time), nil)
		}
		return a
	}
	for i, arg := range args {
		param := entry.Param(i)
		if entry == function.Concatenate && arg.Type() != function.Time {
			continue
		}
		args[i] = p.as(arg, param.Type)
		l, ok := args[i].(*Literal)
		if param.Literal && !ok {
			p.errorf(arg.At(), "the %s of %s must be a literal", param.Name, entry.Name)
		}
		if !ok || !param.Whole {
			continue
		}
		if _, isWhole := l.Number.Bits(); !isWhole {
			p.errorf(arg.At(), "the %s of %s must be a whole number, not %s", param.Name, entry.Name, quote(l.Text))
		}
	}
	return a
}

// single is apply for a part of a test of a single value.
func (p *parser) single(pos Pos, entry *function.Entry, args ...Expr) *Apply {
	a := p.apply(pos, entry, args...)
	a.Single = true
	return a
}

var textOps = map[*function.Entry]TextOp{function.Contains: Contains, function.StartsWith: HasPrefix, function.EndsWith: HasSuffix}

// function builds a call in SQL. One that a test of YAML says too becomes that test, and
// shares its indexes and its way with arrays.
func (p *parser) function(pos Pos, entry *function.Entry, args []Expr) term {
	before := len(p.problems)
	a := p.apply(pos, entry, args...)
	if len(p.problems) > before || p.full() {
		return a
	}
	switch entry {
	case function.Coalesce:
		branches := make([]Branch, len(args))
		for i, arg := range args {
			branches[i].Value = arg
		}
		return p.choice(pos, branches)
	case function.NullIf:
		return p.choice(pos, []Branch{{When: p.compare(pos, operatorByName["eq"], args[0], args[1])}, {Value: args[0]}})
	case function.InSubnet:
		return p.subnet(pos, args[0], args[1].(*Literal))
	case function.RegexpMatches:
		return p.regex(pos, args[0], p.patternOf(args, 2), args[1].At())
	case function.RegexpExtract:
		p.extraction(a)
	}
	if op, ok := textOps[entry]; ok && isLiteral(args[1]) {
		return &Text{pos, op, args[0], args[1].(*Literal).Text}
	}
	return a
}

// patternOf returns the pattern among args, with the options that stand at a place after it.
func (p *parser) patternOf(args []Expr, optionsAt int) string {
	pattern := args[1].(*Literal).Text
	if len(args) <= optionsAt {
		return pattern
	}
	options, flags := args[optionsAt].(*Literal), ""
	for _, option := range options.Text {
		flag, ok := map[rune]string{'i': "(?i)", 'c': "(?-i)", 's': "(?s)"}[option]
		if !ok {
			p.errorf(options.Pos, "the options of a pattern are i, c and s, not %s", quote(string(option)))
		}
		flags += flag
	}
	return flags + pattern
}

func (p *parser) extraction(a *Apply) {
	test, ok := p.regex(a.Pos, a.Args[0], p.patternOf(a.Args, 3), a.Args[1].At()).(*Regex)
	if !ok {
		return
	}
	a.Pattern = test.Pattern
	if len(a.Args) < 3 {
		return
	}
	group := a.Args[2].(*Literal)
	if n := group.Number.Float64(); n < 0 || n > float64(a.Pattern.NumSubexp()) {
		p.errorf(group.Pos, "the pattern has no group %s; groups count from 1, and a pattern may have %d", group.Text, maxGroups)
	}
}

// choice gives the branches one type: that of a computed value among them, else of a hinted field, else of a literal.
func (p *parser) choice(pos Pos, branches []Branch) *Choice {
	c, rank := &Choice{Pos: pos, Branches: branches}, 0
	for _, b := range branches {
		// Text that spells a time leaves open whether it is one.
		if b.Value == nil || p.typeOf(b.Value) == function.Any || spellsTime(b.Value) {
			continue
		}
		own := 3
		if isField(b.Value) {
			own = 2
		} else if isLiteral(b.Value) {
			own = 1
		}
		if own > rank {
			c.Result, rank = p.typeOf(b.Value), own
		}
	}
	for i, b := range branches {
		if l, ok := b.Value.(*Literal); ok && rank == 1 && l.Type() != c.Result && !spellsTime(l) {
			p.errorf(l.Pos, "%s is %s, but an earlier choice is %s", quote(l.Text), typeWords[l.Type()], typeWords[c.Result])
		} else if b.Value != nil {
			branches[i].Value = p.as(b.Value, c.Result)
		}
	}
	return c
}

// functionDocs lists what SQL can call, for the JSON Schema.
func functionDocs() string {
	var signatures []string
	for _, e := range function.All(function.Scalar) {
		signatures = append(signatures, e.Signature())
	}
	return "The functions are " + strings.Join(signatures, ", ") + "."
}
