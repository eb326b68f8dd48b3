// Package lines cuts text into lines and chunks, for the formats whose records
// are lines. A line ends with LF, CRLF or CR.
package lines

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

const (
	bufferBytes = 256 << 10
	// excerptBytes is how much is kept of a line that is too long.
	excerptBytes = 64 << 10
)

// Line is a line without its end, or several that make one record.
type Line struct {
	Text []byte
	// Number counts from 1. Offset is -1 in text that was converted.
	Number, Offset int64
	// Marked says that a byte order mark came before Text.
	Marked bool
	// Footer is set by a [Sorter] on a record that may only sum up the others.
	Footer bool

	tooLong, cutOff bool
}

// Whole reports whether Text is all of the line.
func (l *Line) Whole() bool { return !l.tooLong && !l.cutOff }

// IsText reports whether a part of the line was valid in the input's encoding. A
// converter leaves U+FFFD in place of what was not.
func (l *Line) IsText(part []byte) bool {
	if l.Offset < 0 {
		return !bytes.Contains(part, []byte(string(utf8.RuneError)))
	}
	return utf8.Valid(part)
}

// Place locates the line in a message, or in a file when message is 0.
func (l *Line) Place(message int) codecs.Place {
	return codecs.Place{Message: message, Line: l.Number, Offset: l.Offset}
}

// Bad describes the line as a record that cannot be read. For a line that is not
// whole, that is the reason.
func (l *Line) Bad(message int, code, reason string) codecs.BadRecord {
	if l.tooLong {
		code, reason = "RECORD_TOO_LARGE", fmt.Sprintf("the line is longer than the limit of %d MiB", codecs.MaxRecordBytes>>20)
	} else if l.cutOff {
		reason = "the input fails before the line ends"
	}
	return codecs.BadRecord{
		Place: l.Place(message), Code: code, Bytes: l.Text, Truncated: l.tooLong,
		Reason: fmt.Sprintf("line %d: %s", l.Number, reason),
	}
}

// Joiner finds the records that span lines.
type Joiner interface {
	// Join returns the length of the record that text starts with, whose first
	// line has the given length. It returns -1 to ask for more, unless final.
	Join(text []byte, line int, final bool) int
}

// Scanner yields the lines of a text or a stream as UTF-8, which it does not
// check. A copy of a Scanner can look ahead until either is filled.
type Scanner struct {
	// Joiner may be nil.
	Joiner Joiner

	buf []byte
	// pos is the start of the next line. No LF lies between it and lf, and no CR
	// between it and cr.
	pos, lf, cr int
	// base is the offset of buf, and passed the number of line ends before pos.
	base, passed        int64
	afterCR, discarding bool
	converted           bool
	err                 error

	stream   io.Reader
	source   *stream.Counter
	declared encoding.Encoding
}

// Over returns a scanner of a whole text. The encoding may be nil.
func Over(text []byte, declared encoding.Encoding) Scanner {
	text, converted := charset.Convert(text, declared)
	return Scanner{buf: text, converted: converted, err: io.EOF}
}

// From returns a scanner of a stream. The encoding may be nil.
func From(source io.Reader, declared encoding.Encoding) Scanner {
	return Scanner{source: &stream.Counter{From: source}, declared: declared}
}

// Err returns what ended the input, such as io.EOF, or nil while more may come.
func (s *Scanner) Err() error { return s.err }

// Pending returns the text that has been read and not yet scanned.
func (s *Scanner) Pending() []byte { return s.buf[s.pos:] }

// Head returns a scanner of at most limit bytes of the pending text, which stays
// pending. It shares the text, and must not be filled.
func (s *Scanner) Head(limit int) Scanner {
	head := *s
	if len(s.Pending()) >= limit {
		head.buf, head.lf, head.cr, head.err = s.buf[:s.pos+limit], 0, 0, nil
	}
	return head
}

// Fill reads more, which ends the life of the lines returned so far. When live,
// it returns as soon as anything has come.
func (s *Scanner) Fill(ctx context.Context, live bool) {
	if s.stream == nil {
		s.stream, s.converted = charset.NewReader(s.source, s.declared)
	}
	pending := s.Pending()
	if size := cap(s.buf); size == 0 || (2*len(pending) > size && size <= codecs.MaxRecordBytes) {
		s.buf = append(make([]byte, 0, min(max(4*size, bufferBytes), codecs.MaxRecordBytes+bufferBytes)), pending...)
	} else if s.pos > 0 {
		s.buf = s.buf[:copy(s.buf, pending)]
	}
	s.base += int64(s.pos)
	s.pos, s.lf, s.cr = 0, s.lf-s.pos, s.cr-s.pos
	limit := min(cap(s.buf), 2*len(pending)+bufferBytes)
	for len(s.buf) < limit && s.err == nil && ctx.Err() == nil {
		var n int
		n, s.err = s.stream.Read(s.buf[len(s.buf):limit])
		s.buf = s.buf[:len(s.buf)+n]
		if live && n > 0 {
			return
		}
	}
}

// find moves *at to the first c from pos on, or to the end of the text.
func (s *Scanner) find(at *int, c byte) int {
	*at = max(*at, s.pos)
	if *at < len(s.buf) && s.buf[*at] != c {
		if i := bytes.IndexByte(s.buf[*at:], c); i >= 0 {
			*at += i
		} else {
			*at = len(s.buf)
		}
	}
	return *at
}

// Next sets line to the next one. It reports false when the scanner must be
// filled first or, if Err is not nil, when there are no more.
func (s *Scanner) Next(line *Line) bool {
	// A line that a fault cuts off is reported. One that the caller cuts off is not broken.
	final := s.err != nil && !errors.Is(s.err, context.Canceled)
	for s.pos < len(s.buf) {
		if s.afterCR {
			s.afterCR = false
			if s.buf[s.pos] == '\n' {
				s.pos++
				continue
			}
		}
		start, end := s.pos, min(s.find(&s.lf, '\n'), s.find(&s.cr, '\r'))
		if s.discarding {
			s.discarding = end == len(s.buf)
			s.pass(end)
			continue
		}
		*line = Line{Number: s.passed + 1, Offset: -1, tooLong: end-start > codecs.MaxRecordBytes}
		line.Marked = bytes.HasPrefix(s.buf[start:end], []byte(charset.Mark))
		if line.Marked {
			start += len(charset.Mark)
		}
		if !s.converted {
			line.Offset = s.base + int64(start)
		}
		switch {
		case line.tooLong:
			line.Text, s.discarding = s.buf[start:start+excerptBytes], true
			return true
		case end == len(s.buf) && !final:
			return false
		case s.Joiner != nil:
			size := s.Joiner.Join(s.buf[start:], end-start, final)
			if size < 0 {
				return false
			}
			if start+size > end {
				s.passed += int64(Breaks(s.buf[end : start+size]))
				end = start + size
			}
		}
		line.Text, line.cutOff = s.buf[start:end:end], end == len(s.buf) && !errors.Is(s.err, io.EOF)
		s.pass(end)
		return true
	}
	return false
}

// pass moves on to end, and past the line end there if there is one.
func (s *Scanner) pass(end int) {
	s.pos = end
	if end < len(s.buf) {
		s.afterCR = s.buf[end] == '\r'
		s.pos++
		s.passed++
	}
}

// Breaks counts the line ends in text.
func Breaks(text []byte) int {
	return bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
}

// Blank reports whether text holds only white space, or the mark that ends a DOS file.
func Blank(text []byte) bool {
	for _, c := range text {
		if c != ' ' && c != '\t' && c != 0x1a {
			return false
		}
	}
	return true
}
