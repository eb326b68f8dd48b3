package pipeline

import (
	"encoding/binary"
	"sort"
	"time"
	"unsafe"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
)

// openerVersion is the first byte of a wait's payload, which journals store. The members of an
// Opener follow as varints and texts, and then each kept path with its value as JSON.
const openerVersion = 1

// firstOpener is the least message number that stands for an Opener of the work's timers.
const firstOpener = 1 << 30

// Opener is what a wait remembers of the record that opened it.
type Opener struct {
	codecs.Log
	// Row and BatchRow are its numbers in its domain and in its batch.
	Row, BatchRow int64
	// Index is its place among the records of its message, or -1 if it is the only one.
	Index int64

	line, byteOffset int64
	// inLog says that it came in a message, of which metadata has all but the headers.
	inLog    bool
	metadata codecs.Metadata
	fields   payload
}

// payload is the unread rest of a wait's payload. Past its end all is zero.
type payload []byte

func (p *payload) number() int64 {
	n, size := binary.Varint(*p)
	if size <= 0 {
		size = len(*p)
	}
	*p = (*p)[size:]
	return n
}

func (p *payload) bytes() []byte {
	n := p.number()
	if n < 0 || n > int64(len(*p)) {
		return nil
	}
	text := (*p)[:n:n]
	*p = (*p)[n:]
	return text
}

// each yields the kept paths with their values.
func (p payload) each(yield func(path, value []byte) bool) {
	for len(p) > 0 {
		path, value := p.bytes(), p.bytes()
		if len(value) == 0 || !yield(path, value) {
			return
		}
	}
}

func appendSized[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
}

// readOpener shares the memory of p, which must never change. A payload that it cannot read gives
// an opener with no place, so that the timer is still sent.
func readOpener(p payload) (o Opener) {
	if len(p) == 0 || p[0] != openerVersion {
		return Opener{Index: -1, byteOffset: -1}
	}
	p = p[1:]
	o.Row, o.BatchRow, o.line, o.byteOffset = p.number(), p.number(), p.number(), p.number()
	topic := p.bytes()
	o.Log = codecs.Log{Topic: unsafe.String(unsafe.SliceData(topic), len(topic)), Partition: int32(p.number())}
	o.Index, o.inLog = p.number(), p.number() == 1
	if o.inLog {
		o.metadata.Offset = p.number()
		if millis := p.number(); millis != host.NoTime {
			o.metadata.Time = time.UnixMilli(millis)
		}
		o.metadata.Key = p.bytes()
	}
	o.fields = p
	return o
}

// openerWriter makes the payloads of one batch at a time.
type openerWriter struct {
	batch *Batch
	bad   []codecs.BadRecord
	rows  int
	keep  []string
	all   bool
	// indexes has the Opener.Index of each record. It is made on first use.
	indexes []int32
	value   []byte
	// err is the first failure to copy a field.
	err error
}

// recordOf returns the place of a row among its batch's records, which include the bad ones.
func recordOf(row int, bad []codecs.BadRecord) int {
	return row + sort.Search(len(bad), func(i int) bool { return bad[i].Index-i > row })
}

// append is a [host.Step.Payload].
func (w *openerWriter) append(dst []byte, row int) []byte {
	b, record := w.batch, recordOf(row, w.bad)
	place := b.Rows.Place(row)
	log := b.Work.Log(place.Message)
	dst = appendNumbers(append(dst, openerVersion), b.FirstRow+int64(record), int64(record), place.Line, place.Offset)
	dst = appendNumbers(appendSized(dst, log.Topic), int64(log.Partition))
	if _, m, inLog := b.Work.Message(place.Message); inLog {
		millis := int64(host.NoTime)
		if !m.Time.IsZero() {
			millis = m.Time.UnixMilli()
		}
		dst = appendNumbers(dst, w.indexOf(record), 1, m.Offset, millis)
		if m.Key == nil {
			dst = appendNumbers(dst, -1)
		} else {
			dst = appendSized(dst, m.Key)
		}
	} else {
		dst = appendNumbers(dst, -1, 0)
	}
	for i := 0; i < len(w.keep) && w.err == nil; i++ {
		w.value, w.err = b.Rows.AppendKept(w.value[:0], row, i)
		dst = appendSized(appendSized(dst, w.keep[i]), w.value)
	}
	if w.all && w.err == nil {
		w.value, w.err = b.Rows.AppendJSON(w.value[:0], row)
		dst = appendSized(appendSized(dst, KeepAll), w.value)
	}
	return dst
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

func (w *openerWriter) indexOf(record int) int64 {
	if len(w.indexes) > 0 {
		return int64(w.indexes[record])
	}
	before, bad := -1, w.bad
	for i := range w.rows + len(w.bad) {
		var message int
		if len(bad) > 0 && bad[0].Index == i {
			message, bad = bad[0].Place.Message, bad[1:]
		} else {
			message = w.batch.Rows.Place(i - len(w.bad) + len(bad)).Message
		}
		w.indexes = append(w.indexes, -1)
		if message == before {
			w.indexes[i-1] = max(w.indexes[i-1], 0)
			w.indexes[i] = w.indexes[i-1] + 1
		}
		before = message
	}
	return int64(w.indexes[record])
}

// openers are the records behind a batch's timers, as its [codecs.Rows]. They never change.
type openers struct {
	data []byte
	// starts has where each payload starts in data, and where the last ends.
	starts []int
	keep   []string
}

func (o *openers) at(row int) Opener { return readOpener(o.data[o.starts[row]:o.starts[row+1]]) }

func (o *openers) Place(row int) codecs.Place {
	opener := o.at(row)
	return codecs.Place{Message: firstOpener + row, Line: opener.line, Offset: opener.byteOffset}
}

func (*openers) Raw(int) []byte { return nil }

// AppendJSON gives an object of the kept fields, unless the whole record was kept.
func (o *openers) AppendJSON(dst []byte, row int) ([]byte, error) {
	start := len(dst)
	dst = append(dst, '{')
	for path, value := range o.at(row).fields.each {
		if string(path) == KeepAll {
			return append(dst[:start], value...), nil
		}
		dst = append(append(append(jsontext.AppendString(dst, path), ':'), value...), ',')
	}
	return jsontext.Close(dst, '}'), nil
}

// AppendKept goes by the field's path, since the sinks may have changed while the wait was open.
func (o *openers) AppendKept(dst []byte, row, field int) ([]byte, error) {
	for path, value := range o.at(row).fields.each {
		switch string(path) {
		case o.keep[field]:
			return append(dst, value...), nil
		case KeepAll:
			return json.AppendPath(dst, value, o.keep[field]), nil
		}
	}
	return append(dst, "null"...), nil
}

// Opener returns the record behind a timer. message is the number that a [Part] or a
// [codecs.Place] gives, and ok is false if that is one of the chunk's own messages.
func (w *Work) Opener(message int) (_ Opener, ok bool) {
	if message < firstOpener {
		return Opener{}, false
	}
	return w.openers.at(message - firstOpener), true
}

// Message returns one of the chunk's messages, or the one behind a timer, which has no
// payload and no headers. ok is false if the record came in no message of a log.
func (w *Work) Message(message int) (payload []byte, metadata codecs.Metadata, ok bool) {
	if opener, isTimer := w.Opener(message); isTimer {
		return nil, opener.metadata, opener.inLog
	}
	if message < 0 || message >= len(w.Chunk.Metadata) {
		return nil, metadata, false
	}
	return w.Chunk.Messages[message], w.Chunk.Metadata[message], true
}

// IsTimer reports whether the part is a timer's decision.
func (p Part) IsTimer() bool { return p.Message >= firstOpener }
