package cases

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
)

// appendJSON keeps each scalar's spelling. Only what JSON would take for a number
// is one, so 01234, NO and 2026-01-31 are text, and no integer is rounded.
func (p *parser) appendJSON(dst []byte, n *yaml.Node, depth int) []byte {
	const maxDepth = 200
	if depth > maxDepth {
		p.Errorf(n.Line, "values are nested more than %d deep", maxDepth)
		return dst
	}
	if n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" {
		p.Errorf(n.Line, "YAML tag %q is not supported; quote a text that starts with !", n.Tag)
	}
	switch word := strings.ToLower(n.Value); {
	case n.Kind == yaml.MappingNode:
		dst = append(dst, '{')
		for _, e := range p.Entries(n, "") {
			dst = append(jsontext.AppendString(dst, e.Key.Value), ':')
			dst = append(p.appendJSON(dst, e.Value, depth+1), ',')
		}
		return jsontext.Close(dst, '}')
	case n.Kind == yaml.SequenceNode:
		dst = append(dst, '[')
		for _, item := range n.Content {
			dst = append(p.appendJSON(dst, item, depth+1), ',')
		}
		return jsontext.Close(dst, ']')
	case n.Style != 0:
	case yamlfile.IsNull(n):
		return append(dst, "null"...)
	case word == "true" || word == "false":
		return append(dst, word...)
	case strings.IndexAny(word, "-0123456789") == 0 && json.Valid([]byte(word)):
		return append(dst, n.Value...)
	}
	return jsontext.AppendString(dst, n.Value)
}
