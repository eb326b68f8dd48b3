package host

import (
	"errors"
	"time"

	"github.com/sluice-rules/sluice/host/internal/plan"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// MaxWaitBytes is the most that an open wait keeps: its [Step.Payload] and its outputs. A
// record that needs more is rejected as RECORD_TOO_LARGE.
const MaxWaitBytes = window.MaxKept

// HasTimers reports whether some rule is an absent. Its stream then needs [Step.Payload] and [Shard.Advance].
func (r *Ruleset) HasTimers() bool { return r.plan.HasTimers }

// Timers are the decisions on the waits that have run out, with a row for each. A row is
// decided by its rule alone, and has the outputs of the record that opened the wait.
// They are in the order of After, then of their ends, then of their records and rules.
type Timers struct {
	Result
	fired *plan.Timers
}

// Timer describes one row of [Timers].
type Timer struct {
	// Rule indexes [Ruleset.Rules]. It may be a shadow rule, whose timer is counted and is no decision.
	Rule int
	// After is the row of the batch that moved time past the wait, and -1 under [Shard.Advance].
	After int
	// Opened is the time of the opening record and Ended that of the wait's end, in epoch milliseconds.
	Opened, Ended int64
	// Payload is what [Step.Payload] gave for the opening record. It is valid as long as the result.
	Payload []byte
}

// Timer describes a row.
func (t *Timers) Timer(row int) Timer { return Timer(t.fired.List[row]) }

// Timers returns the timers that fired in the batch, or nil if none did. None fires in a dry
// run or a replay. Which fire, and after which record, does not depend on where batches end.
func (r *Result) Timers() *Timers {
	if !r.outcome.Timers.Any() {
		return nil
	}
	return r.timers
}

// refreshTimers decides on the timers of a new outcome.
func (r *Result) refreshTimers() {
	fired := &r.outcome.Timers
	if !fired.Any() {
		return
	}
	if r.timers == nil {
		r.timers = &Timers{Result: Result{rules: r.rules}}
	}
	r.timers.fired = fired
	fired.Fill(&r.timers.outcome, r.rules.plan)
	r.timers.refresh()
}

// Waits counts what a batch did to the waits of its stream.
type Waits struct {
	// Open is how many are open after the batch.
	Open int64
	// LateExpects counts the records that would have closed a wait, had they come before its timer.
	LateExpects int64
	// Dropped counts the open waits that ended without a timer, because the batch's rules lack their rule.
	Dropped int64
}

// Waits returns the batch's counts. It is zero for a dry run, and for a batch without rows.
func (r *Result) Waits() Waits { return Waits(r.outcome.Waits) }

// OpenWaits returns how many waits are open. [State.Clear] drops them.
func (s *State) OpenWaits() int64 { return s.store.OpenWaits() }

// LastTime returns the time of the last record that the patterns have seen, however unlikely, or the zero time.
func (s *State) LastTime() time.Time {
	if millis, ok := s.store.LastMillis(); ok {
		return time.UnixMilli(millis)
	}
	return time.Time{}
}

// AppendSuppressedCounts appends, for each of [Ruleset.Rules], how many of its matches in the
// rows before end were suppressed.
func (r *Result) AppendSuppressedCounts(dst []int64, end int) []int64 {
	return r.appendCounts(dst, r.outcome.Suppressed, end)
}

// Fired returns a note, of at most 200 bytes, of the timers that have fired up to the end of the
// batch. It is empty if the batch says nothing new, and valid as long as the result. Whoever
// rebuilds a state by replay stores the latest with the position, for [State.SkipFired].
func (r *Result) Fired() []byte { return r.outcome.Fired }

// SkipFired comes before a replay that ends where [Result.Fired] gave note. The timers that had
// fired by then do not fire again, and the other waits stay open. Without it, all fire again.
func (s *State) SkipFired(note []byte) error { return s.store.SkipFired(note) }

// Passage says how time passes without records. Set one of Idle, To and End.
type Passage struct {
	// Idle is how long a live stream has had nothing to read. Time is that much past its latest record.
	Idle time.Duration
	// To is the time itself, as a test gives it.
	To time.Time
	// End says that a finite input is over. The waits that ended before its latest record fire.
	End bool
	// Limit, unless 0, stops time at the millisecond in which so many timers have fired. After
	// a result with that many or more, the same passage gives the next.
	Limit int
}

// Advance lets time pass for timers alone. It takes a batch's place in the stream, so the step's
// State, Turn and Journal are as for [Shard.EvaluateStep]. The result has no rows, and has
// Timers, Waits, Fired, Journal and Span. It is cheap when no timer is due.
func (s *Shard) Advance(step Step, passage Passage) (*Result, error) {
	if step.State == nil {
		return nil, errors.New("to let time pass, a step needs a State")
	}
	inner := plan.Step{Store: step.State.store, Turn: step.Turn, Journal: step.Journal}
	if err := s.machine.Advance(s.result.rules.opts.Now().UnixMilli(), inner, plan.Passage(passage), &s.result.outcome); err != nil {
		return nil, err
	}
	s.result.refresh()
	return &s.result, nil
}
