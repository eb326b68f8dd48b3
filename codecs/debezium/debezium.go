// Package debezium reads Debezium's change events, in JSON or Avro, as rows.
//
// The row of an event is its after image, or its before image for a delete. It
// also has the operation, the before image as __before and the source as __source.
// A record that is no envelope is a row as it stands.
package debezium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/avro"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
	"github.com/sluice-rules/sluice/codecs/json"
)

// The fields that a row has beside those of its image.
const (
	defaultOpField = "__op"
	beforeField    = "__before"
	sourceField    = "__source"
)

// Options are the settings of a [Format].
type Options struct {
	// OpField names the field that holds the operation: c, r, u or d. It hides a
	// column of the same name. The default is __op.
	OpField string
	// Avro reads the events. If it is nil they are JSON.
	Avro *avro.Format
	// Framed says that JSON events have Confluent framing. Avro has its own setting.
	Framed bool
	// Registry, if set, tells which fields of framed JSON events are encrypted.
	Registry confluent.Registry
	// Spelling, if set, writes the settings that errors and reasons name.
	Spelling *codecs.Spelling
}

// Format is Debezium's envelope in one encoding.
type Format struct {
	events  codecs.Format
	opField string
	// typed says that the encoding has types of its own.
	typed   bool
	framing confluent.Framing
}

var _ codecs.Format = (*Format)(nil)

// NewFormat returns the format that the options describe.
func NewFormat(opts Options) (*Format, error) {
	f := &Format{events: json.Format{Spelling: opts.Spelling}, opField: cmp.Or(opts.OpField, defaultOpField)}
	if first, _, _ := strings.Cut(f.opField, "."); first == beforeField || first == sourceField {
		return nil, fmt.Errorf(opts.Spelling.Text("{op_field} cannot be %q, since %s holds a part of the event"), f.opField, first)
	}
	switch {
	case opts.Avro != nil && opts.Framed:
		return nil, errors.New("the framing of Avro events is a setting of their Avro format")
	case opts.Avro != nil:
		f.events, f.typed = opts.Avro, true
	case opts.Framed:
		f.framing = confluent.Framing{Framed: true, Registry: opts.Registry}
	}
	return f, nil
}

// Open starts to read a file of events, in any layout that their encoding has.
func (f *Format) Open(ctx context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	if f.framing.Framed {
		return whole.NewReader(file.Stream), nil
	}
	return f.events.Open(ctx, file, opts)
}
