package json

import (
	"bytes"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs"
)

const (
	byteOrderMark = "\ufeff"
	// window bounds every look ahead, and the bytes kept of an oversized record.
	window = 64 << 10
)

// itemKind says what a framer knows about an item.
type itemKind uint8

const (
	// itemLine is a line that nobody has looked into. It is probably one object,
	// and otherwise can be framed without regard to its neighbours.
	itemLine itemKind = iota
	// itemObject is a valid object.
	itemObject
	// itemDoubtful is one record, probably broken.
	itemDoubtful
	// itemOversized is the start of a record past codecs.MaxRecordBytes.
	itemOversized
	// itemNoRecords is a valid object with no records at the framer's path.
	itemNoRecords
	// itemBrokenWrapper is where a large wrapper stops being valid.
	itemBrokenWrapper
	// These are faults in the punctuation of a top-level array.
	itemUnclosed
	itemNoComma
	itemStrayComma
)

// position is a place in the input. Lines count from 1, and columns in bytes from 0.
type position struct {
	offset, line int64
	column       int
}

// item is a range of a framer's text.
type item struct {
	start, end int
	at         position
	kind       itemKind
}

// arrayState is what came last in a top-level array.
type arrayState uint8

const (
	outsideArray arrayState = iota
	afterBracket
	afterElement
	afterComma
	// afterFault forgives missing punctuation up to the next comma, so that a
	// cut-off array is reported once, whatever follows it.
	afterFault
)

// framer finds the records in text.
//
// What it finds depends on the input alone. When the answer depends on bytes
// that have not arrived, it sets starved and changes nothing that it could
// regret.
type framer struct {
	// text has padding, and is consumed up to pos, which is at position at.
	text []byte
	pos  int
	at   position
	// final says that no more text will come.
	final   bool
	starved bool
	// utf16 says that offsets count the UTF-16 from which text was converted.
	utf16 bool

	// path, if set, leads to the records in each object.
	path    string
	wrapper wrapper

	items      []item
	blankLines int

	// midLine says that the line has had more than its indent.
	midLine, afterCR bool
	// recordIndent is the indent of the line on which the last object began.
	indent, recordIndent int

	array struct {
		state  arrayState
		indent int
		line   int64
		// inline says that the first element is on the bracket's line, and trailing
		// that the bracket is not the first thing there.
		inline, trailing bool
		// end is where the last token ended.
		end position
	}

	// suspect counts the bytes from pos that a failed validation has covered.
	// Validating them again for each record could take quadratic time.
	suspect    int
	recovering bool
	recovery   recovery

	// lineByLine says that the last record was alone on its line.
	lineByLine bool
	// No LF lies in text[pos:nextLF], and no CR in text[pos:nextCR].
	nextLF, nextCR int

	scanner *scanner
}

// frame appends to f.items until it holds limit items or the text runs out.
func (f *framer) frame(limit int) {
	f.starved, f.lineByLine = false, false
	f.nextLF, f.nextCR = 0, 0
	for len(f.items) < limit && !f.starved {
		if f.recovering {
			f.recover()
			continue
		}
		if f.wrapper.objects > 0 {
			f.inWrapper()
			continue
		}
		if !f.skipSpace() {
			if f.final && f.array.state != outsideArray {
				f.abandonArray()
			}
			f.starved = true
			return
		}
		switch c := f.text[f.pos]; {
		case f.array.state != outsideArray:
			f.inArray(c)
		case c == '[' && f.opensArray():
			f.openArray()
		case f.starved:
		case !f.lineByLine || f.at.column != 0 || f.suspect > 0 || f.utf16 || !f.takeLines(limit):
			f.record()
		}
	}
}

// takeLines passes on lines of NDJSON unread. No JSON value has a '}' followed
// by a '{', and recovery stops at such a line, so a record must end there.
func (f *framer) takeLines(limit int) (took bool) {
	text := f.text
	for len(f.items) < limit && text[f.pos] == '{' {
		if f.nextLF <= f.pos {
			f.nextLF = indexFrom(text, f.pos, '\n')
		}
		if f.nextCR <= f.pos {
			f.nextCR = indexFrom(text, f.pos, '\r')
		}
		end := min(f.nextLF, f.nextCR)
		next := end + 1
		if f.nextLF == next {
			next++
		}
		if next >= len(text) || text[end-1] != '}' || text[next] != '{' || end-f.pos > window {
			break
		}
		f.items = append(f.items, item{f.pos, end, f.at, itemLine})
		f.at.offset += int64(next - f.pos)
		f.at.line++
		f.pos, f.recordIndent, took = next, 0, true
	}
	return took
}

func indexFrom(text []byte, from int, c byte) int {
	if i := bytes.IndexByte(text[from:], c); i >= 0 {
		return from + i
	}
	return len(text)
}

// skipSpace consumes white space and byte order marks, and reports whether
// anything follows.
func (f *framer) skipSpace() bool {
	for f.pos < len(f.text) {
		c, size := f.text[f.pos], 1
		switch {
		case c == '\n' && f.afterCR:
		case isBreak(c):
			if !f.midLine {
				f.blankLines++
			}
			f.at.line++
			f.at.column, f.indent, f.midLine = 0, 0, false
		case isBlank(c):
			f.at.column++
			if !f.midLine {
				f.indent++
			}
		case f.hasMark(f.pos):
			size = len(byteOrderMark)
		default:
			f.afterCR = false
			return !f.starved
		}
		f.afterCR = c == '\r'
		f.move(f.pos + size)
	}
	return false
}

// endOfLine is what peek finds at a line break or the end of the input.
const endOfLine = '\n'

// peek returns the first byte from i on that is not a space or a tab, and its index.
func (f *framer) peek(i int) (byte, int) {
	for stop := i + window; i < stop; i++ {
		if i == len(f.text) {
			f.starved = f.starved || !f.final
			break
		}
		if c := f.text[i]; isBreak(c) {
			break
		} else if !isBlank(c) {
			return c, i
		}
	}
	return endOfLine, i
}

// upTo returns the text from i to the first of the stops, or a window of it.
func (f *framer) upTo(i int, stops string) []byte {
	line := f.text[i:min(i+window, len(f.text))]
	if end := bytes.IndexAny(line, stops); end >= 0 {
		return line[:end]
	}
	f.starved = f.starved || (len(line) < window && !f.final)
	return line
}

func (f *framer) hasMark(i int) bool {
	rest := f.text[i:min(i+len(byteOrderMark), len(f.text))]
	if string(rest) != byteOrderMark[:len(rest)] {
		return false
	}
	f.starved = f.starved || (len(rest) < len(byteOrderMark) && !f.final)
	return len(rest) == len(byteOrderMark)
}

// move consumes the text up to end, but leaves the line and column to the caller.
func (f *framer) move(end int) {
	size := end - f.pos
	f.suspect = max(0, f.suspect-size)
	if f.utf16 {
		size = 0
		for _, c := range f.text[f.pos:end] {
			if utf8.RuneStart(c) {
				size += 2
			}
			if c >= 0xf0 {
				size += 2
			}
		}
	}
	f.at.offset += int64(size)
	f.pos = end
}

// consume passes over tokens.
func (f *framer) consume(end int) {
	f.at.line, f.at.column = f.at.after(f.text[f.pos:end])
	f.move(end)
	f.midLine, f.array.end = true, f.at
}

// after returns the line and column that follow text, which starts at p.
func (p position) after(text []byte) (line int64, column int) {
	breaks := bytes.Count(text, []byte{'\n'})
	if bytes.IndexByte(text, '\r') >= 0 {
		breaks += bytes.Count(text, []byte{'\r'}) - bytes.Count(text, []byte("\r\n"))
	}
	if breaks == 0 {
		return p.line, p.column + len(text)
	}
	return p.line + int64(breaks), len(text) - 1 - bytes.LastIndexAny(text, "\r\n")
}

func (f *framer) emit(kind itemKind, end int) {
	f.items = append(f.items, item{f.pos, end, f.at, kind})
}

// validate scans the value at start as if the text ended at limit.
func (f *framer) validate(start, limit int) int {
	saved := f.text[:limit+1][limit]
	end := f.scanner.skip(terminate(f.text[:limit]), start, 0)
	f.text[:limit+1][limit] = saved
	return end
}

// record frames a valid object, or starts the recovery from anything else.
func (f *framer) record() {
	if f.text[f.pos] != '{' || f.suspect > 0 {
		f.startRecovery()
		return
	}
	limit := min(len(f.text), f.pos+codecs.MaxRecordBytes)
	end := f.validate(f.pos, limit)
	if end == failed {
		if f.scanner.faultAt == limit && limit-f.pos < codecs.MaxRecordBytes && !f.final {
			f.starved = true
			return
		}
		valid := f.scanner.faultAt - f.pos
		if f.path != "" && valid == codecs.MaxRecordBytes && f.unwrapLarge(limit) {
			f.afterObject()
			return
		}
		f.suspect = valid
		f.startRecovery()
		return
	}
	// An object with debris after it may be only the front of a damaged record.
	c, i := f.peek(end)
	inArray := f.array.state != outsideArray
	whole := c == endOfLine || c == '{' || (inArray && (c == ',' || c == ']')) || (!inArray && c == '[') || f.hasMark(i)
	if f.starved {
		return
	}
	if !whole {
		f.startRecovery()
		return
	}
	line, first := f.at.line, !f.midLine
	if f.path != "" {
		f.unwrap(end)
	} else {
		f.emit(itemObject, end)
		f.consume(end)
		f.lineByLine = first && c == endOfLine && line == f.at.line
	}
	f.afterObject()
}

func (f *framer) afterObject() {
	f.recordIndent = f.indent
	if f.array.state != outsideArray && f.array.state != afterFault {
		f.array.state = afterElement
	}
}
