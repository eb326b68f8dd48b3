package mqtt

import (
	"context"
	"maps"
	"os"
	"strings"
	"sync"
	"time"
)

// sweepRetry is the pause after a broker could not be reached.
const sweepRetry = time.Minute

// sweeper ends the sessions that no job of a stream needs. Their notes stay until it
// has, so that it goes on after an outage or a restart.
type sweeper struct {
	in     *input
	ctx    context.Context
	cancel context.CancelFunc
	due    chan struct{}
	exited sync.WaitGroup

	mu sync.Mutex
	// needed is nil until the first demand, which starts the goroutine. open counts readers. Both go by client id.
	needed map[string]bool
	open   map[string]int
	// ending is the id whose session is being ended, until ended is closed.
	ending string
	ended  chan struct{}
}

func newSweeper(in *input) *sweeper {
	return &sweeper{in: in, due: make(chan struct{}, 1), open: map[string]int{}}
}

func (s *sweeper) need(ids map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.needed == nil {
		s.ctx, s.cancel = context.WithCancel(context.Background())
		s.exited.Go(s.run)
	} else if maps.Equal(ids, s.needed) {
		return
	}
	s.needed = ids
	wake(s.due)
}

// enter keeps a session from being ended until leave, and waits if that is under way.
func (s *sweeper) enter(ctx context.Context, id string) error {
	s.mu.Lock()
	s.open[id]++
	busy, ended := s.ending == id, s.ended
	s.mu.Unlock()
	if !busy {
		return nil
	}
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		s.leave(id)
		return ctx.Err()
	}
}

func (s *sweeper) leave(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[id]--; s.open[id] == 0 {
		delete(s.open, id)
	}
	if !s.needed[id] {
		wake(s.due)
	}
}

func (s *sweeper) stop() {
	s.mu.Lock()
	if s.cancel != nil {
		s.cancel()
	}
	s.mu.Unlock()
	s.exited.Wait()
}

func (s *sweeper) run() {
	for retry := (<-chan time.Time)(nil); ; {
		select {
		case <-s.due:
		case <-retry:
		case <-s.ctx.Done():
			return
		}
		retry = nil
		if err := s.sweep(); err != nil && s.ctx.Err() == nil {
			s.in.env.Logger.Warn("cannot yet end a session that no job needs", "error", s.in.broker.fault(err))
			retry = time.After(sweepRetry)
		}
	}
}

func (s *sweeper) sweep() (err error) {
	defer refusePanic(&err)
	paths, err := sessionPaths(s.in.env.Dir)
	if err != nil {
		return storeFault(err)
	}
	for _, path := range paths {
		// An id from before a change of client_id_prefix may be another server's by now.
		note, err := loadSession(path)
		if err != nil || !strings.HasPrefix(note.ClientID+":", s.in.clientID("")+":") {
			continue
		}
		if err := s.end(note.ClientID, path); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweeper) end(id, path string) error {
	s.mu.Lock()
	if s.needed[id] || s.open[id] > 0 {
		s.mu.Unlock()
		return nil
	}
	s.ending, s.ended = id, make(chan struct{})
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ending = ""
		close(s.ended)
	}()
	if err := s.in.endSession(s.ctx, id); err != nil {
		return err
	}
	return storeFault(os.Remove(path))
}
