package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/output"
)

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

// Sink is one of a revision's sinks.
type Sink struct {
	// Name stands for the sink in errors.
	Name        string
	Output      connect.Output
	Options     output.Options
	DeadLetters bool
}

func (r *Revision) hasWindows() bool { return len(r.Rules.Windows()) > 0 }

// hold keeps a revision from being released. The caller holds f.mu.
func (j *Job) hold(r *Revision) *Revision {
	if r != nil {
		j.holds[r]++
	}
	return r
}

// release undoes hold. The caller does not hold f.mu.
func (j *Job) release(revisions ...*Revision) {
	for _, r := range revisions {
		if r == nil {
			continue
		}
		j.flow.mu.Lock()
		j.holds[r]--
		last := j.holds[r] == 0
		if last {
			delete(j.holds, r)
		}
		j.flow.mu.Unlock()
		if last && r.Release != nil {
			j.flow.shield("release a revision", r.Release)
		}
	}
}

// encoding is the half of a [pipeline.Sink] that runs on the workers.
type encoding interface {
	Keep() []string
	NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error)
}

// outlet is an open sink. It is a [pipeline.Sink].
type outlet struct {
	encoding
	Sink
	writer connect.Writer
	stall  *stall
	// writing keeps the calls of Write apart, since the other sinks write their dead letters too.
	writing sync.Mutex

	deadLetterSinks []*outlet
	noteRefusals    func(*pipeline.Output)
}

// openSinks opens all of a revision's sinks, or none.
func openSinks(ctx context.Context, r *Revision) (outlets []*outlet, err error) {
	for _, sink := range r.Sinks {
		o := &outlet{Sink: sink}
		if err := guard.Call(func() error { return o.open(ctx, r.Rules) }); err != nil {
			return nil, errors.Join(o.blame(err), closeSinks(outlets))
		}
		outlets = append(outlets, o)
	}
	deadLetterSinks := slices.DeleteFunc(slices.Clone(outlets), func(o *outlet) bool { return !o.DeadLetters })
	for _, o := range outlets {
		o.deadLetterSinks = deadLetterSinks
	}
	return outlets, nil
}

func closeSinks(outlets []*outlet) (err error) {
	for _, o := range outlets {
		if o.writer != nil {
			err = errors.Join(err, o.blame(guard.Call(o.writer.Close)))
		}
	}
	return err
}

func (o *outlet) open(ctx context.Context, rules *host.Ruleset) (err error) {
	switch own, encodes := o.Output.(encoding); {
	case encodes:
		o.encoding = own
	case o.DeadLetters:
		o.encoding = output.DeadLetters(nil)
	default:
		o.encoding, err = output.NewMessages(o.Options, output.NoDeadParts)
		if err != nil {
			return err
		}
	}
	// A sink that cannot encode for these rules fails the start, and not the first batch.
	kept := slices.DeleteFunc(slices.Clone(o.Keep()), func(path string) bool { return path == pipeline.KeepAll })
	_, err = o.encoding.NewEncoder(rules, kept)
	if err == nil {
		o.writer, err = o.Output.Open(ctx)
	}
	return err
}

func (o *outlet) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sink %s: %w", o.Name, err)
}

func (o *outlet) obstacle() error {
	if waiter, ok := o.writer.(connect.Waiter); ok {
		return waiter.Obstacle()
	}
	return nil
}

func (o *outlet) Keep() []string { return o.encoding.Keep() }

func (o *outlet) NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	encoder, err := o.encoding.NewEncoder(rules, kept)
	return outletEncoder{o, encoder}, o.blame(err)
}

func (o *outlet) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	if out.Deliver == nil && len(out.Parts) == 0 {
		confirm(nil)
		return
	}
	o.send(ctx, out, func(err error) {
		if err != nil || len(out.Refused) == 0 {
			confirm(o.blame(err))
			return
		}
		// A writer's own goroutine must not wait for a write.
		go func() { confirm(o.blame(guard.Call(func() error { return o.handleRefusals(ctx, out) }))) }()
	})
}

// send hands an output to the sink. done is called once.
func (o *outlet) send(ctx context.Context, out *pipeline.Output, done func(error)) {
	o.writing.Lock()
	defer o.writing.Unlock()
	settle := o.stall.begin()
	var once sync.Once
	confirm := func(err error) {
		settle()
		once.Do(func() { done(err) })
	}
	err := guard.Call(func() error {
		o.writer.Write(ctx, out, confirm)
		return nil
	})
	if err != nil {
		confirm(err)
	}
}

type outletEncoder struct {
	outlet *outlet
	inner  pipeline.Encoder
}

func (e outletEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	return e.outlet.blame(e.inner.Encode(b, out))
}
