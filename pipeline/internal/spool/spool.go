// Package spool keeps blocks of bytes in a temporary file until all the input
// has been seen.
package spool

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/snappy"
)

const headerBytes = 8

// Spool is a queue of blocks on disk. The zero value is empty. The file does not
// outlive the process, so its layout has no version.
type Spool struct {
	file *os.File
	size int64
}

// Pack appends a block in the form that [Spool.Write] takes. It is the costly
// half of writing, and any goroutine may call it.
func Pack(dst, block []byte) []byte {
	packed := snappy.Encode(nil, block)
	return append(binary.LittleEndian.AppendUint64(dst, uint64(len(packed))), packed...)
}

// Write adds packed blocks.
func (s *Spool) Write(packed []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "sluice-spool-"); err != nil {
			return explain(err)
		}
		// Without its name, not even a kill leaves it behind.
		_ = os.Remove(s.file.Name())
	}
	n, err := s.file.Write(packed)
	s.size += int64(n)
	return explain(err)
}

// Size is the position after the last block.
func (s *Spool) Size() int64 { return s.size }

// Read returns the block at a position, in new memory, and the position of the
// next. The first is at 0, and io.EOF follows the last.
func (s *Spool) Read(at int64) (block []byte, next int64, err error) {
	if at >= s.size {
		return nil, at, io.EOF
	}
	var header [headerBytes]byte
	if _, err := s.file.ReadAt(header[:], at); err != nil {
		return nil, at, explain(err)
	}
	packed := make([]byte, binary.LittleEndian.Uint64(header[:]))
	if _, err := s.file.ReadAt(packed, at+headerBytes); err != nil {
		return nil, at, explain(err)
	}
	block, err = snappy.Decode(nil, packed)
	return block, at + headerBytes + int64(len(packed)), explain(err)
}

// Close removes the file.
func (s *Spool) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("this output needs temporary space (set TMPDIR to move it): %w", err)
}
