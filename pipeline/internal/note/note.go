// Package note keeps a few numbers in a small file beside a store, such as how much
// the store has been given. A store that holds less than its note says has been cut
// or replaced.
//
// A note is rewritten in place, so it needs no new room on a full disk. It is not
// synced, so after a power cut it may be an earlier one, or unreadable.
package note

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
)

// A note is this heading, whose last byte is the version, then each number in eight
// bytes, then the CRC-32C of all that. Numbers are little-endian.
const heading = "SLP\x01"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func encode(numbers []int64) []byte {
	data := []byte(heading)
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint64(data, uint64(n))
	}
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// Write replaces a note. If that fails it removes the note, since none is better than a wrong one.
func Write(path string, numbers ...int64) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.Write(encode(numbers))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		_ = os.Remove(path)
	}
}

// Read returns the count numbers of a note. For a note that is missing or unreadable they are 0, and ok is false.
func Read(path string, count int) (numbers []int64, ok bool) {
	data, _ := os.ReadFile(path)
	numbers = make([]int64, count)
	_, err := binary.Decode(bytes.TrimPrefix(data, []byte(heading)), binary.LittleEndian, numbers)
	if err != nil || !bytes.Equal(data, encode(numbers)) {
		return make([]int64, count), false
	}
	return numbers, true
}
