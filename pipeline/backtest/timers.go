package backtest

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// Timers counts each side's timers, without those of shadow rules. They are no records, and are in no other figure.
type Timers struct {
	A int64 `json:"a"`
	B int64 `json:"b"`
}

// countTimers leaves out those whose waits were opened in the warm-up.
func (c *counter) countTimers(b *pipeline.Batch, t *batchCounts) {
	for side, result := range [...]*host.Result{b.Result, b.CandidateResult} {
		timers := result.Timers()
		for i := 0; timers != nil && i < timers.Len(); i++ {
			timer := timers.Timer(i)
			if c.sink.warmUp == nil || !time.UnixMilli(timer.Opened).Before(c.sink.warmUp.until) {
				t.rules[c.sink.pairOf[side][timer.Rule]].timers[side]++
			}
		}
	}
}

// sumTimers returns nil if neither side has any.
func (s *sink) sumTimers() *Timers {
	if !slices.ContainsFunc(s.sides[:], func(s *side) bool { return s.rules.HasTimers() }) {
		return nil
	}
	var sums [2]int64
	for i, side := range s.sides {
		for index, rule := range side.rules.Rules() {
			if !rule.Shadow {
				sums[i] += s.total.rules[s.pairOf[i][index]].timers[i]
			}
		}
	}
	return &Timers{sums[0], sums[1]}
}

func (t *Timers) sentence() string {
	return fmt.Sprintf("B fires %s (A: %s).", counted(t.B, "timer"), number(t.A))
}
