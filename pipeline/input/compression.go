package input

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is what the zstd program itself accepts unless it is told otherwise.
const maxZstdWindow = 128 << 20

type compression struct {
	name       string
	extensions []string
	// starts reports whether the bytes so far agree with the magic number.
	starts     func(head []byte) bool
	magicBytes int
	open       func(packed *bufio.Reader) (io.Reader, error)
}

var compressions = []compression{
	{
		name: "gzip", extensions: []string{".gz", ".gzip"}, magicBytes: 3,
		starts: func(head []byte) bool { return agrees(head, "\x1f\x8b\x08") },
		open:   func(packed *bufio.Reader) (io.Reader, error) { return &members{packed: packed}, nil },
	},
	{
		name: "zstd", extensions: []string{".zst", ".zstd"}, magicBytes: 4,
		// The second is a skippable frame, with which parallel compressors start.
		starts: func(head []byte) bool {
			return agrees(head, "\x28\xb5\x2f\xfd") || head[0]&0xf0 == 0x50 && agrees(head[1:], "\x2a\x4d\x18")
		},
		// One block at a time needs no goroutine, and so no closing, and never reads ahead.
		open: func(packed *bufio.Reader) (io.Reader, error) {
			return zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false), zstd.WithDecoderMaxWindow(maxZstdWindow))
		},
	},
}

// Compressions lists the compressions that this build undoes.
func Compressions() []string {
	var names []string
	for _, c := range compressions {
		names = append(names, c.name)
	}
	return names
}

func agrees(head []byte, magic string) bool {
	n := min(len(head), len(magic))
	return string(head[:n]) == magic[:n]
}

// unpack returns the content of a compressed stream, or nil if it is not compressed.
func unpack(in *peeker) (*archive, error) {
	head := in.peek(func(head []byte) bool {
		return !slices.ContainsFunc(compressions, func(c compression) bool { return len(head) < c.magicBytes && c.starts(head) })
	})
	for _, c := range compressions {
		if len(head) >= c.magicBytes && c.starts(head) {
			a := &archive{name: c.name, packed: counter{stream: in}}
			var err error
			a.content, err = c.open(bufio.NewReaderSize(&a.packed, 64<<10))
			return a, err
		}
	}
	return nil, nil
}

// archive reads what a compressed stream holds. Its failures never wrap an EOF, which
// a format could take for the end of its own data.
type archive struct {
	name    string
	packed  counter
	content io.Reader
	err     error
}

func (a *archive) Read(p []byte) (n int, err error) {
	if a.err != nil {
		return 0, a.err
	}
	n, err = a.content.Read(p)
	switch {
	case err == nil:
	case a.packed.failure != nil:
		a.err = a.packed.failure
	case err == io.EOF:
		a.err = err
	case errors.Is(err, io.ErrUnexpectedEOF):
		a.err = fmt.Errorf("the %s data is cut short after %d bytes", a.name, a.packed.n)
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		a.err = fmt.Errorf("the zstd data is damaged, or needs a window above the limit of %d MiB; if so, pipe it in through zstd -dc --long=31", maxZstdWindow>>20)
	default:
		a.err = fmt.Errorf("the %s data is damaged: %s", a.name, err.Error())
	}
	if n > 0 {
		return n, nil
	}
	return 0, a.err
}

// counter counts the bytes that pass, and remembers a failure.
type counter struct {
	stream  io.Reader
	n       int64
	failure error
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	c.n += int64(n)
	if err != io.EOF {
		c.failure = err
	}
	return n, err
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
