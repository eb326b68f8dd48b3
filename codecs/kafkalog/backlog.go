package kafkalog

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

// maxBacklogMemory is how much of a backlog may wait in memory.
const maxBacklogMemory = 4 << 20

// backlog is a queue of the bytes that were read ahead in a stream. Reading it
// gives those, oldest first, and then the rest of the stream.
type backlog struct {
	stream io.Reader
	// The older bytes are file[head:tail], and the newer ones recent.
	file       *os.File
	head, tail int64
	recent     bytes.Buffer
}

func (b *backlog) empty() bool { return b.head == b.tail && b.recent.Len() == 0 }

func (b *backlog) Read(p []byte) (int, error) {
	switch {
	case b.head < b.tail:
		n, err := b.file.ReadAt(p[:min(int64(len(p)), b.tail-b.head)], b.head)
		b.head += int64(n)
		if b.head == b.tail {
			b.head, b.tail = 0, 0
		}
		return n, err
	case b.recent.Len() > 0:
		return b.recent.Read(p)
	}
	return b.stream.Read(p)
}

// Write keeps all of p even when it fails.
func (b *backlog) Write(p []byte) (int, error) {
	b.recent.Write(p)
	if b.recent.Len() > maxBacklogMemory {
		if err := b.spill(); err != nil {
			return len(p), fmt.Errorf("cannot hold back an open transaction in a temporary file (see TMPDIR): %w", err)
		}
	}
	return len(p), nil
}

func (b *backlog) spill() (err error) {
	if b.file == nil {
		if b.file, err = stream.TempFile(); err != nil {
			return err
		}
	}
	if _, err := b.file.WriteAt(b.recent.Bytes(), b.tail); err != nil {
		return err
	}
	b.tail += int64(b.recent.Len())
	b.recent.Reset()
	return nil
}

func (b *backlog) close() error {
	file := b.file
	b.file = nil
	if file == nil {
		return nil
	}
	return file.Close()
}
