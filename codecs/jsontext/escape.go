package jsontext

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

// unescaped maps the letter of a two-byte escape to its character.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// IsEscape reports whether a backslash and c are a whole escape.
func IsEscape(c byte) bool { return unescaped[c] != 0 }

const unitEscape = len(`\u0000`)

// AppendUnescaped appends the text that the content of a valid string stands for.
func AppendUnescaped(dst, s []byte) []byte {
	valid := utf8.Valid(s)
	for {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return appendUTF8(dst, s, valid)
		}
		dst, s = appendUTF8(dst, s[:i], valid), s[i:]
		if s[1] != 'u' {
			dst, s = append(dst, unescaped[s[1]]), s[2:]
			continue
		}
		r, size := escapedRune(s)
		dst, s = utf8.AppendRune(dst, r), s[size:]
	}
}

// escapedRune reads one \u escape, or two that form a surrogate pair. It returns
// a lone surrogate as it is.
func escapedRune(s []byte) (r rune, size int) {
	r = hex4(s[2:])
	if rest := s[unitEscape:]; utf16.IsSurrogate(r) && len(rest) >= unitEscape && rest[0] == '\\' && rest[1] == 'u' {
		if pair := utf16.DecodeRune(r, hex4(rest[2:])); pair != utf8.RuneError {
			return pair, 2 * unitEscape
		}
	}
	return r, unitEscape
}

func hex4(s []byte) (r rune) {
	for _, c := range s[:4] {
		r = r<<4 | rune(c&0xf+9*(c>>6))
	}
	return r
}

// appendUTF8 appends s with U+FFFD in place of each invalid byte, unless s is
// known to be valid.
func appendUTF8(dst, s []byte, valid bool) []byte {
	if valid {
		return append(dst, s...)
	}
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		dst, s = utf8.AppendRune(dst, r), s[size:]
	}
	return dst
}

// AppendCompact appends valid JSON without its white space, with U+FFFD in place of
// invalid UTF-8 and lone surrogates, null for NaN and [Infinity] for Infinity.
func AppendCompact(dst, s []byte) []byte {
	start, quoted := 0, false
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c > '"' && c != '\\' && c < utf8.RuneSelf && (quoted || c != 'N' && c != 'I') {
			continue
		}
		size, broken := 1, false
		switch {
		case c == '"':
			quoted = !quoted
		case c == '\\' && s[i+1] == 'u':
			var r rune
			r, size = escapedRune(s[i:])
			broken = utf16.IsSurrogate(r)
		case c == '\\':
			size = 2
		case c >= utf8.RuneSelf:
			_, size = utf8.DecodeRune(s[i:])
			broken = size == 1
		case c == 'N':
			dst = append(append(dst, s[start:i]...), "null"...)
			size, start = len("NaN"), i+len("NaN")
		case c == 'I':
			dst = append(append(dst, s[start:i]...), Infinity...)
			size, start = len("Infinity"), i+len("Infinity")
		case !quoted:
			if start < i {
				dst = append(dst, s[start:i]...)
			}
			start = i + 1
		}
		if broken {
			dst = utf8.AppendRune(append(dst, s[start:i]...), utf8.RuneError)
			start = i + size
		}
		i += size - 1
	}
	return append(dst, s[start:]...)
}
