package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// A batch is decoded within an allowance. What it took, and its output, are charged to the
// runner's budget until it is released, and no more batches start while that is full. Work
// that needs more than the usual allowance is done in pieces.
const (
	leastAllowance = 16 << 20
	// pushAllowance is what the largest push takes as one message of ordinary records.
	pushAllowance = 96 << 20
	// memoryPause is how often a batch that waits for memory asks again.
	memoryPause = 10 * time.Millisecond
)

// ErrOutputTooLarge is what an [Encoder] returns when its output passes [Output.Limit].
var ErrOutputTooLarge = errors.New("the output of one batch needs more memory than there is; " +
	"list fewer matched rules or kept fields, use smaller batches, or give the process more memory")

// largestAllowance is the most that a batch of messages may take.
func (r *Runner) largestAllowance() int {
	_, limit := r.memory.Bytes()
	return int(limit / 2)
}

// messageAllowance is the most that one message may take alone. In a small budget that is all of it.
func (r *Runner) messageAllowance() int {
	largest := r.largestAllowance()
	return max(largest, min(2*largest, pushAllowance))
}

// usualAllowance leaves room for a batch on every worker. A piece of a file cannot be
// divided, but its reader has bounded its records.
func (r *Runner) usualAllowance(chunk *codecs.Chunk) int {
	largest := r.largestAllowance()
	if len(chunk.Messages) == 0 {
		return 2 * largest
	}
	return min(max(largest/2/r.config.Executor.workers, leastAllowance)+4*chunk.Bytes, largest)
}

// decodeWithin decodes the task's chunk within its allowance. The error is
// [codecs.ErrTooLarge] if fewer of its messages may fit.
func (r *Runner) decodeWithin(ctx context.Context, t *task, decoder codecs.Decoder) (*codecs.Batch, error) {
	chunk, largest := t.work.Chunk, max(t.allowance, r.largestAllowance())
	ofFile := len(chunk.Messages) == 0
	allowance := &codecs.Allowance{Limit: t.allowance, RowsLimit: largest}
	decoded, err := allowance.Decode(ctx, decoder, chunk)
	t.decodedBytes = allowance.Spent()
	switch {
	case ofFile && errors.Is(err, codecs.ErrTooLarge):
		return nil, fmt.Errorf("one batch needs more than %d MiB of memory; use a smaller --batch-size, or give the process more memory", t.allowance>>20)
	case err != nil:
		return nil, err
	case !ofFile && decoded.Records() > 1 && matchBytes(t.version, decoded) > largest:
		return nil, codecs.ErrTooLarge
	}
	return decoded, nil
}

// matchBytes is what the result takes if every rule matches: two bits a row, in a slice that grows.
func matchBytes(v *rulesVersion, decoded *codecs.Batch) int {
	rules := 0
	for _, set := range v.sets {
		if set != nil {
			rules += len(set.Rules())
		}
	}
	return rules * int(decoded.Columns.NumRows()) / 2
}

// charge makes a task hold bytes of the budget, in place of what it held.
func (r *Runner) charge(t *task, bytes int) {
	more := int64(bytes - t.charged)
	t.charged = bytes
	r.memory.Add(more)
	r.charged.Add(more)
}

// heldBytes is what an evaluated task keeps until it is released.
func (t *task) heldBytes() int {
	bytes := t.decodedBytes
	for i := range t.outputs {
		bytes += len(t.outputs[i].Data)
	}
	return bytes
}

// awaitRoom holds up the source while the budget is full, if this runner has batches that will make room.
func (r *Runner) awaitRoom(ctx context.Context) error {
	return poll(ctx, func() bool { return r.charged.Load() == 0 || r.memory.Room() > 0 })
}

// awaitOthers holds up a task while the runners that share the budget have most of it.
func (r *Runner) awaitOthers(ctx context.Context, t *task) (err error) {
	free := func() bool {
		used, limit := r.memory.Bytes()
		return used < limit-limit/8
	}
	// Others may take the room before the task has a worker again.
	for r.config.Memory != nil && t.pacer != nil && t.work.Whole == nil && err == nil && !free() {
		t.pacer.Idle(func() { err = poll(ctx, free) })
	}
	return err
}

// reserve charges a task's whole allowance before it starts. Only runners that share a
// budget wait for that: one alone has a single piece at a time.
// The caller calls done once the task is evaluated.
func (r *Runner) reserve(ctx context.Context, t *task) (done func(), err error) {
	// It waits for no more than half of the budget, since a stuck runner may hold some of the rest.
	bytes := int64(min(t.allowance, r.largestAllowance()))
	done = func() {}
	err = poll(ctx, func() bool {
		used, _ := r.memory.Bytes()
		switch {
		case r.memory.Take(bytes):
			return true
		case r.config.Memory == nil:
		case used == 0 && overdraft.TryLock():
			done = overdraft.Unlock
		default:
			return false
		}
		r.memory.Add(bytes)
		return true
	})
	if err == nil {
		t.charged = int(bytes)
		r.charged.Add(bytes)
		r.charge(t, t.allowance)
	}
	return done, err
}

// overdraft lets one piece in the process start without room, when its budget holds no batch
// that will make any. The input that waits behind it may be what fills the budgets above.
var overdraft sync.Mutex

func poll(ctx context.Context, done func() bool) error {
	for !done() {
		if err := sleep.For(ctx, memoryPause); err != nil {
			return err
		}
	}
	return nil
}
