package pipeline

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
)

const (
	// busyRecords is how many records between two idle passages show that a stream is busy. The
	// records then move time on by themselves, and so the timers' places do not depend on the clock.
	busyRecords = 256
	// timersInPiece is about how many timers of a passage are in memory at a time.
	timersInPiece = 8192
	// timerBytes is ample for a timer's decision, however its text is escaped.
	timerBytes = 8 * host.MaxWaitBytes
)

// TimedSource is a [Source] that can say how time passes without records.
type TimedSource interface {
	Source
	// LetTimePass asks for work with a Passage from now on. The runner calls it between
	// two calls of Next, once it has met rules with timers.
	LetTimePass()
}

// NewPassage returns work that lets time pass in a domain.
func NewPassage(domain *Domain, origin string, passage host.Passage) *Work {
	return &Work{Chunk: new(codecs.Chunk), Origin: origin, Domain: domain, Passage: &passage}
}

// InOrder yields all the batch's decisions in the order in which they are written. Each
// span is of b itself or of b.Timers.
func (b *Batch) InOrder(yield func(of *Batch, span Span) bool) {
	var timers []Span
	if b.Timers != nil {
		timers = b.Timers.Spans
	}
	for _, span := range b.Spans {
		for ; len(timers) > 0; timers = timers[1:] {
			next := b.Timers.fired.Timer(timers[0].Start).After + 1
			if next >= span.End {
				break
			}
			if next > span.Start {
				if !yield(b, Span{span.Start, next, span.Row}) {
					return
				}
				span.Start, span.Row = next, span.Row+int64(next-span.Start)
			}
			if !yield(b.Timers, timers[0]) {
				return
			}
		}
		if !yield(b, span) {
			return
		}
	}
	for _, span := range timers {
		if !yield(b.Timers, span) {
			return
		}
	}
}

// OfTimers reports whether b is the Timers of another batch.
func (b *Batch) OfTimers() bool { return b.fired != nil }

func noRecords() *codecs.Batch {
	return &codecs.Batch{Columns: array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, 0)}
}

// tooBusy reports whether an idle passage is to be left out. The caller has the turn in the stage numbering.
func (d *Domain) tooBusy(passage *host.Passage) bool {
	records := d.nextRow - d.rowAtPassage
	d.rowAtPassage = d.nextRow
	return records >= busyRecords && passage.Idle > 0 && passage.Idle < IdlePace
}

// mayFireMany reports whether a passage is to be done in pieces. Earlier work may still be opening
// waits, so the last one always is, and its batches then do not depend on the workers.
func (w *Work) mayFireMany() bool {
	d := w.Domain
	d.mu.Lock()
	states := d.states
	d.mu.Unlock()
	return w.Passage.End || slices.ContainsFunc(states[:], func(s *host.State) bool { return s != nil && s.OpenWaits() > timersInPiece })
}

// timerScratch is the part of a scratch that only rules with timers need.
type timerScratch struct {
	timers Batch
	opener openerWriter
}

// keepOpeners has the waits of a step keep their records.
func (r *Runner) keepOpeners(step *host.Step, s *scratch, decoded *codecs.Batch) {
	s.timing.opener = openerWriter{
		batch: &s.batch, bad: decoded.Bad, rows: int(decoded.Columns.NumRows()),
		keep: s.nested.keep[:len(s.nested.routes)], all: r.keepAll,
		indexes: s.timing.opener.indexes[:0], value: s.timing.opener.value,
	}
	step.Payload = s.timing.opener.append
}

// gatherTimers sets and counts the timers that follow the first rows of a batch.
func (t *task) gatherTimers(s *scratch, rows int, countMatches bool) {
	b, c := &s.batch, &t.counts[deciding]
	if t.work.NoTimers || b.Result == nil {
		return
	}
	waits := b.Result.Waits()
	c.LateExpects += waits.LateExpects
	c.DroppedWaits += waits.Dropped
	c.OpenWaits, c.tellsOpenWaits = waits.Open, rows > 0 || b.passes
	fired := b.Result.Timers()
	if fired == nil {
		return
	}
	bytes := 0
	for i := range fired.Len() {
		bytes += len(fired.Timer(i).Payload)
	}
	records := &openers{keep: s.nested.keep, data: make([]byte, 0, bytes), starts: make([]int, 1, fired.Len()+1)}
	s.timing.timers = Batch{
		Work: b.Work, Rules: b.Rules, Result: &fired.Result, Rows: records, Offsets: b.Offsets,
		Spans: slices.Grow(s.timing.timers.Spans[:0], fired.Len()), passedOn: b.passedOn, fired: fired,
	}
	rules := b.Rules.Rules()
	for i := 0; i < fired.Len() && fired.Timer(i).After < rows; i++ {
		timer := fired.Timer(i)
		if countMatches {
			c.matches[timer.Rule]++
		}
		if !rules[timer.Rule].Shadow {
			records.data = append(records.data, timer.Payload...)
			s.timing.timers.Spans = append(s.timing.timers.Spans, Span{i, i + 1, readOpener(timer.Payload).Row})
		}
		records.starts = append(records.starts, len(records.data))
	}
	c.Timers = int64(len(s.timing.timers.Spans))
	if c.Timers > 0 {
		b.Timers, b.Work.openers, b.Work.Effect.Timers = &s.timing.timers, records, c.Timers
		t.decodedBytes += len(records.data)
	}
}

// timerRoom is what the outputs may take for the batch's timers. Those that records fire cannot be divided as
// messages can, and the limit of the state that held them has bounded their number.
func (b *Batch) timerRoom(sinks int) int {
	if b.Timers == nil {
		return 0
	}
	return sinks * len(b.Timers.Spans) * timerBytes
}

// hasNothingToWrite reports whether the batch is a passage in which no timer fired.
func (b *Batch) hasNothingToWrite() bool {
	fired := func(r *host.Result) bool { return r != nil && r.Timers() != nil }
	return b.Work.Passage != nil && !fired(b.Result) && !fired(b.CandidateResult)
}

func suppresses(rules *host.Ruleset) bool {
	return slices.ContainsFunc(rules.Windows(), func(w host.Window) bool { return w.Function == "suppress" })
}
