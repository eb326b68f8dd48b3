package kafkalog

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/sluice-rules/sluice/codecs/internal/stream"
)

const (
	// setSizeBytes is the length of the size that Kafka's protocol puts before a set.
	setSizeBytes = 4
	// sniffBytes is how much of a log settles whether it starts with a size.
	sniffBytes = 4096
)

// mayBeSized reports whether head can be a size and the start of an entry within it.
func mayBeSized(head entry) bool {
	if len(head) <= setSizeBytes+magicAt {
		return false
	}
	first := head[setSizeBytes:]
	size, err := first.size()
	return err == nil && size <= head.int32(0) && first.magic() <= 2
}

// startsWithSize looks ahead to tell a size from the upper half of an offset. The
// two look alike only past offset 100,000,000,000, so only then does it wait for
// more than the shortest entry. An error of the stream comes again when it is read.
func startsWithSize(in *bufio.Reader) bool {
	head, _ := in.Peek(minMessageBytes)
	if len(head) == setSizeBytes {
		return allZero(head)
	}
	if !mayBeSized(head) {
		return false
	}
	if _, err := entry(head).size(); err != nil {
		return true
	}
	head, _ = in.Peek(sniffBytes)
	return !startsEntry(head)
}

// startSet reads the size of the next set, or returns io.EOF at a clean end.
func (r *reader) startSet() error {
	size, err := stream.Append(nil, r.scanner.stream, setSizeBytes)
	switch {
	case errors.Is(err, io.EOF) && len(size) > 0:
		return fmt.Errorf("the log is cut off in the size of the message set at byte %d: %w", r.scanner.at, io.ErrUnexpectedEOF)
	case err != nil:
		return err
	}
	r.scanner.at += setSizeBytes
	r.setEnd = r.scanner.at + int64(entry(size).int32(0))
	return nil
}

// checkSetEnd takes the outcome of reading an entry, and holds it to the set's size.
func (r *reader) checkSetEnd(err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the log is cut off in the message set that should end at byte %d: %w", r.setEnd, io.ErrUnexpectedEOF)
	case err == nil && r.scanner.at > r.setEnd:
		return fmt.Errorf("a batch ends at byte %d, but the size of its message set ends that at byte %d", r.scanner.at, r.setEnd)
	}
	return err
}
