package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
)

// Normalize rewrites a lookup table, in any form that a [Format] detects, as
// comma-separated UTF-8 with its header on line 1. Every other row stays on its
// line, and what is skipped leaves an empty one. Values are not reformatted, and
// a malformed row stays malformed.
//
// The wanted names help to find the header. A line break in a cell becomes a
// space, except in the column of such a name or, without one, in the first.
func Normalize(src []byte, wanted []string) ([]byte, error) {
	s := lines.Over(src, nil)
	t, key, err := lookupTable(s.Head(sampleBytes), wanted)
	if err != nil {
		return nil, err
	}
	sorter, marked := newSorter(t), bytes.HasPrefix(s.Pending(), []byte(charset.Mark))
	s.Joiner = sorter
	out, at := make([]byte, 0, len(src)+1), int64(1)
	for line := new(lines.Line); s.Next(line); {
		if !line.Whole() {
			return nil, errors.New(line.Bad(0, 0, "", "").Reason)
		}
		record, err := sorter.IsRecord(line)
		if err != nil {
			return nil, err
		}
		if !record && line.Number != t.line {
			continue
		}
		text, valid := line.Text, utf8.Valid(line.Text)
		if !valid && !marked {
			text, valid = charset.AppendWestern(nil, text)
		}
		if !valid {
			return nil, fmt.Errorf("line %d is not valid UTF-8; save the file as UTF-8", line.Number)
		}
		for ; record && at < line.Number; at++ {
			out = append(out, '\n')
		}
		start, verbatim := len(out), key
		if !record {
			verbatim = -1
		}
		out = sorter.appendClean(out, text, verbatim)
		at += int64(bytes.Count(out[start:], []byte{'\n'}))
	}
	if len(out) > 0 {
		out = append(out, '\n')
	}
	return out, nil
}

// appendClean appends a record with commas, on one line but for one column.
func (s *splitter) appendClean(dst, text []byte, verbatim int) []byte {
	if s.separator == ',' && isBare(text) {
		return append(dst, text...)
	}
	if _, fault := s.split(text); fault != "" {
		return append(dst, text...)
	}
	for i, c := range s.cells {
		if i > 0 {
			dst = append(dst, ',')
		}
		value := s.value(text, c)
		if !bytes.ContainsAny(value, ",\"\r\n") {
			dst = append(dst, value...)
			continue
		}
		dst = append(dst, '"')
		for _, b := range value {
			if b == '"' {
				dst = append(dst, b)
			} else if i != verbatim && (b == '\r' || b == '\n') {
				b = ' '
			}
			dst = append(dst, b)
		}
		dst = append(dst, '"')
	}
	return dst
}

// isBare reports whether text has no quote, padding or line break.
func isBare(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c <= '"' })
}

// lookupTable finds the header, and the column that holds the entries. A list
// of one column has no shape to tell titles from entries by, so rows are dropped
// only on good evidence.
func lookupTable(head lines.Scanner, wanted []string) (best *table, key int, err error) {
	f := &Format{separators: usualSeparators}
	isWanted := func(cell string) bool {
		return slices.ContainsFunc(wanted, func(name string) bool { return strings.EqualFold(name, cell) })
	}
	separators := []byte(f.candidates(head))
	for _, separator := range separators {
		rows := sample(head, separator, 0)
		i := slices.IndexFunc(rows, func(r row) bool { return slices.ContainsFunc(r.cells, isWanted) })
		if i < 0 || !areTitles(rows[:i], rows[i]) {
			continue
		}
		if t := newTable(separator, rows, i, nil); best == nil || t.line < best.line || (t.line == best.line && t.score() > best.score()) {
			best = t
		}
	}
	if best != nil {
		return best, slices.IndexFunc(best.names, isWanted), nil
	}
	t, err := f.detect(head)
	switch {
	case errors.Is(err, errTwoSeparators):
		return nil, 0, errors.New(`the columns could be separated in two ways; start the file with a line such as "sep=;"`)
	case t == nil:
		return nil, 0, err
	case t.line > 0 && (t.line == t.sample[0].line || (t.apart && areTitles(t.sample[:len(t.sample)-t.following-1], t.row))):
		return t, 0, nil
	}
	rows := sample(head, separators[0], 0)
	return newTable(separators[0], rows, min(len(rows), 1)-1, nil), 0, nil
}

// areTitles reports whether the rows above a header are few and unlike entries:
// narrower than it, or headed by prose that is all there is or is set apart.
func areTitles(rows []row, header row) bool {
	const most = 20
	isProse := func(r row) bool { return strings.ContainsAny(strings.TrimSpace(r.text), " #`") }
	return len(rows) <= most && (!slices.ContainsFunc(rows, func(r row) bool { return r.filled >= header.filled && !isProse(r) }) ||
		(header.apart && (len(rows) == 1 || isProse(rows[0]))))
}
