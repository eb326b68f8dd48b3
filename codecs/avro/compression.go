package avro

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/sluice-rules/sluice/codecs"
)

const codecNull = "null"

var codecNames = []string{codecNull, "deflate", "snappy", "zstandard", "bzip2", "xz"}

var errLargeBlock = fmt.Errorf("it holds more than the limit of %d MiB", maxBlockBytes>>20)

// expander decompresses blocks, and keeps its decoders between them.
type expander struct {
	allowance *codecs.Allowance
	// zstdLimit is the most that zstd expands a block to.
	zstdLimit int
	source    bytes.Reader
	flate     io.ReadCloser
	zstd      *zstd.Decoder
}

// expand overwrites dst with the content of a compressed block. After an error
// the length of the result tells how much work was done.
func (e *expander) expand(dst []byte, codec string, data []byte) ([]byte, error) {
	// A buffer that grows takes twice its size. The limit moves in steps, since zstd is made for one.
	limit := maxBlockBytes
	for limit > 0 && 2*limit > e.allowance.Left() {
		limit /= 2
	}
	dst, err := e.expandTo(dst, codec, data, max(limit, 1))
	if errors.Is(err, errLargeBlock) && limit < maxBlockBytes {
		e.allowance.Spend(2 * maxBlockBytes)
	}
	e.allowance.Spend(2 * min(len(dst), limit))
	return dst, err
}

func (e *expander) expandTo(dst []byte, codec string, data []byte, limit int) (_ []byte, err error) {
	var stream io.Reader
	dst = dst[:0]
	e.source.Reset(data)
	switch codec {
	case "snappy":
		return expandSnappy(dst, data, limit)
	case "zstandard":
		if e.zstdLimit != limit {
			e.zstdLimit = limit
			if e.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(limit))); err != nil {
				return dst, err
			}
		}
		dst, err = e.zstd.DecodeAll(data, dst)
		if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
			err = errLargeBlock
		}
		return dst, err
	case "deflate":
		if e.flate == nil {
			e.flate = flate.NewReader(&e.source)
		}
		stream, err = e.flate, e.flate.(flate.Resetter).Reset(&e.source, nil)
	case "bzip2":
		stream = bzip2.NewReader(&e.source)
	default:
		stream, err = xz.NewReader(&e.source)
	}
	if err != nil {
		return dst, err
	}
	dst, err = appendFrom(dst, stream, limit+1)
	switch {
	case err == nil:
		return dst, errLargeBlock
	case errors.Is(err, io.EOF):
		return dst, nil
	}
	return dst, err
}

func expandSnappy(dst, data []byte, limit int) ([]byte, error) {
	// No element of the format gives more than 64 bytes for 3.
	const maxRatio = 22
	if len(data) < crc32.Size {
		return dst, io.ErrUnexpectedEOF
	}
	data, sum := data[:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	size, err := snappy.DecodedLen(data)
	switch {
	case err != nil || size/maxRatio > len(data):
		return dst, snappy.ErrCorrupt
	case size > limit:
		return dst, errLargeBlock
	}
	if dst, err = snappy.Decode(slices.Grow(dst, size)[:size], data); err != nil {
		return dst, err
	}
	if crc32.ChecksumIEEE(dst) != binary.BigEndian.Uint32(sum) {
		return dst, errors.New("its checksum does not match")
	}
	return dst, nil
}

// appendFrom appends n bytes of r, or fewer with an error. Memory is taken as
// they arrive, since n may be a lie.
func appendFrom(dst []byte, r io.Reader, n int) ([]byte, error) {
	for end := len(dst) + n; len(dst) < end; {
		if len(dst) == cap(dst) {
			dst = slices.Grow(dst, min(end-len(dst), max(len(dst), 16<<10)))
		}
		got, err := r.Read(dst[len(dst):min(cap(dst), end)])
		dst = dst[:len(dst)+got]
		if err != nil && len(dst) < end {
			return dst, err
		}
	}
	return dst, nil
}
