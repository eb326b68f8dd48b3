package syntax

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// forms are the keys that make a condition something other than a leaf.
	forms = []string{"and", "or", "not", "sql", "array_any", "array_all", "vector_distance", "wasm", "window", "model_score", "sequence", "absent"}
	// testKeys may stand inside a block that computes a number, or beside it.
	testKeys = []string{"op", "value", "values", "other_field"}

	vectorKeys     = []string{"dims", "field", "reference", "metric"}
	callKeys       = []string{"plugin", "function", "args"}
	quantifierKeys = []string{"path", "where"}
	argumentKeys   = []string{"field", "value", "literal"}
	arithmeticKeys = []string{"op", "left", "right", "args"}

	metrics = []spelled[Metric]{
		{"cosine", Cosine}, {"l2", Euclidean}, {"euclidean", Euclidean}, {"distance", Euclidean}, {"dot", Dot}, {"inner", Dot},
	}
	arithmeticOps = []spelled[string]{
		{"add", "+"}, {"sub", "-"}, {"mul", "*"}, {"div", "/"}, {"+", "+"}, {"-", "-"}, {"*", "*"}, {"/", "/"},
	}
)

func (p *parser) condition(n *yaml.Node) Cond {
	if n == nil {
		return &Const{}
	}
	pos := at(n)
	switch {
	case n.Kind == yaml.SequenceNode:
		return p.invalid(pos, "a condition must be a map, not a list; put the list under and: or or:")
	case isNull(n):
		return p.invalid(pos, "a condition must be SQL or a map such as {field: ..., op: ...}, not null")
	case n.Kind != yaml.MappingNode:
		return p.sql(n)
	case !p.descend(pos):
		return &Const{Pos: pos}
	}
	defer p.ascend()
	start := p.size
	c := p.conditionMap(p.mapping(n, "a condition"))
	if isRange(c, pos) && !p.expand(pos, p.size-start) {
		return &Const{Pos: pos}
	}
	return c
}

// isRange reports whether c is a between that was written at pos. That has its subject twice.
func isRange(c Cond, pos Pos) bool {
	and, ok := c.(*And)
	if !ok || and.Pos != pos {
		return false
	}
	low, _ := and.Range()
	return low != nil
}

func (p *parser) conditionMap(m mapping) Cond {
	for key, value := range m.entries {
		if slices.Contains(forms, key.Value) || key.Value == "expr" && value.Kind == yaml.ScalarNode && m.get("op") == nil {
			return p.form(m, key, value)
		}
	}
	return p.leaf(m)
}

func (p *parser) form(m mapping, key, value *yaml.Node) Cond {
	pos := at(m.node)
	switch key.Value {
	case "window":
		return p.window(pos, p.block(m, key.Value, windowKeys...))
	case "model_score":
		block, before := p.block(m, key.Value, modelKeys...), len(p.problems)
		if test := p.measured(pos, block, p.model(pos, block), operatorByName["gt"]); len(p.problems) == before {
			return test
		}
		return &Const{Pos: pos}
	case "vector_distance":
		block := p.block(m, key.Value, vectorKeys...)
		return p.measured(pos, block, p.vector(pos, block), operatorByName["gt"])
	case "wasm":
		return p.wasm(pos, p.block(m, key.Value, callKeys...))
	}
	for other := range m.entries {
		if other.Value != key.Value {
			p.errorf(at(other), "%s cannot stand beside %s; join conditions in a list under and: or or:", quote(other.Value), key.Value)
		}
	}
	switch key.Value {
	case "not":
		return &Not{pos, p.condition(value)}
	case "sequence":
		return p.sequence(pos, value)
	case "absent":
		return p.absent(pos, value)
	case "sql", "expr":
		return p.sql(value)
	case "array_any", "array_all":
		block := p.mapping(value, key.Value)
		p.only(block, quantifierKeys)
		q := &Quantifier{Pos: pos, Field: p.array(p.subject(block, "path")), All: key.Value == "array_all"}
		p.scope++
		p.arrays = append(p.arrays, p.fullName(q.Field))
		q.Where = p.condition(p.need(block, "where"))
		p.arrays = p.arrays[:len(p.arrays)-1]
		p.scope--
		return q
	}
	items := p.list(value, key.Value)
	terms := make([]Cond, len(items))
	for i, item := range items {
		terms[i] = p.condition(item)
	}
	switch {
	case len(terms) == 0:
		return &Const{Pos: pos}
	case key.Value == "and":
		return &And{pos, terms}
	}
	return &Or{pos, terms}
}

// block returns the map under name, joined by the test keys that stand beside it.
func (p *parser) block(outer mapping, name string, keys ...string) mapping {
	p.only(outer, append([]string{name}, testKeys...))
	inner := p.mapping(outer.get(name), name)
	if inner.node == nil {
		return inner
	}
	p.only(inner, slices.Concat(keys, testKeys))
	joined := *inner.node
	joined.Content = slices.Clip(joined.Content)
	for _, testKey := range testKeys {
		switch key, value := outer.entry(testKey); {
		case key == nil:
		case inner.get(testKey) != nil:
			p.errorf(at(key), "give %s inside %s or beside it, not both", testKey, name)
		default:
			joined.Content = append(joined.Content, key, value)
		}
	}
	return mapping{&joined}
}

// operator returns the operator that n names, or nil after a problem.
func (p *parser) operator(n *yaml.Node) *operator {
	name := p.name(n, "op")
	op := operatorByName[strings.ToLower(name)]
	if word, ok := symbols[name]; ok {
		p.report(at(n), "unknown operator "+quote(name), word)
	} else if op == nil && name != "" {
		p.unknown(at(n), "operator", name, operatorNames)
	}
	return op
}

// measured tests the number that a block computes, by op unless the block names another.
func (p *parser) measured(pos Pos, m mapping, subject Expr, op *operator) Cond {
	if n := m.get("op"); n != nil {
		op = p.operator(n)
		if op != nil && !op.onNumbers() {
			return p.invalid(at(n), "%s cannot test a computed number; use a comparison such as gt", op.names[0])
		}
	}
	if op == nil {
		return &Const{Pos: pos}
	}
	for _, name := range testKeys {
		if key, _ := m.entry(name); key != nil && !slices.Contains(familyKeys[op.family], name) {
			p.errorf(at(key), "%s takes no %s", op.names[0], name)
		}
	}
	return negate(p.test(pos, op, subject, m), op.negated)
}

func (p *parser) vector(pos Pos, m mapping) Expr {
	v := &Vector{Pos: pos}
	v.Metric, _ = choose(p, m.get("metric"), "metric", metrics)
	before := len(p.problems)
	reference := p.need(m, "reference")
	for _, item := range p.list(reference, "reference") {
		v.Reference = append(v.Reference, p.finite(item, "each of reference", 0))
	}
	if dims := m.get("dims"); dims == nil && (m.get("field") != nil || p.scope > 0) {
		v.Field = p.array(p.subject(m, "field"))
	} else {
		for _, item := range p.list(p.need(m, "dims", "field"), "dims") {
			v.Dims = append(v.Dims, p.numeric(p.operand(item, "each of dims")))
		}
	}
	switch {
	case reference == nil || len(p.problems) > before:
	case len(v.Reference) == 0:
		p.errorf(at(reference), "reference must not be empty")
	case m.get("dims") != nil && len(v.Dims) != len(v.Reference):
		p.errorf(at(reference), "reference has %d numbers for %d dims", len(v.Reference), len(v.Dims))
	}
	return v
}

func (p *parser) wasm(pos Pos, m mapping) Cond {
	call := &Call{Pos: pos}
	if n := p.need(m, "plugin"); n != nil {
		call.Plugin = declared(p, at(n), "plugin", p.name(n, "plugin"), p.plugins)
	}
	if n := p.need(m, "function"); n != nil {
		call.Pos, call.Function = at(n), p.name(n, "function")
	}
	for _, item := range p.optionalList(m.get("args"), "args") {
		call.Args = append(call.Args, p.argument(item))
	}
	if call.Plugin == nil || call.Function == "" {
		return &Const{Pos: pos}
	}
	if m.hasTest() {
		p.need(m, "op")
		return p.measured(pos, m, call, nil)
	}
	return call
}

// argument reads a field's name, an unquoted number or boolean, or a map that
// says which it is.
func (p *parser) argument(n *yaml.Node) Expr {
	if n.Kind == yaml.MappingNode {
		m := p.mapping(n, "an argument")
		p.only(m, argumentKeys)
		value := p.need(m, "value", "literal", "field")
		if value == nil || m.get("field") == nil {
			return p.literal(value)
		}
		n = value
	} else if l := newLiteral(at(n), n.Value, isPlain(n)); l.IsNumber || l.IsBool {
		return l
	}
	return p.operand(n, "a field's name")
}

// expression reads a node of arithmetic.
func (p *parser) expression(n *yaml.Node) Expr {
	if n == nil {
		return p.literal(nil)
	}
	pos := at(n)
	if n.Kind != yaml.MappingNode {
		if l := newLiteral(pos, n.Value, true); l.IsNumber {
			return l
		}
		return p.argument(n)
	}
	if m := (mapping{n}); m.get("field") != nil || m.get("value") != nil || m.get("literal") != nil {
		return p.argument(n)
	}
	if !p.descend(pos) {
		return p.literal(nil)
	}
	defer p.ascend()
	m := p.mapping(n, "expr")
	p.only(m, arithmeticKeys)
	op, _ := choose(p, p.need(m, "op"), "arithmetic operator", arithmeticOps)
	var left, right *yaml.Node
	if args := m.get("args"); args != nil {
		p.either(m, "args", "left", "right")
		left, right = p.two(args, "args")
	} else {
		left, right = p.need(m, "left"), p.need(m, "right")
	}
	return p.apply(pos, operatorEntries[cmp.Or(op, "+")], p.expression(left), p.expression(right))
}
