package lookup

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/sluice-rules/sluice/codecs/human"
)

// This file reads the numbers of a table that have a decimal comma, or marks between their thousands.

// fits reports whether text is a number under a decimal mark, with or without the other mark between its thousands.
func fits(text []byte, mark byte) bool {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		text = text[1:]
	}
	group, digits, groups := otherMark(mark), 0, 0
	for i, c := range text {
		switch {
		case isDigit(rune(c)):
			digits++
		case c == group && (digits == 3 || groups == 0 && digits > 0 && digits < 3) && text[0] != '0':
			digits, groups = 0, groups+1
		case c == mark && i+1 < len(text) && len(bytes.TrimLeftFunc(text[i+1:], isDigit)) == 0:
			return digits == 3 || groups == 0 && digits > 0
		default:
			return false
		}
	}
	return digits == 3 || groups == 0 && digits > 0
}

func otherMark(mark byte) byte { return '.' + ',' - mark }

// ownMark returns the one decimal mark under which text is a number, or 0. Points alone do not
// speak for a comma, since 192.168.100.200 is no number.
func ownMark(text []byte) byte {
	switch point, comma := fits(text, '.'), fits(text, ','); {
	case point && !comma:
		return '.'
	case comma && !point && bytes.IndexByte(text, ',') >= 0:
		return ','
	}
	return 0
}

// decimalMark returns the mark that the first rows show a column to have, or 0. Where
// commas separate, one in a cell may as well be a list's.
func (l *layout) decimalMark(sample []row, place int) (mark byte) {
	for _, r := range sample {
		switch own := ownMark(r.value(place)); {
		case own == 0 || r.line <= l.top.line:
		case l.separator == ',' || mark == otherMark(own):
			return 0
		default:
			mark = own
		}
	}
	return mark
}

// markOf returns the decimal mark of a number that is not plain, or 0. An unclear one could be read in two ways.
func (c *Column) markOf(text []byte) (mark byte, unclear bool) {
	hasComma := bytes.IndexByte(text, ',') >= 0
	if !hasComma && (c.mark == '.' || c.mark == 0 && !c.cellsTell || bytes.IndexByte(text, '.') < 0) {
		return 0, false
	}
	if _, isAddress := ParseIPv4(text); isAddress {
		return 0, false
	}
	mark = c.mark
	if mark == 0 && c.cellsTell {
		mark = ownMark(text)
	}
	if mark == 0 || !fits(text, mark) {
		return 0, fits(text, '.') || fits(text, ',')
	}
	return mark, false
}

// noteMarks takes in one of the column's cells.
func (c *Column) noteMarks(line int, text []byte) {
	mark, unclear := c.markOf(text)
	c.HasMarks = c.HasMarks || mark != 0
	if unclear && c.Unclear == nil {
		c.Unclear = &Problem{Line: line, Message: fmt.Sprintf(`the marks in %s can be read in more than one way; give the lookup decimal: "." or decimal: ","`, human.Quote(text))}
	}
}

// AppendPlain appends one of the column's cells and, if that is a number, with a decimal point and no other mark.
func (c *Column) AppendPlain(dst, text []byte) []byte {
	mark, _ := c.markOf(text)
	for _, b := range text {
		switch {
		case mark == 0 || b != '.' && b != ',':
			dst = append(dst, b)
		case b == mark:
			dst = append(dst, '.')
		}
	}
	return dst
}

// formattedNumber is a whole number as a spreadsheet displays it. Three points make an address.
var formattedNumber = regexp.MustCompile(`^([1-9]\d{0,2}(([,' \x{a0}\x{202f}]\d{3})+|(\.\d{3}){1,2})([.,]0+)?|\d([.,]\d+)?[eE]\+\d\d?)$`)

// checkKey notes the first key that is a formatted number, until one shows that the column has no such format.
func (r *tableReader) checkKey(line *row) {
	switch key := line.cells[r.layout.column].text; {
	case formattedNumber.Match(key):
		if r.formatted == nil {
			r.formatted = []Problem{{Line: line.line, Message: fmt.Sprintf(
				"the key %s is a number as a spreadsheet displays it, which no event's matches; export the column as text, or put ' before the key if it is meant", human.Quote(key))}}
		}
	case len(key) > 3 || bytes.ContainsFunc(key, func(c rune) bool { return !isDigit(c) }):
		r.formatted, r.keysAreText = nil, true
	}
}
