package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/note"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	// version is that of both databases, and of the layout of the directory. The first had no checksums.
	version, firstVersion = "2", "1"
	// noteSuffix names the note of how many commits a database has had.
	noteSuffix = ".writes"
	// spareBytes is the room on disk that a database holds beyond its pages, for changes that add nothing.
	spareBytes   = 256 << 10
	lockPatience = time.Second
)

var (
	metaBucket, versionKey, totalsKey = []byte("meta"), []byte("version"), []byte("totals")

	errMissing  = errors.New("it is missing")
	errEmpty    = errors.New("it is empty")
	errChecksum = errors.New("its checksum is wrong")
	errOlder    = errors.New("it lacks its latest changes, so it is an older copy or its header is damaged")
	errNewer    = errors.New("use a newer Sluice")
)

// database is a bbolt file that is known to hold what was written to it.
//
// It is checked whole when it opens: its pages, the sum of its entries' checksums, and its
// count of commits against the note beside it. If bbolt later panics or faults on it, it
// is damaged, and every later use fails.
type database struct {
	path   string
	bolt   *bbolt.DB
	file   *os.File
	damage atomic.Pointer[error]

	// writing orders the commits, and guards the fields below.
	writing sync.Mutex
	// firstSum is the sum of a file that has none stored.
	firstSum uint64
	// allocated is how much of the file is known to have room on the disk.
	allocated int64
}

// contain turns a panic, and a fault on a mapped file, into damage.
func (d *database) contain(use func() error) (err error) {
	if damage := d.damage.Load(); damage != nil {
		return *damage
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = d.setDamage(fmt.Errorf("it cannot be read: %v", fault))
		}
	}()
	return use()
}

func (d *database) setDamage(cause error) error {
	d.damage.CompareAndSwap(nil, &cause)
	return cause
}

// openDatabase opens a file. With mayCreate, one that is missing or empty is made with those buckets.
func openDatabase(path string, mayCreate bool, buckets ...[]byte) (*database, error) {
	found, err := inspect(path)
	isNew := mayCreate && (errors.Is(err, errMissing) || errors.Is(err, errEmpty))
	if isNew {
		err = folder.Make(filepath.Dir(path))
	} else if noted, _ := note.Read(path+noteSuffix, 1); err == nil && found.writes < noted[0] {
		err = errOlder
	}
	if err != nil {
		return nil, err
	}
	d := &database{path: path, firstSum: found.sum}
	d.bolt, err = bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: lockPatience, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
		OpenFile: func(name string, flag int, mode fs.FileMode) (*os.File, error) {
			file, err := os.OpenFile(name, flag, mode)
			// bbolt opens its copies this way too.
			if d.file == nil {
				d.file = file
			}
			return file, err
		},
	})
	if err != nil {
		return nil, err
	}
	if !isNew {
		// On a full disk, a file of the first version gets its checksum with a later change.
		if found.writes == 0 {
			_ = d.update(func(*transaction) error { return nil })
		}
		return d, nil
	}
	err = d.update(func(tx *transaction) error {
		for _, name := range buckets {
			if _, err := tx.root.create(name); err != nil {
				return err
			}
		}
		return nil
	})
	if err = cmp.Or(err, folder.Sync(os.Open(filepath.Dir(path)))); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// inspect checks a file without changing it, and returns its totals.
func inspect(path string) (found transaction, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return found, errMissing
	}
	if err != nil {
		return found, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		return found, cmp.Or(err, errEmpty)
	}
	d := &database{}
	err = d.contain(func() (err error) {
		d.bolt, err = bbolt.Open(path, 0, &bbolt.Options{Timeout: lockPatience, ReadOnly: true})
		return err
	})
	if err != nil {
		return found, err
	}
	defer func() { _ = d.close() }() // It was only read.
	err = d.view(func(tx *transaction) error {
		if err := checkFile(file, tx.root.bolt); err != nil {
			return err
		}
		err := tx.check()
		found = *tx
		return err
	})
	return found, err
}

func checkFile(file *os.File, root *bbolt.Bucket) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	tx := root.Tx()
	if info.Size() < tx.Size() {
		return fmt.Errorf("it is cut short, at %d of %d bytes", info.Size(), tx.Size())
	}
	data, err := syscall.Mmap(int(file.Fd()), 0, int(tx.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Munmap(data) }() // It fails only for a wrong address.
	return checkPages(data, tx.DB().Info().PageSize, uint64(root.Root()))
}

// check compares what a database holds with its stored totals, and takes those.
func (tx *transaction) check() error {
	meta := tx.root.child(metaBucket)
	all := tx.root.total().sum
	if all == 0 {
		return errEmpty
	}
	if !meta.exists() {
		return errChecksum
	}
	own := meta.total().sum
	switch found, stored := string(meta.bolt.Get(versionKey)), tx.readTotals(); {
	case found != version && found != firstVersion:
		return fmt.Errorf("it has format %.16s, and this Sluice reads format %s; %w", found, version, errNewer)
	case !stored && found == firstVersion:
		tx.sum = all - own
	case !stored || tx.sum != all-own:
		return errChecksum
	}
	return nil
}

// The totals are stored as the count of commits, and then that plus the sum, so that neither can change unseen.
func (tx *transaction) readTotals() (stored bool) {
	meta := tx.root.child(metaBucket)
	if !meta.exists() {
		return false
	}
	totals := meta.bolt.Get(totalsKey)
	if len(totals) != 16 {
		return false
	}
	writes := binary.BigEndian.Uint64(totals)
	tx.writes, tx.sum = int64(writes), binary.BigEndian.Uint64(totals[8:])-writes
	return true
}

func (tx *transaction) writeTotals() error {
	meta, err := tx.root.bolt.CreateBucketIfNotExists(metaBucket)
	if err != nil {
		return err
	}
	writes := uint64(tx.writes)
	totals := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, writes), writes+tx.sum)
	return errors.Join(meta.Put(versionKey, []byte(version)), meta.Put(totalsKey, totals))
}

func (d *database) view(read func(*transaction) error) error {
	return d.contain(func() error {
		return d.bolt.View(func(tx *bbolt.Tx) error { return read(newTransaction(tx)) })
	})
}

// update makes a change durable. It avoids bbolt's Update, which answers a panic by reading all pages again.
func (d *database) update(change func(*transaction) error) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	return d.contain(func() error {
		raw, err := d.bolt.Begin(true)
		if err != nil {
			return err
		}
		defer func() { _ = raw.Rollback() }() // It does nothing after a commit.
		tx := newTransaction(raw)
		if !tx.readTotals() {
			tx.sum = d.firstSum
		}
		if err := change(tx); err != nil {
			return err
		}
		if err := d.allocate(raw.Size()); err != nil && tx.entries > 0 {
			return err
		}
		tx.writes++
		if err := tx.writeTotals(); err != nil {
			return err
		}
		if err := raw.Commit(); err != nil {
			return err
		}
		note.Write(d.path+noteSuffix, tx.writes)
		return nil
	})
}

// allocate fills the file past its pages with zeros, so that a deletion finds room there when the disk is full.
func (d *database) allocate(used int64) error {
	from := max(d.allocated, used)
	if from >= used+spareBytes/2 {
		return nil
	}
	if _, err := d.file.WriteAt(make([]byte, used+spareBytes-from), from); err != nil {
		return err
	}
	d.allocated = used + spareBytes
	return nil
}

// close does not wait long for a damaged database, since a panic can leave bbolt's locks held.
func (d *database) close() error {
	if d.bolt == nil {
		return nil
	}
	if d.damage.Load() == nil {
		return d.bolt.Close()
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = d.bolt.Close() // It is damaged.
	}()
	sleep.Within(lockPatience, closed)
	return nil
}
