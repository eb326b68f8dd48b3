package syntax

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// document returns the file's one YAML document, with no alias or merge key left
// in it, or nil.
func (p *parser) document(src []byte) *yaml.Node {
	start := Pos{1, 1}
	if len(src) > MaxFileSize {
		p.errorf(start, "the rule file is larger than %d MiB", MaxFileSize>>20)
		return nil
	}
	text, ok := toUTF8(src)
	if !ok {
		p.errorf(start, "the rule file starts as UTF-16 but is not valid UTF-16")
		return nil
	}
	p.source.text = fromJSON(text)
	root, second, err := decode(p.source.text)
	if err != nil {
		p.yamlError(err)
		return nil
	}
	if p.oddSpaces(root) {
		return nil
	}
	if second != nil {
		p.errorf(at(second), "a second YAML document starts here; a rule file holds one")
	}
	e := expander{parser: p, sizes: map[*yaml.Node]int{}}
	if e.size(root); e.failed {
		return nil
	}
	return root
}

// decode returns the first document and the next one that is not empty, if any.
func decode(text []byte) (root, second *yaml.Node, err error) {
	root = &yaml.Node{Kind: yaml.MappingNode, Line: 1, Column: 1}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for found := false; ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil, nil
		case err != nil:
			return nil, nil, err
		case isNull(doc.Content[0]):
		case found:
			return root, &doc, nil
		default:
			root, found = doc.Content[0], true
		}
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// yamlError reports a syntax error. The library names no line, or the start of
// the enclosing block, so the shortest run of lines that fails alike is sought.
func (p *parser) yamlError(err error) {
	const largestSearched = 1 << 20
	parts := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	pos := Pos{max(line, 1), 1}
	if text := p.source.text; len(text) <= largestSearched {
		starts := []int{0}
		for l := range bytes.Lines(text) {
			starts = append(starts, starts[len(starts)-1]+len(l))
		}
		i := sort.Search(len(starts)-2, func(i int) bool {
			_, _, again := decode(text[:starts[i+1]])
			return again != nil && again.Error() == err.Error()
		})
		rest := text[starts[i]:]
		pos = Pos{i + 1, len(rest) - len(bytes.TrimLeft(rest, " ")) + 1}
	}
	if at, cause := pasteDamage(p.source.text, pos.Line); cause != "" {
		p.errorf(at, "invalid YAML: %s", cause)
		return
	}
	p.errorf(pos, "invalid YAML: %s", printable(parts[2]))
}

// expander points aliases at their anchors and carries out merges. Nodes end up
// shared, not copied, so it measures what a walk of the result will cost.
type expander struct {
	*parser
	sizes  map[*yaml.Node]int // of the anchors that are complete
	added  int
	failed bool
}

// size expands n and returns its size: one a node, and one for each 16 bytes of text.
func (e *expander) size(n *yaml.Node) int {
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
