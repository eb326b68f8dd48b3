package lookup

import (
	"bytes"
	"regexp"
	"unicode"
	"unicode/utf8"
)

func isPrintable(c byte) bool { return c-'!' <= '~'-'!' }

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

// trim drops white space, and the marks of no width that come with pasted text.
func trim(text []byte) []byte {
	if n := len(text); n == 0 || (isPrintable(text[0]) && isPrintable(text[n-1])) {
		return text
	}
	return bytes.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || r == 0x1a })
}

// isSound is true for most text that mend leaves as it is, and for no other.
func isSound(text []byte) bool {
	n := len(text)
	if n < 2 {
		return false
	}
	tail := [2]byte(text[n-2:])
	return text[0]-'(' <= '~'-'(' && isPrintable(text[n-1]) && tail != [2]byte{'.', '0'} && tail != [2]byte{'0', '0'}
}

// mend undoes what spreadsheets and data frames do to an id: spaces around it, an
// apostrophe before it, and a fraction of zero after a whole number. A set that is
// read from a file holds its entries so, and mends a value alike before it looks for it.
func mend(text []byte) []byte {
	text = trim(text)
	if rest, ok := bytes.CutPrefix(text, []byte{'\''}); ok {
		if r, _ := utf8.DecodeRune(rest); unicode.IsLetter(r) || isDigit(r) || r == '+' || r == '-' {
			text = bytes.TrimSuffix(rest, []byte{'\''})
		}
	}
	if whole, ok := bytes.CutSuffix(bytes.TrimRight(text, "0"), []byte{'.'}); ok && len(whole)+1 < len(text) {
		if digits := bytes.TrimPrefix(whole, []byte{'-'}); len(digits) > 0 && len(bytes.TrimLeftFunc(digits, isDigit)) == 0 {
			return whole
		}
	}
	return text
}

// failedFormula is what a spreadsheet shows in place of a lost entry, which is no comment.
var failedFormula = regexp.MustCompile(`^#(N/A|[A-Z/0]+[!?])`)

// otherComment is an address or an id with a note after it, under a mark that cutComment leaves.
var otherComment = regexp.MustCompile(`^([\w@-]+[.@_][\w.@-]+|\d+)(#| +(;|//|--|\())`)

// cutComment drops a comment from the end of an entry. Where any text can be an entry,
// its mark follows a space, and "Store #12" has none.
func cutComment(text []byte, anyText bool) (entry []byte, found bool) {
	at := bytes.IndexAny(text, "#;")
	if anyText {
		at = max(bytes.Index(text, []byte(" #")), bytes.Index(text, []byte("\t#")))
	}
	if at < 0 || failedFormula.Match(text) {
		return text, false
	}
	entry = trim(text[:at])
	if anyText && bytes.IndexFunc(trim(text[at+2:]), isDigit) == 0 && !isIdentifier(entry) {
		return text, false
	}
	return entry, true
}

// isIdentifier reports whether text is one word, and a number or one with the marks of an address or an id.
func isIdentifier(text []byte) bool {
	return !bytes.ContainsRune(text, ' ') && (bytes.ContainsAny(text, ".@_:") || !bytes.ContainsFunc(text, unicode.IsLetter))
}
