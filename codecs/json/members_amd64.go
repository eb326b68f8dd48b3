//go:build !purego

package json

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

//go:generate go run ./internal/gen -out members_amd64.s

var useVectors = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

// members is the loop of projector.object for the common case, in AVX2. From the
// key at i, which follows k, it takes plain strings, short numbers and literals for
// as long as each key is known. It returns where it stopped, the last key that it
// passed, and how far it has come in that member or the next. It never fails:
// whatever is unusual, repeated or invalid is left to the caller.
//
//go:noescape
func members(text unsafe.Pointer, i int, sc *scope, k *key, row int, untidy *bool) (next int, last *key, reached stage)

// The assembly reads these through go_asm.h, so it follows any change of layout.
//
//nolint:unused // Only assembly uses them.
const (
	keyColumn  = unsafe.Offsetof(key{}.col)
	keyComplex = unsafe.Offsetof(key{}.complex)

	columnKinds, columnSlots, columnText = column.KindsOffset, column.SlotsOffset, column.TextOffset
)

// digitShuffles[point][end] moves the bytes before end to the right of a vector,
// without the one at point.
//
//nolint:unused // Only assembly uses it.
var digitShuffles = func() (table [16][16][16]byte) {
	for point := range table {
		for end := range table[point] {
			from := end - 1
			for to := 15; to >= 0; to-- {
				if from == point {
					from--
				}
				// A negative index gives zero.
				table[point][end][to] = byte(from)
				from--
			}
		}
	}
	return table
}()
