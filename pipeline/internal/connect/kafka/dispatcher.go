//go:build cgo && !nokafka

package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	maxIdleWait = 50 * time.Millisecond
	// mergePace is how often a merge looks at partitions that are all at their ends.
	mergePace = 2 * time.Millisecond
	// pauseAfter is how long the runner takes no work before that counts as a pause.
	pauseAfter = time.Second
)

// dispatcher is the one goroutine of a [Client] that reads. It takes messages only when the
// runner has taken all earlier ones, and serves the group all the while. So a stalled
// runner stops the fetching at the prefetch limit, and costs no membership.
type dispatcher struct {
	*member
	// offered is when the runner last took a batch, or a new one was there for it.
	offered time.Time
}

// connect checks the output topics, finds where the input starts, and asks to join the group.
func (d *dispatcher) connect(ctx context.Context) error {
	if err := d.countInputs(); err != nil {
		return err
	}
	if err := d.producer.connect(ctx); err != nil {
		return err
	}
	resumed, err := d.resumedTopics(ctx)
	if err == nil {
		err = d.consumer.readSpans(ctx, resumed)
	}
	if err != nil {
		return fmt.Errorf("reading the offsets of the input: %w", err)
	}
	if d.config.ExactlyOnce {
		if err := d.retry(ctx, d.config.Brokers, d.producer.client.Init); err != nil {
			return fmt.Errorf("starting transactions: %w", err)
		}
	}
	return d.join()
}

func (d *dispatcher) run() {
	defer close(d.closed)
	var background sync.WaitGroup
	background.Go(d.watchLag)
	background.Go(d.watchEnds)
	background.Go(d.commits.run)
	for !d.closing() {
		d.step()
	}
	err := d.commits.last()
	background.Wait()
	d.closeErr = errors.Join(err, d.disconnect())
}

func (d *dispatcher) disconnect() error {
	d.forget(d.consumer.owned())
	d.dropKeptStates()
	var producer sync.WaitGroup
	defer producer.Wait()
	producer.Go(d.producer.close)
	return d.consumer.close()
}

func (d *dispatcher) step() {
	c := d.consumer
	due := time.Since(c.polled) >= pollPace
	if due {
		c.poll(0)
		// Cursors also move without messages, as past transaction markers.
		for domain := range d.groups {
			d.update(domain, publish)
		}
	}
	mayWork, draining := d.commits.proceed(), d.draining.Load()
	if due {
		d.locked(func() { d.status.Paused = (len(d.ready) > 0 || !mayWork) && time.Since(d.offered) > pauseAfter })
	}
	if mayWork && !draining && !c.hasEnded() {
		c.refresh(discoverPace)
	}
	limited := d.config.MaxBatches > 0 && d.status.Batches >= d.config.MaxBatches
	switch {
	case c.hasEnded() || !mayWork && !draining:
		d.rest()
	case !draining && (c.outdated() || !c.subscribes && len(c.list()) > len(c.cursors)):
		d.rejoin()
	case mayWork && len(d.ready) > 0 && !limited && !c.outdated():
		d.offer()
	case draining:
		c.end(io.EOF)
	case c.anyOutOfRange():
		c.skipDeleted(d.resume)
	case !limited && d.messagesLeft() > 0 && !d.readToEnd():
		if !d.passIdleTime() {
			d.read()
		}
	case d.readToEnd() && !limited && d.passEnd():
	case d.commits.flush() && (limited || d.messagesLeft() == 0 || d.groupAtEnd()):
		c.end(io.EOF)
	default:
		d.rest()
	}
}

// read makes the next batches, if there are messages.
func (d *dispatcher) read() {
	c, wait := d.consumer, max(min(d.config.PollTimeout, maxIdleWait), time.Millisecond)
	if d.config.ExactlyOnce {
		wait = min(wait, pollPace)
	}
	if len(c.cursors) == 0 {
		d.rest()
	} else if !c.apart {
		d.ready = c.gather(d.messagesLeft(), wait)
	} else if b := c.merge(c.cursors, d.messagesLeft(), maxBatchBytes, wait); b != nil {
		d.ready = append(d.ready, b)
	} else {
		time.Sleep(mergePace)
	}
	// All batches are counted as open before any cursor is published, or its messages would seem done.
	d.locked(func() {
		for _, b := range d.ready {
			g := d.partitions[Partition{b.work.Origin, b.work.Partition}].group
			b.work.Domain, b.state = g.domain, g.state.Hold()
			g.open, g.repeatable, d.taken = g.open+1, g.repeatable+b.fresh(), d.taken+b.fresh()
			if b.work.Replay {
				g.replays++
			} else {
				g.clock.Restart()
			}
		}
	})
	for _, b := range d.ready {
		d.update(b.work.Domain, publish)
		// The batch is not offered if its topic turns out to be a new one.
		c.refresh(trustFor)
	}
	d.offered = time.Now()
}

// publish shows other goroutines how far the partitions are read.
func publish(g *partitionGroup) {
	for _, p := range g.members {
		p.next, p.replaying = max(p.cursor.offset, p.cursor.replayTo), p.cursor.replaying()
	}
}

func (d *dispatcher) offer() {
	// The batch is the runner's as soon as it is sent.
	work, messages := d.ready[0].work, d.ready[0].fresh()
	g := d.groups[work.Domain]
	select {
	case d.works <- work:
	case <-time.After(pollPace):
		return
	}
	d.ready, d.offered = slices.Delete(d.ready, 0, 1), time.Now()
	d.locked(func() {
		g.running++
		d.status.Batches, d.status.Messages, d.status.Paused = d.status.Batches+min(messages, 1), d.status.Messages+messages, false
	})
}

// messagesLeft is the most that the next round may read.
func (d *dispatcher) messagesLeft() int {
	if d.config.MaxMessages > 0 {
		return int(min(d.config.MaxMessages-d.taken, int64(d.config.BatchSize)))
	}
	return d.config.BatchSize
}

// readToEnd reports whether this member's partitions have no more to read under UntilEnd. One
// that starts past its end may be out of range, which only a fetch shows. Timers need the
// restore even if no message follows it, since some may be due at the end.
func (d *dispatcher) readToEnd() bool {
	if !d.config.UntilEnd || !d.assigned {
		return false
	}
	timed := d.config.Timed()
	return d.all(func(p *partition) bool {
		if p.replaying {
			return p.next == p.cursor.end && !timed
		}
		return p.next == p.cursor.end || p.next > p.cursor.end && p.cursor.heard
	})
}

// groupAtEnd reports whether the other members are done too, and takes a while if they are not. To leave
// sooner would leave a partition unread that is on its way here, or whose owner has crashed.
func (d *dispatcher) groupAtEnd() bool {
	others := slices.DeleteFunc(d.consumer.list(), func(id Partition) bool { return !d.config.Commit || d.partitions[id] != nil })
	stored, err := d.checkpoints(others)
	done := err == nil && !slices.ContainsFunc(others, func(id Partition) bool {
		span := d.consumer.spans[id]
		return stored[id].offset < span.end && (stored[id].offset >= 0 || span.start < span.end)
	})
	if !done {
		d.sleep(retryPause)
	}
	return done
}
