package push

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// Entry is a broker's message with its metadata, or the notice of a gap. Each takes one offset.
type Entry struct {
	Time         time.Time
	Key, Payload []byte
	Headers      []codecs.Header
	// Receipt is the writer's own.
	Receipt uint64
	// Gap, if set, makes the entry a notice. It ends at Time, and has no payload.
	Gap *pipeline.Gap
}

var errEntry = errors.New("an entry is malformed")

// In a record of version 2, each message is an entry:
//
//	Unix nanoseconds, receipt, key, number of headers, each header's name and value, reason for a gap,
//	and then the gap's start in Unix nanoseconds (0 for none) and its messages, or else the payload
//
// Numbers are uvarints, and each text but the payload follows its length.
func (e *Entry) append(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(e.Time.UnixNano()))
	b = binary.AppendUvarint(b, e.Receipt)
	b = appendText(b, e.Key)
	b = binary.AppendUvarint(b, uint64(len(e.Headers)))
	for _, h := range e.Headers {
		b = appendText(appendText(b, h.Name), h.Value)
	}
	if e.Gap == nil {
		return append(appendText(b, ""), e.Payload...)
	}
	var from int64
	if !e.Gap.From.IsZero() {
		from = e.Gap.From.UnixNano()
	}
	b = binary.AppendUvarint(appendText(b, e.Gap.Reason), uint64(from))
	return binary.AppendUvarint(b, uint64(e.Gap.Messages))
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// parseEntry returns an entry that shares the bytes of data.
func parseEntry(data []byte) (e Entry, err error) {
	number := func() uint64 {
		value, n := binary.Uvarint(data)
		if n <= 0 {
			err = errEntry
			return 0
		}
		data = data[n:]
		return value
	}
	text := func() []byte {
		value, rest, ok := cutText(data)
		if !ok {
			err = errEntry
		}
		data = rest
		return value
	}
	e.Time = time.Unix(0, int64(number()))
	e.Receipt = number()
	e.Key = text()
	for n := number(); n > 0 && err == nil; n-- {
		e.Headers = append(e.Headers, codecs.Header{Name: string(text()), Value: text()})
	}
	reason := text()
	if len(reason) == 0 {
		e.Payload = data
		return e, err
	}
	e.Gap = &pipeline.Gap{To: e.Time, Reason: string(reason)}
	if from := number(); from != 0 {
		e.Gap.From = time.Unix(0, int64(from))
	}
	e.Gap.Messages = int64(number())
	return e, err
}

// AppendEntries is [Log.Append] for entries.
func (l *Log) AppendEntries(entries []Entry) error {
	const usualOverhead = 32
	size := 0
	for i := range entries {
		size += len(entries[i].Key) + len(entries[i].Payload) + usualOverhead
	}
	data, giveBack := borrow(size)
	defer giveBack()
	messages := make([][]byte, len(entries))
	for i := range entries {
		start := len(data)
		data = entries[i].append(data)
		messages[i] = data[start:]
	}
	return l.append(entriesVersion, messages)
}

// Scan visits the entries from an offset on, as far as the log holds them. Nothing may be appended meanwhile.
func (l *Log) Scan(from int64, visit func(Entry)) error {
	r, err := l.newReader(connect.Position{partition: from})
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	atEnd, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		e, found, err := r.peek()
		switch {
		case found:
			visit(e)
			r.skip()
		case err == nil:
			err = r.wait(atEnd)
		}
		if errors.Is(err, context.Canceled) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
