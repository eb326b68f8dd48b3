//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// maxRevokeWait bounds how long the group waits for this member's work under way.
const maxRevokeWait = 5 * time.Second

// member takes partitions from the group and gives them back. Without a group it takes them all.
// It belongs to the dispatcher's goroutine.
type member struct {
	*epochs
	commits committer
	// uncommitted stands in for the offsets of a group when there is none.
	uncommitted map[Partition]checkpoint

	assigned bool
	// hadAll says that, under ProcessScope, this member was the last to work.
	hadAll bool
}

func newMember(c *Client) *member {
	m := &member{epochs: &epochs{Client: c}, commits: plainCommits{c}, uncommitted: map[Partition]checkpoint{}}
	if c.config.ExactlyOnce {
		m.commits = &transactions{member: m}
	}
	return m
}

// join asks the group for partitions. Without a group, the dispatcher finds that it lacks them and calls rejoin.
func (m *member) join() error {
	if !m.consumer.subscribes {
		return nil
	}
	return m.consumer.client.SubscribeTopics(m.config.Topics, m.rebalance)
}

// rejoin gives up all partitions, and takes them anew where their checkpoints say.
func (m *member) rejoin() {
	c := m.consumer
	var err error
	if c.subscribes {
		err = c.client.Unsubscribe()
		for err == nil && len(m.partitions) > 0 && !m.closing() {
			c.poll(pollPace)
		}
		m.assigned, err = false, cmp.Or(err, m.join())
	} else {
		m.revoke(c.owned())
		err = cmp.Or(c.stop(), m.assign(c.list()))
	}
	// The offsets of a new topic are other messages.
	m.producer.forgetRefusals(func(Partition, int64) bool { return true })
	if err != nil {
		c.end(fmt.Errorf("taking up a change of the topics: %w", err))
	}
}

// rebalance runs inside the consumer's poll. Where it does not assign or unassign, librdkafka does so itself.
func (m *member) rebalance(_ *rd.Consumer, event rd.Event) error {
	switch e := event.(type) {
	case rd.AssignedPartitions:
		if m.closing() {
			break
		}
		if err := m.assign(mapped(e.Partitions, idOf)); err != nil {
			m.consumer.end(fmt.Errorf("group %q: taking over partitions: %w", m.config.GroupID, err))
		}
	case rd.RevokedPartitions:
		m.revoke(mapped(e.Partitions, idOf))
	}
	return nil
}

// await repeats a request of a rebalance. It reports false if that fails for good, or the client ends first.
func (m *member) await(what string, request func() error) (bool, error) {
	for {
		err := request()
		if err == nil || permanent(err) {
			return err == nil, err
		}
		if m.draining.Load() || m.consumer.hasEnded() || !m.sleep(retryPause) {
			return false, nil
		}
		m.warn("waiting for "+what, err.Error())
	}
}

func (m *member) assign(ids []Partition) error {
	c := m.consumer
	if m.config.ExactlyOnce {
		// The answers may be long in coming, and an open transaction would time out.
		m.commits.beforeRebalance(nil, false)
	}
	if ok, err := m.await("the topics' ids", func() error { return c.describe(requestWait) }); !ok {
		return err
	}
	if len(m.partitions) == 0 {
		c.drain()
	}
	if m.config.Scope == ProcessScope {
		if all, err := m.ownsAll(ids); !all {
			m.locked(func() { m.status.Ready = false })
			return errors.Join(err, c.client.Assign(nil))
		}
	}
	if err := m.countInputs(); err != nil {
		return err
	}
	var stored map[Partition]checkpoint
	ok, err := m.await("the group's offsets, which an open transaction may hold", func() (err error) {
		stored, err = m.checkpoints(ids)
		return err
	})
	if !ok {
		return err
	}
	err = c.start(m.begin(ids, stored))
	m.dropKeptStates()
	m.assigned = true
	m.locked(func() { m.status.Ready, m.status.Rebalances = true, m.status.Rebalances+1 })
	m.config.Logger.Info("partitions assigned", "partitions", fmt.Sprint(ids), "held", len(m.partitions))
	return err
}

// countInputs fails if the topics have too many partitions for the rules' windows.
func (m *member) countInputs() error {
	m.locked(func() { m.inputs = len(m.consumer.list()) })
	if m.config.Windowed() {
		return m.CheckScope()
	}
	return nil
}

// ownsAll reports whether an assignment may be worked on under [ProcessScope]. A
// member that had all the partitions waits to get them back, and a newcomer fails.
func (m *member) ownsAll(ids []Partition) (bool, error) {
	all := m.consumer.list()
	switch {
	case !slices.ContainsFunc(all, func(id Partition) bool { return !slices.Contains(ids, id) }):
		m.hadAll = true
		return true, nil
	case len(ids) > 0 && !m.hadAll:
		return false, fmt.Errorf("another member shares the partitions, and --window-scope process needs all %d; run one process for this group", len(all))
	}
	m.config.Logger.Warn("standing by: another member of the group has partitions, and --window-scope process needs them all", "group", m.config.GroupID)
	return false, nil
}

func (m *member) revoke(ids []Partition) {
	lost, eager := m.consumer.client.AssignmentLost(), !m.consumer.cooperative()
	if lost || eager {
		m.assigned, m.hadAll = false, m.hadAll && !lost
		m.locked(func() { m.status.Ready = m.status.Ready && !lost })
	}
	if len(m.partitions) == 0 {
		return
	}
	if lost {
		m.config.Logger.Warn("partitions lost; their uncommitted messages will be read again", "partitions", fmt.Sprint(ids))
	} else {
		m.config.Logger.Info("partitions revoked", "partitions", fmt.Sprint(ids))
	}
	m.commits.beforeRebalance(ids, lost)
	if !lost && eager {
		m.keepStates()
	}
	if !m.consumer.subscribes {
		m.locked(func() {
			for id, part := range m.partitions {
				m.uncommitted[id] = part.checkpoint(true)
			}
		})
	}
	m.forget(ids)
}

// checkpoints waits for open transactions. One in an earlier topic of the same name has no offset.
func (m *member) checkpoints(ids []Partition) (_ map[Partition]checkpoint, err error) {
	stored := make(map[Partition]checkpoint, len(ids))
	for _, id := range ids {
		stored[id] = cmp.Or(m.uncommitted[id], checkpoint{offset: -1})
	}
	if len(ids) > 0 && m.consumer.subscribes {
		var list []rd.TopicPartition
		list, err = m.consumer.client.Committed(listOf(ids, rd.OffsetInvalid), int(requestWait.Milliseconds()))
		for _, entry := range list {
			stored[idOf(entry)] = readCheckpoint(int64(entry.Offset), *cmp.Or(entry.Metadata, new("")))
		}
		_, err = offsetsOf(list, err)
	}
	for id, c := range stored {
		if current := m.consumer.ids[id.Topic]; c.topicID != "" && current != "" && c.topicID != current {
			stored[id] = checkpoint{offset: -1, topicID: c.topicID}
		}
	}
	return stored, err
}

// resumedTopics finds the topics in which the group has an offset, if that makes a difference.
// It does not wait for open transactions.
func (m *member) resumedTopics(ctx context.Context) (map[string]bool, error) {
	resumed := map[string]bool{}
	if !m.consumer.subscribes || m.config.startOffset() == rd.OffsetBeginning {
		return resumed, nil
	}
	asked := []rd.ConsumerGroupTopicPartitions{{Group: m.config.GroupID, Partitions: listOf(m.consumer.list(), rd.OffsetInvalid)}}
	return resumed, m.retry(ctx, m.config.Brokers, func(wait time.Duration) error {
		answer, err := m.consumer.admin.ListConsumerGroupOffsets(context.Background(), asked, rd.SetAdminRequestTimeout(wait))
		if is(err, rd.ErrGroupIDNotFound) {
			return nil
		}
		for _, group := range answer.ConsumerGroupsTopicPartitions {
			for _, entry := range group.Partitions {
				resumed[*entry.Topic], err = resumed[*entry.Topic] || entry.Offset >= 0, cmp.Or(err, entry.Error)
			}
		}
		return err
	})
}
