package sandbox

import "time"

// Pacer lets other work run in the midst of a call.
type Pacer interface {
	// Yield may pause, and returns for how long it did.
	Yield() time.Duration
	// Idle calls wait, which blocks until another goroutine has got further.
	Idle(wait func())
}

// clock stands still while a Caller is paused, so that no limit of time depends
// on how busy others are.
type clock struct {
	pacer  Pacer // may be nil
	paused time.Duration
}

func (c *clock) now() time.Time { return time.Now().Add(-c.paused) }

func (c *clock) yield() {
	if c.pacer != nil {
		c.paused += c.pacer.Yield()
	}
}

func (c *clock) idle(wait func()) {
	began := time.Now()
	if c.pacer != nil {
		c.pacer.Idle(wait)
	} else {
		wait()
	}
	c.paused += time.Since(began)
}

// Pace sets the pacer of later calls. It may be nil.
func (c *Caller) Pace(pacer Pacer) { c.clock.pacer = pacer }

// Now reads a clock that stands still while the Caller is paused.
func (c *Caller) Now() time.Time { return c.clock.now() }
