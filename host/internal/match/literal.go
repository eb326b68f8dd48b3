package match

import (
	"bytes"
	"math/bits"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/host/internal/kernel"
)

// Contains matches the rows that hold text.
func Contains(text string) Matcher {
	if text == "" {
		return Prefix("")
	}
	return contains(text)
}

type contains []byte

// searchBytes is how many bytes can be searched in the time that it takes to start a search.
const searchBytes = 256

func (m contains) Match(dst, need []uint64, col Column, s *Scratch) {
	for w, word := range need {
		dst[w] |= m.word(word, w*64, col, s)
	}
}

// word returns the matching rows of one word of need, which starts at row first.
func (m contains) word(need uint64, first int, col Column, s *Scratch) uint64 {
	if need == 0 {
		return 0
	}
	b, offsets := s.backend(), col.word(first)
	steps := span(offsets) / 16 * m.blockSteps()
	if steps > pauseSteps {
		return filter(need, first, func(row int) bool { return m.searchLong(col.Row(row), s) })
	}
	s.Spend(steps)
	if span(offsets) < searchBytes*bits.OnesCount64(need) {
		return m.scan(offsets, col.Data, b) & need
	}
	return filter(need, first, func(row int) bool {
		start, end := int(col.Offsets[row]), int(col.Offsets[row+1])
		// Looking into the next rows gives a short row a whole block.
		limit := max(end, min(start+len(m)+kernel.IndexBlock, len(col.Data)))
		i := b.Index(col.Data[start:limit], m)
		return i >= 0 && start+i+len(m) <= end
	})
}

// blockSteps is the most that 16 bytes of a search take: one of them may start a near miss.
func (m contains) blockSteps() int { return 1 + len(m)/64 }

// searchLong searches a stretch at a time, so that it can pause.
func (m contains) searchLong(text []byte, s *Scratch) bool {
	stretch := 16 * max(pauseSteps/m.blockSteps(), 256)
	for ; len(text) >= len(m); text = text[min(stretch, len(text)):] {
		part := text[:min(stretch+len(m)-1, len(text))]
		s.Spend(len(part) / 16 * m.blockSteps())
		if s.backend().Index(part, m) >= 0 {
			return true
		}
	}
	return false
}

// scan searches up to 64 rows as one piece of text.
func (m contains) scan(offsets []int32, data []byte, b kernel.Backend) (found uint64) {
	data = data[:offsets[len(offsets)-1]]
	for row := 0; row < len(offsets)-1; row++ {
		i := b.Index(data[offsets[row]:], m)
		if i < 0 {
			break
		}
		i += int(offsets[row])
		for int(offsets[row+1]) <= i {
			row++
		}
		// If the first place in a row runs over its end, so does every later one.
		if i+len(m) <= int(offsets[row+1]) {
			found |= 1 << row
		}
	}
	return found
}

// Prefix matches the rows that start with text.
func Prefix(text string) Matcher { return &affix{text: []byte(text)} }

// Suffix matches the rows that end with text.
func Suffix(text string) Matcher { return &affix{text: []byte(text), atEnd: true} }

type affix struct {
	text  []byte
	atEnd bool
}

// affixRows is how many rows, tested one by one, cost about as much as the kernel on 64.
const affixRows = 8

func (m *affix) Match(dst, need []uint64, col Column, s *Scratch) {
	for w, word := range need {
		if bits.OnesCount64(word) >= affixRows {
			word &= s.backend().Affix(col.word(w*64), col.Data, m.text, m.atEnd)
			if len(m.text) <= 8 {
				dst[w] |= word
				continue
			}
		}
		dst[w] |= filter(word, w*64, func(row int) bool {
			if m.atEnd {
				return bytes.HasSuffix(col.Row(row), m.text)
			}
			return bytes.HasPrefix(col.Row(row), m.text)
		})
	}
}

// Fold matches the rows that equal text under strings.EqualFold.
func Fold(text string) Matcher {
	m := &fold{text: []byte(text)}
	for _, r := range text {
		shortest, longest := utf8.RuneLen(r), utf8.RuneLen(r)
		for f := unicode.SimpleFold(r); f != r; f = unicode.SimpleFold(f) {
			shortest, longest = min(shortest, utf8.RuneLen(f)), max(longest, utf8.RuneLen(f))
		}
		if r == utf8.RuneError {
			shortest = 1 // Any invalid byte reads as this rune.
		}
		m.shortest += shortest
		m.longest += longest
	}
	return m
}

type fold struct {
	text              []byte
	shortest, longest int // bytes in a matching row
}

func (m *fold) Match(dst, need []uint64, col Column, _ *Scratch) {
	for w, word := range need {
		dst[w] |= filter(word, w*64, func(row int) bool {
			text := col.Row(row)
			return uint(len(text)-m.shortest) <= uint(m.longest-m.shortest) && bytes.EqualFold(text, m.text)
		})
	}
}
