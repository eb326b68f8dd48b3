package csv

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	maxColumns = 1 << 16
	// maxJoinedBytes bounds a record of several lines, and so the search for a
	// quote that is never closed.
	maxJoinedBytes = 8 << 20
)

// cell is a range of a record, without its padding and its quotes.
type cell struct {
	start, end      int32
	quoted, escaped bool
}

func (c cell) null() bool { return c.start == c.end && !c.quoted }

// fault says why a record cannot be split.
type fault string

const (
	unclosed   fault = "opens a quote that is not closed in a row that fits the table"
	strayQuote fault = "holds a stray quote; quote the whole cell and double each quote inside it, or give {csv_escape backslash} or none"
	tooWide    fault = "is past the limit on columns"
)

// splitter cuts records into cells.
type splitter struct {
	dialect
	// cells are those of the last record, up to any fault.
	cells   []cell
	scratch []byte
}

func (s *splitter) pads(c byte) bool { return (c == ' ' || c == '\t') && c != s.separator }

const ones, highs = 0x0101010101010101, 0x8080808080808080

// below marks the high bit of the first byte of w that is less than n, and perhaps of later ones.
func below(w, n uint64) uint64 { return (w - n*ones) &^ w & highs }

// splitTidy takes cells that have no padding and no escape, a word at a time. It
// returns where it stops, at the start of a cell and before the last one.
func (s *splitter) splitTidy(text []byte, start int) int {
	separator, separators, cells := s.separator, uint64(s.separator)*ones, s.cells
next:
	for start+1 < len(text) && len(cells) < maxColumns-1 {
		if text[start] == '"' {
			for i := start + 1; i+9 <= len(text); i += 8 {
				if found := below(binary.LittleEndian.Uint64(text[i:])^'"'*ones, 1); found != 0 {
					i += bits.TrailingZeros64(found) >> 3
					if text[i+1] != separator {
						break
					}
					cells, start = append(cells, cell{start: int32(start + 1), end: int32(i), quoted: true}), i+2
					continue next
				}
			}
			break
		}
		for i := start; i+8 <= len(text); i += 8 {
			w := binary.LittleEndian.Uint64(text[i:])
			if found := below(w^separators, 1) | below(w, '"'+1); found != 0 {
				i += bits.TrailingZeros64(found) >> 3
				if text[i] != separator {
					break
				}
				cells, start = append(cells, cell{start: int32(start), end: int32(i)}), i+1
				continue next
			}
		}
		break
	}
	s.cells = cells
	return start
}

// split reads the record that text starts with, and returns its length.
func (s *splitter) split(text []byte) (int, fault) {
	if !s.hasQuotes() {
		return s.splitEscaped(text)
	}
	return s.splitQuoted(text, s.toleratesQuotes())
}

// splitQuoted is split for cells in double quotes. If tolerant, a cell with a
// stray quote is the characters up to the next separator.
func (s *splitter) splitQuoted(text []byte, tolerant bool) (int, fault) {
	separator := s.separator
	s.cells = s.cells[:0]
	for i := 0; len(s.cells) < maxColumns; i++ {
		i = s.splitTidy(text, i)
		i = s.skipPadding(text, i)
		start := i
		for ; i < len(text); i++ {
			if c := text[i]; c == separator || (c <= '"' && (c == '"' || c == '\n' || c == '\r')) {
				break
			}
		}
		c := cell{start: int32(start), end: int32(i)}
		if i < len(text) && text[i] == '"' {
			var problem fault
			c, i, problem = s.quotedCell(text, start, i)
			if problem != "" && !tolerant {
				return i, problem
			}
			if problem != "" {
				for i = start; !s.endsCell(text, i); {
					i++
				}
				c = cell{start: int32(start), end: int32(i)}
			}
		}
		s.add(text, c)
		if i == len(text) || text[i] != separator {
			return i, ""
		}
	}
	return 0, tooWide
}

// quotedCell reads the cell at start, whose first quote is at i, and returns where it ends.
func (s *splitter) quotedCell(text []byte, start, i int) (cell, int, fault) {
	c := cell{start: int32(i + 1), quoted: true}
	// ="0123" is how one keeps a spreadsheet from dropping zeros.
	if i > start && (i > start+1 || text[start] != '=') {
		return c, i, strayQuote
	}
	for i++; ; i++ {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return c, len(text), unclosed
		}
		i += n + 1
		if i == len(text) || text[i] != '"' {
			break
		}
		c.escaped = true
	}
	c.end = int32(i - 1)
	i = s.skipPadding(text, i)
	if !s.endsCell(text, i) {
		return c, i, strayQuote
	}
	return c, i, ""
}

func (s *splitter) skipPadding(text []byte, i int) int {
	for i < len(text) && text[i] <= ' ' && s.pads(text[i]) {
		i++
	}
	return i
}

func (s *splitter) endsCell(text []byte, i int) bool {
	return i == len(text) || text[i] == s.separator || text[i] == '\n' || text[i] == '\r'
}

// add appends a cell, without the padding at its end.
func (s *splitter) add(text []byte, c cell) {
	for !c.quoted && c.end > c.start && text[c.end-1] <= ' ' && s.pads(text[c.end-1]) {
		c.end--
	}
	s.cells = append(s.cells, c)
}

// value returns a cell's characters, which are valid until the next call.
func (s *splitter) value(text []byte, c cell) []byte {
	if c.escaped {
		return s.unescape(text[c.start:c.end])
	}
	return text[c.start:c.end]
}

func (s *splitter) unescape(text []byte) []byte {
	if !s.hasQuotes() {
		return s.undoBackslashes(text)
	}
	out := s.scratch[:0]
	for i := 0; i < len(text); i++ {
		out = append(out, text[i])
		if text[i] == '"' {
			i++
		}
	}
	s.scratch = out
	if len(out) > 2 && out[0] == '=' && out[1] == '"' && bytes.IndexByte(out[2:], '"') == len(out)-3 {
		return out[2 : len(out)-1]
	}
	return out
}

// extent counts the cells up to the last that has characters.
func (s *splitter) extent() int {
	n := len(s.cells)
	for n > 0 && s.cells[n-1].start == s.cells[n-1].end {
		n--
	}
	return n
}

// empty reports whether text holds nothing but separators and white space.
func (s *splitter) empty(text []byte) bool {
	for _, c := range text {
		if c != s.separator && c != ' ' && c != '\t' && c != 0x1a {
			return false
		}
	}
	return true
}
