package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
)

// modelsKey holds a list of mappings, each with a name and a path.
const modelsKey = "models"

// ParseConfig returns what a config file gives for the known settings, by dotted key.
func ParseConfig(path string, text []byte, known []Setting) (map[string]Given, error) {
	p := configParser{Reader: yamlfile.Reader{File: path}, known: known, values: map[string]Given{}, seen: map[string]bool{}}
	p.section("", p.Document(text))
	return p.values, p.Err()
}

type configParser struct {
	yamlfile.Reader
	known  []Setting
	values map[string]Given
	// seen has the dotted keys, since a key can be written whole or in its section.
	seen map[string]bool
}

func (p *configParser) given(key string, n *yaml.Node) Given {
	return Given{Where: fmt.Sprintf("%s:%d: %s", p.File, n.Line, key)}
}

// section reads a mapping whose keys all start with prefix.
func (p *configParser) section(prefix string, node *yaml.Node) {
	if node == nil || yamlfile.IsNull(node) {
		return
	}
	if node.Kind != yaml.MappingNode {
		p.Errorf(node.Line, "expected keys with values, such as %q", p.below(prefix)[0])
		return
	}
	for _, e := range p.Entries(node, prefix) {
		key := prefix + e.Key.Value
		switch i := slices.IndexFunc(p.known, func(s Setting) bool { return slices.Contains(s.ConfigKeys, key) }); {
		case p.seen[key]:
			p.Errorf(e.Key.Line, "key %q is given twice", key)
		case key == modelsKey && e.Value.Kind == yaml.SequenceNode:
			p.models(e.Value)
		case i >= 0:
			p.setting(key, e.Value, p.known[i].Type.Kind() == reflect.Map)
		case len(p.below(key+".")) > 0:
			p.section(key+".", e.Value)
		default:
			p.Errorf(e.Key.Line, "%v", suggest.Unknown("key", key, p.below(prefix)))
		}
		p.seen[key] = true
	}
}

// below lists the keys and sections directly under prefix.
func (p *configParser) below(prefix string) []string {
	var names []string
	for _, s := range p.known {
		for _, key := range s.ConfigKeys {
			rest, ok := strings.CutPrefix(key, prefix)
			name, _, _ := strings.Cut(rest, ".")
			if ok && !slices.Contains(names, prefix+name) {
				names = append(names, prefix+name)
			}
		}
	}
	return names
}

func (p *configParser) setting(key string, node *yaml.Node, takesPairs bool) {
	g := p.given(key, node)
	add := func(prefix string, item *yaml.Node) {
		if item.Kind != yaml.ScalarNode {
			p.Errorf(item.Line, "%s takes a plain value", key)
		}
		g.Values = append(g.Values, prefix+item.Value)
	}
	switch {
	case yamlfile.IsNull(node):
		return
	case node.Kind == yaml.MappingNode && takesPairs:
		for _, e := range p.Entries(node, key) {
			add(e.Key.Value+"=", e.Value)
		}
	case node.Kind == yaml.SequenceNode:
		for _, item := range p.List(node, key) {
			add("", item)
		}
	default:
		add("", node)
	}
	p.values[key] = g
}

func (p *configParser) models(list *yaml.Node) {
	g := p.given(modelsKey, list)
	for _, item := range p.List(list, modelsKey) {
		var model map[string]string
		if err := item.Decode(&model); err != nil || len(model) != 2 || model["name"] == "" || model["path"] == "" || strings.Contains(model["name"], "=") {
			p.Errorf(item.Line, "each of %s takes a name and a path, as in {name: fraud, path: fraud.onnx}", modelsKey)
			continue
		}
		g.Values = append(g.Values, model["name"]+"="+model["path"])
	}
	p.values[modelsKey] = g
}
