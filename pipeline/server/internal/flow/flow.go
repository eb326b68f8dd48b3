// Package flow runs one tenant's streams and jobs. It knows no definitions, files
// or tokens: it is given inputs, compiled rules and outputs.
package flow

import (
	"context"
	"log/slog"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

// Checkpoints keeps positions and window state across restarts. Keys are the flow's own.
type Checkpoints interface {
	// Load returns what was saved under a key: the last mark, and the journal entries
	// from the last whole one on. It includes every Save that came before it.
	Load(key string) (mark []byte, journal [][]byte, err error)
	// Save replaces the mark and appends to the journal, or with whole replaces that
	// too, atomically. It does not wait: saves of all keys are committed together, in
	// order, and then done is called, if it is set. An urgent one is committed at once,
	// and another within a fraction of a second.
	Save(key string, mark []byte, journal [][]byte, whole, urgent bool, done func(error))
	// Delete forgets a key.
	Delete(key string) error
}

// Options set up a [Flow].
type Options struct {
	// Executor is the tenant's share of the workers.
	Executor    *pipeline.Executor
	Checkpoints Checkpoints
	// Windows is the tenant's budget of window state.
	Windows *host.Budget
	// Pace waits until the tenant's rate allows that many more messages from a stream that is Paced.
	Pace   func(ctx context.Context, messages int) error
	Logger *slog.Logger
}

// Flow is safe for concurrent use, as are its jobs.
type Flow struct{}

// New returns a flow whose streams read nothing before [Flow.Begin].
func New(Options) *Flow { panic("todo") }

// Begin is called once the saved streams and jobs are back, so that no job misses what another reads first.
func (f *Flow) Begin() { panic("todo") }

// SetBufferLimit bounds the bytes that all streams have read and not yet released.
func (f *Flow) SetBufferLimit(bytes int64) { panic("todo") }

// Buffered returns those bytes.
func (f *Flow) Buffered() int64 { panic("todo") }

// Close drains the jobs until ctx ends, saves their positions, and closes every input and revision.
func (f *Flow) Close(ctx context.Context) error { panic("todo") }

// Stream is a source with its format.
type Stream struct {
	Input  connect.Input
	Format codecs.Format
	// Identity changes when positions in the old source mean nothing in the new one.
	Identity string
	Shared   bool
	Paced    bool
	// Borrowed says that its chunks are another stream's memory, as a memory topic's are.
	// They must not wait for the tenant's buffer, which their sender holds until they are done.
	Borrowed bool
}

// PutStream adds or replaces a stream, whose input the flow then owns. Its jobs go
// on from their positions. A replaced input is closed, unless it is the same one.
func (f *Flow) PutStream(name string, stream Stream) { panic("todo") }

// DeleteStream removes a stream that no job names.
func (f *Flow) DeleteStream(name string) error { panic("todo") }

// StreamStatus describes a stream.
func (f *Flow) StreamStatus(name string) spec.StreamStatus { panic("todo") }

// Revision is a job's definition, compiled.
type Revision struct {
	Number  int
	Streams []string
	Rules   *host.Ruleset
	Sinks   []Sink
	// BufferBytes is above zero.
	BufferBytes int64
	Drop        bool
	// Release is called once, when the flow needs the revision no more.
	Release func()
}

// Sink is one of a revision's sinks. It has an Output, or is Direct.
type Sink struct {
	// Name stands for the sink in errors.
	Name   string
	Output connect.Output
	// Direct takes whole batches, as a memory sink does, and applies its own filter.
	Direct       pipeline.Sink
	Only, Keep   []string
	MatchedRules bool
	DeadLetters  bool
}

// Job is a job's place in the flow, whether it runs or not.
type Job struct{}

// AddJob adds a stopped job with its first revision, and any saved position and state.
// The job reports to the watcher, and logs to its logger.
func (f *Flow) AddJob(name string, revision *Revision, watcher *watch.Job) *Job { panic("todo") }

// Update returns at once. A job that is to run opens the revision's sinks and
// streams, and only then swaps; if that fails it goes on as it was. Any other job,
// and one that has failed, just takes the revision. done is called once with the
// outcome, and a swap decides no record before it has returned. Updates take effect in order.
func (j *Job) Update(revision *Revision, done func(error)) { panic("todo") }

// Shadow evaluates a revision's rules beside those in force. Nil ends that.
func (j *Job) Shadow(revision *Revision) { panic("todo") }

// Start returns at once. The job then runs, and starts again with back-off whenever it fails.
func (j *Job) Start() { panic("todo") }

// Stop returns at once. The job finishes the work that it holds, and detaches.
func (j *Job) Stop() { panic("todo") }

// Restart stops and starts, without a gap or back-off.
func (j *Job) Restart() { panic("todo") }

// Delete stops the job, waits for that, and forgets its position and state.
func (j *Job) Delete() error { panic("todo") }

// Status fills in all but LatestRevision and UpdateError.
func (j *Job) Status() spec.JobStatus { panic("todo") }

// Evaluate decides JSON records on the calling goroutine, if the job is expected to
// run. Its windows are the job's inline ones, which are apart from its streams' and
// are saved too. Its decisions go to no sink.
func (j *Job) Evaluate(ctx context.Context, body []byte, dryRun bool) (*spec.Evaluation, error) {
	panic("todo")
}

// Inspect calls f with the rules in force and the state of the streams' windows,
// which may be nil. Both stay valid until f returns, and f changes neither.
func (j *Job) Inspect(f func(*host.Ruleset, *host.State) error) error { panic("todo") }
