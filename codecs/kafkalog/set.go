package kafkalog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/sluice-rules/sluice/codecs"
)

// Message is a record of a log. A nil Value is a tombstone, and a nil Key is none.
type Message struct {
	Value []byte
	codecs.Metadata
}

// ParseSet returns the committed messages of a log that is in memory, with or
// without a leading size. They may refer to data. At a fault it returns the
// messages before it, and an error.
func ParseSet(data []byte) ([]Message, error) {
	var d decoder
	_, err := eachPart(context.Background(), data, func(data []byte, p *part) error {
		d.addPart(data, p)
		if len(d.faults) > 0 {
			d.truncate(d.faults[0].Place.Message)
			return errors.New(d.faults[0].Reason)
		}
		if len(d.inflated) > maxParsedBytes {
			return fmt.Errorf("the log unpacks to over %d MiB; read it through a Format", maxParsedBytes>>20)
		}
		return nil
	})
	messages := make([]Message, len(d.values))
	for i := range messages {
		messages[i] = Message{d.values[i], d.metadata[i]}
	}
	return messages, err
}

const maxParsedBytes = 1 << 30

// AppendSet appends messages, in version 0, 1 or 2 of the format. Their offsets
// must rise, or all be -1, as a producer leaves them. Compressed messages share
// one wrapper, and those of version 2 one batch. Times are rounded down to
// milliseconds. It refuses what [ParseSet] would not give back: a time in version
// 0, headers before version 2, or too many bytes.
func AppendSet(dst []byte, version int, codec Compression, messages []Message) ([]byte, error) {
	if err := checkSet(version, codec, messages); err != nil || len(messages) == 0 {
		return dst, err
	}
	render := renderMessages
	if version == 2 {
		render = renderBatch
	}
	set, err := render(version, codec, messages)
	if err != nil {
		return dst, err
	}
	if _, err := ParseSet(set); err != nil {
		return dst, fmt.Errorf("the messages are too large for one set: %w", err)
	}
	return append(dst, set...), nil
}

// AppendSizedSet is [AppendSet] with the set's size in four bytes before it, as a
// produce request or a fetch reply has it.
func AppendSizedSet(dst []byte, version int, codec Compression, messages []Message) ([]byte, error) {
	out, err := AppendSet(append(dst, make([]byte, setSizeBytes)...), version, codec, messages)
	if err != nil {
		return dst, err
	}
	size := len(out) - len(dst) - setSizeBytes
	if size > math.MaxInt32 {
		return dst, errors.New("the messages are too large for one set: its size must be under 2 GiB")
	}
	binary.BigEndian.PutUint32(out[len(dst):], uint32(size))
	return out, nil
}

func checkSet(version int, codec Compression, messages []Message) error {
	if version < 0 || version > 2 {
		return fmt.Errorf("there is no version %d; use 0, 1 or 2", version)
	}
	for i, m := range messages {
		rises := messages[0].Offset >= 0 && (i == 0 || m.Offset > messages[i-1].Offset)
		switch {
		case !rises && (m.Offset != noOffset || messages[0].Offset != noOffset):
			return fmt.Errorf("message %d has offset %d, but offsets must rise from 0 or more, or all be -1", i, m.Offset)
		case version == 2 && m.Offset-messages[0].Offset > math.MaxInt32:
			return fmt.Errorf("message %d has offset %d, too far from the first for one batch", i, m.Offset)
		case !m.Time.IsZero() && (version == 0 || m.Time.UnixMilli() < 0):
			return fmt.Errorf("message %d has a time, which needs version 1 or 2 and cannot precede 1970", i)
		case version < 2 && len(m.Headers) > 0:
			return fmt.Errorf("message %d has headers, which need version 2", i)
		}
	}
	return codec.existsIn(version)
}

func (m *Message) millis() int64 {
	if m.Time.IsZero() {
		return noTime
	}
	return m.Time.UnixMilli()
}

func renderMessages(version int, codec Compression, messages []Message) (set []byte, err error) {
	var (
		base    int64
		wrapper Message
	)
	if version == 1 && codec != None {
		base = max(messages[0].Offset, 0)
	}
	for _, m := range messages {
		wrapper.Offset = m.Offset
		if m.millis() > wrapper.millis() {
			wrapper.Time = m.Time
		}
		m.Offset -= base
		set = appendMessage(set, version, None, m)
	}
	if codec == None {
		return set, nil
	}
	if wrapper.Value, err = deflate(set, codec, version); err != nil {
		return nil, err
	}
	return appendMessage(nil, version, codec, wrapper), nil
}

func appendMessage(dst []byte, version int, codec Compression, m Message) []byte {
	start := len(dst)
	dst = append(appendInt64(dst, m.Offset), 0, 0, 0, 0, 0, 0, 0, 0, byte(version), byte(codec))
	if version == 1 {
		dst = appendInt64(dst, m.millis())
	}
	dst = appendBytes32(appendBytes32(dst, m.Key), m.Value)
	entry(dst[start:]).seal()
	return dst
}

func renderBatch(version int, codec Compression, messages []Message) ([]byte, error) {
	var records, record []byte
	first, latest := &messages[0], int64(noTime)
	var delta int64
	for i, m := range messages {
		// A broker takes only a batch whose records are numbered in order.
		delta = max(m.Offset-first.Offset, int64(i))
		latest = max(latest, m.millis())
		record = binary.AppendVarint(append(record[:0], 0), m.millis()-first.millis())
		record = binary.AppendVarint(record, delta)
		record = binary.AppendVarint(appendVarBytes(appendVarBytes(record, m.Key), m.Value), int64(len(m.Headers)))
		for _, h := range m.Headers {
			record = appendVarBytes(append(binary.AppendVarint(record, int64(len(h.Name))), h.Name...), h.Value)
		}
		records = appendVarBytes(records, record)
	}
	records, err := deflate(records, codec, version)
	if err != nil {
		return nil, err
	}
	// The length, no leader epoch, the version, the checksum and the attributes.
	e := append(appendInt64(nil, first.Offset), 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, byte(version), 0, 0, 0, 0, 0, byte(codec))
	e = binary.BigEndian.AppendUint32(e, uint32(delta))
	e = appendInt64(appendInt64(e, first.millis()), latest)
	// No producer id, epoch or sequence.
	e = append(appendInt64(e, -1), 0xff, 0xff, 0xff, 0xff, 0xff, 0xff)
	e = append(binary.BigEndian.AppendUint32(e, uint32(len(messages))), records...)
	entry(e).seal()
	return e, nil
}

// seal fills in the length and the checksum.
func (e entry) seal() {
	binary.BigEndian.PutUint32(e[lengthAt:], uint32(len(e)-prefixBytes))
	at, sum := e.checksum()
	binary.BigEndian.PutUint32(e[at:], sum)
}

func appendInt64(dst []byte, v int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(v)) }

func lengthOf(field []byte) int64 {
	if field == nil {
		return -1
	}
	return int64(len(field))
}

func appendBytes32(dst, field []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(lengthOf(field))), field...)
}

func appendVarBytes(dst, field []byte) []byte {
	return append(binary.AppendVarint(dst, lengthOf(field)), field...)
}
