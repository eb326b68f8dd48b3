package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host/internal/plan"
)

// Shard evaluates a [Ruleset] on one goroutine at a time, with its own result and
// plugin instances. Its scratch memory is borrowed for each batch.
type Shard struct {
	machine *plan.Machine
	result  Result
	state   *State // of Evaluate
}

// NewShard returns a shard. It is cheap: memory and plugin instances come with first use.
func (r *Ruleset) NewShard() *Shard {
	return &Shard{machine: r.plan.NewMachine(), result: Result{rules: r}}
}

// Evaluate decides on every row of batch. It neither retains nor changes the
// batch. The result belongs to the shard, and is valid until its next Evaluate.
//
// A row that cannot be decided is listed in [Result.Rejected]. An error means
// that ctx is done or that the batch is not valid Arrow data.
//
// To windows, the batches of one shard are one stream. Shards that share a stream
// use [Shard.EvaluateStep].
func (s *Shard) Evaluate(ctx context.Context, batch arrow.RecordBatch) (*Result, error) {
	if s.state == nil && len(s.result.rules.windows) > 0 {
		s.state = NewState(nil)
	}
	return s.EvaluateStep(ctx, batch, Step{State: s.state})
}

// EvaluateStep is [Shard.Evaluate] for the next batch of a stream.
func (s *Shard) EvaluateStep(ctx context.Context, batch arrow.RecordBatch, step Step) (result *Result, err error) {
	inner := plan.Step{
		Times: step.Times, Records: step.Records, Payload: step.Payload,
		Turn: step.Turn, DryRun: step.DryRun, Replay: step.Replay, Journal: step.Journal, Pacer: step.Pacer,
	}
	switch {
	case len(s.result.rules.windows) == 0:
	case step.State == nil || step.Times != nil && int64(len(step.Times)) != batch.NumRows():
		return nil, errors.New("rules with windows need a step with a State, and with no Times or one for each row")
	case step.Records != nil && int64(len(step.Records)) != batch.NumRows():
		return nil, errors.New("a step needs no Records, or one for each row")
	default:
		inner.Store = step.State.store
	}
	defer func() {
		if fault := recover(); fault != nil {
			result, err = nil, cmp.Or(plan.Interruption(fault), fmt.Errorf("cannot evaluate the batch, whose Arrow buffers may be corrupt: %v", fault))
		}
	}()
	defer runtime.KeepAlive(batch)
	if err := s.machine.Run(ctx, batch, s.result.rules.opts.Now().UnixMilli(), inner, &s.result.outcome); err != nil {
		return nil, err
	}
	s.result.refresh()
	return &s.result, nil
}

// Close ends the shard's plugin instances.
func (s *Shard) Close() error { return s.machine.Close() }
