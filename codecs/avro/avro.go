// Package avro reads Avro into columns: container files in every codec, bare
// values, single-object encoding and Confluent framing.
//
// Values are read by their writer's schema, which is compiled together with the
// request into a list of operations. What is not wanted is checked and skipped,
// so whether a record is good does not depend on the request.
package avro

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/column"
)

const (
	magic = "Obj\x01"
	// maxCached is the most schemas that a cache holds before it starts afresh.
	maxCached = 1024
)

// Options are the settings of a [Format].
type Options struct {
	// Schema is the text of the .avsc file that bare, single-object and framed
	// values were written with. Containers and registries bring their own.
	Schema []byte
	// Framing says whether values have Confluent's header.
	Framing confluent.Framing
	// Spelling, if set, writes the settings that errors and reasons name.
	Spelling *codecs.Spelling
}

// Format is the Avro format.
type Format struct {
	local    *schema
	framing  confluent.Framing
	spelling *codecs.Spelling
	// objectHeader starts a single-object encoding of the local schema.
	objectHeader []byte

	mu sync.Mutex
	// schemas are those of containers and of the registry, which all decoders share.
	schemas map[schemaKey]*schema
}

// schemaKey is the text of a container's schema, or else one of the registry.
type schemaKey struct {
	text       string
	registered *confluent.Schema
}

var _ codecs.Format = (*Format)(nil)

// NewFormat checks the options and returns their format.
func NewFormat(opts Options) (*Format, error) {
	f := &Format{framing: opts.Framing, spelling: opts.Spelling}
	if opts.Schema == nil {
		if opts.Framing.Framed && opts.Framing.Registry == nil {
			return nil, errors.New(f.spelling.Text("framed Avro needs a schema: give {schema} or {schema_registry}"))
		}
		return f, nil
	}
	var err error
	if f.local, err = parseSchema(&confluent.Schema{Text: string(opts.Schema)}); err != nil {
		return nil, err
	}
	f.objectHeader = objectHeader(f.local.declared)
	return f, nil
}

// Sniff reports whether head is the start of a container file.
func Sniff(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// Open starts to read file.Stream, which holds containers or else one message.
func (f *Format) Open(_ context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	in := bufio.NewReaderSize(file.Stream, 32<<10)
	return &reader{container: container{format: f, in: in}, opts: opts}, nil
}

// NewDecoder returns a decoder for the chunks of a file and for messages. A
// message is one value or a container.
func (f *Format) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	d := &decoder{format: f, builder: column.NewBuilder(req.Views, req.Keep)}
	d.writers = confluent.Cache[*schema]{Registry: f.framing.Registry, Prepare: func(source *confluent.Schema) (_ *schema, fault, err error) {
		return f.prepare(source, req.Views)
	}}
	d.builder.Batch.Rows, d.rows.fields = &d.rows, len(req.Keep)
	return d, nil
}

// parse returns the one parsed form of the schema that key stands for.
func (f *Format) parse(key schemaKey, source *confluent.Schema) (*schema, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.schemas[key]; s != nil {
		return s, nil
	}
	if source.Type != "" && source.Type != "AVRO" {
		return nil, fmt.Errorf("its type is %q, not AVRO", clip(source.Type))
	}
	s, err := parseSchema(source)
	if err != nil {
		return nil, err
	}
	return cache.Put(&f.schemas, maxCached, key, s), nil
}

// clip shortens text from the input to a length that suits an error.
func clip(text string) string { return human.Clip(text, 200) }
