package csv

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// sorter tells a table's records from its other lines. It implements lines.Sorter.
type sorter struct {
	joiner
	table *table
	// folded are the header's names, and known gives their places, from 1.
	folded []string
	known  map[string]int
	seen   []bool
	// spelling has 1 for the bytes that some spelling of the header may hold.
	spelling [256]byte
	// titles are the rows above the header.
	titles []string
	buf    []byte
	// total says that the line last joined is a row of totals.
	total bool
}

func newSorter(t *table) *sorter {
	s := &sorter{joiner: joiner{splitter: splitter{dialect: t.dialect}}, table: t, known: map[string]int{}}
	names := t.names
	if t.line > 0 {
		names = t.cells[:t.extent]
	}
	for i, name := range names {
		folded := string(appendFolded(nil, []byte(name)))
		s.folded, s.known[folded] = append(s.folded, folded), i+1
	}
	s.seen = make([]bool, len(names))
	letters := strings.Join(s.folded, "")
	for _, c := range []byte(letters + strings.ToUpper(letters) + "_-. \t\r\n\"" + string(rune(t.separator))) {
		s.spelling[c] = 1
	}
	for c := utf8.RuneSelf; c < len(s.spelling); c++ {
		s.spelling[c] = 1
	}
	for _, r := range t.sample {
		if r.line < t.line && r.extent < t.extent {
			s.titles = append(s.titles, r.text)
		}
	}
	s.rewind()
	return s
}

// rewind readies the sorter for the first line. Titles may have any width.
func (s *sorter) rewind() {
	s.width = 0
	if s.table.line == 0 {
		s.width = len(s.table.names)
	}
}

// IsRecord implements lines.Sorter. Files that were concatenated repeat all that
// comes before their records.
func (s *sorter) IsRecord(line *lines.Line) (bool, error) {
	t, text := s.table, line.Text
	if t.zeek != nil {
		return s.isZeekRecord(line)
	}
	if line.Number <= t.line {
		if line.Number == t.line {
			s.width = len(t.names)
		}
		return false, nil
	}
	if _, hint := separatorHint(text); hint || s.empty(text) {
		return false, nil
	}
	if s.escape == backslashes && string(text) == `\.` {
		// This ends the data of PostgreSQL's COPY.
		return false, nil
	}
	if s.total && line.Number > t.line+1 {
		line.Footer = true
		return t.totals != skipTotals, nil
	}
	if len(t.names) < 2 && !line.Marked {
		// In a single column, a value may well equal the name.
		return true, nil
	}
	if string(text) == t.text || slices.ContainsFunc(s.titles, func(title string) bool { return title == string(text) }) {
		return false, nil
	}
	if len(text) >= 8 && !s.maySpell((*[8]byte)(text)) {
		return true, nil
	}
	for _, c := range text {
		if s.spelling[c] == 0 {
			return true, nil
		}
	}
	if first, _, _ := bytes.Cut(text, []byte{t.separator}); s.column(bytes.Trim(first, `" `)) < 0 {
		return true, nil
	}
	if _, fault := s.split(text); fault != "" || s.extent() != len(s.folded) {
		return true, nil
	}
	same, distinct := true, 0
	clear(s.seen)
	for i, c := range s.cells[:len(s.folded)] {
		column := s.column(s.value(text, c))
		if column < 0 {
			return true, nil
		}
		same = same && s.folded[column] == s.folded[i]
		if !s.seen[column] {
			s.seen[column] = true
			distinct++
		}
	}
	if !same && distinct == len(s.known) {
		return false, fmt.Errorf("line %d repeats the header with the columns in another order; give each table as a file of its own", line.Number)
	}
	return !same, nil
}

// maySpell settles most rows with no branch that depends on where they differ from the header.
func (s *sorter) maySpell(head *[8]byte) bool {
	all := byte(1)
	for _, c := range head {
		all &= s.spelling[c]
	}
	return all != 0
}

// column returns the index of a name, or -1.
func (s *sorter) column(name []byte) int {
	s.buf = appendFolded(s.buf[:0], name)
	return s.known[string(s.buf)] - 1
}
