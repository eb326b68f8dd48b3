package confluent

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

const codeMalformed = "MALFORMED_CONFLUENT"

// Strip returns a format that drops the framing of each message and gives the
// rest to inner, which reads JSON. A file is one message. A message with no
// framing, or with nothing after it, is a bad record. The registry, which may be
// nil, tells only what is encrypted.
func Strip(inner codecs.Format, registry Registry) codecs.Format { return stripped{inner, registry} }

type stripped struct {
	inner    codecs.Format
	registry Registry
}

func (stripped) Open(_ context.Context, file codecs.File, _ codecs.ReadOptions) (codecs.Reader, error) {
	return whole.NewReader(file.Stream), nil
}

func (s stripped) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	inner, err := s.inner.NewDecoder(req)
	if err != nil {
		return nil, err
	}
	return StripFor(inner, s.registry, req.Views), nil
}

// StripFor is the decoder of [Strip], for a caller that reads the given views of
// each payload, whatever inner was made for.
func StripFor(inner codecs.Decoder, registry Registry, views *arrow.Schema) codecs.Decoder {
	s := &stripper{inner: inner}
	s.schemas = Cache[struct{}]{Registry: registry, Prepare: func(schema *Schema) (_ struct{}, fault, err error) {
		return struct{}{}, nil, checkJSONViews(schema, views)
	}}
	return s
}

type stripper struct {
	inner    codecs.Decoder
	schemas  Cache[struct{}]
	payloads codecs.Chunk
	batch    codecs.Batch
	rows     rows
	refused  []codecs.BadRecord
}

func (s *stripper) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	if chunk.Part != nil {
		return nil, errors.New("the decoder of framed messages was given a chunk of another format")
	}
	// A tombstone stands in for each refused message, so that the others keep their indexes.
	s.payloads = codecs.Chunk{Messages: s.payloads.Messages[:0], Metadata: chunk.Metadata, Topic: chunk.Topic, Bytes: chunk.Bytes}
	s.refused, s.rows.starts = s.refused[:0], s.rows.starts[:0]
	s.schemas.StartChunk()
	for i, message := range chunk.Messages {
		payload, fault, err := s.unframe(ctx, chunk, i)
		if err != nil {
			return nil, err
		}
		if fault != nil {
			s.refused = append(s.refused, codecs.BadRecord{Place: codecs.Place{Message: i}, Code: codeMalformed, Reason: fault.Error(), Bytes: message})
		}
		s.payloads.Messages, s.rows.starts = append(s.payloads.Messages, payload), append(s.rows.starts, len(message)-len(payload))
	}
	batch, err := s.inner.Decode(ctx, &s.payloads)
	if err != nil {
		return nil, err
	}
	for i := range batch.Bad {
		batch.Bad[i].Place = s.rows.afterHeader(batch.Bad[i].Place)
	}
	s.batch = whole.Refuse(s.batch.Bad, batch, s.refused)
	s.rows.Rows, s.batch.Rows = batch.Rows, &s.rows
	return &s.batch, nil
}

// unframe returns the payload of a message. A fault is the message's, and an error
// the chunk's.
func (s *stripper) unframe(ctx context.Context, chunk *codecs.Chunk, index int) (payload []byte, fault, err error) {
	message := chunk.Messages[index]
	if message == nil {
		return nil, nil, nil
	}
	var frame Frame
	if fault := frame.Read(chunk, index, message); fault != nil {
		return nil, fault, nil
	}
	payload = message[frame.PayloadAt(message):]
	if len(payload) == 0 {
		return nil, errors.New("the message ends after its Confluent header"), nil
	}
	if s.schemas.Registry != nil {
		// JSON can be read even if the registry has no schema for it.
		_, _, err = s.schemas.Get(ctx, &frame.ID)
	}
	return payload, nil, err
}

func (r *rows) afterHeader(place codecs.Place) codecs.Place {
	if place.Offset >= 0 {
		place.Offset += int64(r.starts[place.Message])
	}
	return place
}

type rows struct {
	codecs.Rows
	// starts says where the payload of each message starts.
	starts []int
}

func (r *rows) Place(row int) codecs.Place { return r.afterHeader(r.Rows.Place(row)) }
