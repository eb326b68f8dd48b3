package yamltext

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 removes a byte order mark, and decodes UTF-16 when the mark says so.
func toUTF8(src []byte) ([]byte, *Fault) {
	// The decoder leaves U+FFFD in place of invalid UTF-16, and so cannot fail.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), src)
	if !bytes.HasSuffix(src, text) && bytes.ContainsRune(text, utf8.RuneError) {
		return nil, &Fault{1, 1, "the file starts as UTF-16 but is not valid UTF-16"}
	}
	return text, checkUTF8(text)
}

// checkUTF8 finds the first sign of another encoding. A zero byte is one, of
// UTF-16 with no mark or of UTF-32.
func checkUTF8(text []byte) *Fault {
	if utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return nil
	}
	fault := &Fault{1, 1, "this is not UTF-8 text; save the file as UTF-8"}
	for {
		switch r, size := utf8.DecodeRune(text); {
		case r == 0 || r == utf8.RuneError && size <= 1:
			return fault
		case r == '\n':
			fault.Line, fault.Column, text = fault.Line+1, 1, text[size:]
		default:
			fault.Column, text = fault.Column+1, text[size:]
		}
	}
}

// fromJSON respells what JSON allows and the YAML library does not: surrogate
// pairs, an escaped slash, and tabs around the outermost value.
func fromJSON(src []byte) []byte {
	if !json.Valid(src) {
		return src
	}
	src = bytes.ReplaceAll(src, []byte("\t"), []byte(" "))
	return regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\.`).ReplaceAllFunc(src, func(escape []byte) []byte {
		switch {
		case escape[1] == '/':
			return escape[1:]
		case len(escape) == 2:
			return escape
		}
		high, _ := strconv.ParseUint(string(escape[2:6]), 16, 16)
		low, _ := strconv.ParseUint(string(escape[8:]), 16, 16)
		return fmt.Appendf(nil, `\U%08X`, utf16.DecodeRune(rune(high), rune(low)))
	})
}
