//go:build cgo && !nokafka

package kafka

import (
	"fmt"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

const (
	// mergePace is how often a merge looks at partitions that are all at their ends.
	mergePace = 2 * time.Millisecond
	// maxAhead is how far a timestamp may be ahead of the clock and still keep its
	// partition waiting in a merge.
	maxAhead = 10 * time.Second
)

// read makes batches from the messages that are there. A round is read without the
// lock, and published at its end.
func (p *poller) read() {
	wait := p.config.PollTimeout
	if p.config.ExactlyOnce {
		wait = min(wait, controlPace)
	}
	if p.config.Scope != ProcessScope {
		p.gather(wait)
	} else if len(p.groups) == 0 {
		p.rest()
	} else {
		for _, l := range p.groups {
			p.merge(l.members, wait)
		}
	}
	if len(p.made) > 0 {
		// The batches are not offered if their topic turns out to be a new one.
		p.outdated(trustFor)
	}
	p.offered = time.Now()
	p.publish()
}

// gather makes a batch for each partition, from the queue that they share.
func (p *poller) gather(wait time.Duration) {
	for left, room := p.messagesLeft(), maxBatchBytes; left > 0 && room > 0 && !p.hasEnded(); wait = 0 {
		messages := p.queue.Fetch(left, room, wait)
		if len(messages) == 0 {
			break
		}
		left -= len(messages)
		var source native.Source
		var part *partition
		for i := range messages {
			m := &messages[i]
			if i == 0 || m.Source() != source {
				source = m.Source()
				part = p.partitions[Partition{source.Topic(), source.Partition}]
			}
			if part != nil && p.admit(part, m) {
				room -= p.take(part, m)
			} else if p.hasEnded() {
				return
			}
		}
	}
}

// merge makes a batch of all partitions, in the order of their messages' timestamps
// and with all replays first. It takes a message only when every partition has shown
// its next one or is at its end, so the pace of fetching does not change the order.
// Each partition has a queue of its own, whose limit holds back one that is ahead.
func (p *poller) merge(members []*partition, wait time.Duration) {
	for _, part := range members {
		if !p.peek(part, wait) {
			return
		}
	}
	ahead := time.Now().Add(maxAhead).UnixMilli()
	for left, room := p.messagesLeft(), maxBatchBytes; left > 0 && room > 0; left-- {
		var first *partition
		var firstReplays bool
		var firstTime int64
		for _, part := range members {
			if len(part.held) == 0 {
				continue
			}
			replays, at := part.cursor < part.replayTo, part.heldTime(ahead)
			if first == nil || replays && !firstReplays || replays == firstReplays && at < firstTime {
				first, firstReplays, firstTime = part, replays, at
			}
		}
		if first == nil {
			if len(p.ready) == 0 {
				time.Sleep(mergePace)
			}
			return
		}
		room -= p.take(first, &first.held[0])
		first.held = first.held[1:]
		if !p.peek(first, 0) {
			return
		}
	}
}

// heldTime is the timestamp of the message that waits in a merge. One that is past
// ahead counts as none, or it would hold its partition back.
func (p *partition) heldTime(ahead int64) int64 {
	if at := p.held[0].Millis(); at <= ahead {
		return at
	}
	return -1
}

// peek reports whether a partition holds its next message, or is known to have none.
func (p *poller) peek(part *partition, wait time.Duration) bool {
	for !p.hasEnded() && !part.stranded {
		if len(part.held) > 0 {
			if p.admit(part, &part.held[0]) {
				return true
			}
			part.held = part.held[1:]
			continue
		}
		if p.config.UntilEnd && part.heard && part.cursor >= max(part.end, part.replayTo) {
			return true
		}
		if part.atEnd {
			wait = 0
		}
		part.held = p.queues[part.id].Fetch(p.config.BatchSize, maxBatchBytes, wait)
		if len(part.held) == 0 {
			return part.atEnd
		}
		wait = 0
	}
	return false
}

// admit reports whether a message is to be taken, and otherwise heeds what it says.
func (p *poller) admit(part *partition, m *native.Message) bool {
	code, offset := m.Code(), m.Offset()
	p.touch(part)
	switch {
	case part.stranded:
		return false
	case code != rd.ErrNoError && code != rd.ErrPartitionEOF:
		p.fetchFailed(part, rd.NewError(code, string(m.Value()), false))
		return false
	}
	part.heard, part.atEnd = true, code == rd.ErrPartitionEOF
	if part.cursor < part.replayTo {
		switch {
		case offset >= part.replayTo:
			part.cursor = part.replayTo
		case part.atEnd:
			// The log ends before the group's offset.
			part.stranded, p.stranded = true, true
			return false
		default:
			return offset >= part.cursor
		}
	}
	if p.config.UntilEnd && offset >= part.end {
		part.cursor = max(part.cursor, part.end)
		return false
	}
	if part.atEnd {
		part.cursor = max(part.cursor, offset)
		return false
	}
	if offset >= part.cursor {
		return true
	}
	// A cooperative rebalance can fetch the last message again.
	mayGoBack := p.config.ConsumerConf["auto.offset.reset"] == earliest
	if mayGoBack {
		part.replayTo = 0
	}
	return mayGoBack
}

// take adds a message to its partition group's batch, which is all replay or has none, and returns its size.
func (p *poller) take(part *partition, m *native.Message) int {
	l, replay := part.group, part.cursor < part.replayTo
	if l.filling == nil || l.filling.work.Replay != replay {
		l.filling = newBatch(part, p.config.Format)
		l.filling.work.Replay = replay
		p.ready, p.made = append(p.ready, l.filling), append(p.made, l.filling)
	}
	before := l.filling.chunk.Bytes
	l.filling.add(m, part.log)
	part.cursor = m.Offset() + 1
	return l.filling.chunk.Bytes - before
}

func (p *poller) touch(part *partition) {
	if !part.touched {
		part.touched, p.touched = true, append(p.touched, part)
	}
}

// publish counts the round's batches, and then shows how far the partitions are read.
func (p *poller) publish() {
	var restored []*partitionGroup
	p.locked(func() {
		p.status.Paused = false
		for _, b := range p.made {
			l := b.owner
			l.filling, l.open = nil, l.open+1
			if b.work.Replay {
				l.replays++
			}
			l.unsettled += b.fresh()
			p.taken += b.fresh()
		}
		for _, part := range p.touched {
			part.next, part.replaying, part.touched = max(part.cursor, part.replayTo), part.cursor < part.replayTo, false
		}
		for _, part := range p.touched {
			if part.group.settle() {
				restored = append(restored, part.group)
			}
		}
	})
	p.made, p.touched = emptied(p.made), emptied(p.touched)
	for _, l := range restored {
		p.announceRestored(l)
	}
}

// fetchFailed ends the input unless librdkafka fetches the same offset again.
// After most errors of its own, such as a batch that it cannot unpack, it moves on.
func (p *poller) fetchFailed(part *partition, err rd.Error) {
	retried := err.Code() >= rd.ErrUnknown || is(err, rd.ErrTransport, rd.ErrTimedOut, rd.ErrUnknownTopic, rd.ErrUnknownPartition)
	switch gone := is(err, rd.ErrAutoOffsetReset, rd.ErrOffsetOutOfRange, rd.ErrLogTruncation); {
	case gone && p.outdated(0):
		part.stranded = true
	case gone && part.cursor < part.replayTo:
		part.stranded, p.stranded = true, true
	case gone:
		p.end(fmt.Errorf("%s: offset %d is out of range, so events were deleted before they were read or the log was replaced; "+
			"reset the offsets of group %q to go on: %w", part.id, part.cursor, p.config.GroupID, err))
	case retried && !permanent(err):
		p.journal.note(err)
	default:
		p.end(fmt.Errorf("%s: cannot read offset %d: %w", part.id, part.cursor, err))
	}
}
