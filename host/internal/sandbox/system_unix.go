//go:build unix

package sandbox

import (
	"syscall"
	"time"
)

// reserve maps pages outside the Go heap. They cost nothing until the guest
// touches them, and do not count toward the collector's next target.
func (m *linearMemory) reserve(limit int64) error {
	data, err := syscall.Mmap(-1, 0, int(limit), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	m.data = data[:0]
	return err
}

func (m *linearMemory) release() error {
	data := m.data[:cap(m.data)]
	m.data = nil
	if data == nil {
		return nil
	}
	return syscall.Munmap(data)
}

// processorTime returns what the process has used, which a busy machine does not add to.
func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
