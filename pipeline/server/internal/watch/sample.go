package watch

import (
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	// Each class of records yields a sample every interval, and saves up to burst of them while it is quiet.
	interval = 500 * time.Millisecond
	burst    = 32

	// A job keeps maxKept decisions and as many dead letters, or fewer that fill maxKeptBytes.
	maxKept         = 40
	maxKeptBytes    = 64 << 10
	maxEventBytes   = 4 << 10
	maxSampledRules = 100
)

// Classes are sampled apart, so that a common decision uses up no rare one's turn. The
// default decision has class 0, and the other labels share the rest of labelClasses.
const (
	labelClasses = 8
	deadClass    = labelClasses
	shadowClass  = labelClasses + 1
	timerClass   = labelClasses + 2
)

func sampleClassOf(label int) int {
	if label == 0 {
		return 0
	}
	return 1 + (label-1)%(labelClasses-1)
}

// pace holds, for each class, the time up to which its samples are spent.
type pace [timerClass + 1]atomic.Int64

// take returns how many of the wanted samples a class may have now.
func (p *pace) take(class int, now time.Time, wanted int64) int64 {
	at := now.UnixNano()
	for wanted > 0 {
		old := p[class].Load()
		spent := min(max(old, at-int64(burst*interval)), at)
		n := min(wanted, (at-spent)/int64(interval))
		if n == 0 && old <= at+int64(interval) { // A later time means that the clock was set back.
			break
		}
		if p[class].CompareAndSwap(old, spent+n*int64(interval)) {
			return n
		}
	}
	return 0
}

// sampler picks the records of one batch that are worth keeping.
type sampler struct {
	batch     *pipeline.Batch
	summary   *batchSummary
	pace      *pace
	now       time.Time
	revision  int
	differing []difference
}

// decisions looks at rows only when some class is due a sample.
func (s *sampler) decisions() {
	var due [labelClasses]int64
	for label, n := range s.summary.counts {
		due[sampleClassOf(label)] += n
	}
	var left int64
	for class, n := range due {
		due[class] = s.pace.take(class, s.now, n)
		left += due[class]
	}
	b, differing := s.batch, s.differing
	extra := s.pace.take(shadowClass, s.now, int64(len(differing)))
	for i, row := range b.Decided {
		if left+extra == 0 {
			return
		}
		candidate := ""
		if len(differing) > 0 && differing[0].index == i {
			candidate, differing = differing[0].label, differing[1:]
		} else if len(differing) == 0 && len(s.differing) == burst {
			return // Later disagreements are not listed, and would pass for agreement.
		}
		class := sampleClassOf(b.Result.Decision(i).Label)
		switch {
		case candidate != "" && extra > 0:
			extra--
		case due[class] > 0:
		default:
			continue
		}
		if due[class] > 0 {
			due[class]--
			left--
		}
		s.decision(i, row, candidate)
	}
}

func (s *sampler) decision(index int, row int64, candidate string) {
	b := s.batch
	decision, err := decisionAt(b, index, row)
	if err != nil || len(decision.Values) > maxEventBytes {
		decision.Values = nil
	}
	r := spec.Recent{Decision: decision, Origin: b.Locate(index, row).String(), Candidate: candidate}
	caveats := caveatsOf(&r.Decision)
	for _, ids := range append(caveats[:], &r.MatchedRules) {
		if len(*ids) > maxSampledRules {
			*ids = slices.Clone((*ids)[:maxSampledRules])
		}
	}
	event, err := b.Rows.AppendJSON(nil, index)
	if err != nil {
		event = []byte(err.Error())
	}
	s.add(r, event)
}

// timers samples the batch's last ones.
func (s *sampler) timers() {
	records := s.batch
	s.batch = records.Timers
	defer func() { s.batch = records }()
	spans := s.batch.Spans
	for _, span := range spans[len(spans)-int(s.pace.take(timerClass, s.now, int64(len(spans)))):] {
		s.decision(span.Start, span.Row, "")
	}
}

func (s *sampler) deadLetters() {
	b := s.batch
	n := s.pace.take(deadClass, s.now, int64(len(b.Faults)))
	for i := len(b.Faults) - int(n); i < len(b.Faults); i++ {
		f := &b.Faults[i]
		record, _, err := b.AppendRecord(nil, f)
		if err != nil {
			record = []byte(err.Error())
		}
		s.add(spec.Recent{Decision: faultAt(f), Origin: f.String()}, record)
	}
}

func (s *sampler) add(r spec.Recent, record []byte) {
	r.Time, r.Revision = s.now.UTC(), s.revision
	if len(record) <= maxEventBytes && utf8.Valid(record) && json.Valid(record) {
		r.Event = slices.Clone(record)
	} else {
		r.Text = human.Clip(record, maxEventBytes)
	}
	s.summary.samples = append(s.summary.samples, r)
}

// keep appends a sample, and makes room by dropping the oldest of the commonest kind.
func keep(kept []spec.Recent, sample spec.Recent) []spec.Recent {
	type kind struct{ decision, candidate string }
	kept = append(kept, sample)
	for {
		bytes := 0
		for i := range kept {
			bytes += len(kept[i].Event) + len(kept[i].Text) + len(kept[i].Values)
		}
		if len(kept) <= maxKept && bytes <= maxKeptBytes {
			return kept
		}
		counts := make(map[kind]int, 8)
		drop, most := 0, 0
		for i := len(kept) - 1; i >= 0; i-- {
			k := kind{kept[i].Decision.Decision, kept[i].Candidate}
			counts[k]++
			if counts[k] >= most {
				drop, most = i, counts[k]
			}
		}
		kept = slices.Delete(kept, drop, drop+1)
	}
}
