package kafkalog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/sluice-rules/sluice/codecs/internal/decompress"
)

// Compression is a codec, by Kafka's number for it.
type Compression uint8

// The codecs. Zstd needs version 2.
const (
	None Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// String returns Kafka's name for the codec.
func (c Compression) String() string {
	if c > Zstd {
		return fmt.Sprintf("codec %d", uint8(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

func (c Compression) existsIn(version int) error {
	if c > Zstd || c == Zstd && version < 2 {
		return fmt.Errorf("version %d has no compression by %s", version, c)
	}
	return nil
}

// Java's snappy library frames blocks after these bytes and two version
// numbers, which writers give in either byte order.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeader     = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlockBytes = 32 << 10
)

var errBomb = errors.New("it unpacks to more than the limit for its size")

var decompressors = [...]decompress.Codec{Gzip: decompress.Gzip, LZ4: decompress.LZ4, Zstd: decompress.Zstd}

// inflate appends at most limit bytes to dst. src may be a part of dst.
func inflate(dst, src []byte, codec Compression, version, limit int) ([]byte, error) {
	if codec == Snappy {
		return inflateSnappy(dst, src, len(dst)+limit)
	}
	if codec == LZ4 && version == 0 {
		src = bytes.Clone(src)
		signLZ4(src, lz4MagicBytes)
	}
	return decompressors[codec].Append(dst, src, limit)
}

func inflateSnappy(dst, src []byte, end int) (_ []byte, err error) {
	if len(src) < len(xerialHeader) || string(src[:len(xerialMagic)]) != xerialMagic {
		return decompress.Snappy.Append(dst, src, end-len(dst))
	}
	for blocks := (cursor{rest: src[len(xerialHeader):]}); len(blocks.rest) > 0 && err == nil; {
		block := blocks.take(blocks.int32())
		if blocks.broken {
			return dst, io.ErrUnexpectedEOF
		}
		dst, err = decompress.Snappy.Append(dst, block, end-len(dst))
	}
	return dst, err
}

const lz4MagicBytes = 4

// signLZ4 sets the checksum of a frame's header to that of the header's bytes
// from start on. LZ4 leaves the magic out of it, and Kafka's version 0 does not.
func signLZ4(frame []byte, start int) {
	const hasContentSize = 1 << 3
	end := lz4MagicBytes + 2
	if len(frame) > end && frame[lz4MagicBytes]&hasContentSize != 0 {
		end += 8
	}
	if len(frame) > end {
		frame[end] = byte(shortXXH32(frame[start:end]) >> 8)
	}
}

// shortXXH32 is the hash XXH32, with seed 0, of fewer than 16 bytes.
func shortXXH32(data []byte) uint32 {
	const p1, p2, p3, p4, p5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	h := p5 + uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		h = bits.RotateLeft32(h+binary.LittleEndian.Uint32(data)*p3, 17) * p4
	}
	for _, c := range data {
		h = bits.RotateLeft32(h+uint32(c)*p5, 11) * p1
	}
	h = (h ^ h>>15) * p2
	h = (h ^ h>>13) * p3
	return h ^ h>>16
}

// deflate compresses src in the form that Kafka's own producer writes.
func deflate(src []byte, codec Compression, version int) (_ []byte, err error) {
	var (
		out    bytes.Buffer
		stream io.WriteCloser
	)
	switch codec {
	case None:
		return src, nil
	case Snappy:
		framed := []byte(xerialHeader)
		for block := range slices.Chunk(src, xerialBlockBytes) {
			framed = appendBytes32(framed, snappy.Encode(nil, block))
		}
		return framed, nil
	case Gzip:
		stream = gzip.NewWriter(&out)
	case LZ4:
		w := lz4.NewWriter(&out)
		stream, err = w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	default:
		stream, err = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1))
	}
	if err != nil {
		return nil, err
	}
	_, err = stream.Write(src)
	err = errors.Join(err, stream.Close())
	if codec == LZ4 && version == 0 {
		signLZ4(out.Bytes(), 0)
	}
	return out.Bytes(), err
}
