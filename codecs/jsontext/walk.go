package jsontext

import (
	"bytes"
	"iter"
)

// The functions here find their way in JSON that a decoder has validated.

// NextToken skips white space and the punctuation between values.
func NextToken(text []byte, i int) int {
	for text[i] <= ' ' || text[i] == ',' || text[i] == ':' {
		i++
	}
	return i
}

// ValueEnd returns the end of the value that starts at i.
func ValueEnd(text []byte, i int) int {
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
				i = ValueEnd(text, i) - 1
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

// MemberAt returns the key of the first member at or after i, without its quotes,
// and the start of its value. At the end of the object it returns nil and the
// position after the brace.
func MemberAt(text []byte, i int) (key []byte, value int) {
	i = NextToken(text, i)
	if text[i] == '}' {
		return nil, i + 1
	}
	end := ValueEnd(text, i)
	return text[i+1 : end-1], NextToken(text, end)
}

// Members yields the keys, without their quotes, and the values of an object.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for key, i := MemberAt(object, 1); key != nil; key, i = MemberAt(object, i) {
			start := i
			i = ValueEnd(object, i)
			if !yield(key, object[start:i]) {
				return
			}
		}
	}
}

// Elements yields the elements of an array.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := NextToken(array, 1); array[i] != ']'; i = NextToken(array, i) {
			start := i
			i = ValueEnd(array, i)
			if !yield(array[start:i]) {
				return
			}
		}
	}
}

// Unescape returns the text that the content of a string stands for. It allocates only for an escape.
func Unescape(content []byte) []byte {
	if bytes.IndexByte(content, '\\') < 0 {
		return content
	}
	return AppendUnescaped(nil, content)
}

// Text returns what a string holds, and any other value as it is.
func Text(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return value
	}
	return Unescape(value[1 : len(value)-1])
}
