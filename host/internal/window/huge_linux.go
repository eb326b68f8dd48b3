package window

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares a large index, which is read at random, most of its misses in the TLB.
func preferHugePages(slots []uint64) {
	if size := 8 * len(slots); size >= 2<<20 {
		_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&slots[0])), size), unix.MADV_HUGEPAGE) // It is only advice.
	}
}
