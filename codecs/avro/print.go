package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/scalar"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// cursor is the rest of a record that a program has checked.
type cursor []byte

func (c *cursor) take(n int) []byte {
	data := (*c)[:n]
	*c = (*c)[n:]
	return data
}

func (c *cursor) long() int64 {
	n, end := readLong(*c, 0)
	c.take(end)
	return n
}

func (c *cursor) bytes() []byte { return c.take(int(c.long())) }

// data reads bytes, a string or a fixed.
func (c *cursor) data(s *shape) []byte {
	if s.kind == kindFixed {
		return c.take(s.size)
	}
	return c.bytes()
}

// more reports whether an array or a map has another item. The count of those
// left in the current block starts at zero.
func (c *cursor) more(left *uint64) bool {
	if *left == 0 {
		var end int
		*left, end = readCount(*c, 0)
		c.take(end)
		if *left == 0 {
			return false
		}
	}
	*left--
	return true
}

// printer writes values as JSON.
type printer struct {
	floats jsontext.Floats
	cursor
	// limit is the length of the output at which printing stops.
	limit    int
	decimals scalar.Decimals
}

func (p *printer) print(dst []byte, s *shape, value []byte) ([]byte, error) {
	p.cursor, p.limit = value, len(dst)+codecs.MaxRecordBytes
	out := p.value(dst, s)
	if len(out) > p.limit {
		return dst, fmt.Errorf("an Avro value is longer as JSON than the limit of %d MiB", codecs.MaxRecordBytes>>20)
	}
	return out, nil
}

func (p *printer) value(dst []byte, s *shape) []byte {
	if s.logical != plain {
		return p.logical(dst, s)
	}
	return p.stored(dst, s)
}

// stored prints a value as if it had no meaning.
func (p *printer) stored(dst []byte, s *shape) []byte {
	switch s.kind {
	case kindNull:
		return append(dst, "null"...)
	case kindBoolean:
		return strconv.AppendBool(dst, p.take(1)[0] == 1)
	case kindInt, kindLong:
		return strconv.AppendInt(dst, p.long(), 10)
	case kindFloat:
		return p.floats.Append(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(p.take(4)))), 32)
	case kindDouble:
		return p.floats.Append(dst, math.Float64frombits(binary.LittleEndian.Uint64(p.take(8))), 64)
	case kindBytes, kindFixed:
		return jsontext.AppendBase64(dst, p.data(s))
	case kindString:
		return jsontext.AppendString(dst, p.bytes())
	case kindEnum:
		return jsontext.AppendString(dst, s.symbols[p.long()])
	case kindUnion:
		return p.value(dst, s.branches[p.long()])
	case kindArray:
		dst = append(dst, '[')
		for left := uint64(0); len(dst) <= p.limit && p.more(&left); {
			dst = append(p.value(dst, s.item), ',')
		}
		return jsontext.Close(dst, ']')
	case kindMap:
		dst = append(dst, '{')
		for left := uint64(0); len(dst) <= p.limit && p.more(&left); {
			dst = append(jsontext.AppendString(dst, p.bytes()), ':')
			dst = append(p.value(dst, s.item), ',')
		}
	default:
		dst = append(dst, '{')
		for i := 0; len(dst) <= p.limit && i < len(s.fields); i++ {
			dst = append(jsontext.AppendString(dst, s.fields[i].name), ':')
			dst = append(p.value(dst, s.fields[i].shape), ',')
		}
	}
	return jsontext.Close(dst, '}')
}

func (p *printer) logical(dst []byte, s *shape) []byte {
	switch s.logical {
	case countedTime:
		count := p.long()
		if s.time.Kind == scalar.Day {
			count *= scalar.SecondsPerDay
		}
		return scalar.AppendTime(dst, s.time.Kind, count, s.time.Unit)
	case connectTime:
		return s.time.FromCount(p.long()).Append(dst, s.time.Unit)
	case textTime, structuredTime:
		start := p.cursor
		// An instant in text keeps the offset that it was written with.
		if t, ok := p.time(s); ok && (s.logical == structuredTime || t.Kind != scalar.Instant || !t.HasText()) {
			return t.Append(dst, s.time.Unit)
		}
		p.cursor = start
		return p.stored(dst, s)
	case interval:
		months, days, millis := splitInterval(p.data(s))
		return scalar.AppendInterval(dst, months, days, millis*1e6)
	case uuid:
		return append(scalar.AppendUUID(append(dst, '"'), p.data(s)), '"')
	}
	unscaled, scale, ok := p.decimal(s)
	if !ok {
		return jsontext.AppendBase64(dst, unscaled)
	}
	return p.decimals.AppendText(dst, unscaled, scale)
}
