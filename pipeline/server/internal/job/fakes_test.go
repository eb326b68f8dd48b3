package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// locked runs f under a lock, and returns its result.
func locked[T any](mu sync.Locker, f func() T) T {
	mu.Lock()
	defer mu.Unlock()
	return f()
}

// source is a log in memory. One that does not replay keeps each reader's place, as a broker does.
type source struct {
	sync.Mutex
	name    string
	replays bool
	// id is the topic's.
	id         string
	partitions [][][]byte
	events     int
	// batch gives the most messages of the next delivery.
	batch func() int
	// opening, if set, is called before a reader opens.
	opening func()
	grown   chan struct{}

	acked           map[string]connect.Position // by reader
	readers         map[string]int
	opens           []string
	openErr, broken error
	lost            string
	// rewound sends the reader back to the start.
	rewound bool
	demand  connect.Demand
	// floor is the highest that a demand has allowed, below which the log may be gone.
	floor    connect.Position
	closes   []bool
	breaches []string
	chunks   atomic.Int64 // not released
}

// push adds events. Each has its number, n, and in seen the count of earlier events of its entity.
func (s *source) push(events int) {
	for range events {
		s.Lock()
		n := s.events
		s.events++
		s.Unlock()
		entities := 3 * len(s.partitions)
		s.send(n%len(s.partitions), fmt.Sprintf(`{"id":"%s%d","n":%[2]d,"k":"%[1]s%[3]d","seen":%d,"ts":1700000000000}`, s.name, n, n%entities, n/entities))
	}
}

func (s *source) send(partition int, message string) {
	s.change(func() { s.partitions[partition] = append(s.partitions[partition], []byte(message)) })
}

func (s *source) change(f func()) {
	s.Lock()
	defer s.Unlock()
	f()
	close(s.grown)
	s.grown = make(chan struct{})
}

// acknowledged is how far the shared reader has acknowledged.
func (s *source) acknowledged() int64 {
	return locked(s, func() int64 { return s.acked[""][0] })
}

func (s *source) opened() []string {
	return locked(s, func() []string { return slices.Clone(s.opens) })
}

func (s *source) demanded() connect.Demand {
	return locked(s, func() connect.Demand { return s.demand })
}

// tap is one process's input on a source. Once that has crashed, it changes nothing.
type tap struct {
	*source
	crashed *atomic.Bool
	open    int
}

func (t *tap) Open(_ context.Context, name string, from connect.Position) (connect.Reader, error) {
	if t.opening != nil {
		t.opening()
	}
	t.Lock()
	defer t.Unlock()
	t.opens = append(t.opens, name)
	if t.openErr != nil {
		return nil, t.openErr
	}
	t.readers[name]++
	if t.readers[name] > 1 {
		t.breaches = append(t.breaches, "two readers are named "+name)
	}
	t.open++
	if !t.replays {
		from = t.acked[name]
	}
	r := &reader{tap: t, name: name, topicID: t.id, at: connect.Position{}}
	for i := range t.partitions {
		partition := int32(i)
		r.at[partition] = from[partition]
		if t.replays && from != nil && from[partition] < t.floor[partition] && !t.crashed.Load() {
			t.breaches = append(t.breaches, fmt.Sprintf("reader %q needs %v, below the floor %v", name, from, t.floor))
		}
	}
	r.start = maps.Clone(r.at)
	return r, nil
}

func (t *tap) Demand(d connect.Demand) {
	t.Lock()
	defer t.Unlock()
	if !t.crashed.Load() {
		t.demand = d
		for partition, offset := range d.Floor {
			t.floor[partition] = max(t.floor[partition], offset)
		}
	}
}

func (t *tap) Close(forget bool) error {
	t.Lock()
	defer t.Unlock()
	t.closes = append(t.closes, forget)
	if t.open > 0 {
		t.breaches = append(t.breaches, "the input was closed before its readers")
	}
	return nil
}

type reader struct {
	*tap
	name, topicID string
	start, at     connect.Position
	turn          int
	sent, last    int
}

func (r *reader) Start() connect.Position { return r.start }

func (r *reader) Next(ctx context.Context) (*pipeline.Work, error) {
	for {
		r.Lock()
		grown, err := r.grown, r.broken
		r.broken = nil
		delivery := r.take(err == nil)
		r.Unlock()
		if delivery != nil || err != nil {
			return delivery, err
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// merge takes the partitions' messages in turn, as a source does that merges them by time.
func (r *reader) merge() *pipeline.Work {
	chunk := &codecs.Chunk{OnRelease: func() { r.chunks.Add(-1) }}
	work := &pipeline.Work{Chunk: chunk, Origin: r.source.name, Ends: connect.Position{}}
	for range r.batch() + len(r.partitions) {
		r.turn = (r.turn + 1) % len(r.partitions)
		partition := int32(r.turn)
		if at := r.at[partition]; int(at) < len(r.partitions[partition]) {
			chunk.Messages = append(chunk.Messages, r.partitions[partition][at])
			chunk.Metadata = append(chunk.Metadata, codecs.Metadata{Offset: at, Log: &codecs.Log{Topic: work.Origin, Partition: partition}})
			chunk.Bytes += len(r.partitions[partition][at])
			r.at[partition], work.Ends[partition] = at+1, at+1
		}
	}
	if len(chunk.Messages) == 0 {
		return nil
	}
	r.chunks.Add(1)
	r.sent++
	chunk.Topic = strconv.Itoa(r.sent)
	return work
}

func (r *reader) take(healthy bool) *pipeline.Work {
	if r.rewound {
		r.at, r.rewound = connect.Position{}, false
	}
	if healthy && r.replays && len(r.partitions) > 1 && r.lost == "" && r.sent%3 != 0 {
		return r.merge()
	}
	for range r.partitions {
		r.turn = (r.turn + 1) % len(r.partitions)
		partition := int32(r.turn)
		waiting := r.partitions[r.turn][min(int(r.at[partition]), len(r.partitions[r.turn])):]
		if len(waiting) == 0 || !healthy {
			continue
		}
		r.chunks.Add(1)
		chunk := &codecs.Chunk{Messages: waiting[:min(len(waiting), r.batch())], OnRelease: func() { r.chunks.Add(-1) }}
		for _, message := range chunk.Messages {
			chunk.Metadata = append(chunk.Metadata, codecs.Metadata{Offset: r.at[partition]})
			chunk.Bytes += len(message)
			r.at[partition]++
		}
		r.sent++
		delivery := &pipeline.Work{Chunk: chunk, Origin: r.source.name, Partition: partition, Position: r.at[partition]}
		chunk.Topic = strconv.Itoa(r.sent)
		if r.lost != "" {
			delivery.Gap, r.lost = &pipeline.Gap{Messages: 7, Reason: r.lost}, ""
		}
		return delivery
	}
	return nil
}

func (r *reader) Ack(d *pipeline.Work) error {
	r.Lock()
	defer r.Unlock()
	sent, _ := strconv.Atoi(d.Chunk.Topic)
	if sent <= r.last {
		r.breaches = append(r.breaches, "acknowledgements are out of order")
	}
	r.last = sent
	if r.acked[r.name] == nil {
		r.acked[r.name] = connect.Position{}
	}
	if !r.crashed.Load() {
		maps.Copy(r.acked[r.name], connect.Ends(d))
	}
	return nil
}

func (r *reader) Close() error {
	r.Lock()
	defer r.Unlock()
	r.readers[r.name]--
	r.open--
	return nil
}

// line is what the tests read of a decision or a dead letter.
type line struct {
	Decision  string `json:"decision"`
	Version   string `json:"ruleset_version"`
	Code      string `json:"code"`
	Record    string `json:"record"`
	Truncated bool   `json:"truncated"`
	Event     struct {
		ID      string `json:"id"`
		Earlier string `json:"event.id"`
	} `json:"event"`
}

// The ways in which a destination misbehaves.
const (
	healthy = iota
	refusing
	stuck
	// deaf is stuck, and does not hear of its context's end either.
	deaf
	panicking
	unreachable
	slowToOpen
)

// destination is an output in memory, and its own writer.
type destination struct {
	sync.Mutex
	mode            int
	changed         chan struct{}
	lines           []line
	writes, writers int
	opens           []time.Time
	waiting         int
}

func newDestination() *destination { return &destination{changed: make(chan struct{})} }

func (d *destination) set(mode int) {
	d.Lock()
	defer d.Unlock()
	d.mode = mode
	close(d.changed)
	d.changed = make(chan struct{})
}

func (d *destination) got() []line { return locked(d, func() []line { return slices.Clone(d.lines) }) }

func (d *destination) count() int { return locked(d, func() int { return len(d.lines) }) }

func (d *destination) blocks() bool { return locked(d, func() bool { return d.waiting > 0 }) }

func (d *destination) ids() map[string]int {
	ids := map[string]int{}
	for _, l := range d.got() {
		ids[l.Event.ID+l.Event.Earlier]++
	}
	return ids
}

// wait returns, with the lock held as before, when the mode is none of these or ctx ends.
func (d *destination) wait(ctx context.Context, modes ...int) {
	for slices.Contains(modes, d.mode) && (ctx.Err() == nil || d.mode == deaf) {
		changed, ended := d.changed, ctx.Done()
		d.waiting++
		if d.mode == deaf {
			ended = nil
		}
		d.Unlock()
		select {
		case <-changed:
		case <-ended:
		}
		d.Lock()
		d.waiting--
	}
}

func (d *destination) Open(ctx context.Context) (connect.Writer, error) {
	d.Lock()
	defer d.Unlock()
	d.opens = append(d.opens, time.Now())
	d.wait(ctx, slowToOpen)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if d.mode == unreachable {
		return nil, errors.New("no route")
	}
	d.writers++
	return d, nil
}

func (d *destination) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	d.Lock()
	defer d.Unlock()
	d.wait(ctx, stuck, deaf)
	switch {
	case ctx.Err() != nil:
		confirm(ctx.Err())
	case d.mode == panicking:
		panic("out of its mind")
	case d.mode == refusing || d.mode == unreachable:
		confirm(errors.New("disk on fire"))
	default:
		d.writes++
		start := 0
		for _, part := range out.Parts {
			var l line
			if err := json.Unmarshal(out.Data[start:part.End], &l); err != nil {
				panic(err)
			}
			d.lines, start = append(d.lines, l), part.End
		}
		confirm(nil)
	}
}

func (d *destination) Close() error {
	d.Lock()
	defer d.Unlock()
	d.writers--
	return nil
}

type storedCheckpoint struct {
	mark    []byte
	journal [][]byte
}

type write struct {
	key string
	storedCheckpoint
	whole bool
	done  func(error)
}

// disk is a store of checkpoints whose commits can be held up or refused.
type disk struct {
	sync.Mutex
	// committing keeps commits, with their callbacks, in order.
	committing sync.Mutex
	durable    map[string]storedCheckpoint
	pending    []write
	held       bool
	err        error
	// delay is how long a save that is not urgent waits.
	delay time.Duration
	due   bool
}

func (w write) onto(old storedCheckpoint) storedCheckpoint {
	if w.whole {
		return w.storedCheckpoint
	}
	return storedCheckpoint{w.mark, append(slices.Clip(old.journal), w.journal...)}
}

func (d *disk) Load(key string) ([]byte, [][]byte, error) {
	d.Lock()
	defer d.Unlock()
	c := d.durable[key]
	for _, w := range d.pending {
		if w.key == key && d.err == nil {
			c = w.onto(c)
		}
	}
	return c.mark, c.journal, nil
}

func (d *disk) Save(key string, mark, entry []byte, whole, urgent bool, done func(error)) {
	var journal [][]byte
	if len(entry) > 0 {
		journal = [][]byte{entry}
	}
	d.Lock()
	defer d.Unlock()
	d.pending = append(d.pending, write{key, storedCheckpoint{mark, journal}, whole, done})
	if urgent {
		go d.commit()
	} else if !d.due {
		d.due = true
		time.AfterFunc(d.delay, d.commit)
	}
}

func (d *disk) commit() {
	d.committing.Lock()
	defer d.committing.Unlock()
	d.Lock()
	var writes []write
	d.due = false
	if !d.held {
		writes, d.pending = d.pending, nil
	}
	err := d.err
	for _, w := range writes {
		if err == nil {
			d.durable[w.key] = w.onto(d.durable[w.key])
		}
	}
	d.Unlock()
	for _, w := range writes {
		if w.done != nil {
			w.done(err)
		}
	}
}

func (d *disk) hold(held bool) {
	d.Lock()
	d.held = held
	d.Unlock()
	d.commit()
}

func (d *disk) refuse(err error) {
	d.commit()
	d.Lock()
	defer d.Unlock()
	d.err = err
}

func (d *disk) Delete(key string) error {
	d.commit()
	d.Lock()
	defer d.Unlock()
	delete(d.durable, key)
	return nil
}
