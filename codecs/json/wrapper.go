package json

import (
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
)

const codeNoRecords = "RECORDS_NOT_FOUND"

// unwrap starts to frame the records of the valid object from pos to end.
func (f *framer) unwrap(end int) {
	p := cursorAt(f.text)
	first, last := failed, failed
	f.scanner.find(p, f.pos, end, f.path, func(start, end int, _ string) { first, last = start, end })
	switch {
	case first == failed || p.at(first) != '[' && p.at(first) != '{':
		f.emit(itemNoRecords, end)
		f.consume(end)
	case p.at(first) == '[':
		f.consume(first + 1)
		f.wrapper = wrapper{objects: 1, inArray: true, first: true, validAfter: end - last}
	default:
		f.consume(first)
		f.emit(itemObject, last)
		f.consume(end)
	}
}

// wrapper is the framing of an object whose array of records has begun.
type wrapper struct {
	// objects counts those that are open around pos. It is 0 outside a wrapper.
	objects int
	// inArray says that pos is among the records, and first that none has come yet.
	inArray, first bool
	// validAfter is how many bytes follow the array, if the wrapper was validated first. It is 0 in one
	// that is too long for that, whose records are passed on as they come.
	validAfter int
}

// unwrapLarge starts to frame the records of the object at pos, which is valid up to
// limit, and reports whether their array starts before that.
func (f *framer) unwrapLarge(limit int) bool {
	saved := f.text[:limit+1][limit]
	defer func() { f.text[:limit+1][limit] = saved }()
	p, i, path, objects := terminate(f.text[:limit]), f.pos, f.path, 0
	for ; path != "" && p.at(i) == '{'; objects++ {
		value, after := 0, ""
		for m := range f.scanner.membersOf(p, i) {
			if m.value == 0 {
				break
			}
			if rest, ok := strings.CutPrefix(path+".", string(f.scanner.nameOf(p, m))+"."); ok {
				value, after = m.value, strings.TrimSuffix(rest, ".")
			}
		}
		if value == 0 {
			return false
		}
		i, path = value, after
	}
	if path != "" || p.at(i) != '[' {
		return false
	}
	f.consume(i + 1)
	f.wrapper = wrapper{objects: objects, inArray: true, first: true}
	return true
}

// inWrapper frames the next record of a wrapper, or passes one of the
// members and brackets after the last.
func (f *framer) inWrapper() {
	w, limit := &f.wrapper, min(len(f.text), f.pos+codecs.MaxRecordBytes)
	saved := f.text[:limit+1][limit]
	start, end, closes := w.scan(f.scanner, terminate(f.text[:limit]), f.pos)
	f.text[:limit+1][limit] = saved
	// A number that reaches the end of the text may go on.
	if cutOff := end == failed && f.scanner.faultAt == limit || end == limit && !closes; cutOff && !f.final && limit-f.pos < codecs.MaxRecordBytes {
		f.starved = true
		return
	}
	switch {
	case end == failed:
		f.emit(itemBrokenWrapper, f.pos)
		*w = wrapper{}
		return
	case closes && w.validAfter > 0:
		end, *w = end+w.validAfter, wrapper{}
	case closes && w.inArray:
		w.inArray = false
	case closes:
		w.objects--
	case w.inArray:
		f.consume(start)
		f.emitElement(end)
	}
	w.first = false
	f.consume(end)
}

// scan returns the bounds of the next value from i on, or of the closing bracket.
func (w *wrapper) scan(s *scanner, p cursor, i int) (start, end int, closes bool) {
	i = s.space(p, i)
	switch c := p.at(i); {
	case c == ']' && w.inArray, c == '}' && !w.inArray:
		return i, i + 1, true
	case w.first:
	case c == ',':
		i = s.space(p, i+1)
	default:
		return i, s.fail(i, wantArrayEnd), false
	}
	if w.inArray {
		return i, s.skip(p, i, 0), false
	}
	m := s.memberAt(p, i)
	return m.value, m.end, false
}

// emitElement passes on the valid element of a wrapper that starts at pos.
func (f *framer) emitElement(end int) {
	if f.text[f.pos] == '{' {
		f.emit(itemObject, end)
	} else {
		f.emit(itemDoubtful, end)
	}
}

// noRecords says what is wrong with a wrapper that has no records at the path.
func noRecords(path string, spelling *codecs.Spelling) string {
	return "the record has no array or object at " + strconv.Quote(path) + spelling.Text(", which {records} names")
}
