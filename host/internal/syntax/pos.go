package syntax

import (
	"cmp"
	"fmt"
)

// Pos is a place in a rule file. Both numbers count from 1.
type Pos struct {
	// File is the path by which the file was read.
	File         string
	Line, Column int
}

// At returns the place, so that every node that embeds a Pos offers it.
func (p Pos) At() Pos { return p }

// From describes the place in a message about another: "on line 3", or "at a.yaml:3:5".
func (p Pos) From(other Pos) string {
	if p.File == other.File {
		return fmt.Sprintf("on line %d", p.Line)
	}
	return fmt.Sprintf("at %s:%d:%d", printable(p.File), p.Line, p.Column)
}

func comparePlaces(a, b Pos) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
}
