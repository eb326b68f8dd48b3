package csv

import (
	"bytes"
	"slices"
	"unicode"
)

// totals says what becomes of a last row that looks like a row of totals.
type totals uint8

const (
	rejectTotals totals = iota
	skipTotals
	keepTotals
)

const totalsReason = "the last row looks like a row of totals; give --csv-totals skip to leave it out, or --csv-totals keep if it is a record"

// totalLabels are folded. Each starts with letters that mayStartTotal lets through.
var totalLabels = []string{
	"total", "totals", "grand_total", "subtotal", "sum", "total_result", "total_amount", "totale", "totale_complessivo", "totales",
	"totaal", "totalt", "total_général", "total_general", "total_geral", "summe", "summa", "suma", "gesamt", "gesamtsumme", "gesamtergebnis",
}

// mayStartTotal settles nearly every row by the first three letters in it.
func (s *sorter) mayStartTotal(text []byte) bool {
	for len(text) > 0 && (text[0] <= '"' || text[0] == s.separator) {
		text = text[1:]
	}
	if len(text) < 3 {
		return false
	}
	switch string([]byte{text[0] | 0x20, text[1] | 0x20, text[2] | 0x20}) {
	case "tot", "gra", "sub", "sum", "ges":
		return true
	}
	return false
}

// isTotal reports whether a row holds a label such as "Total", and after it only amounts.
func (s *sorter) isTotal(text []byte) bool {
	if _, fault := s.split(text); fault != "" {
		return false
	}
	labelled, amounts := false, 0
	for _, c := range s.cells {
		value := bytes.Trim(s.value(text, c), " :-")
		switch {
		case len(value) == 0:
		case !labelled:
			s.buf = appendFolded(s.buf[:0], value)
			labelled = slices.Contains(totalLabels, string(s.buf))
			if !labelled {
				return false
			}
		case !isAmount(value):
			return false
		default:
			amounts++
		}
	}
	return amounts > 0
}

// isAmount accepts a number, with any currency or unit around it.
func isAmount(text []byte) bool {
	words := bytes.Fields(text)
	if len(words) > 1 {
		words = slices.DeleteFunc(words, func(word []byte) bool { return len(word) <= 3 && !bytes.ContainsFunc(word, unicode.IsDigit) })
	}
	number := bytes.TrimFunc(bytes.Join(words, nil), func(r rune) bool { return !unicode.IsDigit(r) && !unicode.IsLetter(r) })
	return decimalMarks(number) != 0
}

// Join implements lines.Joiner. It also notes whether the record is a row of totals
// that ends its table: one with no line below it, or an empty one, or a note.
func (s *sorter) Join(text []byte, line int, final bool) int {
	size := s.joiner.Join(text, line, final)
	s.total = false
	if size != line || s.table.totals == keepTotals || !s.mayStartTotal(text[:line]) || !s.isTotal(text[:line]) {
		return size
	}
	below := bytes.TrimPrefix(bytes.TrimPrefix(text[line:], []byte{'\r'}), []byte{'\n'})
	below = below[:min(len(below), sampleBytes)]
	if end := bytes.IndexAny(below, "\r\n"); end >= 0 {
		below = below[:end]
	} else if !final && len(below) < sampleBytes {
		return -1
	}
	s.total = s.empty(below) || bytes.IndexByte(below, s.separator) < 0
	return size
}
