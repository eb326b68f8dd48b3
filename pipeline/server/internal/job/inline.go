package job

import (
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
	// decider is made on first use, and used says that there is something to reset. Both are guarded by f.mu.
	decider *decider
	used    bool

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
// are saved too. Its decisions go to no sink.
//
// It does not wait for the disk, so a crash can take the last fraction of a second
// out of those windows. Calls take turns only if the rules have windows.
func (j *Job) Evaluate(ctx context.Context, format json.Format, body []byte, dryRun bool) (evaluation *spec.Evaluation, err error) {
	for again := true; again; {
		err = guard.Call(func() error {
			again = false
			d, err := j.enter(ctx)
			if err != nil {
				return err
			}
			defer j.exit(d)
			work := &pipeline.Work{
				Chunk: &codecs.Chunk{Messages: [][]byte{body}, Bytes: len(body)}, Format: format,
				Origin: "evaluate", Domain: new(pipeline.Domain), DryRun: dryRun,
			}
			evaluation = &spec.Evaluation{Revision: d.revision.Number}
			use := func(b *pipeline.Batch) error {
				if _, most := j.flow.batches.Bytes(); replyBytes(b) > most/4 {
					return apierror.Errorf(apierror.TooLarge, "the reply would need more than %d MiB of memory; send fewer events at a time", most/4>>20)
				}
				evaluation.Decisions = j.watcher.Inline(d.revision.Number, b)
				return nil
			}
			if !d.revision.hasWindows() {
				return d.Decide(ctx, work, use)
			}
			if err := j.flow.options.Room(); err != nil && !dryRun {
				return err
			}
			again, err = j.decideInTurn(ctx, d, work, use)
			return err
		})
	}
	if err != nil {
		return nil, j.wordInline(ctx, err)
	}
	return evaluation, nil
}

// replyBytes is about what the labels and matched rules of a batch take, as values and as JSON.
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
	j.watcher.Logger().Error("cannot decide inline", "error", err)
	return apierror.Errorf(apierror.Internal, "job %s cannot decide; its log has the cause", j.name)
}

// decideInTurn decides with the windows, or asks to be called again if the decider has been replaced.
func (j *Job) decideInTurn(ctx context.Context, d *decider, work *pipeline.Work, use func(*pipeline.Batch) error) (again bool, err error) {
	f, in := j.flow, &j.inline
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	f.mu.Lock()
	again = in.decider != d
	f.mu.Unlock()
	if again || ctx.Err() != nil {
		return again, ctx.Err()
	}
	if in.unsaved.Swap(false) {
		in.drop()
	}
	if in.state == nil {
		if in.state, in.journal, err = f.restore(inlineKey(j.name), j.watcher.Logger()); err != nil {
			return false, err
		}
	}
	// A caller who hangs up now would leave the windows half changed, so it is not heard.
	work.Domain.State = in.state
	err = d.Decide(f.ctx, work, use)
	switch {
	case work.DryRun:
	case err != nil:
		in.drop()
	default:
		j.saveInline(work.Effect)
	}
	return false, err
}

// drop leaves the windows to be read back from the checkpoint.
func (in *inline) drop() {
	if in.state != nil {
		in.state.Clear()
		in.state = nil
	}
}

func (j *Job) saveInline(effect pipeline.Effect) {
	journal := extend(&j.inline.journal, effect)
	if journal == nil && !effect.Whole {
		return
	}
	j.flow.options.Checkpoints.Save(inlineKey(j.name), checkpoint{Journal: j.inline.journal}.encode(), journal, effect.Whole, false, func(err error) {
		if err != nil && !j.inline.unsaved.Swap(true) {
			j.watcher.Logger().Error("cannot save the inline windows", "error", err)
		}
	})
}

func (j *Job) enter(ctx context.Context) (*decider, error) {
	f := j.flow
	f.mu.Lock()
	defer f.mu.Unlock()
	for j.announcing != nil && ctx.Err() == nil {
		f.await(ctx, j.announcing)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case j.ending() != nil:
		return nil, j.ending()
	case !j.expected:
		return nil, apierror.Errorf(apierror.Conflict, "job %s is stopped", j.name)
	}
	if j.inline.decider == nil {
		d := &decider{revision: j.hold(j.revision)}
		d.Runner = pipeline.NewRunner(pipeline.Config{
			Rules: func() *host.Ruleset { return d.revision.Rules }, Memory: f.batches, Journal: true, Executor: f.options.Executor,
			Ledger: j.watcher.Ledger(), CountMatches: true,
		})
		d.users.Store(1)
		j.inline.decider, j.inline.used = d, true
	}
	j.inline.decider.users.Add(1)
	return j.inline.decider, nil
}

func (j *Job) exit(d *decider) {
	if d.users.Add(-1) == 0 {
		if err := guard.Call(d.Close); err != nil {
			j.watcher.Logger().Warn("cannot close", "error", err)
		}
		j.release(d.revision)
	}
}

// resetInline ends the calls' use of a revision. The windows leave memory if the
// job is not to run, and with forget they leave the checkpoint too.
func (j *Job) resetInline(forget bool) {
	in := &j.inline
	j.flow.mu.Lock()
	d, wanted := in.decider, j.wanted()
	in.decider, in.used = nil, in.used && wanted
	j.flow.mu.Unlock()
	if d != nil {
		j.exit(d)
	}
	if wanted && !forget {
		return
	}
	in.turn <- struct{}{}
	defer func() { <-in.turn }()
	in.drop()
	if forget {
		j.flow.shield("save the inline windows", func() { j.saveInline(pipeline.Effect{Whole: true}) })
	}
}
