package csv

import (
	"bytes"
	"math"
	"net/netip"
	"unicode/utf8"
	"unsafe"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

func isDigit(c byte) bool { return c-'0' < 10 }

func trim(text []byte) []byte {
	if n := len(text); n > 0 && text[0]-'!' < 94 && text[n-1]-'!' < 94 {
		return text
	}
	return bytes.TrimSpace(text)
}

// borrow is for functions that take a string and do not keep it.
func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// setShort sets a short integer, or a short decimal with a point, which are most
// numbers. It leaves one like 1.234 alone unless the point is sure. With at most
// 15 digits, the digits and the power of ten are exact, so one division rounds correctly.
func setShort(col *column.Column, row int, text []byte, pointIsSure bool) bool {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	var value int64
	point := -1
	for i, c := range text {
		switch {
		case isDigit(c):
			value = 10*value + int64(c-'0')
		case c != '.' || point >= 0:
			return false
		default:
			point = i
		}
	}
	places := len(text) - 1 - point
	switch {
	case point < 0 && len(text) > 0 && len(text) <= 18:
		if negative {
			value = -value
		}
		col.SetInt(row, value)
	case point <= 0 || len(text) > 16 || (!pointIsSure && places == 3 && point <= 3 && text[0] != '0'):
		return false
	case negative:
		col.SetFloat(row, -float64(value)/powersOfTen[places])
	default:
		col.SetFloat(row, float64(value)/powersOfTen[places])
	}
	return true
}

// appendPlain appends a number without its group separators and with a decimal
// point. It reports false if text is no number under the given decimal mark.
func appendPlain(dst, text []byte, mark habits) ([]byte, bool) {
	decimal, other := byte('.'), ','
	if mark == decimalComma {
		decimal, other = ',', '.'
	}
	if r, size := utf8.DecodeRune(text); r == '-' || r == '\u2212' {
		dst, text = append(dst, '-'), text[size:]
	} else if r == '+' {
		text = text[size:]
	}
	first := digitRun(text)
	mayGroup := first > 0 && first <= 3 && text[0] != '0'
	dst, text = append(dst, text[:first]...), text[first:]
	if r, size := utf8.DecodeRune(text); mayGroup && (r == other || isGroupSeparator(r)) {
		separator, group := text[:size], 0
		for bytes.HasPrefix(text, separator) {
			text = text[size:]
			// India groups by two, but for the last three digits.
			group = digitRun(text)
			if group != 3 && (group != 2 || r != ',' || first > 2) {
				return dst, false
			}
			dst, text = append(dst, text[:group]...), text[group:]
		}
		if group != 3 {
			return dst, false
		}
	}
	places := 0
	if len(text) > 0 && text[0] == decimal {
		places = digitRun(text[1:])
		dst, text = append(append(dst, '.'), text[1:1+places]...), text[1+places:]
	}
	return append(dst, text...), first+places > 0 && (len(text) == 0 || isExponent(text))
}

func isGroupSeparator(r rune) bool {
	return r == ' ' || r == '\u00a0' || r == '\u202f' || r == '\u2009' || r == '\'' || r == '\u2019'
}

func isExponent(text []byte) bool {
	if len(text) < 2 || text[0]|0x20 != 'e' {
		return false
	}
	text = text[1:]
	if text[0] == '+' || text[0] == '-' {
		text = text[1:]
	}
	return len(text) > 0 && digitRun(text) == len(text)
}

func digitRun(text []byte) (n int) {
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}

// markOf returns the first point or comma, or 0.
func markOf(text []byte) byte {
	for _, c := range text {
		if c == '.' || c == ',' {
			return c
		}
	}
	return 0
}

// decimalMarks returns the marks under which text is a number.
func decimalMarks(text []byte) (marks habits) {
	if len(text) == 0 || text[0]|0x20-'a' < 26 {
		return 0
	}
	var buf [64]byte
	if plain, ok := appendPlain(buf[:0], text, decimalPoint); ok {
		marks = decimalPoint
		// Nobody groups the digits before an exponent.
		if markOf(text) == '.' && bytes.ContainsAny(plain, "eE") {
			return marks
		}
	}
	if _, ok := appendPlain(buf[:0], text, decimalComma); ok && !isAddress(text) {
		marks |= decimalComma
	}
	return marks
}

// isAddress keeps 192.168.100.200 from being read as billions.
func isAddress(text []byte) bool {
	if bytes.Count(text, []byte{'.'}) != 3 {
		return false
	}
	_, err := netip.ParseAddr(borrow(text))
	return err == nil
}

func isNumberOrDate(text []byte) bool {
	if decimalMarks(text) != 0 {
		return true
	}
	_, ok := parseDate(text)
	return ok
}

// nonFinite reads the spellings that programs write, and not the name Nan.
func nonFinite(text []byte) (float64, bool) {
	switch string(text) {
	case "NaN", "nan":
		return math.NaN(), true
	case "inf", "Inf", "+Inf", "Infinity":
		return math.Inf(1), true
	case "-inf", "-Inf", "-Infinity":
		return math.Inf(-1), true
	}
	return 0, false
}

// booleans are in pairs, false first, as spreadsheets of several languages save them.
var booleans = [...]string{"false", "true", "falsch", "wahr", "faux", "vrai", "falso", "verdadero", "falso", "verdadeiro", "falso", "vero", "onwaar", "waar"}

func parseBool(text []byte) (value, ok bool) {
	for i, word := range booleans {
		if len(text) == len(word) && bytes.EqualFold(text, []byte(word)) {
			return i%2 == 1, true
		}
	}
	return false, false
}

// isJSONNumber reports whether text is a number in JSON, character for character.
func isJSONNumber(text []byte) bool {
	text = bytes.TrimPrefix(text, []byte{'-'})
	whole := digitRun(text)
	if whole == 0 || (whole > 1 && text[0] == '0') {
		return false
	}
	text = text[whole:]
	if len(text) > 1 && text[0] == '.' && isDigit(text[1]) {
		text = text[1+digitRun(text[1:]):]
	}
	return len(text) == 0 || isExponent(text)
}
