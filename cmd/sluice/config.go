package main

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/storage"
	"github.com/sluice-rules/sluice/pipeline/suggest"
	"github.com/sluice-rules/sluice/pipeline/yamlfile"
)

const maxConfigBytes = 1 << 20

// modelsKey holds a list of mappings, each with a name and a path.
const modelsKey = "models"

// configKeys lists the keys of all commands, since they share a file.
func configKeys() []string {
	var keys []string
	for _, s := range slices.Concat(settingsOf[eval.Options](), settingsOf[kafkaOptions]()) {
		for _, key := range s.keys {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// takesPairs says whether a key's value is a mapping.
func takesPairs(key string) bool {
	return slices.ContainsFunc(settingsOf[kafkaOptions](), func(s setting) bool {
		return s.Type.Kind() == reflect.Map && slices.Contains(s.keys, key)
	})
}

// readConfig returns the settings of a config file by dotted key. No path gives none.
func readConfig(ctx context.Context, path string, aws storage.AWS) (map[string]given, error) {
	if path == "" {
		return nil, nil
	}
	text, err := storage.New(aws).ReadFile(ctx, path, maxConfigBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file %s: %w", path, err)
	}
	return parseConfig(path, text)
}

func parseConfig(path string, text []byte) (map[string]given, error) {
	p := configParser{Reader: yamlfile.Reader{File: path}, keys: configKeys(), values: map[string]given{}, seen: map[string]bool{}}
	p.section("", p.Document(text))
	return p.values, p.Err()
}

type configParser struct {
	yamlfile.Reader
	keys   []string
	values map[string]given
	// seen has the dotted keys, since a key can be written whole or in its section.
	seen map[string]bool
}

func (p *configParser) given(key string, n *yaml.Node) given {
	return given{where: fmt.Sprintf("%s:%d: %s", p.File, n.Line, key)}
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
	for _, e := range p.Entries(node, prefix, 0) {
		key := prefix + e.Key.Value
		switch {
		case p.seen[key]:
			p.Errorf(e.Key.Line, "key %q is given twice", key)
		case key == modelsKey && e.Value.Kind == yaml.SequenceNode:
			p.models(e.Value)
		case slices.Contains(p.keys, key):
			p.setting(key, e.Value)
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
	for _, key := range p.keys {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			if name, _, _ := strings.Cut(rest, "."); !slices.Contains(names, prefix+name) {
				names = append(names, prefix+name)
			}
		}
	}
	return names
}

func (p *configParser) setting(key string, node *yaml.Node) {
	g := p.given(key, node)
	add := func(prefix string, item *yaml.Node) {
		if item.Kind != yaml.ScalarNode {
			p.Errorf(item.Line, "%s takes a plain value", key)
		}
		g.values = append(g.values, prefix+item.Value)
	}
	switch {
	case yamlfile.IsNull(node):
		return
	case node.Kind == yaml.MappingNode && takesPairs(key):
		for _, e := range p.Entries(node, key, 0) {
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
		g.values = append(g.values, model["name"]+"="+model["path"])
	}
	p.values[modelsKey] = g
}
