package syntax

import (
	"bytes"
	"strconv"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// source finds places inside scalars, of which the YAML library gives only the start.
type source struct {
	text  []byte
	runes []rune // text, decoded on first use
	lines []int  // where each line starts in runes
}

// endsLine reports whether rune i is the last of a line break, as YAML counts them.
func (s *source) endsLine(i int) bool {
	switch s.runes[i] {
	case '\r':
		return i+1 == len(s.runes) || s.runes[i+1] != '\n'
	case '\n', '\u0085', '\u2028', '\u2029':
		return true
	}
	return false
}

// cursor walks the source of a scalar in step with its value.
type cursor struct {
	*source
	node   *yaml.Node
	index  int // in runes
	pos    Pos // of index
	offset int // in node.Value
}

// sources has each file's source, by path.
type sources map[string]*source

func (all sources) cursor(n *yaml.Node) *cursor {
	s := all[at(n).File]
	if s.lines == nil {
		s.runes, s.lines = bytes.Runes(s.text), []int{0}
		for i := range s.runes {
			if s.endsLine(i) {
				s.lines = append(s.lines, i+1)
			}
		}
	}
	c := &cursor{source: s, node: n, pos: at(n)}
	c.index = s.lines[min(n.Line, len(s.lines))-1] + n.Column - 1
	for c.peek(0) == '&' || c.peek(0) == '!' {
		c.skip(func(r rune) bool { return !unicode.IsSpace(r) })
		c.skip(unicode.IsSpace)
	}
	switch {
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		c.skip(func(r rune) bool { return r != '\n' && r != '\r' })
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		c.step(1)
	}
	return c
}

func (c *cursor) peek(ahead int) rune {
	if c.index+ahead >= len(c.runes) {
		return 0
	}
	return c.runes[c.index+ahead]
}

func (c *cursor) step(n int) {
	for ; n > 0 && c.index < len(c.runes); n-- {
		c.pos.Column++
		if c.endsLine(c.index) {
			c.pos.Line, c.pos.Column = c.pos.Line+1, 1
		}
		c.index++
	}
}

func (c *cursor) skip(while func(rune) bool) {
	for c.index < len(c.runes) && while(c.runes[c.index]) {
		c.step(1)
	}
}

// spelling returns how many runes spell the next character, and whether that is
// white space, which folding adds and removes and which is therefore not counted.
func (c *cursor) spelling() (width int, space bool) {
	r := c.peek(0)
	switch {
	case r == '\'' && c.node.Style&yaml.SingleQuotedStyle != 0:
		return 2, false
	case r != '\\' || c.node.Style&yaml.DoubleQuotedStyle == 0:
		return 1, unicode.IsSpace(r)
	}
	r = c.peek(1)
	switch r {
	case 'x':
		width = 4
	case 'u':
		width = 6
	case 'U':
		width = 10
	case 't', 'n', 'v', 'f', 'r', 'N', '_', 'L', 'P':
		return 2, true
	default:
		return 2, unicode.IsSpace(r)
	}
	code, _ := strconv.ParseUint(string(c.runes[c.index+2:min(c.index+width, len(c.runes))]), 16, 31)
	return width, unicode.IsSpace(rune(code))
}

func (c *cursor) skipSpace() {
	for width, space := c.spelling(); space; width, space = c.spelling() {
		c.step(width)
	}
}

// seek returns the place of a byte of the value, or that just after its last
// visible character. Offsets must not decrease from call to call.
func (c *cursor) seek(offset int) Pos {
	for _, r := range c.node.Value[c.offset:offset] {
		if !unicode.IsSpace(r) {
			c.skipSpace()
			width, _ := c.spelling()
			c.step(width)
		}
	}
	c.offset = offset
	if offset < len(c.node.Value) {
		c.skipSpace()
	}
	return c.pos
}
