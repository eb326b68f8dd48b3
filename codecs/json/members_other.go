//go:build !amd64 || purego

package json

import "unsafe"

var useVectors = false

// members takes no member here, which leaves them all to projector.object.
func members(_ unsafe.Pointer, i int, _ *scope, k *key, _ int, _ *bool) (next int, last *key, reached stage) {
	return i, k, atKey
}
