// Package job runs one tenant's streams and jobs. It knows no definitions, files
// or tokens: it is given inputs, compiled rules and outputs.
//
//	reader -> feed -> an inbox for each job -> runner -> sinks -> checkpoint -> acknowledge
//
// docs/architecture.md explains the words. The invariants:
//
//   - A job's position moves only in its runner's Ack, and is saved in one step with
//     what that batch did to the windows.
//   - A delivery stays in a job's inbox, with its chunk, until then. So a runner that is
//     given up leaves its work to the next.
//   - A reader hears of a delivery, in order, when no attached job has yet to finish it.
//   - Locks are taken in the order Job.saving, Job.mu, stream.mu, inbox.mu, and stream.demanding
//     or Flow.mu before stream.mu. A function lets go of each lock that it takes.
package job

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// pollPause is how often a flow that is closing looks whether its jobs have finished, and a swap whether its readers are open.
const pollPause = 5 * time.Millisecond

// Options set up a [Flow]. All are needed.
type Options struct {
	// Executor is the tenant's share of the workers.
	Executor    *pipeline.Executor
	Checkpoints Checkpoints
	// Room fails at once while the checkpoints may not grow. Jobs with windows then wait.
	Room func() error
	// Windows is the tenant's budget of window state. Memory pays for its buffers and batches.
	Windows, Memory *host.Budget
	// Pace waits until the tenant's rate allows that many more messages from a stream that is Paced.
	Pace   func(ctx context.Context, messages int) error
	Logger *slog.Logger
}

// timing holds the waits, which tests shorten.
type timing struct {
	// open bounds the opening of a reader, or of a revision's sinks and streams.
	open time.Duration
	// drain is how long sinks have to confirm what a job holds, and to end once they are cancelled.
	drain time.Duration
	// stall is how long a sink may confirm nothing before the job says so.
	stall time.Duration
	// backOff is copied by each job and each feed. rebuild is for a job that is blocked, whose every try may cost a compile.
	backOff, rebuild sleep.Backoff
}

// Flow is one tenant's streams and jobs. It is safe for concurrent use, as are its jobs.
type Flow struct {
	Buffer
	options Options
	timing  timing
	// batches is the part of options.Memory that the runners hold.
	batches *host.Budget
	// ctx ends all evaluation and writing.
	ctx     context.Context
	cancel  context.CancelFunc
	begun   chan struct{}
	closing atomic.Bool

	// mu guards the maps.
	mu      sync.Mutex
	streams map[string]*stream
	jobs    map[*Job]bool
}

// New returns a flow whose streams read nothing before [Flow.Begin].
func New(options Options) *Flow {
	f := &Flow{
		Buffer: Buffer{memory: options.Memory}, options: options, batches: options.Memory.Part(math.MaxInt64),
		begun: make(chan struct{}), streams: map[string]*stream{}, jobs: map[*Job]bool{},
		timing: timing{
			open: 20 * time.Second, drain: 10 * time.Second, stall: 5 * time.Second,
			backOff: sleep.Backoff{Least: 500 * time.Millisecond, Most: 30 * time.Second},
			rebuild: sleep.Backoff{Least: 5 * time.Second, Most: 10 * time.Minute},
		},
	}
	f.SetBufferLimit(0)
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

func (f *Flow) all() ([]*stream, []*Job) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.streams)), slices.Collect(maps.Keys(f.jobs))
}

// Begin is called once the saved streams and jobs are back, so that no job misses what another reads first.
func (f *Flow) Begin() {
	close(f.begun)
	streams, _ := f.all()
	for _, s := range streams {
		s.sendDemand()
	}
}

// Close drains the jobs until ctx ends, saves their positions, and closes every input. No stream or job may be added after it.
func (f *Flow) Close(ctx context.Context) (err error) {
	// From here on only memory streams are read, since their senders finish only when their jobs do.
	if f.closing.Swap(true) {
		return nil
	}
	streams, jobs := f.all()
	ctx, cancel := context.WithTimeout(ctx, f.timing.drain)
	defer cancel()
	for slices.ContainsFunc(streams, (*stream).hasUnfinished) && sleep.For(ctx, pollPause) == nil {
		continue
	}
	for _, j := range jobs {
		j.order(func(o *orders) { o.gone = apierror.Errorf(apierror.Unavailable, "the server is shutting down") })
	}
	f.cancel()
	for _, j := range jobs {
		<-j.exited
		err = errors.Join(err, j.exitErr)
	}
	for _, s := range streams {
		s.sendDemand()
		err = errors.Join(err, s.close(false))
	}
	return err
}

// logPanic guards a call whose failure can only be logged.
func (f *Flow) logPanic(what string, call func()) {
	if err := guard.Call(func() error { call(); return nil }); err != nil {
		f.options.Logger.Error("cannot "+what, "error", err)
	}
}
