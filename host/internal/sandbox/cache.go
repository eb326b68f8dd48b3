package sandbox

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host/internal/meter"
)

const (
	cacheVersion  = 2
	maxCacheBytes = 512 << 20
	// meteredFile holds a CRC-32 of the rest, the module's Needs, and the module.
	meteredFile = "metered"
)

// cacheEntry is the folder that holds one module's metered form and, in the
// runtime's own versioned format, its machine code. It is empty without a
// cache. The cache only saves time, so its errors are never reported.
type cacheEntry string

func cacheEntryFor(dir string, wasm []byte) cacheEntry {
	if dir == "" {
		return ""
	}
	return cacheEntry(filepath.Join(dir, fmt.Sprintf("plugins-v%d.%d", cacheVersion, meter.Version), fmt.Sprintf("%x", sha256.Sum256(wasm))))
}

func (e cacheEntry) read() (m meter.Module, ok bool) {
	b, err := os.ReadFile(filepath.Join(string(e), meteredFile))
	if err != nil || len(b) < crc32.Size || binary.LittleEndian.Uint32(b) != crc32.ChecksumIEEE(b[crc32.Size:]) {
		return m, false
	}
	n, err := binary.Decode(b[crc32.Size:], binary.LittleEndian, &m.Needs)
	m.Wasm = b[crc32.Size+n:]
	return m, err == nil
}

func (e cacheEntry) write(m meter.Module) error {
	b, err := binary.Append(make([]byte, crc32.Size), binary.LittleEndian, m.Needs)
	if err != nil {
		return err
	}
	b = append(b, m.Wasm...)
	binary.LittleEndian.PutUint32(b, crc32.ChecksumIEEE(b[crc32.Size:]))
	return os.WriteFile(filepath.Join(string(e), meteredFile), b, 0o600)
}

// draft makes an empty folder beside the entry or, without one, in the temporary folder.
func (e cacheEntry) draft() (cacheEntry, error) {
	parent, prefix := "", "sluice-plugin-"
	if e != "" {
		parent, prefix = filepath.Dir(string(e)), filepath.Base(string(e))+"."
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return "", err
		}
	}
	folder, err := os.MkdirTemp(parent, prefix)
	return cacheEntry(folder), err
}

// replace makes a draft the entry. If another process is quicker, its draft does as well.
func (e cacheEntry) replace(draft cacheEntry) {
	_ = os.RemoveAll(string(e))
	_ = os.Rename(string(draft), string(e))
}

// bytes returns the size of the entry's files.
func (e cacheEntry) bytes() (total int64) {
	_ = filepath.WalkDir(string(e), func(_ string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		info, err := d.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total
}

// touch marks the entry as used, for prune.
func (e cacheEntry) touch() { _ = os.Chtimes(string(e), time.Time{}, time.Now()) }

// prune removes other entries, of any version, until the cache holds at most
// limit bytes. Those that have gone unused for longest go first.
func (e cacheEntry) prune(limit int64) {
	type entry struct {
		path  string
		used  time.Time
		bytes int64
	}
	root := filepath.Dir(filepath.Dir(string(e)))
	// The pattern takes in the drafts of processes that were killed.
	names, _ := fs.Glob(os.DirFS(root), "plugins-v*/"+strings.Repeat("[0-9a-f]", 2*sha256.Size)+"*")
	var entries []entry
	var total int64
	for _, name := range names {
		path := filepath.Join(root, name)
		if info, err := os.Stat(path); err == nil {
			found := entry{path, info.ModTime(), cacheEntry(path).bytes()}
			entries, total = append(entries, found), total+found.bytes
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.used.Compare(b.used) })
	for _, old := range entries {
		if total > limit && old.path != string(e) && os.RemoveAll(old.path) == nil {
			total -= old.bytes
		}
	}
}
