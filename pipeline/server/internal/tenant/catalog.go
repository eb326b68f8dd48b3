package tenant

import "sync"

// catalog holds one kind of a tenant's objects by name. It changes only under the
// tenant's changing, whose holder may so read the entries directly.
// No lock is taken under its own but that of the blobs.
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
