//go:build !linux

package budget

// ProcessLimit assumes 16 GiB on a system whose limits it cannot read.
func ProcessLimit() int64 { return 16 << 30 }
