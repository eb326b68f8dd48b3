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
	roots := file.Documents[0].Content
	size, fault := yamltext.Expand(roots, func(n *yaml.Node) {
		n.FootComment = path
		p.checkTag(n)
	})
	if fault != nil {
		p.errorf(Pos{path, fault.Line, fault.Column}, "%s", fault.Cause)
		return nil
	}
	p.account.Charge(size*valueBytes, "the values of the rule file")
	return roots[0]
}

func (p *parser) checkTag(n *yaml.Node) {
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, n.Tag) {
		p.errorf(at(n), "YAML tag %s is not supported; quote a text that starts with !", quote(n.Tag))
	}
}

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!merge"}
