package json

import (
	"iter"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// elementsOf yields the bounds of the elements of the valid array at i.
func (s *scanner) elementsOf(p cursor, i int) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for p.at(i) != ']' {
			start := s.space(p, i+1)
			if p.at(start) == ']' {
				return
			}
			end := s.skip(p, start, 0)
			i = s.space(p, end)
			if !yield(start, end) {
				return
			}
		}
	}
}

// find calls found with the values at a path in the valid value from start to end, and
// reports whether there were any. A string at which the path goes on is passed with the rest.
// As in columns, the last of equal keys counts, and a key may hold dots and brackets.
func (s *scanner) find(p cursor, start, end int, path string, found func(start, end int, rest string)) (some bool) {
	switch c := p.at(start); {
	case c == 'n':
		return false
	case path == "" || c == '"':
		found(start, end, path)
		return true
	case c == '{':
		for cut := len(path); cut > 0 && !some; cut = strings.LastIndexAny(path[:cut], ".[") {
			var last member
			for m := range s.membersOf(p, start) {
				if string(s.nameOf(p, m)) == path[:cut] {
					last = m
				}
			}
			some = last.end > 0 && s.find(p, last.value, last.end, strings.TrimPrefix(path[cut:], "."), found)
		}
		if rest, each := strings.CutPrefix(path, "[]"); each && !some {
			return s.find(p, start, end, strings.TrimPrefix(rest, "."), found)
		}
	case c == '[' && path[0] == '[':
		digits, rest, closed := strings.Cut(path[1:], "]")
		if !closed || strings.Trim(digits, "0123456789") != "" {
			return false
		}
		before := 0
		if digits != "" {
			before, _ = strconv.Atoi(digits) // One that overflows is past every element.
		}
		for start, end := range s.elementsOf(p, start) {
			if before == 0 || digits == "" {
				some = s.find(p, start, end, strings.TrimPrefix(rest, "."), found) || some
			}
			before--
		}
	}
	return some
}

type pathReader struct {
	scanner
	text, inner []byte
}

var pathReaders = sync.Pool{New: func() any { return new(pathReader) }}

// AppendPath appends the value at a path in a JSON text as one line of valid JSON, or null
// if it has none or is invalid. The path may index arrays, as in a[0].b, and reach into
// strings that hold JSON. With a[].b the value is an array of what the elements have.
func AppendPath(dst, text []byte, path string) []byte {
	start, each := len(dst), strings.Contains(path, "[]")
	dst = appendFound(dst, text, path)
	switch {
	case len(dst) == start:
		return append(dst, "null"...)
	case each:
		dst[start] = '['
		return append(dst, ']')
	}
	return append(dst[:start], dst[start+1:]...)
}

// appendFound appends a comma and a value for each value at the path.
func appendFound(dst, text []byte, path string) []byte {
	r := pathReaders.Get().(*pathReader)
	defer pathReaders.Put(r)
	r.text = padded(r.text, text)
	p := cursorAt(r.text)
	start := r.space(p, 0)
	end := r.skip(p, start, 0)
	if end == failed || r.space(p, end) != len(text) {
		return dst
	}
	r.find(p, start, end, path, func(start, end int, rest string) {
		if rest == "" {
			dst = jsontext.AppendCompact(append(dst, ','), text[start:end])
			return
		}
		r.inner = jsontext.AppendUnescaped(r.inner[:0], text[start+1:end-1])
		dst = appendFound(dst, r.inner, rest)
	})
	return dst
}
