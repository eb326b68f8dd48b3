package syntax

import (
	"bytes"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/yamltext"
)

// valueBytes is about what a value of YAML or a token of SQL comes to in the tree and the plan.
const valueBytes = 128

// documentBytes returns about the most that the YAML nodes of src take. Each needs one of these marks.
func documentBytes(src []byte) int {
	marks := 0
	for _, mark := range []string{",", ":", "- ", "-\t", "? ", "[", "{", "\n", "\r", "\x85", "\u2028", "\u2029"} {
		marks += bytes.Count(src, []byte(mark))
	}
	return 8*len(src) + 224*marks
}

// document returns the file's one YAML document, with no alias or merge key left
// in it, or nil.
func (p *parser) document(path string, src []byte) *yaml.Node {
	start := Pos{path, 1, 1}
	if len(src) > MaxFileSize {
		p.errorf(start, "the rule file is larger than %d MiB", MaxFileSize>>20)
		return nil
	}
	cost := documentBytes(src)
	p.account.Charge(cost, "the YAML of the rule file")
	p.yamlBytes += cost
	file, fault := yamltext.ParseContext(p.account.Context(), src)
	if fault != nil {
		p.errorf(Pos{path, fault.Line, fault.Column}, "invalid YAML: %s", fault.Cause)
		return nil
	}
	if len(file.Documents) == 0 {
		return &yaml.Node{Kind: yaml.MappingNode, FootComment: path, Line: 1, Column: 1}
	}
	if len(file.Documents) > 1 {
		second := file.Documents[1]
		p.errorf(Pos{path, second.Line, second.Column}, "a second YAML document starts here; a rule file holds one")
	}
	p.source[path] = &source{text: file.Text}
	root := file.Documents[0].Content[0]
	e := expander{parser: p, path: path, sizes: map[*yaml.Node]int{}}
	size := e.size(root)
	if e.failed {
		return nil
	}
	p.account.Charge(size*valueBytes, "the values of the rule file")
	return root
}

// expander points aliases at their anchors and carries out merges. Nodes end up
// shared, not copied, so it measures what a walk of the result will cost.
type expander struct {
	*parser
	path   string
	sizes  map[*yaml.Node]int // of the anchors that are complete
	failed bool
}

// size expands n and returns its size: one a node, and one for each 16 bytes of text.
func (e *expander) size(n *yaml.Node) int {
	n.FootComment = e.path
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, n.Tag) {
		e.errorf(at(n), "YAML tag %s is not supported; quote a text that starts with !", quote(n.Tag))
	}
	size := 1 + len(n.Value)/16
	for i, child := range n.Content {
		if e.failed {
			return 0
		}
		if child.Kind != yaml.AliasNode {
			size += e.size(child)
			continue
		}
		child.FootComment = e.path
		anchor, complete := e.sizes[child.Alias]
		n.Content[i], size, e.added = child.Alias, size+anchor, e.added+anchor
		switch {
		case !complete:
			e.failed = true
			e.errorf(at(child), "alias %s is inside its own anchor, or in another document", quote(child.Value))
		case e.added > maxExpansion:
			e.failed = true
			e.errorf(at(child), "aliases expand to more than %d values", maxExpansion)
		}
	}
	if n.Kind == yaml.MappingNode && !e.failed {
		e.merge(n)
	}
	if n.Anchor != "" {
		e.sizes[n] = size
	}
	return size
}

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!merge"}

// merge replaces each << in a mapping by the entries that the mapping lacks.
func (e *expander) merge(n *yaml.Node) {
	isMerge := func(key *yaml.Node) bool { return key.Tag == "!!merge" }
	if !slices.ContainsFunc(n.Content, isMerge) {
		return
	}
	var entries, sources []*yaml.Node
	have := map[string]bool{}
	for key, value := range (mapping{n}).entries {
		switch {
		case !isMerge(key):
			entries, have[key.Value] = append(entries, key, value), true
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		for key, value := range e.mapping(source, "what << merges").entries {
			if !have[key.Value] {
				entries, have[key.Value] = append(entries, key, value), true
			}
		}
	}
	n.Content = entries
}
