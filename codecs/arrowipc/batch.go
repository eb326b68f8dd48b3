package arrowipc

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// Slots of the RecordBatch table in Arrow's Message.fbs.
const recordLength, recordNodes, recordBuffers, recordCompression, recordVariadicCounts = 0, 1, 2, 3, 4

var (
	errDamagedHeader = errors.New("the message's header is damaged")
	errTooBig        = fmt.Errorf("the values take more than %d MiB in memory", maxLoadBytes>>20)
)

// batch is a stored record batch or dictionary batch. Its metadata agrees with
// its layout and its buffers lie within its body; what they hold is unchecked.
// The chunks that are cut from it share it across goroutines.
type batch struct {
	schema       *schema
	layout       *layout
	dictionaries []*dictionary
	number       int // counts the input's record batches from 1
	rows         int64
	nodes        []node
	buffers      []span
	body         body
	compression  *compression // nil for a plain body
	// holders counts those who must release the batch, less the first.
	holders atomic.Int32
}

// node is a stored array, whose buffers are batch.buffers[first:end].
type node struct {
	length, nulls int64
	first, end    int
}

// span is a range of bytes or of values.
type span struct{ start, len int64 }

func (s span) end() int64 { return s.start + s.len }

// within says whether s is a range of something that is size long.
func (s span) within(size int64) bool {
	return s.start >= 0 && s.len >= 0 && s.start <= size && s.len <= size-s.start
}

func parseBatch(message, t table, s *schema, l *layout) (*batch, error) {
	nodes, buffers := t.vector(recordNodes, 16), t.vector(recordBuffers, 16)
	b := &batch{schema: s, layout: l, rows: t.int(recordLength, 8, 0)}
	var err error
	if b.compression, err = parseCompression(message, t, buffers.len); err != nil {
		return nil, err
	}
	variadic := t.vector(recordVariadicCounts, 8)
	switch {
	case message.buf.damaged:
		return nil, errDamagedHeader
	case b.rows < 0 || b.rows > maxLength:
		return nil, fmt.Errorf("a count of %d rows is outside 0 to %d", b.rows, maxLength)
	case nodes.len != len(l.nodes):
		return nil, fmt.Errorf("%d arrays are stored where the schema has %d", nodes.len, len(l.nodes))
	}

	b.nodes = make([]node, nodes.len)
	next, views := 0, 0
	for i, f := range l.nodes {
		n := node{length: nodes.word(2 * i), nulls: nodes.word(2*i + 1), first: next}
		if n.length < 0 || n.length > maxLength || n.nulls > n.length {
			return nil, f.blame(fmt.Errorf("%d values with %d nulls are impossible", n.length, n.nulls))
		}
		switch id := f.Type.ID(); {
		case id == arrow.STRING_VIEW || id == arrow.BINARY_VIEW:
			if views == variadic.len || uint64(variadic.word(views)) > uint64(buffers.len) {
				return nil, f.blame(errors.New("the count of data buffers is missing or wrong"))
			}
			next += int(variadic.word(views))
			views++
		case arrow.IsUnion(id) && message.int(messageVersion, 2, 0) == versionV4:
			if n.nulls > 0 {
				return nil, f.blame(errors.New("a union with nulls of its own, from before Arrow 1.0, is not supported"))
			}
			n.first++
			next++
		}
		next += bufferCount(cmp.Or(f.storage, f.Type).ID())
		n.end = next
		b.nodes[i] = n
	}
	if next != buffers.len {
		return nil, fmt.Errorf("%d buffers are stored where the schema has %d", buffers.len, next)
	}
	for _, f := range l.columns {
		if length := b.nodes[f.node].length; length != b.rows {
			return nil, f.blame(fmt.Errorf("%d values are stored for %d rows", length, b.rows))
		}
	}

	size := message.int(messageBodyLength, 8, 0)
	b.buffers = make([]span, buffers.len)
	for i, n := range b.nodes {
		for j := n.first; j < n.end; j++ {
			buffer := span{buffers.word(2 * j), buffers.word(2*j + 1)}
			if buffer.len == 0 {
				continue // some writers give an absent buffer any position
			}
			if !buffer.within(size) {
				return nil, l.nodes[i].blame(fmt.Errorf("a buffer of %d bytes at %d lies outside the body of %d", buffer.len, buffer.start, size))
			}
			b.buffers[j] = buffer
		}
	}
	return b, nil
}

func (b *batch) retain() { b.holders.Add(1) }

func (b *batch) release() {
	if b.holders.Add(-1) >= 0 {
		return
	}
	if b.body.free != nil {
		b.body.free()
	}
	if b.compression != nil {
		b.compression.free()
	}
}
