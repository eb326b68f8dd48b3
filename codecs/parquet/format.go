// Package parquet reads Apache Parquet files.
//
// The reader parses only the footer, and cuts each row group into ranges of rows.
// Decoders fetch the columns that the request reaches a page at a time, so memory
// follows the size of a chunk and of a page, and not that of a row group. Text
// and bytes may come back as dictionary arrays.
package parquet

import (
	"bytes"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// Format is the Parquet format. The zero value is ready to use.
type Format struct{}

// NewDecoder returns a decoder for the chunks of a reader, and for messages that
// each hold a whole file. A fault in a message makes all of it one bad record,
// with the code MALFORMED_PARQUET. An empty message counts as skipped.
func (Format) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	d := &decoder{want: columnar.Select(req)}
	d.out = columnar.Decoder{Loader: d, Request: req, Code: "MALFORMED_PARQUET"}
	return &d.out, nil
}

// Sniff says whether head, the first bytes of some input, starts a Parquet file.
// Text that merely starts with the same letters does not count.
func Sniff(head []byte) bool {
	if bytes.HasPrefix(head, []byte(magic)) {
		// A page header or a footer follows, and each starts with a 32-bit field 1.
		return len(head) == len(magic) || head[len(magic)] == 1<<4|thriftI32
	}
	return bytes.HasPrefix(head, []byte(encryptedMagic)) && bytes.ContainsFunc(head[:min(len(head), 8)], func(r rune) bool { return r == 0 })
}

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"

	maxFooterBytes = 256 << 20
	// maxFields and maxNesting bound a schema. Levels therefore fit in a byte.
	maxFields  = 100_000
	maxNesting = 128
	// maxHeaderBytes bounds a page header, which may hold values as statistics.
	maxHeaderBytes = 16 << 20
	// maxBufferBytes bounds a page, and one column of one chunk.
	maxBufferBytes = 512 << 20
	// maxLoadBytes bounds all the columns of one chunk.
	maxLoadBytes = 1 << 30
	// chunkBytes is the share of a row group, decompressed, that a chunk aims to
	// stay under.
	chunkBytes = 8 << 20
)

// fault carries an error out of the parsers, whose inner loops return none. It
// never leaves the package as a panic.
type fault struct{ error }

func fail(format string, args ...any) { panic(fault{fmt.Errorf(format, args...)}) }

// try returns the fault that f raises. Any other panic becomes an error too: the
// Arrow library and decompressors report some of what they do not like that way.
func try(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case fault:
			err = cause.error
		default:
			err = fmt.Errorf("invalid Parquet data: %v", cause)
		}
	}()
	f()
	return nil
}
