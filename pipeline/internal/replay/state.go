// Package replay keeps window state that is rebuilt by reading logs again. It says from
// where each log must be read, and leaves the reading and the storing to the transport.
package replay

import (
	"sync/atomic"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// State is the windows of some logs, with a trail for each. It gives its bytes back when
// its last holder lets go. Any goroutine may call Hold and Release, and one at a time the rest.
type State struct {
	Windows *host.State
	Trails  []*Trail
	Timers  Timers
	holders atomic.Int64
	// undated says that the trails have no time yet for records that the restore left out.
	undated bool
}

// NewState returns empty windows, which the caller holds.
func NewState(budget *host.Budget) *State { return (&State{Windows: host.NewState(budget)}).Hold() }

// Hold adds a holder.
func (s *State) Hold() *State {
	s.holders.Add(1)
	return s
}

// Release undoes Hold.
func (s *State) Release() {
	if s.holders.Add(-1) == 0 {
		s.Windows.Clear()
	}
}

// Add adds a log that is read from start.From. With restored, start is as it was stored,
// and the windows learn that they lack the records before it.
func (s *State) Add(start Start, restored bool) {
	s.Trails = append(s.Trails, &Trail{Start: start, End: start.From})
	if start.Forgot {
		s.Windows.Forget(start.Forgotten)
	} else if restored && start.From > 0 {
		s.Skip()
	}
}

// Skip says that the restore leaves out records whose latest time is not known.
func (s *State) Skip() {
	s.undated = true
	s.Windows.ForgetUndated()
}

// Remember adds acknowledged work to the trails. end tells how far each log is done. A replay
// leaves their starts as they are stored, so that a second crash reads the same again.
func (s *State) Remember(work *pipeline.Work, windowed bool, end func(log int) int64) {
	if s.undated && !work.Replay {
		if through, found := s.Windows.Forgotten(); found {
			s.undated = false
			for _, t := range s.Trails {
				t.forget(through)
			}
		}
	}
	for log, t := range s.Trails {
		t.extend(end(log), work.Effect.Latest)
		if !windowed && work.Effect.Latest == host.NoTime {
			t.marks = nil
		}
		if !work.Replay {
			t.trim(work.Effect.Horizon)
		}
	}
}
