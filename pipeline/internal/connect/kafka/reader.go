//go:build cgo && !nokafka

package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// reportPace is how often a reader tells its group where it is, and its input where the topic ends.
const reportPace = time.Second

var errRecreated = errors.New("the topic was deleted and created again; the new one is read from its start")

// reader reads every partition of one topic for the server, which keeps the offsets. It joins
// no group, and stores offsets under one only so that the usual tools can show its lag.
type reader struct {
	input   *input
	topicID string
	start   connect.Position

	alive      context.Context // ends when Close is called
	stop       context.CancelFunc
	background sync.WaitGroup

	watch endWatch

	// mu guards the consumer, and what follows.
	mu sync.Mutex
	prefetch
	gaps []*pipeline.Work
	turn int

	// acking guards acked, which has the offsets that the group has yet to be told.
	acking sync.Mutex
	acked  connect.Position
}

func (i *input) Open(ctx context.Context, name string, from connect.Position) (connect.Reader, error) {
	config := configOf(i.env, name)
	config.Topics, config.From, config.BatchSize = []string{i.source.Topic}, i.source.From, connect.MaxMessages
	r := &reader{input: i, start: connect.Position{}, acked: connect.Position{}}
	if err := r.connect(ctx, config, i.env.NewAllowance()); err != nil {
		return nil, err
	}
	r.alive, r.stop = context.WithCancel(context.Background())
	c := r.consumer
	if err := c.readSpans(ctx, map[string]bool{i.source.Topic: len(from) > 0}); err != nil {
		return nil, errors.Join(c.hide(err), r.Close())
	}
	ends := connect.Position{}
	for _, id := range c.list() {
		offset, saved := from[id.Number]
		if !saved {
			offset = -1
		}
		r.start[id.Number], ends[id.Number] = c.add(id, offset).offset, c.spans[id].end
	}
	r.topicID = c.ids[i.source.Topic]
	i.ends.Store(&ends)
	c.markConnected()
	r.every(reportPace, r.report)
	r.every(pipeline.IdlePace, r.watchEnds)
	r.every(stallAfter, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.noteStall()
	})
	return r, nil
}

func (r *reader) every(pace time.Duration, do func()) {
	r.background.Go(func() {
		for sleep.For(r.alive, pace) == nil {
			do()
		}
	})
}

func (r *reader) Start() connect.Position { return maps.Clone(r.start) }

// TopicID implements [connect.Identified].
func (r *reader) TopicID() string { return r.topicID }

// Next gives messages of one partition, or while some job has windows, of all in the order of their timestamps.
func (r *reader) Next(ctx context.Context) (*pipeline.Work, error) {
	pauses := sleep.Backoff{Least: time.Millisecond, Most: 20 * time.Millisecond}
	for {
		if work := r.poll(); work != nil {
			return work, nil
		}
		if c := r.consumer; c.hasEnded() {
			return nil, c.hide(context.Cause(c.input))
		}
		if err := sleep.For(ctx, pauses.Next()); err != nil {
			r.mu.Lock()
			r.withdraw()
			r.mu.Unlock()
			return nil, err
		}
	}
}

// poll returns work if there is any.
func (r *reader) poll() *pipeline.Work {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, topic := r.consumer, r.input.source.Topic
	if time.Since(c.polled) >= pollPace {
		c.poll(0)
	}
	r.checkTopic(discoverPace)
	for int(c.counts[topic]) > len(c.cursors) && !c.hasEnded() {
		r.stopFetching()
		c.add(Partition{topic, int32(len(c.cursors))}, -1)
	}
	r.noteEnds()
	if c.hasEnded() || !r.startFetching() {
		return nil
	}
	if c.anyOutOfRange() {
		c.skipDeleted(r.resume)
	}
	if len(r.gaps) > 0 {
		gap := r.gaps[0]
		r.gaps = r.gaps[1:]
		return gap
	}
	b := r.read()
	if b != nil && !r.checkTopic(trustFor) {
		b.release()
		return nil
	}
	r.account(b)
	if b == nil {
		return nil
	}
	return b.work
}

// checkTopic ends the input unless the topic is still the same, by an answer that is at most so old.
func (r *reader) checkTopic(age time.Duration) bool {
	r.consumer.refresh(age)
	outdated := r.consumer.outdated()
	if outdated {
		r.consumer.end(errRecreated)
	}
	return !outdated
}

// resume goes on past deleted messages, and reports them as a gap.
func (r *reader) resume(cur *cursor, logStart int64) (int64, error) {
	if logStart <= cur.offset {
		return cur.offset, fmt.Errorf("%s does not reach the saved offset %d, so its log was cut or replaced", cur.id, cur.offset)
	}
	gap := &pipeline.Gap{Messages: logStart - cur.offset, Reason: fmt.Sprintf("the broker deleted them from partition %d before they were read", cur.id.Number)}
	r.gaps = append(r.gaps, &pipeline.Work{Chunk: new(codecs.Chunk), Origin: cur.id.Topic, Partition: cur.id.Number, Position: logStart, Gap: gap})
	return logStart, nil
}

func (r *reader) read() *batch {
	c, room := r.consumer, r.batchBytes()
	if len(c.cursors) > 1 && !r.input.unordered.Load() {
		if b := c.merge(c.cursors, connect.MaxMessages, room, 0); b != nil {
			b.work.Ends = connect.Position{}
			for _, m := range b.chunk.Metadata {
				b.work.Ends[m.Log.Partition] = m.Offset + 1
			}
			return b
		}
		return nil
	}
	for range c.cursors {
		r.turn = (r.turn + 1) % len(c.cursors)
		if b := c.merge(c.cursors[r.turn:r.turn+1], connect.MaxMessages, room, 0); b != nil {
			return b
		}
	}
	return nil
}

func (r *reader) Ack(work *pipeline.Work) error {
	r.acking.Lock()
	defer r.acking.Unlock()
	maps.Copy(r.acked, connect.Ends(work))
	return nil
}

// report tells the input where the topic ends, and the group what is acknowledged, for as long as that is allowed.
func (r *reader) report() {
	c, ends := r.consumer, maps.Clone(r.input.Ends(""))
	r.mu.Lock()
	ids, fetching := c.owned(), !r.stopped && r.activity != connect.Stalled
	r.mu.Unlock()
	for id, end := range c.ends(ids, !fetching) {
		if end >= 0 {
			ends[id.Number] = end
		}
	}
	r.input.ends.Store(&ends)

	var offsets []rd.TopicPartition
	r.acking.Lock()
	for number, offset := range r.acked {
		offsets = append(offsets, Partition{r.input.source.Topic, number}.at(rd.Offset(offset)))
	}
	clear(r.acked)
	r.acking.Unlock()
	if len(offsets) > 0 && !c.groupDenied.Load() {
		if _, err := c.client.CommitOffsets(offsets); err != nil && !c.ignores(err) {
			c.warn("cannot show the position to the group", err.Error())
		}
	}
}

// Close frees the fetched messages at once, and disconnects as soon as the brokers allow.
func (r *reader) Close() error {
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopFetching()
	r.allowance.Close()
	go func() {
		r.background.Wait()
		r.consumer.disconnect()
	}()
	return nil
}
