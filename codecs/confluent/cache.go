package confluent

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-rules/sluice/codecs/internal/cache"
)

// maxCached is the number of ids at which a [Cache] starts over.
const maxCached = 1024

// Cache holds what one decoder has made of the schemas that it has met, and spares
// it the registry's lock. One goroutine may use it at a time.
type Cache[T any] struct {
	Registry Registry
	// Prepare makes a schema ready for use. A fault makes each of its messages a
	// bad record, and an error fails the chunk.
	Prepare func(*Schema) (_ T, fault, err error)

	entries map[ID]*entry[T]
	last    *entry[T]
	// unknown are the ids that the registry lacks, which may yet be registered.
	unknown []ID
}

type entry[T any] struct {
	id       ID
	prepared T
	fault    error
}

// StartChunk forgets the ids that the registry did not have.
func (c *Cache[T]) StartChunk() {
	for _, id := range c.unknown {
		delete(c.entries, id)
	}
	c.unknown, c.last = c.unknown[:0], nil
}

// Get returns the prepared schema of an id, or a fault or an error as Prepare does.
func (c *Cache[T]) Get(ctx context.Context, id *ID) (prepared T, fault, err error) {
	if c.last == nil || c.last.id != *id {
		if c.last, err = c.find(ctx, *id); err != nil {
			return prepared, nil, err
		}
	}
	return c.last.prepared, c.last.fault, nil
}

func (c *Cache[T]) find(ctx context.Context, id ID) (*entry[T], error) {
	if known := c.entries[id]; known != nil {
		return known, nil
	}
	e := &entry[T]{id: id}
	schema, err := c.Registry.Schema(ctx, id)
	if err == nil {
		e.prepared, e.fault, err = c.Prepare(schema)
	} else if errors.Is(err, ErrNoSchema) {
		c.unknown, e.fault, err = append(c.unknown, id), err, nil
	}
	if err != nil {
		return nil, fmt.Errorf("schema %s: %w", id, err)
	}
	if e.fault != nil {
		e.fault = fmt.Errorf("schema %s: %w", id, e.fault)
	}
	return cache.Put(&c.entries, maxCached, id, e), nil
}
