package arrowipc

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

const (
	// smallBody is the size up to which one read of a whole body costs less than
	// a read for each buffer.
	smallBody = 256 << 10
	// spoolBody is the size past which a body from a pipe waits in a temporary
	// file.
	spoolBody = 32 << 20
)

var errCutShort = errors.New("the input is cut short")

// input is the bytes of a pipe, a file or, when it is neither, a message.
type input struct {
	pipe    *bufio.Reader
	file    io.ReaderAt
	message []byte
	// size is unknown for a pipe, whose pos can only be moved by reading.
	pos, size int64
	scratch   []byte
}

// body is the buffers of a stored batch: in memory, or else at base in a file.
type body struct {
	memory     []byte
	file       io.ReaderAt
	base, size int64
	free       func()
}

// read returns the next n bytes, valid until the next call. The error is io.EOF
// when there are none at all, and errCutShort when there are too few.
func (in *input) read(n int) (b []byte, err error) {
	switch {
	case in.pipe != nil:
		in.scratch, err = stream.Append(in.scratch[:0], in.pipe, n)
		b = in.scratch
		if len(b) > 0 {
			err = cutShort(err)
		}
	case n > 0 && in.pos == in.size:
		return nil, io.EOF
	case int64(n) > in.size-in.pos:
		return nil, errCutShort
	case in.file != nil:
		in.scratch = slices.Grow(in.scratch[:0], n)[:n]
		b, err = in.scratch, readAt(in.file, in.scratch, in.pos)
	default:
		b = in.message[in.pos:][:n]
	}
	in.pos += int64(len(b))
	return b, err
}

// need is read for bytes that must be there.
func (in *input) need(n int) ([]byte, error) {
	b, err := in.read(n)
	return b, cutShort(err)
}

// body passes over the next n bytes and returns a way to reach them. Only a body
// that is not lasting has to be freed.
func (in *input) body(n int64, lasting bool) (b body, err error) {
	b.size = n
	switch {
	case in.pipe == nil && n > in.size-in.pos:
		return b, errCutShort
	case in.pipe == nil && in.file == nil:
		b.memory = in.message[in.pos:][:n]
	case in.file != nil && (lasting || n > smallBody):
		b.file, b.base = in.file, in.pos
	case lasting:
		b.memory, err = stream.Append(nil, in.pipe, int(n))
	case n > spoolBody:
		b, err = spool(io.LimitReader(in.pipe, n))
		if err == nil && b.size < n {
			b.free()
			err = errCutShort
		}
	default:
		memory := columnar.Borrow(int(n))
		b.memory, b.free = memory, func() { columnar.GiveBack(memory) }
		if in.file != nil {
			err = readAt(in.file, memory, in.pos)
		} else {
			_, err = io.ReadFull(in.pipe, memory)
		}
	}
	in.pos += n
	return b, cutShort(err)
}

// spoolAll turns an unread pipe into a file. Chunks and dictionaries outlive the
// reader, so the garbage collector closes that file.
func (in *input) spoolAll() error {
	all, err := spool(io.LimitReader(in.pipe, maxBodyBytes))
	if err == nil {
		*in = input{file: all.file, size: all.size}
	}
	return err
}

func spool(r io.Reader) (b body, err error) {
	b.file, b.size, b.free, err = columnar.Spool(r)
	return b, err
}

func readAt(file io.ReaderAt, b []byte, pos int64) error {
	if n, err := file.ReadAt(b, pos); n < len(b) {
		return cutShort(err)
	}
	return nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}
