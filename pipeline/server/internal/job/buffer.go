package job

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

const (
	// turnLength is how long a reader fetches while others wait.
	turnLength = 500 * time.Millisecond
	// firstWeight is the guess at what a reader will hold, until it has held more.
	firstWeight = 1 << 20
)

// Buffer counts the bytes that a tenant's streams have read and not yet released. It is safe for concurrent use.
//
// Readers whose clients fetch ahead have a quarter of it in equal shares. One that holds more than its
// share needs a turn, and the turns together have half of the buffer; one reader always gets one, so
// that none starves. A reader without a turn drops what it holds, and fetches it again later.
type Buffer struct {
	memory      *host.Budget
	limit, used atomic.Int64
	// droppable counts the bytes that some dropping job holds, and droppers the memberships of such jobs that have a feed.
	droppable, droppers atomic.Int64
	// freed wakes the feeds that wait for room.
	freed waiters

	// turns guards the rest, and the allowances.
	turns   sync.Mutex
	readers int64
	// granted sums the weights of the readers that have a turn.
	granted int64
	waiting []*allowance
}

// SetBufferLimit bounds the buffer, unless it is 0. A reader that holds nothing may still take one delivery, so that none starves.
func (b *Buffer) SetBufferLimit(bytes int64) {
	b.limit.Store(cmp.Or(bytes, math.MaxInt64))
	b.freed.wake()
}

// Buffered returns the bytes in the buffer.
func (b *Buffer) Buffered() int64 { return b.used.Load() }

func (b *Buffer) full() bool { return b.used.Load() >= b.limit.Load() || b.memory.Room() == 0 }

func (b *Buffer) add(bytes int64) {
	b.memory.Add(bytes)
	if used := b.used.Add(bytes); bytes < 0 && used < b.limit.Load() {
		b.freed.wake()
	}
}

// allowance is one reader's part of the buffer. It is a [connect.Allowance].
type allowance struct {
	buffer *Buffer
	held   int64
	// weight is the most that it has held since it last caught up.
	weight int64
	// since is when its turn began, and is zero without one.
	since time.Time
	waits bool
}

// NewAllowance counts a reader against the tenant's buffer, until the result is closed.
func (b *Buffer) NewAllowance() connect.Allowance {
	b.turns.Lock()
	defer b.turns.Unlock()
	b.readers++
	return &allowance{buffer: b}
}

func (a *allowance) Sizes() (prefetch, batch int64) {
	a.buffer.turns.Lock()
	defer a.buffer.turns.Unlock()
	return a.buffer.limit.Load() / 4, a.share()
}

func (a *allowance) share() int64 { return a.buffer.limit.Load() / 4 / a.buffer.readers }

func (a *allowance) Start() bool {
	a.buffer.turns.Lock()
	defer a.buffer.turns.Unlock()
	b := a.buffer
	if !a.hasTurn() && !a.waits {
		a.waits, b.waiting = true, append(b.waiting, a)
	}
	for len(b.waiting) > 0 && b.waiting[0].beginTurn() {
		b.waiting[0].waits, b.waiting = false, b.waiting[1:]
	}
	return a.hasTurn()
}

func (a *allowance) Hold(bytes int64, activity connect.Activity) bool {
	b := a.buffer
	b.turns.Lock()
	defer b.turns.Unlock()
	a.charge(bytes)
	if activity == connect.CaughtUp {
		a.withdraw()
		return true
	}
	if grown := bytes - a.weight; grown > 0 {
		a.weight = bytes
		if a.hasTurn() {
			b.granted += grown
		}
	}
	overdrawn := b.granted > b.limit.Load()/2 && b.granted > a.weight
	expired := len(b.waiting) > 0 && (activity == connect.Stalled || time.Since(a.since) > turnLength)
	switch {
	case activity == connect.Stalled && b.used.Load() > b.limit.Load():
	case !a.hasTurn() && (bytes <= a.share() || len(b.waiting) == 0 && a.beginTurn()):
		return true
	case a.hasTurn() && !overdrawn && !expired:
		return true
	case bytes <= a.share():
		a.endTurn()
		return true
	}
	a.endTurn()
	if activity == connect.Fetching {
		return true
	}
	a.charge(0)
	return false
}

func (a *allowance) Close() {
	a.buffer.turns.Lock()
	defer a.buffer.turns.Unlock()
	a.charge(0)
	a.withdraw()
	a.buffer.readers--
}

// withdraw is for a reader that neither needs a turn nor waits for one.
func (a *allowance) withdraw() {
	a.endTurn()
	if b := a.buffer; a.waits {
		b.waiting = slices.DeleteFunc(b.waiting, func(other *allowance) bool { return other == a })
	}
	a.weight, a.waits = 0, false
}

func (a *allowance) charge(bytes int64) {
	a.buffer.add(bytes - a.held)
	a.held = bytes
}

func (a *allowance) hasTurn() bool { return !a.since.IsZero() }

// beginTurn succeeds if there is room.
func (a *allowance) beginTurn() bool {
	b := a.buffer
	a.weight = max(a.weight, firstWeight)
	if b.granted > 0 && b.granted+a.weight > a.buffer.limit.Load()/2 {
		return false
	}
	b.granted += a.weight
	a.since = time.Now()
	return true
}

func (a *allowance) endTurn() {
	if a.hasTurn() {
		a.buffer.granted -= a.weight
		a.since = time.Time{}
	}
}
