package lookup

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// hasher has random seeds, so that no file or event can be made to collide.
type hasher struct {
	seed     [2]uint64
	longSeed maphash.Seed
}

func newHasher() hasher { return hasher{[2]uint64{rand.Uint64(), rand.Uint64()}, maphash.MakeSeed()} }

// hash mixes two words with the seed.
func (h *hasher) hash(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a^h.seed[0], b^h.seed[1])
	hi, lo = bits.Mul64(hi^lo, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

// hashText covers short text with two loads that may overlap.
func (h *hasher) hashText(b []byte) uint64 {
	var x, y uint64
	switch n := len(b); {
	case n > 16:
		return maphash.Bytes(h.longSeed, b)
	case n >= 8:
		return h.hashWords(b)
	case n >= 4:
		x, y = uint64(binary.LittleEndian.Uint32(b)), uint64(binary.LittleEndian.Uint32(b[n-4:]))
	case n > 0:
		x = uint64(b[0]) | uint64(b[n/2])<<8 | uint64(b[n-1])<<16
	}
	return h.hash(x, y) + uint64(len(b))
}

// hashWords is hashText for 8 to 16 bytes.
func (h *hasher) hashWords(b []byte) uint64 {
	return h.hash(binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[len(b)-8:])) + uint64(len(b))
}
