//go:build cgo && !nokafka

package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// deadBit marks the tickets of dead letters. A pending write's own ticket is even.
const deadBit = 1

var errDropped = errors.New("the producer was closed")

// sender owns the producer, and turns its delivery reports into confirmations.
// Its locks are taken in the order writing, gate, mu.
type sender struct {
	client *Client

	// writing is held while a pending write's messages are made. It guards the outlets and limits.
	writing sync.Mutex
	topics  map[string]*outlet
	limits  limits

	// gate is held to queue messages and to replace the producer. Under exactly-once
	// delivery only the poller replaces it, and so reads it freely.
	gate       sync.Mutex
	producer   *native.Producer // nil when no topic is written
	stopTokens func()
	closed     bool

	mu      sync.Mutex
	started uint64
	flights map[uint32]*pendingWrite
	// batchBytes is the most that a batch may hold, and openBatchBytes what the producer was made with.
	batchBytes, openBatchBytes int
	// verdicts outlive their flights under exactly-once delivery, where the input is read again.
	verdicts map[itemID]verdict
	// learned says that a refusal has shown how to do better, and resending that resend is due.
	learned, resending bool
}

// outlet is a topic that is written.
type outlet struct {
	name string
	// partitions is the count on Connect. Keeping it keeps keyless output in order.
	partitions int32
	records    native.Records
	// room is the most bytes of a key and a value that it may take. needsKey is for a compacted topic.
	room     int
	needsKey bool
}

// pendingWrite is the messages of one work on their way to the brokers.
type pendingWrite struct {
	number uint64
	ctx    context.Context
	out    *pipeline.Output
	// messages is how many of the work's are to be sent.
	messages int
	done     func(error)

	// sender.mu guards these.
	pending int  // queued less reported; reports may run ahead
	sealed  bool // no more is queued, so the work is no longer read
	err     error
	unwatch func() bool
	// unsent are the messages that resend is to make again.
	unsent   map[item]bool
	verdicts map[itemID]verdict
	ordinals []int

	// sender.writing guards these. letters gives, by message, the part that its dead letter goes with.
	refused map[int]error
	letters map[int]int
}

// item is a message of a pending write: a part's decision, or the dead letter that goes with the part.
type item struct {
	part int
	dead bool
}

func (f *pendingWrite) ticket() uint32 { return uint32(f.number << 1) }

func newSender(c *Client) *sender {
	s := &sender{client: c, topics: map[string]*outlet{}, flights: map[uint32]*pendingWrite{}, verdicts: map[itemID]verdict{}}
	s.limits, s.batchBytes = limitsOf(c.config.producerSettings())
	for _, topic := range c.config.outputs() {
		s.topics[topic] = &outlet{name: topic}
	}
	return s
}

// open makes the producer, or a new one in its place. The old one's reports never come.
func (s *sender) open(ctx context.Context) error {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.closeProducer()
	if len(s.topics) == 0 || s.closed {
		return nil
	}
	config, journal := &s.client.config, s.client.journal
	s.mu.Lock()
	s.openBatchBytes = s.batchBytes
	settings := append(config.producerSettings(), native.Setting{Name: "batch.size", Value: strconv.Itoa(s.batchBytes)})
	s.mu.Unlock()
	producer, err := native.NewProducer(settings, config.outputs(), native.Listener{Report: s.report, Error: journal.note, Log: journal.log})
	if err != nil {
		return fmt.Errorf("the producer's properties: %w", err)
	}
	if s.stopTokens, err = s.client.supplyTokens(ctx, config.producerProperties(), producer.SetToken); err != nil {
		producer.Close()
		return err
	}
	s.producer = producer
	return nil
}

func (s *sender) closeProducer() {
	if s.producer != nil {
		s.stopTokens()
		s.producer.Close()
		s.producer = nil
	}
}

// close ends the sender for good, and fails the pending writes that are under way.
func (s *sender) close() {
	s.gate.Lock()
	s.closed = true
	s.closeProducer()
	s.gate.Unlock()
	s.failAll(errDropped)
}

func (s *sender) failAll(err error) {
	s.mu.Lock()
	tickets := slices.Collect(maps.Keys(s.flights))
	s.mu.Unlock()
	for _, ticket := range tickets {
		s.update(ticket, func(f *pendingWrite) {
			f.fail(err)
			f.pending = 0
		})
	}
}

// barrier returns when no more output of the revoked domains can be queued.
func (s *sender) barrier() {
	s.gate.Lock()
	defer s.gate.Unlock()
}

// send produces the output of a work's first messages. done is called once.
func (s *sender) send(ctx context.Context, out *pipeline.Output, messages int, done func(error)) {
	s.writing.Lock()
	defer s.writing.Unlock()
	f := &pendingWrite{ctx: ctx, out: out, messages: messages, done: done}
	s.mu.Lock()
	s.started++
	f.number = s.started
	if s.client.config.ExactlyOnce {
		f.verdicts = s.verdicts
	}
	s.flights[f.ticket()] = f
	s.mu.Unlock()
	s.seal(f, s.produce(f, nil))
}

// queue calls produce until the producer has had room for everything.
func (s *sender) queue(f *pendingWrite, produce func(*native.Producer) (int, error)) error {
	for {
		n, err := 0, errDropped
		s.gate.Lock()
		if s.producer != nil && !f.out.Work.Domain.Revoked() {
			n, err = produce(s.producer)
		}
		s.gate.Unlock()
		s.update(f.ticket(), func(f *pendingWrite) { f.pending += n })
		switch {
		case !is(err, rd.ErrQueueFull):
			return err
		case f.ctx.Err() != nil:
			return f.ctx.Err()
		}
		time.Sleep(time.Millisecond)
	}
}

// seal says that all is queued, or why not.
func (s *sender) seal(f *pendingWrite, err error) {
	s.update(f.ticket(), func(f *pendingWrite) {
		f.sealed = true
		f.fail(err)
		if f.unwatch == nil {
			f.unwatch = context.AfterFunc(f.ctx, func() { s.update(f.ticket(), func(f *pendingWrite) { f.fail(f.ctx.Err()) }) })
		}
	})
}

// report takes the fate of one batch of the producer's.
func (s *sender) report(batch []native.Report) {
	c, split := s.client, s.learnFrom(batch)
	suspects := 1
	if !namesCulprits(batch) {
		suspects = len(batch)
	}
	for _, r := range batch {
		it := item{r.Part, r.Ticket&deadBit != 0}
		again := refusal(r.Err) || interrupted(r.Err)
		c.locked(func() {
			switch {
			case again:
			case r.Err != nil:
				c.status.DeliveryErrors += int64(r.Count)
			case it.dead:
				c.status.DeadLetters += int64(r.Count)
			default:
				c.status.Produced += int64(r.Count)
			}
		})
		s.update(r.Ticket&^deadBit, func(f *pendingWrite) {
			f.pending -= r.Count
			if refusal(r.Err) && !split {
				s.noteVerdict(f, it, r, suspects)
			}
			if again {
				s.sendAgain(f, it, r.Err)
			} else {
				f.fail(undelivered(it.dead, r.Err))
			}
		})
	}
}

func undelivered(dead bool, err error) error {
	switch {
	case err == nil:
		return nil
	case dead:
		return fmt.Errorf("a dead letter was not delivered: %w", err)
	}
	return fmt.Errorf("a decision was not delivered: %w", err)
}

// fail keeps the error that says most: one refusal makes others fail after it.
func (f *pendingWrite) fail(err error) {
	if f.err == nil || permanent(err) && !permanent(f.err) {
		f.err = err
	}
}

// update changes a pending write that is still under way, and ends it if its fate is known.
func (s *sender) update(ticket uint32, change func(*pendingWrite)) {
	s.mu.Lock()
	f := s.flights[ticket]
	if f != nil {
		change(f)
	}
	over := f != nil && f.sealed && s.fateKnown(f)
	if over {
		delete(s.flights, ticket)
	}
	s.mu.Unlock()
	if over {
		f.unwatch()
		f.done(f.err)
	}
}

// fateKnown waits for the other reports where they may say more. A refusal purges
// the rest of its transaction, which may be reported first.
func (s *sender) fateKnown(f *pendingWrite) bool {
	if f.err == nil {
		return f.pending == 0 && len(f.unsent) == 0
	}
	mayHideRefusal := errors.Is(f.err, errRefused) || is(f.err, rd.ErrPurgeQueue, rd.ErrPurgeInflight, rd.ErrState)
	return f.pending == 0 || !s.client.config.ExactlyOnce || !mayHideRefusal || f.ctx.Err() != nil
}
