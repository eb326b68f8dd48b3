package input

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
)

// The types of schema that a registry holds.
const (
	avroType     = "AVRO"
	protobufType = "PROTOBUF"
	jsonType     = "JSON"
)

// registered is the format of framed messages whose encoding the registry knows.
// A batch has one decoder, so a run that meets two encodings fails, whether or not
// they share a batch.
type registered struct {
	registry confluent.Registry
	options  *Options
	choices  map[string]*choice // by type of schema
	chosen   atomic.Pointer[choice]
}

type choice struct {
	schemaType, name string
	format           codecs.Format
}

// byRegistry takes the name of a format for each type of schema, Avro among them.
func (c *catalog) byRegistry(ctx context.Context, names map[string]string) (codecs.Format, error) {
	r := &registered{registry: c.framing.Registry, options: &c.Options, choices: map[string]*choice{}}
	for schemaType, name := range names {
		format, err := c.get(ctx, name)
		if err != nil {
			return nil, err
		}
		r.choices[schemaType] = &choice{schemaType, name, format}
	}
	return r, nil
}

// current is Avro until a message says otherwise, since that rejects, with the reason,
// whatever has no known schema.
func (r *registered) current() *choice {
	if chosen := r.chosen.Load(); chosen != nil {
		return chosen
	}
	return r.choices[avroType]
}

func (r *registered) name() string { return r.current().name }

// learn settles on the format that a schema asks for. It is a [confluent.Cache.Prepare].
func (r *registered) learn(schema *confluent.Schema) (_ struct{}, fault, err error) {
	wanted := r.choices[schema.Type]
	if wanted == nil {
		return struct{}{}, nil, fmt.Errorf("it is of type %s, which this input cannot hold", schema.Type)
	}
	r.chosen.CompareAndSwap(nil, wanted)
	if r.current() != wanted {
		err = r.options.errorf("it is of type %s, and others are %s; name one format with {format}, and the rest become bad records", schema.Type, r.current().schemaType)
	}
	return struct{}{}, nil, err
}

func (r *registered) newCache() confluent.Cache[struct{}] {
	return confluent.Cache[struct{}]{Registry: r.registry, Prepare: r.learn}
}

// Open reads a file as one message.
func (r *registered) Open(ctx context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	in := &peeker{stream: file.Stream}
	head := in.peek(func(head []byte) bool { return len(head) >= confluent.GUIDHeaderBytes })
	var frame confluent.Frame
	if err := frame.Read(&codecs.Chunk{}, 0, head); err != nil {
		return nil, cmp.Or(in.failure(), err)
	}
	schemas := r.newCache()
	if _, fault, err := schemas.Get(ctx, &frame.ID); fault != nil || err != nil {
		return nil, cmp.Or(fault, err)
	}
	file.Stream = in
	return r.current().format.Open(ctx, file, opts)
}

func (r *registered) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	return &registeredDecoder{format: r, request: req, schemas: r.newCache()}, nil
}

type registeredDecoder struct {
	format  *registered
	request codecs.Request
	schemas confluent.Cache[struct{}]

	choice *choice
	inner  codecs.Decoder
}

func (d *registeredDecoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	d.schemas.StartChunk()
	var frame confluent.Frame
	for i, message := range chunk.Messages {
		// The chosen format rejects a message that has no framing or no known schema.
		if message == nil || frame.Read(chunk, i, message) != nil {
			continue
		}
		if _, _, err := d.schemas.Get(ctx, &frame.ID); err != nil {
			return nil, err
		}
	}
	if current := d.format.current(); current != d.choice {
		inner, err := current.format.NewDecoder(d.request)
		if err != nil {
			return nil, err
		}
		d.choice, d.inner = current, inner
	}
	return d.inner.Decode(ctx, chunk)
}
