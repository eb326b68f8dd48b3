package job

import (
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

const (
	// turnLength is how long a reader fetches while others wait.
	turnLength = 500 * time.Millisecond
	// firstWeight is the guess at what a reader will hold, until it has held more.
	firstWeight = 1 << 20
)

// prefetching divides the tenant's buffer among readers whose clients fetch ahead.
// A quarter of it is theirs in equal shares. A reader that holds more than its share needs
// a turn, and the turns together have half of the buffer; one reader always gets one, so
// that none starves. A reader without a turn drops what it holds, and fetches it again later.
// Flow.mu guards it.
type prefetching struct {
	readers int64
	// granted sums the weights of the readers that have a turn.
	granted int64
	waiting []*allowance
}

// allowance is one reader's part of the buffer. It is a [connect.Allowance].
type allowance struct {
	flow *Flow
	held int64
	// weight is the most that it has held since it last caught up.
	weight int64
	// since is when its turn began, and is zero without one.
	since time.Time
	waits bool
}

// NewAllowance counts a reader against the tenant's buffer, until the result is closed.
func (f *Flow) NewAllowance() connect.Allowance {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.prefetching.readers++
	return &allowance{flow: f}
}

func (a *allowance) Sizes() (prefetch, batch int64) {
	f := a.flow
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.limit / 4, a.share()
}

func (a *allowance) share() int64 { return a.flow.limit / 4 / a.flow.prefetching.readers }

func (a *allowance) Start() bool {
	a.flow.mu.Lock()
	defer a.flow.mu.Unlock()
	p := &a.flow.prefetching
	if !a.hasTurn() && !a.waits {
		a.waits, p.waiting = true, append(p.waiting, a)
	}
	for len(p.waiting) > 0 && p.waiting[0].beginTurn() {
		p.waiting[0].waits, p.waiting = false, p.waiting[1:]
	}
	return a.hasTurn()
}

func (a *allowance) Hold(bytes int64, activity connect.Activity) bool {
	f, p := a.flow, &a.flow.prefetching
	f.mu.Lock()
	defer f.mu.Unlock()
	a.charge(bytes)
	if activity == connect.CaughtUp {
		a.withdraw()
		return true
	}
	if grown := bytes - a.weight; grown > 0 {
		a.weight = bytes
		if a.hasTurn() {
			p.granted += grown
		}
	}
	overdrawn := p.granted > f.limit/2 && p.granted > a.weight
	expired := len(p.waiting) > 0 && (activity == connect.Stalled || time.Since(a.since) > turnLength)
	switch {
	case activity == connect.Stalled && f.buffered > f.limit:
	case !a.hasTurn() && (bytes <= a.share() || len(p.waiting) == 0 && a.beginTurn()):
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
	a.flow.mu.Lock()
	defer a.flow.mu.Unlock()
	a.charge(0)
	a.withdraw()
	a.flow.prefetching.readers--
}

// withdraw is for a reader that neither needs a turn nor waits for one.
func (a *allowance) withdraw() {
	a.endTurn()
	if p := &a.flow.prefetching; a.waits {
		p.waiting = slices.DeleteFunc(p.waiting, func(other *allowance) bool { return other == a })
	}
	a.weight, a.waits = 0, false
}

func (a *allowance) charge(bytes int64) {
	f := a.flow
	f.addBuffered(bytes - a.held)
	if bytes < a.held && f.buffered < f.limit {
		f.waiters.wake()
	}
	a.held = bytes
}

func (a *allowance) hasTurn() bool { return !a.since.IsZero() }

// beginTurn succeeds if there is room.
func (a *allowance) beginTurn() bool {
	p := &a.flow.prefetching
	a.weight = max(a.weight, firstWeight)
	if p.granted > 0 && p.granted+a.weight > a.flow.limit/2 {
		return false
	}
	p.granted += a.weight
	a.since = time.Now()
	return true
}

func (a *allowance) endTurn() {
	if a.hasTurn() {
		a.flow.prefetching.granted -= a.weight
		a.since = time.Time{}
	}
}
