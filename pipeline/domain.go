package pipeline

import (
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host"
)

// Domain is one epoch of an ordered stream: a run over files, or a partition
// from its assignment to its revocation. Rows are numbered, windows count, and work
// is acknowledged, in order within it. The source creates it and so decides how
// long its state lives. It serves one Runner at a time, and is broken once any of
// its work has failed or been dropped: replay that work in a new Domain.
type Domain struct {
	// Name and Epoch are the source's own; the runner only carries them.
	Name  string
	Epoch int64
	// State holds the windows. A source that restores or watches it sets it before
	// the first work, and clears it after the last. Otherwise the runner makes one,
	// which holds its share of Config.Budget until Revoke.
	State *host.State

	revoked atomic.Bool
	// admitting makes work take its rule set and its ticket in one order. It is locked before mu.
	admitting sync.Mutex

	// Each unit of work is admitted with the next ticket. Each stage serves the tickets in order,
	// one at a time. Work that finishes without passing every stage breaks the domain at its
	// ticket: earlier tickets are still served, and later ones fail.
	mu                sync.Mutex
	changed           sync.Cond // serving or broken has changed
	tickets, brokenAt int64
	broken            bool
	serving           [stages]int64
	unfinished        int
	states            [roles]*host.State

	// These belong to the work that has the turn in the stage numbering.
	nextRow, nextBatch int64
	rowAtPassage       int64
	offsets            bool
}

// The stages are the parts of a batch's life that run in its domain's order. They
// wait only for earlier batches to get that far, never for a sink.
const (
	numbering = iota
	counting  // for the rules, and then for the candidate
	stages    = counting + roles
)

// Revoke ends the epoch. Work that has not reached the sinks is dropped, and no
// more is acknowledged, apart from a call of Ack that is already under way.
func (d *Domain) Revoke() {
	d.revoked.Store(true)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clearIfUnused()
}

// clearIfUnused clears the states that the runner made, once nothing can use them. The caller holds mu.
func (d *Domain) clearIfUnused() {
	if d.unfinished > 0 || !d.Revoked() {
		return
	}
	for _, state := range d.states {
		if state != nil && state != d.State {
			state.Clear()
		}
	}
}

// Revoked reports whether Revoke was called.
func (d *Domain) Revoked() bool { return d.revoked.Load() }

// admit takes the next place in the domain's order. The caller must call finish, whatever happens.
func (d *Domain) admit(turns *[stages]turn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tickets == 0 {
		d.changed.L, d.states[deciding] = &d.mu, d.State
	}
	for stage := range turns {
		turns[stage] = turn{domain: d, stage: stage, ticket: d.tickets}
	}
	d.tickets++
	d.unfinished++
}

// finish ends admitted work. If that did not take every turn, all later work fails.
func (d *Domain) finish(turns *[stages]turn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range turns {
		if !t.passed && (!d.broken || t.ticket < d.brokenAt) {
			d.broken, d.brokenAt = true, t.ticket
			d.changed.Broadcast()
		}
	}
	d.unfinished--
	d.clearIfUnused()
}

// number gives a batch its number and that of its first row.
func (d *Domain) number(t *turn, b *Batch, records int64) error {
	if err := t.Enter(); err != nil {
		return err
	}
	defer t.Leave()
	if d.nextRow == 0 {
		d.offsets = len(b.Work.Chunk.Metadata) > 0
	}
	b.FirstRow, b.Number, b.Offsets = d.nextRow, d.nextBatch, d.offsets
	b.passes = b.Work.Passage != nil && !d.tooBusy(b.Work.Passage)
	if !b.Work.Replay {
		d.nextRow, d.nextBatch = d.nextRow+records, d.nextBatch+min(records, 1)
	}
	return nil
}

// state returns the state of the deciding rules or of the candidate.
func (d *Domain) state(role int, budget *host.Budget) *host.State {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.states[role] == nil {
		d.states[role] = host.NewState(budget)
	}
	return d.states[role]
}

// clearState clears a state, and reports whether it held anything, and how many open waits.
func (d *Domain) clearState(role int) (held bool, waits int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.states[role] == nil {
		return false, 0
	}
	waits = d.states[role].OpenWaits()
	return d.states[role].Clear(), waits
}

// turn is one unit of work's place in one stage. It is a [host.Turn].
type turn struct {
	domain *Domain
	stage  int
	ticket int64
	passed bool
	pacer  host.Pacer // may be nil
}

func (t *turn) Enter() error {
	t.domain.mu.Lock()
	due := t.domain.serving[t.stage] == t.ticket
	t.domain.mu.Unlock()
	if due {
		return nil
	}
	if t.pacer == nil {
		return t.await()
	}
	var err error
	t.pacer.Idle(func() { err = t.await() })
	return err
}

func (t *turn) await() error {
	d := t.domain
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.serving[t.stage] != t.ticket {
		if d.broken && d.brokenAt < t.ticket {
			return errBroken
		}
		d.changed.Wait()
	}
	return nil
}

func (t *turn) Leave() {
	d := t.domain
	d.mu.Lock()
	defer d.mu.Unlock()
	t.passed = true
	d.serving[t.stage]++
	d.changed.Broadcast()
}

// pass takes the turn, unless it was taken.
func (t *turn) pass() error {
	if t.passed {
		return nil
	}
	err := t.Enter()
	if err == nil {
		t.Leave()
	}
	return err
}
