// Package csv reads tables of separated values, as programs and spreadsheets
// save them, into columns.
//
// It finds the separator and the header by itself. CSV has no
// types, so the views say how a cell is read. A path that has both a text view
// and another gets two columns of its name: the one whose field has the metadata
// "sluice.view": "text" holds the cells' characters, and the other their values.
// What can be read in two ways is refused, with the option that settles it.
package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// Options settle what a file leaves open. The zero value reads UTF-8, and detects the rest.
type Options struct {
	// Separator is one ASCII character, or "tab".
	Separator string
	// Decimal is the decimal mark, "." or ",".
	Decimal string
	// Encoding is a name such as utf-8, utf-16le, windows-1251 or shift_jis. A
	// byte order mark outranks it.
	Encoding string
	// HeaderRow is the header's line, from 1. The lines above it are skipped.
	HeaderRow int
	// Columns names the columns of input that has no header. With HeaderRow,
	// they replace the header's names.
	Columns []string
	// DateOrder is "dmy" or "mdy", for dates such as 01/02/2024. Either also
	// makes a spreadsheet's serial day numbers dates.
	DateOrder string
	// Escape says how a cell holds a separator or a line break: in double quotes
	// ("quote"), after a backslash as in MySQL's and PostgreSQL's text dumps
	// ("backslash"), or not at all ("none"). Empty is "quote", except that between
	// tabs or bars a quote that encloses no cell is a character like any other.
	Escape string
	// Totals says what a last row that looks like a row of totals is: "skip" or
	// "keep". Empty makes it a bad record.
	Totals string
	// Spelling, if set, writes the settings that errors and reasons name.
	Spelling *codecs.Spelling
}

// Format is the CSV format with its options.
type Format struct {
	// separators are those to choose from.
	separators string
	// stated is what the options say about numbers and dates.
	stated    habits
	encoding  encoding.Encoding
	headerRow int64
	columns   []string
	escape    escaping
	totals    totals
	spelling  *codecs.Spelling
}

var _ codecs.Format = (*Format)(nil)

const usualSeparators = ",;\t|"

// NewFormat checks the options.
func NewFormat(opts Options) (*Format, error) {
	f := &Format{separators: opts.Separator, headerRow: int64(opts.HeaderRow), spelling: opts.Spelling}
	switch s := opts.Separator; {
	case s == "":
		f.separators = usualSeparators
	case strings.EqualFold(s, "tab") || s == `\t`:
		f.separators = "\t"
	case len(s) > 1 || !canSeparate(s[0]):
		return nil, fmt.Errorf(f.spelling.Text(`{csv_separator} is %q; give "tab" or one ASCII character other than a quote or a line end`), s)
	}
	decimal, ok := map[string]habits{"": 0, ".": decimalPoint, ",": decimalComma}[opts.Decimal]
	if !ok {
		return nil, fmt.Errorf(f.spelling.Text(`{csv_decimal} is %q; give "." or ","`), opts.Decimal)
	}
	order, ok := map[string]habits{"": 0, "dmy": dayFirst, "mdy": monthFirst}[strings.ToLower(opts.DateOrder)]
	if !ok {
		return nil, fmt.Errorf(f.spelling.Text("{csv_date_order} is %q; give dmy or mdy"), opts.DateOrder)
	}
	f.stated = decimal | order
	f.escape, ok = map[string]escaping{"": looseQuotes, "quote": strictQuotes, "backslash": backslashes, "none": noEscapes}[strings.ToLower(opts.Escape)]
	if !ok {
		return nil, fmt.Errorf(f.spelling.Text("{csv_escape} is %q; give quote, backslash or none"), opts.Escape)
	}
	f.totals, ok = map[string]totals{"": rejectTotals, "skip": skipTotals, "keep": keepTotals}[strings.ToLower(opts.Totals)]
	if !ok {
		return nil, fmt.Errorf(f.spelling.Text("{csv_totals} is %q; give skip or keep"), opts.Totals)
	}
	var err error
	if f.encoding, err = charset.Named(opts.Encoding, f.spelling); err != nil {
		return nil, err
	}
	if opts.HeaderRow < 0 {
		return nil, fmt.Errorf(f.spelling.Text("{csv_header_row} is %d; lines count from 1"), opts.HeaderRow)
	}
	for _, name := range opts.Columns {
		f.columns = append(f.columns, strings.TrimSpace(name))
	}
	if len(f.columns) > maxColumns || (f.columns != nil && slices.Max(f.columns) == "") {
		return nil, fmt.Errorf(f.spelling.Text("{csv_columns} must name from 1 to %d columns"), maxColumns)
	}
	return f, nil
}

func canSeparate(c byte) bool { return c < utf8.RuneSelf && c != '"' && c != '\r' && c != '\n' }

// Resembles reports whether the first bytes of a file look like a table: a
// header of several names, and rows that mostly fit it.
func Resembles(head []byte) bool {
	s := lines.Over(head, nil)
	if text := bytes.TrimLeft(s.Pending(), "\ufeff \t\r\n"); len(text) == 0 || text[0] == '{' || text[0] == '[' {
		return false
	}
	t, err := (&Format{separators: usualSeparators}).detect(s.Head(sampleBytes))
	if err != nil {
		return errors.Is(err, errTwoSeparators)
	}
	return t.width > 1 && !t.numeric && t.fitting > 0 && 2*t.fitting >= t.following
}
