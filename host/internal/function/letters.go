package function

import (
	"encoding/binary"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sluice-rules/sluice/host/internal/arena"
)

var (
	_ = add(changeCase("lower", 'A', unicode.ToLower, "The text in lower case."))
	_ = add(changeCase("upper", 'a', toUpper, "The text in upper case."))
	_ = add(Entry{
		Name: "strip_accents", Params: []Param{text("text")}, Result: Text, Cost: PerRow, Row: stripAccents,
		Doc: "The text without accents and other marks: `é` becomes `e`, but `ø` and `ł` stay.",
		// A few ideographs of three bytes stand for one of four.
		Size: func([]Arg) (factor, extra float64) { return 4.0 / 3, 0 },
	})
)

// toUpper also gives ß its capital, as DuckDB does.
func toUpper(r rune) rune {
	if r == 'ß' {
		return 'ẞ'
	}
	return unicode.ToUpper(r)
}

// ones has a 1 in each byte, and highBits the bit that ASCII lacks.
const ones, highBits = 0x0101010101010101, 0x8080808080808080

func isASCII(text []byte) bool {
	var seen uint64
	for ; len(text) >= 8; text = text[8:] {
		seen |= binary.LittleEndian.Uint64(text)
	}
	for _, b := range text {
		seen |= uint64(b)
	}
	return seen&highBits == 0
}

// flipCase copies src to dst, with the other case for the 26 letters from first. It
// reports whether src is all ASCII; if not, dst means nothing.
func flipCase(dst, src []byte, first byte) bool {
	// Adding these sets a byte's high bit if it is at or after the first letter, or after the last.
	fromFirst, afterLast := ones*uint64(0x80-first), ones*uint64(0x80-first-26)
	var seen uint64
	for ; len(src) >= 8 && len(dst) >= 8; src, dst = src[8:], dst[8:] {
		word := binary.LittleEndian.Uint64(src)
		seen |= word
		binary.LittleEndian.PutUint64(dst, word^((word+fromFirst)&^(word+afterLast)&highBits)>>2)
	}
	for i, b := range src {
		seen |= uint64(b)
		if b-first < 26 {
			b ^= 0x20
		}
		dst[i] = b
	}
	return seen&highBits == 0
}

// changeCase describes a function that maps each character. In ASCII it changes the letters from first.
func changeCase(name string, first byte, change func(rune) rune, doc string) Entry {
	return Entry{
		Name: name, Params: []Param{text("text")}, Result: Text, Cost: Simple, Doc: doc,
		// A letter of two bytes may have three in its other case.
		Size:   func([]Arg) (factor, extra float64) { return 1.5, 0 },
		Column: func(c *Call) bool { return c.flipColumn(first) },
		Row: func(c *Call, row int) bool {
			text, start := c.Args[0].text(row), len(c.out)
			c.putText(text)
			if flipCase(c.out[start:], text, first) {
				return true
			}
			for c.out = c.out[:start]; len(text) > 0; {
				r, size := utf8.DecodeRune(text)
				if changed := change(r); changed != r {
					c.out = utf8.AppendRune(c.out, changed)
				} else {
					c.putText(text[:size])
				}
				text = text[size:]
			}
			return true
		},
	}
}

// flipColumn changes the case of all rows in one pass, if many are wanted and all are ASCII.
func (c *Call) flipColumn(first byte) bool {
	const denseShare = 8
	in := &c.Args[0]
	if in.Literal || c.Kernels.Count(c.Rows) < c.Len/denseShare {
		return false
	}
	offsets := in.Texts.Offsets
	start, data := offsets[0], in.Texts.Data[offsets[0]:offsets[c.Len]]
	if !isASCII(data) {
		return false
	}
	if start != 0 {
		offsets = arena.Clone(c.Arena, offsets)
		for i := range offsets {
			offsets[i] -= start
		}
	}
	c.Texts.Offsets, c.Texts.Data = offsets, arena.Make[byte](c.Arena, len(data))
	return flipCase(c.Texts.Data, data, first)
}

func stripAccents(c *Call, row int) bool {
	text, start := c.Args[0].text(row), len(c.out)
	if isASCII(text) {
		return c.putText(text)
	}
	jamo := false
	for len(text) > 0 {
		if text[0] < utf8.RuneSelf {
			c.out, text = append(c.out, text[0]), text[1:]
			continue
		}
		r, size := utf8.DecodeRune(text)
		parts := text[:size]
		jamo = jamo || r >= 0x1161 && r <= 0x11c2
		if decomposed := norm.NFD.Properties(parts).Decomposition(); decomposed != nil {
			parts = decomposed
		}
		for len(parts) > 0 {
			part, size := utf8.DecodeRune(parts)
			if part < firstMark || !unicode.IsMark(part) {
				c.putText(parts[:size])
			}
			parts = parts[size:]
		}
		text = text[size:]
	}
	// Once marks are gone, only the letters of a Hangul syllable are left to compose.
	if jamo {
		c.out = append(c.out[:start], norm.NFC.Bytes(c.out[start:])...)
	}
	return true
}

const firstMark = 0x300
