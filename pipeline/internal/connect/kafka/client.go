//go:build cgo && !nokafka

package kafka

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// Available says whether this build can reach Kafka.
const Available = true

// Client is a member of a consumer group, and a [pipeline.Source] for one run.
// Each of its works is messages of one partition, or of all under [ProcessScope].
type Client struct {
	config   Config
	journal  *journal
	consumer *rd.Consumer
	sender   *sender

	works    chan *pipeline.Work // unbuffered, so the poller knows what the runner has
	wake     chan struct{}       // tells the poller to look again
	draining atomic.Bool
	inputs   atomic.Int64 // the partitions of the topics
	ending   sync.Once
	ended    chan struct{} // closed when Next has only endErr to give
	endErr   error

	alive    context.Context // ends when Close is called
	stop     context.CancelFunc
	deadline time.Time     // of Close; readable once alive has ended
	closed   chan struct{} // closed when the poller has returned
	closeErr error

	// committing keeps commits in order. It is taken before mu.
	committing sync.Mutex

	// mu guards what follows and the partitions' fields, and is never held over a
	// call to Kafka. Only the poller changes the maps, so it reads them freely.
	mu         sync.Mutex
	partitions map[Partition]*partition
	groups     map[*pipeline.Domain]*partitionGroup
	status     Status
	// spoiled is why the open transaction cannot be committed.
	spoiled error
}

// partition is one epoch of an assigned partition. Its offsets are each that of
// the next message, and its invariants are:
//
//   - Everything before confirmed is acknowledged, or needs no work. Nothing else
//     is ever committed.
//   - confirmed moves to next only while no work is open, so it passes transaction
//     markers and never a message.
//   - A revocation or an abort ends the epoch. Its work finds no partition any
//     more, and so changes nothing.
//   - A replay moves neither next nor confirmed, which start at replayTo.
type partition struct {
	id      Partition
	topicID string
	group   *partitionGroup
	log     *codecs.Log // set when the partition group has other members

	next      int64 // read from the consumer; only the poller changes it
	written   int64 // given to the sink
	confirmed int64
	committed int64 // -1 while the place of a new group is not stored
	high      int64 // the end of the log, as last heard

	trail         trail
	committedFrom int64 // the trail's start, as it is stored
	replayed      int64 // replays are acknowledged up to here
	replaying     bool  // some are yet to be read

	// The rest is the poller's.
	cursor        int64 // what the consumer gives next
	replayTo      int64 // messages before it only rebuild the state
	end           int64 // of the log, on Connect
	fromBeginning bool  // the first fetch asks for the log's start
	heard         bool  // the consumer has given a message or the partition's end
	atEnd         bool  // the last that it gave was the end
	stranded      bool  // the replay has met offsets that the log does not have
	touched       bool  // in this round
	// held is fetched and waits for its turn in a merge.
	held []native.Message
}

// note is the metadata that goes with the confirmed offset.
func (p *partition) note(windowed bool) string {
	if windowed {
		return p.trail.note(p.topicID, p.confirmed)
	}
	return noteOf(p.topicID, -1)
}

// start is where fetching begins or resumes.
func (p *partition) start() rd.TopicPartition {
	if p.fromBeginning && !p.heard {
		return p.id.at(rd.OffsetBeginning)
	}
	return p.id.at(rd.Offset(p.cursor))
}

// Next waits for a batch. It returns io.EOF at a limit of the [Config] and after Drain.
func (c *Client) Next(ctx context.Context) (*pipeline.Work, error) {
	select {
	case work := <-c.works:
		return work, nil
	case <-c.ended:
		return nil, c.endErr
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Ack lets the work's offsets be committed, unless its partition was revoked.
func (c *Client) Ack(work *pipeline.Work) error {
	messages, windowed, restored := len(work.Chunk.Messages), c.config.Windowed(), false
	c.mu.Lock()
	l := c.groups[work.Domain]
	if l != nil {
		if work.Replay {
			l.reach(work, messages, func(p *partition, offset int64) { p.replayed = offset })
			l.replays--
		} else {
			l.reach(work, messages, func(p *partition, offset int64) { p.confirmed = offset })
			if !c.config.ExactlyOnce {
				l.unsettled -= int64(messages)
			}
		}
		l.remember(work, windowed)
		l.running, l.open = l.running-1, l.open-1
		restored = l.settle()
	}
	c.mu.Unlock()
	if restored {
		c.announceRestored(l)
	}
	c.nudge()
	return nil
}

// Drain ends the input after the batches that are already made. Any goroutine may call it.
func (c *Client) Drain() {
	c.draining.Store(true)
	c.nudge()
}

// Close commits what is confirmed and leaves the group. Call it once the run has
// returned. After Config.FlushTimeout it stops waiting and says so.
func (c *Client) Close() error {
	c.mu.Lock()
	if !c.closing() {
		c.deadline = time.Now().Add(c.config.FlushTimeout)
		c.stop()
	}
	c.mu.Unlock()
	c.end(io.EOF)
	select {
	case <-c.closed:
	case <-time.After(time.Until(c.deadline)):
	}
	select {
	case <-c.closed:
		return c.journal.secrets.Error(c.closeErr)
	default:
		return fmt.Errorf("no answer from Kafka within the flush timeout of %v; what is not committed will be read again", c.config.FlushTimeout)
	}
}

// Status returns the state of the moment. Any goroutine may call it.
func (c *Client) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	status.Ready = status.Ready && !c.hasEnded() && !c.draining.Load()
	status.Lag = make(map[Partition]int64, len(c.partitions))
	for id, p := range c.partitions {
		status.Lag[id] = max(p.high, p.next, p.confirmed) - p.confirmed
		if p.group.restoring {
			status.Ready, status.Restoring = false, status.Restoring+max(p.committed-p.trail.end, 0)
		}
	}
	status.Inputs = int(c.inputs.Load())
	return status
}

func (c *Client) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// end ends the input, with the first reason given.
func (c *Client) end(reason error) {
	c.ending.Do(func() {
		c.endErr = c.journal.secrets.Error(reason)
		close(c.ended)
	})
}

func (c *Client) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *Client) closing() bool { return c.alive.Err() != nil }

// locked runs f under mu.
func (c *Client) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// all reports whether every assigned partition passes a test.
func (c *Client) all(test func(*partition) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.partitions {
		if !test(p) {
			return false
		}
	}
	return true
}

// idle says that the runner has none of the partition's work.
func (p *partition) idle() bool { return p.group.running == 0 }

// whole says that the sink has written nothing past what is confirmed.
func (p *partition) whole() bool { return p.written <= p.confirmed }

// settled says that there is nothing to commit, now or when the runner is done.
func (p *partition) settled() bool { return p.idle() && p.confirmed == p.committed }
