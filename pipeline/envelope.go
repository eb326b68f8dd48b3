package pipeline

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
)

// envelopePath is a path, read as a part of a message's metadata.
type envelopePath struct {
	kind   envelopeKind
	header string
}

type envelopeKind uint8

const (
	inPayload envelopeKind = iota
	// nowhere is below the key or the timestamp, which have no fields.
	nowhere
	messageKey
	messageTime
	oneHeader
	allHeaders
)

func parseEnvelopePath(path string) envelopePath {
	root, rest, nested := strings.Cut(path, ".")
	switch {
	case !codecs.InMetadata(path):
		return envelopePath{kind: inPayload}
	case root == "__headers" && nested:
		return envelopePath{oneHeader, rest}
	case root == "__headers":
		return envelopePath{kind: allHeaders}
	case nested:
		return envelopePath{kind: nowhere}
	case root == "__key":
		return envelopePath{kind: messageKey}
	}
	return envelopePath{kind: messageTime}
}

// bytes returns the key or the header's last value, and otherwise nil.
func (p envelopePath) bytes(m *codecs.Metadata) []byte {
	switch p.kind {
	case messageKey:
		return m.Key
	case oneHeader:
		for _, header := range slices.Backward(m.Headers) {
			if header.Name == p.header {
				return header.Value
			}
		}
	}
	return nil
}

// envelope shows the metadata of messages as fields of their records. It costs
// nothing unless the rules or the sinks name such a field.
type envelope struct {
	paths   []envelopeColumn
	kept    *envelopeRows
	indexes []int32 // each row's message
	millis  []int64 // and its time

	// schema is that of the joined columns, while the decoder's equals decoded.
	decoded, schema *arrow.Schema
	payload         []int // the decoder's columns that are not hidden
	joined          []arrow.Array
}

func newEnvelope(views *arrow.Schema, keep []string) (e envelope) {
	for i := range views.NumFields() {
		name := views.Field(i).Name
		path := parseEnvelopePath(name)
		if path.kind != inPayload && !slices.ContainsFunc(e.paths, func(c envelopeColumn) bool { return c.name == name }) {
			e.paths = append(e.paths, envelopeColumn{name: name, path: path})
		}
	}
	paths := make([]envelopePath, len(keep))
	for i, name := range keep {
		paths[i] = parseEnvelopePath(name)
		if paths[i].kind != inPayload && e.kept == nil {
			e.kept = &envelopeRows{paths: paths, last: map[string]int{}}
		}
	}
	return e
}

// columns returns what the rules read of a batch. The caller releases it, and it
// is valid until the next call.
func (e *envelope) columns(decoded *codecs.Batch, metadata []codecs.Metadata) arrow.RecordBatch {
	rows := int(decoded.Columns.NumRows())
	if len(e.paths) == 0 || len(metadata) == 0 || rows == 0 {
		decoded.Columns.Retain()
		return decoded.Columns
	}
	if schema := decoded.Columns.Schema(); !schema.Equal(e.decoded) {
		e.plan(schema)
	}
	e.indexes = e.indexes[:0]
	for row := range rows {
		e.indexes = append(e.indexes, int32(decoded.Rows.Place(row).Message))
	}
	indexes := buffers(nil, arrow.Int32Traits.CastToBytes(e.indexes))

	e.joined = e.joined[:0]
	for _, i := range e.payload {
		e.joined = append(e.joined, decoded.Columns.Column(i))
	}
	for i := range e.paths {
		// A dictionary holds a message's value once, however many records it has.
		for _, values := range e.paths[i].fill(metadata) {
			typ := e.schema.Field(len(e.joined)).Type
			e.joined = append(e.joined, array.NewDictionaryData(array.NewDataWithDictionary(typ, rows, indexes, 0, 0, values)))
		}
	}
	defer clear(e.joined)
	return array.NewRecordBatch(e.schema, e.joined, int64(rows))
}

// times returns the timestamp of each row's message, or nil when there are no
// messages. It is valid until the next call for another batch.
func (e *envelope) times(decoded *codecs.Batch, metadata []codecs.Metadata) []int64 {
	if len(metadata) == 0 {
		return nil
	}
	e.millis = e.millis[:0]
	for row := range int(decoded.Columns.NumRows()) {
		if at := metadata[decoded.Rows.Place(row).Message].Time; at.IsZero() {
			e.millis = append(e.millis, host.NoTime)
		} else {
			e.millis = append(e.millis, at.UnixMilli())
		}
	}
	return e.millis
}

func (e *envelope) plan(decoded *arrow.Schema) {
	var fields []arrow.Field
	e.payload = e.payload[:0]
	for i, field := range decoded.Fields() {
		if parseEnvelopePath(field.Name).kind == inPayload {
			fields, e.payload = append(fields, field), append(e.payload, i)
		}
	}
	for i := range e.paths {
		for _, values := range e.paths[i].fill(nil) {
			typ := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: values.DataType()}
			fields = append(fields, arrow.Field{Name: e.paths[i].name, Type: typ, Nullable: true})
		}
	}
	e.decoded, e.schema = decoded, arrow.NewSchema(fields, nil)
}

// envelopeColumn holds the values of one path, a message each.
type envelopeColumn struct {
	name string
	path envelopePath

	valid, binary []byte  // bitmaps
	numbers       []int64 // times, or offsets into data
	data          []byte
	arrays        []*array.Data
}

// fill returns the column's arrays, whose types depend on the path alone. Text and
// bytes are two arrays over the same data, as the host takes a path's value from
// whichever of its columns has one.
func (c *envelopeColumn) fill(metadata []codecs.Metadata) []*array.Data {
	n := len(metadata)
	size := int(bitutil.BytesForBits(int64(n)))
	c.valid, c.binary = append(c.valid[:0], make([]byte, size)...), append(c.binary[:0], make([]byte, size)...)
	c.numbers, c.data, c.arrays = c.numbers[:0], c.data[:0], c.arrays[:0]
	add := func(typ arrow.DataType, valid []byte, rest ...[]byte) {
		nulls := n - bitutil.CountSetBits(valid, 0, n)
		c.arrays = append(c.arrays, array.NewData(typ, n, buffers(valid, rest...), nil, nulls, 0))
	}
	switch c.path.kind {
	case messageTime:
		for i := range metadata {
			bitutil.SetBitTo(c.valid, i, !metadata[i].Time.IsZero())
			c.numbers = append(c.numbers, metadata[i].Time.UnixMilli())
		}
		add(arrow.FixedWidthTypes.Timestamp_ms, c.valid, arrow.Int64Traits.CastToBytes(c.numbers))
	case allHeaders:
		for i := range metadata {
			bitutil.SetBitTo(c.valid, i, len(metadata[i].Headers) > 0)
		}
		add(arrow.StructOf(), c.valid)
	case messageKey, oneHeader:
		c.numbers = append(c.numbers, 0)
		for i := range metadata {
			switch value := c.path.bytes(&metadata[i]); {
			case value == nil:
			case utf8.Valid(value):
				bitutil.SetBit(c.valid, i)
				c.data = append(c.data, value...)
			default:
				bitutil.SetBit(c.binary, i)
				c.data = append(c.data, value...)
			}
			c.numbers = append(c.numbers, int64(len(c.data)))
		}
		offsets := arrow.Int64Traits.CastToBytes(c.numbers)
		add(arrow.BinaryTypes.LargeString, c.valid, offsets, c.data)
		add(arrow.BinaryTypes.LargeBinary, c.binary, offsets, c.data)
	}
	return c.arrays
}

func buffers(valid []byte, rest ...[]byte) []*memory.Buffer {
	list := make([]*memory.Buffer, 1+len(rest))
	if valid != nil {
		list[0] = memory.NewBufferBytes(valid)
	}
	for i, b := range rest {
		list[1+i] = memory.NewBufferBytes(b)
	}
	return list
}

// rows returns what the sinks read of a batch. It is valid until the next call.
func (e *envelope) rows(payload codecs.Rows, metadata []codecs.Metadata) codecs.Rows {
	if e.kept == nil || len(metadata) == 0 {
		return payload
	}
	e.kept.Rows, e.kept.metadata = payload, metadata
	return e.kept
}

// envelopeRows answers for the kept paths that lie in the metadata.
type envelopeRows struct {
	codecs.Rows
	metadata []codecs.Metadata
	paths    []envelopePath // parallel to the kept paths
	last     map[string]int // scratch of appendHeaders
}

func (r *envelopeRows) AppendKept(dst []byte, row, field int) ([]byte, error) {
	path := r.paths[field]
	if path.kind == inPayload {
		return r.Rows.AppendKept(dst, row, field)
	}
	m := &r.metadata[r.Place(row).Message]
	switch {
	case path.kind == messageTime && !m.Time.IsZero():
		at := m.Time.UTC()
		if year := at.Year(); year < 0 || year > 9999 {
			return strconv.AppendInt(dst, at.UnixMilli(), 10), nil
		}
		return append(at.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"'), nil
	case path.kind == allHeaders && len(m.Headers) > 0:
		return r.appendHeaders(dst, m.Headers), nil
	}
	return appendTextOrBytes(dst, path.bytes(m)), nil
}

func (r *envelopeRows) appendHeaders(dst []byte, headers []codecs.Header) []byte {
	defer clear(r.last)
	for i, header := range headers {
		r.last[header.Name] = i
	}
	separator := byte('{')
	for i, header := range headers {
		if r.last[header.Name] == i {
			dst = append(jsontext.AppendString(append(dst, separator), header.Name), ':')
			dst, separator = appendTextOrBytes(dst, header.Value), ','
		}
	}
	return append(dst, '}')
}

// appendTextOrBytes writes bytes that are no text in base64, as every format's are.
func appendTextOrBytes(dst, value []byte) []byte {
	switch {
	case value == nil:
		return append(dst, "null"...)
	case utf8.Valid(value):
		return jsontext.AppendString(dst, value)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
}
