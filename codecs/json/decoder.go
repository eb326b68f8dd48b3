package json

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/charset"
	"github.com/sluice-rules/sluice/codecs/internal/column"
)

const (
	codeMalformed = "MALFORMED_JSON"
	codeTooLarge  = "RECORD_TOO_LARGE"
)

type decoder struct {
	builder *column.Builder
	rows    rows
	// path is the framer's.
	path string
	// deciding has the paths by which a wrapper is recognised, or is nil if none is refused.
	// viewsDecide says that they are those of the columns.
	deciding    *column.Node
	viewsDecide bool
	wrappers    wrapperFinder
	// bare is nil unless the format takes bare messages.
	bare *bareReader
	// message is the index of the message being decoded.
	message int
	// Terminated copies of a message, of a line in it, and of a record in that.
	messageCopy, lineCopy, recordCopy []byte
	messageItems, lineItems           []item
	projector
}

// Decode implements codecs.Decoder.
func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	return d.builder.Decode(ctx, chunk, d.addChunk)
}

func (d *decoder) addChunk(_ context.Context, chunk *codecs.Chunk) error {
	d.rows.records, d.rows.spans = d.rows.records[:0], d.rows.spans[:0]
	d.rows.messages = chunk.Messages
	if d.bare != nil {
		d.bare.objects, d.bare.held = d.bare.objects[:0], notBare
	}
	switch p := chunk.Part.(type) {
	case nil:
		for i, message := range chunk.Messages {
			d.message = i
			d.decodeMessage(message)
		}
	case *part:
		d.builder.Batch.Skipped, d.message = p.blankLines, 0
		d.decodeItems(p.text, p.text, p.items)
	default:
		return fmt.Errorf("the JSON decoder was given a chunk of another format (%T)", p)
	}
	return nil
}

// padded overwrites dst with a terminated copy of text.
func padded(dst, text []byte) []byte {
	dst = append(slices.Grow(dst[:0], len(text)+padding), text...)
	terminate(dst)
	return dst
}

func (d *decoder) decodeMessage(message []byte) {
	message, utf16 := charset.Convert(message, nil)
	d.messageCopy = padded(d.messageCopy, message)
	at := position{line: 1}
	body := bytes.TrimSuffix(bytes.TrimSuffix(message, []byte{'\n'}), []byte{'\r'})
	if d.path == "" && len(body) > 0 && body[0] == '{' && len(body) <= codecs.MaxRecordBytes && d.decodeObject(d.messageCopy, body, at) {
		return
	}
	if len(bytes.TrimLeft(message, " \t\r\n"+byteOrderMark)) == 0 {
		d.builder.Batch.Skipped++
		return
	}
	if d.bare != nil && !utf16 && d.decodeBare(message, at) {
		return
	}
	d.decodeText(framer{text: d.messageCopy, at: at, utf16: utf16}, message, &d.messageItems)
}

// decodeText frames and decodes the whole of a framer's text, a copy of source.
func (d *decoder) decodeText(f framer, source []byte, items *[]item) {
	f.final, f.path, f.scanner = true, d.path, &d.scanner
	for !f.starved {
		f.items = (*items)[:0]
		f.frame(codecs.DefaultBatchSize)
		*items = f.items
		d.decodeItems(f.text, source, f.items)
	}
	d.builder.Batch.Skipped += f.blankLines
}

// decodeItems decodes items of a terminated text. The batch refers to source,
// which has the same bytes and outlives it.
func (d *decoder) decodeItems(text, source []byte, items []item) {
	for i := range items {
		it := &items[i]
		raw := source[it.start:it.end:it.end]
		switch it.kind {
		case itemObject:
			if !d.decodeObject(text[it.start:], raw, it.at) {
				d.decodeDoubtful(raw, it.at)
			}
		case itemLine:
			if !d.decodeObject(text[it.start:], raw, it.at) {
				d.lineCopy = padded(d.lineCopy, raw)
				d.decodeText(framer{text: d.lineCopy, at: it.at}, raw, &d.lineItems)
			}
		default:
			d.decodeFaulty(it, raw)
		}
	}
}

// decodeFaulty takes the other kinds of item. With them, the switch in decodeItems
// would be a jump table, which is slow for each record.
func (d *decoder) decodeFaulty(it *item, raw []byte) {
	switch it.kind {
	case itemDoubtful:
		d.decodeDoubtful(raw, it.at)
	case itemOversized:
		d.rejectAs(codeTooLarge, raw, it.at, fmt.Sprintf("the record is longer than the limit of %d MiB", codecs.MaxRecordBytes>>20)).Truncated = true
	case itemNoRecords:
		d.rejectAs(codeNoRecords, raw, it.at, noRecords(d.path, d.wrappers.spelling))
	case itemBrokenWrapper:
		d.reject(raw, it.at, fmt.Sprintf("the wrapper is broken or cut off, or has a value longer than %d MiB, after the text that ends%s", codecs.MaxRecordBytes>>20, where(it.at, nil)))
	case itemUnclosed:
		d.reject(raw, it.at, "the array ends without its ']'"+where(it.at, nil))
	case itemNoComma:
		d.reject(raw, it.at, "expected ',' or ']' after an element of the array"+where(it.at, nil))
	case itemStrayComma:
		d.reject(raw, it.at, "the array has a comma too many"+where(it.at, nil))
	}
}

// decodeObject adds a row, or refuses a wrapper, if raw is exactly one valid object.
// The terminated text starts with the same bytes.
func (d *decoder) decodeObject(text, raw []byte, at position) bool {
	kept := len(d.rows.spans)
	if d.rows.fields > 0 {
		d.rows.spans = slices.Grow(d.rows.spans, d.rows.fields)[:kept+d.rows.fields]
		d.spans = d.rows.spans[kept:]
		clear(d.spans)
	}
	d.untidy, d.listsObjects = false, false
	p := cursorAt(text)
	end := d.record(p, d.builder.AddRow())
	valid := end == len(raw)
	if valid {
		d.dropRepeats(raw)
	}
	var wrapped string
	if valid && d.listsObjects && d.deciding != nil && (!d.viewsDecide || d.builder.RowIsNull()) {
		wrapped = d.wrappers.wrapped(p, d.deciding)
	}
	if valid && wrapped == "" {
		// A record that is built whole and then copied stalls on its own stores.
		d.rows.records = append(d.rows.records, record{})
		r := &d.rows.records[len(d.rows.records)-1]
		r.raw, r.place, r.untidy, r.listsObjects = raw, d.place(at), d.untidy, d.listsObjects
		return true
	}
	if !valid && end != failed {
		d.fail(d.space(p, end), wantEnd)
	}
	d.builder.DropRow()
	d.rows.spans = d.rows.spans[:kept]
	if valid {
		d.rejectAs(codeWrapped, raw, at, wrapped)
	}
	return valid
}

func (d *decoder) decodeDoubtful(raw []byte, at position) {
	if raw[0] != '{' {
		d.reject(raw, at, "a record must be a JSON object: found "+quoteFirst(raw)+where(at, nil))
		return
	}
	d.recordCopy = padded(d.recordCopy, raw)
	body := bytes.TrimRight(raw, " \t")
	if d.path == "" {
		if d.decodeObject(d.recordCopy, body, at) {
			return
		}
	} else if end := d.skip(cursorAt(d.recordCopy), 0, 0); end == len(body) {
		// A valid wrapper holds nothing that is doubtful and starts with a brace.
		d.decodeText(framer{text: d.recordCopy, at: at}, raw, &d.lineItems)
		return
	} else if end != failed {
		d.fail(d.space(cursorAt(d.recordCopy), end), wantEnd)
	}
	var reason string
	switch place := where(at, raw[:d.faultAt]); {
	case d.fault == tooDeep:
		reason = fmt.Sprintf("the record is nested deeper than the limit of %d%s", codecs.MaxDepth, place)
	case d.faultAt == len(raw):
		reason = "the record is cut off" + place + ": " + d.fault
	default:
		reason = "unexpected " + quoteFirst(raw[d.faultAt:]) + place + ": " + d.fault
	}
	d.reject(raw, at, reason)
}

// where names the place that follows the text, which starts at a position.
func where(start position, text []byte) string {
	line, column := start.after(text)
	return fmt.Sprintf(" at line %d, column %d", line, column+1)
}

// quoteFirst shows the first character of the text in a form that is safe to print.
func quoteFirst(text []byte) string {
	r, size := utf8.DecodeRune(text)
	if r == utf8.RuneError && size == 1 {
		return fmt.Sprintf("byte 0x%02x", text[0])
	}
	return strconv.QuoteRune(r)
}

func (d *decoder) place(at position) codecs.Place {
	return codecs.Place{Message: d.message, Line: at.line, Offset: at.offset}
}

func (d *decoder) reject(raw []byte, at position, reason string) {
	d.rejectAs(codeMalformed, raw, at, reason)
}

func (d *decoder) rejectAs(code string, raw []byte, at position, reason string) *codecs.BadRecord {
	return d.builder.Reject(codecs.BadRecord{Place: d.place(at), Code: code, Reason: reason, Bytes: raw})
}
