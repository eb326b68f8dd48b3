//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

const (
	// pollPace is how often rebalances and errors are looked for.
	pollPace = 10 * time.Millisecond
	// retryPause is the time between two tries of a request while the consumer runs.
	retryPause = 100 * time.Millisecond
)

// consumer reads the partitions that it is given, from the offsets that it is given. It does not
// know where those are kept, or what becomes of its batches. It fetches ahead only up to a limit,
// so a caller that stops reading stops the fetching.
//
// One goroutine uses it at a time. Any may call end, hasEnded and ends, and commit through the client.
type consumer struct {
	*connection
	*topics
	client     *rd.Consumer
	stopTokens func()

	// cursors are in the order of their partitions.
	cursors []*cursor
	// With apart, each partition has a queue of its own, whose limit holds back one that is
	// ahead in a merge. Otherwise all use the one that is under the zero Partition.
	apart  bool
	queues map[Partition]*native.Queue
	polled time.Time

	// subscribes says that a group gives it its partitions. Otherwise it goes on when groupDenied.
	subscribes  bool
	groupDenied atomic.Bool

	// input is cancelled by end, with the first reason why nothing more is read.
	input context.Context
	end   context.CancelCauseFunc
}

// cursor is the reading of one partition.
type cursor struct {
	id      Partition
	log     codecs.Log
	topicID string

	offset        int64 // of the next message
	replayTo      int64 // messages before it only rebuild the windows
	end           int64 // messages from here on are not read
	fromBeginning bool  // the first fetch asks for the log's start, wherever that is by then
	heard         bool  // the brokers have given a message or the partition's end
	atEnd         bool  // the last that they gave was the end
	outOfRange    bool  // the log does not have the offset, so nothing is fetched

	// held is fetched and waits for its turn in a merge. filling is its batch in a round of gather.
	held    []native.Message
	filling *batch
}

func (c *cursor) replaying() bool { return c.offset < c.replayTo }

// start is where fetching begins or resumes.
func (c *cursor) start() rd.TopicPartition {
	if c.fromBeginning && !c.heard {
		return c.id.at(rd.OffsetBeginning)
	}
	return c.id.at(rd.Offset(c.offset))
}

// newConsumer checks the brokers, the credentials and the input topics. ctx bounds only this call.
func newConsumer(ctx context.Context, conn *connection, apart, subscribes bool) (_ *consumer, err error) {
	c := &consumer{connection: conn, apart: apart, subscribes: subscribes, queues: map[Partition]*native.Queue{}}
	c.input, c.end = context.WithCancelCause(context.Background())
	if c.client, err = rd.NewConsumer(c.config.consumerSettings(apart)); err != nil {
		return nil, fmt.Errorf("the consumer's properties: %w", err)
	}
	go func() {
		for line := range c.client.Logs() {
			c.log(line.Level, line.Message)
		}
	}()
	conn.listen = c.poll
	if c.stopTokens, err = c.supplyTokens(ctx, c.config.ConsumerConf, c.client.SetOAuthBearerToken); err != nil {
		return nil, errors.Join(err, c.client.Close())
	}
	if c.topics, err = findTopics(ctx, conn, c.client); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *consumer) close() error {
	for _, queue := range c.queues {
		queue.Close()
	}
	c.stopTokens()
	return c.client.Close()
}

// disconnect is close for when nobody waits for it.
func (c *consumer) disconnect() {
	if err := c.close(); err != nil {
		c.warn("cannot disconnect", err.Error())
	}
}

func (c *consumer) hasEnded() bool { return c.input.Err() != nil }

// poll serves what the client has other than messages. A group's rebalances run inside it.
func (c *consumer) poll(wait time.Duration) {
	for event := c.client.Poll(int(wait.Milliseconds())); event != nil; event = c.client.Poll(0) {
		switch e := event.(type) {
		case rd.Error:
			if e.IsFatal() || permanent(e) && !c.ignores(e) {
				c.end(fmt.Errorf("group %q: %w", c.config.GroupID, e))
			} else if !permanent(e) {
				c.note(e)
			}
		case *rd.Message:
			c.end(fmt.Errorf("internal error: a message of %s went past its queue", idOf(e.TopicPartition)))
		}
	}
	c.polled = time.Now()
}

// ignores reports whether an error denies a group that the consumer does not need.
// librdkafka looks for the group's coordinator in any case.
func (c *consumer) ignores(err error) bool {
	ignored := !c.subscribes && is(err, rd.ErrGroupAuthorizationFailed)
	if ignored && !c.groupDenied.Swap(true) && c.config.GroupID != "" {
		c.config.Logger.Info("reading goes on without permission for the group, which only shows the lag to Kafka's tools", "group", c.config.GroupID)
	}
	return ignored
}

// add makes a partition's cursor at a stored offset, or for a negative one where its span starts.
func (c *consumer) add(id Partition, stored int64) *cursor {
	cur := &cursor{id: id, log: codecs.Log{Topic: id.Topic, Partition: id.Number}, topicID: c.ids[id.Topic], offset: stored, end: math.MaxInt64}
	span := c.spans[id]
	if stored < 0 {
		cur.offset, cur.fromBeginning = span.start, !span.skips
	}
	if c.config.UntilEnd {
		cur.end = span.end
	}
	at, _ := c.find(id)
	c.cursors = slices.Insert(c.cursors, at, cur)
	return cur
}

func (c *consumer) find(id Partition) (int, bool) {
	return slices.BinarySearchFunc(c.cursors, id, func(cur *cursor, id Partition) int { return cur.id.compare(id) })
}

// outdated reports whether a cursor is in a topic that has been created again.
func (c *consumer) outdated() bool {
	return len(c.deleted) > 0 && slices.ContainsFunc(c.cursors, func(cur *cursor) bool { return c.deleted[cur.topicID] })
}

func (c *consumer) cooperative() bool { return c.client.GetRebalanceProtocol() == "COOPERATIVE" }

// start begins to fetch at some cursors. Unless the consumer is cooperative, they must be all of them.
func (c *consumer) start(cursors []*cursor) error {
	assign := c.client.Assign
	if c.cooperative() {
		assign = c.client.IncrementalAssign
	}
	// The end of an earlier assignment detaches its partitions, and may come as late as this one.
	if err := c.attach(cursors); err != nil {
		return err
	}
	if err := assign(startsOf(cursors)); err != nil {
		return err
	}
	return c.attach(cursors)
}

// attach directs the partitions' messages to their queues.
func (c *consumer) attach(cursors []*cursor) error {
	for _, cur := range cursors {
		var key Partition
		if c.apart {
			key = cur.id
		}
		if c.queues[key] == nil {
			queue, err := native.NewQueue(c.client)
			if err != nil {
				return err
			}
			c.queues[key] = queue
		}
		if err := c.queues[key].Attach(cur.id.Topic, cur.id.Number); err != nil {
			return fmt.Errorf("%s: %w", cur.id, err)
		}
	}
	return nil
}

// stop ends all fetching, and frees what was fetched ahead. The cursors stay.
func (c *consumer) stop() error {
	defer c.drain()
	if c.cooperative() {
		return c.client.IncrementalUnassign(startsOf(c.cursors))
	}
	return c.client.Unassign()
}

// drain empties the queues. Errors that stopped partitions left there do not go stale as their messages do.
func (c *consumer) drain() {
	for _, cur := range c.cursors {
		cur.held, cur.atEnd, cur.outOfRange = nil, false, false
	}
	for _, queue := range c.queues {
		queue.Drain()
	}
}

func (c *consumer) anyOutOfRange() bool {
	return slices.ContainsFunc(c.cursors, func(cur *cursor) bool { return cur.outOfRange })
}

// skipDeleted moves the cursors that are out of range to where resume says, which is given the
// log's start. Its error ends the input. A failure to ask the brokers leaves all as it was.
func (c *consumer) skipDeleted(resume func(cur *cursor, logStart int64) (int64, error)) {
	starts, err := offsetsAt(c.client, c.owned(), rd.OffsetBeginning, requestWait)
	if err != nil && !permanent(err) {
		c.warn("cannot find the start of the log; retrying", err.Error())
		time.Sleep(retryPause)
		return
	}
	for _, cur := range c.cursors {
		// One that has not failed yet would do so next, unless it finds the log's start by itself.
		findsStart := cur.fromBeginning && !cur.heard || !cur.replaying() && c.config.ConsumerConf[resetProperty] == earliest
		if err == nil && (cur.outOfRange || cur.offset < starts[cur.id] && !findsStart) {
			cur.offset, err = resume(cur, starts[cur.id])
		}
	}
	// A partition that is out of range cannot seek, and is assigned anew.
	if err == nil {
		err = cmp.Or(c.stop(), c.start(c.cursors))
	}
	if err != nil {
		c.end(err)
	}
}

// ends returns where partitions end. Fetches bring that for free, and with ask the brokers are asked.
func (c *consumer) ends(ids []Partition, ask bool) map[Partition]int64 {
	if ask && len(ids) > 0 {
		if ends, err := offsetsAt(c.client, ids, rd.OffsetEnd, time.Second); err == nil {
			return ends
		}
	}
	ends := map[Partition]int64{}
	for _, id := range ids {
		_, ends[id], _ = c.client.GetWatermarkOffsets(id.Topic, id.Number)
	}
	return ends
}

func (c *consumer) owned() []Partition {
	return mapped(c.cursors, func(cur *cursor) Partition { return cur.id })
}

func startsOf(cursors []*cursor) []rd.TopicPartition { return mapped(cursors, (*cursor).start) }

func mapped[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, entry := range list {
		converted[i] = convert(entry)
	}
	return converted
}
