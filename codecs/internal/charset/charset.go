// Package charset converts text to UTF-8 by its byte order mark or its declared
// encoding. It guesses nothing.
package charset

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice-rules/sluice/codecs"
)

// Mark is the byte order mark in UTF-8.
const Mark = "\ufeff"

// HeadBytes is how much of the input tells a byte order mark.
const HeadBytes = 2

var (
	littleEndian = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	bigEndian    = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// UTF16 returns a converter to UTF-8 if the input starts with the byte order
// mark of UTF-16, and otherwise nil. The mark is converted too.
func UTF16(head []byte) *encoding.Decoder {
	switch string(head[:min(HeadBytes, len(head))]) {
	case "\xff\xfe":
		return littleEndian.NewDecoder()
	case "\xfe\xff":
		return bigEndian.NewDecoder()
	}
	return nil
}

// Converter returns a converter to UTF-8, or nil when the input is to be UTF-8
// already. A byte order mark outranks the declared encoding, which may be nil.
func Converter(head []byte, declared encoding.Encoding) *encoding.Decoder {
	marked := UTF16(head)
	if marked != nil || declared == nil || declared == unicode.UTF8 || bytes.HasPrefix(head, []byte(Mark[:HeadBytes])) {
		return marked
	}
	return declared.NewDecoder()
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

// Resume returns the whole of a stream whose head has been read, with the error
// that reading it gave.
func Resume(head []byte, err error, rest io.Reader) io.Reader {
	if err != nil {
		rest = failedReader{err}
	}
	return io.MultiReader(bytes.NewReader(bytes.Clone(head)), rest)
}

type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }
