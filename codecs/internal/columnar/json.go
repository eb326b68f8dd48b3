package columnar

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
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
	found := find(a, i, path)
	if found.rest != "" {
		return json.AppendPath(dst, []byte(found.a.(text).Value(found.i)), found.rest), nil
	}
	out, err := appendField(dst, found.metadata, found.a, found.i, len(dst)+codecs.MaxRecordBytes)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// Resolve follows encodings to the array and index that hold a value. The array
// is nil when the value is null.
func Resolve(a arrow.Array, i int) (arrow.Array, int) {
	for {
		switch v := a.(type) {
		case nil, *array.Null:
			return nil, 0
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

// place is a value with the metadata of its field. If that is text that holds JSON, rest
// is a path in it. With no value, a is nil.
type place struct {
	a        arrow.Array
	i        int
	metadata arrow.Metadata
	rest     string
}

// find returns the first value that is not null at a path. Of a map's equal keys the last counts.
func find(a arrow.Array, i int, path string) place {
	a, i = Resolve(a, i)
	switch v := a.(type) {
	case *array.Struct:
		t := v.DataType().(*arrow.StructType)
		for f := range v.NumField() {
			if found := findIn(t.Field(f), v.Field(f), i, path); found.a != nil {
				return found
			}
		}
	case *array.Map:
		item := v.DataType().(*arrow.MapType).ItemField()
		start, end := v.ValueOffsets(i)
		for e := int(end) - 1; e >= int(start); e-- {
			keys, k := Resolve(v.Keys(), e)
			if names, ok := keys.(text); ok {
				item.Name = names.Value(k)
				if found := findIn(item, v.Items(), e, path); found.a != nil {
					return found
				}
			}
		}
	}
	return place{}
}

func findIn(f arrow.Field, a arrow.Array, i int, path string) place {
	rest, ok := below(path, f.Name)
	if !ok && f.Name != path {
		return place{}
	}
	a, i = Resolve(a, i)
	if _, isText := a.(text); !ok || isText && HoldsJSON(f.Metadata) {
		return place{a, i, f.Metadata, rest}
	}
	return find(a, i, rest)
}

// appendField is appendValue for a field that may be a variant.
func appendField(dst []byte, m arrow.Metadata, a arrow.Array, i, limit int) ([]byte, error) {
	if m.FindKey(variantKey) >= 0 {
		a, i = Resolve(a, i)
		if value, ok := a.(text); ok {
			return json.AppendPath(dst, []byte(value.Value(i)), ""), nil
		}
	}
	return appendValue(dst, a, i, limit)
}

func appendValue(dst []byte, a arrow.Array, i, limit int) (_ []byte, err error) {
	if len(dst) > limit {
		return nil, errTooLong
	}
	a, i = Resolve(a, i)
	switch v := a.(type) {
	case nil:
		return append(dst, "null"...), nil
	case *array.Struct:
		t := v.DataType().(*arrow.StructType)
		dst = append(dst, '{')
		for f := range v.NumField() {
			dst = append(jsontext.AppendString(dst, t.Field(f).Name), ':')
			if dst, err = appendField(dst, t.Field(f).Metadata, v.Field(f), i, limit); err != nil {
				return nil, err
			}
			dst = append(dst, ',')
		}
		return jsontext.Close(dst, '}'), nil
	case *array.Map:
		start, end := v.ValueOffsets(i)
		dst = append(dst, '{')
		for e := start; e < end; e++ {
			if dst, err = appendKey(dst, v.Keys(), int(e), limit); err != nil {
				return nil, err
			}
			if dst, err = appendField(append(dst, ':'), v.DataType().(*arrow.MapType).ItemField().Metadata, v.Items(), int(e), limit); err != nil {
				return nil, err
			}
			dst = append(dst, ',')
		}
		return jsontext.Close(dst, '}'), nil
	case array.ListLike:
		start, end := v.ValueOffsets(i)
		dst = append(dst, '[')
		for e := start; e < end; e++ {
			if dst, err = appendField(dst, v.DataType().(arrow.ListLikeType).ElemField().Metadata, v.ListValues(), int(e), limit); err != nil {
				return nil, err
			}
			dst = append(dst, ',')
		}
		return jsontext.Close(dst, ']'), nil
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
