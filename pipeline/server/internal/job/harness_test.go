package job

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/server/internal/watch"
)

// counting flags an event only if its window holds each earlier event of its entity exactly once.
const (
	plain    = `{field: n, op: gte, value: 0}`
	counting = `{window: {entity_field: k, function: count, duration_seconds: 3600, op: eq_field, other_field: seen}}`
	flagged  = "FLAG"
)

// countedJSON counts its decodings.
type countedJSON struct {
	json.Format
	decodes atomic.Int64
}

func (f *countedJSON) NewDecoder(request codecs.Request) (codecs.Decoder, error) {
	decoder, err := f.Format.NewDecoder(request)
	return countedDecoder{decoder, f}, err
}

type countedDecoder struct {
	codecs.Decoder
	format *countedJSON
}

func (d countedDecoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	d.format.decodes.Add(1)
	return d.Decoder.Decode(ctx, chunk)
}

// world is a flow with all that outlives it. When the test ends, it checks that nothing has leaked.
type world struct {
	*testing.T
	*Flow
	options Options
	timing  timing
	disk    *disk
	crashed *atomic.Bool
	format  *countedJSON

	sources      []*source
	destinations []*destination
	rules        map[string]*host.Ruleset
}

func newWorld(t *testing.T) *world {
	goroutines := runtime.NumGoroutine()
	w := &world{
		T: t, format: new(countedJSON), rules: map[string]*host.Ruleset{},
		options: Options{Executor: pipeline.NewExecutor(2), Windows: host.NewBudget(1 << 30), Memory: host.NewBudget(1 << 30),
			Room: func() error { return nil }, Logger: slog.New(slog.DiscardHandler)},
		timing: timing{open: time.Minute, drain: time.Minute, stall: time.Minute, backOff: sleep.Backoff{Least: 2 * time.Millisecond, Most: 20 * time.Millisecond}},
		disk:   &disk{durable: map[string]storedCheckpoint{}, delay: 3 * time.Millisecond},
	}
	w.timing.rebuild = w.timing.backOff
	w.boot()
	t.Cleanup(func() {
		w.disk.hold(false)
		for _, d := range w.destinations {
			d.set(healthy)
		}
		w.kill()
		w.options.Executor.Close()
		w.until("the goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })
		for _, s := range w.sources {
			if s.chunks.Load() != 0 || len(s.breaches) > 0 || len(s.closes) == 0 {
				t.Errorf("source %s: %d chunks are held, closes: %v, breaches: %q", s.name, s.chunks.Load(), s.closes, s.breaches)
			}
		}
		for _, d := range w.destinations {
			equal(w, "open writers", locked(d, func() int { return d.writers }), 0)
		}
		equal(w, "window bytes", w.windowBytes(), 0)
		equal(w, "buffered bytes", w.Buffered(), 0)
		for _, rules := range w.rules {
			w.must(rules.Close())
			equal(w, "the rules have a holder left", rules.Retain(), false)
		}
	})
	return w
}

func (w *world) boot() {
	w.crashed, w.options.Checkpoints = new(atomic.Bool), w.disk
	w.Flow = New(w.options)
	w.Flow.timing = w.timing
}

// impatient shortens the drain, before any job is added.
func (w *world) impatient() {
	w.timing.drain = 50 * time.Millisecond
	w.Flow.timing = w.timing
}

func (w *world) kill() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = w.Close(ctx) // Its last saves may be refused.
}

// crash starts a new flow from what is durable now.
func (w *world) crash() {
	w.crashed.Store(true)
	old := w.disk
	w.disk = &disk{durable: locked(old, func() map[string]storedCheckpoint { return maps.Clone(old.durable) }), delay: old.delay}
	old.hold(false)
	w.kill()
	w.boot()
}

// reboot starts a new flow after an orderly end.
func (w *world) reboot() {
	w.must(w.Close(context.Background()))
	w.boot()
}

func (w *world) windowBytes() int64 {
	used, _ := w.options.Windows.Bytes()
	return used
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func equal[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) contains(text, part string) {
	w.Helper()
	if !strings.Contains(text, part) {
		w.Errorf("%q lacks %q", text, part)
	}
}

func (w *world) until(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(40 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting for %s", what)
		}
	}
}

// pause gives the flow time to do something that it must not.
func pause() { time.Sleep(30 * time.Millisecond) }

const (
	replaying = true
	fleeting  = false
)

func (w *world) source(name string, replays bool) *source {
	s := &source{
		name: name, replays: replays, partitions: make([][][]byte, 1), grown: make(chan struct{}), batch: func() int { return 10 },
		acked: map[string]connect.Position{}, readers: map[string]int{}, floor: connect.Position{},
	}
	w.sources = append(w.sources, s)
	return s
}

func (w *world) definition(s *source) Stream {
	return Stream{Input: &tap{source: s, crashed: w.crashed}, Format: w.format, Identity: s.name, Shared: true, InMemory: !s.replays}
}

func (w *world) put(s *source) *source {
	w.PutStream(s.name, w.definition(s))
	return s
}

// begin is the usual start: one shared stream, named s.
func begin(t *testing.T, replays bool) (*world, *source) {
	w := newWorld(t)
	s := w.put(w.source("s", replays))
	w.Begin()
	return w, s
}

func (w *world) destination() *destination {
	d := newDestination()
	w.destinations = append(w.destinations, d)
	return d
}

// revision flags the events that meet a condition. Its number is its rules' version.
func (w *world) revision(number int, condition string, to *destination, streams ...string) *Revision {
	text := fmt.Sprintf(`{schema_version: "2.1", time: {field: ts}, ruleset: {name: t, version: "%d", rules: [{id: r, action: flag, conditions: %s}]}}`, number, condition)
	if strings.Contains(condition, "event.") {
		text = strings.Replace(text, "time: {field: ts}, ", "", 1) // A memory topic has no such field.
	}
	if w.rules[text] == nil {
		path := filepath.Join(w.TempDir(), "rules.yaml")
		w.must(os.WriteFile(path, []byte(text), 0o600))
		rules, err := host.Load(path, host.Options{})
		w.must(err)
		w.rules[text] = rules
	}
	r := &Revision{Number: number, Streams: streams, Rules: w.rules[text], BufferBytes: 1 << 20}
	if to != nil {
		r.Sinks = []Sink{{Name: "out", Output: to, Options: output.Options{Keep: []string{"id"}}}}
	}
	return r
}

// owner sets a job's goal, as a tenant does.
type owner struct {
	*Job
	mu      sync.Mutex
	goal    Goal
	pending []*Update
}

func (o *owner) edit(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f()
	o.goal.Next = nil
	if len(o.pending) > 0 {
		o.goal.Next = o.pending[0]
	}
	o.SetGoal(o.goal)
}

func (o *owner) Start()             { o.edit(func() { o.goal.Run = true }) }
func (o *owner) Stop()              { o.edit(func() { o.goal.Run = false }) }
func (o *owner) Shadow(r *Revision) { o.edit(func() { o.goal.Shadow = r }) }

func (o *owner) Update(r *Revision, told func(error)) {
	u := &Update{Revision: r, Try: func(context.Context) error { return nil }, Settle: func(err error) {
		o.edit(func() {
			o.pending = o.pending[1:]
			if err == nil {
				o.goal.Active = r
			}
		})
		told(err)
	}}
	o.edit(func() { o.pending = append(o.pending, u) })
}

// number is that of the revision that the job's goroutine has.
func (o *owner) number() int { return o.look().revision.Number }

// job is a job with its destination.
type job struct {
	*owner
	*destination
	w *world
}

func (w *world) add(name string, r *Revision) job { return w.addLogged(name, r, slog.DiscardHandler) }

func (w *world) addLogged(name string, r *Revision, log slog.Handler) job {
	j := job{owner: &owner{Job: w.AddJob(name, r.Streams, watch.New(slog.New(log)))}, w: w}
	j.edit(func() { j.goal.Active = r })
	if len(r.Sinks) > 0 {
		j.destination, _ = r.Sinks[0].Output.(*destination)
	}
	return j
}

// running adds a job on stream s, with changes to its revision, and waits for it to run.
func (w *world) running(name, condition string, changes ...func(*Revision)) job {
	w.Helper()
	r := w.revision(1, condition, w.destination(), "s")
	for _, change := range changes {
		change(r)
	}
	j := w.add(name, r)
	j.Start()
	j.becomes(spec.Running)
	return j
}

func (j job) becomes(runtime string) (status spec.JobStatus) {
	j.w.Helper()
	j.w.until(j.name+" to be "+runtime, func() bool { status = j.Status(); return status.Runtime == runtime })
	return status
}

func (j job) stop() {
	j.w.Helper()
	j.Stop()
	j.becomes(spec.Stopped)
}

func (j job) in() spec.InputStatus { return j.Status().Inputs[0] }

func (j job) reaches(position int64) {
	j.w.Helper()
	j.w.until(fmt.Sprint(j.name, " to reach ", position), func() bool { return j.in().Position[0] == position })
}

func (j job) update(r *Revision) error {
	j.w.Helper()
	var outcome atomic.Pointer[error]
	j.Update(r, func(err error) { outcome.Store(&err) })
	j.w.until("the update", func() bool { return outcome.Load() != nil })
	return *outcome.Load()
}

// receives waits for that many different events, which must all be flagged.
func (j job) receives(events int) {
	j.w.Helper()
	j.w.until(fmt.Sprint(j.name, " to deliver ", events), func() bool { return j.count() >= events && len(j.ids()) >= events })
	equal(j.w, j.name+"'s events", len(j.ids()), events)
	for _, l := range j.got() {
		if l.Decision != flagged {
			j.w.Fatalf("%s: the window of %s is wrong: %s", j.name, l.Event.ID, l.Decision)
		}
	}
}

func (j job) receivesOnce(events int) {
	j.w.Helper()
	j.receives(events)
	equal(j.w, j.name+"'s decisions", j.count(), events)
}

// traffic pushes events until the result is called, which returns their total.
func (s *source) traffic() (stop func() int) {
	var stopped atomic.Bool
	var group sync.WaitGroup
	group.Go(func() {
		for ; !stopped.Load(); time.Sleep(500 * time.Microsecond) {
			s.push(3)
		}
	})
	return func() int {
		stopped.Store(true)
		group.Wait()
		return locked(s, func() int { return s.events })
	}
}
