package avro

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/whole"
)

const (
	codeMalformed = "MALFORMED_AVRO"
	codeTooLarge  = "RECORD_TOO_LARGE"

	// maxExpandedBytes bounds what is decompressed for one chunk.
	maxExpandedBytes = 1 << 30
	// maxMessageItems bounds the records, and the items of no bytes, of a container
	// that is a message, since that cannot be divided into batches.
	maxMessageItems = 1 << 20
)

var errLargeMessage = fmt.Errorf("the container in the message passes the limit of %d records or %d MiB", maxMessageItems, maxBlockBytes>>20)

type decoder struct {
	format  *Format
	builder *column.Builder
	rows    rows
	// message is the index of the message being decoded.
	message int
	writers confluent.Cache[*schema]
	frame   confluent.Frame

	// buffers[:used] hold the chunk's expanded blocks.
	buffers        [][]byte
	used, expanded int
	allowance      *codecs.Allowance
	// items counts records and empty items against maxMessageItems.
	items   int
	scratch []byte
	machine
}

// Decode implements codecs.Decoder.
func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	return d.builder.Decode(ctx, chunk, d.addChunk)
}

func (d *decoder) addChunk(ctx context.Context, chunk *codecs.Chunk) (err error) {
	d.allowance = codecs.AllowanceOf(ctx)
	d.rows.records, d.rows.kept = d.rows.records[:0], d.rows.kept[:0]
	d.writers.StartChunk()
	if d.expanded > 4*maxSpareBytes {
		d.buffers = nil
	}
	d.message, d.used, d.expanded = 0, 0, 0
	switch p := chunk.Part.(type) {
	case nil:
		for ; err == nil && d.message < len(chunk.Messages); d.message++ {
			err = d.decodeMessage(ctx, chunk)
		}
	case *part:
		for i := 0; err == nil && i < len(p.blocks); i++ {
			err = d.decodeBlock(p.blocks[i], false)
		}
	default:
		err = fmt.Errorf("the Avro decoder was given a chunk of another format (%T)", p)
	}
	return err
}

func (d *decoder) decodeMessage(ctx context.Context, chunk *codecs.Chunk) error {
	f, message := d.format, chunk.Messages[d.message]
	switch {
	case message == nil:
		d.builder.Batch.Skipped++
	case Sniff(message):
		return d.decodeContainer(message)
	case f.framing.Enabled():
		return d.decodeFramed(ctx, chunk, message)
	case f.local == nil:
		d.reject(message, 0, f.spelling.Text(noSchema))
	case bytes.HasPrefix(message, f.objectHeader):
		d.decodeValue(f.local, message, len(f.objectHeader))
	case d.decodeValue(f.local, message, 0):
	case bytes.HasPrefix(message, []byte(objectMarker)) && len(message) >= len(f.objectHeader):
		d.lastBad().Reason = fmt.Sprintf("the message is a single object of another schema: its fingerprint is %x, not %x",
			message[len(objectMarker):len(f.objectHeader)], f.objectHeader[len(objectMarker):])
	case len(message) > confluent.HeaderBytes && message[0] == 0:
		d.lastBad().Reason += f.spelling.Text("; if it has Confluent's framing, give {framing confluent} or {schema_registry}")
	}
	return nil
}

func (d *decoder) decodeFramed(ctx context.Context, chunk *codecs.Chunk, message []byte) (err error) {
	s, fault := d.format.local, d.frame.Read(chunk, d.message, message)
	if fault == nil && d.writers.Registry != nil {
		if s, fault, err = d.writers.Get(ctx, &d.frame.ID); err != nil {
			return err
		}
	}
	if fault != nil {
		d.reject(message, 0, fault.Error())
	} else {
		d.decodeValue(s, message, d.frame.PayloadAt(message))
	}
	return nil
}

// decodeValue reports whether message[start:] is exactly one value, and lists the
// message as bad if not.
func (d *decoder) decodeValue(s *schema, message []byte, start int) bool {
	d.load(s, d.builder.Root)
	end := d.read(message, start)
	if end == len(message) {
		d.accept(message, start, 0)
		return true
	}
	d.unread()
	if end < 0 {
		d.rejectFault(message, 0, end, "")
	} else {
		d.reject(message, 0, fmt.Sprintf("the value ends at byte %d of %d; was it written with another schema?", end, len(message)))
	}
	return false
}

// read adds a row for a record, which must then be accepted or unread.
func (d *decoder) read(data []byte, start int) int {
	if n := d.rows.fields; n > 0 {
		used := len(d.rows.kept)
		d.rows.kept = slices.Grow(d.rows.kept, n)[:used+n]
		d.kept = d.rows.kept[used:]
		clear(d.kept)
	}
	return d.record(data, start, d.builder.AddRow())
}

func (d *decoder) unread() {
	d.builder.DropRow()
	d.rows.kept = d.rows.kept[:len(d.rows.kept)-d.rows.fields]
}

// accept keeps the row, unless the record is the null of a union: a tombstone.
func (d *decoder) accept(raw []byte, start int, offset int64) {
	s := d.schema.root
	if s.kind == kindUnion {
		var branch int64
		branch, start = readLong(raw, start)
		s = s.branches[branch]
		if s.kind == kindNull {
			d.unread()
			d.builder.Batch.Skipped++
			return
		}
	}
	// A record that is built whole and then copied stalls on its own stores.
	d.rows.records = append(d.rows.records, record{})
	r := &d.rows.records[len(d.rows.records)-1]
	r.raw, r.shape, r.offset, r.message, r.start = raw, s, offset, int32(d.message), int32(start)
}

// decodeContainer decodes blocks up to a fault, which makes the rest a bad record.
func (d *decoder) decodeContainer(message []byte) error {
	c := container{format: d.format, in: bufio.NewReaderSize(bytes.NewReader(message), 64)}
	d.items = 0
	for expanded := d.expanded; ; {
		start := c.offset
		b, size, err := c.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			d.scratch, err = c.body(d.scratch[:0], &b, size)
		}
		if err == nil && (d.items >= maxMessageItems || d.expanded-expanded > maxBlockBytes) {
			err = errLargeMessage
		}
		if err != nil {
			d.rejectContainer(message, start, c.schema == nil, err)
			return nil
		}
		end := int(c.offset) - syncBytes
		b.data = message[end-size : end : end]
		if err := d.decodeBlock(b, true); err != nil {
			return err
		}
	}
}

func (d *decoder) rejectContainer(message []byte, start int64, inHeader bool, err error) {
	// A bare value may start with the same four bytes as a container.
	if f := d.format; inHeader && start == 0 && f.local != nil && !f.framing.Enabled() {
		if !d.decodeValue(f.local, message, 0) {
			d.lastBad().Reason = err.Error()
		}
		return
	}
	d.reject(message[start:], start, err.Error())
}

// decodeBlock decodes records up to a fault. Nothing marks where the next would
// start, so the rest of the block is one bad record.
func (d *decoder) decodeBlock(b block, inMessage bool) error {
	if b.codec != codecNull {
		if d.expanded > maxExpandedBytes {
			return fmt.Errorf("the Avro blocks of one batch hold over %d GiB; use a smaller batch size", maxExpandedBytes>>30)
		}
		data, err := d.expand(&b)
		if err != nil {
			d.reject(b.data, b.start, fmt.Sprintf("the %s block at byte %d, of %d records, cannot be read: %v", b.codec, b.start, b.count, err))
			return nil
		}
		b.data = data
	}
	d.load(b.schema, d.builder.Root)
	for b.count > 0 {
		if inMessage && d.items >= maxMessageItems {
			d.reject(b.data, b.offset, errLargeMessage.Error())
			return nil
		}
		end := d.read(b.data, 0)
		if end < 0 {
			d.unread()
			d.rejectFault(b.data, b.offset, end, fmt.Sprintf("; this leaves %d of the records of the block at byte %d unread", b.count, b.start))
			return nil
		}
		d.accept(b.data[:end:end], 0, b.offset)
		d.items += 1 + d.emptyItems
		b.drop(1, end)
	}
	if len(b.data) > 0 {
		d.reject(b.data, b.offset, fmt.Sprintf("the block at byte %d has %d bytes after its last record", b.start, len(b.data)))
	}
	return nil
}

// expand returns a block's content, which is valid as long as the batch.
func (d *decoder) expand(b *block) ([]byte, error) {
	if d.used == len(d.buffers) {
		d.buffers = append(d.buffers, nil)
	}
	data, err := b.expand(d.buffers[d.used], d.allowance)
	d.expanded += len(data)
	if err == nil {
		d.buffers[d.used] = data
		d.used++
	}
	return data, err
}

func (d *decoder) rejectFault(raw []byte, offset int64, fault int, consequence string) {
	d.reject(raw, offset, d.explain(fault)+consequence)
	if fault == tooLarge {
		d.lastBad().Code = codeTooLarge
	}
}

func (d *decoder) reject(raw []byte, offset int64, reason string) {
	d.builder.Reject(whole.Bad(codecs.Place{Message: d.message, Offset: offset}, codeMalformed, reason, raw))
}

func (d *decoder) lastBad() *codecs.BadRecord {
	return &d.builder.Batch.Bad[len(d.builder.Batch.Bad)-1]
}
