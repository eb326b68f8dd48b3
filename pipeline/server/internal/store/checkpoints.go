package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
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

// Checkpoints is one tenant's flow.Checkpoints.
//
// The saves of a key that wait are merged into one. Those of a failed commit wait
// again, so a stored journal never skips an entry that its mark counts.
type Checkpoints struct {
	db           *bbolt.DB
	disk         connect.Disk
	wake, urgent chan struct{}
	exited       chan error

	// committing is held while saves are neither waiting nor stored. It is taken before mu.
	committing sync.Mutex
	// sizes are those of what is stored, by stored key. They are guarded by committing.
	sizes map[string]size

	mu      sync.Mutex
	waiting map[string]*save
	dones   []func(error)
	closed  bool
}

type size struct{ mark, journal int64 }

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

// OpenCheckpoints opens the checkpoints in a tenant's folder. It charges disk for what they
// hold, and refuses no save: the decisions that a save stands for have been delivered.
func OpenCheckpoints(dir string, disk connect.Disk) (*Checkpoints, error) {
	db, err := openDB(filepath.Join(dir, "checkpoints.db"), marksBucket, journalsBucket)
	if err != nil {
		return nil, err
	}
	c := &Checkpoints{
		db: db, disk: disk, wake: make(chan struct{}, 1), urgent: make(chan struct{}, 1), exited: make(chan error, 1),
		sizes: map[string]size{}, waiting: map[string]*save{},
	}
	if err := db.View(c.measure); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	go c.run()
	return c, nil
}

func (c *Checkpoints) measure(tx *bbolt.Tx) error {
	return tx.Bucket(marksBucket).ForEach(func(key, mark []byte) (err error) {
		found := size{mark: int64(len(mark))}
		if pieces := tx.Bucket(journalsBucket).Bucket(key); pieces != nil {
			err = pieces.ForEach(func(_, piece []byte) error {
				found.journal += int64(len(piece))
				return nil
			})
		}
		c.charge(key, found)
		return err
	})
}

// charge notes the new size of a stored key.
func (c *Checkpoints) charge(key []byte, now size) {
	before := c.sizes[string(key)]
	c.disk.Add(now.mark + now.journal - before.mark - before.journal)
	if c.sizes[string(key)] = now; now == (size{}) {
		delete(c.sizes, string(key))
	}
}

// onto returns the size of a key after the save.
func (s *save) onto(before size) size {
	after := size{mark: int64(len(s.mark))}
	if !s.whole {
		after.journal = before.journal
	}
	for _, entry := range s.journal {
		after.journal += int64(len(entry))
	}
	return after
}

// Save implements flow.Checkpoints. It copies what it is given.
func (c *Checkpoints) Save(key string, mark []byte, journal [][]byte, whole, urgent bool, done func(error)) {
	next := &save{mark: bytes.Clone(mark), whole: whole}
	for _, entry := range journal {
		next.journal = append(next.journal, bytes.Clone(entry))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		if done != nil {
			go done(errClosed)
		}
		return
	}
	c.waiting[key] = c.waiting[key].then(next)
	if done != nil {
		c.dones = append(c.dones, done)
	}
	if signal(c.wake); urgent {
		signal(c.urgent)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (c *Checkpoints) run() {
	for range c.wake {
		select {
		case <-c.urgent:
		case <-time.After(commitDelay):
		}
		dones, last, err := c.commit()
		for _, done := range dones {
			done(err)
		}
		if last {
			c.exited <- err
			return
		}
		if err != nil {
			signal(c.wake)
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
	err = c.db.Update(func(tx *bbolt.Tx) error {
		marks, journals := tx.Bucket(marksBucket), tx.Bucket(journalsBucket)
		for key, s := range saves {
			if err := s.write(marks, journals, storedKey(key)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		for key, s := range saves {
			c.waiting[key] = s.then(c.waiting[key])
		}
		return dones, last, pathless(err)
	}
	for key, s := range saves {
		stored := storedKey(key)
		c.charge(stored, s.onto(c.sizes[string(stored)]))
	}
	return dones, last, nil
}

// storedKey is never empty, which bbolt refuses.
func storedKey(key string) []byte { return []byte("/" + key) }

// write keys each piece of an entry by the entry's number and then its own.
func (s *save) write(marks, journals *bbolt.Bucket, key []byte) error {
	if s.whole && journals.Bucket(key) != nil {
		if err := journals.DeleteBucket(key); err != nil {
			return err
		}
	}
	if err := marks.Put(key, s.mark); err != nil || len(s.journal) == 0 {
		return err
	}
	journal, err := journals.CreateBucketIfNotExists(key)
	if err != nil {
		return err
	}
	journal.FillPercent = 1
	for _, entry := range s.journal {
		number, err := journal.NextSequence()
		if err != nil {
			return err
		}
		for at := 0; at == 0 || at < len(entry); at += pieceBytes {
			place := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, number), uint32(at/pieceBytes))
			if err := journal.Put(place, entry[at:min(at+pieceBytes, len(entry))]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Load implements flow.Checkpoints.
func (c *Checkpoints) Load(key string) (mark []byte, journal [][]byte, err error) {
	c.committing.Lock()
	defer c.committing.Unlock()
	stored := &save{}
	err = c.db.View(func(tx *bbolt.Tx) error {
		stored.mark = bytes.Clone(tx.Bucket(marksBucket).Get(storedKey(key)))
		pieces := tx.Bucket(journalsBucket).Bucket(storedKey(key))
		if pieces == nil {
			return nil
		}
		return pieces.ForEach(func(place, piece []byte) error {
			if binary.BigEndian.Uint32(place[8:]) == 0 {
				stored.journal = append(stored.journal, nil)
			}
			entry := &stored.journal[len(stored.journal)-1]
			*entry = append(*entry, piece...)
			return nil
		})
	})
	if err != nil {
		return nil, nil, pathless(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stored = stored.then(c.waiting[key])
	return stored.mark, slices.Clone(stored.journal), nil
}

// Delete implements flow.Checkpoints.
func (c *Checkpoints) Delete(key string) error {
	c.committing.Lock()
	defer c.committing.Unlock()
	c.mu.Lock()
	delete(c.waiting, key)
	c.mu.Unlock()
	err := c.db.Update(func(tx *bbolt.Tx) error {
		if journals := tx.Bucket(journalsBucket); journals.Bucket(storedKey(key)) != nil {
			if err := journals.DeleteBucket(storedKey(key)); err != nil {
				return err
			}
		}
		return tx.Bucket(marksBucket).Delete(storedKey(key))
	})
	if err == nil {
		c.charge(storedKey(key), size{})
	}
	return pathless(err)
}

// Close commits what waits. Call it once.
func (c *Checkpoints) Close() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	signal(c.wake)
	signal(c.urgent)
	return errors.Join(<-c.exited, c.db.Close())
}

// pathless words an error for a tenant, who is shown no path of the host.
func pathless(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("the store of positions failed: %w", err)
}
