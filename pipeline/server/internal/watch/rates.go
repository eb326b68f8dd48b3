package watch

import (
	"maps"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	rateSeconds = 120
	// A second tells maxRateLabels decisions apart, and counts the rest as otherLabels.
	maxRateLabels = 32
	otherLabels   = "(other)"
)

// rates is a ring of the whole seconds and the one under way. It is made on first use.
type rates []spec.Rate

func (r *rates) add(unix int64, t *batchSummary) {
	if *r == nil {
		*r = make(rates, rateSeconds+1)
	}
	s := &(*r)[unix%int64(len(*r))]
	if s.Time.Unix() != unix {
		*s = spec.Rate{Time: time.Unix(unix, 0).UTC()}
	}
	s.Records += t.records
	s.Rejected += t.rejected
	for i, n := range t.counts {
		label := t.labels[i]
		if len(s.Decisions) >= maxRateLabels && s.Decisions[label] == 0 {
			label = otherLabels
		}
		if n > 0 {
			add(&s.Decisions, label, n)
		}
	}
}

// Rates returns the last two minutes, a whole second each, oldest first.
func (j *Job) Rates() []spec.Rate {
	list := make([]spec.Rate, rateSeconds)
	j.mu.Lock()
	defer j.mu.Unlock()
	first := j.now().Unix() - rateSeconds
	for i := range list {
		unix := first + int64(i)
		list[i].Time = time.Unix(unix, 0).UTC()
		if slot := unix % (rateSeconds + 1); j.rates != nil && j.rates[slot].Time.Unix() == unix {
			list[i] = j.rates[slot]
			list[i].Decisions = maps.Clone(list[i].Decisions)
		}
	}
	return list
}
