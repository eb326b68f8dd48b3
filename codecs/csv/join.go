package csv

import "bytes"

// joiner implements lines.Joiner. Lines are joined only into a well-formed row,
// so that a stray quote costs at most one line.
type joiner struct {
	splitter
	// width is the number of cells in a row, or 0 when any will do.
	width int
}

func (j *joiner) Join(text []byte, line int, final bool) int {
	if !j.mayGoOn(text[:line]) {
		return line
	}
	if len(text) > maxJoinedBytes {
		text, final = text[:maxJoinedBytes+1], true
	}
	var size int
	var problem fault
	if j.hasQuotes() {
		size, problem = j.splitQuoted(text, false)
	} else {
		size, problem = j.splitEscaped(text)
	}
	switch {
	case j.width > 0 && j.extent() > j.width:
		return line
	case size == len(text) && !final:
		return -1
	case problem != "" || size > maxJoinedBytes || len(j.cells) < j.width:
		return line
	}
	if _, surely := j.enclosesRows(text[:size], len(j.cells)); surely {
		return line
	}
	return size
}

// mayGoOn reports whether a line may end inside a cell.
func (j *joiner) mayGoOn(line []byte) bool {
	if j.hasQuotes() {
		return bytes.Count(line, []byte{'"'})%2 != 0
	}
	return j.escape == backslashes && (bytes.HasSuffix(line, []byte{'\\'}) || bytes.IndexByte(line, '"') >= 0)
}

// enclosesRows reports whether the lines of a record, which has width cells, may
// instead be rows with stray quotes: the first line and a later one have the
// separators of a whole row. They surely are if every line has, unless the record
// shows a writer that quotes, by a doubled quote, or indents the lines of a text.
func (d dialect) enclosesRows(record []byte, width int) (maybe, surely bool) {
	if !d.toleratesQuotes() || (bytes.IndexByte(record, '\n') < 0 && bytes.IndexByte(record, '\r') < 0) {
		return false, false
	}
	var lines, rows int
	var last []byte
	for last = range bytes.FieldsFuncSeq(record, func(r rune) bool { return r == '\r' || r == '\n' }) {
		lines++
		if bytes.Count(last, []byte{d.separator})+1 == width {
			rows++
		} else if lines == 1 {
			return false, false
		}
	}
	return rows > 1, rows > 1 && rows == lines && last[0] != d.separator && !bytes.Contains(record, []byte(`""`))
}
