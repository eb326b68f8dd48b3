package job

import (
	"slices"
	"sync"

	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// waiters are the signals of those who wait for one thing to change. They are safe for concurrent use.
type waiters struct {
	mu      sync.Mutex
	signals []sleep.Signal
}

// add sends a signal that is new here at once, since the change may have come just after its owner looked.
func (w *waiters) add(s sleep.Signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.signals, s) {
		w.signals = append(w.signals, s)
		s.Send()
	}
}

func (w *waiters) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.signals {
		s.Send()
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
