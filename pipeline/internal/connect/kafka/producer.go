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
	"sync/atomic"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// A message's report comes back with a ticket, which is its pending write's number, doubled. deadBit marks that of a dead letter.
const deadBit = 1

var errDropped = errors.New("the producer was closed")

// producer sends the parts of outputs, and turns delivery reports into confirmations. A part goes to
// the route of its label or to the output topic. One with a fault sends its message to the dead-letter
// topic, and so does one that its topic can never take, which is also listed in the output's Refused.
// Keys hash as in the Java client, and a part with no key follows its input's partition.
//
// Its locks are taken in the order writing, queueing, mu.
type producer struct {
	*connection
	// These count messages as they are reported.
	produced, deadLetters, failures atomic.Int64
	// learned says that a refusal has shown how to do better.
	learned atomic.Bool

	// writing is held while a pending write's messages are made. It guards what follows.
	writing sync.Mutex
	topics  map[string]*outputTopic
	// room is the most bytes of a key and a value that librdkafka queues. If it compresses, only the broker knows a message's size.
	room       int
	compresses bool
	// described is when the topics' settings were read.
	described time.Time

	// queueing is held to queue messages and to replace the client. Under exactly-once
	// delivery only the dispatcher replaces it, and so reads it freely.
	queueing   sync.Mutex
	client     *native.Producer // nil when no topic is written
	stopTokens func()
	closed     bool

	// mu guards what follows, and the pending writes.
	mu      sync.Mutex
	started uint64
	writes  map[uint32]*pendingWrite
	// batchBytes is the most that a batch may hold, and openBatchBytes what the producer was made with.
	batchBytes, openBatchBytes int
	// refusals outlive their writes under exactly-once delivery, where the input is read again.
	refusals map[itemID]refusal
	// resending says that resend is due.
	resending bool
}

// outputTopic is a topic that is written.
type outputTopic struct {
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

	// producer.mu guards these.
	pending int  // queued less reported; reports may run ahead
	sealed  bool // no more is queued, so the work is no longer read
	err     error
	unwatch func() bool
	// unsent are the messages that resend is to make again.
	unsent   map[item]bool
	refusals map[itemID]refusal
	ordinals []int

	// producer.writing guards these. refused says why a topic cannot take a part. letters gives, by message, the part that its dead letter goes with.
	refused map[int]string
	letters map[int]int
}

// item is a message of a pending write: a part's decision, or the dead letter that goes with the part.
type item struct {
	part int
	dead bool
}

func (w *pendingWrite) ticket() uint32 { return uint32(w.number << 1) }

func newProducer(conn *connection) *producer {
	p := &producer{connection: conn, topics: map[string]*outputTopic{}, writes: map[uint32]*pendingWrite{}, refusals: map[itemID]refusal{}}
	p.readLimits()
	for _, topic := range p.config.outputs() {
		p.topics[topic] = &outputTopic{name: topic}
	}
	return p
}

// connect checks the topics, learns their partitions and limits, and makes batches that all of them take.
func (p *producer) connect(ctx context.Context) error {
	err := p.open(ctx)
	for _, to := range p.topics {
		if err == nil {
			to.partitions, err = p.findTopic(ctx, p.config.outputBrokers(), "output", to.name, p.client.Partitions)
		}
	}
	if err != nil {
		return err
	}
	p.describeTopics()
	if p.batchesTooLarge() {
		return p.open(ctx)
	}
	return nil
}

// open makes the client, or a new one in its place. The old one's reports never come.
func (p *producer) open(ctx context.Context) error {
	p.queueing.Lock()
	defer p.queueing.Unlock()
	p.closeClient()
	if len(p.topics) == 0 || p.closed {
		return nil
	}
	p.mu.Lock()
	p.openBatchBytes = p.batchBytes
	settings := append(p.config.producerSettings(), map[string]string{"batch.size": strconv.Itoa(p.batchBytes)})
	p.mu.Unlock()
	client, err := native.NewProducer(settings, p.config.outputs(), native.Listener{Report: p.report, Error: p.note, Log: p.log})
	if err != nil {
		return fmt.Errorf("the producer's properties: %w", err)
	}
	if p.stopTokens, err = p.supplyTokens(ctx, p.config.producerProperties(), client.SetToken); err != nil {
		client.Close()
		return err
	}
	p.client = client
	return nil
}

func (p *producer) closeClient() {
	if p.client != nil {
		p.stopTokens()
		p.client.Close()
		p.client = nil
	}
}

// close ends the producer for good, and fails the pending writes that are under way.
func (p *producer) close() {
	p.queueing.Lock()
	p.closed = true
	p.closeClient()
	p.queueing.Unlock()
	p.failAll(errDropped)
}

func (p *producer) failAll(err error) {
	p.mu.Lock()
	tickets := slices.Collect(maps.Keys(p.writes))
	p.mu.Unlock()
	for _, ticket := range tickets {
		p.update(ticket, func(w *pendingWrite) {
			w.fail(err)
			w.pending = 0
		})
	}
}

// barrier returns when no more output of the revoked domains can be queued.
func (p *producer) barrier() {
	p.queueing.Lock()
	defer p.queueing.Unlock()
}

// send produces the output of a work's first messages. done is called once.
func (p *producer) send(ctx context.Context, out *pipeline.Output, messages int, done func(error)) {
	p.writing.Lock()
	defer p.writing.Unlock()
	w := &pendingWrite{ctx: ctx, out: out, messages: messages, done: done, refusals: p.refusals}
	w.unsent, w.refused, w.letters = map[item]bool{}, map[int]string{}, map[int]int{}
	if !p.config.ExactlyOnce {
		w.refusals = map[itemID]refusal{}
	}
	p.mu.Lock()
	p.started++
	w.number = p.started
	p.writes[w.ticket()] = w
	p.mu.Unlock()
	p.seal(w, p.produce(w, nil))
}

// queue calls produce until the producer has had room for everything.
func (p *producer) queue(w *pendingWrite, produce func(*native.Producer) (int, error)) error {
	for {
		n, err := 0, errDropped
		p.queueing.Lock()
		if p.client != nil && !w.out.Work.Domain.Revoked() {
			n, err = produce(p.client)
		}
		p.queueing.Unlock()
		p.update(w.ticket(), func(w *pendingWrite) { w.pending += n })
		switch {
		case !is(err, rd.ErrQueueFull):
			return err
		case w.ctx.Err() != nil:
			return w.ctx.Err()
		}
		time.Sleep(time.Millisecond)
	}
}

// seal says that all is queued, or why not.
func (p *producer) seal(w *pendingWrite, err error) {
	p.update(w.ticket(), func(w *pendingWrite) {
		w.sealed = true
		w.fail(err)
		if w.unwatch == nil {
			w.unwatch = context.AfterFunc(w.ctx, func() { p.update(w.ticket(), func(w *pendingWrite) { w.fail(w.ctx.Err()) }) })
		}
	})
}

// report takes the outcome of one batch of the producer's.
func (p *producer) report(batch []native.Report) {
	split, suspects := p.learnFrom(batch), 1
	if !namesInvalid(batch) {
		suspects = len(batch)
	}
	for _, r := range batch {
		it := item{r.Part, r.Ticket&deadBit != 0}
		again := isRefusal(r.Err) || interrupted(r.Err)
		switch {
		case again:
		case r.Err != nil:
			p.failures.Add(int64(r.Count))
		case it.dead:
			p.deadLetters.Add(int64(r.Count))
		default:
			p.produced.Add(int64(r.Count))
		}
		p.update(r.Ticket&^deadBit, func(w *pendingWrite) {
			w.pending -= r.Count
			if isRefusal(r.Err) && !split {
				p.noteRefusal(w, it, r, suspects)
			}
			if again {
				p.sendAgain(w, it, r.Err)
			} else {
				w.fail(undelivered(it.dead, r.Err))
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
func (w *pendingWrite) fail(err error) {
	if w.err == nil || permanent(err) && !permanent(w.err) {
		w.err = err
	}
}

// update changes a pending write that is still under way, and ends it if its outcome is known.
func (p *producer) update(ticket uint32, change func(*pendingWrite)) {
	p.mu.Lock()
	w := p.writes[ticket]
	if w != nil {
		change(w)
	}
	over := w != nil && w.sealed && p.outcomeKnown(w)
	if over {
		delete(p.writes, ticket)
	}
	p.mu.Unlock()
	if over {
		w.unwatch()
		w.done(w.err)
	}
}

// outcomeKnown waits for the other reports where they may say more. A refusal purges
// the rest of its transaction, which may be reported first.
func (p *producer) outcomeKnown(w *pendingWrite) bool {
	if w.err == nil {
		return w.pending == 0 && len(w.unsent) == 0
	}
	mayHideRefusal := errors.Is(w.err, errRefused) || is(w.err, rd.ErrPurgeQueue, rd.ErrPurgeInflight, rd.ErrState)
	return w.pending == 0 || !p.config.ExactlyOnce || !mayHideRefusal || w.ctx.Err() != nil
}
