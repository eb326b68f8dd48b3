// Package store keeps what the server must not forget: its definitions, the
// contents of uploaded files, and the positions and window state of jobs.
//
// A data directory holds definitions.db, and a folder for each tenant with its
// blobs and its checkpoints.db. So one tenant's large window state delays no
// commit of another's.
package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// version is that of both databases, and of the layout of the directory.
const version = 1

const lockPatience = time.Second

var metaBucket, versionKey = []byte("meta"), []byte("version")

// Store holds records as JSON. They are grouped by scope, and within that by kind.
// It is safe for concurrent use.
type Store struct{ db *bbolt.DB }

// Root is the scope that always exists.
const Root = "root"

// Open opens the definitions in a data directory, which it makes if need be.
func Open(dir string) (*Store, error) {
	if err := makeDir(dir); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", err)
	}
	db, err := openDB(filepath.Join(dir, "definitions.db"), []byte(Root))
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another server is using the data directory %s; stop it, or choose another directory", dir)
	}
	if err != nil {
		return nil, err
	}
	// The directory holds secrets and native code.
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make the data directory private: %w", err), db.Close())
	}
	return &Store{db}, nil
}

func openDB(path string, buckets ...[]byte) (*bbolt.DB, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockPatience, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		if meta := tx.Bucket(metaBucket); meta != nil {
			if found := string(meta.Get(versionKey)); found != strconv.Itoa(version) {
				return fmt.Errorf("it has format %s, and this Sluice reads format %d; use a newer Sluice", found, version)
			}
			return nil
		}
		for _, name := range append(buckets, metaBucket) {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return tx.Bucket(metaBucket).Put(versionKey, []byte(strconv.Itoa(version)))
	})
	if err == nil {
		err = syncDir(filepath.Dir(path))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open %s: %w", path, err), db.Close())
	}
	return db, nil
}

// Close frees the data directory for another server.
func (s *Store) Close() error { return s.db.Close() }

// Change is one part of a [Store.Write].
type Change func(*bbolt.Tx) error

// Write makes all the changes or none, and returns once they are durable.
func (s *Store) Write(changes ...Change) error {
	return s.db.Update(func(tx *bbolt.Tx) error {
		for _, change := range changes {
			if err := change(tx); err != nil {
				return err
			}
		}
		return nil
	})
}

// AddScope makes a scope, unless it exists.
func AddScope(scope string) Change {
	return func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists([]byte(scope))
		return err
	}
}

// DeleteScope removes a scope with all its records.
func DeleteScope(scope string) Change {
	return func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte(scope)) }
}

// ErrNoScope is the error of a change to a scope that is gone.
var ErrNoScope = errors.New("the scope does not exist")

// Table names the records of one kind in a scope.
type Table[T any] struct{ Scope, Kind string }

func (t Table[T]) key(key string) []byte { return []byte(t.Kind + "/" + key) }

func (t Table[T]) in(tx *bbolt.Tx, f func(*bbolt.Bucket) error) error {
	if bucket := tx.Bucket([]byte(t.Scope)); bucket != nil {
		return f(bucket)
	}
	return ErrNoScope
}

// Put adds or replaces a record.
func (t Table[T]) Put(key string, record T) Change {
	return func(tx *bbolt.Tx) error {
		value, err := json.Marshal(record)
		if err != nil {
			return err
		}
		return t.in(tx, func(b *bbolt.Bucket) error { return b.Put(t.key(key), value) })
	}
}

// Delete removes a record, if it exists.
func (t Table[T]) Delete(key string) Change {
	return func(tx *bbolt.Tx) error {
		return t.in(tx, func(b *bbolt.Bucket) error { return b.Delete(t.key(key)) })
	}
}

// List returns the records whose keys start with prefix, in the order of their keys.
func (t Table[T]) List(s *Store, prefix string) (records []T, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		return t.in(tx, func(b *bbolt.Bucket) error {
			cursor, start := b.Cursor(), t.key(prefix)
			for key, value := cursor.Seek(start); bytes.HasPrefix(key, start); key, value = cursor.Next() {
				var record T
				if err := json.Unmarshal(value, &record); err != nil {
					return fmt.Errorf("the stored record %s is damaged: %w", key, err)
				}
				records = append(records, record)
			}
			return nil
		})
	})
	return records, err
}

// makeDir makes a private folder, with those above it, so that it survives a power cut.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(dir))
	if parent != dir {
		if err := makeDir(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
