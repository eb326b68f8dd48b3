package csv

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// totals says what becomes of a last row that looks like a row of totals.
type totals uint8

const (
	rejectTotals totals = iota
	skipTotals
	keepTotals
)

const totalsReason = "the last row looks like a row of totals; give {csv_totals skip} to leave it out, or {csv_totals keep} if it is a record"

// totalLabels are folded. Each starts with letters that mayStartTotal lets through.
var totalLabels = []string{
	"total", "totals", "grand_total", "subtotal", "sum", "total_result", "total_amount", "totale", "totale_complessivo", "totales",
	"totaal", "totalt", "total_général", "total_general", "total_geral", "summe", "summa", "suma", "gesamt", "gesamtsumme", "gesamtergebnis",
}

// mayStartTotal settles nearly every row by the first three letters in it.
func (d dialect) mayStartTotal(text []byte) bool {
	for len(text) > 0 && (text[0] <= '"' || text[0] == d.separator) {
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
		case decimalMarks(bareAmount(value)) == 0:
			return false
		default:
			amounts++
		}
	}
	return amounts > 0
}

// bareAmount drops any currency or unit from around a number.
func bareAmount(text []byte) []byte {
	if bytes.ContainsFunc(text, unicode.IsSpace) {
		isUnit := func(word []byte) bool { return len(word) <= 3 && !bytes.ContainsFunc(word, unicode.IsDigit) }
		text = bytes.Join(slices.DeleteFunc(bytes.Fields(text), isUnit), nil)
	}
	number := bytes.TrimRightFunc(text, isSymbol)
	return bytes.TrimLeftFunc(number, func(r rune) bool { return r != '-' && isSymbol(r) })
}

func isSymbol(r rune) bool { return !unicode.IsDigit(r) && !unicode.IsLetter(r) }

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

const (
	// fewestSummed is how many amounts make a sum that is no accident, as 1, 2, 3 would be.
	fewestSummed = 3
	// tailBytes is how near to the end of a file a row of totals ends.
	tailBytes = 512
)

// sum adds up the amounts of a column before the last, and counts all that are not zero.
type sum struct {
	total, last float64
	count       int
}

func (s *sum) add(amount float64) {
	s.total += s.last
	s.last = amount
	if amount != 0 {
		s.count++
	}
}

func (s sum) endsWithTotal() bool {
	return s.count > fewestSummed && s.last != 0 && math.Abs(s.total-s.last) <= 1e-9*math.Abs(s.last)
}

// isSummedTotal reports whether a line is a row of totals that only its amounts give away.
// That takes a second pass, so its first cell must be empty, or start as "Total (3 rows)" does,
// and only one other may hold something that is no amount.
func (d *decoder) isSummedTotal(ctx context.Context, line *lines.Line) bool {
	in, text := d.in, line.Text
	if in.table.totals == keepTotals || in.survey.open == nil || line.Number <= fewestSummed || d.failure != nil {
		return false
	}
	first, _, _ := bytes.Cut(text, []byte{d.separator})
	first = bytes.Trim(first, `" `)
	if len(first) > 0 {
		startsWith := func(label string) bool { return strings.HasPrefix(fold(string(first))+"_", label+"_") }
		if !d.mayStartTotal(first) || !slices.ContainsFunc(totalLabels, startsWith) {
			return false
		}
	}
	if _, fault := d.split(text); fault != "" {
		return false
	}
	words := 0
	for _, c := range d.cells[1:] {
		if c.start < c.end && decimalMarks(bareAmount(d.value(text, c))) == 0 {
			words++
		}
	}
	if words > 1 {
		return false
	}
	var total int64
	total, d.failure = in.survey.findTotal(ctx)
	return total == line.Number
}

// findTotal returns the line of the last row if that has the sum of a column, or else 0.
func (s *survey) findTotal(ctx context.Context) (int64, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.summed {
		return s.totalLine, nil
	}
	// Each column has a sum for each decimal mark.
	marks := [...]habits{decimalPoint, decimalComma}
	sums := make([]sum, len(marks)*len(s.table.names))
	var last int64
	var buf [64]byte
	err := s.eachRow(ctx, func(sp *splitter, line *lines.Line) {
		last = line.Number
		for i := range s.table.names {
			text := bareAmount(sp.value(line.Text, sp.cells[i]))
			for m, mark := range marks {
				var amount float64
				if plain, ok := appendPlain(buf[:0], text, mark); ok {
					amount, _ = strconv.ParseFloat(borrow(plain), 64)
				}
				sums[len(marks)*i+m].add(amount)
			}
		}
	})
	s.summed = err == nil
	if s.summed && slices.ContainsFunc(sums, sum.endsWithTotal) {
		s.totalLine = last
	}
	return s.totalLine, err
}
