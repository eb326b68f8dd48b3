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
	"syscall"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

// The names within a data directory.
const (
	DefinitionsFile = "definitions.db"
	TenantsFolder   = "tenants"
	AuditFile       = "audit.ndjson"
	// CheckpointsFile is in each tenant's folder.
	CheckpointsFile = "checkpoints.db"
)

// Store holds records as JSON. They are grouped by scope, and within that by kind.
// It is safe for concurrent use.
type Store struct{ db *database }

// Root is the scope that always exists.
const Root = "root"

// Open opens the definitions in a data directory. It makes them only where no server has run before.
func Open(dir string) (*Store, error) {
	if err := folder.Make(dir); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", err)
	}
	path, unused := filepath.Join(dir, DefinitionsFile), true
	for _, name := range []string{DefinitionsFile + noteSuffix, TenantsFolder, AuditFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			unused = false
		}
	}
	db, err := openDatabase(path, unused, []byte(Root))
	switch _, ofSystem := errors.AsType[syscall.Errno](err); {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("another server is using the data directory %s; stop it, or choose another directory", dir)
	case ofSystem || errors.Is(err, errNewer):
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	case errors.Is(err, errOlder):
		return nil, fmt.Errorf("%w. To go on with it as it is, delete %s", unusable(path, err), path+noteSuffix)
	case err != nil:
		return nil, unusable(path, err)
	}
	// The directory holds secrets and native code.
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make the data directory private: %w", err), db.close())
	}
	return &Store{db}, nil
}

func unusable(path string, cause error) error {
	return fmt.Errorf("cannot use %s: %w. No data was deleted. Put the right file back, or restore a backup into an empty folder; "+
		"to start with nothing, give another --data-dir", path, cause)
}

// Damaged words a fault that was found in the records.
func (s *Store) Damaged(cause error) error { return unusable(s.db.path, cause) }

// Close frees the data directory for another server.
func (s *Store) Close() error { return s.db.close() }

// Change is one part of a [Store.Write].
type Change func(*transaction) error

// Write makes all the changes or none, and returns once they are durable. Changes
// that add no more records than they remove are made on a full disk too.
func (s *Store) Write(changes ...Change) error {
	return s.explain(s.db.update(func(tx *transaction) error {
		for _, change := range changes {
			if err := change(tx); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (s *Store) explain(err error) error {
	if err != nil && s.db.damage.Load() != nil {
		return s.Damaged(err)
	}
	return err
}

// AddScope makes a scope, unless it exists.
func AddScope(scope string) Change {
	return func(tx *transaction) error {
		_, err := tx.root.create([]byte(scope))
		return err
	}
}

// DeleteScope removes a scope with all its records, if it exists.
func DeleteScope(scope string) Change {
	return func(tx *transaction) error { return tx.root.drop([]byte(scope)) }
}

// ErrNoScope is the error of a change to a scope that is gone.
var ErrNoScope = errors.New("the scope does not exist")

// Table names the records of one kind in a scope.
type Table[T any] struct{ Scope, Kind string }

func (t Table[T]) key(key string) []byte { return []byte(t.Kind + "/" + key) }

func (t Table[T]) in(tx *transaction, f func(bucket) error) error {
	if scope := tx.root.child([]byte(t.Scope)); scope.exists() {
		return f(scope)
	}
	return ErrNoScope
}

// Put adds or replaces a record.
func (t Table[T]) Put(key string, record T) Change {
	return func(tx *transaction) error {
		value, err := json.Marshal(record)
		if err != nil {
			return err
		}
		return t.in(tx, func(b bucket) error { return b.put(t.key(key), value) })
	}
}

// Delete removes a record, if it exists.
func (t Table[T]) Delete(key string) Change {
	return func(tx *transaction) error {
		return t.in(tx, func(b bucket) error { return b.delete(t.key(key)) })
	}
}

// List returns the records whose keys start with prefix, in the order of their keys.
func (t Table[T]) List(s *Store, prefix string) (records []T, err error) {
	err = s.db.view(func(tx *transaction) error {
		return t.in(tx, func(b bucket) error {
			cursor, start := b.bolt.Cursor(), t.key(prefix)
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
	return records, s.explain(err)
}
