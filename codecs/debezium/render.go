package debezium

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// renderer prints events as the rows that rules see.
type renderer struct {
	opField string
	// document is set within a MongoDB document.
	document bool
	compact  bytes.Buffer
	name     []byte
	converter
}

// extras says which of the fields beside the image are printed.
type extras struct{ before, source bool }

func (r *renderer) appendRow(dst []byte, e event, with extras) (_ []byte, err error) {
	if e.op == 0 {
		return r.appendValue(dst, e.image, e.shape), nil
	}
	dst = append(jsontext.AppendString(append(dst, '{'), r.opField), ':', '"', e.op, '"')
	image, err := r.open(e.image)
	if err != nil {
		return nil, err
	}
	dst, _ = r.members(dst, image, 0, e.shape, true)
	// A broken document is a fault whether or not anything reads it.
	before, err := r.open(e.before)
	if err != nil {
		return nil, err
	}
	if with.before && isObject(before) {
		dst = r.appendValue(append(dst, `,"`+beforeField+`":`...), before, e.shape.field([]byte(beforeField)))
	}
	r.document = false
	if with.source && !isNull(e.source) {
		dst = r.appendValue(append(dst, `,"`+sourceField+`":`...), e.source, e.shape.field([]byte(sourceField)))
	}
	return append(dst, '}'), nil
}

// open returns the document in an image that is a string, valid until the next
// call, and any other image as it is.
func (r *renderer) open(image []byte) ([]byte, error) {
	r.document = false
	if !isString(image) {
		return image, nil
	}
	r.scratch = jsontext.AppendUnescaped(r.scratch[:0], image[1:len(image)-1])
	r.compact.Reset()
	if err := json.Compact(&r.compact, r.scratch); err != nil {
		return nil, fmt.Errorf("the event's image is text that is not a JSON document: %w", err)
	}
	if !isObject(r.compact.Bytes()) {
		return nil, errors.New("the event's image is text that is not a JSON object")
	}
	r.document = true
	return r.compact.Bytes(), nil
}

func (r *renderer) appendValue(dst, value []byte, s *shape) []byte {
	dst, _ = r.value(dst, value, 0, s)
	return dst
}

// value appends the value that starts at text[i], and returns its end.
func (r *renderer) value(dst, text []byte, i int, s *shape) (_ []byte, end int) {
	start := len(dst)
	switch c := text[i]; {
	case c == '{' && !s.isScalar():
		dst, end = r.members(append(dst, '{'), text, i, s, false)
		dst = append(dst, '}')
		if r.document && text[i+1] == '"' && text[i+2] == '$' {
			dst = append(dst[:start], plainBSON(dst[start:])...)
		}
	case c == '[':
		dst = append(dst, '[')
		count := 0
		for end = jsontext.NextToken(text, i+1); text[end] != ']'; end = jsontext.NextToken(text, end) {
			if count > 0 {
				dst = append(dst, ',')
			}
			count++
			dst, end = r.value(dst, text, end, s.element())
		}
		dst, end = append(dst, ']'), end+1
		// An array whose only element is a placeholder is one itself.
		if string(dst[start:]) == "[null]" && bytes.IndexByte(text[i:end], '"') >= 0 || count == len(unavailable) && spellsUnavailable(dst[start:]) {
			dst = append(dst[:start], "null"...)
		}
	default:
		end = jsontext.ValueEnd(text, i)
		if s == nil || isUnavailable(text[i:end]) {
			dst = append(dst, text[i:end]...)
		} else {
			dst = r.convert(dst, text[i:end], s)
		}
	}
	if value := dst[start:]; isUnavailable(value) || string(value) == `{"`+unavailable+`":null}` {
		dst = append(dst[:start], "null"...)
	}
	return dst, end
}

// members appends the members of the object that starts at text[i], and returns
// its end. Those of an image leave out what the row's own fields hide.
func (r *renderer) members(dst, text []byte, i int, s *shape, image bool) ([]byte, int) {
	key, i := jsontext.MemberAt(text, i+1)
	for ; key != nil; key, i = jsontext.MemberAt(text, i) {
		name := key
		if (image || s != nil) && bytes.IndexByte(key, '\\') >= 0 {
			r.name = jsontext.AppendUnescaped(r.name[:0], key)
			name = r.name
		}
		if image && (string(name) == r.opField || string(name) == beforeField || string(name) == sourceField) {
			i = jsontext.ValueEnd(text, i)
			continue
		}
		if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		dst, i = r.value(append(append(append(dst, '"'), key...), '"', ':'), text, i, s.field(name))
	}
	return dst, i
}

// plainBSON returns the number, id or date in an object of MongoDB's extended
// JSON, and any other object as it is.
func plainBSON(object []byte) []byte {
	key, i := jsontext.MemberAt(object, 1)
	if key == nil || isObject(object[i:]) || object[i] == '[' || jsontext.ValueEnd(object, i) != len(object)-1 {
		return object
	}
	value := object[i : len(object)-1]
	switch string(key) {
	case "$oid", "$date":
		return value
	case "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal":
		if digits := bytes.Trim(value, `"`); len(bytes.Trim(digits, "0123456789+-.eE")) == 0 && json.Valid(digits) {
			return digits
		}
	}
	return object
}
