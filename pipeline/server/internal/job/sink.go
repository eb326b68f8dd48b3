package job

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// Sink is one of a revision's sinks.
type Sink struct {
	// Name stands for the sink in errors.
	Name        string
	Output      connect.Output
	Options     output.Options
	DeadLetters bool
}

// encoding is the half of a [pipeline.Sink] that runs on the workers.
type encoding interface {
	Keep() []string
	NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error)
}

// openSink is a sink with its writer. It is a [pipeline.Sink].
type openSink struct {
	encoding
	Sink
	writer connect.Writer
	// waitsKeep are the fields that the sink needs only for timers.
	waitsKeep []string
	// writing keeps the calls of Write apart, since the other sinks write their dead letters too.
	writing sync.Mutex
	// unconfirmed counts the writes under way. heard is when the last was confirmed, or the first began, in time since opened.
	unconfirmed, heard atomic.Int64
	opened             time.Time
	// stallLogged is the job's goroutine's.
	stallLogged time.Time

	deadLetterSinks []*openSink
	noteRefusals    func(*pipeline.Output)
}

// openSinks opens all of a revision's sinks, or none.
func (j *Job) openSinks(ctx context.Context, r *Revision) (sinks []*openSink, err error) {
	for _, sink := range r.Sinks {
		o := &openSink{Sink: sink, opened: time.Now(), noteRefusals: func(out *pipeline.Output) { j.watcher.Refused(r.Number, out) }}
		if err := guard.Call(func() error { return o.open(ctx, r.Rules) }); err != nil {
			return nil, errors.Join(o.nameIn(err), closeSinks(sinks))
		}
		sinks = append(sinks, o)
	}
	deadLetterSinks := slices.DeleteFunc(slices.Clone(sinks), func(o *openSink) bool { return !o.DeadLetters })
	for _, o := range sinks {
		o.deadLetterSinks = deadLetterSinks
	}
	return sinks, nil
}

func closeSinks(sinks []*openSink) (err error) {
	for _, o := range sinks {
		err = errors.Join(err, o.nameIn(guard.Call(o.writer.Close)))
	}
	return err
}

func (o *openSink) open(ctx context.Context, rules *host.Ruleset) (err error) {
	switch own, encodes := o.Output.(encoding); {
	case encodes:
		o.encoding = own
		if rules.HasTimers() {
			o.waitsKeep = fanout.KeptByWaits(o.Output)
		}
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
	if own, encodes := o.writer.(encoding); encodes {
		o.encoding = own
	}
	return err
}

func (o *openSink) nameIn(err error) error { return nameIn("sink", o.Name, err) }

func (o *openSink) obstacle() error {
	if waiter, ok := o.writer.(connect.Waiter); ok {
		return waiter.Obstacle()
	}
	return nil
}

func (o *openSink) hear() { o.heard.Store(int64(time.Since(o.opened))) }

// waited returns for how long the sink has had writes and confirmed none.
func (o *openSink) waited() time.Duration {
	if o.unconfirmed.Load() == 0 {
		return 0
	}
	return time.Since(o.opened) - time.Duration(o.heard.Load())
}

func (o *openSink) Keep() []string { return slices.Concat(o.encoding.Keep(), o.waitsKeep) }

func (o *openSink) NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	encoder, err := o.encoding.NewEncoder(rules, kept)
	return sinkEncoder{o, encoder}, o.nameIn(err)
}

func (o *openSink) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	if out.Deliver == nil && len(out.Parts) == 0 {
		confirm(nil)
		return
	}
	o.send(ctx, out, func(err error) {
		if err != nil || len(out.Refused) == 0 {
			confirm(o.nameIn(err))
			return
		}
		// A writer's own goroutine must not wait for a write.
		go func() { confirm(o.nameIn(guard.Call(func() error { return o.handleRefusals(ctx, out) }))) }()
	})
}

// send hands an output to the sink. done is called once.
func (o *openSink) send(ctx context.Context, out *pipeline.Output, done func(error)) {
	o.writing.Lock()
	defer o.writing.Unlock()
	if o.unconfirmed.Load() == 0 {
		o.hear()
	}
	o.unconfirmed.Add(1)
	var once sync.Once
	confirm := func(err error) {
		once.Do(func() {
			o.hear()
			o.unconfirmed.Add(-1)
			done(err)
		})
	}
	err := guard.Call(func() error {
		o.writer.Write(ctx, out, confirm)
		return nil
	})
	if err != nil {
		confirm(err)
	}
}

type sinkEncoder struct {
	sink  *openSink
	inner pipeline.Encoder
}

func (e sinkEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	return e.sink.nameIn(e.inner.Encode(b, out))
}
