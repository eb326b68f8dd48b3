package yamltext

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// maxExpansion bounds the size that aliases add, since they let a small file stand for a huge one.
const maxExpansion = 4_000_000

// Expand points aliases at their anchors and carries out merges, so that a reader
// meets neither. It calls visit, if there is one, once for each node as it was written.
//
// Nodes end up shared, not copied, so the size tells what a walk of the result will
// cost: one for each node, and one for each 16 bytes of text. After a fault the
// nodes must not be walked.
func Expand(roots []*yaml.Node, visit func(*yaml.Node)) (size int, _ *Fault) {
	e := expander{visit: visit, sizes: map[*yaml.Node]int{}}
	size = e.children(roots)
	return size, e.fault
}

type expander struct {
	visit func(*yaml.Node)
	sizes map[*yaml.Node]int // of the anchors that are complete
	added int
	fault *Fault
}

func (e *expander) fail(n *yaml.Node, format string, args ...any) {
	e.fault = &Fault{n.Line, n.Column, fmt.Sprintf(format, args...)}
}

func (e *expander) node(n *yaml.Node) int {
	if e.visit != nil {
		e.visit(n)
	}
	size := 1 + len(n.Value)/16 + e.children(n.Content)
	if n.Kind == yaml.MappingNode && e.fault == nil {
		e.merge(n)
	}
	if n.Anchor != "" {
		e.sizes[n] = size
	}
	return size
}

func (e *expander) children(nodes []*yaml.Node) (size int) {
	for i, n := range nodes {
		if e.fault != nil {
			break
		}
		if n.Kind != yaml.AliasNode {
			size += e.node(n)
			continue
		}
		anchor, complete := e.sizes[n.Alias]
		nodes[i], size, e.added = n.Alias, size+anchor, e.added+anchor
		switch {
		case !complete:
			e.fail(n, "alias %.80q is inside its own anchor, or in another document", n.Value)
		case e.added > maxExpansion:
			e.fail(n, "aliases expand to more than %d values", maxExpansion)
		}
	}
	return size
}

// merge replaces each << in a mapping by the entries that the mapping lacks.
func (e *expander) merge(n *yaml.Node) {
	isMerge := func(key *yaml.Node) bool { return key.Tag == "!!merge" }
	if !slices.ContainsFunc(n.Content, isMerge) {
		return
	}
	var own, sources []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		switch {
		case !isMerge(pair[0]):
			own = append(own, pair...)
		case pair[1].Kind == yaml.SequenceNode:
			sources = append(sources, pair[1].Content...)
		default:
			sources = append(sources, pair[1])
		}
	}
	n.Content = nil
	// A key that one map has twice is kept twice, for the reader to refuse.
	givenBy := map[string]int{}
	for i, source := range slices.Insert(sources, 0, &yaml.Node{Kind: yaml.MappingNode, Content: own}) {
		if source.Kind != yaml.MappingNode {
			e.fail(source, "what << merges must be a map")
			return
		}
		for pair := range slices.Chunk(source.Content, 2) {
			if first, given := givenBy[pair[0].Value]; !given || first == i {
				n.Content, givenBy[pair[0].Value] = append(n.Content, pair...), i
			}
		}
	}
}
