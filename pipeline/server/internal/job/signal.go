package job

import (
	"context"
	"slices"
	"sync"
	"time"
)

// signal wakes one goroutine, which then looks at the state for itself.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns when the signal comes or ctx ends.
func (s signal) wait(ctx context.Context) {
	select {
	case <-s:
	case <-ctx.Done():
	}
}

// waiters are the signals of those who wait for one thing to change. They are safe for concurrent use.
type waiters struct {
	mu      sync.Mutex
	signals []signal
}

// add sends a signal that is new here at once, since the change may have come just after its owner looked.
func (w *waiters) add(s signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.signals, s) {
		w.signals = append(w.signals, s)
		s.send()
	}
}

func (w *waiters) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.signals {
		s.send()
	}
	w.signals = w.signals[:0]
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// within reports whether a channel is closed or signalled in that time.
func within(limit time.Duration, c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-time.After(limit):
		return false
	}
}
