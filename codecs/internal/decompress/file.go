package decompress

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

// maxZstdWindow is what the zstd program itself accepts unless it is told otherwise.
const maxZstdWindow = 128 << 20

// File reads what a compressed stream holds. Its failures never wrap an EOF, which
// a format could take for the end of its own data.
type File struct {
	name    string
	packed  stream.Counter
	content io.Reader
	err     error
}

// Open starts to read a stream that is compressed with gzip or zstd.
func Open(name string, packed io.Reader) *File {
	f := &File{name: name, packed: stream.Counter{From: packed}}
	switch in := bufio.NewReaderSize(&f.packed, 64<<10); name {
	case "gzip":
		f.content = &members{packed: in}
	case "zstd":
		// One block at a time needs no goroutine, and so no closing, and never reads ahead.
		f.content, f.err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		f.err = fmt.Errorf("unknown compression %q", name)
	}
	return f
}

// Position returns how many compressed bytes have been read.
func (f *File) Position() int64 { return f.packed.Bytes }

func (f *File) Read(p []byte) (n int, err error) {
	if f.err != nil {
		return 0, f.err
	}
	n, err = f.content.Read(p)
	switch {
	case err == nil:
	case f.packed.Err != nil && f.packed.Err != io.EOF: //nolint:errorlint // Only a plain EOF is a clean end.
		f.err = f.packed.Err
	case err == io.EOF:
		f.err = err
	case errors.Is(err, io.ErrUnexpectedEOF):
		f.err = fmt.Errorf("the %s data is cut short after %d bytes", f.name, f.packed.Bytes)
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		f.err = fmt.Errorf("the zstd data is damaged, or needs a window above the limit of %d MiB; if so, pipe it in through zstd -dc --long=31", maxZstdWindow>>20)
	default:
		f.err = fmt.Errorf("the %s data is damaged: %s", f.name, err.Error())
	}
	if n > 0 {
		return n, nil
	}
	return 0, f.err
}

// members reads gzip members end to end. The library would hold back the end of one
// until the next begins, which in a pipe may be much later.
type members struct {
	packed *bufio.Reader
	member gzip.Reader
	inside bool
}

func (m *members) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if !m.inside {
			if err := m.next(); err != nil {
				return 0, err
			}
		}
		n, err = m.member.Read(p)
		if err == io.EOF { //nolint:errorlint // Only a plain EOF is a clean end.
			m.inside, err = false, nil
		}
	}
	return n, err
}

// next starts a member, after any zeros with which a tape format pads the last one.
func (m *members) next() error {
	for {
		b, err := m.packed.ReadByte()
		if err != nil {
			return err
		}
		if b != 0 {
			break
		}
	}
	_ = m.packed.UnreadByte() // It follows a ReadByte.
	err := m.member.Reset(m.packed)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	m.member.Multistream(false)
	m.inside = true
	return err
}
