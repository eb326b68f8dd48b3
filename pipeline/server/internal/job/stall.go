package job

import (
	"log/slog"
	"sync"
	"time"
)

// stallLogInterval is the least time between two lines about one sink.
const stallLogInterval = time.Minute

// stall notices a sink that has writes and confirms none.
type stall struct {
	patience time.Duration
	logger   *slog.Logger
	sink     string

	mu      sync.Mutex
	writes  int
	stopped bool
	// since is the last confirmation, or the first write after it if none was waiting.
	since, logged time.Time
	// timer is set while a check is due.
	timer *time.Timer
}

// begin notes a write, until the result is called.
func (s *stall) begin() (settle func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	if s.writes == 1 {
		s.since = time.Now()
	}
	if s.timer == nil {
		s.timer = time.AfterFunc(s.patience, s.check)
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.writes, s.since = s.writes-1, time.Now()
	})
}

func (s *stall) waited() (_ time.Duration, stalled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waited := time.Since(s.since)
	return waited.Round(time.Second), s.writes > 0 && !s.stopped && waited >= s.patience
}

func (s *stall) check() {
	waited, stalled := s.waited()
	s.mu.Lock()
	due := stalled && time.Since(s.logged) >= stallLogInterval
	if due {
		s.logged = time.Now()
	}
	s.timer = nil
	if s.writes > 0 && !s.stopped {
		s.timer = time.AfterFunc(s.patience/5, s.check)
	}
	s.mu.Unlock()
	if due {
		s.logger.Warn("a sink is not confirming its writes", "sink", s.sink, "waited", waited)
	}
}

// stop is for the end of the run, whose writes may never be settled.
func (s *stall) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
}
