package pipeline

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
)

// Config sets up a [Runner]. No field is required.
type Config struct {
	// Rules gives the rule set for the next batch. It is asked once a batch, in input
	// order, so a change takes effect at one place in the stream. The runner retains a
	// rule set while it needs it, so its owner may close one as soon as Rules gives
	// another. Without Rules, every readable record goes to the sinks as it is, and
	// counts as decided.
	Rules func() *host.Ruleset
	// Candidate, if set, gives a second rule set for the next batch, or nil. It is
	// evaluated on the same decoded records, with a state of its own, and its result is
	// only handed to the sinks.
	Candidate func() *host.Ruleset
	// Ledger takes the runner's counts. The default is a new one.
	Ledger *Ledger
	// CandidateLedger, if set, takes the candidate's troubles and absent fields.
	CandidateLedger *Ledger
	// Budget limits the states that the runner makes for domains that have none.
	// Nil gives each [host.DefaultStateBytes].
	Budget *host.Budget
	// Memory pays for the batches of several runners, each of which then has one domain at a
	// time. One message may take half of it, or up to 96 MiB of a small one. The default is
	// the Events of [host.ProcessMemory].
	Memory *host.Budget
	// Journal fills [Effect.Journal], so that the source can save the state with its position.
	Journal bool
	// Sinks each receive every batch. With none, work is only counted.
	Sinks []Sink
	// Executor runs the batches. Nil gives the runner its own, with so many Workers, or one for each core.
	Executor *Executor
	Workers  int
	// QueueDepth bounds the batches that are read and not yet acknowledged.
	// The default is two for each worker and two more; fewer leaves workers idle.
	QueueDepth int
	// QueueBytes bounds the input that those batches stand for. A larger batch
	// goes through alone, and one more waits for room. The default is 16 MiB
	// for each worker, and at least 64 MiB, within a quarter of Memory.
	QueueBytes int64
	// StopAtFault ends the run at the first record that gets no decision, once
	// all that precedes it is written. Its work is not acknowledged.
	StopAtFault bool
	// CountMatches fills Stats.RuleMatches and Stats.Decisions, at a cost for each
	// rule and batch.
	CountMatches bool
	// MaxSamples is how many faults Stats.Samples keeps.
	MaxSamples int
	// Observe, if set, hears of each batch as it is counted: the totals so far,
	// and the faults that joined Stats.Samples. It holds up acknowledgements.
	Observe func(totals Totals, samples []Fault)
}

// Runner decides on the work of a source. Its invariants:
//
//   - Sinks see batches in input order, with the same bytes on any worker count.
//   - Work is acknowledged only after every sink has confirmed it and all earlier
//     work of its domain. Its chunk is released after that, or when it is dropped.
//   - Work holds its place in the queue from before it is submitted until it is
//     released. So a slow sink stops the source, and never holds a worker.
//   - Stats count only what the sinks have confirmed.
//   - A task keeps the rule sets that it was given open until it is released.
type Runner struct {
	config       Config
	ownsExecutor bool
	keep         []string
	keepAll      bool
	versions     rulesVersions
	tasks        sync.Pool

	queuedBatches, queuedBytes atomic.Int64
	memory                     *host.Budget
	charged                    atomic.Int64 // what the runner's tasks hold of memory
}

// NewRunner returns a runner, which the caller must close.
func NewRunner(config Config) *Runner {
	r := &Runner{ownsExecutor: config.Executor == nil, memory: cmp.Or(config.Memory, host.ProcessMemory().Events)}
	if r.ownsExecutor {
		config.Executor = NewExecutor(config.Workers)
	}
	workers := config.Executor.workers
	if config.QueueDepth <= 0 {
		config.QueueDepth = 2*workers + 2
	}
	if config.QueueBytes <= 0 {
		config.QueueBytes = min(max(int64(workers), 4)*(16<<20), int64(r.largestAllowance()/2))
	}
	for _, sink := range config.Sinks {
		for _, path := range sink.Keep() {
			if path == KeepAll {
				r.keepAll = true
			} else if !slices.Contains(r.keep, path) {
				r.keep = append(r.keep, path)
			}
		}
	}
	config.Ledger = cmp.Or(config.Ledger, new(Ledger))
	r.config = config
	return r
}

// Run carries the source's work to the sinks until the source ends, something
// fails or ctx ends. A record that stops the run is returned as a [*Fault].
// Ending ctx drops the work that has not reached the sinks; to drain instead,
// have the source return io.EOF. When Run returns, every chunk is released and
// every write is settled. One Run may be under way at a time.
func (r *Runner) Run(ctx context.Context, source Source) error {
	return newRun(r, source).run(ctx)
}

// Decide evaluates one unit of work on the calling goroutine and hands the batch
// to use, in place of the sinks. It takes its turn in the work's domain, counts
// in Stats unless it is a dry run, and releases the chunk. If the work needs too much memory, use gets a batch
// for each piece of it. It is safe for concurrent use, beside Run too.
func (r *Runner) Decide(ctx context.Context, work *Work, use func(*Batch) error) error {
	t, err := r.newTask(work)
	if err != nil {
		return err
	}
	defer r.release(t)
	if r.config.Executor.isShare {
		t.claimWorker(ctx, r.config.Executor, nil)
		t.claim.take()
	}
	r.process(ctx, t, use)
	if !t.tooLarge() {
		return r.recordInline(t)
	}
	return r.inPieces(ctx, t, use, func(piece *task) error {
		defer r.release(piece)
		return r.recordInline(piece)
	})
}

// recordInline counts a task of Decide, and returns its error.
func (r *Runner) recordInline(t *task) error {
	if t.err != nil {
		return t.err
	}
	r.record(t)
	if t.stop != nil {
		return t.stop
	}
	return nil
}

// Stats returns a copy of the counts so far. Any goroutine may call it.
func (r *Runner) Stats() Stats { return r.config.Ledger.Stats() }

// Queue returns how many batches Run has read and not yet settled, and the input
// that they stand for. Any goroutine may call it.
func (r *Runner) Queue() (batches int, bytes int64) {
	return int(r.queuedBatches.Load()), r.queuedBytes.Load()
}

// Close lets go of the rule sets. Call it after every Run and Decide has returned.
func (r *Runner) Close() error {
	if r.ownsExecutor {
		r.config.Executor.Close()
	}
	return r.versions.close()
}

// newTask gives work its rules and its place in its domain. If it fails, it releases the chunk.
func (r *Runner) newTask(work *Work) (*task, error) {
	// Older rules after newer ones would find their windows dropped.
	work.Domain.admitting.Lock()
	defer work.Domain.admitting.Unlock()
	version, err := r.versions.acquire(&r.config)
	if err != nil {
		work.Chunk.Release()
		return nil, err
	}
	t, _ := r.tasks.Get().(*task)
	if t == nil {
		t = &task{outputs: make([]Output, len(r.config.Sinks)), evaluated: make(chan struct{}, 1)}
		t.claim.granted = make(chan struct{}, 1)
	}
	t.work, t.version, t.start, t.allowance = work, version, time.Now(), r.usualAllowance(work.Chunk)
	work.Effect = Effect{Latest: host.NoTime, Horizon: host.NoTime}
	work.Domain.admit(&t.turns)
	return t, nil
}

func (r *Runner) release(t *task) {
	t.work.Chunk.Release()
	r.charge(t, 0)
	if t.work.Whole != nil {
		return
	}
	r.versions.release(t.version)
	for i, out := range t.outputs {
		t.outputs[i] = Output{Data: out.Data[:0], Parts: out.Parts[:0]}
	}
	counts := [roles]batchCounts{t.counts[deciding].emptied(), t.counts[candidate].emptied()}
	*t = task{outputs: t.outputs, evaluated: t.evaluated, claim: workerClaim{granted: t.claim.granted}, counts: counts}
	r.tasks.Put(t)
}

func (r *Runner) sinksOf(t *task) []Sink {
	if t.silent || t.divided {
		return nil
	}
	return r.config.Sinks
}

// record counts a task that all its sinks have confirmed.
func (r *Runner) record(t *task) {
	if t.work.Replay || t.work.DryRun || t.divided {
		return
	}
	counts, took := &t.counts[deciding], time.Since(t.start)
	for i := range t.outputs {
		out := &t.outputs[i]
		counts.Omitted += int64(out.Omitted)
		counts.Undelivered += int64(len(out.Refused))
		if out.Counted != nil {
			out.Counted()
		}
	}
	if ledger := r.config.CandidateLedger; ledger != nil {
		ledger.add(&t.counts[candidate], &t.version.names[candidate], t.work.Origin, took, 0)
	}
	totals, samples := r.config.Ledger.add(counts, &t.version.names[deciding], t.work.Origin, took, r.config.MaxSamples)
	if r.config.Observe != nil {
		r.config.Observe(totals, samples)
	}
}
