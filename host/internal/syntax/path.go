package syntax

import (
	"regexp"
	"strconv"
	"strings"
)

// Each stands in a path for any element of an array.
const Each = "[]"

// MaxBrackets is the most pairs of brackets in one path.
const MaxBrackets = 16

// CutEach cuts a path around its first [Each].
func CutEach(path string) (array, rest string, found bool) {
	array, rest, found = strings.Cut(path, Each)
	rest, whole := afterBracket(rest)
	return array, rest, found && whole
}

// HasEach reports whether a path stands for any element of some array.
func HasEach(path string) bool {
	_, _, found := CutEach(path)
	return found
}

// CutIndex reads the index with which a path starts, as in [0].name.
func CutIndex(path string) (index int, rest string, found bool) {
	digits, rest, closed := strings.Cut(path, "]")
	if !closed || len(digits) < 2 || digits[0] != '[' || strings.Trim(digits[1:], "0123456789") != "" {
		return 0, "", false
	}
	// An index that overflows becomes the largest, which no array reaches.
	index, _ = strconv.Atoi(digits[1:])
	rest, found = afterBracket(rest)
	return index, rest, found
}

// afterBracket returns the path that goes on from an element. Brackets in the middle of a key are only text.
func afterBracket(text string) (rest string, ok bool) {
	return strings.TrimPrefix(text, "."), text == "" || text[0] == '.' || text[0] == '['
}

// ArrayName returns the name of the array whose elements a path stands for, and any other path as it is.
func ArrayName(path string) string {
	for len(path) > len(Each) && strings.HasSuffix(path, Each) {
		path = path[:len(path)-len(Each)]
	}
	return path
}

var indexes = regexp.MustCompile(`\[[0-9]+\]`)

// FindHint returns the entry for a field among hints that are keyed by [ArrayName]. The hint
// of an array, or of a path through any of its elements, holds for each index too.
func FindHint[T any](hints map[string]T, path string) T {
	hint, ok := hints[path]
	if !ok && strings.Contains(path, "[") {
		hint, ok = hints[ArrayName(path)]
		if !ok {
			hint = hints[ArrayName(indexes.ReplaceAllLiteralString(path, Each))]
		}
	}
	return hint
}

// HoldsJSON reports whether a field is hinted as text that holds JSON.
func (f *File) HoldsJSON(path string) bool {
	return f.JSONFields[path] || strings.Contains(path, "[") && f.JSONFields[indexes.ReplaceAllLiteralString(path, Each)]
}

// Join returns the path from the record to one that starts at an element, itself named by prefix.
func Join(prefix, path string) string {
	if prefix == "" || path == "" || path[0] == '[' {
		return prefix + path
	}
	return prefix + "." + path
}

// Subject returns the field on whose elements a test may be made, or nil.
//
// With single, the test is one of a single value, which an array passes if any element
// does. Otherwise the field's path has [Each].
func Subject(c Cond) (subject *Field, single bool) {
	var tested Expr
	var operands []Expr
	switch c := c.(type) {
	case *Text:
		tested = c.Value
	case *Regex:
		tested = c.Value
	case *Flags:
		tested = c.Value
	case *Subnet:
		tested = c.Value
	case *InLookup:
		tested = c.Value
	case *WithinLast:
		tested = c.Value
	case *Apply:
		tested = c
	case *And:
		low, high := c.Range()
		if low == nil {
			return nil, false
		}
		if f := singleValue(low.Left); f != nil && isLiteral(low.Right) && isLiteral(high.Right) {
			return f, true
		}
		operands = []Expr{low.Left, low.Right, high.Right}
	case *Compare:
		if f := singleValue(c.Left); f != nil && isLiteral(c.Right) {
			return f, true
		}
		if f := singleValue(c.Right); f != nil && isLiteral(c.Left) {
			return f, true
		}
		operands = []Expr{c.Left, c.Right}
	case *Same:
		operands = []Expr{c.Left, c.Right}
	case *In:
		operands = []Expr{c.Value}
	case *IsNull:
		operands = []Expr{c.Value}
	case *IsEmpty:
		operands = []Expr{c.Value}
	case *Quantifier:
		if !c.All {
			operands = []Expr{&c.Field}
		}
	}
	if f := singleValue(tested); f != nil {
		return f, true
	}
	if !findEach(&subject, tested) || !findEach(&subject, operands...) {
		return nil, false
	}
	return subject, false
}

// Range returns the two comparisons of a between, which share its place, or else nil.
func (c *And) Range() (low, high *Compare) {
	if len(c.Terms) != 2 {
		return nil, nil
	}
	low, _ = c.Terms[0].(*Compare)
	high, _ = c.Terms[1].(*Compare)
	if low == nil || high == nil || low.Pos != c.Pos || high.Pos != c.Pos {
		return nil, nil
	}
	return low, high
}

// singleValue returns the field that e reads as one value, if that is all that e does.
func singleValue(e Expr) *Field {
	switch e := e.(type) {
	case *Field:
		return e
	case *Time:
		return singleValue(e.Value)
	case *Apply:
		if e.Single {
			return singleValue(e.Args[0])
		}
	}
	return nil
}

// findEach sets found to a field of the operands that has Each. It reports whether there
// is at most one, and the rest can be computed for each of its elements.
func findEach(found **Field, operands ...Expr) bool {
	for _, e := range operands {
		ok := true
		switch e := e.(type) {
		case nil, *Literal, *Named, *Truth:
		case *Field:
			if HasEach(e.Path) {
				ok, *found = *found == nil, e
			}
		case *Time:
			ok = findEach(found, e.Value)
		case *Apply:
			ok = findEach(found, e.Args...)
		case *Cell:
			ok = findEach(found, e.Key)
		case *Choice:
			for _, b := range e.Branches {
				ok = ok && findEach(found, b.Value)
			}
		default:
			ok = false
		}
		if !ok {
			return false
		}
	}
	return true
}
