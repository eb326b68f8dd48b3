package push

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A segment is a run of records, and is named after its first offset. A record is
// what one fsync made durable, so only the last of a log can be torn:
//
//	"SLP", version, body bytes (4), messages (4), first offset (8), Unix nanoseconds (8),
//	CRC-32C of the body (4), CRC-32C of all the above (4), body
//
// Numbers are little-endian. In the body each message follows its length as a uvarint.
// In version 1 a message is a payload, and in version 2 an [Entry].
const (
	magic                           = "SLP"
	payloadsVersion, entriesVersion = 1, 2
	headerBytes                     = 36
	// maxRequestBytes bounds one Append, and groupBytes the requests that share a record.
	maxRequestBytes = 256 << 20
	groupBytes      = 1 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	order      = binary.LittleEndian

	errHeader  = errors.New("a record's header is damaged")
	errShort   = errors.New("a record is cut short")
	errBody    = errors.New("a record's checksum is wrong")
	errVersion = errors.New("a record has a version that this program does not know")
)

type record struct {
	version            byte
	first, count, time int64
	// size includes the header.
	size int64
	body []byte
}

// seal fills in the header, for which data starts with room.
func seal(data []byte, version byte, first, count, time int64) {
	h := append(append(data[:0], magic...), version)
	h = order.AppendUint32(order.AppendUint32(h, uint32(len(data)-headerBytes)), uint32(count))
	h = order.AppendUint64(order.AppendUint64(h, uint64(first)), uint64(time))
	h = order.AppendUint32(h, crc32.Checksum(data[headerBytes:], castagnoli))
	order.PutUint32(data[len(h):], crc32.Checksum(h, castagnoli))
}

func isHeader(h []byte) bool {
	return len(h) >= headerBytes && string(h[:3]) == magic && order.Uint32(h[32:]) == crc32.Checksum(h[:32], castagnoli)
}

// readRecord reads the record with the offset first, from a source that has left
// bytes. With errBody the record's size is known.
func readRecord(r io.Reader, left, first int64) (rec record, err error) {
	var h [headerBytes]byte
	if left < headerBytes {
		return rec, errShort
	}
	if _, err := io.ReadFull(r, h[:]); err != nil {
		return rec, err
	}
	rec = record{
		version: h[3], size: headerBytes + bodySize(h[:]), count: int64(order.Uint32(h[8:])),
		first: int64(order.Uint64(h[12:])), time: int64(order.Uint64(h[20:])),
	}
	switch {
	case string(h[:3]) == magic && rec.version > entriesVersion:
		return rec, errVersion
	case !isHeader(h[:]):
		return rec, errHeader
	case rec.first != first:
		return rec, fmt.Errorf("a record starts at offset %d in place of %d", rec.first, first)
	case rec.size > left:
		return rec, errShort
	}
	rec.body = make([]byte, rec.size-headerBytes)
	if _, err := io.ReadFull(r, rec.body); err != nil {
		return rec, err
	}
	if order.Uint32(h[28:]) != crc32.Checksum(rec.body, castagnoli) {
		return rec, errBody
	}
	walk, whole := rec, rec.count > 0
	for whole && walk.count > 0 {
		_, whole = walk.pop()
	}
	if !whole || len(walk.body) > 0 {
		return rec, errors.New("a record's messages do not add up to its length")
	}
	return rec, nil
}

// pop takes the first message off the record.
func (r *record) pop() (message []byte, ok bool) {
	message, r.body, ok = cutText(r.body)
	r.first++
	r.count--
	return message, ok
}

// cutText splits off the bytes that follow their length.
func cutText(data []byte) (text, rest []byte, ok bool) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil, false
	}
	end := n + int(length)
	return data[n:end:end], data[end:], true
}

func bodySize(header []byte) int64 { return int64(order.Uint32(header[4:])) }
