package kafkalog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/sluice-rules/sluice/codecs"
)

// Positions in an entry. Every version starts with an offset and a length, and
// has its version number, the magic, at the same place.
const (
	lengthAt    = 8
	prefixBytes = 12
	magicAt     = 16

	messageChecksumAt   = 12
	messageAttributesAt = 17
	messageTimeAt       = 18
	minMessageBytes     = 26

	batchChecksumAt   = 17
	batchAttributesAt = 21
	lastDeltaAt       = 23
	firstTimeAt       = 27
	maxTimeAt         = 35
	producerAt        = 43
	countAt           = 57
	batchHeaderBytes  = 61
)

// The bits of the attributes.
const (
	compressionMask  = 7
	logAppendTimeBit = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

const (
	maxEntryBytes    = codecs.MaxRecordBytes
	maxUnpackedBytes = 128 << 20
	maxWrapperDepth  = 8
	// noTime is the timestamp of a record that has none.
	noTime = -1
	// noOffset is the offset of a record that no broker has placed in a log.
	noOffset = -1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// entry is the unit that a log is a sequence of: a message of version 0 or 1,
// which may wrap others, or a batch of version 2. All is big-endian.
type entry []byte

func (e entry) int32(at int) int   { return int(int32(binary.BigEndian.Uint32(e[at:]))) }
func (e entry) int64(at int) int64 { return int64(binary.BigEndian.Uint64(e[at:])) }

func (e entry) offset() int64   { return e.int64(0) }
func (e entry) magic() byte     { return e[magicAt] }
func (e entry) producer() int64 { return e.int64(producerAt) }
func (e entry) isBatch() bool   { return e.magic() == 2 && len(e) >= batchHeaderBytes }
func (e entry) isControl() bool { return e.isBatch() && e.attributes()&controlBit != 0 }

// inTransaction reports whether the entry holds data that a marker must settle.
func (e entry) inTransaction() bool {
	return e.isBatch() && e.attributes()&(transactionalBit|controlBit) == transactionalBit
}

// size is the length of the whole entry, of which it needs only the prefix.
func (e entry) size() (int, error) {
	length := e.int32(lengthAt)
	if length < minMessageBytes-prefixBytes || length > maxEntryBytes {
		return 0, fmt.Errorf("its length is given as %d bytes, outside the range of %d bytes to %d MiB",
			length, minMessageBytes-prefixBytes, maxEntryBytes>>20)
	}
	return prefixBytes + length, nil
}

func (e entry) attributes() uint16 {
	if e.isBatch() {
		return binary.BigEndian.Uint16(e[batchAttributesAt:])
	}
	return uint16(e[messageAttributesAt])
}

func (e entry) compression() Compression { return Compression(e.attributes() & compressionMask) }

// count is the number of records, as far as the header tells.
func (e entry) count() int {
	if e.isBatch() {
		return e.int32(countAt)
	}
	return 1
}

// keyAt is where a message has the length of its key. Version 1 puts a time first.
func (e entry) keyAt() int { return messageTimeAt + 8*int(e.magic()) }

// checksum returns where the checksum is stored and what it should be.
func (e entry) checksum() (at int, sum uint32) {
	if e.isBatch() {
		return batchChecksumAt, crc32.Checksum(e[batchAttributesAt:], castagnoli)
	}
	return messageChecksumAt, crc32.ChecksumIEEE(e[magicAt:])
}

// verify checks the version, that the header is whole, and the checksum.
func (e entry) verify() error {
	switch {
	case e.magic() > 2:
		return fmt.Errorf("its version is %d, and only 0, 1 and 2 exist", e.magic())
	case !e.isBatch() && (e.magic() == 2 || len(e) < e.keyAt()+8):
		return fmt.Errorf("its %d bytes are too few for version %d", len(e), e.magic())
	}
	at, sum := e.checksum()
	if stored := binary.BigEndian.Uint32(e[at:]); stored != sum {
		return fmt.Errorf("its CRC is %08x, but its bytes give %08x", stored, sum)
	}
	return nil
}

// allowance is the most memory that the entry's records may take. It is known
// before they are unpacked, so that a reader can bound a chunk by it, and it is
// the entry's own, so that a refusal does not depend on the size of chunks. The
// ratio is past the best that gzip, snappy and LZ4 can do.
func (e entry) allowance() int {
	if e.compression() == None {
		return int(min(maxUnpackedBytes, int64(len(e))*headerCost/2))
	}
	return int(min(maxUnpackedBytes, 1<<20+1100*int64(len(e))))
}
