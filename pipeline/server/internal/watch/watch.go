// Package watch keeps what people want to see of a job, in bounded memory: its
// counters, rates, recent decisions, dead letters, disagreements and log.
package watch

import (
	"log/slog"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Job watches one job across its runs and revisions. It is safe for concurrent use,
// and has no goroutine.
type Job struct{}

// New returns a watcher whose log also goes to parent.
func New(parent *slog.Logger) *Job { panic("todo") }

// Logger writes to the job's log.
func (j *Job) Logger() *slog.Logger { panic("todo") }

// Run is one runner's part in a job's record.
type Run struct{}

// Begin starts to watch a runner, whose Config needs the run's Sink, its Observe and CountMatches.
func (j *Job) Begin(revision int) *Run { panic("todo") }

// Sink samples decisions and dead letters, and compares the candidate's. It confirms at once.
func (r *Run) Sink() pipeline.Sink { panic("todo") }

// Observe is for Config.Observe.
func (r *Run) Observe(pipeline.Totals, []pipeline.Fault) { panic("todo") }

// Follow gives the run its runner's Stats.
func (r *Run) Follow(stats func() pipeline.Stats) { panic("todo") }

// End adds the runner's last counts to the job's.
func (r *Run) End() { panic("todo") }

// Inline renders the batch of an inline call, with an entry for each record. Unless
// the work is a dry run, it also counts and samples it, so that runner needs no Run.
func (j *Job) Inline(revision int, batch *pipeline.Batch) []spec.Decision { panic("todo") }

// Dropped counts messages that a full buffer lost.
func (j *Job) Dropped(messages int) { panic("todo") }

// Shadow starts the comparison with a revision afresh. 0 ends it.
func (j *Job) Shadow(revision int) { panic("todo") }

// Fill sets Counters, Shadow and Warnings.
func (j *Job) Fill(*spec.JobStatus) { panic("todo") }

// Rates returns the last two minutes, a whole second each, oldest first.
func (j *Job) Rates() []spec.Rate { panic("todo") }

// Decisions returns a sample of recent decisions, newest first, in which rare ones are not crowded out.
func (j *Job) Decisions() []spec.Recent { panic("todo") }

// DeadLetters returns the latest dead letters, newest first.
func (j *Job) DeadLetters() []spec.Recent { panic("todo") }

// Logs returns the kept lines that follow a sequence number, oldest first.
func (j *Job) Logs(after int64) []spec.LogLine { panic("todo") }
