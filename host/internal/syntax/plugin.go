package syntax

import (
	"encoding/hex"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	pluginKeys     = []string{"path", "sha256", "config", "limits", "on_error"}
	limitKeys      = []string{"memory", "fuel_per_row", "fuel_per_byte"}
	failureAnswers = []string{NoMatch: "no_match", Match: "match", DeadLetter: "dead_letter", Fail: "fail"}
	sizeUnits      = map[string]int64{"": 1, "b": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "kb": 1e3, "mb": 1e6, "gb": 1e9}
)

func (p *parser) plugin(name string, n *yaml.Node) {
	const mostFuel = 1_000_000_000
	m := p.mapping(n, "a plugin")
	p.only(m, pluginKeys)
	before := len(p.problems)
	path, limits := p.need(m, "path"), p.section(m.get("limits"), "limits", limitKeys...)
	plugin := &Plugin{
		Name:        name,
		Path:        p.name(path, "path"),
		SHA256:      strings.ToLower(p.name(m.get("sha256"), "sha256")),
		OnError:     OnError(p.word(m.get("on_error"), "on_error", failureAnswers, int(DeadLetter))),
		Memory:      p.memory(limits.get("memory")),
		FuelPerRow:  p.integer(limits.get("fuel_per_row"), "fuel_per_row", 1, mostFuel),
		FuelPerByte: p.integer(limits.get("fuel_per_byte"), "fuel_per_byte", 1, mostFuel),
	}
	if sum, err := hex.DecodeString(plugin.SHA256); plugin.SHA256 != "" && (err != nil || len(sum) != 32) {
		p.expected(m.get("sha256"), "sha256", "64 hex digits")
	}
	if config := m.get("config"); config != nil && !isNull(config) {
		plugin.Config = p.appendJSON(nil, config)
	}
	// A module is never run under a pin or limits that were not understood.
	p.plugins[name] = nil
	if plugin.Path != "" && len(p.problems) == before && !p.full() {
		plugin.Pos, p.plugins[name] = at(path), plugin
		p.file.Plugins = append(p.file.Plugins, plugin)
	}
}

// memory reads a size from one WebAssembly page to the most that the sandbox gives.
func (p *parser) memory(n *yaml.Node) int64 {
	if n == nil {
		return 0
	}
	unit := strings.TrimLeft(n.Value, "0123456789")
	count, err := strconv.ParseInt(strings.TrimSuffix(n.Value, unit), 10, 64)
	size := min(count, 1<<32+1) * sizeUnits[strings.ToLower(strings.TrimSpace(unit))]
	if err != nil || size < 64<<10 || size > 2<<30 {
		p.expected(n, "memory", "a size from 64KiB to 2GiB, such as 64MiB")
		return 0
	}
	return size
}

// appendJSON types scalars as eq does, and keeps the order of keys.
func (p *parser) appendJSON(dst []byte, n *yaml.Node) []byte {
	if !p.descend(at(n)) {
		return dst
	}
	defer p.ascend()
	separator := ""
	switch {
	case n.Kind == yaml.MappingNode:
		dst = append(dst, '{')
		for key, value := range p.mapping(n, "config").entries {
			dst = appendJSONString(append(dst, separator...), key.Value)
			dst, separator = p.appendJSON(append(dst, ':'), value), ","
		}
		return append(dst, '}')
	case n.Kind == yaml.SequenceNode:
		dst = append(dst, '[')
		for _, item := range n.Content {
			dst, separator = p.appendJSON(append(dst, separator...), item), ","
		}
		return append(dst, ']')
	case isNull(n):
		return append(dst, "null"...)
	}
	switch l := newLiteral(at(n), n.Value, isPlain(n)); {
	case l.IsBool:
		return strconv.AppendBool(dst, l.Bool)
	case !l.IsNumber || hasLeadingZero(l.Text) || math.IsInf(l.Number.Float64(), 0):
		return appendJSONString(dst, l.Text)
	case json.Valid([]byte(l.Text)):
		return append(dst, l.Text...)
	default:
		return l.Number.Append(dst)
	}
}

func appendJSONString(dst []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // a string always encodes
	return append(dst, quoted...)
}

// declared returns what a name was declared as, or nil after a problem.
func declared[T any](p *parser, pos Pos, what, name string, all map[string]*T) *T {
	found, ok := all[name]
	switch {
	case ok || name == "" || p.full():
	case len(all) == 0:
		p.errorf(pos, "unknown %s %s; declare it under %ss", what, quote(name), what)
	default:
		p.unknown(pos, what, name, slices.Sorted(maps.Keys(all)))
	}
	return found
}
