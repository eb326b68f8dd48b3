//go:build !linux

package engine

// hasWriter reports whether some process is known to have a file open for
// writing, which only Linux tells.
func hasWriter(string) bool { return false }
