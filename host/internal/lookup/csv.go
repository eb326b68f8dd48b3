package lookup

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Problem is a reason why a lookup file cannot be used.
type Problem struct {
	Line    int // from 1
	Message string
}

// maxProblems is where reading gives up.
const maxProblems = 20

// readColumn passes add each cell of a CSV file's column that is not empty once trimmed. Line 1 is
// the header, and the column is the one of that name, or else the first. isEntry spots a missing
// header, when no column has the name.
//
// A record is one line. encoding/csv would let a stray quote swallow the lines after it, and
// refuses spaces after a closing quote.
func readColumn(src []byte, name string, isEntry func([]byte) bool, add func([]byte) error) (problems []Problem) {
	if bytes.HasPrefix(src, []byte("\xff\xfe")) || bytes.HasPrefix(src, []byte("\xfe\xff")) || bytes.IndexByte(src[:min(len(src), 2)], 0) >= 0 {
		return []Problem{{1, "the file is UTF-16; save it as UTF-8"}}
	}
	line, rest, _ := bytes.Cut(bytes.TrimPrefix(src, []byte("\ufeff")), []byte("\n"))
	cells, err := splitLine(nil, line)
	var column int
	if err == nil {
		column, err = chooseColumn(cells, name, isEntry)
	}
	if err != nil {
		return []Problem{{1, err.Error()}}
	}

	width, number := len(cells), 1
	for line := range bytes.Lines(rest) {
		number++
		cells, err = splitLine(cells[:0], line)
		switch {
		case err != nil:
		case len(cells) > width && slices.ContainsFunc(cells[width:], filled):
			err = fmt.Errorf("the line has %d cells and the header has %d; put a value that holds a comma in double quotes, or name every column", len(cells), width)
		case column < len(cells) && filled(cells[column]):
			err = add(cells[column])
		}
		if err != nil {
			if problems = append(problems, Problem{number, err.Error()}); len(problems) == maxProblems {
				break
			}
		}
	}
	return problems
}

// likelyEntries is the room to start with, in entries.
func likelyEntries(src []byte) int { return min(bytes.Count(src, []byte("\n")), 1<<20) }

func filled(cell []byte) bool { return len(cell) > 0 }

func chooseColumn(header [][]byte, name string, isEntry func([]byte) bool) (int, error) {
	named := func(cell []byte) bool { return bytes.EqualFold(trim(cell), []byte(name)) }
	if i := slices.IndexFunc(header, named); i >= 0 {
		return i, nil
	}
	switch {
	case !slices.ContainsFunc(header, filled):
		return 0, fmt.Errorf("the header is missing; start the file with the line %q", name)
	case isEntry(header[0]):
		return 0, fmt.Errorf("%s is an entry, but line 1 is the header; add the line %q above it", quote(header[0]), name)
	case slices.ContainsFunc(bytes.FieldsFunc(header[0], func(r rune) bool { return r == ';' || r == '\t' || r == '|' }), named):
		return 0, fmt.Errorf("the header %s is not separated by commas; save the file as comma-separated values", quote(header[0]))
	}
	return 0, nil
}

// splitLine appends a line's cells, unquoted and then trimmed.
func splitLine(cells [][]byte, line []byte) ([][]byte, error) {
	line = trim(line)
	switch {
	case !slices.ContainsFunc(line, func(c byte) bool { return int8(c) <= ',' }):
		return append(cells, line), nil // one cell of plain ASCII
	case !utf8.Valid(line):
		return cells, errors.New("the line is not valid UTF-8; save the file as UTF-8")
	case bytes.IndexByte(line, '\r') >= 0:
		return cells, errors.New("the line holds a carriage return; end lines with LF or CRLF")
	}
	for more := true; more; {
		var cell []byte
		if line = trim(line); len(line) > 0 && line[0] == '"' {
			var closed bool
			if cell, line, closed = unquote(line); !closed {
				return cells, errors.New("a quote is not closed; a cell cannot span lines")
			}
			var extra []byte
			if extra, line, more = bytes.Cut(line, []byte(",")); filled(trim(extra)) {
				return cells, fmt.Errorf("%s follows a closing quote; quote the whole cell and double each quote inside it", quote(extra))
			}
		} else if cell, line, more = bytes.Cut(line, []byte(",")); bytes.IndexByte(cell, '"') >= 0 {
			return cells, fmt.Errorf("%s holds a quote; quote the whole cell and double each quote inside it", quote(cell))
		}
		cells = append(cells, trim(cell))
	}
	return cells, nil
}

// unquote reads the quoted text that line starts with.
func unquote(line []byte) (cell, rest []byte, closed bool) {
	for i := 1; i < len(line); i++ {
		if line[i] != '"' {
			continue
		}
		if i++; i == len(line) || line[i] != '"' {
			return bytes.ReplaceAll(line[1:i-1], []byte(`""`), []byte(`"`)), line[i:], true
		}
	}
	return nil, nil, false
}

// trim drops ASCII white space only: any other is part of the value.
func trim(b []byte) []byte {
	space := func(c byte) bool { return c == ' ' || c >= '\t' && c <= '\r' }
	for len(b) > 0 && space(b[0]) {
		b = b[1:]
	}
	for len(b) > 0 && space(b[len(b)-1]) {
		b = b[:len(b)-1]
	}
	return b
}

// quote makes a cell short and safe to print.
func quote(cell []byte) string {
	const longest = 60
	if utf8.RuneCount(cell) > longest {
		return fmt.Sprintf("%.*q...", longest, cell)
	}
	return strconv.Quote(string(cell))
}
