// Package bitmap holds sets of rows, a bit for each.
package bitmap

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// Bits has row i in bit i%64 of word i/64. Bits past the last row are zero.
// Nil is the empty set wherever a set is only read.
type Bits []uint64

// Words returns the length of a set of n rows.
func Words(n int) int { return (n + 63) / 64 }

// Has reports whether row is in the set.
func (b Bits) Has(row int) bool { return b != nil && b[row>>6]>>(row&63)&1 != 0 }

// Set adds row.
func (b Bits) Set(row int) { b[row>>6] |= 1 << (row & 63) }

// Clear removes row.
func (b Bits) Clear(row int) { b[row>>6] &^= 1 << (row & 63) }

// Fill makes b the set of all n rows.
func (b Bits) Fill(n int) Bits {
	for i := range b {
		b[i] = ^uint64(0)
	}
	return b.trim(n)
}

func (b Bits) trim(n int) Bits {
	if n&63 != 0 {
		b[len(b)-1] &= 1<<(n&63) - 1
	}
	return b
}

// Any reports whether the set has a row.
func (b Bits) Any() bool {
	for _, w := range b {
		if w != 0 {
			return true
		}
	}
	return false
}

// Add adds the rows of other and returns b.
func (b Bits) Add(other Bits) Bits {
	for i, w := range other {
		b[i] |= w
	}
	return b
}

// Remove removes the rows of other and returns b.
func (b Bits) Remove(other Bits) Bits {
	for i, w := range other {
		b[i] &^= w
	}
	return b
}

// Keep removes the rows that other lacks and returns b.
func (b Bits) Keep(other Bits) Bits {
	for i, w := range other {
		b[i] &= w
	}
	clear(b[len(other):])
	return b
}

// Rows yields the rows in order. The loop may change the row that it is on.
func (b Bits) Rows() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, w := range b {
			for ; w != 0; w &= w - 1 {
				if !yield(i<<6 | bits.TrailingZeros64(w)) {
					return
				}
			}
		}
	}
}

// AnyIn reports whether the set has a row from start up to, not including, end.
func (b Bits) AnyIn(start, end int) bool {
	for start < end {
		span := min(64-start&63, end-start)
		if b[start>>6]>>(start&63)<<(64-span) != 0 {
			return true
		}
		start += span
	}
	return false
}

// Load makes b the n bits of an Arrow bitmap that start at bit offset.
func (b Bits) Load(src []byte, offset, n int) Bits {
	src, shift := src[offset>>3:(offset+n+7)>>3], offset&7
	for i := range b {
		var tail [9]byte
		part := src[i*8:]
		if len(part) < len(tail) {
			copy(tail[:], part)
			part = tail[:]
		}
		b[i] = binary.LittleEndian.Uint64(part)>>shift | uint64(part[8])<<(64-shift)
	}
	return b.trim(n)
}

// Piece is one word of one of many sets. A list of pieces leaves out the empty
// words, so reading it costs nothing for the sets that have no rows.
type Piece struct {
	Set, Word int32
	Bits      uint64
}

// Rows yields the rows of the piece in order.
func (p Piece) Rows() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w := p.Bits; w != 0; w &= w - 1 {
			if !yield(int(p.Word)<<6 | bits.TrailingZeros64(w)) {
				return
			}
		}
	}
}
