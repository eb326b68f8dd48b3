package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

// Blobs keeps one tenant's file contents under their SHA-256. A blob lasts while
// something holds it. Holds are not stored: at start-up the records that name
// blobs hold them again, before [Blobs.Sweep]. It is safe for concurrent use.
type Blobs struct {
	dir  string
	disk connect.Disk

	mu    sync.Mutex
	blobs map[string]*blob
	// lost has those that are held, and were found missing or damaged.
	lost map[string]bool
}

// UploadPrefix starts the name of a file that is not a blob yet.
const UploadPrefix = "upload-"

type blob struct {
	bytes int64
	holds int
}

// OpenBlobs opens a folder of blobs, and charges them to disk. A blob that cannot be listed is found lost when it is read.
func OpenBlobs(dir string, disk connect.Disk) *Blobs {
	b := &Blobs{dir: dir, disk: disk, blobs: map[string]*blob{}, lost: map[string]bool{}}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			b.blobs[entry.Name()] = &blob{bytes: info.Size()}
			disk.Add(info.Size())
		}
	}
	return b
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
	if err := folder.Make(b.dir); err != nil {
		return "", 0, err
	}
	file, err := os.CreateTemp(b.dir, UploadPrefix)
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
	size, err = io.Copy(to, content)
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return "", 0, err
	}
	sum = hex.EncodeToString(digest.Sum(nil))

	if err := b.adopt(file.Name(), sum, size); err != nil {
		return "", 0, err
	}
	kept = true
	if err := folder.Sync(os.Open(b.dir)); err != nil {
		b.Release(sum)
		return "", 0, err
	}
	return sum, size, nil
}

// adopt makes a file that is charged already a blob, and holds it. An equal blob is replaced, which mends one that was damaged.
func (b *Blobs) adopt(path, sum string, size int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := os.Rename(path, filepath.Join(b.dir, sum)); err != nil {
		return err
	}
	if b.blobs[sum] == nil {
		b.blobs[sum] = &blob{}
	}
	entry := b.blobs[sum]
	b.disk.Add(-entry.bytes)
	entry.bytes = size
	entry.holds++
	delete(b.lost, sum)
	return nil
}

// Hold keeps blobs until they are released. A blob that has been lost can be held too, and fails to open.
func (b *Blobs) Hold(sums ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, sum := range sums {
		if b.blobs[sum] == nil {
			b.blobs[sum], b.lost[sum] = &blob{}, true
		}
		b.blobs[sum].holds++
	}
}

// Release gives up a hold on each blob. The last one removes the blob.
func (b *Blobs) Release(sums ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, sum := range sums {
		b.blobs[sum].holds--
		b.collect(sum)
	}
}

// Sweep removes unfinished uploads. Any other file that nothing holds it leaves, free of charge, and returns its path.
func (b *Blobs) Sweep() (unknown []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, entry := range b.blobs {
		if strings.HasPrefix(name, UploadPrefix) {
			b.collect(name)
		} else if entry.holds == 0 {
			unknown = append(unknown, filepath.Join(b.dir, name))
			b.disk.Add(-entry.bytes)
			delete(b.blobs, name)
		}
	}
	return unknown
}

func (b *Blobs) collect(sum string) {
	if entry := b.blobs[sum]; entry.holds == 0 {
		_ = os.Remove(filepath.Join(b.dir, sum)) // The next start reports what is left.
		b.disk.Add(-entry.bytes)
		delete(b.blobs, sum)
		delete(b.lost, sum)
	}
}

// ErrLost says that a blob is not on the disk as it was written.
var ErrLost = errors.New("its stored copy is missing or damaged; upload it again")

// Lost returns the hashes of the blobs that are known to be lost.
func (b *Blobs) Lost() map[string]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.lost)
}

// Open opens a blob, having checked its hash. The file stays readable if the blob is then removed.
func (b *Blobs) Open(sum string) (*os.File, int64, error) {
	file, err := b.open(sum)
	if err != nil {
		return nil, 0, err
	}
	digest := sha256.New()
	size, err := io.Copy(digest, io.NewSectionReader(file, 0, math.MaxInt64))
	if err == nil && hex.EncodeToString(digest.Sum(nil)) == sum {
		return file, size, nil
	}
	_ = file.Close() // It was only read.
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && b.blobs[sum] != nil {
		b.lost[sum] = true
	}
	return nil, 0, cmp.Or(err, ErrLost)
}

func (b *Blobs) open(sum string) (*os.File, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blobs[sum] == nil {
		return nil, ErrLost
	}
	file, err := os.Open(filepath.Join(b.dir, sum))
	if errors.Is(err, os.ErrNotExist) {
		b.lost[sum], err = true, ErrLost
	}
	return file, err
}
