package mqtt

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// Input is an MQTT stream. A shared one has one subscriber, named "", and any other has one
// for each job. A subscriber lasts from its first reader until no job needs it, whether or not any runs.
//
// Only one Input may be open on a folder, so it outlives changes of its source.
type Input struct {
	env    connect.Env
	shared bool

	// ctx ends the goroutine that maintains the subscribers. due wakes it.
	ctx    context.Context
	cancel context.CancelFunc
	due    sleep.Signal
	exited sync.WaitGroup

	// changing is held, before mu, while a subscriber is added, started, stopped or removed, and while a session is ended.
	changing sync.Mutex

	// mu guards the rest. The source changes under it, and can be read without.
	mu          sync.Mutex
	source      atomic.Pointer[Source]
	maxBytes    int64
	subscribers map[string]*subscriber
	// needed has the names of the subscribers that jobs need. It is nil until the first demand.
	needed map[string]connect.Position
}

// OpenInput opens the logs in env.Dir. It reaches no broker until it has a source, and a reader or a demand.
func OpenInput(env connect.Env, shared bool) *Input {
	env.Logger = cmp.Or(env.Logger, slog.New(slog.DiscardHandler))
	env.Memory = cmp.Or(env.Memory, host.NewBudget(math.MaxInt64))
	in := &Input{env: env, shared: shared, due: sleep.NewSignal(), subscribers: map[string]*subscriber{}}
	entries, _ := os.ReadDir(env.Dir) // It may not exist, and a log that is needed reports any other fault.
	for _, entry := range entries {
		if name, isLog := strings.CutPrefix(entry.Name(), logPrefix); isLog {
			in.subscriber(name)
		}
	}
	in.ctx, in.cancel = context.WithCancel(context.Background())
	in.exited.Go(in.maintain)
	return in
}

// Prepare implements [connect.LoggedInput].
func (in *Input) Prepare(env connect.Env, definition connect.SourceDefinition) (apply func(), _ error) {
	source, err := NewSource(env, definition)
	return func() { in.SetSource(source, definition.MaxBytes) }, err
}

// Suspend implements [connect.LoggedInput].
func (in *Input) Suspend() { in.SetSource(nil, 0) }

// SetSource has the subscribers connect again if the source is another, or disconnect if it is nil.
// maxBytes is that of each log.
func (in *Input) SetSource(source *Source, maxBytes int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if old := in.source.Load(); source == nil || old == nil || source.madeFrom != old.madeFrom {
		in.source.Store(source)
	}
	in.maxBytes = maxBytes
	for _, s := range in.subscribers {
		s.log.SetMaxBytes(maxBytes)
	}
	in.due.Send()
}

func (in *Input) subscriberOf(job string) string {
	if in.shared {
		return ""
	}
	return job
}

// subscriber finds or adds one. The caller holds changing, unless nothing else has the input yet.
func (in *Input) subscriber(name string) *subscriber {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.subscribers[name] == nil {
		in.subscribers[name] = openSubscriber(in.env, name)
		in.subscribers[name].log.SetMaxBytes(in.maxBytes)
	}
	return in.subscribers[name]
}

func (in *Input) all() (subscribers []*subscriber) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(in.subscribers)) {
		subscribers = append(subscribers, in.subscribers[name])
	}
	return subscribers
}

// Logs returns the log of each subscriber.
func (in *Input) Logs() (logs []connect.Log) {
	for _, s := range in.all() {
		logs = append(logs, s.log)
	}
	return logs
}

// Fault implements [connect.LoggedInput].
func (in *Input) Fault(job string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	names := []string{in.subscriberOf(job)}
	if job == "" {
		names = slices.Sorted(maps.Keys(in.subscribers))
	}
	for _, name := range names {
		if s := in.subscribers[name]; s != nil && s.fault() != nil {
			return s.fault()
		}
	}
	return nil
}

// Ends implements [connect.Measured].
func (in *Input) Ends(job string) connect.Position {
	in.mu.Lock()
	defer in.mu.Unlock()
	if s := in.subscribers[in.subscriberOf(job)]; s != nil {
		return connect.Position{partition: s.log.End()}
	}
	return nil
}

// Expect implements [connect.Verifier].
func (in *Input) Expect(jobs map[string]connect.Saved) {
	in.changing.Lock()
	defer in.changing.Unlock()
	places := map[string]map[string]connect.Saved{}
	for job, saved := range jobs {
		name := in.subscriberOf(job)
		if places[name] == nil {
			places[name] = map[string]connect.Saved{}
		}
		places[name][job] = saved
	}
	logged := map[string]bool{}
	notes, _ := loadSessions(in.env.Dir) // A subscriber reports a note that it cannot read.
	for _, note := range notes {
		logged[note.Log] = true
	}
	for name, saved := range places {
		s := in.subscriber(name)
		if !logged[logPrefix+name] && s.log.End() == 0 && s.log.Damage() == nil && connect.Furthest(saved) > 0 {
			s.startLog(saved)
		}
		s.log.Expect(saved)
	}
}

// Open waits for the subscription, unless the log has messages for the reader already.
func (in *Input) Open(ctx context.Context, job string, from connect.Position) (connect.Reader, error) {
	in.changing.Lock()
	s := in.subscriber(in.subscriberOf(job))
	s.readers.Add(1)
	source := in.source.Load()
	s.receiveFrom(source)
	in.changing.Unlock()

	leave := sync.OnceFunc(func() {
		s.readers.Add(-1)
		in.mu.Lock()
		defer in.mu.Unlock()
		if _, wanted := in.needed[s.name]; !wanted {
			in.due.Send()
		}
	})
	if source == nil {
		leave()
		return nil, errors.New("the stream's connection cannot be used")
	}
	inner, err := s.log.Open(ctx, job, from)
	if err != nil {
		leave()
		return nil, err
	}
	r := &reader{Reader: inner, subscriber: s, origin: source.topic, leave: leave}
	if inner.Start()[partition] < s.log.End() {
		return r, nil
	}
	if err := s.awaitSubscription(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Demand lets the logs delete what is finished, and has the subscribers follow the jobs.
func (in *Input) Demand(d connect.Demand) {
	for _, s := range in.all() {
		if in.shared {
			s.log.Demand(d)
		} else {
			s.log.Demand(connect.Demand{Floor: d.Readers[s.name], Slowest: s.name})
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	sameNames := maps.EqualFunc(d.Readers, in.needed, func(_, _ connect.Position) bool { return true })
	if d.Readers != nil && (in.needed == nil || !sameNames) {
		in.needed = d.Readers
		in.due.Send()
	}
}

// Close deletes the logs and ends every session that the stream ever had, if forget is set. A broker
// that cannot be reached keeps them until they expire, which is no reason to keep the stream.
func (in *Input) Close(forget bool) error {
	in.cancel()
	in.exited.Wait()
	in.changing.Lock()
	defer in.changing.Unlock()
	subscribers := in.all()
	failures := make([]error, len(subscribers))
	var closing sync.WaitGroup
	for i, s := range subscribers {
		closing.Go(func() { failures[i] = s.close(forget) })
	}
	closing.Wait()
	if forget {
		failures = append(failures, in.forgetSessions())
	}
	return errors.Join(failures...)
}

// reader reads a subscriber's log. At its end, it fails while the broker refuses the subscriber.
type reader struct {
	connect.Reader
	subscriber *subscriber
	origin     string
	leave      func()
}

func (r *reader) Next(ctx context.Context) (*pipeline.Work, error) {
	either, cancel := context.WithCancel(ctx)
	defer cancel()
	accepted := r.subscriber.untilRefused()
	stop := context.AfterFunc(accepted, cancel)
	defer stop()
	d, err := r.Reader.Next(either)
	switch {
	case err == nil:
		d.Origin = r.origin
	case ctx.Err() == nil && errors.Is(err, context.Canceled):
		err = context.Cause(accepted)
	}
	return d, err
}

func (r *reader) Close() error {
	defer r.leave()
	return r.Reader.Close()
}
