package tenant

import (
	"maps"
	"slices"
	"sync"
)

// catalog holds one kind of object by name. It changes only under the lock that orders its owner's
// changes, whose holder may so read the entries directly. No lock is taken under its own but that of the blobs.
type catalog[T any] struct {
	kind    string
	mu      sync.RWMutex
	entries map[string]T
}

func newCatalog[T any](kind string) *catalog[T] {
	return &catalog[T]{kind: kind, entries: map[string]T{}}
}

// get fails with the refusal of a name that is unknown.
func (c *catalog[T]) get(name string) (T, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry, ok := c.entries[name]
	if !ok {
		return entry, notFound(c.kind, name)
	}
	return entry, nil
}

// all returns the entries in the order of their names.
func (c *catalog[T]) all() []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return byName(c.entries)
}

func (c *catalog[T]) put(name string, entry T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries[name] = entry
}

func (c *catalog[T]) remove(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, name)
}

// byName returns a map's values in the order of its keys. The result is not nil.
func byName[T any](m map[string]T) []T {
	values := make([]T, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}
