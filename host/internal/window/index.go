package window

import "math"

// The containers hold no pointers to their entries, so the collector has nothing
// to trace, and they grow without moving them.

const slabBits = 8

// fresh returns zeros that have been written. A new page that is read first faults
// twice, and the second time interrupts every other core.
func fresh[T any](n int) []T {
	s := make([]T, n)
	var zero T
	for i := 0; i < n; i += 32 {
		s[i] = zero
	}
	return s
}

// slab hands out runs of entries by number. Number 0 stands for none.
type slab[T any] struct {
	// chunks are slices since Go checks a pointer to an array by reading its first
	// entry, which is one more miss in the cache.
	chunks [][]T
	// end is the highest number given out so far.
	end  uint32
	free []uint32
	// Each number stands for width entries in a row, and a chunk has 1<<bits numbers.
	width int
	bits  uint8
}

func newSlab[T any](width int) slab[T] { return slab[T]{width: width, bits: slabBits} }

// at serves only a slab whose width is 1.
func (s *slab[T]) at(n uint32) *T { return &s.chunks[n>>slabBits][n&(1<<slabBits-1)] }

func (s *slab[T]) len() int64 { return int64(s.end) - int64(len(s.free)) }

// take returns a number, whose entries the caller must fill.
func (s *slab[T]) take() (n uint32) {
	if last := len(s.free) - 1; last >= 0 {
		n, s.free = s.free[last], s.free[:last]
		return n
	}
	s.end++
	if int(s.end>>s.bits) == len(s.chunks) {
		s.chunks = append(s.chunks, fresh[T](s.width<<s.bits))
	}
	return s.end
}

func (s *slab[T]) give(n uint32) { s.free = append(s.free, n) }

// index finds the numbers of a slab by hash, with linear probing from the start of a
// cache line, so that most probes read that line alone. A slot holds the top half of
// the hash above the number, so growing reads no entry.
type index struct {
	slots []uint64
	shift uint
	used  int
}

const (
	tagMask   = 1<<64 - 1<<32
	lineSlots = 8
)

func newIndex() index { return index{slots: make([]uint64, 16), shift: 64 - 4} }

func (x *index) home(hash uint64) int { return int(hash>>(x.shift&63)) &^ (lineSlots - 1) }

func (x *index) after(i int) int { return (i + 1) & (len(x.slots) - 1) }

// seek returns, from slot i on, the first number that may have the hash, or 0.
func (x *index) seek(hash uint64, i int) (n uint32, at int) {
	for x.slots[i] != 0 && (x.slots[i]^hash)&tagMask != 0 {
		i = x.after(i)
	}
	return uint32(x.slots[i]), i
}

func (x *index) line(i int) *[lineSlots]uint64 { return (*[lineSlots]uint64)(x.slots[i:]) }

// guess returns a number of the first line that may have the hash, with no branch to
// mispredict. Without one, absent says whether the other lines cannot have it either.
func (x *index) guess(hash uint64) (n uint32, absent bool) {
	line, tag := x.line(x.home(hash)), hash&tagMask
	least := min(min(line[0]^tag, line[1]^tag), min(line[2]^tag, line[3]^tag), min(line[4]^tag, line[5]^tag), min(line[6]^tag, line[7]^tag))
	if least > math.MaxUint32 {
		least = 0
	}
	return uint32(least), line[lineSlots-1] == 0 && tag != 0
}

func (x *index) add(hash uint64, n uint32) {
	x.used++
	if x.used > len(x.slots)/8*5 {
		old := x.slots
		x.slots, x.shift = fresh[uint64](2*len(old)), x.shift-1
		for _, slot := range old {
			if slot != 0 {
				x.place(slot)
			}
		}
	}
	x.place(hash&tagMask | uint64(n))
}

// place relies on a line's filling from its start.
func (x *index) place(slot uint64) {
	i := x.home(slot)
	for x.slots[i+lineSlots-1] != 0 {
		i = x.after(i + lineSlots - 1)
	}
	line, at := x.line(i), uint64(0)
	at += 4 * taken(line[3])
	at += 2 * taken(line[(at+1)%lineSlots])
	at += taken(line[at%lineSlots])
	line[at%lineSlots] = slot
}

// taken is 1 for a slot in use, and otherwise 0.
func taken(slot uint64) uint64 { return (slot | -slot) >> 63 }

// slotOf returns the slot of a number that is in the index.
func (x *index) slotOf(hash uint64, n uint32) int {
	i := x.home(hash)
	for uint32(x.slots[i]) != n {
		i = x.after(i)
	}
	return i
}

func (x *index) renumber(hash uint64, from, to uint32) {
	x.slots[x.slotOf(hash, from)] = hash&tagMask | uint64(to)
}

// remove closes the gap that it leaves, so that no probe ends early.
func (x *index) remove(hash uint64, n uint32) {
	gap, mask := x.slotOf(hash, n), len(x.slots)-1
	for i := x.after(gap); x.slots[i] != 0; i = x.after(i) {
		if (i-x.home(x.slots[i]))&mask >= (i-gap)&mask {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = 0
	x.used--
}
