package tail

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

const (
	fingerprintBytes = 1024
	blockBytes       = 64 << 10
	maxHalfLineBytes = 1 << 20
)

var ecma = crc64.MakeTable(crc64.ECMA)

// generation is one file that has stood at the path. The inode only helps to find
// it: inodes are reused, and a copy has another. It is known by its fingerprint.
type generation struct {
	Number int64  `json:"number"`
	Inode  uint64 `json:"inode"`
	// Size is how far it may be read, which is to the end of a line until it is sealed.
	Size int64 `json:"size"`
	// Head and Tail are the checksums of the first and the last bytes before Size.
	Head uint64 `json:"head"`
	Tail uint64 `json:"tail"`
	// Seen is the size that it had, if only a shorter copy is left.
	Seen int64 `json:"seen,omitempty"`
	// Born and Modified are its time of change when it was first and last seen.
	Born     int64 `json:"born"`
	Modified int64 `json:"modified"`
	// Sealed says that a reader has gone on to the next, so that Size is final.
	Sealed bool `json:"sealed,omitempty"`
	// Unsure says that it went while nobody was watching, and may have been longer.
	Unsure bool `json:"unsure,omitempty"`

	// current says that it was at the path at the last look.
	current bool
	watched time.Time
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// fingerprint fails with [io.EOF] if the file is shorter than size.
func fingerprint(file *os.File, size int64) (head, tail uint64, err error) {
	var buffer [fingerprintBytes]byte
	data := buffer[:min(size, fingerprintBytes)]
	if _, err = file.ReadAt(data, 0); err != nil {
		return 0, 0, err
	}
	head = crc64.Checksum(data, ecma)
	_, err = file.ReadAt(data, size-int64(len(data)))
	return head, crc64.Checksum(data, ecma), err
}

// in reports whether a file holds all that is known of the generation.
func (g *generation) in(file *os.File) (bool, error) {
	head, tail, err := fingerprint(file, g.Size)
	return err == nil && head == g.Head && tail == g.Tail, unlessEOF(err)
}

// startsIn reports whether a file is a copy that was made before the generation's last lines.
func (g *generation) startsIn(file *os.File, info fs.FileInfo) bool {
	head, _, err := fingerprint(file, min(g.Size, fingerprintBytes))
	return err == nil && head == g.Head && info.Size() < g.Size && info.ModTime().UnixNano() >= g.Born
}

// observe reports whether a file still holds the generation, and takes in the whole
// lines that it has gained. With final it takes a last line without a newline too.
func (h *history) observe(g *generation, file *os.File, final bool) (bool, error) {
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	size := info.Size()
	if size >= stride {
		return false, fmt.Errorf("it has reached the limit of %d bytes, and must be rotated", int64(stride))
	}
	if g.Sealed {
		size = g.Size
	} else if size > g.Size && !final {
		if size, err = wholeLines(file, g.Size, size); err != nil {
			return false, unlessEOF(err)
		}
	}
	var head, tail uint64
	if size > g.Size {
		if head, tail, err = fingerprint(file, size); err != nil {
			return false, unlessEOF(err)
		}
	}
	// This comes last, so that what was read above is known to be of this generation.
	if same, err := g.in(file); !same {
		return false, err
	}
	if size > g.Size {
		// A fingerprint of nothing would fit any file.
		h.changed, h.urgent = true, h.urgent || g.Size == 0
		g.Size, g.Head, g.Tail = size, head, tail
	}
	g.Modified, g.watched = info.ModTime().UnixNano(), time.Now()
	return true, nil
}

// wholeLines returns the end of the last line between two bytes, or from if there is
// none. It gives up on an unfinished line that is long, which the reader then scans once.
func wholeLines(file *os.File, from, to int64) (int64, error) {
	block := make([]byte, min(to-from, blockBytes))
	for end := to; end > from; end -= int64(len(block)) {
		if to-end > maxHalfLineBytes {
			return to, nil
		}
		block = block[:min(end-from, blockBytes)]
		if _, err := file.ReadAt(block, end-int64(len(block))); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block, '\n'); i >= 0 {
			return end - int64(len(block)-i-1), nil
		}
	}
	return from, nil
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
