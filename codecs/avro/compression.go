package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/decompress"
)

const codecNull = "null"

var (
	codecNames    = []string{codecNull, "deflate", "snappy", "zstandard", "bzip2", "xz"}
	decompressors = map[string]decompress.Codec{
		"deflate": decompress.Deflate, "snappy": decompress.Snappy, "zstandard": decompress.Zstd, "bzip2": decompress.Bzip2, "xz": decompress.XZ,
	}
)

var errLargeBlock = fmt.Errorf("it holds more than the limit of %d MiB", maxBlockBytes>>20)

// expand overwrites dst with the content of a compressed block. After an error
// the length of the result tells how much work was done.
func (b *block) expand(dst []byte, allowance *codecs.Allowance) ([]byte, error) {
	// A buffer that grows takes twice its size.
	limit := min(maxBlockBytes, allowance.Left()/2)
	dst, err := b.expandTo(dst, limit)
	if errors.Is(err, decompress.ErrLimit) {
		err = errLargeBlock
		if limit < maxBlockBytes {
			allowance.Spend(2 * maxBlockBytes)
		}
	}
	allowance.Spend(2 * len(dst))
	return dst, err
}

func (b *block) expandTo(dst []byte, limit int) ([]byte, error) {
	codec, end := decompressors[b.codec], len(b.data)-crc32.Size
	if codec != decompress.Snappy {
		return codec.Append(dst[:0], b.data, limit)
	}
	// Avro puts a checksum after a Snappy block.
	if end < 0 {
		return dst[:0], io.ErrUnexpectedEOF
	}
	dst, err := codec.Append(dst[:0], b.data[:end], limit)
	if err == nil && crc32.ChecksumIEEE(dst) != binary.BigEndian.Uint32(b.data[end:]) {
		err = errors.New("its checksum does not match")
	}
	return dst, err
}
