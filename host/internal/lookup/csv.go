package lookup

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice-rules/sluice/codecs/human"
)

// cell is trimmed, and without its quotes.
type cell struct {
	text   []byte
	quoted bool
}

func filled(c cell) bool { return len(c.text) > 0 }

// row is a record of a lookup file that is neither empty nor a comment.
type row struct {
	line  int
	cells []cell
	// apart says that an empty line or a comment comes before the row, and
	// commented that a comment was cut from its entry.
	apart, commented bool
	// plain says that the line is printable ASCII with no quotes, but for its separators.
	plain bool
	err   error
}

// rows cuts a lookup file into rows. A copy of it reads ahead. encoding/csv would let
// a stray quote swallow the lines after it, and refuses spaces after a closing quote.
type rows struct {
	// text is what is left to read. Its lines end with LF.
	text      []byte
	line      int
	separator byte
	// column holds the entries, or is -1 while that is not known.
	column int
	// anyText says that an entry may hold a comment's mark, as a number or a network cannot.
	anyText bool
	// comments says how far one reaches that follows an entry.
	comments uint8
}

const (
	toLineEnd = iota
	toCellEnd
	noComments
)

// ordinary has the bytes that never start a quote or a comment, and need no decoding.
var ordinary = func() (is [256]bool) {
	for c := ' '; c <= '~'; c++ {
		is[c] = c != '"' && c != '#' && c != ';'
	}
	return is
}()

// splitPlain reads the next line if it is plain, as nearly all lines of a large file are.
func (s *rows) splitPlain(r *row) bool {
	text, cells, separator, start := s.text, r.cells, s.separator, 0
	for i, c := range text {
		switch {
		case ordinary[c] && c != separator:
		case c == '\n':
			r.cells, r.plain, s.text = append(cells, cell{text: trim(text[start:i])}), true, text[i+1:]
			return true
		case c == separator && i > 0:
			cells, start = append(cells, cell{text: trim(text[start:i])}), i+1
		default:
			return false
		}
	}
	return false
}

// next reuses the cells of r.
func (s *rows) next(r *row) bool {
	for apart := false; len(s.text) > 0; apart = true {
		s.line++
		*r = row{line: s.line, cells: r.cells[:0], apart: apart}
		if !s.splitPlain(r) {
			var line []byte
			whole := s.text
			line, s.text, _ = bytes.Cut(s.text, []byte{'\n'})
			if s.isComment(trim(line)) {
				continue
			}
			r.err = s.split(r, whole, len(line))
		}
		if r.err != nil || slices.ContainsFunc(r.cells, filled) {
			return true
		}
	}
	return false
}

func (s *rows) isComment(line []byte) bool {
	switch {
	case len(line) == 0 || (line[0] != '#' && (line[0] != ';' || s.anyText)) || failedFormula.Match(line):
		return false
	case !s.anyText && s.column == 0:
		return true
	}
	return line[0] != s.separator && len(line) > 1 && (line[1] == ' ' || line[1] == '#')
}

// split reads the row that text starts with, whose first line ends at end. A row that is
// sound may go on in the lines below, in a quoted cell that is not the entry.
func (s *rows) split(r *row, text []byte, end int) error {
	for at := 0; at <= end; at++ {
		stop := s.cellEnd(text, at, end)
		c := cell{text: trim(text[at:stop])}
		isEntry := len(r.cells) == s.column
		if opens := bytes.TrimPrefix(c.text, []byte{'='}); bytes.HasPrefix(opens, []byte{'"'}) {
			at += bytes.IndexByte(text[at:], '"')
			content, rest, closed := unquote(text[at:])
			if !closed || (len(rest) < len(text)-end && (isEntry || s.separatesLines(content))) {
				return errors.New("a quote is not closed on its line; quote the whole cell and double each quote inside it")
			}
			at = len(text) - len(rest)
			if at > end {
				s.line += bytes.Count(content, []byte{'\n'})
				rest, s.text, _ = bytes.Cut(rest, []byte{'\n'})
				end = at + len(rest)
			}
			stop = s.cellEnd(text, at, end)
			if extra := trim(text[at:stop]); len(extra) > 0 && extra[0] == '#' {
				stop = end
			} else if len(extra) > 0 {
				return fmt.Errorf("%s follows a closing quote; quote the whole cell and double each quote inside it", human.Quote(extra))
			}
			// ="0123" is how one keeps a spreadsheet from dropping zeros.
			if len(content) > 2 && bytes.HasPrefix(content, []byte(`="`)) && content[len(content)-1] == '"' {
				content = content[2 : len(content)-1]
			}
			c = cell{trim(content), true}
		} else if isEntry {
			if s.comments != noComments {
				c.text, r.commented = cutComment(c.text, s.anyText)
			}
			if r.commented && s.comments == toLineEnd {
				stop = end
			}
			if s.separator != '\t' && bytes.IndexByte(c.text, '"') >= 0 {
				return fmt.Errorf("%s holds a quote; quote the whole cell and double each quote inside it", human.Quote(c.text))
			}
		}
		r.cells, at = append(r.cells, c), stop
	}
	return nil
}

func (s *rows) cellEnd(text []byte, at, end int) int {
	if n := bytes.IndexByte(text[at:end], s.separator); n >= 0 {
		return at + n
	}
	return end
}

// separatesLines reports whether the later lines of a quoted cell hold tabs that separate,
// as the rows between two stray quotes do.
func (s *rows) separatesLines(content []byte) bool {
	_, below, _ := bytes.Cut(content, []byte{'\n'})
	return s.separator == '\t' && bytes.IndexByte(below, '\t') >= 0
}

// unquote reads the quoted text that line starts with.
func unquote(line []byte) (content, rest []byte, closed bool) {
	for i, doubled := 1, false; i < len(line); i++ {
		if line[i] != '"' {
			continue
		}
		i++
		switch {
		case i < len(line) && line[i] == '"':
			doubled = true
		case doubled:
			return bytes.ReplaceAll(line[1:i-1], []byte(`""`), []byte(`"`)), line[i:], true
		default:
			return line[1 : i-1], line[i:], true
		}
	}
	return nil, nil, false
}
