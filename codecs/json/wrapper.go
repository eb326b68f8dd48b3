package json

import (
	"bytes"
	"strconv"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

const (
	codeWrapped   = "WRAPPED_RECORDS"
	codeNoRecords = "RECORDS_NOT_FOUND"

	// maxWrapperDepth is how many objects deep an array is looked for that makes a
	// record a wrapper.
	maxWrapperDepth = 8
)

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
	kind, next := itemDoubtful, f.scanner.skip(p, start, 0)
	if p.at(start) == '{' {
		kind = itemObject
	}
	f.emit(kind, next)
	f.consume(next)
	*w = wrapper{last - next, end - next}
}

// noRecords says what is wrong with a wrapper that has no records at the path.
func noRecords(path string) string {
	return "the record has no array or object at " + strconv.Quote(path) + ", which --records names"
}

// wrapped returns the reason not to take the valid object at p as a record, or "".
// An object that has none of the wanted fields, while the objects in one of its
// arrays have some, would be decided on nothing.
func (d *decoder) wrapped(p cursor) string {
	if d.holds(p, 0, d.builder.Root) {
		return ""
	}
	path, found := d.findRecords(p, 0, maxWrapperDepth)
	if !found {
		return ""
	}
	name := strconv.Quote(string(bytes.Join(path, []byte{'.'})))
	return "the record has none of the fields that are read, but the elements of its array " + name + " have; give --records " + name +
		` to take those as the events, or --records "." to take the record as it is`
}

// holds reports whether the valid object at i has a key for any view below node.
func (s *scanner) holds(p cursor, i int, node *column.Node) bool {
	for m := range s.membersOf(p, i) {
		child := node.Child(s.nameOf(p, m))
		if child != nil && (child.Column != nil || p.at(m.value) == '{' && s.holds(p, m.value, child)) {
			return true
		}
	}
	return false
}

// findRecords returns the keys that lead from the valid object at i to the first
// array with an element that holds a wanted field.
func (d *decoder) findRecords(p cursor, i, depth int) (path [][]byte, found bool) {
	for m := range d.membersOf(p, i) {
		switch c := p.at(m.value); {
		case c == '[':
			found = d.anyHolds(p, m.value)
		case c == '{' && depth > 0:
			path, found = d.findRecords(p, m.value, depth-1)
		}
		if found {
			name := d.nameOf(p, m)
			return append([][]byte{bytes.Clone(name[:min(len(name), maxKeyBytes)])}, path...), true
		}
	}
	return nil, false
}

// anyHolds reports whether an element of the valid array at i holds a wanted field.
func (d *decoder) anyHolds(p cursor, i int) bool {
	for start := range d.elementsOf(p, i) {
		if p.at(start) == '{' && d.holds(p, start, d.builder.Root) {
			return true
		}
	}
	return false
}
