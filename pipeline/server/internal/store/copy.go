package store

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"go.etcd.io/bbolt"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

// copyBatchBytes bounds the memory that the copy of a scope takes.
const copyBatchBytes = 8 << 20

// Create makes a store that holds nothing, in a new file.
func Create(path string) (*Store, error) {
	if err := errors.Join(os.RemoveAll(path), os.RemoveAll(path+noteSuffix)); err != nil {
		return nil, err
	}
	db, err := openDatabase(path, true, []byte(Root))
	return &Store{db}, err
}

// CopyScope copies a scope to another store. meanwhile is called at the moment that the
// copy shows, while no change is under way, and must not wait.
func (s *Store) CopyScope(to *Store, scope string, meanwhile func()) error {
	s.db.writing.Lock()
	unlock := sync.OnceFunc(s.db.writing.Unlock)
	defer unlock()
	return s.db.view(func(from *transaction) error {
		meanwhile()
		unlock()
		return copyScope(to, from, []byte(scope))
	})
}

func copyScope(to *Store, from *transaction, scope []byte) error {
	source := from.root.child(scope)
	if !source.exists() {
		return ErrNoScope
	}
	cursor := source.bolt.Cursor()
	key, value := cursor.First()
	batch := func(tx *transaction) error {
		target, err := tx.root.create(scope)
		for size := 0; err == nil && key != nil && size < copyBatchBytes; key, value = cursor.Next() {
			size += len(value)
			err = target.put(key, value)
		}
		return err
	}
	for {
		if err := to.db.update(batch); err != nil || key == nil {
			return err
		}
	}
}

// Rewrite moves the records to a new file, which leaves behind the old values that
// lie in freed pages. Nothing else may use the store meanwhile.
func (s *Store) Rewrite() error {
	path, next := s.db.path, s.db.path+".new"
	to, err := Create(next)
	if err != nil {
		return err
	}
	err = s.db.view(func(from *transaction) error {
		err := from.root.bolt.ForEachBucket(func(scope []byte) error {
			if string(scope) == string(metaBucket) {
				return nil
			}
			return copyScope(to, from, scope)
		})
		from.readTotals()
		return cmp.Or(err, to.db.update(func(tx *transaction) error {
			tx.writes += from.writes
			return nil
		}))
	})
	_ = os.Remove(next + noteSuffix) // The note of the old file goes on.
	if err == nil {
		err = os.Rename(next, path)
	}
	if err != nil {
		return errors.Join(err, to.Close(), os.Remove(next))
	}
	old := s.db
	s.db, to.db.path = to.db, path
	return errors.Join(folder.Sync(os.Open(filepath.Dir(path))), old.close())
}

// Snapshot is a tenant's checkpoints at one moment. Commits may wait until it is closed.
type Snapshot struct {
	db *database
	tx *bbolt.Tx
}

// Snapshot returns what is committed now. It does not wait for a commit.
func (c *Checkpoints) Snapshot() *Snapshot {
	s := &Snapshot{db: c.db.Load()}
	// Only a database that is damaged or closed fails, which WriteFile reports.
	_ = s.db.contain(func() (err error) {
		s.tx, err = s.db.bolt.Begin(false)
		return err
	})
	return s
}

// WriteFile writes the checkpoints into a folder, and closes the snapshot. Damaged ones are no
// error: a tenant that is restored from the folder is stopped as this one is.
func (s *Snapshot) WriteFile(dir string) error {
	path, err := filepath.Join(dir, CheckpointsFile), errClosed
	if s.tx != nil {
		err = s.db.contain(func() error { return s.tx.CopyFile(path, 0o600) })
		s.Close()
	}
	if err == nil {
		_, err = inspect(path)
		if _, ofSystem := errors.AsType[syscall.Errno](err); err != nil && !ofSystem {
			_ = s.db.setDamage(err)
		}
	}
	if s.db.damage.Load() != nil {
		return nil
	}
	return err
}

// Close lets commits go on.
func (s *Snapshot) Close() {
	if s.tx != nil {
		_ = s.tx.Rollback() // It fails only if it is closed already.
	}
}
