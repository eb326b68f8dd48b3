package api

import (
	"runtime"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// turns has an element for each of a tenant's calls that may take a core, or make a reply far larger than
// its request. A reply is in memory until the caller has read it, so there are only enough to keep the cores busy.
type turns chan struct{}

func newTurns() turns { return make(turns, runtime.GOMAXPROCS(0)+2) }

// turns returns those that every call of a route waits for, or nil. The calls that
// carry events or files are bounded by their bytes, and their handlers decide.
func (r *route) turns(d *desk) turns {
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

// awaitTurn takes a turn until endTurn, or the end of the call. The admin needs none.
func (c *call) awaitTurn(from turns) error {
	if from == nil || c.token.Role == spec.Admin {
		return nil
	}
	select {
	case from <- struct{}{}:
		c.turn = from
		return nil
	case <-c.ctx().Done():
		return c.ctx().Err()
	}
}

func (c *call) endTurn() {
	if c.turn != nil {
		<-c.turn
		c.turn = nil
	}
}
