package syntax

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// strayEscapes are the letters that, after a backslash in YAML's double quotes, give a control
// character that nobody writes in that way on purpose. strayRunes are those characters.
const (
	strayEscapes = "0abefvN_LP"
	strayRunes   = "\x00\a\b\x1b\f\v\u0085\u00a0\u2028\u2029"
)

// brokenPath matches a Windows path in which YAML has taken \t, \n or \r: after a drive, as in
// C:\temp, or before the name of a program, as in \net.exe.
var brokenPath = regexp.MustCompile(`(?i)\b[a-z]:(\\[^\s']*)?[\t\n\r]|[\t\n\r][\w\\-]*\.(exe|dll|bat|cmd|ps1|sys|vbs|msi)%?('|$)`)

// checkEscapes refuses a scalar of a condition whose backslashes were meant for a pattern or a
// Windows path, but were taken by YAML. Tabs and line breaks are allowed outside such a path.
func (p *parser) checkEscapes(n *yaml.Node) {
	if n.Style&yaml.DoubleQuotedStyle == 0 || !strings.ContainsAny(n.Value, strayRunes+"\t\n\r") {
		return
	}
	refused := strayEscapes
	if brokenPath.MatchString(n.Value) {
		refused += "tnr"
	}
	c := p.source.cursor(n)
	for c.index < len(c.runes) && c.peek(0) != '"' {
		letter := c.peek(1)
		if c.peek(0) == '\\' && strings.ContainsRune(refused, letter) {
			p.errorf(c.pos, `in double quotes, YAML turns \%c into a control character; write the value in single quotes, or double each backslash`, letter)
			return
		}
		width, _ := c.spelling()
		c.step(width)
	}
}
