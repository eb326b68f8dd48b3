package json

import (
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
)

const codeNoRecords = "RECORDS_NOT_FOUND"

// wrapper is what is left of a valid object whose records are being framed. Both
// sizes count from the framer's pos.
type wrapper struct {
	// records reaches to the end of the last record, and all to the wrapper's.
	records, all int
}

// unwrap starts to frame the records of the valid object from pos to end.
func (f *framer) unwrap(end int) {
	p := cursorAt(f.text)
	first, last := failed, failed
	f.scanner.find(p, f.pos, end, f.path, func(start, end int, _ string) { first, last = start, end })
	switch {
	case first == failed || p.at(first) != '[' && p.at(first) != '{':
		f.emit(itemNoRecords, end)
		f.consume(end)
		return
	case p.at(first) == '[':
		first, last = first+1, last-1
	}
	f.consume(first)
	f.wrapper = wrapper{last - first, end - first}
}

// inWrapper frames the next record of a wrapper, or else passes its end.
func (f *framer) inWrapper() {
	p, w := cursorAt(f.text), &f.wrapper
	last, end := f.pos+w.records, f.pos+w.all
	start := f.pos
	for start < last && (isSpace(p.at(start)) || p.at(start) == ',') {
		start++
	}
	if start == last {
		f.consume(end)
		*w = wrapper{}
		return
	}
	f.consume(start)
	next := f.scanner.skip(p, start, 0)
	f.emitElement(next)
	f.consume(next)
	*w = wrapper{last - next, end - next}
}

// largeWrapper is the framing of a wrapper that is too long to be validated first. Its
// records are passed on as they come.
type largeWrapper struct {
	// objects counts those that are open around pos. It is 0 outside such a wrapper.
	objects int
	// inArray says that pos is among the records, and first that none has come yet.
	inArray, first bool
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
	f.large = largeWrapper{objects: objects, inArray: true, first: true}
	return true
}

// inLargeWrapper frames the next record of a large wrapper, or passes one of the
// members and brackets after the last.
func (f *framer) inLargeWrapper() {
	w, limit := &f.large, min(len(f.text), f.pos+codecs.MaxRecordBytes)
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
		*w = largeWrapper{}
		return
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
func (w *largeWrapper) scan(s *scanner, p cursor, i int) (start, end int, closes bool) {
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
