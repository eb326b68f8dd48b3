package bind

import (
	"bytes"
	"strconv"
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/number"
)

// This file reads text that spells a value of another type.

func unsafeString(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// ParseNumber reads text where only a number makes sense.
func ParseNumber(text []byte) (number.Number, bool) { return number.Parse(unsafeString(text)) }

// parseDecimal reads text that may as well be a code, and so takes only a plain decimal: one
// with no exponent and no leading zero, whose digits a number can hold.
func parseDecimal(text []byte) (number.Number, bool) {
	const floatDigits = 15
	unsigned := text
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		unsigned = text[1:]
	}
	whole, fraction, _ := bytes.Cut(unsigned, []byte("."))
	if !allDigits(whole) || !allDigits(fraction) || len(whole) > 1 && whole[0] == '0' || len(whole)+len(fraction) == 0 {
		return number.Number{}, false
	}
	fraction = bytes.TrimRight(fraction, "0")
	if len(fraction) > 0 || len(whole) == 0 {
		n, ok := ParseNumber(text)
		return n, ok && len(whole)+len(fraction) <= floatDigits
	}
	n, ok := ParseNumber(text[:len(text)-len(unsigned)+len(whole)])
	_, exact := n.Bits()
	return n, ok && exact
}

func allDigits(text []byte) bool {
	for _, c := range text {
		if c-'0' > 9 {
			return false
		}
	}
	return true
}

// parseMask reads bits, in decimal or after 0x in hexadecimal.
func parseMask(text []byte) (number.Number, bool) {
	if len(text) > 2 && text[0] == '0' && text[1]|0x20 == 'x' {
		bits, err := strconv.ParseUint(unsafeString(text[2:]), 16, 64)
		return number.Uint(bits), err == nil
	}
	return ParseNumber(text)
}

// ParseBool reads 1, 0, and t, f, true and false in any case.
func ParseBool(text []byte) (value, ok bool) {
	switch len(text) {
	case 1:
		value = text[0] == '1' || text[0]|0x20 == 't'
		return value, value || text[0] == '0' || text[0]|0x20 == 'f'
	case len("true"):
		return true, bytes.EqualFold(text, []byte("true"))
	}
	return false, len(text) == len("false") && bytes.EqualFold(text, []byte("false"))
}

// BoolAt returns the boolean in a row or, with coerce, the one that its text or its 1 or 0 stands for.
func (c *Column) BoolAt(row int, coerce bool) (value, ok bool) {
	switch {
	case c.Bools.Rows.Has(row):
		return c.Bools.True.Has(row), true
	case !coerce:
	case c.Texts.Rows.Has(row):
		return ParseBool(c.Texts.At(row))
	case c.Has(row):
		n := c.At(row)
		return n == number.Int(1), n == number.Int(1) || n == number.Int(0)
	}
	return false, false
}

// NumberAt returns the number in a row or, with coerce, the one that its text spells.
func (c *Column) NumberAt(row int, coerce bool) (number.Number, bool) {
	switch {
	case c.Has(row):
		return c.At(row), true
	case coerce && c.Texts.Rows.Has(row):
		return ParseNumber(c.Texts.At(row))
	}
	return number.Number{}, false
}

// WithoutPort returns the address within 192.0.2.7:443, [2001:db8::1]:443 or
// [2001:db8::1], and any other text as it is.
func WithoutPort(text []byte) []byte {
	colon := bytes.LastIndexByte(text, ':')
	host, port := text[:max(colon, 0)], text[colon+1:]
	// The last group of an IPv6 address looks like a port too, but follows no bracket and no dotted part.
	dotted := bytes.Count(host[bytes.LastIndexByte(host, ':')+1:], []byte(".")) == 3
	if len(port) > 0 && len(port) <= len("65535") && allDigits(port) && (dotted || bytes.HasSuffix(host, []byte("]"))) {
		text = host
	}
	if len(text) > 2 && text[0] == '[' && text[len(text)-1] == ']' {
		return text[1 : len(text)-1]
	}
	return text
}
