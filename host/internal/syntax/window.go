package syntax

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits of windows.
const (
	// MaxWindowSeconds is ten years. It bounds lateness too.
	MaxWindowSeconds = 3653 * 24 * 60 * 60
	maxEntityFields  = 16

	defaultLateness = 24 * 60 * 60
)

var (
	aggregates = []string{Count: "count", Sum: "sum", Average: "avg", Minimum: "min", Maximum: "max", Ratio: "ratio", DistinctCount: "distinct_count"}
	// valueFieldKeys are one key under three names.
	valueFieldKeys = []string{"value_field", "sum_field", "numerator_field"}
	windowKeys     = append([]string{"entity_field", "function", "duration_seconds", "denominator_field", "where", "include_current"}, valueFieldKeys...)
)

// String returns the name that a rule file gives the function.
func (a Aggregate) String() string { return aggregates[a] }

func (p *parser) window(pos Pos, m mapping) Cond {
	if p.scope > 0 || p.inWindow {
		return p.invalid(pos, "a window cannot stand inside a where; join the two with and:")
	}
	before := len(p.problems)
	w := &Window{Pos: pos, Function: Aggregate(p.word(m.get("function"), "window function", aggregates, int(Count)))}
	named := len(p.problems) == before
	w.Entity = p.entity(p.need(m, "entity_field"))
	w.Seconds = p.integer(p.need(m, "duration_seconds"), "duration_seconds", 1, MaxWindowSeconds)
	w.IncludeCurrent = p.boolean(m.get("include_current"), "include_current", false)
	value := p.either(m, valueFieldKeys...)
	switch {
	case w.Function == Sum && value == nil:
		// BlazeRules counts here, and its rule files load unchanged.
		w.Function = Count
	case w.Function != Count:
		w.Value = p.field(p.need(m, valueFieldKeys...), "value_field")
	}
	if key, _ := m.entry("denominator_field"); w.Function == Ratio {
		w.Divisor = p.field(p.need(m, "denominator_field"), "denominator_field")
	} else if key != nil && named {
		p.errorf(at(key), "only ratio takes denominator_field")
	}
	if where := m.get("where"); where != nil {
		p.inWindow = true
		w.Where, w.WhereText = p.condition(where), canonical(where)
		p.inWindow = false
	}
	p.need(m, "op")
	if test := p.measured(pos, m, w, nil); len(p.problems) == before {
		return test
	}
	return &Const{Pos: pos}
}

func (p *parser) entity(n *yaml.Node) (fields []Field) {
	if n == nil || n.Kind != yaml.SequenceNode {
		return []Field{p.field(n, "entity_field")}
	}
	if len(n.Content) == 0 || len(n.Content) > maxEntityFields {
		p.errorf(at(n), "entity_field must name from 1 to %d fields, not %d", maxEntityFields, len(n.Content))
		return nil
	}
	for _, item := range p.list(n, "entity_field") {
		fields = append(fields, p.field(item, "each of entity_field"))
	}
	return fields
}

// canonical spells a node without its layout, comments or order of keys. Saved
// window state is found by this text, so it must stay the same in every release.
func canonical(n *yaml.Node) string {
	var parts []string
	switch n.Kind {
	case yaml.MappingNode:
		for key, value := range (mapping{n}).entries {
			parts = append(parts, strconv.Quote(key.Value)+":"+canonical(value))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	case yaml.SequenceNode:
		for _, item := range n.Content {
			parts = append(parts, canonical(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	if l := newLiteral(Pos{}, n.Value, isPlain(n)); l.IsNumber || l.IsBool {
		return n.Value
	}
	return strconv.Quote(n.Value)
}
