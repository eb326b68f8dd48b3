package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
)

// Blobs keeps one tenant's file contents under their SHA-256. A blob lasts while
// something holds it. Holds are not stored: at start-up the records that name
// blobs hold them again, and [Blobs.Sweep] removes the rest. It is safe for
// concurrent use.
type Blobs struct {
	dir  string
	disk connect.Disk

	mu    sync.Mutex
	blobs map[string]*blob
}

type blob struct {
	bytes int64
	holds int
}

// OpenBlobs opens a folder of blobs, and charges them to disk.
func OpenBlobs(dir string, disk connect.Disk) (*Blobs, error) {
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	b := &Blobs{dir: dir, disk: disk, blobs: map[string]*blob{}}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		b.blobs[entry.Name()] = &blob{bytes: info.Size()}
		disk.Add(info.Size())
	}
	return b, nil
}

// charged takes each write from the quota before it makes it.
type charged struct {
	io.Writer
	disk  connect.Disk
	bytes int64
}

func (c *charged) Write(p []byte) (int, error) {
	if err := c.disk.Take(int64(len(p))); err != nil {
		return 0, err
	}
	c.bytes += int64(len(p))
	return c.Writer.Write(p)
}

// Write stores content durably, and holds it once for the caller.
func (b *Blobs) Write(content io.Reader) (sum string, size int64, err error) {
	file, err := os.CreateTemp(b.dir, "upload-")
	if err != nil {
		return "", 0, err
	}
	digest, kept := sha256.New(), false
	to := &charged{Writer: io.MultiWriter(file, digest), disk: b.disk}
	defer func() {
		if !kept {
			b.disk.Add(-to.bytes)
			_ = os.Remove(file.Name()) // The next start sweeps what is left.
		}
	}()
	if size, err = io.Copy(to, content); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return "", 0, err
	}
	sum = hex.EncodeToString(digest.Sum(nil))

	b.mu.Lock()
	defer b.mu.Unlock()
	// An equal blob is replaced, which mends one that was damaged.
	if err := os.Rename(file.Name(), filepath.Join(b.dir, sum)); err != nil {
		return "", 0, err
	}
	if err := syncDir(b.dir); err != nil {
		return "", 0, err
	}
	if b.blobs[sum] == nil {
		b.blobs[sum] = &blob{}
	}
	entry := b.blobs[sum]
	b.disk.Add(-entry.bytes)
	entry.bytes, kept = size, true
	entry.holds++
	return sum, size, nil
}

// Hold keeps a blob until it is released. A blob that has been lost can be held too, and fails to open.
func (b *Blobs) Hold(sum string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blobs[sum] == nil {
		b.blobs[sum] = &blob{}
	}
	b.blobs[sum].holds++
}

// Release gives up a hold. The last one removes the blob.
func (b *Blobs) Release(sum string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.blobs[sum].holds--
	b.collect(sum)
}

// Sweep removes the blobs that nothing holds, and unfinished uploads.
func (b *Blobs) Sweep() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for sum := range b.blobs {
		b.collect(sum)
	}
}

func (b *Blobs) collect(sum string) {
	if entry := b.blobs[sum]; entry.holds == 0 {
		_ = os.Remove(filepath.Join(b.dir, sum)) // The next start sweeps what is left.
		b.disk.Add(-entry.bytes)
		delete(b.blobs, sum)
	}
}

// ErrLost says that a blob is not on the disk as it was written.
var ErrLost = errors.New("its stored copy is missing or damaged; upload it again")

// Open opens a blob. The file stays readable if the blob is then removed.
func (b *Blobs) Open(sum string) (*os.File, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blobs[sum] == nil {
		return nil, ErrLost
	}
	file, err := os.Open(filepath.Join(b.dir, sum))
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrLost
	}
	return file, err
}

// Read returns a whole blob, having checked its hash.
func (b *Blobs) Read(sum string) ([]byte, error) {
	file, err := b.Open(sum)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	if found := sha256.Sum256(data); hex.EncodeToString(found[:]) != sum {
		return nil, ErrLost
	}
	return data, nil
}
