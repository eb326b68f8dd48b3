package json

import (
	"bytes"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
)

// recovery is a search for the end of a broken record. It follows brackets and
// quotes loosely, and trusts the layout over them: the next record starts on a
// line that is indented no further than this one. When in doubt it takes too
// much, since a nested object must never pass for a record.
type recovery struct {
	// next is the byte to look at and end is the record's end so far, both counted
	// from the framer's pos.
	next, end int
	// base is the indent of records, and indent that of the current line.
	base, indent int
	// last is the latest byte that was neither white space nor inside a string.
	last            byte
	quoted, escaped bool
	// open holds the unclosed brackets, of which arrays are '['. Past its bound
	// they are only counted, in deeper.
	open           []byte
	arrays, deeper int
	// firstKey is how the record starts, up to the first colon.
	firstKey []byte

	object    bool // the record starts with '{'
	pretty    bool // that brace is alone on its line
	flat      bool // the record has lines of its own at the base indent
	multiLine bool
	newLine   bool // the current line has had only white space
	oversized bool // the record has been reported, and the rest is being dropped
}

func (f *framer) startRecovery() {
	r := &f.recovery
	*r = recovery{open: r.open[:0], firstKey: r.firstKey[:0], object: f.text[f.pos] == '{', indent: f.indent}
	if r.object {
		f.recordIndent = f.indent
	}
	r.base = min(f.indent, f.recordIndent)
	f.recovering, f.lineByLine = true, false
}

// recover goes on with the search until the record ends or the text runs out.
func (f *framer) recover() {
	r := &f.recovery
	for {
		if r.end > codecs.MaxRecordBytes && !r.oversized {
			r.oversized = true
			f.emit(itemOversized, f.pos+window)
			return
		}
		i := f.pos + r.next
		if i == len(f.text) {
			f.starved = !f.final
			break
		}
		if r.next-r.end > window || f.endsBefore(i) || f.starved {
			break
		}
		f.follow(i)
		if f.starved {
			break
		}
	}
	if !f.starved && !r.oversized {
		f.emit(itemDoubtful, f.pos+r.end)
	}
	if !f.starved || r.oversized {
		f.consume(f.pos + r.end)
		r.next, r.end = r.next-r.end, 0
	}
	if f.starved {
		return
	}
	f.recovering = false
	if f.array.state != outsideArray {
		f.array.state = afterFault
		if r.last == '}' && len(r.open) == 0 {
			f.array.state = afterElement
		}
	}
}

// endsBefore reports whether the byte at i is past the broken record.
func (f *framer) endsBefore(i int) bool {
	r, c := &f.recovery, f.text[i]
	inArray, closed := f.array.state != outsideArray, len(r.open) == 0
	switch {
	case r.last == 0:
		return false
	case isBreak(c):
		return closed && r.indent <= r.base && (r.object || r.last == '}')
	case r.quoted || isBlank(c):
		return false
	case r.newLine && f.startsAnew(i):
		return true
	case c == '{' && inArray && r.last == ',' && len(r.open) == 1 && len(r.firstKey) > 0:
		// An object where a key belongs, and that starts like this one, is the
		// next element: this one has lost its '}'.
		f.starved = f.starved || (len(f.text)-i < len(r.firstKey) && !f.final)
		return r.indent <= r.base+1 && bytes.HasPrefix(f.text[i:], r.firstKey)
	case r.indent > r.base:
		return false
	case c == '{':
		return closed && r.object && r.last == '}'
	case c == ']' && inArray && r.arrays == 0:
		after, _ := f.peek(i + 1)
		return (after == endOfLine && (closed || !r.flat)) || (closed && (after == '[' || after == '{'))
	case c == ',' && inArray && closed:
		// What follows an object that closed too early is one of its keys.
		after, _ := f.peek(i + 1)
		return after != '"' || r.last != '}'
	}
	return false
}

// startsAnew reports whether the line whose first token is at i is no part of
// the broken record.
func (f *framer) startsAnew(i int) bool {
	r, c := &f.recovery, f.text[i]
	wantsValue := r.last == ':' || r.last == '[' || r.last == ','
	switch {
	case f.hasMark(i):
		return true
	case r.indent > r.base:
		return c == '{' && !wantsValue && !r.multiLine && !r.pretty && (r.object || len(r.open) == 0)
	case c == '{' || c == '[':
		if !wantsValue || len(r.open) == 0 || (r.last == ',' && r.open[len(r.open)-1] == '{') {
			return true
		}
		if !r.flat && f.array.state == outsideArray && f.isNested(i) && !f.starved {
			r.flat = true
		}
		return !r.flat
	case c == ']' && r.indent < r.base:
		return true
	case c == '}':
		return len(r.open) == 0 && !r.multiLine
	case c == '"' || c == ',' || c == ']':
		return len(r.open) == 0
	}
	return !r.pretty && !r.flat
}

// isNested reports whether the line at i starts with a value that has the
// punctuation of an enclosing one after it.
func (f *framer) isNested(i int) bool {
	end := f.validate(i, i+len(f.upTo(i, "\r\n")))
	if end == failed {
		return false
	}
	for stop := end + window; end < stop; end++ {
		if end == len(f.text) {
			f.starved = f.starved || !f.final
			break
		}
		if c := f.text[end]; !isSpace(c) {
			return c == ',' || c == ']' || c == '}'
		}
	}
	return false
}

// follow takes the byte at i into the broken record, unless it starves.
func (f *framer) follow(i int) {
	r, c := &f.recovery, f.text[i]
	switch {
	case isBreak(c):
		r.pretty = r.pretty || (r.last == '{' && len(r.open) == 1 && !r.multiLine)
		r.newLine, r.indent, r.quoted, r.escaped = true, 0, false, false
	case r.escaped:
		r.escaped = false
	case r.quoted && c == '"':
		// A quote counts only beside punctuation, so a stray one does not turn
		// the rest of the line inside out.
		after, _ := f.peek(i + 1)
		if f.starved {
			return
		}
		r.quoted = after != endOfLine && !isPunctuation(after)
		if r.quoted && f.unquote(i) {
			return
		}
	case r.quoted:
		r.escaped = c == '\\'
	case isBlank(c):
		if r.newLine {
			r.indent++
		}
	default:
		if c == ':' && r.object && len(r.firstKey) == 0 && r.next < maxKeyBytes && !r.oversized {
			r.firstKey = append(r.firstKey, f.text[f.pos:i+1]...)
		}
		r.token(c)
	}
	r.next++
	if !r.newLine {
		r.end = r.next
	}
}

func isPunctuation(c byte) bool { return strings.IndexByte(",:{}[]", c) >= 0 }

// opensString reports whether a string may follow c.
func opensString(c byte) bool { return strings.IndexByte(",:{[", c) >= 0 }

// unquote goes back to the punctuation before the quote at i, if that looks like
// the start of a new string. The current string has then lost its end.
func (f *framer) unquote(i int) bool {
	r := &f.recovery
	if r.oversized {
		return false
	}
	before := bytes.TrimRight(f.text[f.pos:i], " ")
	if !opensString(before[len(before)-1]) {
		return false
	}
	r.next = len(bytes.TrimRight(before, ",:{}[] "))
	r.end, r.quoted = r.next, false
	return true
}

// token follows a byte that is neither white space nor inside a string.
func (r *recovery) token(c byte) {
	if r.newLine && r.indent <= r.base {
		r.flat = r.flat || (c == '"' && r.object)
		if c == '}' && r.pretty && !r.flat {
			r.open, r.arrays, r.deeper = r.open[:0], 0, 0
		}
	}
	switch c {
	case '"':
		r.quoted = r.newLine || r.last == 0 || opensString(r.last)
	case '{', '[':
		r.push(c)
	case ':':
		// A key outside any object shows that a '{' is missing.
		if r.last == '"' && r.deeper == 0 && (len(r.open) == 0 || r.open[len(r.open)-1] == '[') {
			r.push('{')
		}
	case '}', ']':
		r.pop(c - ('}' - '{'))
	}
	r.multiLine = r.multiLine || r.newLine
	r.last, r.newLine = max(c, 1), false
}

func (r *recovery) push(opener byte) {
	if len(r.open) == codecs.MaxDepth {
		r.deeper++
		return
	}
	r.open = append(r.open, opener)
	if opener == '[' {
		r.arrays++
	}
}

// pop closes the innermost such bracket, if there is one, and all within it.
func (r *recovery) pop(opener byte) {
	if r.deeper > 0 {
		r.deeper--
		return
	}
	if (opener == '[' && r.arrays == 0) || (opener == '{' && r.arrays == len(r.open)) {
		return
	}
	for top := byte(0); top != opener; {
		top, r.open = r.open[len(r.open)-1], r.open[:len(r.open)-1]
		if top == '[' {
			r.arrays--
		}
	}
}
