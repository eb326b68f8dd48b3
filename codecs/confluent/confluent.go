// Package confluent is the framing with which Confluent's serializers name the
// schema of a payload: a zero byte and its id in a registry, or a one and its
// GUID. The framing comes before the payload, or in a header of the message.
package confluent

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
)

// The lengths of the framing with an id and with a GUID.
const (
	HeaderBytes     = 5
	GUIDHeaderBytes = 17
)

// schemaHeader is the header in which a message may have its framing.
const schemaHeader = "__value_schema_id"

// Framing says whether messages are framed. That is never guessed, since a bare
// payload may start with a zero byte too. The zero value is no framing.
type Framing struct {
	// Framed says that every message has the header. With no Registry, the id
	// is ignored and the format's own schema reads them all.
	Framed bool
	// Registry, if set, gives the schema of each id, and implies Framed.
	Registry Registry
}

// Enabled reports whether messages have the header.
func (f Framing) Enabled() bool { return f.Framed || f.Registry != nil }

// Registry finds schemas. It is safe for concurrent use.
type Registry interface {
	// Schema returns the schema of an id, with all that it refers to. An error
	// that wraps [ErrNoSchema] makes the message a bad record. Any other leaves
	// the message undecided, and so must fail its chunk.
	Schema(ctx context.Context, id ID) (*Schema, error)
}

// ErrNoSchema is a registry's definite answer that it has no such id.
var ErrNoSchema = errors.New("the registry has no such schema")

// ID names a schema, by a number or by a GUID.
type ID struct {
	// Number is unique only within one context of a registry, which Topic leads
	// to. Topic is empty if the message came from none.
	Number uint32
	ByGUID bool
	GUID   [scalar.UUIDBytes]byte
	Topic  string
}

// String returns the number or the GUID, as a registry spells it.
func (id ID) String() string {
	if id.ByGUID {
		return string(scalar.AppendUUID(nil, id.GUID[:]))
	}
	return fmt.Sprint(id.Number)
}

// Schema is a registered schema.
type Schema struct {
	// Type is AVRO, PROTOBUF or JSON.
	Type string
	// Text is the schema's source.
	Text       string
	References []Reference
	Encryption Encryption
}

// Reference is a schema that another imports, under the name that it uses.
type Reference struct {
	Name   string
	Schema *Schema
}

// Frame is the framing of one message.
type Frame struct {
	ID ID
	// Rest follows the id: Protobuf's message indexes, if any, and unless InHeader
	// is set, the payload.
	Rest []byte
	// InHeader says that the framing is in a header, so the message is all payload.
	InHeader bool
}

// Read sets f to the framing of a record in the chunk's message at index.
func (f *Frame) Read(chunk *codecs.Chunk, index int, record []byte) error {
	framing, topic := record, chunk.Topic
	f.InHeader = false
	if index < len(chunk.Metadata) {
		metadata := &chunk.Metadata[index]
		if metadata.Log != nil {
			topic = metadata.Log.Topic
		}
		if header := lastHeader(metadata.Headers); header != nil {
			framing, f.InHeader = header, true
		}
	}
	switch {
	case len(framing) >= HeaderBytes && framing[0] == 0:
		f.ID, f.Rest = ID{Number: binary.BigEndian.Uint32(framing[1:]), Topic: topic}, framing[HeaderBytes:]
	case len(framing) >= GUIDHeaderBytes && framing[0] == 1:
		f.ID, f.Rest = ID{ByGUID: true, GUID: [scalar.UUIDBytes]byte(framing[1:])}, framing[GUIDHeaderBytes:]
	default:
		return f.explain(framing)
	}
	return nil
}

// PayloadAt returns where the payload starts in the record that f was read from.
func (f *Frame) PayloadAt(record []byte) int {
	if f.InHeader {
		return 0
	}
	return len(record) - len(f.Rest)
}

func lastHeader(headers []codecs.Header) (value []byte) {
	for i := range headers {
		if headers[i].Name == schemaHeader {
			value = headers[i].Value
		}
	}
	return value
}

func (f *Frame) explain(framing []byte) error {
	place, size := "the message", HeaderBytes
	if f.InHeader {
		place = "the header " + schemaHeader
	}
	if len(framing) > 0 && framing[0] > 1 {
		return fmt.Errorf("expected Confluent framing, which starts with a byte of 0 or 1, but found 0x%02x at the start of %s", framing[0], place)
	}
	if len(framing) > 0 && framing[0] == 1 {
		size = GUIDHeaderBytes
	}
	return fmt.Errorf("expected Confluent framing, but %s has only %d of its %d bytes", place, len(framing), size)
}
