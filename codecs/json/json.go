// Package json reads JSON records into columns.
//
// It needs no settings for NDJSON, top-level arrays of objects, pretty-printed or
// concatenated objects, or a mixture of them, in UTF-8 or in UTF-16 with a byte
// order mark. Every byte is validated as encoding/json would, except that NaN,
// Infinity and -Infinity are numbers, but only the requested fields are decoded.
// Of two equal keys the last counts. A broken record is reported with its bytes
// and place, and the records around it are read.
package json

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/column"
)

// Format is the JSON format. The zero value is ready to use.
type Format struct {
	// Records is the dotted path at which each object of the input holds an array
	// of records, or one record. If it is [Whole] or empty, each object is a record.
	// If it is empty, an object is refused as a wrapper when it has none of the
	// fields that the deciding views name and an object in one of its arrays has some.
	Records string
	// Bare takes a message that is one number, boolean or text, as devices send, for a record with the
	// one field [BareField], if the deciding views read that; see [IsBare]. It has no effect on files.
	Bare bool
	// Spelling, if set, writes the settings that errors and reasons name.
	Spelling *codecs.Spelling
}

// Whole is the path of an object itself.
const Whole = "."

// path returns the path of the records in a wrapper, or "" if there are no wrappers.
func (f Format) path() string {
	if f.Records == Whole {
		return ""
	}
	return f.Records
}

var _ codecs.Format = Format{}

// Open starts to read file.Stream.
func (f Format) Open(_ context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	return &reader{stream: file.Stream, opts: opts, framer: framer{at: position{line: 1}, path: f.path(), scanner: new(scanner)}}, nil
}

// NewDecoder returns a decoder for the chunks of a file and for messages. A
// message may hold anything that a file may.
func (f Format) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	d := &decoder{builder: column.NewBuilder(req.Views, req.Keep), path: f.path()}
	d.builder.Batch.Rows, d.wrappers.spelling = &d.rows, f.Spelling
	if f.Records == "" {
		deciding := cmp.Or(req.Deciding, req.Views)
		d.deciding, d.viewsDecide, d.builder.Batch.HasWrappers = pathsOf(deciding), deciding == req.Views, d.hasWrappers
	}
	if f.Bare && f.path() == "" {
		d.bare = &bareReader{reads: bareReadsOf(cmp.Or(req.Deciding, req.Views))}
		d.builder.Batch.HasWrappers = func(deciding *arrow.Schema) bool {
			return d.bare.held > bareReadsOf(deciding) || f.Records == "" && d.hasWrappers(deciding)
		}
	}
	d.rows.fields = len(req.Keep)
	d.init(&d.builder.Table)
	return d, nil
}
