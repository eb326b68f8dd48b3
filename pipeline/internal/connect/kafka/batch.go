//go:build cgo && !nokafka

package kafka

import (
	"slices"
	"sync"
	"time"
	"unique"
	"unsafe"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
	"github.com/sluice-rules/sluice/pipeline/internal/replay"
)

const (
	blockSize = 64 << 10
	// maxBatchBytes ends a round of reading before the batch size does.
	maxBatchBytes = 2 << 20
)

type block = [blockSize]byte

var (
	blocks  = sync.Pool{New: func() any { return new(block) }}
	batches sync.Pool
)

// batch is a work with its memory. It holds copies, since one message of
// librdkafka's keeps a whole fetch of all partitions alive.
type batch struct {
	// work is not reused, since others may know it for longer than its chunk lives.
	work  *pipeline.Work
	chunk codecs.Chunk
	// state, if set, is held until the batch is released, since a worker may count it after its epoch.
	state *replay.State
	// lacks counts the batch if it has no headers, and is otherwise nil.
	lacks *Headers

	headers []codecs.Header
	blocks  []*block
	free    []byte // of the last block
}

// newBatch returns an empty batch whose first message is a cursor's next.
func newBatch(first *cursor, config *Config) *batch {
	b, _ := batches.Get().(*batch)
	if b == nil {
		b = new(batch)
		b.chunk.OnRelease = b.release
	}
	// The count comes first, so that Require cannot miss the batch.
	config.Headers.lacking.Add(1)
	if config.Headers.required.Load() {
		config.Headers.lacking.Add(-1)
	} else {
		b.lacks = config.Headers
	}
	b.chunk.Topic = first.id.Topic
	b.work = &pipeline.Work{Chunk: &b.chunk, Format: config.Format, Origin: first.id.Topic, Partition: first.id.Number, Replay: first.replaying()}
	return b
}

// fresh counts the messages that are to be decided.
func (b *batch) fresh() int64 {
	if b.work.Replay {
		return 0
	}
	return int64(len(b.chunk.Messages))
}

// take adds a cursor's next message, and returns its size. log is set in a batch of several partitions.
func (b *batch) take(from *cursor, m *native.Message, log *codecs.Log) int {
	before := b.chunk.Bytes
	metadata := codecs.Metadata{Offset: m.Offset(), Key: b.keep(m.Key()), Log: log}
	if millis := m.Millis(); millis >= 0 {
		metadata.Time = time.UnixMilli(millis)
	}
	if b.lacks == nil {
		first := len(b.headers)
		for name, value := range m.Headers() {
			// Interning gives a string that outlives the batch, and mostly allocates nothing.
			interned := unique.Make(unsafe.String(unsafe.SliceData(name), len(name))).Value()
			b.headers = append(b.headers, codecs.Header{Name: interned, Value: b.keep(value)})
		}
		metadata.Headers = slices.Clip(b.headers[first:])
	}
	b.chunk.Messages = append(b.chunk.Messages, b.keep(m.Value()))
	b.chunk.Metadata = append(b.chunk.Metadata, metadata)
	b.work.Position, from.offset = metadata.Offset+1, metadata.Offset+1
	return b.chunk.Bytes - before
}

// keep copies bytes to a multiple of 8, where Arrow's buffers can be read in
// place. Nil stays nil and empty stays empty.
func (b *batch) keep(data []byte) []byte {
	if data == nil {
		return nil
	}
	size := (len(data) + 7) &^ 7
	b.chunk.Bytes += len(data)
	switch {
	case size == 0 || size > blockSize:
		return append([]byte{}, data...)
	case size > len(b.free):
		fresh := blocks.Get().(*block)
		b.blocks, b.free = append(b.blocks, fresh), fresh[:]
	}
	kept := b.free[:len(data):len(data)]
	copy(kept, data)
	b.free = b.free[size:]
	return kept
}

func (b *batch) release() {
	if b.state != nil {
		b.state.Release()
	}
	if b.lacks != nil {
		b.lacks.lacking.Add(-1)
	}
	for _, used := range b.blocks {
		blocks.Put(used)
	}
	*b = batch{
		chunk:   codecs.Chunk{Messages: emptied(b.chunk.Messages), Metadata: emptied(b.chunk.Metadata), OnRelease: b.chunk.OnRelease},
		headers: emptied(b.headers), blocks: emptied(b.blocks),
	}
	batches.Put(b)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
