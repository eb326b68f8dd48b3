//go:build cgo && !nokafka

package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// maxRevokeWait bounds how long the group waits for this member's work under way.
const maxRevokeWait = 5 * time.Second

// rebalance runs on the poller, inside Poll. Where it does not assign or
// unassign, the consumer does so itself.
func (p *poller) rebalance(_ *rd.Consumer, event rd.Event) error {
	switch e := event.(type) {
	case rd.AssignedPartitions:
		if p.closing() {
			break
		}
		if err := p.assign(idsOf(e.Partitions)); err != nil {
			p.end(fmt.Errorf("group %q: taking over partitions: %w", p.config.GroupID, err))
		}
	case rd.RevokedPartitions:
		p.revoke(idsOf(e.Partitions))
	}
	return nil
}

func idsOf(list []rd.TopicPartition) []Partition {
	ids := make([]Partition, len(list))
	for i, entry := range list {
		ids[i] = idOf(entry)
	}
	return ids
}

func (p *poller) owned() []Partition { return slices.Collect(maps.Keys(p.partitions)) }

func (p *poller) cooperative() bool { return p.consumer.GetRebalanceProtocol() == "COOPERATIVE" }

// persist repeats a request of a rebalance. It reports false if the client ends first.
func (p *poller) persist(waitingFor string, request func() error) (bool, error) {
	for {
		err := request()
		if err == nil || permanent(err) {
			return err == nil, err
		}
		if p.draining.Load() || p.hasEnded() || !p.sleep(surveyPace) {
			return false, nil
		}
		p.journal.warn("waiting for "+waitingFor, err.Error())
	}
}

func (p *poller) assign(ids []Partition) error {
	if p.config.ExactlyOnce {
		// The answers may be long in coming, and an open transaction would time out.
		p.conclude()
	}
	if ok, err := p.persist("the topics' ids", func() error { return p.describeInputs(requestWait) }); !ok {
		return err
	}
	if len(p.partitions) == 0 {
		// Errors that earlier partitions left behind do not go stale as messages do.
		p.queue.Drain()
		for _, queue := range p.queues {
			queue.Drain()
		}
	}
	if p.config.Scope == ProcessScope {
		if all, err := p.ownsAll(ids); !all {
			p.locked(func() { p.status.Ready = false })
			return errors.Join(err, p.consumer.Assign(nil))
		}
	}
	for _, id := range ids {
		if err := p.attach(id); err != nil {
			return err
		}
		if _, surveyed := p.spans[id]; !surveyed {
			p.inputs.Store(max(p.inputs.Load(), int64(len(p.spans))+1))
		}
	}
	if err := p.CheckScope(); err != nil && p.config.Windowed() {
		return err
	}
	var offsets map[Partition]checkpoint
	ok, err := p.persist("the group's offsets, which an open transaction may hold", func() (err error) {
		offsets, err = p.groupOffsets(ids)
		return err
	})
	if !ok {
		return err
	}
	p.begin(ids, offsets)
	p.unpark()
	err = p.fetch(ids)
	p.assigned = true
	p.locked(func() { p.status.Ready, p.status.Rebalances = true, p.status.Rebalances+1 })
	p.config.Logger.Info("partitions assigned", "partitions", fmt.Sprint(ids), "held", len(p.partitions))
	return err
}

// attach directs a partition's messages to their queue.
func (p *poller) attach(id Partition) (err error) {
	queue := p.queue
	if p.config.Scope == ProcessScope {
		queue = p.queues[id]
		if queue == nil {
			if queue, err = native.NewQueue(p.consumer); err != nil {
				return err
			}
			p.queues[id] = queue
		}
	}
	return queue.Attach(id.Topic, id.Number)
}

// fetch has the consumer read partitions from their cursors.
func (p *poller) fetch(ids []Partition) error {
	starts := make([]rd.TopicPartition, len(ids))
	for i, id := range ids {
		part := p.partitions[id]
		starts[i], part.held, part.atEnd = part.start(), nil, false
	}
	if p.cooperative() {
		return p.consumer.IncrementalAssign(starts)
	}
	return p.consumer.Assign(starts)
}

func (p *poller) revoke(ids []Partition) {
	lost := p.consumer.AssignmentLost()
	if lost || !p.cooperative() {
		p.assigned, p.incumbent = false, p.incumbent && !lost
		p.locked(func() { p.status.Ready = p.status.Ready && !lost })
	}
	if len(p.partitions) == 0 {
		return
	}
	if lost {
		p.config.Logger.Warn("partitions lost; their uncommitted messages will be read again", "partitions", fmt.Sprint(ids))
	} else {
		p.config.Logger.Info("partitions revoked", "partitions", fmt.Sprint(ids))
	}
	switch {
	case p.config.ExactlyOnce && lost:
		p.abort(errRebalanced)
	case p.config.ExactlyOnce:
		p.conclude()
	case !lost:
		p.await(ids)
		if err := p.commit(); err != nil {
			p.journal.warn("cannot commit before a rebalance; some messages will be read again", err.Error())
		}
	}
	if !lost && !p.cooperative() {
		p.park()
	}
	if p.config.GroupID == "" {
		p.locked(func() {
			for id, part := range p.partitions {
				p.uncommitted[id] = checkpoint{offset: part.confirmed, note: part.note(true)}
			}
		})
	}
	p.forget(ids)
}

// await gives the runner a while to finish its work on the partitions.
func (p *poller) await(ids []Partition) {
	deadline := time.Now().Add(min(p.config.FlushTimeout, maxRevokeWait))
	done := func(part *partition) bool { return part.idle() || p.spoiled != nil || !slices.Contains(ids, part.id) }
	for !p.all(done) && !p.closing() && time.Now().Before(deadline) {
		p.rest()
	}
}

// commitWith stores the confirmed offsets that are not stored yet.
func (c *Client) commitWith(store func([]rd.TopicPartition) error) error {
	c.committing.Lock()
	defer c.committing.Unlock()
	var parts []*partition
	var offsets []rd.TopicPartition
	var froms []int64
	windowed := c.config.Windowed()
	c.locked(func() {
		for id, p := range c.partitions {
			if from := min(p.trail.from, p.confirmed); p.confirmed != p.committed || windowed && from != p.committedFrom {
				offset := id.at(rd.Offset(p.confirmed))
				offset.Metadata = new(p.note(windowed))
				parts, offsets, froms = append(parts, p), append(offsets, offset), append(froms, from)
			}
		}
	})
	if len(offsets) == 0 {
		return nil
	}
	if err := c.config.BeforeCommit(); err != nil {
		// The code makes the failure permanent.
		return rd.NewError(rd.ErrFs, err.Error(), false)
	}
	if err := store(offsets); err != nil {
		return fmt.Errorf("committing the offsets of group %q: %w", c.config.GroupID, err)
	}
	c.locked(func() {
		c.status.Commits++
		for i, p := range parts {
			p.committed, p.committedFrom = int64(offsets[i].Offset), froms[i]
		}
	})
	return nil
}

// commit stores offsets outside a transaction.
func (c *Client) commit() error {
	if !c.config.Commit {
		return nil
	}
	err := c.commitWith(func(offsets []rd.TopicPartition) error {
		_, err := offsetsOf(c.consumer.CommitOffsets(offsets))
		return err
	})
	if permanent(err) {
		c.end(err)
	}
	return err
}

func (c *Client) commitOften() {
	for c.sleep(c.config.CommitInterval) {
		if err := c.commit(); err != nil {
			c.journal.warn("cannot commit; retrying", err.Error())
		}
	}
}

// flush commits ahead of time, and reports whether all work is done and committed.
// It is false whenever that has put work back to be read again.
func (p *poller) flush() bool {
	switch {
	case !p.all((*partition).idle):
		return false
	case p.config.ExactlyOnce:
		p.due = time.Time{}
		return p.all((*partition).settled)
	}
	err := p.commit()
	if err != nil {
		p.journal.warn("cannot commit; retrying", err.Error())
		p.sleep(surveyPace)
	}
	return err == nil
}

// commitLast is the commit of Close.
func (p *poller) commitLast() error {
	if p.config.ExactlyOnce {
		return p.concludeLast()
	}
	err := p.commit()
	// A rebalance refuses commits until this member has played its part in it.
	for err != nil && !permanent(err) && time.Until(p.deadline) > 2*surveyPace {
		time.Sleep(surveyPace)
		held := len(p.partitions)
		p.control()
		if len(p.partitions) < held {
			p.config.Logger.Warn("a rebalance came before the last commit; some messages may be read again")
		}
		err = p.commit()
	}
	if err != nil {
		return fmt.Errorf("%w; what is not committed will be read again", err)
	}
	return nil
}
