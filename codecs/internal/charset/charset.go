// Package charset converts text to UTF-8 by its byte order mark or its declared
// encoding. It guesses nothing.
package charset

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

// Mark is the byte order mark in UTF-8.
const Mark = "\ufeff"

var (
	littleEndian = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	bigEndian    = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// converter returns a converter to UTF-8, or nil when the input is to be UTF-8 already.
// A byte order mark outranks the declared encoding, which may be nil, and is converted too.
func converter(head []byte, declared encoding.Encoding) *encoding.Decoder {
	switch string(head[:min(2, len(head))]) {
	case "\xff\xfe":
		declared = littleEndian
	case "\xfe\xff":
		declared = bigEndian
	case Mark[:2]:
		return nil
	}
	if declared == nil || declared == unicode.UTF8 {
		return nil
	}
	return declared.NewDecoder()
}

// Convert returns a whole text as UTF-8, which it does not check.
func Convert(text []byte, declared encoding.Encoding) (_ []byte, converted bool) {
	c := converter(text, declared)
	if c != nil {
		// A converter replaces what is invalid, and so cannot fail.
		text, _ = c.Bytes(text)
	}
	return text, c != nil
}

// NewReader is [Convert] for a stream. It waits for the first two bytes.
func NewReader(source *stream.Counter, declared encoding.Encoding) (_ io.Reader, converted bool) {
	in := bufio.NewReader(source)
	head, _ := in.Peek(2) // The source repeats its error.
	if c := converter(head, declared); c != nil {
		return c.Reader(in), true
	}
	return in, false
}

// Named returns the encoding of a name, or nil for "".
func Named(name string, spelling *codecs.Spelling) (encoding.Encoding, error) {
	if name == "" {
		return nil, nil
	}
	found, err := htmlindex.Get(strings.Replace(strings.ToLower(name), "latin-", "latin", 1))
	if err != nil || found == encoding.Replacement {
		return nil, fmt.Errorf(spelling.Text("{csv_encoding} is %q; give a name such as utf-8, utf-16le, windows-1252 or shift_jis"), name)
	}
	return found, nil
}

// Invalid ends the reason why bytes cannot be read as text. It is a template for [codecs.Spelling].
const Invalid = "is not valid in the input's encoding, which is UTF-8 unless a byte order mark or {csv_encoding} names another, such as windows-1252 or utf-16le"
