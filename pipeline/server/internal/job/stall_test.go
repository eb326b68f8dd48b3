package job

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// stallLines counts the log's lines about sink out.
type stallLines struct{ atomic.Int64 }

func (s *stallLines) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "not confirming") && strings.Contains(string(line), "sink=out") {
		s.Add(1)
	}
	return len(line), nil
}

func TestStalledSinkIsReported(t *testing.T) {
	w, s := begin(t, replaying)
	w.Flow.timing.stall = 5 * time.Millisecond
	to, lines := w.destination(), new(stallLines)
	to.set(stuck)
	j := w.addLogged("j", w.revision(1, plain, to, "s"), slog.NewTextHandler(lines, nil))
	j.Start()
	s.push(5)
	w.until("a line in the log", func() bool { return lines.Load() > 0 })
	w.contains(strings.Join(j.Status().Warnings, "\n"), "sink out has confirmed no write")
	pause()
	to.set(healthy)
	w.until("the warning to go", func() bool { return len(j.Status().Warnings) == 0 })
	equal(w, "lines", lines.Load(), 1)
}
