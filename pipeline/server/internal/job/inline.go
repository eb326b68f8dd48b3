package job

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// inline is what a job keeps for Evaluate. Each call is a domain of its own, so
// one that fails or is cancelled spends nothing that another needs.
type inline struct {
	// decider is made on first use, for the revision in force. The job's mu guards it.
	decider *decider

	// turn is held by the call that uses the windows, and guards them.
	turn    chan struct{}
	state   *host.State
	journal int64
	// unsaved says that a save has failed, so the windows are ahead of the checkpoint.
	unsaved atomic.Bool
}

// decider is the runner of one revision's inline calls.
type decider struct {
	*pipeline.Runner
	revision *Revision
	users    atomic.Int32
}

// Evaluate decides JSON records on the calling goroutine, if the job is expected to
// run. Its windows are the job's inline ones, which are apart from its streams' and
// are saved too. Its decisions go to no sink, and so its waits end without a timer.
//
// It does not wait for the disk, so a crash can take the last fraction of a second
// out of those windows. Calls take turns only if the rules have windows.
func (j *Job) Evaluate(ctx context.Context, format json.Format, body []byte, dryRun bool) (*spec.Evaluation, error) {
	work := &pipeline.Work{
		Chunk: &codecs.Chunk{Messages: [][]byte{body}, Bytes: len(body)}, Format: format,
		Origin: "evaluate", Domain: new(pipeline.Domain), DryRun: dryRun, NoTimers: true,
	}
	evaluation := new(spec.Evaluation)
	if err := guard.Call(func() error { return j.decide(ctx, work, evaluation) }); err != nil {
		return nil, j.wordInline(ctx, err)
	}
	return evaluation, nil
}

func (j *Job) decide(ctx context.Context, work *pipeline.Work, evaluation *spec.Evaluation) error {
	d, err := j.holdDecider(ctx)
	defer func() { j.releaseDecider(d) }()
	if err != nil {
		return err
	}
	use := func(b *pipeline.Batch) (err error) {
		if _, most := j.flow.batches.Bytes(); replyBytes(b) > most/4 {
			return apierror.Errorf(apierror.TooLarge, "the reply would need more than %d MiB of memory; send fewer events at a time", most/4>>20)
		}
		evaluation.Revision = d.revision.Number
		evaluation.Decisions, err = j.watcher.Inline(d.revision.Number, b)
		return err
	}
	evaluation.Revision = d.revision.Number
	if !d.revision.hasWindows() {
		return d.Decide(ctx, work, use)
	}
	if err := j.flow.options.Room(); err != nil && !work.DryRun {
		return err
	}
	in := &j.inline
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// The job may have been updated or stopped while the call waited.
	j.releaseDecider(d)
	if d, err = j.holdDecider(ctx); err != nil {
		return err
	}
	if in.unsaved.Swap(false) {
		in.drop()
	}
	if in.state == nil {
		if in.state, in.journal, err = j.restore(inlineKey(j.name)); err != nil {
			return err
		}
	}
	// A caller who hangs up now would leave the windows half changed, so it is not heard.
	work.Domain.State = in.state
	err = d.Decide(j.flow.ctx, work, use)
	switch {
	case work.DryRun:
	case err != nil:
		in.drop()
	default:
		j.saveInline(work.Effect)
	}
	return err
}

// replyBytes is about what the labels, matched rules and outputs of a batch take, as values and as JSON.
func replyBytes(b *pipeline.Batch) (bytes int64) {
	if b.Records <= 1 {
		return 0
	}
	rules, labels := b.Rules.Rules(), b.Rules.Labels()
	for i, matches := range b.Result.AppendMatchCounts(nil, b.Result.Len()) {
		bytes += matches * int64(40+4*len(rules[i].ID))
	}
	for i, decisions := range b.Result.AppendLabelCounts(nil, b.Result.Len()) {
		bytes += decisions * int64(2*len(labels[i]))
	}
	if len(b.Rules.Outputs()) > 0 {
		var values []byte
		for index := range b.Decided {
			values, _ = b.AppendValues(values[:0], index) // The reply meets the same error.
			bytes += 4 * int64(len(values))
		}
	}
	return bytes
}

// wordInline tells the caller of a record that the rules stop at. Any other cause goes
// to the job's log, as it would from a stream, since the caller may not be allowed to read that.
func (j *Job) wordInline(ctx context.Context, err error) error {
	if _, worded := errors.AsType[*apierror.Error](err); worded || ctx.Err() != nil {
		return err
	}
	if _, ok := errors.AsType[*pipeline.Fault](err); ok {
		return apierror.Errorf(apierror.Invalid, "%v", err)
	}
	j.log.Error("cannot decide inline", "error", err)
	return apierror.Errorf(apierror.Internal, "job %s cannot decide; its log has the cause", j.name)
}

// drop leaves the windows to be read back from the checkpoint.
func (in *inline) drop() {
	if in.state != nil {
		in.state.Clear()
		in.state = nil
	}
}

func (j *Job) saveInline(effect pipeline.Effect) {
	if len(effect.Journal) == 0 && !effect.Whole {
		return
	}
	j.flow.write(inlineKey(j.name), mark{}, &j.inline.journal, effect, false, func(err error) {
		if err != nil && !j.inline.unsaved.Swap(true) {
			j.log.Error("cannot save the inline windows", "error", err)
		}
	})
}

// holdDecider returns the decider of the revision in force, which the caller releases.
func (j *Job) holdDecider(ctx context.Context) (*decider, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := cmp.Or(ctx.Err(), j.unusable(j.name)); err != nil {
		return nil, err
	}
	if !j.Run {
		return nil, apierror.Errorf(apierror.Conflict, "job %s is stopped", j.name)
	}
	if j.inline.decider == nil {
		d := &decider{revision: j.Active}
		d.revision.Rules.Retain()
		d.Runner = pipeline.NewRunner(pipeline.Config{
			Rules: func() *host.Ruleset { return d.revision.Rules }, Memory: j.flow.batches, Journal: true, Executor: j.flow.options.Executor,
			Ledger: j.watcher.Ledger(), CountMatches: true,
		})
		d.users.Store(1)
		j.inline.decider = d
	}
	j.inline.decider.users.Add(1)
	return j.inline.decider, nil
}

// releaseDecider takes nil too.
func (j *Job) releaseDecider(d *decider) {
	if d != nil && d.users.Add(-1) == 0 {
		if err := errors.Join(guard.Call(d.Close), d.revision.Rules.Close()); err != nil {
			j.log.Warn("cannot close", "error", err)
		}
	}
}

// dropInline takes the inline windows out of memory, and with forget out of the checkpoint too.
func (j *Job) dropInline(forget bool) {
	j.inline.turn <- struct{}{}
	defer func() { <-j.inline.turn }()
	j.inline.drop()
	if forget {
		j.saveInline(pipeline.Effect{Whole: true})
	}
}
