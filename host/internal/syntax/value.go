package syntax

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/codecs/human"
)

const (
	maxValues  = 100_000
	maxOutputs = 1000
	// maxValueDepth is how long a chain of values, each using the next, may be.
	maxValueDepth = 128
	// maxExpansion bounds what writing out the shared parts of the tree would add to it.
	maxExpansion = 4_000_000
)

var pathPattern = regexp.MustCompile("^\\s*(`[^`]+`|[\\pL\\pN\\pM_.\\[\\]])+\\s*$")

// Value is an entry of values. Pos is that of its name.
type Value struct {
	Pos
	Name string
	// Expr stands at depth 0 wherever the value is used. A use of one that is a Field
	// or a Literal is a copy of that, and any other use is a Named.
	Expr Expr
	// Cond is set if Expr is a condition, or a call that may be one.
	Cond Cond

	// node is the definition until it has been read, and open says that it is being read.
	node *yaml.Node
	open bool
	// isPath says that the definition is written as a path, so that a longer one may go on from the value.
	isPath bool
	// uses are the values that the definition names. size is that of the definition with
	// those written out, and depth the length of their longest chain.
	uses        []*Value
	size, depth int
}

// Output is an entry of outputs.
type Output struct {
	Pos
	Name  string
	Value Expr
}

// Operand returns what a name stands for outside the rule file, as a de-duplication key does.
func (f *File) Operand(name string) Expr {
	e, _ := resolve(Pos{}, name, f.values, nil)
	return e
}

// UsedValues returns the values that the enabled rules, the outputs or some further names depend on.
func (f *File) UsedValues(names []string) map[*Value]bool {
	used, open := map[*Value]bool{}, slices.Clone(f.used)
	for _, name := range names {
		if _, v := resolve(Pos{}, name, f.values, nil); v != nil {
			open = append(open, v)
		}
	}
	for len(open) > 0 {
		v := open[len(open)-1]
		open = open[:len(open)-1]
		if !used[v] {
			used[v], open = true, append(open, v.uses...)
		}
	}
	return used
}

// resolve returns what a path from the record stands for, and the value that it uses, if any.
// A path may go on from a value that passes on a field. visible, if set, may refuse a value.
func resolve(pos Pos, path string, values map[string]*Value, visible func(*Value) bool) (Expr, *Value) {
	usable := func(v *Value) bool { return v != nil && (visible == nil || visible(v)) && v.Expr != nil }
	if v := values[path]; usable(v) {
		switch e := v.Expr.(type) {
		case *Field:
			return &Field{Pos: pos, Path: e.Path}, v
		case *Literal:
			use := *e
			use.Pos = pos
			return &use, v
		}
		return &Named{pos, v}, v
	}
	if head := strings.IndexAny(path, ".["); head > 0 {
		if v := values[path[:head]]; v != nil && v.isPath && usable(v) {
			// Beside card: card.id, the name card.country still means the record's own.
			if f, ok := v.Expr.(*Field); ok && !strings.HasPrefix(f.Path, path[:head+1]) {
				return &Field{Pos: pos, Path: f.Path + path[head:]}, v
			}
		}
	}
	return &Field{Pos: pos, Path: path}, nil
}

// named returns f, or the value that hides it.
func (p *parser) named(f Field) Expr {
	if f.Depth > 0 || len(p.values) == 0 {
		return &f
	}
	e, v := resolve(f.Pos, f.Path, p.values, func(v *Value) bool { return p.prepare(f.Pos, v) })
	if v == nil {
		return e
	}
	p.uses = append(p.uses, v)
	if !p.expand(f.Pos, v.size) {
		return &f
	}
	return e
}

// expand counts parts of the tree that are shared, since a walk of it meets them again. It
// reports whether that is within the limit.
func (p *parser) expand(pos Pos, size int) bool {
	if p.expanded > maxExpansion {
		return false
	}
	p.size, p.expanded = p.size+size, p.expanded+size
	if p.expanded > maxExpansion {
		p.errorf(pos, "with each value written out wherever it is used, the rules have more than %d parts", maxExpansion)
	}
	return p.expanded <= maxExpansion
}

// prepare reads the definition of v if need be. It reports false where the name is to mean the field.
func (p *parser) prepare(use Pos, v *Value) bool {
	switch {
	case v.open && p.defining[len(p.defining)-1] == v:
		return false
	case v.open:
		var names []string
		for _, other := range p.defining[slices.Index(p.defining, v):] {
			names = append(names, quote(other.Name))
		}
		p.errorf(use, "values cannot depend on each other in a circle: %s uses %s", strings.Join(names, " uses "), names[0])
		return false
	case v.node != nil && len(p.defining) < maxValueDepth:
		p.define(v)
	}
	if v.node != nil || len(p.defining) > 0 && v.depth >= maxValueDepth {
		p.errorf(use, "values use each other more than %d levels deep", maxValueDepth)
		return false
	}
	return true
}

// define reads a definition, which does not see where the value is first used. A faulty
// one leaves Expr nil, so that its uses are not blamed too.
func (p *parser) define(v *Value) {
	outer, before := p.place, len(p.problems)
	p.place, p.defining, v.open = place{}, append(p.defining, v), true
	e := p.definition(v.node)
	v.uses, v.size, v.depth = p.uses, p.size, 1
	for _, used := range v.uses {
		v.depth = max(v.depth, used.depth+1)
	}
	p.place, p.defining, v.open, v.node = outer, p.defining[:len(p.defining)-1], false, nil
	if len(p.problems) > before || p.full() || p.expanded > maxExpansion {
		return
	}
	v.Expr = e
	if _, isTruth := e.(*Truth); isTruth || isCall(e) {
		v.Cond = p.condOf(e)
	}
}

func (p *parser) definition(n *yaml.Node) Expr {
	if n.Kind == yaml.ScalarNode && !isNull(n) {
		return p.sqlValue(n)
	}
	if isNull(n) && n.Value == "" {
		p.errorf(at(n), "this value has no definition; inside { }, SQL that holds a comma needs quotes")
		return p.literal(nil)
	}
	if n.Kind != yaml.MappingNode {
		p.expected(n, "a value", "SQL or a map")
		return p.literal(nil)
	}
	if len(n.Content) == 2 {
		key, inner := n.Content[0].Value, n.Content[1]
		tested := inner.Kind == yaml.MappingNode && mapping{inner}.hasTest()
		switch {
		case key == "sql" || key == "expr" && inner.Kind == yaml.ScalarNode:
			return p.sqlValue(inner)
		case key == "expr":
			return p.expression(inner)
		case tested:
		case key == "window":
			return p.windowValue(at(n), p.block(mapping{n}, key, windowKeys...))
		case key == "model_score":
			return p.model(at(n), p.block(mapping{n}, key, modelKeys...))
		case key == "vector_distance":
			return p.vector(at(n), p.block(mapping{n}, key, vectorKeys...))
		}
	}
	c := p.condition(n)
	if call, ok := c.(*Call); ok {
		return call
	}
	return &Truth{c.At(), c}
}

func (m mapping) hasTest() bool {
	return slices.ContainsFunc(testKeys, func(name string) bool { return m.get(name) != nil })
}

// valueSections reads values and outputs.
func (p *parser) valueSections() {
	p.values = map[string]*Value{}
	for key, definition := range p.definitions("values", "value") {
		v := &Value{Pos: at(key), Name: p.name(key, "a value's name"), node: definition}
		v.isPath = pathPattern.MatchString(definition.Value)
		switch {
		case v.Name == "" || p.values[v.Name] != nil:
		case strings.ContainsAny(v.Name, "[]"):
			p.errorf(v.Pos, "a value's name cannot hold brackets")
		case len(p.values) == maxValues:
			p.errorf(v.Pos, "the file has more than %d values", maxValues)
			return
		default:
			p.values[v.Name], p.file.Values = v, append(p.file.Values, v)
		}
	}
	for _, v := range p.file.Values {
		if v.node != nil {
			p.define(v)
		}
	}
	p.file.values = p.values
	for _, m := range p.documents {
		for _, item := range p.optionalList(m.get("outputs"), "outputs") {
			p.output(at(item), p.name(item, "each of outputs"))
		}
	}
	p.keepUses(true)
}

// output adds a value to the outputs. Several files may ask for the same one.
func (p *parser) output(pos Pos, name string) {
	f := p.file
	switch {
	case name == "" || slices.ContainsFunc(f.Outputs, func(o Output) bool { return o.Name == name }):
	case p.values[name] == nil && p.full():
	case p.values[name] == nil:
		p.report(pos, "unknown value "+quote(name)+"; outputs lists names that are defined under values", human.Nearest(name, slices.Sorted(maps.Keys(p.values))))
	case len(f.Outputs) == maxOutputs:
		p.errorf(pos, "the file has more than %d outputs", maxOutputs)
	default:
		f.Outputs = append(f.Outputs, Output{pos, name, p.named(Field{Pos: pos, Path: name})})
	}
}

// keepUses ends a rule or the outputs. What a disabled rule names does not count as used.
func (p *parser) keepUses(enabled bool) {
	if enabled {
		p.file.used = append(p.file.used, p.uses...)
	}
	p.uses = p.uses[:0]
}
