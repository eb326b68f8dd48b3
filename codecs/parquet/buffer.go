package parquet

import (
	"runtime/debug"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// buffer is a growing array in borrowed memory. Its zero value is empty. Bytes are read as
// values in this machine's byte order, which must be Parquet's.
type buffer[T byte | int32 | int64] []T

func (b buffer[T]) bytes() []byte { return arrow.GetBytes(b) }

// extend adds n elements with any content, and returns them.
func (b *buffer[T]) extend(n int) []T {
	old := len(*b)
	b.reserve(n)
	*b = (*b)[:old+n]
	return (*b)[old:]
}

// reserve makes room for n more elements.
func (b *buffer[T]) reserve(n int) {
	if n > cap(*b)-len(*b) {
		b.grow(n)
	}
}

// bufferLimit is lower in a small process. Text can expand to any size before a decoder
// comes to charge for it.
var bufferLimit = sync.OnceValue(func() int { return int(min(maxBufferBytes, debug.SetMemoryLimit(-1)/8)) })

func (b *buffer[T]) grow(n int) {
	size := int(unsafe.Sizeof(*new(T)))
	if limit := bufferLimit(); n > limit/size-len(*b) {
		fail("a page, or the rows that are decoded together, take more than %d MiB", limit>>20)
	}
	grown := append(arrow.GetData[T](columnar.Borrow((len(*b) + n) * size))[:0], *b...)
	b.free()
	*b = grown
}

// resize is extend on an emptied buffer.
func (b *buffer[T]) resize(n int) []T {
	*b = (*b)[:0]
	return b.extend(n)
}

func (b *buffer[T]) free() {
	if *b != nil {
		columnar.GiveBack(b.bytes())
		*b = nil
	}
}

func fill[T any](dst []T, v T) {
	const short = 32
	for i := range dst[:min(len(dst), short)] {
		dst[i] = v
	}
	for done := short; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}

// values is a run of values with no gaps for nulls.
type values struct {
	data buffer[byte]
	// offsets is set for values of varying size. It starts with a zero.
	offsets buffer[int32]
}

// ends adds n values of varying size, whose ends the caller must set.
func (v *values) ends(n int) []int32 {
	if len(v.offsets) == 0 {
		v.offsets.extend(n + 1)[0] = 0
		return v.offsets[1:]
	}
	return v.offsets.extend(n)
}

// at returns value i, given the size of all values or 0.
func (v *values) at(i, size int) []byte {
	if size == 0 {
		return v.data[v.offsets[i]:v.offsets[i+1]]
	}
	return v.data[i*size:][:size]
}

// gather appends the values of a dictionary at indexes, which are in range.
func (v *values) gather(from *values, indexes []int32, size int) {
	switch size {
	case 0:
		total, ends := len(v.data), v.ends(len(indexes))
		for i, index := range indexes {
			total += int(from.offsets[index+1] - from.offsets[index])
			ends[i] = int32(total)
		}
		dst := v.data.extend(total - len(v.data))
		for _, index := range indexes {
			dst = dst[copy(dst, from.at(int(index), 0)):]
		}
	case 4:
		gather(arrow.GetData[int32](v.data.extend(4*len(indexes))), arrow.GetData[int32](from.data), indexes)
	case 8:
		gather(arrow.GetData[int64](v.data.extend(8*len(indexes))), arrow.GetData[int64](from.data), indexes)
	default:
		dst := v.data.extend(size * len(indexes))
		for i, index := range indexes {
			copy(dst[i*size:], from.at(int(index), size))
		}
	}
}

func gather[T any](dst, from []T, indexes []int32) {
	dst = dst[:len(indexes)]
	for i, index := range indexes {
		dst[i] = from[index]
	}
}

func (v *values) free() {
	v.data.free()
	v.offsets.free()
}
