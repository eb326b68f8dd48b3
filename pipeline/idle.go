package pipeline

import (
	"time"

	"github.com/sluice-rules/sluice/host"
)

const (
	// IdlePace is how often a live source looks whether it has nothing to read.
	IdlePace = 250 * time.Millisecond
	// longestLook is the longest time between two such looks that counts as idle. In a longer one
	// the source was out of reach or behind, or the process did not run.
	longestLook = 2 * time.Second
)

// IdleClock measures for how long a live stream is known to have had nothing to read.
type IdleClock struct {
	// Idle is the time so far. A source that has saved it may set it before the first use.
	Idle   time.Duration
	looked time.Time
}

// Restart says that records have just been read.
func (c *IdleClock) Restart() { *c = IdleClock{looked: time.Now()} }

// CaughtUp says that all has been read that the source had at some moment. It
// returns the passage for that, unless the moment is long past.
func (c *IdleClock) CaughtUp(at time.Time) (_ host.Passage, ok bool) {
	if time.Since(at) > longestLook {
		return host.Passage{}, false
	}
	if since := at.Sub(c.looked); since > 0 {
		c.looked = at
		if since <= longestLook {
			c.Idle += since
		}
	}
	return host.Passage{Idle: max(c.Idle, 1)}, true
}

// IdleNeedsSaving reports whether an idle time has grown enough to be saved for its own sake. A
// crash so sets the timers back by a second or by a hundredth of that time.
func IdleNeedsSaving(idle, saved time.Duration) bool {
	return idle-saved >= max(time.Second, saved/100)
}
