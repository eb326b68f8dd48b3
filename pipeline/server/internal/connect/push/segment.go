package push

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sort"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/folder"
)

const (
	suffix    = ".log"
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
}

func (s *segment) name() string { return fmt.Sprintf("%020d%s", s.first, suffix) }

// seek returns the last known start of a record at or before an offset.
func (s *segment) seek(offset int64) mark {
	if offset >= s.end.offset {
		return s.end
	}
	return s.marks[max(0, sort.Search(len(s.marks), func(i int) bool { return s.marks[i].offset > offset })-1)]
}

func (l *Log) path(s *segment) string { return filepath.Join(l.env.Dir, s.name()) }

func (l *Log) last() *segment { return l.segments[len(l.segments)-1] }

// holding returns the segment of an offset, or the nearest one.
func (l *Log) holding(offset int64) *segment {
	return l.segments[max(0, sort.Search(len(l.segments), func(i int) bool { return l.segments[i].first > offset })-1)]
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

// load checks every record, and cuts a torn one off the end.
func (l *Log) load() error {
	entries, err := os.ReadDir(l.env.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return folder.Cause(err)
	}
	var firsts []int64
	for _, entry := range entries {
		first, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), suffix), 10, 62)
		if err == nil && (&segment{first: int64(first)}).name() == entry.Name() {
			firsts = append(firsts, int64(first))
		}
	}
	for i, first := range firsts {
		if i > 0 && first != l.last().end.offset {
			return fmt.Errorf("segment %s ends at offset %d, but the next starts at %d", l.last().name(), l.last().end.offset, first)
		}
		s := l.addSegment(first)
		if err := l.scan(s, i == len(firsts)-1); err != nil {
			return fmt.Errorf("segment %s, byte %d: %w", s.name(), s.end.at, folder.Cause(err))
		}
	}
	if len(firsts) == 0 {
		l.addSegment(0)
	}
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
		if !last || !torn {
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

// The floor is saved only to spare a new job what earlier ones have finished, so it
// is not synced, and a bad one counts as none.
func encodeFloor(floor int64) []byte {
	data := order.AppendUint64(append([]byte(magic), version), uint64(floor))
	return order.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func (l *Log) saveFloor(floor int64) {
	if file, err := os.OpenFile(filepath.Join(l.env.Dir, floorFile), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(encodeFloor(floor))
		_ = file.Close()
	}
}

func (l *Log) savedFloor() int64 {
	data, _ := os.ReadFile(filepath.Join(l.env.Dir, floorFile))
	if len(data) >= 12 {
		if floor := int64(order.Uint64(data[4:])); bytes.Equal(data, encodeFloor(floor)) {
			return floor
		}
	}
	return 0
}
