package fanout

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const maxTopicBytes = 1024

// Connector declares the type memory. Its state is the tenant's [Topics].
var Connector = &connect.Connector{
	Type: connect.Memory, Doc: "A topic within the tenant, or for a source a filter, which may hold + and #.",
	SourceKeys: []string{"topic"}, SinkKeys: []string{"topic", "route"}, Decoded: Decisions,
	Filter:   func(source string) string { return source },
	NewState: func(connect.Env) (any, func(context.Context)) { return new(Topics), nil },
	NewInput: func(env connect.Env, source connect.SourceDefinition) (connect.Input, error) {
		return env.State.(*Topics).Input(source.Topic)
	},
	NewOutput: func(env connect.Env, sink connect.SinkDefinition) (connect.Output, error) {
		return env.State.(*Topics).Output(env.Sink, sink)
	},
}

func checkTopic(name string, wildcards bool) error {
	if name == "" || len(name) > maxTopicBytes {
		return apierror.Errorf(apierror.Invalid, "a memory topic needs a name of 1 to %d bytes", maxTopicBytes)
	}
	return connect.CheckWildcards(name, wildcards)
}

// Topics are one tenant's memory topics. The zero value is ready.
//
// A subscription holds what it is sent for as long as one of its jobs is expected
// to run, across failures and restarts, and the sender waits. So its queue is bounded
// by the senders' own, and needs no limit.
type Topics struct {
	// mu guards the subscriptions too, and is never held while a sender is confirmed.
	mu            sync.Mutex
	subscriptions []*subscription
}

// Input subscribes to the topics that fit a filter. The format of its chunks is [Decisions].
func (t *Topics) Input(filter string) (connect.Input, error) {
	if err := checkTopic(filter, true); err != nil {
		return nil, err
	}
	s := &subscription{topics: t, filter: filter, wanted: true, wake: sleep.NewSignal()}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscriptions = append(t.subscriptions, s)
	return s, nil
}

// sentBatch is on its way to the subscriptions.
type sentBatch struct {
	*decided
	// waiting counts the subscriptions that have it in their queues.
	waiting int
	settle  func(error) // nil once it is being called
	// ctx ends when the sender gives up this batch and, at the same moment, all its later
	// ones. So no subscriber has a record of a sender without those before it.
	ctx     context.Context
	settled bool
}

// void reports whether the sender no longer waits for the batch. The caller holds mu.
func (p *sentBatch) void() bool { return p.settled || p.ctx.Err() != nil }

// publish settles when every subscription has acknowledged the batch, or ctx ends.
func (t *Topics) publish(ctx context.Context, d *decided, confirm func(error)) {
	if d.logs != nil && d.filter == "" {
		t.publishByFilter(ctx, d, confirm)
		return
	}
	p := &sentBatch{decided: d, waiting: 1, ctx: ctx}
	d.source.holders.Add(1)
	t.update(func() []*sentBatch {
		stop := context.AfterFunc(ctx, func() { t.recall(p, ctx.Err()) })
		p.settle = func(err error) {
			stop()
			// An error ends ctx, which must come before the batch is passed over.
			confirm(err)
			t.mu.Lock()
			p.settled = true
			t.mu.Unlock()
			d.source.Release()
		}
		for _, s := range t.subscriptions {
			switch {
			case !d.isFor(s.filter):
			case s.wanted:
				s.queue = append(s.queue, p)
				p.waiting++
				s.wake.Send()
			default:
				s.missed += int64(len(d.rows))
			}
		}
		return []*sentBatch{p}
	})
}

// update makes a change under mu, which returns the batches that one subscription no longer
// holds. It then confirms those that no other does.
func (t *Topics) update(change func() []*sentBatch) {
	var done []func(error)
	t.mu.Lock()
	for _, p := range change() {
		p.waiting--
		if p.waiting == 0 && p.settle != nil {
			done, p.settle = append(done, p.settle), nil
		}
	}
	t.mu.Unlock()
	for _, settle := range done {
		settle(nil)
	}
}

// recall withdraws a batch whose sender has given up, and will send it again.
func (t *Topics) recall(p *sentBatch, err error) {
	t.mu.Lock()
	settle := p.settle
	p.settle = nil
	t.mu.Unlock()
	if settle != nil {
		settle(err)
	}
}

// subscription is a memory stream's input, and its one reader.
type subscription struct {
	topics *Topics
	filter string
	wake   sleep.Signal

	wanted bool
	// queue holds what is not acknowledged, of which the first read are with the reader.
	queue []*sentBatch
	read  int
	// offset numbers the rows. missed counts those that came while no job was to run.
	offset, missed int64
}

func (s *subscription) Open(_ context.Context, name string, from connect.Position) (connect.Reader, error) {
	if name != "" {
		return nil, errors.New("a memory stream is always shared")
	}
	s.topics.mu.Lock()
	defer s.topics.mu.Unlock()
	s.read, s.offset = 0, max(s.offset, from[0])
	return &reader{s, s.offset}, nil
}

func (s *subscription) Demand(d connect.Demand) {
	s.topics.update(func() []*sentBatch {
		s.wanted = d.Wanted
		// What the reader has is still being finished. Its Close drops the rest of that.
		return s.dropUnlessWanted(s.read)
	})
}

func (s *subscription) dropUnlessWanted(from int) []*sentBatch {
	if s.wanted {
		return nil
	}
	dropped := slices.Clone(s.queue[from:])
	s.queue, s.read = slices.Delete(s.queue, from, len(s.queue)), min(s.read, from)
	for _, p := range dropped {
		if p.settle != nil {
			s.missed += int64(len(p.rows))
		}
	}
	return dropped
}

// Close fails what is undelivered, so that its senders read it again, unless the stream is gone.
func (s *subscription) Close(forget bool) error {
	t := s.topics
	var undelivered []*sentBatch
	t.update(func() (dropped []*sentBatch) {
		t.subscriptions = slices.DeleteFunc(t.subscriptions, func(other *subscription) bool { return other == s })
		dropped, s.queue, s.read = s.queue, nil, 0
		if !forget {
			undelivered, dropped = dropped, nil
		}
		return dropped
	})
	for _, p := range undelivered {
		t.recall(p, errors.New("a stream of the memory topic was closed before its jobs had finished"))
	}
	return nil
}

type reader struct {
	*subscription
	start int64
}

func (r *reader) Start() connect.Position { return connect.Position{0: r.start} }

func (r *reader) Next(ctx context.Context) (*pipeline.Work, error) {
	for ; ctx.Err() == nil; r.wake.Wait(ctx) {
		if delivery := r.take(); delivery != nil {
			return delivery, nil
		}
	}
	return nil, ctx.Err()
}

func (r *reader) take() *pipeline.Work {
	r.topics.mu.Lock()
	defer r.topics.mu.Unlock()
	for r.read < len(r.queue) && r.queue[r.read].void() {
		r.queue = slices.Delete(r.queue, r.read, r.read+1)
	}
	if r.read == len(r.queue) {
		return nil
	}
	p := r.queue[r.read]
	r.read++
	p.source.holders.Add(1)
	chunk := &codecs.Chunk{
		Part: p.decided, Messages: make([][]byte, len(p.rows)), Metadata: make([]codecs.Metadata, len(p.rows)),
		Bytes: p.source.raw.Bytes, OnRelease: p.source.Release,
	}
	for i, message := range p.messages {
		original := &p.source.raw.Metadata[message]
		chunk.Metadata[i] = codecs.Metadata{Offset: r.offset + int64(i), Time: original.Time, Key: original.Key}
		if p.logs != nil {
			chunk.Metadata[i].Log = &p.logs[i]
		}
	}
	r.offset += int64(len(p.rows))
	delivery := &pipeline.Work{Chunk: chunk, Origin: p.sink.topic, Position: r.offset}
	if r.missed > 0 {
		delivery.Gap = &pipeline.Gap{Messages: r.missed, Reason: "they were sent while no job of the stream was to run"}
		r.missed = 0
	}
	return delivery
}

func (r *reader) Ack(work *pipeline.Work) error {
	r.topics.update(func() []*sentBatch {
		n := slices.IndexFunc(r.queue[:r.read], func(p *sentBatch) bool { return p.decided == work.Chunk.Part }) + 1
		done := slices.Clone(r.queue[:n])
		r.queue, r.read = slices.Delete(r.queue, 0, n), r.read-n
		return done
	})
	return nil
}

func (r *reader) Close() error {
	r.topics.update(func() []*sentBatch {
		r.read = 0
		return r.dropUnlessWanted(0)
	})
	return nil
}
