package kafkalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

// readBytes is the size of a read.
const readBytes = 256 << 10

// layoutError is a fault after which the start of the next entry is not known.
type layoutError struct{ error }

// scanner cuts a stream into entries. It reads no byte past the one it returns.
type scanner struct {
	stream io.Reader
	// at is the position of the next entry.
	at int64
}

// next appends an entry to dst. After an error, io.EOF at a clean end, the
// length of dst is as it was.
func (s *scanner) next(ctx context.Context, dst []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return dst, err
	}
	start := len(dst)
	for size := prefixBytes; len(dst)-start < size; {
		var err error
		dst, err = stream.Append(dst, s.stream, size-(len(dst)-start))
		e := entry(dst[start:])
		switch {
		case errors.Is(err, io.EOF) && len(e) > 0:
			err = layoutError{fmt.Errorf("the log is cut off %d bytes into the batch at byte %d: %w", len(e), s.at, io.ErrUnexpectedEOF)}
		case err != nil || len(e) > prefixBytes:
		case allZero(e):
			err = s.skipZeros(ctx)
		default:
			if size, err = e.size(); err != nil {
				err = layoutError{fmt.Errorf("there is no Kafka batch at byte %d: %w", s.at, err)}
			}
		}
		if err != nil {
			return dst[:start], err
		}
	}
	s.at += int64(len(dst) - start)
	return dst, nil
}

func allZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// skipZeros reads the unused end of a preallocated segment, and returns io.EOF.
func (s *scanner) skipZeros(ctx context.Context) error {
	block, end := make([]byte, readBytes), s.at+prefixBytes
	for ctx.Err() == nil {
		n, err := s.stream.Read(block)
		if !allZero(block[:n]) {
			return layoutError{fmt.Errorf("the log has a hole: zeros start at byte %d, and data follows them", s.at)}
		}
		end += int64(n)
		if err != nil {
			s.at = end
			return err
		}
	}
	return ctx.Err()
}
