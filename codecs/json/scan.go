package json

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// padding is how many bytes must be addressable after any text that is scanned.
const padding = 64

// terminate ends the text for a scanner, in its spare capacity.
func terminate(text []byte) cursor {
	text[:len(text)+padding][len(text)] = 0
	return cursorAt(text)
}

// cursorAt is for text that is terminated, or whose values are known to be valid.
func cursorAt(text []byte) cursor { return cursor{unsafe.Pointer(unsafe.SliceData(text))} }

// cursor reads text without bounds checks. That is safe because the text is
// followed by a zero byte and padding: JSON allows that byte nowhere, so no
// scan passes it, and no load reaches further than the padding.
type cursor struct{ base unsafe.Pointer }

// cursorOf is for loads that are known to stay within the string.
func cursorOf(s string) cursor { return cursor{unsafe.Pointer(unsafe.StringData(s))} }

func (p cursor) at(i int) byte { return *(*byte)(unsafe.Add(p.base, i)) }

func (p cursor) word(i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(p.base, i))[:])
}

func (p cursor) from(i int) cursor { return cursor{unsafe.Add(p.base, i)} }

func (p cursor) slice(start, end int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(p.base, start)), end-start)
}

const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// stops marks, in its lowest set bit, the word's first quote, backslash, control
// character or byte that is not ASCII. Flipping bit 1 puts the quote just above
// the control characters, so that one subtraction finds both.
func stops(w uint64) uint64 {
	return ((w ^ 0x02*ones - 0x21*ones) | (w ^ '\\'*ones - ones)) & highs
}

// plainEnd returns the end of the run of ordinary ASCII string content at i.
func (p cursor) plainEnd(i int) int {
	for ; ; i += 8 {
		if m := stops(p.word(i)); m != 0 {
			return i + bits.TrailingZeros64(m)>>3
		}
	}
}

// digitRun returns how many of the word's first bytes are digits.
func digitRun(w uint64) int {
	w ^= '0' * ones
	return bits.TrailingZeros64((w+0x76*ones|w)&highs) >> 3
}

func (p cursor) digitsEnd(i int) int {
	for {
		n := digitRun(p.word(i))
		i += n
		if n < 8 {
			return i
		}
	}
}

func isDigit(c byte) bool { return c-'0' < 10 }
func isBlank(c byte) bool { return c == ' ' || c == '\t' }
func isBreak(c byte) bool { return c == '\n' || c == '\r' }
func isSpace(c byte) bool { return c <= ' ' && uint64(1<<' '|1<<'\t'|1<<'\n'|1<<'\r')>>c&1 != 0 }

// failed is the position that a scan returns for invalid JSON.
const failed = -1

// scanner validates JSON. Its methods take the position at which a token starts
// and return the one after it, or failed.
type scanner struct {
	// untidy is set by white space, by strings that are not plain ASCII and by numbers
	// that JSON lacks. Text without those can be printed as it is.
	untidy bool
	// listsObjects is set by an object that is an element of an array.
	listsObjects bool
	scratch      []byte
	// faultAt and fault say where the last scan failed, and why.
	faultAt int
	fault   string
	// closers holds the bracket that ends each level of nesting.
	closers [codecs.MaxDepth]byte
}

const (
	wantValue     = "expected a value"
	wantKey       = "expected a key in double quotes"
	wantColon     = "expected ':'"
	wantObjectEnd = "expected ',' or '}'"
	wantArrayEnd  = "expected ',' or ']'"
	wantDigit     = "expected a digit"
	wantQuote     = "expected the string to be closed, or an escape"
	wantEscape    = "expected a valid escape"
	wantLiteral   = "expected true, false or null"
	wantEnd       = "expected the end of the record"
	tooDeep       = "nested too deeply"
)

func (s *scanner) fail(i int, fault string) int {
	s.faultAt, s.fault = i, fault
	return failed
}

func (s *scanner) space(p cursor, i int) int {
	for isSpace(p.at(i)) {
		s.untidy = true
		i++
	}
	return i
}

// stringRest scans from anywhere in a string to past its closing quote.
func (s *scanner) stringRest(p cursor, i int) int {
	s.untidy = true
	for {
		w := p.word(i)
		// Masking with ^w lets the bytes of multi-byte characters pass.
		m := stops(w) &^ w
		if m == 0 {
			i += 8
			continue
		}
		i += bits.TrailingZeros64(m) >> 3
		switch p.at(i) {
		case '"':
			return i + 1
		case '\\':
		default:
			return s.fail(i, wantQuote)
		}
		switch c := p.at(i + 1); {
		case c == 'u':
			for j := i + 2; j < i+6; j++ {
				if h := p.at(j); !isDigit(h) && h|0x20-'a' > 5 {
					return s.fail(j, wantEscape)
				}
			}
			i += 6
		case jsontext.IsEscape(c):
			i += 2
		default:
			return s.fail(i+1, wantEscape)
		}
	}
}

func (s *scanner) skipString(p cursor, i int) int {
	i = p.plainEnd(i + 1)
	if p.at(i) == '"' {
		return i + 1
	}
	return s.stringRest(p, i)
}

func (s *scanner) skipNumber(p cursor, i int) int {
	if p.at(i) == '-' {
		i++
	}
	switch c := p.at(i); {
	case c == '0':
		i++
	case isDigit(c):
		i = p.digitsEnd(i)
	case c == 'I':
		return s.skipNonFinite(p, i, infinity)
	default:
		return s.fail(i, wantDigit)
	}
	if p.at(i) == '.' {
		if !isDigit(p.at(i + 1)) {
			return s.fail(i+1, wantDigit)
		}
		i = p.digitsEnd(i + 1)
	}
	if p.at(i)|0x20 == 'e' {
		i++
		if p.at(i) == '+' || p.at(i) == '-' {
			i++
		}
		if !isDigit(p.at(i)) {
			return s.fail(i, wantDigit)
		}
		i = p.digitsEnd(i)
	}
	return i
}

// The numbers that JSON lacks, as Python, Java and others write them.
const notANumber, infinity = "NaN", "Infinity"

func (s *scanner) skipNonFinite(p cursor, i int, word string) int {
	for j := range len(word) {
		if c := p.at(i + j); c == 0 {
			// More text may complete the word.
			return s.fail(i+j, wantValue)
		} else if c != word[j] {
			return s.fail(i, wantValue)
		}
	}
	s.untidy = true
	return i + len(word)
}

// The literals as little-endian words.
const (
	nullWord  = 'n' | 'u'<<8 | 'l'<<16 | 'l'<<24
	trueWord  = 't' | 'r'<<8 | 'u'<<16 | 'e'<<24
	falseWord = 'f' | 'a'<<8 | 'l'<<16 | 's'<<24 | 'e'<<32
)

func (s *scanner) skipLiteral(p cursor, i int, word uint64, size int) int {
	if same := bits.TrailingZeros64(p.word(i)^word) >> 3; same < size {
		return s.fail(i+same, wantLiteral)
	}
	return i + size
}

// skip scans any value that lies within depth arrays and objects.
func (s *scanner) skip(p cursor, i, depth int) int {
	for floor := depth; ; {
		opened := false
		switch c := p.at(i); {
		case c == '"':
			i = p.plainEnd(i+1) + 1
			if p.at(i-1) != '"' {
				i = s.stringRest(p, i-1)
			}
		case isDigit(c) || c == '-':
			i = s.skipNumber(p, i)
		case c == '{' || c == '[':
			if depth >= codecs.MaxDepth {
				return s.fail(i, tooDeep)
			}
			if c == '{' && depth > floor && s.closers[depth-1] == ']' {
				s.listsObjects = true
			}
			closer := c + ('}' - '{')
			i = s.space(p, i+1)
			if p.at(i) == closer {
				i++
				break
			}
			s.closers[depth] = closer
			depth++
			opened = true
		case c == 'n':
			i = s.skipLiteral(p, i, nullWord, len("null"))
		case c == 't':
			i = s.skipLiteral(p, i, trueWord, len("true"))
		case c == 'f':
			i = s.skipLiteral(p, i, falseWord, len("false"))
		case c == 'N':
			i = s.skipNonFinite(p, i, notANumber)
		case c == 'I':
			i = s.skipNonFinite(p, i, infinity)
		default:
			return s.fail(i, wantValue)
		}
		for !opened {
			if i == failed || depth == floor {
				return i
			}
			i = s.space(p, i)
			if p.at(i) == ',' {
				i = s.space(p, i+1)
				break
			}
			depth--
			if p.at(i) != s.closers[depth] {
				if s.closers[depth] == ']' {
					return s.fail(i, wantArrayEnd)
				}
				return s.fail(i, wantObjectEnd)
			}
			i++
		}
		if s.closers[depth-1] == ']' {
			continue
		}
		if p.at(i) != '"' {
			return s.fail(i, wantKey)
		}
		i = p.plainEnd(i+1) + 1
		if p.at(i-1) != '"' {
			i = s.stringRest(p, i-1)
			if i == failed {
				return failed
			}
		}
		i = s.space(p, i)
		if p.at(i) != ':' {
			return s.fail(i, wantColon)
		}
		i = s.space(p, i+1)
	}
}
