// Package job runs one tenant's streams and jobs. It knows no definitions, files
// or tokens: it is given inputs, compiled rules and outputs.
//
//	reader -> feed -> an inbox for each job -> runner -> sinks -> checkpoint -> acknowledge
//
// Its invariants:
//
//   - A job's position moves only in its runner's Ack, and is saved in one step with
//     what that batch did to the windows.
//   - A queued delivery stays in its inbox, with its chunk, until then. So a runner that is
//     given up leaves its work to the next.
//   - A reader hears of a delivery, in order, when no attached job owes it anything.
//   - Flow.mu guards every stream, feed, inbox and job. Nothing waits under it, and
//     stream.telling, Job.saving and inline.turn are each taken before it.
package job

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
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
	// Room, if set, fails at once while the checkpoints may not grow. Jobs with windows then wait.
	Room func() error
	// Windows is the tenant's budget of window state.
	Windows *host.Budget
	// Memory pays for its buffers and batches. The default is the process's.
	Memory *host.Budget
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
	// The back-off doubles from least to most. It starts afresh after a healthy stretch of most.
	least, most time.Duration
}

// backOff returns the wait that follows the last one, for something that started at a time and has failed.
func (t timing) backOff(last time.Duration, started time.Time) time.Duration {
	if time.Since(started) >= t.most {
		return t.least
	}
	return min(max(2*last, t.least), t.most)
}

var errClosed = apierror.Errorf(apierror.Unavailable, "the server is shutting down")

// Flow is safe for concurrent use, as are its jobs.
type Flow struct {
	options Options
	timing  timing
	// batches is the part of options.Memory that the runners hold.
	batches *host.Budget
	// ctx ends all evaluation and writing.
	ctx    context.Context
	cancel context.CancelFunc
	begun  chan struct{}

	mu      sync.Mutex
	streams map[string]*stream
	jobs    map[*Job]bool
	// buffered counts the bytes of flights and of what readers have fetched ahead, and droppable those that some dropping job holds.
	limit, buffered, droppable int64
	droppers                   int64 // the attached inputs of dropping jobs
	prefetching                prefetching
	waiters                    waiters
	loans                      int
	// drained is made by Close, and signalled when the last queued delivery ends.
	drained signal
}

// New returns a flow whose streams read nothing before [Flow.Begin].
func New(options Options) *Flow {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	if options.Memory == nil {
		options.Memory = host.ProcessMemory().Events
	}
	if options.Room == nil {
		options.Room = func() error { return nil }
	}
	f := &Flow{
		options: options, begun: make(chan struct{}), streams: map[string]*stream{}, jobs: map[*Job]bool{}, limit: math.MaxInt64,
		timing: timing{open: 20 * time.Second, drain: 10 * time.Second, stall: 5 * time.Second, least: 500 * time.Millisecond, most: 30 * time.Second},
	}
	f.batches = options.Memory.Part(math.MaxInt64)
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

// Begin is called once the saved streams and jobs are back, so that no job misses what another reads first.
func (f *Flow) Begin() {
	f.mu.Lock()
	if !isClosed(f.begun) {
		close(f.begun)
	}
	streams := slices.Collect(maps.Values(f.streams))
	f.mu.Unlock()
	tell(streams...)
}

// SetBufferLimit bounds the bytes that all streams have read and not yet released.
// A reader that holds nothing may still take one delivery, so that none starves.
func (f *Flow) SetBufferLimit(bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.limit = bytes
	if bytes <= 0 {
		f.limit = math.MaxInt64
	}
	f.waiters.wake()
}

// addBuffered needs f.mu.
func (f *Flow) addBuffered(bytes int64) {
	f.buffered += bytes
	f.options.Memory.Add(bytes)
}

// Buffered returns those bytes.
func (f *Flow) Buffered() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.buffered
}

func (f *Flow) closing() bool { return f.drained != nil }

// Close drains the jobs until ctx ends, saves their positions, and closes every input
// and revision. An update that still waits ends with a [apierror.Unavailable] error.
func (f *Flow) Close(ctx context.Context) error {
	f.mu.Lock()
	if f.closing() {
		f.mu.Unlock()
		return nil
	}
	// Memory streams go on, since their senders finish only when their jobs do.
	f.drained = newSignal()
	if f.loans == 0 {
		f.drained.send()
	}
	jobs := slices.Collect(maps.Keys(f.jobs))
	f.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, f.timing.drain)
	defer cancel()
	select {
	case <-f.drained:
	case <-ctx.Done():
	}
	f.cancel()

	failures := make([]error, len(jobs))
	var group sync.WaitGroup
	for i, j := range jobs {
		group.Go(func() { failures[i] = j.end(errClosed) })
	}
	group.Wait()

	f.mu.Lock()
	streams := slices.Collect(maps.Values(f.streams))
	f.mu.Unlock()
	tell(streams...)
	for _, s := range streams {
		failures = append(failures, s.close(false))
	}
	return errors.Join(failures...)
}

// signal wakes one goroutine, which then looks at the state for itself.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// waiters are the signals of those who wait for one thing to change.
type waiters []signal

func (w *waiters) add(s signal) {
	if !slices.Contains(*w, s) {
		*w = append(*w, s)
	}
}

func (w *waiters) wake() {
	for _, s := range *w {
		s.send()
	}
	*w = (*w)[:0]
}

// await lets go of f.mu until the signal comes or ctx ends.
func (f *Flow) await(ctx context.Context, s signal) {
	f.mu.Unlock()
	defer f.mu.Lock()
	select {
	case <-s:
	case <-ctx.Done():
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// within reports whether a channel is closed in that time.
func within(limit time.Duration, c <-chan struct{}) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-c:
		return true
	case <-timer.C:
		return false
	}
}

// shield guards a call whose failure can only be logged.
func (f *Flow) shield(what string, call func()) {
	if err := guard.Call(func() error { call(); return nil }); err != nil {
		f.options.Logger.Error("cannot "+what, "error", err)
	}
}
