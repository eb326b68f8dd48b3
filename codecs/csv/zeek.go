package csv

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/lines"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

const zeekSeparator, zeekFields = "#separator ", "#fields"

// zeekLog is what the lines at the top of a Zeek log declare.
type zeekLog struct {
	setSeparator []byte
	empty, unset string
	// types has an entry for each column.
	types []zeekType
}

// zeekType is a type such as count, or set[count] when it is a list.
type zeekType struct {
	name string
	list bool
}

func (t zeekType) isNumber() bool {
	return t.name == "count" || t.name == "int" || t.name == "double" || t.name == "interval" || t.name == "port" || t.name == "time"
}

// IsZeek reports whether the first bytes of a file are those of a Zeek log.
func IsZeek(head []byte) bool {
	return bytes.HasPrefix(head, []byte(zeekSeparator)) || bytes.HasPrefix(head, []byte(zeekFields+"\t"))
}

// detectZeek reads the lines up to the first record. The table has no names when the head has no #fields yet.
func (f *Format) detectZeek(head lines.Scanner) (*table, error) {
	z := &zeekLog{setSeparator: []byte{','}, empty: "(empty)", unset: "-"}
	t := &table{dialect: dialect{'\t', hexEscapes}, zeek: z, totals: keepTotals, spelling: f.spelling}
	var types []string
	for line := new(lines.Line); head.Next(line) && line.Whole(); {
		if !bytes.HasPrefix(line.Text, []byte{'#'}) {
			if t.line == 0 {
				return nil, fmt.Errorf("line %d: the Zeek log has no %s line above its records", line.Number, zeekFields)
			}
			t.following, t.fitting = 1, 1
			break
		}
		if value, ok := bytes.CutPrefix(line.Text, []byte(zeekSeparator)); ok {
			value = (&splitter{dialect: t.dialect}).undoBackslashes(value)
			if len(value) != 1 || !canSeparate(value[0]) {
				return nil, fmt.Errorf("line %d: the separator %s is not one ASCII character", line.Number, human.Quote(value))
			}
			t.separator = value[0]
			continue
		}
		separator := string(rune(t.separator))
		switch key, value, _ := strings.Cut(string(line.Text), separator); {
		case key == "#set_separator" && value != "":
			z.setSeparator = []byte(value)
		case key == "#empty_field":
			z.empty = value
		case key == "#unset_field":
			z.unset = value
		case key == zeekFields && t.line == 0:
			t.names = strings.SplitN(value, separator, maxColumns)
			t.width = len(t.names)
			t.row = row{line: line.Number, text: string(line.Text), cells: t.names, extent: t.width}
		case key == "#types" && types == nil:
			types = strings.Split(value, separator)
		}
	}
	z.types = make([]zeekType, t.width)
	for i, name := range types[:min(len(types), t.width)] {
		_, element, list := strings.Cut(name, "[")
		if list {
			name = strings.TrimSuffix(element, "]")
		}
		z.types[i] = zeekType{name, list}
	}
	return t, nil
}

// isZeekRecord is IsRecord for a Zeek log, in which a value that starts with # is escaped.
func (s *sorter) isZeekRecord(line *lines.Line) (bool, error) {
	if bytes.HasPrefix(line.Text, []byte(zeekFields)) && string(line.Text) != s.table.text {
		return false, fmt.Errorf("line %d starts a log with other fields; give each log as a file of its own", line.Number)
	}
	return !lines.Blank(line.Text) && line.Text[0] != '#', nil
}

// eachElement gives use the elements of a set or vector, with nil for one that is unset.
func (s *splitter) eachElement(z *zeekLog, list []byte, use func(value []byte)) {
	for more := len(list) > 0; more; {
		var element []byte
		element, list, more = bytes.Cut(list, z.setSeparator)
		switch string(element) {
		case z.unset:
			use(nil)
		case z.empty, "":
			use([]byte{})
		default:
			use(s.undoBackslashes(element))
		}
	}
}

// setZeek sets a cell whose declared type says more than its characters do, and reports whether it has.
func (d *decoder) setZeek(to *boundTarget, row int, written []byte) bool {
	z, col := d.in.table.zeek, to.typed
	switch typ := z.types[to.index]; {
	case typ.list && to.wants&(wantList|wantPresence) != 0:
		col.SetList(row)
		d.eachElement(z, written, func(value []byte) {
			at := col.AddElement(row)
			if col.Elements != nil && col.Elements.Root.Column != nil && value != nil {
				setZeekValue(col.Elements.Root.Column, at, typ, value)
			}
		})
	case typ.list:
		col.SetText(row, written)
	case typ.name == "bool" && to.wants&wantBool != 0:
		setZeekValue(col, row, typ, written)
	case typ.name == "time" && to.wants&(wantTime|wantNumber) == wantTime && isJSONNumber(written):
		// The log declares seconds, and a bare number would be read as milliseconds.
		seconds, _ := strconv.ParseFloat(borrow(written), 64)
		d.plain = time.UnixMicro(int64(seconds*1e6+0.5)).UTC().AppendFormat(d.plain[:0], time.RFC3339Nano)
		col.SetText(row, d.plain)
	default:
		return false
	}
	return true
}

func setZeekValue(col *column.Column, row int, typ zeekType, value []byte) {
	switch {
	case typ.isNumber() && isJSONNumber(value):
		col.SetNumber(row, value)
	case typ.name == "bool" && (string(value) == "T" || string(value) == "F"):
		col.SetBool(row, value[0] == 'T')
	default:
		col.SetText(row, value)
	}
}

// appendZeek prints a cell that is not null as its declared type.
func (r *rows) appendZeek(dst []byte, z *zeekLog, index int) []byte {
	typ, c := z.types[index], r.cells[index]
	if !typ.list {
		return appendZeekValue(dst, typ, r.value(r.current.text, c))
	}
	dst = append(dst, '[')
	start := len(dst)
	r.eachElement(z, r.current.text[c.start:c.end], func(value []byte) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = appendZeekValue(dst, typ, value)
	})
	return append(dst, ']')
}

func appendZeekValue(dst []byte, typ zeekType, value []byte) []byte {
	switch {
	case value == nil:
		return append(dst, "null"...)
	case typ.isNumber() && isJSONNumber(value):
		return append(dst, value...)
	case typ.name == "bool" && (string(value) == "T" || string(value) == "F"):
		return strconv.AppendBool(dst, value[0] == 'T')
	}
	return jsontext.AppendString(dst, value)
}
