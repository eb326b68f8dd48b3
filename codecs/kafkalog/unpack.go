package kafkalog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/cache"
	"github.com/sluice-rules/sluice/codecs/internal/decompress"
)

const (
	// What a record and a header take in memory beside their bytes, which counts
	// against an entry's allowance.
	recordCost = 128
	headerCost = 48
	// Bounds on the header names that an unpacker remembers.
	maxNames     = 1024
	maxNameBytes = 256
)

// cursor reads fields. Once one does not fit, broken is set and all are empty.
type cursor struct {
	rest   []byte
	broken bool
}

// take returns the next n bytes, or nil for a length of -1.
func (c *cursor) take(n int64) []byte {
	if n == -1 {
		return nil
	}
	if n < 0 || n > int64(len(c.rest)) {
		*c = cursor{broken: true}
		return nil
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) int32() int64 {
	if field := c.take(4); field != nil {
		return int64(entry(field).int32(0))
	}
	return 0
}

func (c *cursor) varint() int64 {
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		*c = cursor{broken: true}
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

func (c *cursor) finished() bool { return !c.broken && len(c.rest) == 0 }

// unpacker collects the records of entries. They refer to the entries' bytes and
// to its own, which last until reset.
type unpacker struct {
	values   [][]byte
	metadata []codecs.Metadata

	headers  []codecs.Header
	inflated []byte
	names    map[string]string
	// budget is what is left of the current entry's allowance.
	budget int
	// memory is that of the whole chunk.
	memory *codecs.Allowance
}

func (u *unpacker) reset() {
	u.truncate(0)
	u.headers, u.inflated = u.headers[:0], u.inflated[:0]
}

func (u *unpacker) truncate(records int) {
	u.values, u.metadata = u.values[:records], u.metadata[:records]
}

func (u *unpacker) add(value []byte, metadata codecs.Metadata) {
	u.values, u.metadata = append(u.values, value), append(u.metadata, metadata)
}

// unpack adds all the records of an entry, or none.
func (u *unpacker) unpack(e entry) error {
	records, headers, inflated := len(u.values), len(u.headers), len(u.inflated)
	u.budget = e.allowance()
	err := e.verify()
	switch {
	case err != nil:
	case e.isBatch():
		err = u.batch(e)
	default:
		err = u.message(e, 0)
	}
	if err != nil {
		u.truncate(records)
		u.headers, u.inflated = u.headers[:headers], u.inflated[:inflated]
	}
	if errors.Is(err, errBomb) {
		return fmt.Errorf("%w, %d bytes", errBomb, e.allowance())
	}
	return err
}

func (u *unpacker) spend(cost int) error {
	u.budget -= cost
	if u.budget < 0 {
		return errBomb
	}
	u.memory.Spend(2 * cost)
	return nil
}

// contents decompresses the data of an entry, if need be.
func (u *unpacker) contents(e entry, data []byte) (_ []byte, err error) {
	codec, version, start := e.compression(), int(e.magic()), len(u.inflated)
	if codec == None {
		return data, nil
	}
	if err := codec.existsIn(version); err != nil {
		return nil, err
	}
	limit := min(u.budget, u.memory.Left()/2)
	u.inflated, err = inflate(u.inflated, data, codec, version, limit)
	if errors.Is(err, decompress.ErrLimit) {
		if limit < u.budget {
			u.memory.Spend(2 * u.budget)
		}
		return nil, errBomb
	}
	if err != nil {
		return nil, fmt.Errorf("its %s data is damaged: %w", codec, err)
	}
	return u.inflated[start:], u.spend(len(u.inflated) - start)
}

func timeOf(ms int64) time.Time {
	if ms == noTime {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// message adds a verified message of version 0 or 1, within depth wrappers.
func (u *unpacker) message(e entry, depth int) error {
	fields := cursor{rest: e[e.keyAt():]}
	own := codecs.Metadata{Offset: e.offset(), Key: fields.take(fields.int32())}
	value := fields.take(fields.int32())
	if !fields.finished() {
		return errors.New("the lengths of its key and value do not add up to its own")
	}
	if e.magic() == 1 {
		own.Time = timeOf(e.int64(messageTimeAt))
	}
	if e.compression() == None {
		u.add(value, own)
		return u.spend(recordCost)
	}
	if depth == maxWrapperDepth {
		return fmt.Errorf("compressed messages are nested deeper than the limit of %d", maxWrapperDepth)
	}
	set, err := u.contents(e, value)
	if err != nil {
		return err
	}
	first := len(u.metadata)
	if err := u.wrapped(set, e.magic(), depth+1); err != nil || e.magic() == 0 {
		return err
	}
	// In version 1 inner offsets are relative, and the wrapper has the last one's
	// place in the log. A producer, which cannot know that, may leave it at 0 or -1.
	inner := u.metadata[first:]
	var base int64
	if last := inner[len(inner)-1].Offset; own.Offset != 0 && own.Offset != noOffset {
		base = own.Offset - last
		if base < 0 {
			return fmt.Errorf("its offset is below %d, that of the last message in it", last)
		}
	}
	for i := range inner {
		inner[i].Offset += base
		if e.attributes()&logAppendTimeBit != 0 {
			inner[i].Time = own.Time
		}
	}
	return nil
}

// wrapped adds the messages in a wrapper, which are at least one.
func (u *unpacker) wrapped(set entry, magic byte, depth int) error {
	for n := 1; n == 1 || len(set) > 0; n++ {
		if len(set) < prefixBytes {
			return fmt.Errorf("inner message %d is cut off", n)
		}
		size, err := set.size()
		switch {
		case err != nil:
		case size > len(set):
			err = errors.New("it is cut off")
		case set.magic() != magic:
			err = fmt.Errorf("its version is %d, and its wrapper's is %d", set.magic(), magic)
		default:
			err = set[:size].verify()
			if err == nil {
				err = u.message(set[:size], depth)
			}
		}
		if err != nil {
			return fmt.Errorf("inner message %d: %w", n, err)
		}
		set = set[size:]
	}
	return nil
}

// batch adds the records of a verified batch.
func (u *unpacker) batch(e entry) error {
	data, err := u.contents(e, e[batchHeaderBytes:])
	if err != nil {
		return err
	}
	records, count := cursor{rest: data}, e.count()
	for n := range count {
		fields := cursor{rest: records.take(records.varint())}
		fields.take(1) // A record's attributes have no meaning.
		ms := e.int64(firstTimeAt) + fields.varint()
		if e.attributes()&logAppendTimeBit != 0 {
			ms = e.int64(maxTimeAt)
		}
		own := codecs.Metadata{Offset: e.offset() + fields.varint(), Time: timeOf(ms), Key: fields.take(fields.varint())}
		if e.offset() == noOffset {
			own.Offset = noOffset
		}
		value := fields.take(fields.varint())
		if own.Headers, err = u.recordHeaders(&fields); err != nil {
			return err
		}
		if !fields.finished() {
			return fmt.Errorf("the lengths in record %d of %d do not add up", n+1, count)
		}
		u.add(value, own)
		if err := u.spend(recordCost); err != nil {
			return err
		}
	}
	if count < 0 || !records.finished() {
		return fmt.Errorf("it counts %d records, which do not fill it", count)
	}
	return nil
}

func (u *unpacker) recordHeaders(fields *cursor) ([]codecs.Header, error) {
	count, first := fields.varint(), len(u.headers)
	if count <= 0 {
		fields.broken = fields.broken || count < 0
		return nil, nil
	}
	for ; count > 0 && !fields.broken; count-- {
		if err := u.spend(headerCost); err != nil {
			return nil, err
		}
		u.headers = append(u.headers, codecs.Header{Name: u.name(fields.take(fields.varint())), Value: fields.take(fields.varint())})
	}
	return u.headers[first:len(u.headers):len(u.headers)], nil
}

// name spares an allocation for a header name that has occurred before.
func (u *unpacker) name(text []byte) string {
	name, known := u.names[string(text)]
	if known {
		return name
	}
	name = string(text)
	if len(name) <= maxNameBytes {
		cache.Put(&u.names, maxNames, name, name)
	}
	return name
}
