//go:build !amd64 || purego

package kernel

import "bytes"

const assembled = false

// A build without assembly offers only Scalar. The twins take the assembly's names so that the
// kernels need no second copy; assembly that may leave its rows to the twin leaves them all.
var (
	compareFloatAVX2  = func(dst []uint64, v []float64, op uint8, c float64) { compare(dst, v, Order(op), c) }
	compareFloatsAVX2 = func(dst []uint64, x, y []float64, op uint8) { compareFloats(dst, x, y, Order(op)) }
	compareIntAVX2    = func(dst []uint64, v []int64, op uint8, c int64) { compare(dst, v, Order(op), c) }
	maskedEqualAVX2   = maskedEqual
	withinAVX2        = within
	equalByteAVX2     = equalByte
	absBelowAVX2      = absBelow
	nearOnGridAVX2    = nearOnGrid
	arithmeticAVX2    = arithmetic
	andAVX2           = and
	andNotAVX2        = andNot
	orAVX2            = or
	countAVX2         = count
	prefixKeysAVX2    = func([]uint64, []int32, []byte) int { return 0 }
	affixAVX2         = func([]int32, []int32, []byte, int, int, uint64, uint64) (uint64, bool) { return 0, false }
	parseIPv4sAVX2    = func([]uint32, []uint64, []int32, []byte, *[512][64]byte, uint64) int { return 0 }
	candidateAVX2     = func(data, text []byte) int { return bytes.Index(data, text) }
)

// Prefetch is only a hint, which this build does not give.
func Prefetch(_, _ *uint64) {}
