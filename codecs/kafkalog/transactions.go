package kafkalog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice-rules/sluice/codecs"
)

// fate says what becomes of the records of an entry.
type fate uint8

const (
	committed fate = iota
	aborted
	// unfinished records have no marker by the end of the input.
	unfinished
	// doubtful records come before a gap in which their marker may be lost.
	doubtful
)

const (
	// markerBytes is the size of the batch that ends a transaction.
	markerBytes = 78
	// maxMarkers bounds the markers that are remembered while one is sought.
	maxMarkers = 1 << 22
)

// marker is the end of a transaction, at a position in the file.
type marker struct {
	at   int64
	fate fate
}

// scout runs ahead of a reader to find how transactions end. It moves only when
// asked about one, and no further than its marker, so a log with no transactions
// is read once. It knows every marker between the reader and itself.
type scout struct {
	scanner
	file codecs.File
	// buffer reads file.Random. It is nil for a stream.
	buffer *bufio.Reader
	// markers has a queue for each producer, and held counts them all.
	markers map[int64][]marker
	held    int
	// gaps are the positions that no transaction can be followed across: what may
	// be a damaged marker, and the start of another partition's log.
	gaps []int64
	// offset is that of the last entry.
	offset int64
	ended  bool
	entry  entry
	parser unpacker
}

// pass forgets what the reader no longer needs, once it has read the entry at a position.
func (s *scout) pass(e entry, at int64) {
	if len(s.gaps) > 0 && s.gaps[0] == at {
		s.gaps = s.gaps[1:]
	}
	if !e.isControl() {
		return
	}
	if queue := s.markers[e.producer()]; len(queue) > 0 && queue[0].at == at {
		s.held--
		s.markers[e.producer()] = queue[1:]
		if len(queue) == 1 {
			delete(s.markers, e.producer())
		}
	}
}

// known returns the fate of the entry that the reader has just passed, if that
// takes no reading.
func (s *scout) known(e entry) (fate, bool) {
	if !e.inTransaction() {
		return committed, true
	}
	switch queue := s.markers[e.producer()]; {
	case len(queue) > 0 && (len(s.gaps) == 0 || queue[0].at < s.gaps[0]):
		return queue[0].fate, true
	case len(s.gaps) > 0:
		return doubtful, true
	}
	return unfinished, s.ended
}

// seek returns the fate of the entry that the reader has just passed, which ends
// at a position. A fault in the layout ends the search; the reader meets it later.
func (s *scout) seek(ctx context.Context, e entry, end int64) (fate, error) {
	for {
		if f, ok := s.known(e); ok {
			return f, nil
		}
		if s.at <= end {
			s.catchUp(end)
			s.offset = e.offset()
		}
		at := s.at
		var err error
		if s.entry, err = s.next(ctx, s.entry[:0]); err != nil {
			s.ended = errors.Is(err, io.EOF) || errors.As(err, new(layoutError))
			if !s.ended {
				return unfinished, err
			}
			continue
		}
		s.note(s.entry, at)
		if s.held+len(s.gaps) > maxMarkers {
			return unfinished, fmt.Errorf("the transaction at offset %d stays open while more than %d others end, which is the limit", e.offset(), maxMarkers)
		}
	}
}

// catchUp moves to the reader's position. In a stream the two share their place
// whenever the scout is not ahead.
func (s *scout) catchUp(to int64) {
	switch {
	case s.file.Random == nil:
	case s.buffer != nil && to-s.at <= int64(s.buffer.Buffered()):
		_, _ = s.buffer.Discard(int(to - s.at)) // Buffered bytes cannot fail.
	default:
		if s.buffer == nil {
			s.buffer = bufio.NewReaderSize(nil, bufferSize(s.file))
			s.stream = s.buffer
		}
		s.buffer.Reset(io.NewSectionReader(s.file.Random, to, s.file.Size-to))
	}
	s.at = to
}

func (s *scout) note(e entry, at int64) {
	s.parser.reset()
	damaged := (e.isControl() || len(e) == markerBytes) && s.parser.unpack(e) != nil
	restarted := e.offset() < s.offset
	s.offset = e.offset()
	if damaged || restarted {
		s.gaps = append(s.gaps, at)
	}
	if !e.isControl() || len(s.parser.metadata) == 0 {
		return
	}
	// The key is a version and a type, of two bytes each. Other types than abort
	// and commit belong to the cluster's own logs.
	if key := s.parser.metadata[0].Key; len(key) >= 4 && key[2] == 0 && key[3] <= 1 {
		if s.markers == nil {
			s.markers = map[int64][]marker{}
		}
		s.markers[e.producer()] = append(s.markers[e.producer()], marker{at, [...]fate{aborted, committed}[key[3]]})
		s.held++
	}
}
