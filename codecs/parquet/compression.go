package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const codecNone, codecLZO = 0, 3

// decompressors are indexed by codec. Each fills dst exactly, and stops as soon
// as src proves to hold more.
var decompressors = map[int]struct {
	name string
	// ratio is the most that the codec can expand its input.
	ratio int
	run   func(dst, src []byte) error
}{
	1: {"Snappy", 32, expandSnappy},
	2: {"gzip", 1040, expandGzip},
	4: {"Brotli", maxBufferBytes, expandBrotli},
	5: {"LZ4", 256, expandHadoopLZ4},
	6: {"zstd", 1 << 15, expandZstd},
	7: {"LZ4", 256, expandLZ4},
}

// decompress returns the size bytes that src stands for: itself, or into's.
func decompress(codec int, into *buffer[byte], src []byte, size int) []byte {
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
	case size < 0 || size > len(src)*d.ratio:
		fail("%d bytes of %s cannot hold the %d that they claim", len(src), d.name, size)
	}
	dst := into.resize(size)
	if err := d.run(dst[:size:size], src); err != nil {
		// The end of a page must not read as the end of the input, so err is not wrapped.
		fail("%s data does not decompress to the %d bytes that it claims: %s", d.name, size, err.Error())
	}
	return dst
}

func filled(dst []byte, n int, err error) error {
	if err == nil && n != len(dst) {
		return fmt.Errorf("there are %d", n)
	}
	return err
}

func expandSnappy(dst, src []byte) error {
	n, err := s2.DecodedLen(src)
	err = filled(dst, n, err)
	if err == nil {
		_, err = s2.Decode(dst, src)
	}
	return err
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

func expandZstd(dst, src []byte) error {
	d, err := zstdDecoder()
	if err != nil {
		return err
	}
	out, err := d.DecodeAll(src, dst[:0])
	return filled(dst, len(out), err)
}

func expandLZ4(dst, src []byte) error {
	n, err := lz4.UncompressBlock(src, dst)
	return filled(dst, n, err)
}

// expandHadoopLZ4 also takes the bare block and the LZ4 frame that some writers
// store under the same codec.
func expandHadoopLZ4(dst, src []byte) error {
	if expandHadoopBlocks(dst, src) {
		return nil
	}
	if bytes.HasPrefix(src, []byte("\x04\x22\x4d\x18")) {
		return drain(dst, lz4.NewReader(bytes.NewReader(src)))
	}
	return expandLZ4(dst, src)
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
		n, err := lz4.UncompressBlock(src[:size], dst[:left])
		if err != nil {
			return false
		}
		dst, src, left = dst[n:], src[size:], left-n
	}
	return len(dst) == 0 && len(src) == 0
}

var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

func expandGzip(dst, src []byte) error {
	r := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(r)
	if err := r.Reset(bytes.NewReader(src)); err != nil {
		return err
	}
	return drain(dst, r)
}

func expandBrotli(dst, src []byte) error { return drain(dst, brotli.NewReader(bytes.NewReader(src))) }

// drain reads on to the end of r, which verifies any checksum there.
func drain(dst []byte, r io.Reader) error {
	if _, err := io.ReadFull(r, dst); err != nil {
		return err
	}
	var extra [1]byte
	if n, err := io.ReadFull(r, extra[:]); n > 0 {
		return errors.New("there are more")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
