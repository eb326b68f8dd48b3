//go:build cgo && !nokafka

package kafka

import (
	"fmt"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
	"github.com/sluice-rules/sluice/pipeline/internal/merge"
)

// gather makes a batch for each partition that has messages in the queue that they share.
// It takes up to limit messages in all, and waits only if there are none.
func (c *consumer) gather(limit int, wait time.Duration) (made []*batch) {
	for _, cur := range c.cursors {
		cur.filling = nil
	}
	for room := maxBatchBytes; limit > 0 && room > 0; wait = 0 {
		messages := c.queues[Partition{}].Fetch(limit, room, wait, c.config.Headers.required.Load())
		if len(messages) == 0 {
			break
		}
		limit -= len(messages)
		var source native.Source
		var at int
		var owned bool
		for i := range messages {
			m := &messages[i]
			if i == 0 || m.Source() != source {
				source = m.Source()
				at, owned = c.find(Partition{source.Topic(), source.Partition})
			}
			if !owned || !c.admit(c.cursors[at], m) {
				if c.hasEnded() {
					return made
				}
				continue
			}
			cur := c.cursors[at]
			if cur.filling == nil || cur.filling.work.Replay != cur.replaying() {
				cur.filling = newBatch(cur, &c.config)
				made = append(made, cur.filling)
			}
			room -= cur.filling.take(cur, m, nil)
		}
	}
	return made
}

// merge makes one batch of some partitions, in the order of their messages' timestamps, or
// returns nil. The batch is all replay or has none, and has up to limit messages and about room
// bytes. Only its first message is waited for. The partitions' queues must be apart.
func (c *consumer) merge(cursors []*cursor, limit, room int, wait time.Duration) (b *batch) {
	for i := range merge.Order(len(cursors), func(i int) merge.Head { return c.peek(cursors[i], wait) }) {
		cur := cursors[i]
		if b == nil {
			b, wait = newBatch(cur, &c.config), 0
		} else if len(b.chunk.Messages) == limit || b.chunk.Bytes >= room || b.work.Replay != cur.replaying() {
			break
		}
		var log *codecs.Log
		if len(cursors) > 1 {
			log = &cur.log
		}
		b.take(cur, &cur.held[0], log)
		cur.held = cur.held[1:]
	}
	return b
}

// peek says what is known of a partition's next message, which is then the first that it holds.
func (c *consumer) peek(cur *cursor, wait time.Duration) merge.Head {
	for !c.hasEnded() && !cur.outOfRange {
		switch {
		case len(cur.held) == 0:
		case !c.admit(cur, &cur.held[0]):
			cur.held = cur.held[1:]
			continue
		case cur.replaying():
			return merge.Head{State: merge.Replay, Millis: cur.held[0].Millis()}
		default:
			return merge.Head{State: merge.New, Millis: cur.held[0].Millis()}
		}
		if cur.heard && cur.offset >= max(cur.end, cur.replayTo) {
			return merge.Head{State: merge.Idle}
		}
		if cur.atEnd {
			wait = 0
		}
		cur.held, wait = c.queues[cur.id].Fetch(c.config.BatchSize, maxBatchBytes, wait, c.config.Headers.required.Load()), 0
		if len(cur.held) == 0 && cur.atEnd {
			return merge.Head{State: merge.Idle}
		} else if len(cur.held) == 0 {
			break
		}
	}
	return merge.Head{State: merge.Unknown}
}

// admit reports whether a message is to be taken. Otherwise it heeds what that says of the partition.
func (c *consumer) admit(cur *cursor, m *native.Message) bool {
	code, offset := m.Code(), m.Offset()
	switch {
	case cur.outOfRange:
		return false
	case code != rd.ErrNoError && code != rd.ErrPartitionEOF:
		c.fetchFailed(cur, rd.NewError(code, string(m.Value()), false))
		return false
	}
	cur.heard, cur.atEnd = true, code == rd.ErrPartitionEOF
	if cur.replaying() {
		switch {
		case offset >= cur.replayTo:
			cur.offset = cur.replayTo
		case cur.atEnd:
			// The log ends before the group's offset.
			cur.outOfRange = true
			return false
		default:
			return offset >= cur.offset
		}
	}
	switch {
	case offset >= cur.end || cur.atEnd:
		cur.offset = max(cur.offset, min(offset, cur.end))
		return false
	case offset >= cur.offset:
		return true
	case c.config.ConsumerConf[resetProperty] == earliest:
		// librdkafka has gone back to the log's start.
		cur.replayTo = 0
		return true
	}
	// A cooperative rebalance can fetch the last message again.
	return false
}

// fetchFailed ends the input unless librdkafka fetches the same offset again.
// After most errors of its own, such as a batch that it cannot unpack, it moves on.
func (c *consumer) fetchFailed(cur *cursor, err rd.Error) {
	retried := err.Code() >= rd.ErrUnknown || is(err, rd.ErrTransport, rd.ErrTimedOut, rd.ErrUnknownTopic, rd.ErrUnknownPartition)
	switch {
	case is(err, rd.ErrAutoOffsetReset, rd.ErrOffsetOutOfRange, rd.ErrLogTruncation):
		// The cause may be a new topic, which the caller looks for first.
		c.refresh(0)
		cur.outOfRange = true
	case retried && !permanent(err):
		c.note(err)
	default:
		c.end(fmt.Errorf("%s: cannot read offset %d: %w", cur.id, cur.offset, err))
	}
}
