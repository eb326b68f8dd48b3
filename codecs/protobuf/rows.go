package protobuf

import (
	"fmt"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

var errTooLong = fmt.Errorf("the value is longer than %d MiB as JSON", codecs.MaxRecordBytes>>20)

type record struct {
	raw     []byte
	message *message
	offset  int64
	// source indexes the chunk's messages. header counts the bytes of framing in raw.
	source, header int32
}

// rows implements codecs.Rows and codecs.TypedRows. It parses a record again to
// print it.
type rows struct {
	records []record
	keep    []string
	// parsed is the row that the tree holds, and root its type as a field.
	parsed int
	root   field
	// limit is the length at which printing stops.
	limit  int
	floats jsontext.Floats
	tree
}

func (r *rows) Place(row int) codecs.Place {
	return codecs.Place{Message: int(r.records[row].source), Offset: r.records[row].offset}
}

func (r *rows) Raw(row int) []byte { return r.records[row].raw }

func (r *rows) NonFinite() int { return r.floats.NonFinite }

func (r *rows) Schema(row int) *arrow.Schema { return r.records[row].message.schema() }

func (r *rows) AppendJSON(dst []byte, row int) ([]byte, error) { return r.print(dst, r.load(row)) }

func (r *rows) AppendKept(dst []byte, row, field int) ([]byte, error) {
	found, rest := r.find(r.load(row), r.keep[field])
	if rest != "" {
		text, _ := r.variantJSON(found)
		return json.AppendPath(dst, text, rest), nil
	}
	return r.print(dst, found)
}

func (r *rows) load(row int) value {
	if rec := &r.records[row]; r.parsed != row {
		r.parse(rec.message, rec.raw[rec.header:]) // It was valid when it became a row.
		r.parsed, r.root.message = row, rec.message
	}
	return r.asRecord(&r.root)
}

// asRecord returns the root frame as an object. A Struct is its map, and any
// other type is its fields, whatever it would mean as a field.
func (t *tree) asRecord(root *field) value {
	if root.message.isStruct() {
		return t.get(rootFrame, root.message.fields[0])
	}
	return value{root, rootFrame}
}

func (m *message) isStruct() bool { return m.meaning == container && m.fields[0].isMap }

// find returns the first value that is not null at a path below v, or else a variant
// with the rest of the path.
func (r *rows) find(v value, path string) (found value, rest string) {
	try := func(name []byte, member value) {
		if found.field != nil || len(name) > len(path) || path[:len(name)] != string(name) {
			return
		}
		if len(name) == len(path) {
			found = r.unwrap(member)
		} else if path[len(name)] == '.' {
			found, rest = r.find(r.unwrap(member), path[len(name)+1:])
		}
	}
	switch {
	case v.field == nil:
	case v.isMap:
		r.eachEntry(v, try)
	case v.message != nil && v.message.meaning == encodedVariant && v.field != &r.root:
		return v, path
	case v.message != nil:
		for _, f := range v.message.fields {
			if strings.HasPrefix(path, f.name) {
				try([]byte(f.name), r.get(int(v.bits), f))
			}
		}
	}
	return found, rest
}

func (r *rows) print(dst []byte, v value) ([]byte, error) {
	r.limit = len(dst) + codecs.MaxRecordBytes
	var out []byte
	if v.field == &r.root {
		out = r.appendFields(dst, v)
	} else {
		out = r.appendValue(dst, v)
	}
	if len(out) > r.limit {
		return dst, errTooLong
	}
	return out, nil
}

func (r *rows) appendValue(dst []byte, v value) []byte {
	v = r.unwrap(v)
	switch {
	case v.field == nil:
		return append(dst, "null"...)
	case v.isMap:
		dst = append(dst, '{')
		r.eachEntry(v, func(key []byte, item value) {
			if len(dst) <= r.limit {
				dst = append(r.appendValue(append(jsontext.AppendString(dst, key), ':'), item), ',')
			}
		})
		return jsontext.Close(dst, '}')
	case v.element != nil:
		dst = append(dst, '[')
		list := v.elements()
		for element := r.next(&list); element.field != nil && len(dst) <= r.limit; element = r.next(&list) {
			dst = append(r.appendValue(dst, element), ',')
		}
		return jsontext.Close(dst, ']')
	case v.message != nil:
		return r.appendMessage(dst, v)
	}
	switch v.kind {
	case protoreflect.StringKind, protoreflect.EnumKind:
		return jsontext.AppendString(dst, r.text(v))
	case protoreflect.BytesKind:
		return jsontext.AppendBase64(dst, r.bytes(v.bits))
	case protoreflect.DoubleKind:
		return r.floats.Append(dst, math.Float64frombits(v.bits), 64)
	case protoreflect.FloatKind:
		return r.floats.Append(dst, float64(math.Float32frombits(uint32(v.bits))), 32)
	}
	return append(dst, r.text(v)...)
}

func (r *rows) appendMessage(dst []byte, v value) []byte {
	if v.message.meaning == wrapper {
		return r.appendValue(dst, r.member(v, 0))
	}
	if text, ok := r.variantJSON(v); ok {
		return append(dst, text...)
	}
	if t, ok := r.time(v); ok {
		return t.Append(dst, arrow.Second)
	}
	if seconds, nanos, ok := r.duration(v); ok {
		return appendNanos(dst, seconds, nanos)
	}
	if unscaled, scale, ok := r.decimal(v); ok && scale < 0 {
		return r.decimals.AppendWhole(dst, unscaled, scale)
	} else if ok {
		return r.decimals.AppendText(dst, unscaled, scale)
	}
	return r.appendFields(dst, v)
}

func (r *rows) appendFields(dst []byte, v value) []byte {
	dst = append(dst, '{')
	for _, f := range v.message.fields {
		if len(dst) <= r.limit {
			dst = append(r.appendValue(append(jsontext.AppendString(dst, f.name), ':'), r.get(int(v.bits), f)), ',')
		}
	}
	return jsontext.Close(dst, '}')
}
