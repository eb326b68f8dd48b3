package flow

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

func TestWindowsPassOverRepeatsAfterACrash(t *testing.T) {
	w := newWorld(t)
	s, to := w.source("s", fleeting), w.destination()
	s.identifies, s.deaf = true, true
	start := func() job {
		w.put(s)
		j := w.add("j", w.revision(1, counting, to, "s"))
		j.Start()
		w.Begin()
		return j
	}
	j := start()
	for round := range int64(3) {
		s.push(25)
		j.reaches(30*round + 25)
		w.disk.commit()
		// These are sent but not decided, so they come again as repeats that are new to the job.
		to.set(stuck)
		s.push(5)
		w.until("the sink to stick", to.blocks)
		w.crash()
		to.set(healthy)
		j = start()
	}
	s.change(func() { s.deaf = false })
	s.push(10)
	j.receivesOnce(100)
	w.until("the acknowledgements", func() bool { return s.acknowledged() == 100 })
	equal(w, "warnings", len(j.Status().Warnings), 0)
	s.push(1)
	j.reaches(101)
	equal(w, "IDs kept", locked(&w.mu, func() int { return len(j.inputs[0].place.Seen) }), 1)
}

func TestTrailTakesNothingNewForARepeat(t *testing.T) {
	for _, c := range []struct {
		ids    []uint64
		repeat bool
		want   int
	}{
		{[]uint64{2, 3, 4}, true, 2}, {[]uint64{1, 2}, true, 2}, {[]uint64{2, 3}, false, 0}, {[]uint64{4, 1}, true, 0}, {[]uint64{1, 9}, true, 0},
	} {
		if got := (trail{1, 2, 3}).repeats(&connect.Delivery{IDs: c.ids, Repeat: c.repeat}); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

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
	j := w.AddJob("j", w.revision(1, plain, to, "s"), watch.New(slog.New(slog.NewTextHandler(lines, nil))))
	j.Start()
	s.push(5)
	w.until("a line in the log", func() bool { return lines.Load() > 0 })
	w.contains(strings.Join(j.Status().Warnings, "\n"), "sink out has confirmed no write")
	pause()
	to.set(healthy)
	w.until("the warning to go", func() bool { return len(j.Status().Warnings) == 0 })
	equal(w, "lines", lines.Load(), 1)
}
