package lookup

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice-rules/sluice/codecs/human"
)

// The separator and the header are found in the first rows. At most maxTitles lie above the header.
const sampleRows, maxTitles = 100, 20

var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([\x01-\x09\x0b-!#-\x7f])[",;| \t]*(\n|$)`)

// layout says where the entries of a file are.
type layout struct {
	rows
	// top is the header or, in a file with none, the row that shows the columns.
	top       row
	hasHeader bool
	// named says that the header names the column, so that nothing was left to judge.
	named bool
	// keyless, if set, is told of each row that has no entry.
	keyless func(line int)
}

func (s rows) sample() (sample []row) {
	for r := (row{}); len(sample) < sampleRows && s.next(&r); r = (row{}) {
		sample = append(sample, r)
	}
	return sample
}

// findLayout looks for a header with a column of that name. Without one, the first
// column is read, unless the name is required.
func findLayout(s rows, name string, required bool) (best layout, err error) {
	separators := []byte(",;\t|")
	if found := separatorLine.FindSubmatch(s.text); found != nil {
		separators, s.text, s.line = found[1], s.text[len(found[0]):], 1
	}
	isNamed := func(c cell) bool { return bytes.EqualFold(c.text, []byte(name)) }
	s.column = -1
	for _, s.separator = range separators {
		sample := s.sample()
		i := slices.IndexFunc(sample, func(r row) bool { return r.err == nil && slices.ContainsFunc(r.cells, isNamed) })
		if i < 0 || !areTitles(sample[:i], sample[i]) {
			continue
		}
		if top := sample[i]; !best.named || top.line < best.top.line || (top.line == best.top.line && len(top.cells) > len(best.top.cells)) {
			best = layout{rows: s, top: top, hasHeader: true, named: true}
			best.column = slices.IndexFunc(top.cells, isNamed)
		}
	}
	if best.named {
		if slices.ContainsFunc(best.top.cells[best.column+1:], isNamed) {
			return best, fmt.Errorf("two columns are headed %q; rename one", name)
		}
		return best, nil
	}
	s.column = 0
	best, err = firstColumn(s, separators)
	if required {
		var names []string
		for _, c := range best.top.cells[:min(len(best.top.cells), maxTitles)] {
			names = append(names, human.Quote(c.text))
		}
		return best, fmt.Errorf("no column is headed %q; the top row has %s", name, strings.Join(names, ", "))
	}
	return best, err
}

// firstColumn takes the separator under which most rows fit a top row of several cells.
func firstColumn(s rows, separators []byte) (best layout, err error) {
	most := -1
	for _, s.separator = range separators {
		sample := s.sample()
		if len(sample) == 0 {
			return layout{rows: s}, nil
		}
		if i := slices.IndexFunc(sample, func(r row) bool { return r.apart && r.line > sample[0].line }); i > 0 && areNarrower(sample[:i], sample[i]) && startsWithLetter(sample[0]) {
			sample = sample[i:]
		}
		top, fitting := sample[0], 0
		for _, r := range sample {
			if len(top.cells) > 1 && r.err == nil && len(r.cells) >= len(top.cells) && !slices.ContainsFunc(r.cells[len(top.cells):], filled) {
				fitting++
			}
		}
		if fitting > most {
			best, most, err = layout{rows: s, top: top, hasHeader: isHeader(top, s.anyText)}, fitting, top.err
		} else if fitting == most && fitting > 0 && !bytes.Equal(top.cells[0].text, best.top.cells[0].text) {
			err = errors.New(`the columns could be separated in two ways; start the file with a line such as "sep=;"`)
		}
	}
	if err == nil && best.hasHeader && !filled(best.top.cells[0]) {
		err = errors.New("the first column has no name, as the index of a data frame has none; say which to read with column")
	}
	return best, err
}

func startsWithLetter(r row) bool {
	return len(r.cells) > 0 && bytes.IndexFunc(r.cells[0].text, unicode.IsLetter) == 0
}

func (r row) width() (n int) {
	for _, c := range r.cells {
		if filled(c) {
			n++
		}
	}
	return n
}

func areNarrower(rows []row, header row) bool {
	return len(rows) <= maxTitles && !slices.ContainsFunc(rows, func(r row) bool { return r.width() >= header.width() })
}

// areTitles reports whether the rows above a header are few and unlike entries:
// narrower than it, or prose, or set apart from it. A list of one column has no shape
// to tell titles from entries by, so rows are dropped only on good evidence.
func areTitles(rows []row, header row) bool {
	isProse := func(r row) bool {
		return len(r.cells) != 1 || bytes.ContainsAny(r.cells[0].text, " #`")
	}
	return len(rows) <= maxTitles && (!slices.ContainsFunc(rows, func(r row) bool { return r.width() >= header.width() && !isProse(r) }) ||
		(header.apart && (len(rows) == 1 || isProse(rows[0]))))
}

const usualWord = `((user|host|file)?name|id|code|key|value|entry|word|user|customer|card|country|city|domain|email|address|host|item|tag|merchant|account|number|token|hash|url|ip)s?`

var (
	// namePattern is met by the names of columns, and by no number, address or domain.
	namePattern = regexp.MustCompile(`^[\pL_][^.:@]*\.?$`)
	usualName   = regexp.MustCompile(`(?i)^` + usualWord + `([_ -]?` + usualWord + `)*$`)
)

// isHeader judges a top row that does not name the column. Where any text can be an entry,
// only a usual name is a header: a lost entry is missed, but no record asks for a header.
func isHeader(top row, anyText bool) bool {
	switch {
	case len(top.cells) == 0 || !filled(top.cells[0]):
		return true
	case anyText:
		return usualName.Match(top.cells[0].text)
	}
	return namePattern.Match(top.cells[0].text)
}
