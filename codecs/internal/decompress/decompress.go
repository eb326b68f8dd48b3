// Package decompress undoes every compression that input comes in: that of a block
// within a format, in bounded memory, and that of a whole file, as a stream.
package decompress

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"

	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

// Codec is a compression of blocks.
type Codec uint8

// The codecs. Snappy is a bare block, and LZ4 a frame. An LZ4Block does not tell its
// size, so it takes all the memory that its limit allows.
const (
	Snappy Codec = iota + 1
	Gzip
	Deflate
	Zstd
	LZ4
	LZ4Block
	Brotli
	Bzip2
	XZ
)

var maxRatios = [XZ + 1]int{Snappy: 22, Gzip: 1040, Deflate: 1040, Zstd: 1 << 15, LZ4: 256, LZ4Block: 256}

// CanHold reports whether so many compressed bytes can stand for size bytes. It refutes
// a false size before memory is taken for it.
func (c Codec) CanHold(compressed, size int) bool {
	return size >= 0 && (maxRatios[c] == 0 || size <= compressed*maxRatios[c])
}

// ErrLimit says that a block holds more than it may.
var ErrLimit = errors.New("there are more")

// Fill decompresses a block whose size is known into dst. Its error wraps nothing,
// since the end of a block must not read as the end of the input.
func (c Codec) Fill(dst, src []byte) error {
	out, err := c.Append(dst[:0:len(dst)], src, len(dst))
	if err == nil && len(out) != len(dst) {
		err = fmt.Errorf("there are %d", len(out))
	}
	if err != nil {
		return fmt.Errorf("does not decompress to the %d bytes that it claims: %s", len(dst), err.Error())
	}
	return nil
}

// Append appends the content of a block, and stops with [ErrLimit] as soon as that proves
// to be more than limit bytes. After an error the result tells how much work was done.
// src may be a part of dst.
func (c Codec) Append(dst, src []byte, limit int) ([]byte, error) {
	switch c {
	case Snappy:
		return appendSnappy(dst, src, limit)
	case LZ4Block:
		dst = slices.Grow(dst, limit)
		n, err := lz4.UncompressBlock(src, dst[len(dst):][:limit:limit])
		return dst[:len(dst)+n], err
	}
	d := pool.Get().(*decoders)
	defer pool.Put(d)
	if c == Zstd {
		return d.appendZstd(dst, src, limit)
	}
	d.source.Reset(src)
	defer d.source.Reset(nil)
	content, err := d.open(c)
	if err != nil {
		return dst, err
	}
	dst, err = stream.Append(dst, content, limit)
	if err == nil {
		// Reading on to the end verifies any checksum there.
		_, err = io.ReadFull(content, d.extra[:])
	}
	if err == nil {
		return dst, ErrLimit
	}
	if err == io.EOF { //nolint:errorlint // A wrapped EOF is a block that was cut short.
		return dst, nil
	}
	return dst, err
}

func appendSnappy(dst, src []byte, limit int) ([]byte, error) {
	size, err := s2.DecodedLen(src)
	switch {
	case err != nil || !Snappy.CanHold(len(src), size):
		return dst, s2.ErrCorrupt
	case size > limit:
		return dst, ErrLimit
	}
	dst = slices.Grow(dst, size)
	_, err = s2.Decode(dst[len(dst):][:size], src)
	return dst[:len(dst)+size], err
}

// decoders keeps the state of the codecs from one block to the next.
type decoders struct {
	source bytes.Reader
	extra  [1]byte
	gzip   gzip.Reader
	flate  io.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

var pool = sync.Pool{New: func() any { return &decoders{lz4: lz4.NewReader(nil)} }}

func (d *decoders) open(c Codec) (io.Reader, error) {
	switch c {
	case Gzip:
		return &d.gzip, d.gzip.Reset(&d.source)
	case Deflate:
		if d.flate == nil {
			d.flate = flate.NewReader(&d.source)
		}
		return d.flate, d.flate.(flate.Resetter).Reset(&d.source, nil)
	case LZ4:
		d.lz4.Reset(&d.source)
		return d.lz4, nil
	case Brotli:
		return brotli.NewReader(&d.source), nil
	case Bzip2:
		return bzip2.NewReader(&d.source), nil
	}
	return xz.NewReader(&d.source)
}

// appendZstd starts again with twice the room whenever that runs out. The library's
// stream would take as much memory as a frame claims for its window.
func (d *decoders) appendZstd(dst, src []byte, limit int) (_ []byte, err error) {
	if d.zstd == nil {
		// With a concurrency of 1 it starts no goroutine, and needs no closing.
		if d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)); err != nil {
			return dst, err
		}
	}
	room := max(8*len(src), 1)
	if header := new(zstd.Header); header.Decode(src) == nil && header.HasFCS {
		if header.FrameContentSize > uint64(limit) {
			return dst, ErrLimit
		}
		if !Zstd.CanHold(len(src), int(header.FrameContentSize)) {
			return dst, fmt.Errorf("%d bytes cannot hold the %d that they claim", len(src), header.FrameContentSize)
		}
		room = int(header.FrameContentSize) + 1
	}
	for ; ; room *= 2 {
		dst = slices.Grow(dst, min(room, limit))
		room = min(cap(dst)-len(dst), limit)
		out, err := d.zstd.DecodeAll(src, dst[len(dst):][:0:room])
		if !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return append(dst, out...), err
		} else if room == limit {
			return dst[:len(dst)+room], ErrLimit
		}
	}
}
