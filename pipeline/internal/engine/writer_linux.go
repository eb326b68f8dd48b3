package engine

import (
	"errors"

	"golang.org/x/sys/unix"
)

// zfsMagic is not among the kernel's own constants.
const zfsMagic = 0x2fc12fc1

// hasWriter reports whether some process is known to have a file open for
// writing. Linux refuses a read lease on such a file, but tells only its owner or
// a process with CAP_LEASE. A writer that opens the file in the instant for which
// the lease is held waits for it, and this process gets a SIGIO, which Go ignores.
func hasWriter(path string) bool {
	var info unix.Stat_t
	if unix.Stat(path, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return false
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var system unix.Statfs_t
	if unix.Fstatfs(fd, &system) != nil {
		return false
	}
	switch uint32(system.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
	default:
		// NFS and SMB refuse a lease in the same way for reasons of their own.
		return false
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return errors.Is(err, unix.EAGAIN)
	}
	// Closing ends the lease too, but not while a forked child shares the descriptor.
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return false
}
