package kafkalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

const (
	codeMalformed  = "MALFORMED_KAFKA_LOG"
	codeUnfinished = "UNFINISHED_TRANSACTION"
)

type decoder struct {
	payload codecs.Decoder
	unpacker
	// faults are the log's own bad records. Each has a tombstone among the values,
	// which gives it a place and an offset.
	faults  []codecs.BadRecord
	skipped int
	// rows maps values to the messages that they came in.
	rows  nestedRows
	inner codecs.Chunk
	batch codecs.Batch
}

// nestedRows are the rows of logs that came as messages.
type nestedRows struct {
	codecs.Rows
	messages []int
}

func (r *nestedRows) Place(row int) codecs.Place {
	place := r.Rows.Place(row)
	place.Message = r.messages[place.Message]
	return place
}

// Decode implements codecs.Decoder.
func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	d.reset()
	d.memory = codecs.AllowanceOf(ctx)
	d.faults, d.skipped, d.inner.Topic = d.faults[:0], 0, chunk.Topic
	switch p := chunk.Part.(type) {
	case nil:
		return d.decodeMessages(ctx, chunk.Messages)
	case *part:
		d.addPart(p.data, p)
		err := d.decodePayloads(ctx)
		if err != nil {
			return nil, err
		}
		chunk.Messages, chunk.Metadata = d.values, d.metadata
		return &d.batch, nil
	default:
		return nil, fmt.Errorf("the Kafka log decoder was given a chunk of another format (%T)", p)
	}
}

func (d *decoder) decodeMessages(ctx context.Context, messages [][]byte) (*codecs.Batch, error) {
	d.rows.messages = d.rows.messages[:0]
	for i, message := range messages {
		if len(message) == 0 {
			d.skipped++
			continue
		}
		done, err := eachPart(ctx, message, func(data []byte, p *part) error {
			if len(d.inflated) > maxUnpackedBytes+chunkAllowance {
				return errTooMuch
			}
			d.addPart(data, p)
			return nil
		})
		if errors.Is(err, errTooMuch) || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		if err != nil {
			d.add(nil, codecs.Metadata{})
			d.reject(len(d.values)-1, done, codeMalformed, err.Error(), message[done:])
		}
		for len(d.rows.messages) < len(d.values) {
			d.rows.messages = append(d.rows.messages, i)
		}
	}
	if err := d.decodePayloads(ctx); err != nil {
		return nil, err
	}
	for i := range d.batch.Bad {
		place := &d.batch.Bad[i].Place
		place.Message = d.rows.messages[place.Message]
	}
	d.rows.Rows, d.batch.Rows = d.batch.Rows, &d.rows
	return &d.batch, nil
}

var errTooMuch = fmt.Errorf("the Kafka logs in one batch of messages unpack to over %d MiB", (maxUnpackedBytes+chunkAllowance)>>20)

// eachPart reads a log that is in memory, and gives use each part with its bytes
// in log. It returns how many bytes that were.
func eachPart(ctx context.Context, log []byte, use func(data []byte, p *part) error) (done int64, _ error) {
	r := newReader(codecs.File{Stream: bytes.NewReader(log), Random: bytes.NewReader(log), Size: int64(len(log))}, codecs.ReadOptions{})
	for {
		chunk, err := r.Next(ctx)
		if errors.Is(err, io.EOF) {
			return done, nil
		} else if err != nil {
			return done, err
		}
		p := chunk.Part.(*part)
		done = p.at + int64(len(p.data))
		err = use(log[p.at:done], p)
		chunk.Release()
		if err != nil {
			return done, err
		}
	}
}

// addPart unpacks the entries of a part, whose bytes are data.
func (d *decoder) addPart(data entry, p *part) {
	at := p.at
	for _, f := range p.fates {
		size := prefixBytes + data.int32(lengthAt)
		d.addEntry(data[:size:size], at, f)
		data, at = data[size:], at+int64(size)
	}
}

func (d *decoder) addEntry(e entry, at int64, f fate) {
	first := len(d.values)
	if err := d.unpack(e); err != nil {
		d.add(nil, codecs.Metadata{Offset: e.offset()})
		d.reject(first, at, codeMalformed, fmt.Sprintf("the batch at offset %d, byte %d, cannot be read: %v", e.offset(), at, err), e)
		return
	}
	switch {
	case e.isControl() || f == aborted:
		d.skipped += len(d.values) - first
		d.truncate(first)
	case f != committed:
		cause := "the input ends before its marker"
		if f == doubtful {
			cause = "the log is damaged or starts anew before its marker"
		}
		reason := fmt.Sprintf("the transaction of producer %d is not known to be committed: %s", e.producer(), cause)
		for i := first; i < len(d.values); i++ {
			d.reject(i, at, codeUnfinished, reason, d.values[i])
			d.values[i] = nil
		}
	}
}

func (d *decoder) reject(value int, at int64, code, reason string, raw []byte) {
	d.faults = append(d.faults, codecs.BadRecord{Place: codecs.Place{Message: value, Offset: at}, Code: code, Reason: reason, Bytes: raw})
}

// decodePayloads makes the batch, with the faults among the payloads' own.
func (d *decoder) decodePayloads(ctx context.Context) error {
	d.inner.Messages, d.inner.Metadata = d.values, d.metadata
	inner, err := d.payload.Decode(ctx, &d.inner)
	if err != nil {
		return err
	}
	for _, fault := range d.faults {
		d.values[fault.Place.Message] = fault.Bytes
	}
	d.batch = whole.Refuse(d.batch.Bad, inner, d.faults)
	d.batch.Skipped += d.skipped
	return nil
}
