package syntax

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// Limits of windows.
const (
	// MaxWindowSeconds is ten years. It bounds lateness and disorder too.
	MaxWindowSeconds = 3653 * 24 * 60 * 60
	maxEntityFields  = 16
	maxMinCount      = 1_000_000_000

	defaultLateness = 24 * 60 * 60
)

var (
	aggregates = function.Names(function.Aggregate)
	// valueFieldKeys are one key under three names.
	valueFieldKeys = []string{"value_field", "sum_field", "numerator_field"}
	// durationKeys are one key under two names.
	durationKeys = []string{"duration", "duration_seconds"}
	windowKeys   = slices.Concat([]string{"entity_field", "function"}, durationKeys, []string{"denominator_field", "where", "include_current", "min_count"}, valueFieldKeys)

	unitSeconds = map[string]int64{"s": 1, "m": 60, "h": 60 * 60, "d": 24 * 60 * 60}
)

// Window folds the earlier records of the same entity whose time, in whole
// seconds, is above the record's own minus Seconds. It stands only at depth 0.
//
// Entity, and Value for distinct_count, are read as keys, whatever the mode and the
// hints: text and bytes as they are, a number or boolean as it is spelled, and a
// typed time as its epoch milliseconds. Sums are exact and rounded once.
type Window struct {
	Pos
	Function *function.Entry
	Entity   []Expr
	// Value is nil for count, and Divisor for all but ratio.
	Value, Divisor Expr
	// Result is that of Function, or else the type of Value.
	Result  function.Type
	Seconds int64
	// With fewer than MinCount records that have a Value, the window is null.
	MinCount int64
	// Where, if set, picks the records that are counted. WhereText is how journals before
	// version 3 identify it, and is empty if it uses a named value.
	Where          Cond
	WhereText      string
	IncludeCurrent bool
	// Steps are set only for a pattern; see [Step].
	Steps []Step
}

// Type implements [Expr].
func (w *Window) Type() function.Type { return w.Result }

// Picks reports whether the window is one of its records' values, of any type.
func (w *Window) Picks() bool { return w.Function == function.First || w.Function == function.Last }

func (p *parser) window(pos Pos, m mapping) Cond {
	if p.scope > 0 || p.inWindow {
		return p.invalid(pos, "a window cannot stand inside a where; join the two with and:, or name the window under values")
	}
	before := len(p.problems)
	w := p.windowValue(pos, m)
	p.need(m, "op")
	if test := p.measured(pos, m, w, nil); len(p.problems) == before {
		return test
	}
	return &Const{Pos: pos}
}

func (p *parser) windowValue(pos Pos, m mapping) Expr {
	before := len(p.problems)
	w := &Window{Pos: pos, Function: function.Count, Result: function.Number}
	if i := p.word(m.get("function"), "window function", aggregates, -1); i >= 0 {
		w.Function = function.Find(function.Aggregate, aggregates[i])
	}
	named := len(p.problems) == before
	w.Entity = p.entity(p.need(m, "entity_field"))
	w.Seconds = p.duration(p.need(m, durationKeys...), "duration", 1)
	w.IncludeCurrent = p.boolean(m.get("include_current"), "include_current", false)
	if n := m.get("min_count"); n != nil {
		w.MinCount = p.integer(n, "min_count", 0, maxMinCount)
	}
	switch value := p.either(m, valueFieldKeys...); {
	case w.Function == function.Sum && value == nil:
		p.errorf(pos, "sum needs a value_field to add up; to count records, write function: count")
	case w.Picks():
		w.Value = p.operand(p.need(m, valueFieldKeys...), "value_field")
		w.Result = p.typeOf(w.Value)
	case w.Function == function.DistinctCount:
		w.Value = p.operand(p.need(m, valueFieldKeys...), "value_field")
	case w.Function != function.Count:
		w.Value = p.numeric(p.operand(p.need(m, valueFieldKeys...), "value_field"))
	}
	if key, _ := m.entry("denominator_field"); w.Function == function.Ratio {
		w.Divisor = p.numeric(p.operand(p.need(m, "denominator_field"), "denominator_field"))
	} else if key != nil && named {
		p.errorf(at(key), "only ratio takes denominator_field")
	}
	if where := m.get("where"); where != nil {
		uses := len(p.uses)
		p.inWindow = true
		w.Where = p.condition(where)
		p.inWindow = false
		if len(p.uses) == uses {
			w.WhereText = canonical(where)
		}
	}
	return w
}

// duration reads seconds, which are written as a whole number with or without a unit.
func (p *parser) duration(n *yaml.Node, what string, least int64) int64 {
	if n == nil {
		return 0
	}
	if l := newLiteral(Pos{}, n.Value, true); l.IsNumber {
		return p.integer(n, what, least, MaxWindowSeconds)
	}
	digits := strings.TrimRight(n.Value, "smhd")
	unit := unitSeconds[n.Value[len(digits):]]
	count, err := strconv.ParseUint(digits, 10, 32)
	seconds := int64(count) * unit
	if err != nil || unit == 0 || seconds < least || seconds > MaxWindowSeconds {
		p.expected(n, what, fmt.Sprintf("a length of time from %ds to %dd, such as 90s, 15m, 12h or 30d", least, MaxWindowSeconds/unitSeconds["d"]))
		return 0
	}
	return seconds
}

func (p *parser) entity(n *yaml.Node) (parts []Expr) {
	if n == nil || n.Kind != yaml.SequenceNode {
		return []Expr{p.operand(n, "entity_field")}
	}
	if len(n.Content) == 0 || len(n.Content) > maxEntityFields {
		p.errorf(at(n), "entity_field must name from 1 to %d fields, not %d", maxEntityFields, len(n.Content))
		return nil
	}
	for _, item := range p.list(n, "entity_field") {
		parts = append(parts, p.operand(item, "each of entity_field"))
	}
	return parts
}

// canonical spells a node without its layout, comments or order of keys. State in journals
// before version 3 is found by this text, so it must stay the same in every release.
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

// spellSeconds writes a duration as a rule file may, in the largest unit that divides it.
func spellSeconds(seconds int64) string {
	for _, unit := range [...]string{"d", "h", "m"} {
		if seconds%unitSeconds[unit] == 0 {
			return fmt.Sprint(seconds/unitSeconds[unit], unit)
		}
	}
	return fmt.Sprint(seconds, "s")
}
