package csv

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

// escaping is the way in which a cell holds a separator or a line break.
type escaping uint8

const (
	// looseQuotes is strictQuotes, but see toleratesQuotes.
	looseQuotes escaping = iota
	strictQuotes
	backslashes
	// hexEscapes are Zeek's \x09 and \\.
	hexEscapes
	noEscapes
)

// dialect is what it takes to cut a record into cells.
type dialect struct {
	separator byte
	escape    escaping
}

func (d dialect) hasQuotes() bool { return d.escape <= strictQuotes }

// toleratesQuotes reports whether a stray quote is a character like any other.
// Most programs that separate cells by tabs or bars quote nothing.
func (d dialect) toleratesQuotes() bool {
	return d.escape == looseQuotes && (d.separator == '\t' || d.separator == '|')
}

// splitEscaped is split for the dialects in which quotes are not the escape.
// MySQL may still put a cell in quotes, which it does not do between tabs.
func (s *splitter) splitEscaped(text []byte) (int, fault) {
	s.cells = s.cells[:0]
	for i := 0; len(s.cells) < maxColumns; i++ {
		i = s.skipPadding(text, i)
		c := cell{quoted: s.escape == backslashes && s.separator != '\t' && i < len(text) && text[i] == '"'}
		if c.quoted {
			i++
		}
		c.start = int32(i)
		for ; i < len(text); i++ {
			if text[i] == '\\' && s.escape != noEscapes {
				c.escaped = true
				if s.escape == backslashes && i+1 < len(text) {
					i++
				}
			} else if (c.quoted && text[i] == '"') || (!c.quoted && s.endsCell(text, i)) {
				break
			}
		}
		c.end = int32(i)
		if c.quoted {
			if i == len(text) {
				return i, unclosed
			}
			i = s.skipPadding(text, i+1)
			if !s.endsCell(text, i) {
				return i, strayQuote
			}
		}
		s.add(text, c)
		if i == len(text) || text[i] != s.separator {
			return i, ""
		}
	}
	return 0, tooWide
}

// undoBackslashes leaves a cell as it is written if its escapes give bytes that are no text.
func (s *splitter) undoBackslashes(text []byte) []byte {
	const letters, meanings = "0bfnrtvZ", "\x00\b\f\n\r\t\v\x1a"
	out := s.scratch[:0]
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c != '\\' || i+1 == len(text):
		case s.escape == backslashes:
			i++
			c = text[i]
			if at := strings.IndexByte(letters, c); at >= 0 {
				c = meanings[at]
			}
		case text[i+1] == '\\':
			i++
		case text[i+1] == 'x' && i+4 <= len(text):
			var decoded [1]byte
			if _, err := hex.Decode(decoded[:], text[i+2:i+4]); err == nil {
				c, i = decoded[0], i+3
			}
		}
		out = append(out, c)
	}
	s.scratch = out
	if !utf8.Valid(out) {
		return text
	}
	return out
}

// mayBeEscaped reports whether text has backslashes, and only such as a database's text dump writes.
func mayBeEscaped(text []byte) bool {
	for found := false; ; found = true {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return found
		}
		if at+1 == len(text) || strings.IndexByte(`\0bfnrtv`, text[at+1]) < 0 {
			return false
		}
		text = text[at+2:]
	}
}

// markNull empties a cell that spells null, as databases and Zeek do.
func (t *table) markNull(text []byte, c *cell) {
	switch value := text[c.start:c.end]; {
	case c.quoted:
	case t.zeek == nil:
		if string(value) == `\N` || string(value) == "NULL" {
			*c = cell{}
		}
	case string(value) == t.zeek.unset:
		*c = cell{}
	case string(value) == t.zeek.empty:
		*c = cell{quoted: true}
	}
}
