//go:build cgo && !nokafka

package kafka

import (
	"fmt"
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// committer stores a [Client]'s offsets under one guarantee of delivery. The dispatcher calls all but run.
type committer interface {
	// run has a goroutine of its own, and returns when the client closes or sooner.
	run()
	// proceed reports whether work may be handed over.
	proceed() bool
	// beforeRebalance commits what it can before some partitions go. Those that are lost are already another member's.
	beforeRebalance(ids []Partition, lost bool)
	// flush commits ahead of time, and reports whether all work is done and committed.
	flush() bool
	// last is the commit of Close.
	last() error
}

// commitWith stores the confirmed offsets that are not stored yet.
func (c *Client) commitWith(store func([]rd.TopicPartition) error) error {
	c.committing.Lock()
	defer c.committing.Unlock()
	due, windowed := map[*partition]checkpoint{}, c.config.Windowed()
	var offsets []rd.TopicPartition
	c.locked(func() {
		for id, p := range c.partitions {
			if at := p.checkpoint(windowed); at.offset != p.committed || windowed && at.windows.From != p.committedFrom || at.timers != p.committedTimers {
				offset := id.at(rd.Offset(at.offset))
				offset.Metadata = new(at.metadata())
				due[p], offsets = at, append(offsets, offset)
			}
		}
	})
	if len(due) == 0 || !c.config.Commit {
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
		for p, at := range due {
			p.committed, p.committedFrom, p.committedTimers = at.offset, at.windows.From, at.timers
		}
	})
	return nil
}

// awaitIdle gives the runner a while to finish its work on the partitions.
func (c *Client) awaitIdle(ids []Partition) {
	deadline := time.Now().Add(min(c.config.FlushTimeout, maxRevokeWait))
	done := func(p *partition) bool { return p.idle() || c.failedSend != nil || !slices.Contains(ids, p.cursor.id) }
	for !c.all(done) && !c.closing() && time.Now().Before(deadline) {
		c.rest()
	}
}

// plainCommits stores offsets outside transactions, for at-least-once delivery.
type plainCommits struct{ *Client }

// commit logs a failure under a message, and ends the input at a permanent one.
func (c plainCommits) commit(message string) error {
	err := c.commitWith(func(offsets []rd.TopicPartition) error {
		_, err := offsetsOf(c.consumer.client.CommitOffsets(offsets))
		return err
	})
	if permanent(err) {
		c.consumer.end(err)
	} else if err != nil {
		c.warn(message, err.Error())
	}
	return err
}

const commitRetried = "cannot commit; retrying"

func (c plainCommits) run() {
	for c.sleep(c.config.CommitInterval) {
		_ = c.commit(commitRetried) // The next one makes up for it.
	}
}

func (plainCommits) proceed() bool { return true }

func (c plainCommits) beforeRebalance(ids []Partition, lost bool) {
	if !lost {
		c.awaitIdle(ids)
		_ = c.commit("cannot commit before a rebalance; some messages will be read again")
	}
}

func (c plainCommits) flush() bool {
	if !c.all((*partition).idle) {
		return false
	}
	err := c.commit(commitRetried)
	if err != nil {
		c.sleep(retryPause)
	}
	return err == nil
}

func (c plainCommits) last() error {
	err := c.commit(commitRetried)
	// A rebalance refuses commits until this member has played its part in it.
	for err != nil && !permanent(err) && time.Until(c.deadline()) > 2*retryPause {
		held := len(c.partitions)
		c.consumer.poll(retryPause)
		if len(c.partitions) < held {
			c.config.Logger.Warn("a rebalance came before the last commit; some messages may be read again")
		}
		err = c.commit(commitRetried)
	}
	if err != nil {
		return fmt.Errorf("%w; what is not committed will be read again", err)
	}
	return nil
}
