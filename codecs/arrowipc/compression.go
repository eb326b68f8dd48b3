package arrowipc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

const codecLZ4, codecZstd = 0, 1

// maxRatio is the most that each codec can expand its input.
var maxRatio = [...]int64{codecLZ4: 256, codecZstd: 1 << 15}

// compression holds the expanded buffers of a batch. A buffer can only be
// expanded from its start, so that is done once for all the batch's chunks.
type compression struct {
	codec   int64
	buffers []expansion
	total   atomic.Int64
}

type expansion struct {
	mu    sync.Mutex
	done  bool
	bytes []byte // borrowed
	err   error
}

func parseCompression(message, record table, buffers int) (*compression, error) {
	t := record.table(recordCompression)
	codec := t.int(0, 1, codecLZ4)
	if !t.present() {
		switch name := experimentalCodec(message); name {
		case "", "uncompressed":
			return nil, nil
		case "lz4", "lz4_frame":
		case "zstd":
			codec = codecZstd
		default:
			return nil, fmt.Errorf("unknown compression %.40q", name)
		}
	}
	if codec != codecLZ4 && codec != codecZstd || t.int(1, 1, 0) != 0 {
		return nil, fmt.Errorf("unknown compression %d, method %d", codec, t.int(1, 1, 0))
	}
	return &compression{codec: codec, buffers: make([]expansion, buffers)}, nil
}

// experimentalCodec returns the compression as Arrow 0.17 named it.
func experimentalCodec(message table) string {
	pairs := message.vector(messageMetadata, 4)
	for i := range pairs.len {
		if pair := pairs.table(i); string(pair.text(0)) == "ARROW:experimental_compression" {
			return strings.ToLower(string(pair.text(1)))
		}
	}
	return ""
}

func (c *compression) free() {
	for i := range c.buffers {
		if b := c.buffers[i].bytes; b != nil {
			columnar.GiveBack(b)
		}
	}
}

// expander is one worker's decompressors.
type expander struct {
	// allowance is the loader's too.
	allowance *codecs.Allowance
	lz4       *lz4.Reader
	zstd      *zstd.Decoder
	source    bytes.Reader
}

// buffer returns the content of buffer i of a compressed batch.
func (x *expander) buffer(b *batch, i int) ([]byte, error) {
	e := &b.compression.buffers[i]
	e.mu.Lock()
	defer e.mu.Unlock()
	x.fill(e, b, i)
	return e.bytes, e.err
}

// share expands those buffers of the fields that no other worker is busy with.
// Workers on the same batch would otherwise queue behind one another.
func (x *expander) share(b *batch, fields []*field) {
	for _, f := range fields {
		for i := b.nodes[f.node].first; i < b.nodes[f.node].end; i++ {
			x.tryFill(b, i)
		}
		x.share(b, f.children)
	}
}

func (x *expander) tryFill(b *batch, i int) {
	if e := &b.compression.buffers[i]; e.mu.TryLock() {
		defer e.mu.Unlock()
		x.fill(e, b, i)
	}
}

func (x *expander) fill(e *expansion, b *batch, i int) {
	if !e.done {
		e.bytes, e.err = x.expand(b, b.buffers[i])
		e.done = true
	}
}

func (x *expander) expand(b *batch, stored span) ([]byte, error) {
	const prefix = 8
	switch {
	case stored.len == 0:
		return nil, nil
	case stored.len < prefix:
		return nil, errors.New("a compressed buffer has no length")
	case stored.len > maxLoadBytes:
		return nil, errTooBig
	}
	var src []byte
	if b.body.file == nil {
		src = b.body.memory[stored.start:stored.end()]
	} else {
		src = columnar.Borrow(int(stored.len))
		defer columnar.GiveBack(src)
		if err := readAt(b.body.file, src, b.body.base+stored.start); err != nil {
			return nil, err
		}
	}
	c := b.compression
	size, packed := int64(binary.LittleEndian.Uint64(src)), src[prefix:]
	plain := size == -1
	if plain {
		size = int64(len(packed))
	}
	switch {
	case size == 0:
		return nil, nil
	case size < 0 || size > int64(len(packed))*maxRatio[c.codec]:
		return nil, fmt.Errorf("%d compressed bytes cannot hold the %d that they claim", len(packed), size)
	case c.total.Add(size) > maxLoadBytes:
		return nil, fmt.Errorf("%w once decompressed: write smaller batches", errTooBig)
	}
	x.allowance.Spend(int(size))
	dst := columnar.Borrow(int(size))
	if plain {
		copy(dst, packed)
	} else if err := x.decompress(c.codec, dst, packed); err != nil {
		columnar.GiveBack(dst)
		return nil, fmt.Errorf("a buffer does not decompress to the %d bytes that it claims: %w", size, err)
	}
	return dst, nil
}

// decompress fills dst exactly, and stops as soon as src proves to hold more.
func (x *expander) decompress(codec int64, dst, src []byte) (err error) {
	if codec == codecZstd {
		if x.zstd == nil {
			x.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
			if err != nil {
				return err
			}
		}
		out, err := x.zstd.DecodeAll(src, dst[:0:len(dst)])
		if err == nil && len(out) != len(dst) {
			return fmt.Errorf("there are %d", len(out))
		}
		return err
	}
	if x.lz4 == nil {
		x.lz4 = lz4.NewReader(nil)
	}
	x.source.Reset(src)
	x.lz4.Reset(&x.source)
	if n, err := io.ReadFull(x.lz4, dst); err != nil {
		return fmt.Errorf("after %d: %v", n, err) //nolint:errorlint // The end of a frame must not read as the end of the input.
	}
	// Reading on to the frame's end verifies its checksum.
	var extra [1]byte
	if n, err := x.lz4.Read(extra[:]); n > 0 {
		return errors.New("there are more")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
