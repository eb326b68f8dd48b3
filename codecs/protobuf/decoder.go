package protobuf

import (
	"context"
	"fmt"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

const (
	codeMalformed = "MALFORMED_PROTOBUF"
	codeTooLarge  = "RECORD_TOO_LARGE"
)

type decoder struct {
	format  *Format
	builder *column.Builder
	rows    rows
	// chunk is the one being decoded, and frame the framing of its latest record.
	chunk *codecs.Chunk
	frame confluent.Frame
	files confluent.Cache[*registeredFile]
	// root is the type of the last record, as a field, and plan is its plan.
	root field
	plan *plan
	projector
}

// Decode implements codecs.Decoder.
func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	return d.builder.Decode(ctx, chunk, d.addChunk)
}

func (d *decoder) addChunk(ctx context.Context, chunk *codecs.Chunk) (err error) {
	d.allowance = codecs.AllowanceOf(ctx)
	d.files.StartChunk()
	d.chunk = chunk
	d.rows.records, d.rows.parsed = d.rows.records[:0], -1
	switch p := chunk.Part.(type) {
	case nil:
		for i := 0; i < len(chunk.Messages) && err == nil; i++ {
			err = d.decodeMessage(ctx, record{raw: chunk.Messages[i], source: int32(i)})
		}
	case *part:
		err = d.decodeDelimited(ctx, record{raw: p.data, offset: p.offset})
	default:
		err = fmt.Errorf("the Protobuf decoder was given a chunk of another format (%T)", p)
	}
	return err
}

func (d *decoder) decodeMessage(ctx context.Context, message record) error {
	switch {
	case message.raw == nil:
		d.builder.Batch.Skipped++
	case !d.format.delimited:
		return d.decodeRecord(ctx, &message)
	case len(message.raw) == 0:
		d.builder.Batch.Skipped++
	case d.format.isBare(&d.tree, message.raw, true):
		d.reject(&message, errBare.Error())
	default:
		return d.decodeDelimited(ctx, message)
	}
	return nil
}

// decodeDelimited decodes each record in rest.raw.
func (d *decoder) decodeDelimited(ctx context.Context, rest record) error {
	for len(rest.raw) > 0 {
		start, end, err := delimit(rest.raw)
		if err != nil {
			d.reject(&rest, err.Error()+expectedDelimited)
			break
		}
		if err := d.decodeRecord(ctx, &record{raw: rest.raw[start:end:end], source: rest.source, offset: rest.offset}); err != nil {
			return err
		}
		rest.raw, rest.offset = rest.raw[end:], rest.offset+int64(end)
	}
	return nil
}

// decodeRecord adds a row or a bad record. It fails only as unframe does.
func (d *decoder) decodeRecord(ctx context.Context, rec *record) error {
	if len(rec.raw) > codecs.MaxRecordBytes {
		d.reject(rec, fmt.Sprintf("the record is longer than the limit of %d MiB", codecs.MaxRecordBytes>>20)).Code = codeTooLarge
		return nil
	}
	rec.message = d.format.message
	if d.format.framed {
		fault, err := d.unframe(ctx, rec)
		if fault != nil {
			d.reject(rec, fault.Error())
		}
		if fault != nil || err != nil {
			return err
		}
	}
	if !d.parse(rec.message, rec.raw[rec.header:]) {
		reason := fmt.Sprintf("not a valid %s: at byte %d of the record, %s", rec.message.desc.FullName(), int(rec.header)+d.faultAt, d.fault)
		if d.format.delimited {
			reason += expectedDelimited
		}
		d.reject(rec, reason)
		return nil
	}
	if d.root.message != rec.message {
		d.root.message, d.plan = rec.message, d.planOf(rec.message, d.builder.Root)
	}
	if row, v := d.builder.AddRow(), d.asRecord(&d.root); v.isMap {
		d.writeMap(v, d.builder.Root, row)
	} else {
		d.run(d.plan, rootFrame, row)
	}
	d.rows.records = append(d.rows.records, *rec)
	return nil
}

// unframe sets the type and header of a framed record. A fault is the record's,
// and an error the chunk's.
func (d *decoder) unframe(ctx context.Context, rec *record) (fault, err error) {
	if fault := d.frame.Read(d.chunk, int(rec.source), rec.raw); fault != nil {
		return fault, nil
	}
	file := d.format.file
	var registered *registeredFile
	if d.files.Registry != nil {
		registered, fault, err = d.files.Get(ctx, &d.frame.ID)
		if fault != nil || err != nil {
			return fault, err
		}
		file = registered.file
	}
	var indexes []byte
	indexes, d.frame.Rest, fault = splitIndexes(d.frame.Rest)
	if fault != nil {
		return fault, nil
	}
	rec.header = int32(d.frame.PayloadAt(rec.raw))
	if file != nil {
		rec.message, fault = file.pick(indexes, d.format.spelling)
	}
	if fault != nil || registered == nil {
		return fault, nil
	}
	if err := registered.checkViews(rec.message, d.builder.Batch.Views); err != nil {
		return nil, fmt.Errorf("schema %s: %w", d.frame.ID, err)
	}
	return nil, nil
}

func (d *decoder) reject(rec *record, reason string) *codecs.BadRecord {
	return d.builder.Reject(whole.Bad(codecs.Place{Message: int(rec.source), Offset: rec.offset}, codeMalformed, reason, rec.raw))
}
