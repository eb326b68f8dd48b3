package watch

import (
	"slices"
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
type rates []second

type second struct {
	unix, records, rejected int64
	decisions               []labelCount
}

type labelCount struct {
	label string
	n     int64
}

func (r *rates) add(unix int64, t *batchSummary) {
	if *r == nil {
		*r = make(rates, rateSeconds+1)
	}
	s := &(*r)[unix%int64(len(*r))]
	if s.unix != unix {
		*s = second{unix: unix, decisions: s.decisions[:0]}
	}
	s.records += t.records
	s.rejected += t.rejected
	for label, n := range t.counts {
		if n > 0 {
			s.count(t.labels[label], n)
		}
	}
}

func (s *second) count(label string, n int64) {
	i := slices.IndexFunc(s.decisions, func(c labelCount) bool { return c.label == label })
	switch {
	case i >= 0:
		s.decisions[i].n += n
	case len(s.decisions) >= maxRateLabels && label != otherLabels:
		s.count(otherLabels, n)
	default:
		s.decisions = append(s.decisions, labelCount{label, n})
	}
}

// Rates returns the last two minutes, a whole second each, oldest first.
func (j *Job) Rates() []spec.Rate {
	list := make([]spec.Rate, rateSeconds)
	j.mu.Lock()
	defer j.mu.Unlock()
	first := j.now().Unix() - rateSeconds
	for i := range list {
		unix, rate := first+int64(i), &list[i]
		rate.Time = time.Unix(unix, 0).UTC()
		if j.rates == nil {
			continue
		}
		if s := &j.rates[unix%int64(len(j.rates))]; s.unix == unix {
			rate.Records, rate.Rejected = s.records, s.rejected
			for _, c := range s.decisions {
				add(&rate.Decisions, c.label, c.n)
			}
		}
	}
	return list
}
