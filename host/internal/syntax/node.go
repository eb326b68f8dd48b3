package syntax

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/internal/number"
)

// The readers in this file take a nil node for a key that is absent. They then
// return their fallback and report nothing: mapping.need has, if the key is required.

// at returns a node's place. The YAML library has no field for the file, so
// [parser.document] puts its path in place of a comment.
func at(n *yaml.Node) Pos { return Pos{n.FootComment, n.Line, n.Column} }

// isPlain reports whether n is a scalar that nothing marks as text.
func isPlain(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && (n.Style == 0 || n.Style == yaml.TaggedStyle && n.Tag != "!!str")
}

func isNull(n *yaml.Node) bool { return isPlain(n) && n.Tag == "!!null" }

// describe names what stands where something else was expected.
func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a map"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "null"
	}
	return quote(n.Value)
}

func (p *parser) expected(n *yaml.Node, what, want string) {
	p.errorf(at(n), "%s must be %s, not %s", what, want, describe(n))
}

// mapping is a YAML map. With a nil node it is empty and lacks nothing.
type mapping struct{ node *yaml.Node }

func (m mapping) entries(yield func(key, value *yaml.Node) bool) {
	for i := 0; m.node != nil && i < len(m.node.Content); i += 2 {
		if !yield(m.node.Content[i], m.node.Content[i+1]) {
			return
		}
	}
}

func (m mapping) entry(name string) (key, value *yaml.Node) {
	for key, value := range m.entries {
		if key.Value == name {
			return key, value
		}
	}
	return nil, nil
}

func (m mapping) get(name string) *yaml.Node {
	_, value := m.entry(name)
	return value
}

// mapping checks that n is a map with distinct scalar keys.
func (p *parser) mapping(n *yaml.Node, what string) mapping {
	if n == nil {
		return mapping{}
	}
	if n.Kind != yaml.MappingNode {
		p.expected(n, what, "a map")
		return mapping{}
	}
	m, lines := mapping{n}, map[string]int{}
	for key := range m.entries {
		if key.Kind != yaml.ScalarNode {
			p.expected(key, "a key", "text")
		} else if line, ok := lines[key.Value]; ok {
			p.errorf(at(key), "duplicate key %s; the first is on line %d", quote(key.Value), line)
		} else {
			lines[key.Value] = key.Line
		}
	}
	return m
}

// section reads a map that may be left blank and has only the given keys, if any are given.
func (p *parser) section(n *yaml.Node, what string, keys ...string) mapping {
	if n == nil || isNull(n) {
		return mapping{}
	}
	m := p.mapping(n, what)
	if keys != nil {
		p.only(m, keys)
	}
	return m
}

func (p *parser) only(m mapping, keys []string) {
	for key := range m.entries {
		if key.Kind == yaml.ScalarNode && !slices.Contains(keys, key.Value) {
			p.unknown(at(key), "key", key.Value, keys)
		}
	}
}

// either returns the value under whichever of some rival keys is present.
func (p *parser) either(m mapping, names ...string) *yaml.Node {
	var firstKey, first *yaml.Node
	for _, name := range names {
		switch key, value := m.entry(name); {
		case key == nil:
		case first == nil:
			firstKey, first = key, value
		default:
			p.errorf(at(key), "give %s or %s, not both", firstKey.Value, name)
		}
	}
	return first
}

// need is either for a required key. A misspelt key is left to only, which
// reports it with this name as the suggestion.
func (p *parser) need(m mapping, names ...string) *yaml.Node {
	value := p.either(m, names...)
	if value != nil || m.node == nil {
		return value
	}
	for key := range m.entries {
		if p.reported[Problem{at(key), p.ruleID, "unknown key " + quote(key.Value), names[0]}] {
			return nil
		}
	}
	p.errorf(at(m.node), "missing key %q", names[0])
	return nil
}

func (p *parser) list(n *yaml.Node, what string) []*yaml.Node {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		p.expected(n, what, "a list")
		return nil
	}
	return n.Content
}

// optionalList is list for a key that may be left blank.
func (p *parser) optionalList(n *yaml.Node, what string) []*yaml.Node {
	if n != nil && isNull(n) {
		return nil
	}
	return p.list(n, what)
}

// text reads a scalar by its spelling, so that a rule set can be named null.
func (p *parser) text(n *yaml.Node, what, fallback string) string {
	switch {
	case n == nil || isNull(n) && n.Value == "":
		return fallback
	case n.Kind != yaml.ScalarNode:
		p.expected(n, what, "text")
		return fallback
	}
	return n.Value
}

// name reads a text that must not be empty. It returns "" after a problem.
func (p *parser) name(n *yaml.Node, what string) string {
	if n != nil && n.Kind == yaml.ScalarNode && n.Value == "" {
		p.errorf(at(n), "%s must not be empty", what)
	}
	return p.text(n, what, "")
}

// word returns the index of a scalar among words, in any case, or else fallback.
func (p *parser) word(n *yaml.Node, what string, words []string, fallback int) int {
	s := p.name(n, what)
	if s == "" {
		return fallback
	}
	i := slices.IndexFunc(words, func(w string) bool { return strings.EqualFold(w, s) })
	if i < 0 {
		p.unknown(at(n), what, s, words)
		return fallback
	}
	return i
}

// spelled is one of the words for a value.
type spelled[T any] struct {
	word  string
	value T
}

// choose is word for values that have several spellings.
func choose[T any](p *parser, n *yaml.Node, what string, choices []spelled[T]) (value T, ok bool) {
	words := make([]string, len(choices))
	for i, c := range choices {
		words[i] = c.word
	}
	if i := p.word(n, what, words, -1); i >= 0 {
		return choices[i].value, true
	}
	return value, false
}

func (p *parser) boolean(n *yaml.Node, what string, fallback bool) bool {
	if n == nil {
		return fallback
	}
	switch strings.ToLower(n.Value) {
	case "true", "yes", "on", "y":
		return true
	case "false", "no", "off", "n":
		return false
	}
	p.expected(n, what, "true or false")
	return fallback
}

// finite reads a number, quoted or not.
func (p *parser) finite(n *yaml.Node, what string, fallback float64) float64 {
	if n == nil {
		return fallback
	}
	v, ok := number.Parse(n.Value)
	if !ok {
		p.expected(n, what, "a number")
		return fallback
	}
	return v.Float64()
}

// whole reads an integer in decimal or hex. It refuses a leading zero where
// readers of YAML disagree on whether that means octal.
func (p *parser) whole(n *yaml.Node, what string) (number.Number, bool) {
	if n == nil {
		return number.Number{}, false
	}
	if digits, hex := strings.CutPrefix(strings.ToLower(n.Value), "0x"); hex {
		if v, err := strconv.ParseUint(digits, 16, 64); err == nil {
			return number.Uint(v), true
		}
	}
	v, ok := number.Parse(n.Value)
	if _, integral := v.Bits(); !ok || !integral {
		p.expected(n, what, "a whole number")
		return number.Number{}, false
	}
	if hasLeadingZero(n.Value) && math.Abs(v.Float64()) > 7 {
		p.errorf(at(n), "%s %s could be octal or decimal; drop the leading zero", what, quote(n.Value))
		return number.Number{}, false
	}
	return v, true
}

// integer reads a whole number within bounds. It returns 0 for none.
func (p *parser) integer(n *yaml.Node, what string, least, most int64) int64 {
	v, ok := p.whole(n, what)
	if !ok {
		return 0
	}
	i, ok := v.Int64()
	if !ok || i < least || i > most {
		p.errorf(at(n), "%s must be from %d to %d, not %s", what, least, most, quote(n.Value))
		return 0
	}
	return i
}

func hasLeadingZero(s string) bool {
	s = strings.TrimLeft(s, "+-")
	return len(s) > 1 && s[0] == '0' && isDigit(s[1])
}
