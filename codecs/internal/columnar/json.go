package columnar

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// errTooLong stops lists of nulls, runs or shared values, which take next to no
// room in a column, from filling memory as text.
var errTooLong = fmt.Errorf("the value is longer than %d MiB as JSON", codecs.MaxRecordBytes>>20)

// AppendJSON appends element i of a as one line of JSON. Integers and decimals
// are exact, timestamps, dates and times are ISO 8601 text, in UTC if they have a
// zone, durations are counts of their unit, bytes are base64, maps are objects and
// floats that are not finite are null. After an error dst is as it was.
func AppendJSON(dst []byte, a arrow.Array, i int) ([]byte, error) {
	out, err := appendValue(dst, a, i, len(dst)+codecs.MaxRecordBytes)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// AppendPath is [AppendJSON] for the value at a dotted path below element i. It
// appends null when there is none.
func AppendPath(dst []byte, a arrow.Array, i int, path string) ([]byte, error) {
	if a, i = find(a, i, path); a == nil {
		return append(dst, "null"...), nil
	}
	return AppendJSON(dst, a, i)
}

// resolve follows encodings to the array and index that hold a value. The array
// is nil when the value is null.
func resolve(a arrow.Array, i int) (arrow.Array, int) {
	for {
		switch v := a.(type) {
		case *array.Null:
			return nil, 0
		case array.ExtensionArray:
			a = v.Storage()
		case *array.RunEndEncoded:
			a, i = v.Values(), v.GetPhysicalIndex(i)
		case *array.SparseUnion:
			a = v.Field(v.ChildID(i))
		case *array.DenseUnion:
			a, i = v.Field(v.ChildID(i)), int(v.ValueOffset(i))
		case *array.Dictionary:
			if v.IsNull(i) {
				return nil, 0
			}
			a, i = v.Dictionary(), v.GetValueIndex(i)
		default:
			if a.IsNull(i) {
				return nil, 0
			}
			return a, i
		}
	}
}

// find returns the first value that is not null at a path, or a nil array.
func find(a arrow.Array, i int, path string) (arrow.Array, int) {
	a, i = resolve(a, i)
	switch v := a.(type) {
	case *array.Struct:
		t := v.DataType().(*arrow.StructType)
		for f := range v.NumField() {
			if found, at := findIn(t.Field(f).Name, v.Field(f), i, path); found != nil {
				return found, at
			}
		}
	case *array.Map:
		start, end := v.ValueOffsets(i)
		for e := int(start); e < int(end); e++ {
			keys, k := resolve(v.Keys(), e)
			if names, ok := keys.(text); ok {
				if found, at := findIn(names.Value(k), v.Items(), e, path); found != nil {
					return found, at
				}
			}
		}
	}
	return nil, 0
}

func findIn(name string, a arrow.Array, i int, path string) (arrow.Array, int) {
	if name == path {
		return resolve(a, i)
	}
	if rest, ok := below(path, name); ok {
		return find(a, i, rest)
	}
	return nil, 0
}

func appendValue(dst []byte, a arrow.Array, i, limit int) (_ []byte, err error) {
	if len(dst) > limit {
		return nil, errTooLong
	}
	a, i = resolve(a, i)
	switch v := a.(type) {
	case nil:
		return append(dst, "null"...), nil
	case *array.Struct:
		t := v.DataType().(*arrow.StructType)
		dst = append(dst, '{')
		for f := range v.NumField() {
			if f > 0 {
				dst = append(dst, ',')
			}
			dst = append(jsontext.AppendString(dst, t.Field(f).Name), ':')
			if dst, err = appendValue(dst, v.Field(f), i, limit); err != nil {
				return nil, err
			}
		}
		return append(dst, '}'), nil
	case *array.Map:
		start, end := v.ValueOffsets(i)
		dst = append(dst, '{')
		for e := start; e < end; e++ {
			if e > start {
				dst = append(dst, ',')
			}
			if dst, err = appendKey(dst, v.Keys(), int(e), limit); err != nil {
				return nil, err
			}
			if dst, err = appendValue(append(dst, ':'), v.Items(), int(e), limit); err != nil {
				return nil, err
			}
		}
		return append(dst, '}'), nil
	case array.ListLike:
		start, end := v.ValueOffsets(i)
		dst = append(dst, '[')
		for e := start; e < end; e++ {
			if e > start {
				dst = append(dst, ',')
			}
			if dst, err = appendValue(dst, v.ListValues(), int(e), limit); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	}
	return appendScalar(dst, a, i)
}

// appendKey quotes the JSON of a key that is not text already.
func appendKey(dst []byte, keys arrow.Array, i, limit int) ([]byte, error) {
	start := len(dst)
	dst, err := appendValue(dst, keys, i, limit)
	if err != nil || dst[start] == '"' {
		return dst, err
	}
	return jsontext.AppendString(dst[:start], string(dst[start:])), nil
}
