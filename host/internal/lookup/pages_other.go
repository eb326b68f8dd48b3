//go:build !linux

package lookup

func inHugePages[T any](s []T) []T { return s }
