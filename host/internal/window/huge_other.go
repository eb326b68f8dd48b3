//go:build !linux

package window

func preferHugePages([]uint64) {}
