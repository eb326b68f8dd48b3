// Package budget counts memory before it is used.
//
// Budgets form a tree, and bytes that are charged to one count against all above it.
// A budget with shares keeps half of its limit as their reserves, in equal parts, and
// gives the other half to whichever asks first.
package budget

import (
	"math"
	"sync"
)

// Unlimited is a limit that leaves the bound to the budgets above.
const Unlimited = math.MaxInt64 / 4

// Budget is safe for concurrent use.
type Budget struct {
	// mu guards the whole tree.
	mu          *sync.Mutex
	parent      *Budget
	limit, used int64
	// isShare says that the parent keeps a reserve for it.
	isShare bool
	shares  map[*Budget]bool
	// common is the part of used that no reserve covers.
	common int64
}

// New returns a budget with nothing above it.
func New(limit int64) *Budget { return &Budget{mu: new(sync.Mutex), limit: limit} }

// Part returns a budget within b.
func (b *Budget) Part(limit int64) *Budget { return &Budget{mu: b.mu, parent: b, limit: limit} }

// Share returns a budget within b that has a reserve until Leave. The other reserves shrink to make it.
func (b *Budget) Share() *Budget {
	share := b.Part(Unlimited)
	share.setShare(true)
	return share
}

// Leave gives up the reserve of a share.
func (b *Budget) Leave() { b.setShare(false) }

func (b *Budget) setShare(isShare bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.parent
	if p.shares == nil {
		p.shares = map[*Budget]bool{}
	}
	b.isShare = isShare
	if isShare {
		p.shares[b] = true
	} else {
		delete(p.shares, b)
	}
	p.common = p.used
	for share := range p.shares {
		p.common -= min(share.used, share.reserve())
	}
}

// reserve leaves a lone share no more than one of two has, so that a second finds room.
func (b *Budget) reserve() int64 {
	if !b.isShare {
		return 0
	}
	return b.parent.limit / 2 / int64(max(len(b.parent.shares), 2))
}

// commonLimit is what is not kept for reserves.
func (b *Budget) commonLimit() int64 {
	if len(b.shares) == 0 {
		return b.limit
	}
	return b.limit / 2
}

// SetLimit changes the limit of a budget that has no shares. A lower one frees nothing by itself.
func (b *Budget) SetLimit(limit int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.limit = limit
}

// Bytes returns what is charged, and the most that could be if no other budget held anything.
func (b *Budget) Bytes() (used, most int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	most = b.limit
	for at := b; at.parent != nil; at = at.parent {
		most = min(most, at.reserve()+at.parent.commonLimit())
	}
	return b.used, most
}

// Room returns what is charged, and how much more can be. That is negative when the budget is overdrawn.
func (b *Budget) Room() (used, room int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used, b.room()
}

func (b *Budget) room() int64 {
	room := b.limit - b.used
	for at := b; at.parent != nil; at = at.parent {
		own, common := at.reserve()-at.used, at.parent.commonLimit()-at.parent.common
		if own > 0 {
			common = own + max(common, 0)
		}
		room = min(room, common)
	}
	return room
}

// Take charges bytes if there is room for them.
func (b *Budget) Take(bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	fits := bytes <= max(b.room(), 0)
	if fits {
		b.add(bytes)
	}
	return fits
}

// Add charges bytes whatever the room, or gives them back if they are negative.
func (b *Budget) Add(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(bytes)
}

func (b *Budget) add(bytes int64) {
	b.common += bytes
	for ; b.parent != nil; b = b.parent {
		reserve := b.reserve()
		b.parent.common += max(b.used+bytes, reserve) - max(b.used, reserve)
		b.used += bytes
	}
	b.used += bytes
}
