//go:build cgo && !nokafka

package kafka

import (
	"slices"
	"sync/atomic"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// logEnds is where partitions ended at some moment. Only such an answer shows that there is
// nothing to read, since a consumer that has lost its brokers gets no messages either.
type logEnds struct {
	at      time.Time
	offsets map[Partition]int64
}

// askEnds returns nil if the brokers do not answer.
func (c *consumer) askEnds(ids []Partition) *logEnds {
	at := time.Now()
	if len(ids) == 0 {
		return nil
	}
	offsets, err := offsetsAt(c.client, ids, rd.OffsetEnd, time.Second)
	if err != nil {
		return nil
	}
	return &logEnds{at, offsets}
}

func (e *logEnds) reachedBy(cur *cursor) bool {
	end, known := e.offsets[cur.id]
	return known && cur.offset >= end && !cur.replaying() && !cur.outOfRange
}

// watchEnds keeps Client.ends fresh while the rules have timers.
func (c *Client) watchEnds() {
	for !c.config.UntilEnd && c.sleep(pipeline.IdlePace) {
		if !c.config.Timed() {
			continue
		}
		var ids []Partition
		c.locked(func() {
			for id := range c.partitions {
				ids = append(ids, id)
			}
		})
		c.ends.Store(c.consumer.askEnds(ids))
	}
}

// passIdleTime makes a passage for each group that has reached the latest ends, and reports whether there was one.
func (d *dispatcher) passIdleTime() bool {
	ends := d.ends.Load()
	if ends == nil {
		return false
	}
	for _, g := range d.groups {
		if g.passedAt == ends || slices.ContainsFunc(g.members, func(p *partition) bool { return !ends.reachedBy(p.cursor) }) {
			continue
		}
		g.passedAt = ends
		if passage, ok := g.clock.CaughtUp(ends.at); ok {
			d.pass(g, passage)
		}
	}
	return len(d.ready) > 0
}

// passEnd makes the last passage of each group under UntilEnd, and reports whether there was one.
func (d *dispatcher) passEnd() bool {
	for _, g := range d.groups {
		if !g.ended && d.config.Timed() {
			g.ended = true
			d.pass(g, host.Passage{End: true})
		}
	}
	return len(d.ready) > 0
}

func (d *dispatcher) pass(g *partitionGroup, passage host.Passage) {
	first := g.members[0].cursor
	b := newBatch(first, &d.config)
	b.work.Passage, b.work.Position, b.work.Domain, b.state = &passage, first.offset, g.domain, g.state.Hold()
	d.locked(func() { g.open++ })
	d.ready, d.offered = append(d.ready, b), time.Now()
}

// restoreTimers tells a new state what the replay cannot show.
func (e *epochs) restoreTimers(g *partitionGroup, stored checkpoint) {
	if err := g.state.RestoreTimers(stored.timers); err != nil {
		e.config.Logger.Warn("timers that have fired may fire again", "partition", g.domain.Name, "error", err.Error())
	}
}

// endWatch finds out when a reader has had all of its topic. It asks the brokers only while someone wants to know.
type endWatch struct {
	wanted             atomic.Bool
	unreached, reached atomic.Pointer[logEnds]
}

// CaughtUp implements [connect.Follower].
func (r *reader) CaughtUp() time.Time {
	r.watch.wanted.Store(true)
	if ends := r.watch.reached.Load(); ends != nil {
		return ends.at
	}
	return time.Time{}
}

func (r *reader) watchEnds() {
	if !r.watch.wanted.Swap(false) {
		return
	}
	r.mu.Lock()
	ids := r.consumer.owned()
	r.mu.Unlock()
	ends := r.consumer.askEnds(ids)
	r.watch.unreached.Store(ends)
}

// noteEnds comes before a read, when the caller has all earlier messages. It needs r.mu.
func (r *reader) noteEnds() {
	ends := r.watch.unreached.Load()
	if ends != nil && !slices.ContainsFunc(r.consumer.cursors, func(cur *cursor) bool { return !ends.reachedBy(cur) }) {
		r.watch.reached.Store(ends)
	}
}
