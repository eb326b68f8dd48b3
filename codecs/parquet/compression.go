package parquet

import (
	"bytes"
	"encoding/binary"

	"github.com/sluice-rules/sluice/codecs/internal/decompress"
)

const codecNone, codecLZO, codecHadoopLZ4 = 0, 3, 5

var decompressors = map[int]struct {
	name string
	decompress.Codec
}{
	1: {"Snappy", decompress.Snappy}, 2: {"gzip", decompress.Gzip}, 4: {"Brotli", decompress.Brotli},
	codecHadoopLZ4: {"LZ4", decompress.LZ4Block}, 6: {"zstd", decompress.Zstd}, 7: {"LZ4", decompress.LZ4Block},
}

// expand returns the size bytes that src stands for: itself, or into's.
func expand(codec int, into *buffer[byte], src []byte, size int) []byte {
	d, known := decompressors[codec]
	switch {
	case codec == codecNone:
		return src
	case size == 0:
		return nil
	case codec == codecLZO:
		fail("LZO compression is not supported: write the file with another codec")
	case !known:
		fail("unknown compression %d", codec)
	case !d.CanHold(len(src), size):
		fail("%d bytes of %s cannot hold the %d that they claim", len(src), d.name, size)
	}
	dst := into.resize(size)
	// Some writers store a bare block or a frame under Hadoop's codec.
	if codec == codecHadoopLZ4 && expandHadoopBlocks(dst, src) {
		return dst
	} else if codec == codecHadoopLZ4 && bytes.HasPrefix(src, []byte("\x04\x22\x4d\x18")) {
		d.Codec = decompress.LZ4
	}
	if err := d.Fill(dst, src); err != nil {
		fail("%s data %w", d.name, err)
	}
	return dst
}

// expandHadoopBlocks reads blocks that each give their size and then any number
// of compressed parts.
func expandHadoopBlocks(dst, src []byte) bool {
	for left := 0; len(src) >= 4; {
		size := int(binary.BigEndian.Uint32(src))
		src = src[4:]
		if left == 0 {
			left = size
			continue
		}
		if size > len(src) || left > len(dst) {
			return false
		}
		part, err := decompress.LZ4Block.Append(dst[:0], src[:size], left)
		if err != nil {
			return false
		}
		dst, src, left = dst[len(part):], src[size:], left-len(part)
	}
	return len(dst) == 0 && len(src) == 0
}
