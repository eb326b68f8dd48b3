package lookup

import (
	"os"
	"syscall"
	"unsafe"
)

// inHugePages asks that a large slice which is still untouched get huge pages, and returns it. Most
// of the time that a table takes to build and to probe goes to finding small ones.
func inHugePages[T any](s []T) []T {
	const least = 8 << 20
	start := unsafe.Pointer(unsafe.SliceData(s))
	if size := cap(s) * int(unsafe.Sizeof(s[0])); size >= least {
		skip := int(-uintptr(start) % uintptr(os.Getpagesize()))
		// A refusal costs only speed.
		_ = syscall.Madvise(unsafe.Slice((*byte)(start), size)[skip:], syscall.MADV_HUGEPAGE)
	}
	return s
}
