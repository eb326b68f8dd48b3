package suite

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// Destination is an empty destination for one test, which keeps all its messages in one order.
type Destination struct {
	Output connect.Output
	// Received returns every message that the destination holds, in order, with or
	// without its newline. It is not called during an interruption.
	Received func() ([][]byte, error)
	// Lags says that Received may be behind what is safe, as a broker's subscriber is.
	Lags bool
	// Batch encodes messages, each {"n":NUMBER,"text":"TEXT"}, for the writer. The default is [Lines].
	Batch func(messages [][]byte) *pipeline.Output
	// Interrupt, if set, makes the destination take nothing until restore is called.
	Interrupt func() (restore func())
	// Unreachable, if the kind can have one, is an output whose destination is not there.
	Unreachable connect.Output
	Sizes
}

// Lines returns a batch with a part for each message.
func Lines(messages [][]byte) *pipeline.Output {
	chunk := &codecs.Chunk{Messages: messages, Metadata: make([]codecs.Metadata, len(messages))}
	out := &pipeline.Output{Work: &pipeline.Work{Chunk: chunk, Origin: "suite", Domain: new(pipeline.Domain)}}
	for i, m := range messages {
		out.Data = append(append(out.Data, m...), '\n')
		out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Label: "APPROVE", Message: i})
	}
	return out
}

// Output tests a kind of sink. harness is called for each subtest.
func Output(t *testing.T, harness func(t *testing.T) Destination) {
	for _, test := range []struct {
		name string
		run  func(*outputTest)
	}{
		{"order and exact bytes", (*outputTest).order},
		{"confirmed means safe", (*outputTest).safe},
		{"two writers at once", (*outputTest).two},
		{"cancelling settles promptly", (*outputTest).cancel},
		{"an outage is never confirmed", (*outputTest).outage},
	} {
		t.Run(test.name, func(t *testing.T) {
			d := &outputTest{t: t, Destination: harness(t)}
			if d.Batch == nil {
				d.Batch = Lines
			}
			// This runs after the writers are closed.
			t.Cleanup(func() {
				if n := d.repeated.Load(); n > 0 {
					t.Errorf("%d writes were confirmed twice", n)
				}
			})
			test.run(d)
		})
	}
}

type outputTest struct {
	Destination
	t        *testing.T
	repeated atomic.Int64
}

// open returns a writer, and a function that closes it before the test ends.
func (d *outputTest) open() (connect.Writer, func()) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w, err := d.Output.Open(ctx)
	must(d.t, "opening a writer", err)
	end := sync.OnceFunc(func() {
		if err := w.Close(); err != nil {
			d.t.Errorf("closing a writer: %v", err)
		}
	})
	d.t.Cleanup(end)
	return w, end
}

// write starts to write batches of each messages. The channel gives the first error,
// or nil once all are confirmed.
func (d *outputTest) write(ctx context.Context, w connect.Writer, messages [][]byte, each int) <-chan error {
	var batches []*pipeline.Output
	for some := range slices.Chunk(messages, each) {
		batches = append(batches, d.Batch(some))
	}
	results, done := make(chan error, len(batches)), make(chan error, 1)
	go func() {
		for _, out := range batches {
			var calls atomic.Int64
			w.Write(ctx, out, func(err error) {
				if calls.Add(1) > 1 {
					d.repeated.Add(1)
					return
				}
				if err == nil {
					clear(out.Data) // as the runner reuses it
				}
				results <- err
			})
		}
		var first error
		for range batches {
			if err := <-results; first == nil {
				first = err
			}
		}
		done <- first
	}()
	return done
}

func (d *outputTest) confirmed(done <-chan error) {
	d.t.Helper()
	must(d.t, "writing", await(d.t, "a confirmation", patience, done))
}

// received returns what the destination holds, once enough says so if it lags.
func (d *outputTest) received(enough func([][]byte) bool) [][]byte {
	d.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		got, err := d.Received()
		must(d.t, "reading the destination", err)
		got = slices.Clone(got)
		for i := range got {
			got[i] = bytes.TrimSuffix(got[i], []byte("\n"))
		}
		if !d.Lags || enough(got) || time.Now().After(deadline) {
			return got
		}
	}
}

func (d *outputTest) holds(want [][]byte) {
	d.t.Helper()
	same(d.t, d.received(func(got [][]byte) bool { return len(got) >= len(want) }), want)
}

func (d *outputTest) holdsWithRepeats(want [][]byte) {
	d.t.Helper()
	same(d.t, firsts(d.received(func(got [][]byte) bool { return len(firsts(got)) >= len(want) })), want)
}

func (d *outputTest) order() {
	w, _ := d.open()
	small, burst := numbered(0, 100), numbered(100, 100+d.burst())
	large := [][]byte{message(0, d.largest()), message(1, 0), message(2, d.largest())}
	d.confirmed(d.write(d.t.Context(), w, small, 7))
	d.confirmed(d.write(d.t.Context(), w, burst, connect.MaxMessages))
	d.confirmed(d.write(d.t.Context(), w, large, 3))
	d.holds(slices.Concat(small, burst, large))
}

func (d *outputTest) safe() {
	for n := 0; n < 12; n += 6 {
		w, end := d.open()
		d.confirmed(d.write(d.t.Context(), w, numbered(n, n+1), 1))
		d.holds(numbered(0, n+1))
		d.confirmed(d.write(d.t.Context(), w, numbered(n+1, n+6), 5))
		d.holds(numbered(0, n+6))
		end()
	}
}

func (d *outputTest) two() {
	old, end := d.open()
	w, _ := d.open()
	first, second := numbered(0, 200), numbered(200, 401)
	a, b := d.write(d.t.Context(), old, first, 20), d.write(d.t.Context(), w, second[:200], 20)
	d.confirmed(a)
	d.confirmed(b)
	end()
	d.confirmed(d.write(d.t.Context(), w, second[200:], 1))

	var fromFirst, fromSecond [][]byte
	for _, m := range d.received(func(got [][]byte) bool { return len(got) >= len(first)+len(second) }) {
		if slices.ContainsFunc(first, func(f []byte) bool { return bytes.Equal(f, m) }) {
			fromFirst = append(fromFirst, m)
		} else {
			fromSecond = append(fromSecond, m)
		}
	}
	same(d.t, fromFirst, first)
	same(d.t, fromSecond, second)
}

// unsafe starts a write during an interruption, which may fail but not be confirmed.
func (d *outputTest) unsafe(ctx context.Context, w connect.Writer, messages [][]byte) <-chan error {
	d.t.Helper()
	done := d.write(ctx, w, messages, len(messages))
	select {
	case err := <-done:
		if err == nil {
			d.t.Error("a write was confirmed while the destination took nothing")
		}
		settled := make(chan error, 1)
		settled <- err
		return settled
	case <-time.After(glance):
		return done
	}
}

func (d *outputTest) cancel() {
	w, _ := d.open()
	ctx, cancel := context.WithCancel(d.t.Context())
	defer cancel()
	if d.Interrupt != nil {
		restore := sync.OnceFunc(d.Interrupt())
		defer restore()
		done := d.unsafe(ctx, w, numbered(0, 3))
		cancel()
		if await(d.t, "the end of a cancelled write", promptly, done) == nil {
			d.t.Fatal("a cancelled write was confirmed while the destination took nothing")
		}
		restore()
	}
	cancel()
	if await(d.t, "the end of a write that was cancelled before", promptly, d.write(ctx, w, numbered(0, 3), 3)) == nil {
		d.holdsWithRepeats(numbered(0, 3))
	}
}

func (d *outputTest) outage() {
	if d.Unreachable != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if w, err := d.Unreachable.Open(ctx); err == nil {
			d.t.Error("a writer was opened for a destination that is not there")
			must(d.t, "closing it", w.Close())
		}
	}
	w, end := d.open()
	d.confirmed(d.write(d.t.Context(), w, numbered(0, 3), 3))
	d.holds(numbered(0, 3))
	if d.Interrupt == nil {
		return
	}
	restore := d.Interrupt()
	done := d.unsafe(d.t.Context(), w, numbered(3, 6))
	restore()
	if await(d.t, "the end of a write after an outage", patience, done) != nil {
		// The job fails, starts again, and repeats the batch.
		end()
		w, _ = d.open()
		d.confirmed(d.write(d.t.Context(), w, numbered(3, 6), 3))
	}
	d.confirmed(d.write(d.t.Context(), w, numbered(6, 9), 3))
	d.holdsWithRepeats(numbered(0, 9))
}
