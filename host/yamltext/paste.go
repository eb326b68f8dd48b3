package yamltext

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// This file names the damage that copying from a page or a chat does to YAML.

// oddSpaceRunes are the spaces that YAML takes for text.
const oddSpaceRunes = "\u00A0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u200B\u202F\u3000"

// pasteDamage looks for the cause of a syntax error on a line. A fence, or an odd
// space, may be accepted as text and so fail only some lines later. The last
// one is reported, as those before it may be inside a block of text.
func pasteDamage(text []byte, errorLine int) (fault *Fault) {
	const reach = 3
	fence, tabIndent := regexp.MustCompile("^ *(```|~~~)"), regexp.MustCompile(`^ *(\t)\s*[^\s#]`)
	// An odd space in the indentation, or after a dash, a key or a comma.
	oddLayout := regexp.MustCompile(`^(?:[ -]*|[^#"']*(?:\w:|,))([` + oddSpaceRunes + `])`)
	n := 0
	for line := range bytes.Lines(text) {
		n++
		if n > errorLine {
			break
		}
		at := func(match []int, cause string) *Fault { return &Fault{n, utf8.RuneCount(line[:match[2]]) + 1, cause} }
		if n < errorLine-reach {
			continue
		}
		if m := fence.FindSubmatchIndex(line); m != nil {
			fault = at(m, "this is a Markdown fence; remove it and its partner")
		} else if m := oddLayout.FindSubmatchIndex(line); m != nil {
			r, _ := utf8.DecodeRune(line[m[2]:])
			fault = at(m, oddSpaceCause(r))
		} else if m := tabIndent.FindSubmatchIndex(line); m != nil && n == errorLine {
			fault = at(m, "a tab indents this line; YAML indents with spaces only")
		}
	}
	return fault
}

func oddSpaceCause(r rune) string {
	name := "a special space"
	if r == '\u00A0' || r == '\u202F' {
		name = "a no-break space"
	}
	return fmt.Sprintf("%s (%U) stands where YAML needs a plain space; replace each one", name, r)
}

// oddSpaces finds the first unquoted key in which an odd space stands for layout:
// it has swallowed its indentation, or the value after it. Such a file is valid
// YAML, but not the YAML that it looks like.
func oddSpaces(n *yaml.Node) *Fault {
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode && child.Style == 0 {
			column, key := child.Column, child.Value
			for at, r := range key {
				if r >= utf8.RuneSelf && strings.ContainsRune(oddSpaceRunes, r) && (at == 0 || key[:at] == "-" || key[at-1] == ':') {
					return &Fault{child.Line, column, oddSpaceCause(r)}
				}
				column++
			}
		}
		if fault := oddSpaces(child); fault != nil {
			return fault
		}
	}
	return nil
}
