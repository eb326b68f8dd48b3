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

// plainNumber returns a cell of a column, and if that is a number, with a decimal point and no
// other mark. It leaves one that could be read in two ways as it is, and notes the first.
func (r *tableReader) plainNumber(column, line int, text []byte) []byte {
	mark, commaSeparated := r.marks[column], r.layout.separator == ','
	hasComma := bytes.IndexByte(text, ',') >= 0
	if !hasComma && (mark == '.' || mark == 0 && commaSeparated || bytes.IndexByte(text, '.') < 0) {
		return text
	}
	if mark == 0 && !commaSeparated {
		mark = ownMark(text)
	}
	if mark == 0 || !fits(text, mark) {
		if r.Table.Columns[column].Unclear == nil && (fits(text, '.') || fits(text, ',')) {
			r.Table.Columns[column].Unclear = &Problem{Line: line, Message: fmt.Sprintf(`the marks in %s can be read in more than one way; give the lookup decimal: "." or decimal: ","`, human.Quote(text))}
		}
		return text
	}
	r.buffer = r.buffer[:0]
	for _, c := range text {
		if c == mark {
			r.buffer = append(r.buffer, '.')
		} else if c != otherMark(mark) {
			r.buffer = append(r.buffer, c)
		}
	}
	return r.buffer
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
