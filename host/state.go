package host

import (
	"time"

	"github.com/sluice-rules/sluice/host/internal/plan"
	"github.com/sluice-rules/sluice/host/internal/syntax"
	"github.com/sluice-rules/sluice/host/internal/window"
)

// DefaultStateBytes is the limit of a [State] that has no [Budget] of its own.
const DefaultStateBytes = 2 << 30

// State is what the windows and de-duplication remember of one ordered stream.
// It outlives rule sets: each batch keeps the windows that its rules have, and
// drops the others. Its methods are safe for concurrent use.
type State struct{ store *window.Store }

// NewState returns an empty state. A nil budget stands for [DefaultStateBytes], or
// for all that [ProcessMemory] has for state if that is less.
func NewState(budget *Budget) *State {
	if budget == nil {
		_, most := ProcessMemory().State.Bytes()
		budget = NewBudget(min(DefaultStateBytes, most))
	}
	return &State{window.NewStore(budget.budget)}
}

// Clear forgets everything, and gives the memory back to the budget. It reports
// whether there was anything to forget.
func (s *State) Clear() bool { return s.store.Clear() }

// Restore applies what [Result.Journal] gave for a batch. Start from one that was
// whole, and skip none. After an error the state is empty.
func (s *State) Restore(journal []byte) error { return s.store.Restore(journal) }

// Forget says that the state lacks records that are dated up to and including an
// epoch second, as it does when a replay leaves them out. A window that reaches back
// to that second is unknown, and its rules are late.
func (s *State) Forget(through int64) { s.store.Forget(through) }

// ForgetUndated is [State.Forget] for a replay that does not know the times that it leaves
// out. They count as lying before the horizon of the last records that are replayed.
func (s *State) ForgetUndated() { s.store.ForgetUndated() }

// Forgotten returns the second up to which the state lacks records, if it knows of one.
func (s *State) Forgotten() (through int64, ok bool) { return s.store.Forgotten() }

// Window describes a window or a pattern that one or more rules use, or the de-duplication.
type Window struct {
	// Rule is the id of the first of those rules. It is empty for de-duplication.
	Rule string
	// Function is the rule file's word, such as count, sequence, absent or suppress, or else dedupe.
	Function string
	// Entity lists the fields or named values that name an entity.
	Entity   []string
	Duration time.Duration
}

// Windows lists the rule set's different windows. Without any it needs no [State].
func (r *Ruleset) Windows() []Window { return r.windows }

func describeWindow(w plan.Window) Window {
	described := Window{Rule: w.Rule, Function: w.Function.Name, Duration: time.Duration(w.Seconds) * time.Second}
	if w.Rule == plan.DedupeRule {
		described.Function = "dedupe"
	}
	for _, part := range w.Entity {
		name := syntax.Words(part)
		if field, ok := part.(*syntax.Field); ok {
			name = field.Path
		}
		described.Entity = append(described.Entity, name)
	}
	return described
}

// WindowStatus is what a [State] holds for a window.
type WindowStatus struct {
	Window
	// Bytes has an equal share of what the window holds with others.
	Entities, Bytes int64
	// Warming is how much of the duration lies before the first record that the
	// window saw. While it is above zero, the window may count too little.
	Warming time.Duration
}

// Status describes each of [Ruleset.Windows].
func (s *State) Status(rules *Ruleset) []WindowStatus {
	all := make([]WindowStatus, len(rules.windows))
	for i, w := range rules.plan.Windows {
		all[i].Window = rules.windows[i]
		if w.Pattern != plan.NoPattern {
			status := s.store.PatternStatus(rules.plan.Layout, w.Pattern)
			all[i].Entities, all[i].Bytes, all[i].Warming = status.Entities, status.Bytes, time.Duration(status.Missing)*time.Second
		}
		for _, series := range w.Series {
			status := s.store.Status(rules.plan.Layout, series)
			all[i].Entities = max(all[i].Entities, status.Entities)
			all[i].Warming = max(all[i].Warming, time.Duration(status.Missing)*time.Second)
			all[i].Bytes += status.Bytes
		}
	}
	return all
}

// NoTime is the entry of [Step.Times] for a row whose message has no timestamp.
const NoTime = plan.NoTime

// Step places a batch in a stream. Only its Pacer means anything to rules without windows.
type Step struct {
	// State is the stream's. It must be set.
	State *State
	// Times has each row's message timestamp in epoch milliseconds, for rules with no
	// time.field. Without one a row is dated by [Options.Now].
	Times []int64
	// Records, if set, has the caller's number for each row, by which an explanation names earlier records.
	Records []int64
	// Payload, if set, appends what a row's timer needs, such as the record's place and kept fields. It is
	// called during the evaluation, a replay's too, and only for the rows that meet the after of an absent.
	Payload func(dst []byte, row int) []byte
	// Turn, if set, orders the batches that several shards evaluate at once.
	Turn Turn
	// DryRun answers as usual, but leaves State as it is, and so lets no history go.
	DryRun bool
	// Replay only updates State, as when it is rebuilt. No rule matches.
	Replay bool
	// Journal asks for [Result.Journal]. Set it for all of a state's batches or for none.
	Journal bool
	// Pacer, if set, lets other work run in the midst of a long evaluation.
	Pacer Pacer
}

// Pacer shares a core between evaluations. Its methods are called on the goroutine
// that evaluates. The time that they take counts against no limit of a plugin.
type Pacer interface {
	// Yield is called between rules, about every millisecond within one, and every few
	// microseconds within a plugin. It may pause, and returns for how long it did.
	Yield() time.Duration
	// Idle must call wait, which blocks until another evaluation has got further.
	Idle(wait func())
}

// Turn guards the part of an evaluation that must follow the stream's order.
// Either call may be left out, as for an empty batch or after an error.
type Turn interface {
	// Enter returns when all earlier batches have left. An error ends the evaluation.
	Enter() error
	// Leave says that the state is free for the next batch.
	Leave()
}

// WindowNote counts the rows of a batch that the windows could not place well.
type WindowNote struct {
	// Kind is no_time or no_entity, for rows that read unknown and changed no state,
	// or late, for rows that were counted but need history that was let go.
	Kind           string
	Rows, FirstRow int
}

var noteKinds = [...]string{plan.Untimed: "no_time", plan.NoEntity: "no_entity", plan.Late: "late"}

// WindowNotes returns the kinds of note that some row has.
func (r *Result) WindowNotes() []WindowNote { return r.notes }

// WindowTime returns how long the batch spent changing its [State].
func (r *Result) WindowTime() time.Duration { return r.outcome.WindowTime }

// Entities returns a hash of each row's entity in one of [Ruleset.Windows], or 0
// for a row that was not counted. Hashes compare only within one process.
func (r *Result) Entities(window int) []uint64 { return r.outcome.Entities(window) }

// Span returns, in epoch seconds, the latest time in the batch, and the horizon
// after it, which is never in the future nor past an open wait. To rebuild the state, replay from the first record
// that was later than the horizon, and tell [State.Forget] the latest time before it.
// Each is [NoTime] when there is none. Unlike a journal, a replay may differ on late
// records, and on a dedupe key or a suppressed match that keeps coming for longer than the replay reaches back.
func (r *Result) Span() (latest, horizon int64) { return r.outcome.Latest, r.outcome.Horizon }

// Journal returns what the batch changed in its [State], for [State.Restore]. Now
// and then it is whole: it holds all the state, so earlier ones can be thrown away.
func (r *Result) Journal() (journal []byte, whole bool) {
	return r.outcome.Journal.Data, r.outcome.Journal.Whole
}
