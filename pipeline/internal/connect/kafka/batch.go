//go:build cgo && !nokafka

package kafka

import (
	"sync"
	"time"
	"unique"
	"unsafe"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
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
	work    *pipeline.Work
	chunk   codecs.Chunk
	owner   *partitionGroup
	headers []codecs.Header
	blocks  []*block
	free    []byte // of the last block
}

func newBatch(first *partition, format codecs.Format) *batch {
	b, _ := batches.Get().(*batch)
	if b == nil {
		b = new(batch)
		b.chunk.OnRelease = b.release
	}
	b.owner = first.group
	b.owner.memory.hold()
	b.chunk.Topic = first.id.Topic
	b.work = &pipeline.Work{Chunk: &b.chunk, Format: format, Origin: first.id.Topic, Partition: first.id.Number, Domain: b.owner.domain}
	return b
}

// fresh counts the messages that are to be decided.
func (b *batch) fresh() int64 {
	if b.work.Replay {
		return 0
	}
	return int64(len(b.chunk.Messages))
}

func (b *batch) add(m *native.Message, log *codecs.Log) {
	metadata := codecs.Metadata{Offset: m.Offset(), Key: b.keep(m.Key()), Log: log}
	if millis := m.Millis(); millis >= 0 {
		metadata.Time = time.UnixMilli(millis)
	}
	first := len(b.headers)
	for name, value := range m.Headers() {
		// Interning gives a string that outlives the batch, and mostly allocates nothing.
		interned := unique.Make(unsafe.String(unsafe.SliceData(name), len(name))).Value()
		b.headers = append(b.headers, codecs.Header{Name: interned, Value: b.keep(value)})
	}
	if end := len(b.headers); end > first {
		metadata.Headers = b.headers[first:end:end]
	}
	b.chunk.Messages = append(b.chunk.Messages, b.keep(m.Value()))
	b.chunk.Metadata = append(b.chunk.Metadata, metadata)
	b.work.Position = metadata.Offset + 1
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
	b.owner.memory.release()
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
