package syntax

import (
	"bytes"
	"fmt"
	"regexp"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// This file names the damage that copying from a page or a chat does to YAML.

const oddSpace = `[\x{A0}\x{2000}-\x{200B}\x{202F}\x{3000}]`

var (
	fence     = regexp.MustCompile("^ *(```|~~~)")
	tabIndent = regexp.MustCompile(`^ *(\t)\s*[^\s#]`)
	// oddLayout is an odd space in the indentation, or after a dash, a key or a comma.
	oddLayout = regexp.MustCompile(`^(?:[ -]*|[^#"']*(?:\w:|,))(` + oddSpace + `)`)
	// oddKey is a key that swallowed its indentation, or the value after it.
	oddKey = regexp.MustCompile(`^-?` + oddSpace + `|:` + oddSpace)
)

// pasteDamage looks for the cause of a syntax error on a line. A fence, or an odd
// space, may be accepted as text and so fail only some lines later. The last
// one is reported, as those before it may be inside a block of text.
func pasteDamage(text []byte, errorLine int) (pos Pos, cause string) {
	const reach = 3
	n := 0
	for line := range bytes.Lines(text) {
		if n++; n > errorLine {
			break
		}
		at := func(match []int) Pos { return Pos{n, utf8.RuneCount(line[:match[2]]) + 1} }
		if n < errorLine-reach {
			continue
		}
		if m := fence.FindSubmatchIndex(line); m != nil {
			pos, cause = at(m), "this is a Markdown fence; remove it and its partner"
		} else if m := oddLayout.FindSubmatchIndex(line); m != nil {
			pos, cause = at(m), oddSpaceCause(line[m[2]:])
		} else if m := tabIndent.FindSubmatchIndex(line); m != nil && n == errorLine {
			pos, cause = at(m), "a tab indents this line; YAML indents with spaces only"
		}
	}
	return pos, cause
}

func oddSpaceCause(from []byte) string {
	r, _ := utf8.DecodeRune(from)
	name := "a special space"
	if r == '\u00A0' || r == '\u202F' {
		name = "a no-break space"
	}
	return fmt.Sprintf("%s (%U) stands where YAML needs a plain space; replace each one", name, r)
}

// oddSpaces reports the first unquoted key in which an odd space stands for layout.
// Such a file is valid YAML, but not the YAML that it looks like.
func (p *parser) oddSpaces(n *yaml.Node) bool {
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 && isPlain(child) && len(child.Value) != utf8.RuneCountInString(child.Value) {
			if m := oddKey.FindStringIndex(child.Value); m != nil {
				_, size := utf8.DecodeLastRuneInString(child.Value[:m[1]])
				pos := Pos{child.Line, child.Column + utf8.RuneCountInString(child.Value[:m[1]]) - 1}
				p.errorf(pos, "invalid YAML: %s", oddSpaceCause([]byte(child.Value[m[1]-size:])))
				return true
			}
		}
		if p.oddSpaces(child) {
			return true
		}
	}
	return false
}
