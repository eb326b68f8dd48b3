package json

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// BareField is the one field of the record that a bare message stands for.
const BareField = "value"

// maxWordsBytes bounds text without quotes. A state or a reading is short, and a log line is not.
const maxWordsBytes = 64

var (
	scalarPattern = regexp.MustCompile(`^(true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?)$`)
	// wordsPattern lacks the punctuation of JSON, CSV, XML, YAML and key=value pairs.
	wordsPattern = regexp.MustCompile(`^[-+]?[\pL\pN](:?[-+\pL\pM\pN_./%°]| )*$`)
)

// bareKind is a kind of message. Views that read one kind read those before it too.
type bareKind uint8

const (
	notBare bareKind = iota
	// bareScalar is a number, a boolean or a string of JSON.
	bareScalar
	// bareWords is text without quotes.
	bareWords
)

// IsBare reports whether a message is one number, boolean or string of JSON, or up to 64 bytes of
// plain words. Spaces may stand before that, and any white space after it.
func IsBare(message []byte) bool {
	_, kind := bareValue(message)
	return kind != notBare
}

func bareValue(message []byte) (value []byte, _ bareKind) {
	message = bytes.TrimPrefix(message, []byte(byteOrderMark))
	// A tab or a line break in front is how many Protobuf messages start.
	value = bytes.TrimLeft(bytes.TrimRight(message, " \t\r\n"), " ")
	switch {
	case len(value) == 0 || len(value) > codecs.MaxRecordBytes || string(value) == "null":
	case value[0] == '"':
		if Valid(value) && jsontext.ValueEnd(value, 0) == len(value) {
			return value, bareScalar
		}
	case scalarPattern.Match(value):
		return value, bareScalar
	case len(value) <= maxWordsBytes && wordsPattern.Match(value):
		return value, bareWords
	}
	return nil, notBare
}

// bareReadsOf returns the last kind that some views can decide on. Any other would be decided on
// nothing. Where there are no views, nothing is decided.
func bareReadsOf(views *arrow.Schema) bareKind {
	if views == nil || views.NumFields() == 0 {
		return bareWords
	}
	if !slices.ContainsFunc(views.Fields(), func(f arrow.Field) bool { return !codecs.InMetadata(f.Name) }) {
		return bareScalar // They need nothing of the payload, but words may still be damage.
	}
	reads := notBare
	for _, i := range views.FieldIndices(BareField) {
		switch views.Field(i).Type.ID() {
		case arrow.STRING, arrow.BINARY:
			return bareWords
		case arrow.FLOAT64, arrow.BOOL:
			reads = bareScalar
		}
	}
	if reads == notBare && views.HasField(BareField) {
		return bareWords
	}
	return reads
}

// bareReader is a decoder's state for bare messages.
type bareReader struct {
	// reads is the last kind that is taken, and held the last that the batch has.
	reads, held bareKind
	// objects has the batch's records.
	objects []byte
}

// decodeBare adds a row or a bad record, if the message is bare.
func (d *decoder) decodeBare(message []byte, at position) bool {
	value, kind := bareValue(message)
	switch b := d.bare; {
	case kind == notBare:
		return false
	case b.reads == notBare:
		d.reject(message, at, "a record must be a JSON object, unless the rules read a bare payload as the field "+BareField)
	case kind > b.reads:
		d.reject(message, at, "the payload is text without quotes, and the rules do not read the field "+BareField+" as text")
	default:
		start := len(b.objects)
		b.objects = append(b.objects, `{"`+BareField+`":`...)
		if kind == bareWords {
			b.objects = jsontext.AppendString(b.objects, value)
		} else {
			b.objects = append(b.objects, value...)
		}
		b.objects, b.held = append(b.objects, '}'), max(b.held, kind)
		d.recordCopy = padded(d.recordCopy, b.objects[start:])
		if !d.decodeObject(d.recordCopy, b.objects[start:], at) {
			return false
		}
		d.rows.records[len(d.rows.records)-1].bare = true
	}
	return true
}
