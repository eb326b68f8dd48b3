package suite

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// Source is an empty source for one test, which keeps all its messages in one partition.
type Source struct {
	// New makes the input. It is called again, once the last one is closed, as at a
	// restart of the server. The suite closes what it returns.
	New func() (connect.Input, error)
	// Put adds messages in order, and returns once the source has them, without waiting
	// for a reader. It is called only after a first Open, and from any goroutine. Each
	// message is {"n":NUMBER,"text":"TEXT"}, unless the source is Binary.
	Put func(messages [][]byte) error
	// Contents returns a delivery's messages as they were put. The default is Chunk.Messages.
	Contents func(*pipeline.Work) ([][]byte, error)
	// Interrupt, if set, cuts the input off from the source until restore is called.
	// Put is not called in between.
	Interrupt func() (restore func())
	// Binary says that a message may hold any bytes.
	Binary bool
	// Volatile says that messages do not outlive the input, since their senders repeat them.
	Volatile bool
	Sizes
}

// Input tests a kind of source. harness is called for each subtest.
func Input(t *testing.T, harness func(t *testing.T) Source) {
	for _, test := range []struct {
		name string
		run  func(*inputTest, *reading)
	}{
		{"order and exact bytes", (*inputTest).order},
		{"large messages", (*inputTest).large},
		{"a burst", (*inputTest).flood},
		{"cancelling loses nothing", (*inputTest).cancel},
		{"only the unacknowledged come again", (*inputTest).again},
		{"replay", (*inputTest).replay},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &inputTest{t: t, Source: harness(t)}
			s.start()
			t.Cleanup(func() {
				if s.input != nil {
					must(t, "closing the input", s.input.Close(true))
				}
			})
			test.run(s, s.open("", nil))
		})
	}
}

type inputTest struct {
	Source
	t     *testing.T
	input connect.Input
}

func (s *inputTest) start() {
	input, err := s.New()
	must(s.t, "making the input", err)
	s.input = input
	input.Demand(connect.Demand{Wanted: true})
}

func (s *inputTest) put(messages [][]byte) {
	s.t.Helper()
	must(s.t, "putting messages", s.Put(messages))
}

func (s *inputTest) putMeanwhile(messages [][]byte, each int) <-chan error {
	done := make(chan error, 1)
	go func() {
		defer close(done)
		for some := range slices.Chunk(messages, each) {
			if err := s.Put(some); err != nil {
				done <- err
				return
			}
		}
	}()
	return done
}

// reading is a reader, with the checks that hold for every delivery.
type reading struct {
	*inputTest
	reader   connect.Reader
	position connect.Position
	last     *pipeline.Work
	offsets  []int64
}

func (s *inputTest) open(name string, from connect.Position) *reading {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	reader, err := s.input.Open(ctx, name, maps.Clone(from))
	must(s.t, "opening a reader", err)
	r := &reading{inputTest: s, reader: reader, position: connect.Position{}}
	s.t.Cleanup(r.close)
	maps.Copy(r.position, reader.Start())
	for partition, offset := range from {
		if start := r.position[partition]; start < offset || start > offset && !s.Volatile {
			s.t.Fatalf("a reader from %v starts at %v", from, r.position)
		}
	}
	return r
}

func (r *reading) close() {
	if reader := r.reader; reader != nil {
		r.reader = nil
		must(r.t, "closing a reader", reader.Close())
	}
}

func (r *reading) ack() {
	r.t.Helper()
	must(r.t, "acknowledging", r.reader.Ack(r.last))
}

// check returns a delivery's messages, and leaves its release to the caller.
func (r *reading) check(d *pipeline.Work) (messages [][]byte) {
	t := r.t
	t.Helper()
	n := len(d.Chunk.Messages)
	if n == 0 || n > connect.MaxMessages || len(d.Chunk.Metadata) != n || d.Gap != nil || d.Origin == "" {
		t.Fatalf("a delivery from %q has %d messages, %d metadata and the gap %v", d.Origin, n, len(d.Chunk.Metadata), d.Gap)
	}
	next := r.position[d.Partition]
	for _, m := range d.Chunk.Metadata {
		if m.Offset < next {
			t.Fatalf("offset %d comes when the position is %d", m.Offset, next)
		}
		next, r.offsets = m.Offset+1, append(r.offsets, m.Offset)
	}
	if d.Position < next {
		t.Fatalf("a delivery ends at %d, and holds offset %d", d.Position, next-1)
	}
	r.position[d.Partition], r.last = d.Position, d
	contents := d.Chunk.Messages
	if r.Contents != nil {
		var err error
		contents, err = r.Contents(d)
		must(t, "reading a delivery", err)
	}
	for _, m := range contents {
		messages = append(messages, bytes.Clone(m))
	}
	return messages
}

func (r *reading) next() *pipeline.Work {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	d, err := r.reader.Next(ctx)
	if err != nil {
		r.t.Fatalf("waiting for a message, after %d: %v", len(r.offsets), err)
	}
	return d
}

func (r *reading) take() [][]byte {
	r.t.Helper()
	d := r.next()
	defer d.Chunk.Release()
	return r.check(d)
}

func (r *reading) expect(want [][]byte, ack bool) {
	r.t.Helper()
	var got [][]byte
	for len(got) < len(want) {
		got = append(got, r.take()...)
		if ack {
			r.ack()
		}
	}
	same(r.t, got, want)
}

// passes puts messages, each at a time, while it reads them.
func (r *reading) passes(want [][]byte, each int) {
	done := r.putMeanwhile(want, each)
	r.expect(want, true)
	must(r.t, "putting messages", <-done)
}

func (s *inputTest) order(r *reading) {
	want := numbered(0, 100)
	if s.Binary {
		want = append(want, []byte("two\nlines\r\n"), []byte{0, 0xff, 0xfe, '\n', 0}, []byte("\ufeff padded "))
	}
	r.passes(want, 7)

	if s.Interrupt != nil {
		s.Interrupt()()
		more := numbered(100, 110)
		s.put(more)
		got := slices.Clone(want)
		for want = append(want, more...); len(got) < len(want); r.ack() {
			got = firsts(append(got, r.take()...))
		}
		same(s.t, got, want)
	}

	// A chunk outlives later reads, and its reader.
	s.put(numbered(200, 201))
	held := r.next()
	defer held.Chunk.Release()
	s.put(numbered(201, 202))
	r.next().Chunk.Release()
	r.close()
	same(s.t, r.check(held), numbered(200, 201))
}

func (s *inputTest) large(r *reading) {
	r.passes([][]byte{message(0, 0), message(1, s.largest()), message(2, 0), message(3, s.largest()), message(4, 70_000)}, 2)
}

func (s *inputTest) flood(r *reading) { r.passes(numbered(0, s.burst()), connect.MaxMessages) }

func (s *inputTest) cancel(r *reading) {
	ctx, cancel := context.WithTimeout(context.Background(), glance)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := r.reader.Next(ctx)
		ended <- err
	}()
	if err := await(s.t, "the return of a cancelled Next", promptly, ended); err == nil || ctx.Err() == nil {
		s.t.Fatalf("Next on an empty source returned %v, and its context has %v", err, ctx.Err())
	}

	want := numbered(0, 200)
	done := s.putMeanwhile(want, 10)
	var got [][]byte
	for i, deadline := 0, time.Now().Add(patience); len(got) < len(want) && time.Now().Before(deadline); i++ {
		ctx, cancel := context.WithTimeout(context.Background(), time.Duration(i%8*i%64)*100*time.Microsecond)
		d, err := r.reader.Next(ctx)
		if err == nil {
			got = append(got, r.check(d)...)
			d.Chunk.Release()
			r.ack()
		} else if ctx.Err() == nil {
			s.t.Fatalf("Next: %v", err)
		}
		cancel()
	}
	same(s.t, got, want)
	must(s.t, "putting messages", <-done)
}

func (s *inputTest) again(r *reading) {
	s.put(numbered(0, 5))
	r.expect(numbered(0, 5), true)
	saved := maps.Clone(r.position)
	s.put(numbered(5, 10))
	r.expect(numbered(5, 10), false)
	r.close()

	s.put(numbered(10, 12))
	r = s.open("", saved)
	r.expect(numbered(5, 12), false)
	r.ack()
	if s.Volatile {
		return
	}

	saved = maps.Clone(r.position)
	s.put(numbered(12, 15))
	r.expect(numbered(12, 15), false)
	s.input.Demand(connect.Demand{Floor: saved, Slowest: "job", Wanted: true})
	r.close()
	input := s.input
	s.input = nil
	must(s.t, "closing the input", input.Close(false))
	s.start()
	s.put(numbered(15, 17))
	s.open("", saved).expect(numbered(12, 17), true)
}

func (s *inputTest) replay(r *reading) {
	want := numbered(0, 20)
	s.put(want[:10])
	s.put(want[10:])
	r.expect(want, true)
	if s.Volatile {
		// The numbering goes on from where the next reader is told.
		from := connect.Position{r.last.Partition: r.last.Position + 1000}
		r.close()
		r = s.open("", from)
		s.put(numbered(20, 22))
		r.expect(numbered(20, 22), true)
		return
	}
	var second *reading
	for _, i := range []int{13, 0, 19, 10, 1} {
		if second != nil {
			second.close()
		}
		from := maps.Clone(r.position)
		from[r.last.Partition] = r.offsets[i]
		second = s.open("job", from)
		second.expect(want[i:], false)
		if !slices.Equal(second.offsets, r.offsets[i:]) {
			s.t.Fatalf("the offsets were %v, and in a replay are %v", r.offsets[i:], second.offsets)
		}
	}
	s.put(numbered(20, 30))
	second.expect(numbered(20, 30), true)
	r.expect(numbered(20, 30), true)
}
