//go:build cgo && !nokafka

package kafka

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

const (
	// controlPace is how often rebalances and errors are looked for.
	controlPace = 10 * time.Millisecond
	// pauseAfter is how long the runner takes no work before that counts as a pause.
	pauseAfter = time.Second
	// surveyPace is how often the group is asked whether it has reached the end.
	surveyPace = 100 * time.Millisecond
)

// poller is the one goroutine that reads. It takes messages only when the runner
// has taken all earlier ones, and serves the group all the while. So a stalled
// runner stops the fetching at the prefetch limit, and costs no membership.
type poller struct {
	*Client
	queue *native.Queue
	// queues has one for each partition under ProcessScope, in place of queue.
	queues map[Partition]*native.Queue
	spans  map[Partition]span
	timer  *time.Timer

	admin      *rd.AdminClient
	stopTokens func()
	topics     topics
	// uncommitted stands in for the offsets of a group when there is none.
	uncommitted map[Partition]checkpoint
	// follows says that this is a [Follower], and groupDenied that it may not store offsets.
	follows     bool
	groupDenied atomic.Bool

	ready    []*batch // made and not yet handed over
	epoch    int64
	assigned bool
	taken    int64 // messages that count towards MaxMessages
	handed   int64 // batches

	// made and touched are what a round of reading has yet to publish.
	made      []*batch
	touched   []*partition
	parked    []*partitionGroup
	stranded  bool // some partition is
	incumbent bool // under ProcessScope, this member was the last to work

	polled, surveyed, offered time.Time
	transactions
}

func (p *poller) run() {
	defer close(p.closed)
	var chores sync.WaitGroup
	chores.Go(p.watchLag)
	if p.config.Commit && !p.config.ExactlyOnce {
		chores.Go(p.commitOften)
	}
	for !p.closing() {
		p.step()
	}
	err := p.commitLast()
	chores.Wait()
	p.closeErr = errors.Join(err, p.disconnect())
}

func (p *poller) disconnect() error {
	p.forget(p.owned())
	p.unpark()
	for _, queue := range p.queues {
		queue.Close()
	}
	if p.queue != nil {
		p.queue.Close()
	}
	var producer sync.WaitGroup
	defer producer.Wait()
	producer.Go(p.sender.close)
	p.stopTokens()
	return p.consumer.Close()
}

func (p *poller) step() {
	if time.Since(p.polled) >= controlPace {
		p.control()
	}
	if p.config.ExactlyOnce && !p.transact() {
		if p.draining.Load() {
			p.end(io.EOF)
		}
		p.rest()
		return
	}
	switch {
	case p.hasEnded():
		p.rest()
	case !p.draining.Load() && p.outdated(discoverPace):
		p.rejoin()
	case len(p.ready) > 0 && !p.batchesSpent() && !p.topics.outdated:
		p.offer()
	case p.draining.Load():
		p.end(io.EOF)
	case p.stranded:
		if err := p.skipDeleted(); permanent(err) {
			p.end(err)
		} else if err != nil {
			p.journal.warn("cannot find the start of the log; retrying", err.Error())
			p.sleep(surveyPace)
		}
	case p.batchesSpent() || p.messagesLeft() == 0:
		if p.flush() {
			p.end(io.EOF)
		} else {
			p.rest()
		}
	case p.config.UntilEnd && p.readToEnd():
		if p.flush() && p.groupAtEnd() {
			p.end(io.EOF)
		} else {
			p.rest()
		}
	default:
		p.read()
	}
}

// control serves what the consumer has other than messages.
func (p *poller) control() {
	for event := p.consumer.Poll(0); event != nil; event = p.consumer.Poll(0) {
		switch e := event.(type) {
		case rd.Error:
			if p.ignores(e) {
				continue
			}
			if e.IsFatal() || permanent(e) {
				p.end(fmt.Errorf("group %q: %w", p.config.GroupID, e))
			} else {
				p.journal.note(e)
			}
		case *rd.Message:
			p.end(fmt.Errorf("internal error: a message of %s went past its queue", idOf(e.TopicPartition)))
		}
	}
	p.polled = time.Now()
}

// ignores reports whether an error denies a group that the consumer does not need.
// librdkafka looks for the group's coordinator in any case.
func (p *poller) ignores(err error) bool {
	if !is(err, rd.ErrGroupAuthorizationFailed) || !p.follows && p.config.GroupID != "" {
		return false
	}
	if p.follows && !p.groupDenied.Swap(true) {
		p.config.Logger.Info("reading goes on without permission for the group, which only shows the lag to Kafka's tools", "group", p.config.GroupID)
	}
	return true
}

// rest waits a moment, or until something changes.
func (p *poller) rest() {
	p.timer.Reset(controlPace)
	select {
	case <-p.wake:
	case <-p.timer.C:
	}
}

func (p *poller) offer() {
	b := p.ready[0]
	// The batch is the runner's as soon as it is sent.
	owner, messages := b.owner, b.fresh()
	p.timer.Reset(controlPace)
	select {
	case p.works <- b.work:
		p.ready = slices.Delete(p.ready, 0, 1)
		p.handed += min(messages, 1)
		p.offered = time.Now()
		p.locked(func() {
			owner.running++
			p.status.Batches += min(messages, 1)
			p.status.Messages += messages
			p.status.Paused = false
		})
	case <-p.timer.C:
		p.locked(func() { p.status.Paused = time.Since(p.offered) > pauseAfter })
	}
}

func (p *poller) batchesSpent() bool {
	return p.config.MaxBatches > 0 && p.handed >= p.config.MaxBatches
}

// messagesLeft is the most that the next round may read.
func (p *poller) messagesLeft() int {
	if p.config.MaxMessages > 0 {
		return int(min(p.config.MaxMessages-p.taken, int64(p.config.BatchSize)))
	}
	return p.config.BatchSize
}

// readToEnd reports whether this member's partitions have no more to read. One
// that starts past its end may be out of range, which only a fetch shows.
func (p *poller) readToEnd() bool {
	return p.assigned && p.all(func(part *partition) bool {
		return part.next == part.end || part.next > part.end && part.heard && !part.replaying
	})
}

// groupAtEnd reports whether the other members are done too. To leave sooner
// would strand a partition that is on its way here, or whose owner has crashed.
func (p *poller) groupAtEnd() bool {
	if !p.config.Commit {
		return true
	}
	if time.Since(p.surveyed) < surveyPace {
		return false
	}
	p.surveyed = time.Now()
	var others []Partition
	for id := range p.spans {
		if p.partitions[id] == nil {
			others = append(others, id)
		}
	}
	offsets, err := p.groupOffsets(others)
	return err == nil && !slices.ContainsFunc(others, func(id Partition) bool {
		if offsets[id].offset < 0 {
			return p.spans[id].start < p.spans[id].end
		}
		return offsets[id].offset < p.spans[id].end
	})
}

// watchLag keeps the ends of the partitions fresh. Fetches bring them for free,
// but there are none in a pause.
func (c *Client) watchLag() {
	for tick := 1; c.sleep(250 * time.Millisecond); tick++ {
		status := c.Status()
		ends := map[Partition]int64{}
		var ids []Partition
		for id := range status.Lag {
			_, ends[id], _ = c.consumer.GetWatermarkOffsets(id.Topic, id.Number)
			ids = append(ids, id)
		}
		if status.Paused && tick%8 == 0 && len(ids) > 0 {
			if asked, err := c.offsetsAt(ids, rd.OffsetEnd, time.Second); err == nil {
				ends = asked
			}
		}
		c.locked(func() {
			for id, p := range c.partitions {
				p.high = max(p.high, ends[id])
			}
		})
	}
}

// sleep returns false, at once, when the client closes.
func (c *Client) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.alive.Done():
		return false
	}
}
