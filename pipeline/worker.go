package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
)

// maxDecoders bounds a worker's cache, for sources whose formats keep changing.
const maxDecoders = 16

var (
	errRevoked = errors.New("the domain was revoked")
	errBroken  = errors.New("earlier work of this domain failed or was dropped")
)

// task is one unit of work on its way through a runner. One goroutine owns it at a time: the
// reader, a worker, the writer and then the acknowledger. Tasks are pooled, with their buffers.
type task struct {
	work    *Work
	version *rulesVersion
	start   time.Time
	turns   [stages]turn
	outputs []Output // one for each sink
	counts  [roles]batchCounts
	stop    *Fault // ends the run once the outputs are written
	err     error  // leaves nothing to write

	// allowance is the most memory that decoding may take, and decodedBytes what it took.
	// charged is what the task holds of the runner's budget.
	allowance, decodedBytes, charged int
	// divided says that its pieces went to the sinks in its place.
	divided bool
	// silent says that the sinks have no need to see it.
	silent bool
	// moreTimers says that a piece of a passage has reached its limit.
	moreTimers bool
	// settled tells a piece whether every sink has it.
	settled chan bool
	// oversized says that the piece is one message that fits no allowance, and so one bad record.
	oversized bool

	claim workerClaim
	pacer host.Pacer // the claim, unless the task runs outside the executor
	// runner and ctx are for the worker.
	runner *Runner
	ctx    context.Context

	evaluated chan struct{} // takes one signal from the worker
	bytes     int64         // of input
	cost      int64         // the share of the queue's bytes that it holds
	waiting   int           // sinks yet to confirm; the acknowledger's
	dropped   bool          // some sink does not have it; the acknowledger's
}

// claimWorker makes the task's time count against an executor.
func (t *task) claimWorker(ctx context.Context, e *Executor, queue *runnerQueue) {
	t.claim = workerClaim{task: t, executor: e, account: &e.account, queue: queue, cancelled: ctx.Done(), granted: t.claim.granted}
	t.pacer = &t.claim
	for i := range t.turns {
		t.turns[i].pacer = t.pacer
	}
}

// endOwnClaim ends the claim of a task that runs on its caller's goroutine.
func (t *task) endOwnClaim() {
	if t.pacer != nil && t.claim.queue == nil {
		t.pacer = nil
		t.claim.leave()
	}
}

// scratch is what one batch at a time uses of a rules version. It is made on first use.
type scratch struct {
	envelope envelope
	nested   nestedRows
	passedOn []int
	shards   [roles]*host.Shard // parallel to the rules version's sets
	decoders map[codecs.Format]codecs.Decoder
	encoders []Encoder
	batch    Batch
	timing   *timerScratch // nil unless the deciding rules have timers
}

func (s *scratch) reset() (err error) {
	for _, shard := range s.shards {
		if shard != nil {
			err = errors.Join(err, shard.Close())
		}
	}
	*s = scratch{}
	return err
}

func (s *scratch) prepare(v *rulesVersion, keep []string) {
	keep, s.passedOn = keepPassedOn(keep, v.sets[deciding])
	s.nested = newNestedRows(keep, v.sets[deciding])
	s.decoders, s.envelope = map[codecs.Format]codecs.Decoder{}, newEnvelope(v.views, s.nested.keep)
	for i, rules := range v.sets {
		if rules != nil {
			s.shards[i] = rules.NewShard()
		}
	}
	if v.names[deciding].hasTimers {
		s.timing = new(timerScratch)
	}
}

// process takes a task from bytes to a batch, and gives that to use, or without
// one to the sinks' encoders.
func (r *Runner) process(ctx context.Context, t *task, use func(*Batch) error) {
	s := t.version.takeScratch()
	defer func() {
		t.endOwnClaim()
		if p := recover(); p != nil {
			// The scratch may be half updated, so none of it is used again.
			t.err = errors.Join(fmt.Errorf("%s: internal error: %v", t.work.Origin, p), s.reset())
		}
		if t.work.Whole != nil && t.decodedBytes > leastAllowance {
			// The scratch has grown to fit a rare message.
			t.err = errors.Join(t.err, s.reset())
		}
		if t.work.Whole == nil && !t.tooLarge() {
			t.work.Domain.finish(&t.turns)
		}
		if t.err == nil {
			r.charge(t, t.heldBytes())
		}
		s.batch = Batch{Spans: s.batch.Spans[:0], Faults: s.batch.Faults[:0]}
		if s.timing != nil {
			s.timing.timers, s.timing.opener.bad = Batch{Spans: s.timing.timers.Spans[:0]}, nil
		}
		t.version.putScratch(s)
	}()
	t.err = r.evaluate(ctx, t, s)
	t.silent = t.work.Replay || s.batch.Work != nil && s.batch.hasNothingToWrite()
	if t.err == nil && !t.silent {
		start := time.Now()
		if use == nil {
			t.err = r.encode(&s.batch, t, s)
		} else {
			t.endOwnClaim() // use may block
			t.err = use(&s.batch)
		}
		t.counts[deciding].Encode = time.Since(start)
	}
}

func (r *Runner) evaluate(ctx context.Context, t *task, s *scratch) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if t.work.Domain.Revoked() {
		return errRevoked
	}
	if err := r.awaitOthers(ctx, t); err != nil {
		return err
	}
	if s.decoders == nil {
		s.prepare(t.version, r.keep)
	}
	start := time.Now()
	decoded, err := r.decode(ctx, t, s)
	if err != nil {
		return fmt.Errorf("%s: %w", t.work.Origin, err)
	}
	t.counts[deciding].Decode = time.Since(start)

	b := &s.batch
	b.passedOn = s.passedOn
	b.Rules, b.Candidate = t.version.sets[deciding], t.version.sets[candidate]
	b.Work, b.Rows = t.work, s.nested.over(s.envelope.rows(decoded.Rows, t.work.Chunk.Metadata))
	if err := t.work.Domain.number(&t.turns[numbering], b, int64(decoded.Records())); err != nil {
		return err
	}

	start = time.Now()
	if err := r.decide(ctx, t, s, decoded); err != nil || t.work.Replay {
		return err
	}
	var rows int
	rows, t.stop = b.arrange(decoded, r.config.StopAtFault)
	t.counts[deciding].count(b, decoded, rows, t.stop, &r.config)
	if t.version.names[deciding].suppresses {
		t.counts[deciding].countSuppressed(b.Result, rows)
	}
	t.gatherTimers(s, rows, r.config.CountMatches)
	if b.Candidate != nil && r.config.CandidateLedger != nil {
		t.counts[candidate].countCandidate(b, rows)
	}
	t.counts[deciding].Evaluate = time.Since(start)
	return nil
}

func (r *Runner) decode(ctx context.Context, t *task, s *scratch) (*codecs.Batch, error) {
	work := t.work
	if t.oversized {
		return r.oversizedBatch(work.Chunk.Messages[0]), nil
	}
	if work.Passage != nil {
		if work.Whole == nil && work.mayFireMany() {
			return nil, codecs.ErrTooLarge
		}
		return noRecords(), nil
	}
	decoder := s.decoders[work.Format]
	if decoder == nil {
		var err error
		decoder, err = work.Format.NewDecoder(codecs.Request{Views: t.version.views, Keep: s.nested.keep, KeepAll: r.keepAll, Deciding: t.version.decidingViews})
		if err != nil {
			return nil, err
		}
		if len(s.decoders) == maxDecoders {
			clear(s.decoders)
		}
		s.decoders[work.Format] = decoder
	}
	decoded, err := r.decodeWithin(ctx, t, decoder)
	if err != nil {
		delete(s.decoders, work.Format)
		return nil, err
	}
	return withFields(decoded, work.Fields, s.nested.keep)
}

// decide runs the rules, and then the candidate. A stage that needs no state is
// passed first, so that it holds up no later batch.
func (r *Runner) decide(ctx context.Context, t *task, s *scratch, decoded *codecs.Batch) error {
	work, b := t.work, &s.batch
	var steps [roles]host.Step
	for i, rules := range t.version.sets {
		turn := &t.turns[counting+i]
		if rules != nil && len(rules.Windows()) > 0 {
			steps[i] = host.Step{
				State: work.Domain.state(i, r.config.Budget), Times: s.envelope.times(decoded, work.Chunk.Metadata), Turn: turn,
				DryRun: work.DryRun, Replay: work.Replay, Journal: r.config.Journal && i == deciding,
			}
			if i == deciding && rules.HasTimers() && !work.NoTimers {
				r.keepOpeners(&steps[i], s, decoded)
			}
			continue
		}
		if err := turn.Enter(); err != nil {
			return err
		}
		// Windows that come back in a later rule set must not have a gap in them.
		if !work.DryRun {
			held, waits := work.Domain.clearState(i)
			if held && i == deciding {
				work.Effect.Whole = r.config.Journal
			}
			if i == deciding && !work.NoTimers {
				t.counts[deciding].DroppedWaits = waits
			}
		}
		turn.Leave()
	}
	if s.shards[deciding] == nil {
		return nil
	}
	columns := s.envelope.columns(decoded, work.Chunk.Metadata)
	defer columns.Release()
	for i, result := range [...]**host.Result{&b.Result, &b.CandidateResult} {
		if s.shards[i] == nil {
			continue
		}
		var err error
		steps[i].Pacer = t.pacer
		if b.passes && t.version.sets[i].HasTimers() {
			*result, err = s.shards[i].Advance(steps[i], *work.Passage)
		} else {
			*result, err = s.shards[i].EvaluateStep(ctx, columns, steps[i])
		}
		if err == nil && b.passes {
			timers := (*result).Timers()
			t.moreTimers = t.moreTimers || timers != nil && timers.Len() >= timersInPiece && work.Whole != nil
		}
		if s.timing != nil {
			err = cmp.Or(err, s.timing.opener.err)
		}
		if err == nil {
			err = t.turns[counting+i].pass()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", work.Origin, err)
		}
	}
	if steps[deciding].State != nil {
		journal, whole := b.Result.Journal()
		work.Effect.Latest, work.Effect.Horizon = b.Result.Span()
		work.Effect.Journal, work.Effect.Whole = bytes.Clone(journal), whole
		work.Effect.Fired = string(b.Result.Fired())
	}
	return nil
}

// encode renders the batch for every sink.
func (r *Runner) encode(b *Batch, t *task, s *scratch) error {
	room := max(t.allowance, r.largestAllowance()/2) + b.timerRoom(len(r.config.Sinks))
	for i, sink := range r.config.Sinks {
		if i == len(s.encoders) {
			encoder, err := sink.NewEncoder(b.Rules, r.keep)
			if err != nil {
				return err
			}
			s.encoders = append(s.encoders, encoder)
		}
		t.outputs[i].Work, t.outputs[i].Offsets, t.outputs[i].Limit = t.work, b.Offsets, room
		if err := s.encoders[i].Encode(b, &t.outputs[i]); err != nil {
			return err
		}
		room = max(room-len(t.outputs[i].Data), 1)
	}
	return nil
}
