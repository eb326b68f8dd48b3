package file

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// lockPatience bounds the wait for another writer of the file.
const lockPatience = time.Minute

// lock keeps other writers out, in this process or another, until the file is closed.
func lock(ctx context.Context, file *os.File) error {
	deadline := time.Now().Add(lockPatience)
	backoff := sleep.Backoff{Least: 200 * time.Microsecond, Most: 5 * time.Millisecond}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EINTR) {
			return err
		}
		if time.Now().After(deadline) {
			return errors.New("another writer has kept it locked for a minute")
		}
		if err := sleep.For(ctx, backoff.Next()); err != nil {
			return err
		}
	}
}

// appendFile is appendLines for a file of the server's own, which may not exist yet.
func appendFile(path string, lines []byte) error {
	file, err := folder.Create(path, os.O_APPEND)
	if err != nil {
		return err
	}
	return errors.Join(appendLines(file, lines), file.Close())
}

// appendLines durably adds lines to a file that nobody else is writing.
func appendLines(file *os.File, lines []byte) error {
	if err := mend(file); err != nil || len(lines) == 0 {
		return err
	}
	if _, err := file.Write(lines); err != nil {
		_ = mend(file) // the next write tries again
		return err
	}
	return file.Sync()
}

// mend makes the file end with a whole line. Half an object is what a crash leaves
// of an unconfirmed write, and is cut. Any other text is kept, and gets its newline.
func mend(file *os.File) error {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	size := info.Size()
	var rest []byte
	for n := int64(1); ; n *= 16 {
		rest = make([]byte, min(n, size, codecs.MaxRecordBytes))
		if _, err := file.ReadAt(rest, size-int64(len(rest))); err != nil {
			return err
		}
		if i := bytes.LastIndexByte(rest, '\n'); i >= 0 || int64(len(rest)) < n {
			rest = rest[i+1:]
			break
		}
	}
	switch {
	case len(rest) == 0:
		return nil
	case rest[0] == '{' && len(rest) < codecs.MaxRecordBytes && !json.Valid(rest):
		return file.Truncate(size - int64(len(rest)))
	}
	_, err = file.WriteString("\n")
	return err
}
