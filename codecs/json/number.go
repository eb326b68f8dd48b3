package json

import (
	"math"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// A word that starts with '0' and a digit has leadingZero under this mask.
const leadingZero, leadingZeroMask = 0x3030, 0xf0ff

// digitsValue returns the number that the word's first n bytes spell, n from 1 to 8.
func digitsValue(w uint64, n int) uint64 {
	w = w << (uint(64-8*n) & 63) & (0x0f * ones)
	w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return w * (10000<<32 + 1) >> 32
}

// number scans a number into a column. It takes short integers and decimals a
// word at a time. With at most 15 digits, both the digits and the power of ten
// are exact as floats, so one division rounds correctly.
func (s *scanner) number(p cursor, start int, col *column.Column, row int) int {
	var sign uint64
	if p.at(start) == '-' {
		sign = 1
	}
	i := start + int(sign)
	w := p.word(i)
	whole := digitRun(w)
	if whole == 0 || w&leadingZeroMask == leadingZero {
		return s.anyNumber(p, start, col, row)
	}
	value := digitsValue(w, whole)
	if whole == 8 {
		w = p.word(i + 8)
		if more := digitRun(w); more > 0 {
			value = value*powersOfTen[more&15] + digitsValue(w, more)
			whole += more
		}
	}
	i += whole
	if c := p.at(i); c != '.' {
		if c|0x20 == 'e' || whole > 15 {
			return s.anyNumber(p, start, col, row)
		}
		col.SetInt(row, int64(value^-sign+sign))
		return i
	}
	w = p.word(i + 1)
	places := digitRun(w)
	i += 1 + places
	if uint(places-1) >= 7 || whole+places > 15 || p.at(i)|0x20 == 'e' {
		return s.anyNumber(p, start, col, row)
	}
	scale := powersOfTen[places]
	f := float64(int64(value*scale+digitsValue(w, places))) / float64(int64(scale))
	col.SetFloat(row, math.Float64frombits(math.Float64bits(f)|sign<<63))
	return i
}

func (s *scanner) anyNumber(p cursor, start int, col *column.Column, row int) int {
	end := s.skip(p, start, 0)
	if end != failed {
		col.SetNumber(row, p.slice(start, end))
	}
	return end
}
