package cases

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/pipeline/suggest"
)

// Aliases let a small file stand for a huge one, so what they expand to is bounded.
const (
	maxDepth    = 200
	maxExpanded = 64 << 20
	maxProblems = 100
)

// reader walks one YAML file, and collects all that is wrong with it. Its methods
// take a nil node for a key that is absent.
type reader struct {
	file     string
	problems []error
	// spent grows with each value visited and each byte of it.
	spent int
}

func (r *reader) errorf(n *yaml.Node, format string, args ...any) {
	if len(r.problems) < maxProblems && r.spent <= maxExpanded {
		r.problems = append(r.problems, fmt.Errorf("%s:%d: %s", r.file, n.Line, fmt.Sprintf(format, args...)))
	}
}

// document returns the file's one document, or nil when it is empty or broken.
func (r *reader) document(src []byte) (root *yaml.Node) {
	decoder := yaml.NewDecoder(bytes.NewReader(src))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			r.problems = append(r.problems, fmt.Errorf("%s: invalid YAML: %s", r.file, strings.TrimPrefix(err.Error(), "yaml: ")))
			return nil
		case isNull(doc.Content[0]):
		case root != nil:
			r.errorf(doc.Content[0], "a second YAML document starts here; the file holds one")
			return nil
		default:
			root = doc.Content[0]
		}
	}
}

// visit follows an alias, and returns nil once a limit is reached.
func (r *reader) visit(n *yaml.Node, depth int) *yaml.Node {
	if n == nil || r.spent > maxExpanded {
		return nil
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	const perValue = 16
	cost := perValue + len(n.Value)
	if depth > maxDepth {
		r.errorf(n, "values are nested more than %d deep, or an alias is inside its own anchor", maxDepth)
		cost += maxExpanded
	} else if r.spent+cost > maxExpanded {
		r.errorf(n, "the cases expand to more than %d MiB", maxExpanded>>20)
	}
	if r.spent += cost; r.spent > maxExpanded {
		return nil
	}
	return n
}

type entry struct{ key, value *yaml.Node }

// entries returns those of a map, with what << merges into it.
func (r *reader) entries(n *yaml.Node, what string, depth int) (entries []entry) {
	if n = r.visit(n, depth); n == nil {
		return nil
	} else if n.Kind != yaml.MappingNode {
		r.errorf(n, "%s must be a map", what)
		return nil
	}
	var merged []entry
	have := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		switch key, value := r.visit(pair[0], depth), r.visit(pair[1], depth); {
		case key == nil || value == nil:
		case key.Kind != yaml.ScalarNode:
			r.errorf(key, "a key must be text")
		case key.Tag == "!!merge":
			sources := []*yaml.Node{value}
			if value.Kind == yaml.SequenceNode {
				sources = value.Content
			}
			for _, source := range sources {
				merged = append(merged, r.entries(source, "what << merges", depth+1)...)
			}
		case have[key.Value]:
			r.errorf(key, "key %q is given twice", key.Value)
		default:
			entries, have[key.Value] = append(entries, entry{key, value}), true
		}
	}
	for _, e := range merged {
		if !have[e.key.Value] {
			entries, have[e.key.Value] = append(entries, e), true
		}
	}
	return entries
}

// fields returns a map that may have only some keys, or with none any.
func (r *reader) fields(n *yaml.Node, what string, keys ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for _, e := range r.entries(n, what, 0) {
		if fields[e.key.Value] = e.value; len(keys) > 0 && !slices.Contains(keys, e.key.Value) {
			r.errorf(e.key, "%v", suggest.Unknown("key", e.key.Value, keys))
		}
	}
	return fields
}

func (r *reader) list(n *yaml.Node, what string) (items []*yaml.Node) {
	if n == nil {
		return nil
	} else if n.Kind != yaml.SequenceNode {
		r.errorf(n, "%s must be a list", what)
		return nil
	}
	for _, item := range n.Content {
		if item = r.visit(item, 0); item != nil {
			items = append(items, item)
		}
	}
	return items
}

func (r *reader) text(n *yaml.Node, what string) (_ string, ok bool) {
	if n == nil {
		return "", false
	} else if n.Kind != yaml.ScalarNode || isNull(n) || n.Value == "" {
		r.errorf(n, "%s must be one value, and not empty", what)
		return "", false
	}
	return n.Value, true
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// appendJSON keeps each scalar's spelling. Only what JSON would take for a number
// is one, so 01234, NO and 2026-01-31 are text, and no integer is rounded.
func (r *reader) appendJSON(dst []byte, n *yaml.Node, depth int) []byte {
	if n = r.visit(n, depth); n == nil {
		return dst
	}
	if n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" {
		r.errorf(n, "YAML tag %q is not supported; quote a text that starts with !", n.Tag)
	}
	switch word := strings.ToLower(n.Value); {
	case n.Kind == yaml.MappingNode:
		dst = append(dst, '{')
		for _, e := range r.entries(n, "", depth) {
			dst = append(jsontext.AppendString(dst, e.key.Value), ':')
			dst = append(r.appendJSON(dst, e.value, depth+1), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	case n.Kind == yaml.SequenceNode:
		dst = append(dst, '[')
		for _, item := range n.Content {
			dst = append(r.appendJSON(dst, item, depth+1), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']')
	case n.Style != 0:
	case isNull(n):
		return append(dst, "null"...)
	case word == "true" || word == "false":
		return append(dst, word...)
	case strings.IndexAny(word, "-0123456789") == 0 && json.Valid([]byte(word)):
		return append(dst, n.Value...)
	}
	return jsontext.AppendString(dst, n.Value)
}
