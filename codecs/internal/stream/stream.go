// Package stream has what the formats need of their input beyond package io.
package stream

import (
	"io"
	"os"
	"slices"
)

// Append appends n bytes of r, or fewer with r's own error. Memory is taken as
// they arrive, since n may be a lie.
func Append(dst []byte, r io.Reader, n int) ([]byte, error) {
	for end := len(dst) + n; len(dst) < end; {
		if len(dst) == cap(dst) {
			dst = slices.Grow(dst, min(end-len(dst), max(len(dst), 16<<10)))
		}
		got, err := r.Read(dst[len(dst):min(cap(dst), end)])
		dst = dst[:len(dst)+got]
		if err != nil && len(dst) < end {
			return dst, err
		}
	}
	return dst, nil
}

// Counter counts the bytes that are read. It repeats the error that ended them, which
// a bufio.Reader would report only once, and after which a terminal would wait again.
type Counter struct {
	From  io.Reader
	Bytes int64
	Err   error
}

func (c *Counter) Read(p []byte) (n int, _ error) {
	if c.Err == nil {
		n, c.Err = c.From.Read(p)
		c.Bytes += int64(n)
	}
	return n, c.Err
}

// TempFile returns a file that has no name, so that not even a crash leaves it behind.
func TempFile() (*os.File, error) {
	file, err := os.CreateTemp("", "sluice-input-")
	if err == nil {
		_ = os.Remove(file.Name()) // The file serves all the same.
	}
	return file, err
}
