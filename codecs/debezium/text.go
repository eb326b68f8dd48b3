package debezium

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// The functions here find their way in JSON that a decoder has validated.

func isObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }
func isString(value []byte) bool { return len(value) > 0 && value[0] == '"' }
func isNull(value []byte) bool   { return len(value) == 0 || value[0] == 'n' }

// nextToken skips white space and the punctuation between values.
func nextToken(text []byte, i int) int {
	for text[i] <= ' ' || text[i] == ',' || text[i] == ':' {
		i++
	}
	return i
}

// valueEnd returns the end of the value that starts at i.
func valueEnd(text []byte, i int) int {
	switch text[i] {
	case '"':
		for i++; text[i] != '"'; i++ {
			if text[i] == '\\' {
				i++
			}
		}
		return i + 1
	case '{', '[':
		for depth := 0; ; i++ {
			switch text[i] {
			case '"':
				i = valueEnd(text, i) - 1
			case '{', '[':
				depth++
			case '}', ']':
				depth--
				if depth == 0 {
					return i + 1
				}
			}
		}
	}
	for i < len(text) && text[i] > ' ' && text[i] != ',' && text[i] != '}' && text[i] != ']' {
		i++
	}
	return i
}

// memberAt returns the key of the first member at or after i, without its quotes,
// and the start of its value. At the end of the object it returns nil and the
// position after the brace.
func memberAt(text []byte, i int) (key []byte, value int) {
	i = nextToken(text, i)
	if text[i] == '}' {
		return nil, i + 1
	}
	end := valueEnd(text, i)
	return text[i+1 : end-1], nextToken(text, end)
}

// member returns the last value of a key, or nil if there is none or no object.
func member(object []byte, name string) (value []byte) {
	if !isObject(object) {
		return nil
	}
	for key, i := memberAt(object, 1); key != nil; key, i = memberAt(object, i) {
		start := i
		i = valueEnd(object, i)
		if string(key) == name {
			value = object[start:i]
		}
	}
	return value
}

// appendUnescaped appends the text that the inside of a string stands for.
func appendUnescaped(dst, text []byte) []byte {
	for {
		plain, rest, escaped := bytes.Cut(text, []byte{'\\'})
		dst = append(dst, plain...)
		if !escaped {
			return dst
		}
		c := rest[0]
		text = rest[1:]
		if c != 'u' {
			if at := bytes.IndexByte([]byte("bfnrt"), c); at >= 0 {
				c = "\b\f\n\r\t"[at]
			}
			dst = append(dst, c)
			continue
		}
		r := hexRune(text)
		text = text[4:]
		if utf16.IsSurrogate(r) && bytes.HasPrefix(text, []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, hexRune(text[2:])); pair != utf8.RuneError {
				r, text = pair, text[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
}

func hexRune(text []byte) rune {
	r, _ := strconv.ParseUint(string(text[:4]), 16, 16) // The escape is valid.
	return rune(r)
}
