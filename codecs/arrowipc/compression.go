package arrowipc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/decompress"
)

const codecLZ4, codecZstd = 0, 1

var decompressors = [...]decompress.Codec{codecLZ4: decompress.LZ4, codecZstd: decompress.Zstd}

// compression holds the expanded buffers of a batch. A buffer can only be
// expanded from its start, so that is done once for all the batch's chunks.
type compression struct {
	codec   decompress.Codec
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
		// Arrow 0.17 named the compression in the metadata.
		switch name := strings.ToLower(message.vector(messageMetadata, 4).valueOf("ARROW:experimental_compression")); name {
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
	return &compression{codec: decompressors[codec], buffers: make([]expansion, buffers)}, nil
}

func (c *compression) free() {
	for i := range c.buffers {
		if b := c.buffers[i].bytes; b != nil {
			columnar.GiveBack(b)
		}
	}
}

// expanded returns the content of buffer i of a compressed batch.
func (l *loader) expanded(b *batch, i int) ([]byte, error) {
	e := &b.compression.buffers[i]
	e.mu.Lock()
	defer e.mu.Unlock()
	l.fill(e, b, i)
	return e.bytes, e.err
}

// share expands those buffers of the fields that no other worker is busy with.
// Workers on the same batch would otherwise queue behind one another.
func (l *loader) share(b *batch, fields []*field) {
	for _, f := range fields {
		for i := b.nodes[f.node].first; i < b.nodes[f.node].end; i++ {
			l.tryFill(b, i)
		}
		l.share(b, f.children)
	}
}

func (l *loader) tryFill(b *batch, i int) {
	if e := &b.compression.buffers[i]; e.mu.TryLock() {
		defer e.mu.Unlock()
		l.fill(e, b, i)
	}
}

func (l *loader) fill(e *expansion, b *batch, i int) {
	if !e.done {
		e.bytes, e.err = l.expand(b, b.buffers[i])
		e.done = true
	}
}

func (l *loader) expand(b *batch, stored span) ([]byte, error) {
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
	case !c.codec.CanHold(len(packed), int(size)):
		return nil, fmt.Errorf("%d compressed bytes cannot hold the %d that they claim", len(packed), size)
	case c.total.Add(size) > maxLoadBytes:
		return nil, fmt.Errorf("%w once decompressed: write smaller batches", errTooBig)
	}
	l.allowance.Spend(int(size))
	dst := columnar.Borrow(int(size))
	if plain {
		copy(dst, packed)
	} else if err := c.codec.Fill(dst, packed); err != nil {
		columnar.GiveBack(dst)
		return nil, fmt.Errorf("a buffer %w", err)
	}
	return dst, nil
}
