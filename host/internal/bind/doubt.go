package bind

import (
	"bytes"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/lookup"
)

// Doubt is a kind of text that stands for something which cannot be read from it.
// To a test that would take it at its word and answer wrongly, it is a mismatch.
type Doubt uint8

// The doubts.
const (
	NoDoubt Doubt = iota
	// ListLike text is a list as some program prints it, such as {vpn,tor}, ['vpn', 'tor'] or vpn|tor.
	ListLike
	// Rounded text is a long number as a spreadsheet saves it, such as 4.01289E+15.
	Rounded
)

// Holds reports whether text is of the kind.
func (d Doubt) Holds(text []byte) bool {
	if d == Rounded {
		return lookup.IsRounded(text)
	}
	// R prints c("a", "b").
	if bytes.HasPrefix(text, []byte(`c("`)) {
		text = text[1:]
	}
	text = bytes.TrimSpace(text)
	if d != ListLike || len(text) < 2 {
		return false
	}
	// A list that starts with a quoted element may have been cut short.
	quoted, last := text[1] == '"' || text[1] == '\'', text[len(text)-1]
	switch text[0] {
	case '[':
		return quoted || last == ']'
	case '{':
		return quoted || last == '}'
	case '(':
		return quoted || (last == ')' && bytes.IndexByte(text, ',') >= 0)
	}
	return isJoined(text)
}

// isJoined reports whether text is single words with commas, semicolons or bars between them.
func isJoined(text []byte) (joined bool) {
	afterMark := false
	for _, c := range text {
		switch c {
		case ',', ';', '|':
			joined, afterMark = true, true
		case ' ':
			if !afterMark {
				return false
			}
		default:
			afterMark = false
		}
	}
	return joined
}

// doubted returns the rows of texts that are of a kind.
func (b *Binder) doubted(texts *Texts, kind Doubt, n int) bitmap.Bits {
	rows := b.Arena.None(n)
	for row := range texts.Rows.Rows() {
		if kind.Holds(texts.At(row)) {
			rows.Set(row)
		}
	}
	return rows
}
