package debezium

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/connect"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// A connector writes a placeholder for a column that did not change and that the
// database left out of its log. Each type has it in a form of its own.
const (
	unavailable       = "__debezium_unavailable_value"
	unavailableBase64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
	// unavailableUUID is the version 3 UUID of the placeholder's bytes.
	unavailableUUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
	// An hstore is a map or, by default, JSON in text.
	unavailableHstore        = `{"` + unavailable + `":"` + unavailable + `"}`
	unavailableHstoreEscaped = `{\"` + unavailable + `\":\"` + unavailable + `\"}`
)

func isUnavailableText(text string) bool {
	return text == unavailable || text == unavailableBase64 || text == unavailableUUID || text == unavailableHstore
}

// isUnavailable reports whether a JSON value is a placeholder in text.
func isUnavailable(value []byte) bool {
	if !isString(value) {
		return false
	}
	text := stringOf(value[1 : len(value)-1])
	return isUnavailableText(text) || text == unavailableHstoreEscaped
}

func isUnavailableElement(elements arrow.Array, i int) bool {
	elements, i = columnar.Resolve(elements, i)
	switch a := elements.(type) {
	case *array.String:
		return isUnavailableText(a.Value(i))
	case *array.Binary:
		return string(a.Value(i)) == unavailable
	}
	return false
}

// spellsUnavailable reports whether a printed array, which has an element for
// each byte of the placeholder, holds those bytes as numbers or as times.
func spellsUnavailable(list []byte) bool {
	rest := unavailable
	for element := range jsontext.Elements(list) {
		if !spellsCount(element, int64(rest[0])) {
			return false
		}
		rest = rest[1:]
	}
	return true
}

// spellsCount reports whether a printed value is what some type makes of a small
// count. The count may be of days or of any fraction of a second, and a duration
// prints in milliseconds.
func spellsCount(value []byte, count int64) bool {
	if !isString(value) {
		n, err := strconv.ParseFloat(stringOf(value), 64)
		return err == nil && (n == float64(count) || n == float64(count)/1e3 || n == float64(count)/1e6)
	}
	for _, kind := range [...]scalar.TimeKind{scalar.Day, scalar.WallClock, scalar.TimeOfDay} {
		if t, ok := timeOf(value, connect.TimeType{Kind: kind}); ok {
			return t.Seconds == count*scalar.SecondsPerDay || t.Seconds == 0 && (t.Nanos == count || t.Nanos == count*1e3 || t.Nanos == count*1e6)
		}
	}
	return false
}

// isUnavailableAt reports whether a typed record has a placeholder at a path, in a
// form that its column has too little of to show: a map, or a list of
// numbers or times. It prints the record only if the column's value could be one.
func (d *decoder) isUnavailableAt(r *row, path string, values arrow.Array) bool {
	values, at := columnar.Resolve(values, r.record)
	switch a := values.(type) {
	case *array.List:
		if start, end := a.ValueOffsets(at); int(end-start) != len(unavailable) {
			return false
		}
	case *array.Struct:
		if !bytes.Contains(d.records.Rows.Raw(r.record), []byte(unavailable)) {
			return false
		}
	default:
		return false
	}
	var err error
	if d.record, err = d.records.Rows.AppendJSON(d.record[:0], r.record); err != nil {
		return false
	}
	value := d.record
	for name := range strings.SplitSeq(pathsOf(path)[r.origin], ".") {
		value = member(value, name)
	}
	if value == nil {
		return false
	}
	d.renderer.document = false
	d.renderer.binary = d.renderer.appendValue(d.renderer.binary[:0], value, nil)
	return isNull(d.renderer.binary)
}
