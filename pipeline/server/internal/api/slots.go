package api

import (
	"runtime"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// slots has an element for each of a tenant's calls that may take a core, or make a reply far larger than
// its request. A reply is in memory until the caller has read it, so there are only enough to keep the cores busy.
type slots chan struct{}

func newSlots() slots { return make(slots, runtime.GOMAXPROCS(0)+2) }

// slots returns those that every call of a route waits for, or nil. The calls that
// carry events or files are bounded by their bytes, and their handlers decide.
func (r *route) slots(d *load) slots {
	switch {
	case r.reply.Type == nil:
		return nil
	case r.body.Type != nil:
		return d.putting
	case r.body.Media == nil:
		return d.replying
	}
	return nil
}

// takeSlot takes a slot until freeSlot, or the end of the call. The admin needs none.
func (c *call) takeSlot(from slots) error {
	if from == nil || c.token.Role == spec.Admin {
		return nil
	}
	select {
	case from <- struct{}{}:
		c.slot = from
		return nil
	case <-c.ctx().Done():
		return c.ctx().Err()
	}
}

func (c *call) freeSlot() {
	if c.slot != nil {
		<-c.slot
		c.slot = nil
	}
}
