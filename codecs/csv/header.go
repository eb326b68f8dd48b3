package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// The separator and the header are found in a sample: the first rows of the input.
const sampleRows, sampleBytes = 100, 1 << 20

var errTwoSeparators = errors.New("could separate the columns")

// row is a row of the sample that is not empty.
type row struct {
	line int64
	text string
	// cells is nil when the row is malformed.
	cells []string
	fault fault
	// filled counts the cells with characters, and the first, which an index
	// column leaves unnamed. extent counts all up to the last of them.
	filled, extent int
	// numeric says that a cell is a number or a date, which few names are.
	numeric bool
	// apart says that an empty row comes before this one.
	apart bool
}

// table is the shape of a file or a message. It does not change once detected.
type table struct {
	dialect
	totals   totals
	spelling *codecs.Spelling
	// zeek is nil unless the table is a Zeek log.
	zeek *zeekLog
	// dumped says that the table looks like a database's text dump, and that no
	// option says whether its backslashes are escapes.
	dumped bool
	// row is the header. Its line is 0 when there is none.
	row
	// names are the columns, without the unnamed ones at the end, and width
	// counts those too.
	names []string
	width int
	// sample includes the header. Of the rows following it, some are fitting.
	sample             []row
	following, fitting int
	// guessed says that no option names the header.
	guessed bool
}

// appendFolded appends the form in which names are compared: lower case, with
// one underscore for each run of spaces and punctuation between words.
func appendFolded(dst, name []byte) []byte {
	started, gap := false, false
	for name = bytes.TrimSpace(name); len(name) > 0; {
		r, size := utf8.DecodeRune(name)
		name = name[size:]
		if started && (r == '_' || r == '-' || r == '.' || unicode.IsSpace(r)) {
			gap = true
			continue
		}
		if gap {
			dst = append(dst, '_')
		}
		dst, started, gap = utf8.AppendRune(dst, unicode.ToLower(r)), true, false
	}
	if gap {
		dst = append(dst, '_')
	}
	return dst
}

func fold(name string) string { return string(appendFolded(nil, norm.NFC.Bytes([]byte(name)))) }

// separatorHint reads Excel's "sep=;" line.
func separatorHint(text []byte) (byte, bool) {
	const prefix = "sep="
	if len(text) > 0 && text[0] == '"' {
		text = text[1:]
	}
	if len(text) <= len(prefix) || text[3] != '=' || !bytes.EqualFold(text[:len(prefix)], []byte(prefix)) {
		return 0, false
	}
	c := text[len(prefix)]
	return c, canSeparate(c) && len(bytes.Trim(text[len(prefix)+1:], usualSeparators+`" `)) == 0
}

// sample splits the first rows that are not empty, from a line on.
func sample(s lines.Scanner, d dialect, from int64) (rows []row) {
	j := &joiner{splitter: splitter{dialect: d}}
	s.Joiner = j
	var line lines.Line
	for apart := false; len(rows) < sampleRows && s.Next(&line) && line.Whole(); {
		text := line.Text
		if _, hint := separatorHint(text); hint || line.Number < from || j.empty(text) {
			apart = true
			continue
		}
		r := row{line: line.Number, text: string(line.Text), apart: apart}
		_, r.fault = j.split(text)
		if r.fault == "" {
			for i, c := range j.cells {
				value := bytes.TrimSpace(j.value(text, c))
				r.cells = append(r.cells, string(value))
				if len(value) > 0 || i == 0 {
					r.filled, r.extent = r.filled+1, i+1
				}
				r.numeric = r.numeric || isNumberOrDate(value)
			}
		}
		rows, apart = append(rows, r), false
	}
	return rows
}

// findHeader returns the first row unless titles come before it, which are
// narrower than a later row of names that has a row of its own width below it.
func findHeader(rows []row) int {
	best := 0
	for i, r := range rows {
		if !r.numeric && r.filled > rows[best].filled {
			best = i
		}
	}
	header, below := rows[best], rows[best+1:]
	if (len(below) == 0 && (!header.apart || best > 1)) || 2*countFitting(below, header.extent) < len(below) {
		return 0
	}
	// A row that is nearly as wide is no title, but a header above rows that are too long.
	for i, r := range rows[:best] {
		if r.filled >= header.filled || (!header.apart && 2*r.filled > header.filled) {
			return i
		}
	}
	return best
}

func countFitting(rows []row, columns int) (n int) {
	for _, r := range rows {
		if len(r.cells) >= columns && r.extent <= columns {
			n++
		}
	}
	return n
}

// newTable makes a table of a sample, whose header is at an index, or is -1.
func newTable(d dialect, rows []row, header int, columns []string) *table {
	t := &table{dialect: d, sample: rows, names: columns, width: len(columns)}
	if header >= 0 {
		t.row = rows[header]
		if columns == nil {
			t.names = t.cells[:t.extent]
		}
		t.width = max(t.width, len(t.cells))
	}
	t.following, t.fitting = len(rows[header+1:]), countFitting(rows[header+1:], len(t.names))
	return t
}

// candidates returns the separators that the head of the input may have.
func (f *Format) candidates(head lines.Scanner) string {
	var line lines.Line
	if len(f.separators) > 1 && head.Next(&line) {
		if c, ok := separatorHint(line.Text); ok {
			return string(rune(c))
		}
	}
	return f.separators
}

// detect finds the separator under which most rows fit a header of several
// columns. The table has no names when the head has no rows.
func (f *Format) detect(head lines.Scanner) (*table, error) {
	if text := head.Pending(); bytes.HasPrefix(text, []byte("PK\x03\x04")) || bytes.HasPrefix(text, []byte("\xd0\xcf\x11\xe0")) {
		return nil, errors.New("the input is a workbook or a ZIP archive; save the sheet as CSV")
	}
	if f.headerRow == 0 && f.columns == nil && IsZeek(head.Pending()) {
		return f.detectZeek(head)
	}
	var best, rival *table
	for _, separator := range []byte(f.candidates(head)) {
		if best != nil && bytes.IndexByte(head.Pending(), separator) < 0 {
			continue
		}
		d := dialect{separator, f.escape}
		rows, header := sample(head, d, f.headerRow), -1
		if len(rows) > 0 && f.headerRow > 0 {
			header = 0
		} else if len(rows) > 0 && f.columns == nil {
			header = findHeader(rows)
		}
		t := newTable(d, rows, header, f.columns)
		t.guessed = f.headerRow == 0 && f.columns == nil
		switch {
		case best == nil || t.score() > best.score():
			best, rival = t, nil
		case t.score() == best.score() && len(t.names) > 1 && (t.line > 0 || t.fitting > 0):
			rival = t
		}
	}
	if rival != nil {
		return nil, fmt.Errorf(f.spelling.Text("line %d: both %q and %q %w; choose one with {csv_separator}"), best.sample[0].line, best.separator, rival.separator, errTwoSeparators)
	}
	best.totals, best.spelling = f.totals, f.spelling
	best.dumped = best.dialect == dialect{'\t', looseQuotes} && slices.ContainsFunc(best.sample, func(r row) bool { return slices.Contains(r.cells, `\N`) })
	return best, f.checkHeader(best)
}

func (t *table) score() int {
	switch {
	case t.fault != "":
		return -1
	case t.width < 2:
		return 0
	}
	return 1 + 2*t.fitting + min(len(t.names)-1, 1)
}

func (f *Format) checkHeader(t *table) error {
	switch {
	case f.encoding == nil && len(t.sample) > 0 && strings.Count(t.sample[0].text, "\x00") > len(t.sample[0].text)/4:
		// UTF-16 with no mark is often valid as UTF-8, but for the zero in most of its characters.
		return fmt.Errorf("line %d %s", t.sample[0].line, f.spelling.Text(charset.Invalid))
	case t.line == 0:
	case f.headerRow > 0 && t.line != f.headerRow:
		return fmt.Errorf(f.spelling.Text("line %d, which {csv_header_row} names, is empty or inside a row; the next row is on line %d"), f.headerRow, t.line)
	case t.fault != "":
		return fmt.Errorf(f.spelling.Text("line %d: a cell of the header %s; if the header is elsewhere, give {csv_header_row}"), t.line, f.spelling.Text(string(t.fault)))
	case strings.Contains(strings.Join(t.names, ""), "\x00"):
		return fmt.Errorf("line %d: the header %s", t.line, f.spelling.Text(charset.Invalid))
	}
	return nil
}
