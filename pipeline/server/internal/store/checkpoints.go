package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	// commitDelay is how long a save that is not urgent waits for company.
	commitDelay = 200 * time.Millisecond
	// pieceBytes cuts up journal entries, since bbolt rewrites a value's neighbours with it.
	pieceBytes = 32 << 10
)

var (
	marksBucket, journalsBucket = []byte("marks"), []byte("journals")

	errClosed = errors.New("the server is shutting down")
)

// Checkpoints is one tenant's job.Checkpoints.
//
// The saves of a key that wait are merged into one. Those of a failed commit wait
// again, so a stored journal never skips an entry that its mark counts.
type Checkpoints struct {
	path string
	// db is replaced by Recover, under committing.
	db           atomic.Pointer[database]
	describe     func(cause error) error
	disk         connect.Disk
	wake, urgent sleep.Signal
	// exited is closed once closeErr is set.
	exited   chan struct{}
	closeErr error

	// committing is held while saves are neither waiting nor stored. It is taken before mu, and guards
	// sums, which has each stored key's part of the database's sum, and what is charged to the disk.
	committing sync.Mutex
	sums       map[string]uint64
	charged    int64

	mu      sync.Mutex
	waiting map[string]*save
	dones   []func(error)
	closed  bool
}

type save struct {
	mark    []byte
	journal [][]byte
	whole   bool
}

// then returns the sum of s, which may be nil, and a later save.
func (s *save) then(next *save) *save {
	switch {
	case next == nil:
		return s
	case s == nil || next.whole:
		return next
	}
	s.mark, s.journal = next.mark, append(s.journal, next.journal...)
	return s
}

// OpenCheckpoints opens the checkpoints in a tenant's folder, and makes them only with mayCreate.
// It charges disk for what they hold, and refuses no save: the decisions that a save stands for
// have been delivered. Checkpoints that cannot be used open too, and give the error that describe words.
func OpenCheckpoints(dir string, mayCreate bool, disk connect.Disk, describe func(cause error) error) *Checkpoints {
	c := &Checkpoints{
		path: filepath.Join(dir, CheckpointsFile), disk: disk, describe: describe,
		wake: sleep.NewSignal(), urgent: sleep.NewSignal(), exited: make(chan struct{}),
		sums: map[string]uint64{}, waiting: map[string]*save{},
	}
	c.open(mayCreate)
	go c.run()
	return c
}

func (c *Checkpoints) open(mayCreate bool) {
	db, err := openDatabase(c.path, mayCreate, marksBucket, journalsBucket)
	if err != nil {
		db = &database{}
	} else {
		err = db.view(c.measure)
	}
	if err != nil {
		_ = db.setDamage(err)
	}
	c.db.Store(db)
}

// Damage says why nothing can be loaded or saved until [Checkpoints.Recover], or is nil.
func (c *Checkpoints) Damage() error {
	if cause := c.db.Load().damage.Load(); cause != nil {
		return c.describe(folder.Cause(*cause))
	}
	return nil
}

// Recover opens damaged checkpoints again, in case their file was put right.
// Otherwise it renames the file, and goes on with none.
func (c *Checkpoints) Recover() error {
	c.committing.Lock()
	defer c.committing.Unlock()
	c.mu.Lock()
	closed := c.closed
	c.mu.Unlock()
	if closed || c.Damage() == nil {
		return nil
	}
	reopen := func(mayCreate bool) {
		_ = c.db.Load().close() // It is damaged.
		clear(c.sums)
		c.charge(-c.charged)
		c.open(mayCreate)
	}
	reopen(false)
	if c.Damage() == nil {
		return nil
	}
	err := os.Rename(c.path, c.path+folder.DamagedSuffix())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return folder.Cause(err)
	}
	reopen(true)
	return c.Damage()
}

func (c *Checkpoints) measure(tx *transaction) error {
	return tx.root.child(marksBucket).bolt.ForEach(func(key, _ []byte) error {
		total := totalOf(tx, key)
		c.sums[string(key)] = total.sum
		c.charge(total.bytes)
		return nil
	})
}

// totalOf covers a stored key's mark and journal.
func totalOf(tx *transaction, key []byte) totals {
	total, marks := tx.root.child(journalsBucket).child(key).total(), tx.root.child(marksBucket)
	if mark := marks.bolt.Get(key); mark != nil {
		total.add(+1, marks.entry(key, mark))
	}
	return total
}

func (c *Checkpoints) charge(bytes int64) {
	c.charged += bytes
	c.disk.Add(bytes)
}

// Save implements job.Checkpoints. It copies what it is given.
func (c *Checkpoints) Save(key string, mark, entry []byte, whole, urgent bool, done func(error)) {
	next := &save{mark: bytes.Clone(mark), whole: whole}
	if len(entry) > 0 {
		next.journal = [][]byte{bytes.Clone(entry)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		go done(errClosed)
		return
	}
	c.waiting[key], c.dones = c.waiting[key].then(next), append(c.dones, done)
	c.wake.Send()
	if urgent {
		c.urgent.Send()
	}
}

func (c *Checkpoints) run() {
	for range c.wake {
		sleep.Within(commitDelay, c.urgent)
		dones, last, err := c.commit()
		for _, done := range dones {
			done(err)
		}
		if last {
			c.closeErr = errors.Join(err, c.db.Load().close())
			close(c.exited)
			return
		}
		if err != nil {
			c.wake.Send()
		}
	}
}

func (c *Checkpoints) commit() (dones []func(error), last bool, err error) {
	c.committing.Lock()
	defer c.committing.Unlock()
	c.mu.Lock()
	saves, dones, last := c.waiting, c.dones, c.closed
	c.waiting, c.dones = make(map[string]*save, len(saves)), nil
	c.mu.Unlock()
	if len(saves) == 0 {
		return dones, last, nil
	}
	sums, grown := make(map[string]uint64, len(saves)), int64(0)
	err = c.db.Load().update(func(tx *transaction) error {
		marks, journals := tx.root.child(marksBucket), tx.root.child(journalsBucket)
		for key, s := range saves {
			stored, before := storedKey(key), tx.sum
			if err := s.write(marks, journals, stored); err != nil {
				return err
			}
			sums[string(stored)], grown = c.sums[string(stored)]+tx.sum-before, tx.bytes
		}
		return nil
	})
	switch {
	case err == nil:
		maps.Copy(c.sums, sums)
		c.charge(grown)
	case c.Damage() == nil:
		c.mu.Lock()
		defer c.mu.Unlock()
		for key, s := range saves {
			c.waiting[key] = s.then(c.waiting[key])
		}
	}
	return dones, last, c.explain(err)
}

// storedKey is never empty, which bbolt refuses.
func storedKey(key string) []byte { return []byte("/" + key) }

// write keys each piece of an entry by the entry's number and then its own.
func (s *save) write(marks, journals bucket, key []byte) error {
	if s.whole {
		if err := journals.drop(key); err != nil {
			return err
		}
	}
	if err := marks.put(key, s.mark); err != nil || len(s.journal) == 0 {
		return err
	}
	journal, err := journals.create(key)
	if err != nil {
		return err
	}
	journal.bolt.FillPercent = 1
	var number uint64
	if last, _ := journal.bolt.Cursor().Last(); last != nil {
		number = binary.BigEndian.Uint64(last)
	}
	for _, entry := range s.journal {
		number++
		for at := 0; at < len(entry); at += pieceBytes {
			place := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, number), uint32(at/pieceBytes))
			if err := journal.put(place, entry[at:min(at+pieceBytes, len(entry))]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Load implements job.Checkpoints.
func (c *Checkpoints) Load(key string) (mark []byte, journal [][]byte, err error) {
	c.committing.Lock()
	defer c.committing.Unlock()
	stored := &save{}
	db := c.db.Load()
	err = db.view(func(tx *transaction) error {
		if totalOf(tx, storedKey(key)).sum != c.sums[string(storedKey(key))] {
			return db.setDamage(errChecksum)
		}
		stored.mark = bytes.Clone(tx.root.child(marksBucket).bolt.Get(storedKey(key)))
		pieces := tx.root.child(journalsBucket).child(storedKey(key))
		if !pieces.exists() {
			return nil
		}
		return pieces.bolt.ForEach(func(place, piece []byte) error {
			if binary.BigEndian.Uint32(place[8:]) == 0 {
				stored.journal = append(stored.journal, nil)
			}
			entry := &stored.journal[len(stored.journal)-1]
			*entry = append(*entry, piece...)
			return nil
		})
	})
	if err != nil {
		return nil, nil, c.explain(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stored = stored.then(c.waiting[key])
	return stored.mark, slices.Clone(stored.journal), nil
}

// Delete implements job.Checkpoints.
func (c *Checkpoints) Delete(key string) error {
	c.committing.Lock()
	defer c.committing.Unlock()
	c.mu.Lock()
	delete(c.waiting, key)
	c.mu.Unlock()
	var freed int64
	err := c.db.Load().update(func(tx *transaction) error {
		freed = totalOf(tx, storedKey(key)).bytes
		return errors.Join(tx.root.child(journalsBucket).drop(storedKey(key)), tx.root.child(marksBucket).delete(storedKey(key)))
	})
	if err == nil {
		delete(c.sums, string(storedKey(key)))
		c.charge(-freed)
	}
	return c.explain(err)
}

// Flush returns once the saves before it are committed, or have failed.
func (c *Checkpoints) Flush() {
	flushed := make(chan struct{})
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return
	}
	c.dones = append(c.dones, func(error) { close(flushed) })
	c.mu.Unlock()
	c.wake.Send()
	c.urgent.Send()
	<-flushed
}

// Close commits what waits. It can be called more than once.
func (c *Checkpoints) Close() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.wake.Send()
	c.urgent.Send()
	<-c.exited
	return c.closeErr
}

// explain words an error for a tenant, who is shown no path of the host.
func (c *Checkpoints) explain(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(c.Damage(), folder.Fault("the store of positions failed", err))
}
