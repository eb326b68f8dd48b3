package columnar

import (
	"fmt"
	"io"
	"math/bits"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

// smallestBuffer is large enough for the allocator to align it for any value.
const smallestBuffer = 64

// ArrayBytes is about what an array costs beside its values.
const ArrayBytes = 1024

// pools holds the buffers that outlive a chunk, by the logarithm of their size.
var pools [bits.UintSize]sync.Pool

// Borrow returns n bytes with any content.
func Borrow(n int) []byte {
	class := bits.Len(uint(max(n, smallestBuffer) - 1))
	if b, ok := pools[class].Get().(*[]byte); ok {
		return (*b)[:n]
	}
	return make([]byte, n, 1<<class)
}

// GiveBack ends the life of what [Borrow] returned.
func GiveBack(b []byte) {
	pools[bits.Len(uint(cap(b)-1))].Put(&b)
}

// Wrap returns the buffers of an array. A nil validity means no nulls.
func Wrap(validity []byte, rest ...[]byte) []*memory.Buffer {
	buffers := make([]*memory.Buffer, 1+len(rest))
	if validity != nil {
		buffers[0] = memory.NewBufferBytes(validity)
	}
	for i, b := range rest {
		buffers[1+i] = memory.NewBufferBytes(b)
	}
	return buffers
}

// Spool copies r to a temporary file, which lasts until free is called.
func Spool(r io.Reader) (_ io.ReaderAt, size int64, free func(), _ error) {
	f, err := stream.TempFile()
	if err != nil {
		return nil, 0, nil, fmt.Errorf("reading this from a pipe needs a temporary file: %w", err)
	}
	free = func() { f.Close() }
	n, err := io.Copy(f, r)
	if err != nil {
		free()
		return nil, 0, nil, err
	}
	return f, n, free, nil
}
