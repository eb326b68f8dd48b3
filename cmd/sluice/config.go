package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/storage"
	"github.com/sluice-rules/sluice/pipeline/suggest"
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
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p := configParser{path: path, keys: configKeys(), values: map[string]given{}, seen: map[string]bool{}}
	for _, root := range document.Content {
		p.section("", root)
	}
	return p.values, errors.Join(p.problems...)
}

type configParser struct {
	path     string
	keys     []string
	values   map[string]given
	seen     map[string]bool
	problems []error
}

func (p *configParser) place(n *yaml.Node) string {
	return fmt.Sprintf("%s:%d:%d:", p.path, n.Line, n.Column)
}

func (p *configParser) problem(n *yaml.Node, format string, args ...any) {
	p.problems = append(p.problems, fmt.Errorf("%s %s", p.place(n), fmt.Sprintf(format, args...)))
}

// section reads a mapping whose keys all start with prefix.
func (p *configParser) section(prefix string, node *yaml.Node) {
	if isNull(node) {
		return
	}
	if node.Kind != yaml.MappingNode {
		p.problem(node, "expected keys with values, such as %q", p.below(prefix)[0])
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := prefix+pair[0].Value, resolve(pair[1])
		switch {
		case p.seen[key]:
			p.problem(pair[0], "%s is given twice", key)
		case key == modelsKey && value.Kind == yaml.SequenceNode:
			p.models(value)
		case slices.Contains(p.keys, key):
			p.setting(key, value)
		case len(p.below(key+".")) > 0:
			p.section(key+".", value)
		default:
			p.problem(pair[0], "%v", suggest.Unknown("key", key, p.below(prefix)))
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
	if isNull(node) {
		return
	}
	items, pairs := []*yaml.Node{node}, node.Kind == yaml.MappingNode && takesPairs(key)
	if node.Kind == yaml.SequenceNode || pairs {
		items = node.Content
	}
	g := given{where: p.place(node) + " " + key}
	for i, item := range items {
		if item = resolve(item); item.Kind != yaml.ScalarNode {
			p.problem(item, "%s takes a plain value", key)
			return
		}
		if pairs && i%2 == 1 {
			g.values[i/2] += "=" + item.Value
		} else {
			g.values = append(g.values, item.Value)
		}
	}
	p.values[key] = g
}

func (p *configParser) models(list *yaml.Node) {
	g := given{where: p.place(list) + " " + modelsKey}
	for _, item := range list.Content {
		var model map[string]string
		if err := item.Decode(&model); err != nil || len(model) != 2 || model["name"] == "" || model["path"] == "" || strings.Contains(model["name"], "=") {
			p.problem(item, "each of %s takes a name and a path, as in {name: fraud, path: fraud.onnx}", modelsKey)
			continue
		}
		g.values = append(g.values, model["name"]+"="+model["path"])
	}
	p.values[modelsKey] = g
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
