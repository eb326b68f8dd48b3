// Package jsontext writes JSON, and finds its way in JSON that is known to be valid,
// without allocating. It promises nothing to other programs.
package jsontext

import (
	"encoding/base64"
	"math"
	"strconv"
	"unicode/utf8"
)

// Infinity is a valid JSON number that reads back as an infinity.
const Infinity = "1e999"

// AppendString appends s as a quoted JSON string. Each byte that is not part of
// valid UTF-8 becomes U+FFFD.
func AppendString[T string | []byte](dst []byte, s T) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		c := s[i]
		if plain[c] {
			i++
			continue
		}
		if c < utf8.RuneSelf {
			dst = appendEscape(append(dst, s[start:i]...), c)
			i++
			start = i
			continue
		}
		var window [utf8.UTFMax]byte
		_, size := utf8.DecodeRune(window[:copy(window[:], s[i:])])
		if size == 1 {
			dst = utf8.AppendRune(append(dst, s[start:i]...), utf8.RuneError)
			start = i + 1
		}
		i += size
	}
	return append(append(dst, s[start:]...), '"')
}

// plain marks the ASCII bytes that need no escape.
var plain = func() (t [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		t[c] = c != '"' && c != '\\'
	}
	return t
}()

// escapes maps a character to the letter of its two-byte escape.
var escapes = [256]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func appendEscape(dst []byte, c byte) []byte {
	if escapes[c] != 0 {
		return append(dst, '\\', escapes[c])
	}
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
}

// AppendBase64 appends bytes as a JSON string.
func AppendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// Close ends an array or an object in which a comma follows each item.
func Close(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}

// Floats prints floats, and counts those that JSON lacks.
type Floats struct{ NonFinite int }

// Append is [AppendFloat].
func (p *Floats) Append(dst []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		p.NonFinite++
	}
	return AppendFloat(dst, f, bits)
}

// AppendFloat appends the shortest number that reads back as f at the given
// precision, 32 or 64 bits, in the notation of encoding/json. JSON has no NaN or
// infinity, so those become null.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	small, large := 1e-6, 1e21
	if bits == 32 {
		f, small, large = float64(float32(f)), float64(float32(small)), float64(float32(large))
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(dst, "null"...)
	}
	if abs := math.Abs(f); abs == 0 || (abs >= small && abs < large) {
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, bits)
	// strconv pads the exponent to two digits.
	if n := len(dst); dst[n-3] == '-' && dst[n-2] == '0' {
		return append(dst[:n-2], dst[n-1])
	}
	return dst
}
