// Package arena is scratch memory that is all freed at once, so that evaluating
// a block of rows allocates nothing once the arena has grown to fit.
package arena

import (
	"errors"
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

const slabWords = 64 << 10

// ErrFull is the value of the panic that refuses memory past an arena's limit.
var ErrFull = errors.New("the arena is full")

// Arena hands out memory until Reset. The zero value is ready.
type Arena struct {
	// Limit, unless it is zero, bounds the bytes that are handed out between resets.
	Limit int
	// handed counts those.
	handed int

	slabs      [][]uint64
	slab, used int
	// dirty counts, for each slab, the words that were handed out since Wipe.
	dirty []int
}

// Wipe zeroes all that was ever handed out.
func (a *Arena) Wipe() {
	for i, n := range a.dirty {
		clear(a.slabs[i][:n])
	}
	clear(a.dirty)
}

// Reset takes back everything that was handed out.
func (a *Arena) Reset() {
	// Slabs that the last round left untouched belong to an earlier peak.
	if keep := 2*a.slab + 4; len(a.slabs) > keep {
		clear(a.slabs[keep:])
		a.slabs, a.dirty = a.slabs[:keep], a.dirty[:keep]
	}
	a.slab, a.used, a.handed = 0, 0, 0
}

// Handed returns the bytes that were handed out since Reset.
func (a *Arena) Handed() int { return a.handed }

// Size returns the bytes that the arena holds.
func (a *Arena) Size() (bytes int) {
	for _, slab := range a.slabs {
		bytes += 8 * len(slab)
	}
	return bytes
}

// Count holds bytes against the limit that the caller is about to take elsewhere.
func (a *Arena) Count(bytes int) {
	a.handed += bytes
	if a.handed > a.Limit && a.Limit > 0 {
		panic(ErrFull)
	}
}

func (a *Arena) words(n int) []uint64 {
	a.Count(8 * n)
	if a.used > 0 && a.used+n > len(a.slabs[a.slab]) {
		a.slab, a.used = a.slab+1, 0
	}
	if a.slab == len(a.slabs) {
		a.slabs, a.dirty = append(a.slabs, nil), append(a.dirty, 0)
	}
	if a.used == 0 && len(a.slabs[a.slab]) < max(n, 1) {
		a.slabs[a.slab] = make([]uint64, max(n+n/4, slabWords))
	}
	a.used += n
	a.dirty[a.slab] = max(a.dirty[a.slab], a.used)
	return a.slabs[a.slab][a.used-n : a.used : a.used]
}

// Plain is a type without pointers.
type Plain interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Make returns n elements that hold anything.
func Make[T Plain](a *Arena, n int) []T {
	var one T
	words := a.words((n*int(unsafe.Sizeof(one)) + 7) / 8)
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(words))), n)
}

// Clone returns a copy of src.
func Clone[T Plain](a *Arena, src []T) []T {
	dst := Make[T](a, len(src))
	copy(dst, src)
	return dst
}

// Repeat returns n copies of v.
func Repeat[T Plain](a *Arena, v T, n int) []T {
	dst := Make[T](a, n)
	for i := range dst {
		dst[i] = v
	}
	return dst
}

// Bits returns a set of n rows that holds anything.
func (a *Arena) Bits(n int) bitmap.Bits { return a.words(bitmap.Words(n)) }

// None returns an empty set of n rows.
func (a *Arena) None(n int) bitmap.Bits {
	b := a.Bits(n)
	clear(b)
	return b
}

// Copy returns a copy of src, a set of n rows.
func (a *Arena) Copy(src bitmap.Bits, n int) bitmap.Bits {
	b := a.Bits(n)
	clear(b[copy(b, src):])
	return b
}

// Mark is a point to return to.
type Mark struct{ slab, used int }

// Mark returns the present point.
func (a *Arena) Mark() Mark { return Mark{a.slab, a.used} }

// Rewind takes back what was handed out since m.
func (a *Arena) Rewind(m Mark) { a.slab, a.used = m.slab, m.used }
