package push

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sort"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/note"
)

const (
	suffix = ".log"
	// floorFile notes the floor, only to spare a new job what earlier ones have finished.
	floorFile = "floor"
	// markBytes is the most that lies between two marks, but for one record.
	markBytes = 4096
)

// mark is the start of a record: its first offset, and its byte in the segment.
type mark struct{ offset, at int64 }

// segment describes the durable part of a file.
type segment struct {
	first int64
	end   mark
	// before counts the bytes of earlier segments, deleted or not, since start-up.
	before int64
	marks  []mark
	// afterGap says that the messages just before it were lost to damage.
	afterGap bool
}

func (s *segment) name() string { return fmt.Sprintf("%020d%s", s.first, suffix) }

// seek returns the last known start of a record at or before an offset.
func (s *segment) seek(offset int64) mark {
	if offset >= s.end.offset || len(s.marks) == 0 {
		return s.end
	}
	return s.marks[max(0, sort.Search(len(s.marks), func(i int) bool { return s.marks[i].offset > offset })-1)]
}

func (l *Log) path(s *segment) string { return filepath.Join(l.env.Dir, s.name()) }

func (l *Log) last() *segment { return l.segments[len(l.segments)-1] }

// holding returns the segment of an offset, or else the next one, or else the last.
func (l *Log) holding(offset int64) *segment {
	return l.segments[sort.Search(len(l.segments)-1, func(i int) bool { return l.segments[i].end.offset > offset })]
}

func (l *Log) addSegment(first int64) *segment {
	s := &segment{first: first, end: mark{offset: first}}
	if len(l.segments) > 0 {
		s.before = l.last().before + l.last().end.at
	}
	l.segments = append(l.segments, s)
	return s
}

func (l *Log) addRecord(count, size int64) {
	s := l.last()
	if len(s.marks) == 0 || s.end.at-s.marks[len(s.marks)-1].at >= min(markBytes, l.maxBytes/64) {
		s.marks = append(s.marks, s.end)
	}
	s.end = mark{s.end.offset + count, s.end.at + size}
}

// list returns the first offsets of the segments on disk, in order.
func (l *Log) list() (firsts []int64, _ error) {
	entries, err := os.ReadDir(l.env.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, folder.Cause(err)
	}
	for _, entry := range entries {
		first, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), suffix), 10, 62)
		if err == nil && (&segment{first: int64(first)}).name() == entry.Name() {
			firsts = append(firsts, int64(first))
		}
	}
	return firsts, nil
}

// load checks every record, and cuts a torn one off the end. It leaves a last segment even if it fails.
func (l *Log) load() error {
	defer func() {
		if len(l.segments) == 0 {
			l.addSegment(0)
		}
		floor, _ := note.Read(filepath.Join(l.env.Dir, floorFile), 1)
		l.setFloor(floor[0])
	}()
	bounds, noted := note.Read(filepath.Join(l.env.Dir, boundsFile), 2)
	l.first, l.end = bounds[0], bounds[1]
	firsts, err := l.list()
	if err != nil {
		return err
	}
	if !noted && len(firsts) > 0 {
		l.first = firsts[0]
	}
	end := l.first
	for i, first := range firsts {
		afterGap := l.followsGap(first)
		// A crash can leave a segment that lies before the noted start.
		if first > end && !afterGap || first < end && i > 0 {
			return fmt.Errorf("offset %d is followed by the segment %s", end, (&segment{first: first}).name())
		}
		s := l.addSegment(first)
		s.afterGap = afterGap
		if err := l.scan(s, i == len(firsts)-1); err != nil {
			return fmt.Errorf("segment %s, byte %d: %w", s.name(), s.end.at, folder.Cause(err))
		}
		end = s.end.offset
	}
	if end < l.end || len(firsts) == 0 && l.end > 0 {
		return fmt.Errorf("it ends at offset %d, but events were accepted up to %d", end, l.end)
	}
	l.end = end
	return nil
}

func (l *Log) scan(s *segment, last bool) error {
	file, err := os.OpenFile(l.path(s), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	for r := bufio.NewReaderSize(file, 64<<10); s.end.at < info.Size(); {
		left := info.Size() - s.end.at
		rec, err := readRecord(r, left, s.end.offset)
		if err == nil {
			l.addRecord(rec.count, rec.size)
			continue
		}
		torn := errors.Is(err, errShort) || errors.Is(err, errBody) && rec.size == left ||
			errors.Is(err, errHeader) && !holdsHeader(file, s.end.at, left)
		if !last || !torn || s.end.offset < l.end {
			return err
		}
		if err := file.Truncate(s.end.at); err != nil {
			return err
		}
		l.env.Logger.Warn("an unfinished push was cut from the end of the log", "stream", l.env.Owner, "bytes", left)
		break
	}
	if !last {
		return nil
	}
	// A killed process may have written a whole record without making it durable.
	return file.Sync()
}

// holdsHeader reports whether a record may follow a bad header, which then was durable once.
func holdsHeader(file *os.File, at, size int64) bool {
	if size > headerBytes+groupBytes+maxRequestBytes {
		return true
	}
	rest := make([]byte, size)
	if _, err := file.ReadAt(rest, at); err != nil {
		return true
	}
	for ; !isHeader(rest); rest = rest[1:] {
		i := bytes.Index(rest[1:], []byte(magic))
		if i < 0 {
			return false
		}
		rest = rest[i:]
	}
	return true
}
