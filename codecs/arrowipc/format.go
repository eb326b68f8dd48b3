// Package arrowipc reads Arrow IPC streams and files (Feather version 2).
//
// The reader parses only metadata, and cuts each stored batch into ranges of
// rows. A decoder then fetches its range of just the buffers that the request
// reaches, so memory follows the size of a chunk and not that of a stored batch.
// Columns come back in their stored types, in native byte order; an extension
// type comes back as its storage.
package arrowipc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// Format is the Arrow IPC format. The zero value is ready to use.
type Format struct {
	// Validation says how far the columns that are read get checked.
	Validation Validation
}

// NewDecoder returns a decoder for the chunks of a reader, and for messages that
// each hold a whole stream or file. A fault in a message makes all of it one bad
// record, with the code MALFORMED_ARROW. An empty message counts as skipped.
func (f Format) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	if f.Validation > Trusted {
		return nil, fmt.Errorf("unknown Arrow validation level %d", f.Validation)
	}
	d := &decoder{want: columnar.Select(req), loader: loader{validation: f.Validation}}
	d.out = columnar.Decoder{Loader: d, Request: req, Code: "MALFORMED_ARROW"}
	return &d.out, nil
}

// Validation is a level of checking. Metadata and the sizes of buffers are
// checked at every level.
type Validation uint8

const (
	// Structural checks all that safe access depends on: offsets, views,
	// dictionary indexes, union type ids and run ends.
	Structural Validation = iota
	// Full also checks that text is UTF-8 and that null counts are right.
	Full
	// Trusted skips the checks that look at each value. Damaged input can then
	// give wrong values or a panic in the code that reads the columns.
	Trusted
)

var validationNames = []string{Structural: "structural", Full: "full", Trusted: "trusted"}

// ParseValidation returns the level named "full", "structural" or "trusted".
func ParseValidation(name string) (Validation, error) {
	i := slices.Index(validationNames, name)
	if i < 0 {
		return 0, fmt.Errorf("unknown Arrow validation %q: use full, structural or trusted", name)
	}
	return Validation(i), nil
}

// Sniff says whether head, the first 8 or more bytes of some input, starts an
// Arrow IPC file or stream. It does not recognise streams from before Arrow
// 0.15, which start with a bare length.
func Sniff(head []byte) bool {
	if len(head) < 8 {
		return false
	}
	if bytes.HasPrefix(head, []byte(fileMagic+"\x00\x00")) {
		return true
	}
	size := binary.LittleEndian.Uint32(head[4:])
	return binary.LittleEndian.Uint32(head) == continuation && size > 0 && size <= maxMetadataBytes
}

// ReadSchema returns the schema that starts a stream, as its columns would come
// back from a decoder.
func ReadSchema(stream []byte) (_ *arrow.Schema, err error) {
	defer columnar.RecoverAs(&err)
	s := scanner{in: input{message: stream, size: int64(len(stream))}}
	if _, err := s.message(); err != nil {
		return nil, cutShort(err)
	}
	return s.schema.arrow, nil
}

const (
	// maxMetadataBytes bounds the header of a message, a footer, and the names in
	// a schema.
	maxMetadataBytes = 64 << 20
	// maxFields and maxNesting bound a schema.
	maxFields  = 100_000
	maxNesting = 128
	// maxLength bounds the values in a stored array, and maxBodyBytes a stored
	// batch. Products of a length and a width stay far from overflow.
	maxLength    = 1<<32 - 1
	maxBodyBytes = 1 << 40
	// maxLoadBytes bounds what one chunk, one dictionary, or the decompressed
	// buffers of one stored batch take in memory.
	maxLoadBytes = 1 << 30
	// chunkBytes is the share of a stored batch that a chunk aims to stay under.
	chunkBytes = 8 << 20
)
