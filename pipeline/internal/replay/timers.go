package replay

import (
	"time"

	"github.com/sluice-rules/sluice/pipeline"
)

// Timers is what a replay cannot show of a state's timers. It is stored with the logs' positions.
type Timers struct {
	// Fired is that of [pipeline.Effect].
	Fired string
	// Idle is about how long the logs have had nothing new.
	Idle time.Duration
}

// RestoreTimers comes before a replay that ends where t was stored. After an error timers may fire again.
func (s *State) RestoreTimers(t Timers) error {
	err := s.Windows.SkipFired([]byte(t.Fired))
	if err == nil {
		s.Timers = t
	}
	return err
}

// RememberTimers takes acknowledged work. timed says whether the rules in force have timers.
func (s *State) RememberTimers(work *pipeline.Work, timed bool) {
	if work.Replay {
		return
	}
	// A note counts back from its position, so it must not outlast the rules that renew it.
	if work.Effect.Fired != "" || !timed && work.Passage == nil {
		s.Timers.Fired = work.Effect.Fired
	}
	switch {
	case work.Passage == nil:
		s.Timers.Idle = 0
	case pipeline.IdleNeedsSaving(work.Passage.Idle, s.Timers.Idle):
		s.Timers.Idle = work.Passage.Idle
	}
}
