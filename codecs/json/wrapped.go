package json

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/column"
)

const (
	codeWrapped = "WRAPPED_RECORDS"

	// maxWrapperDepth is how many objects deep an array is looked for that makes a
	// record a wrapper.
	maxWrapperDepth = 8
	// maxKnownViews bounds wrapperFinder.paths.
	maxKnownViews = 1024
)

// wrapperFinder recognises the wrappers that nobody has named a path for.
type wrapperFinder struct {
	scanner
	spelling *codecs.Spelling
	text     []byte
	paths    map[*arrow.Schema]*column.Node
}

// pathsOf returns a trie in which the path of each view is kept, or nil if there are none.
func pathsOf(views *arrow.Schema) *column.Node {
	if views == nil || views.NumFields() == 0 {
		return nil
	}
	var names []string
	for _, view := range views.Fields() {
		names = append(names, view.Name)
	}
	return column.NewBuilder(nil, names).Root
}

// hasWrappers implements codecs.Batch.HasWrappers.
func (d *decoder) hasWrappers(deciding *arrow.Schema) bool {
	if deciding.NumFields() == 0 || !slices.ContainsFunc(d.rows.records, func(r record) bool { return r.listsObjects }) {
		return false
	}
	// A row with a value in one of these needs no second look.
	var columns []arrow.Array
	for i, c := range d.builder.Batch.Columns.Columns() {
		id := c.DataType().ID()
		hasValidity := id != arrow.NULL && id != arrow.RUN_END_ENCODED && !arrow.IsUnion(id)
		if hasValidity && deciding.HasField(d.builder.Batch.Columns.ColumnName(i)) {
			columns = append(columns, c)
		}
	}
	w := &d.wrappers
	for row, r := range d.rows.records {
		if !r.listsObjects || slices.ContainsFunc(columns, func(c arrow.Array) bool { return c.IsValid(row) }) {
			continue
		}
		paths := cache.Get(&w.paths, maxKnownViews, deciding, func() *column.Node { return pathsOf(deciding) })
		w.text = padded(w.text, r.raw)
		if w.wrapped(cursorAt(w.text), paths) != "" {
			return true
		}
	}
	return false
}

// wrapped returns the reason not to take the valid object at p as a record, or "".
// An object that has none of the paths, while the objects in one of its arrays have
// some, would be decided on nothing.
func (w *wrapperFinder) wrapped(p cursor, paths *column.Node) string {
	if w.holds(p, 0, paths) {
		return ""
	}
	path, found := w.findRecords(p, 0, maxWrapperDepth, paths)
	if !found {
		return ""
	}
	name := strconv.Quote(string(bytes.Join(path, []byte{'.'})))
	return "the record has none of the fields that are read, but the elements of its array " + name + w.spelling.Text(" have; give {records} ") + name +
		w.spelling.Text(` to take those as the events, or {records} "." to take the record as it is`)
}

// holds reports whether the valid object at i has a key for any of the paths.
func (w *wrapperFinder) holds(p cursor, i int, paths *column.Node) bool {
	for m := range w.membersOf(p, i) {
		child := paths.Child(w.nameOf(p, m))
		if child != nil && (child.Kept != nil || p.at(m.value) == '{' && w.holds(p, m.value, child)) {
			return true
		}
	}
	return false
}

// findRecords returns the keys that lead from the valid object at i to the first
// array with an element that holds one of the paths.
func (w *wrapperFinder) findRecords(p cursor, i, depth int, paths *column.Node) (keys [][]byte, found bool) {
	for m := range w.membersOf(p, i) {
		switch c := p.at(m.value); {
		case c == '[':
			found = w.anyHolds(p, m.value, paths)
		case c == '{' && depth > 0:
			keys, found = w.findRecords(p, m.value, depth-1, paths)
		}
		if found {
			name := w.nameOf(p, m)
			return append([][]byte{bytes.Clone(name[:min(len(name), maxKeyBytes)])}, keys...), true
		}
	}
	return nil, false
}

// anyHolds reports whether an element of the valid array at i holds one of the paths.
func (w *wrapperFinder) anyHolds(p cursor, i int, paths *column.Node) bool {
	for start := range w.elementsOf(p, i) {
		if p.at(start) == '{' && w.holds(p, start, paths) {
			return true
		}
	}
	return false
}
