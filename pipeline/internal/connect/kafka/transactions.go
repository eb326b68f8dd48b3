//go:build cgo && !nokafka

package kafka

import (
	"errors"
	"fmt"
	"maps"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// maxAborts is how many transactions in a row may fail before the run does.
	maxAborts = 10
	// commitWait bounds each step of a commit. One that takes longer is in doubt.
	commitWait = 10 * time.Second
)

var errRebalanced = errors.New("a rebalance came before its work was done")

// transactions is the poller's state under exactly-once delivery.
//
// A transaction is always open, and the sink confirms work as soon as it is
// delivered into it, so its size is not bound by the runner's queue. To commit,
// the poller hands over no work until all is acknowledged. The transaction then
// holds just the output of the messages before the confirmed offsets.
//
// After any failure, every epoch ends. The partitions start again from the
// offsets that the group really has, which also settles a commit in doubt.
type transactions struct {
	due    time.Time
	aborts int
	// broken says that no transaction is open, and stale that the partitions have
	// yet to go back. Until both are mended no work is handed over.
	broken, stale bool
	// replacing says that the producer is new, and has yet to fence the old one.
	replacing bool
}

// transact commits or recovers if it is time, and reports whether work may go on.
func (p *poller) transact() bool {
	if err := p.spoilage(); err != nil {
		p.abort(err)
	}
	switch {
	case p.broken || p.stale:
		if p.hasEnded() {
			return false
		}
		if err := p.recover(); permanent(err) {
			p.end(err)
		} else if err != nil {
			p.journal.warn("cannot start a new transaction; retrying", err.Error())
			p.sleep(surveyPace)
		}
		return false
	case time.Now().Before(p.due) || p.all((*partition).settled):
		return true
	case !p.all((*partition).idle):
		p.locked(func() { p.status.Paused = time.Since(p.offered) > pauseAfter })
		return false
	}
	if err := p.commitTransaction(commitWait); err != nil {
		p.abort(err)
	}
	return !p.broken && !p.stale
}

func (c *Client) spoilage() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spoiled
}

// commitTransaction needs the sink to be at rest.
func (p *poller) commitTransaction(wait time.Duration) error {
	err := p.commitWith(func(offsets []rd.TopicPartition) error {
		held := func() bool { return !p.consumer.AssignmentLost() }
		if err := p.sender.producer.Commit(p.queue, held, offsets, wait); err != nil {
			return err
		}
		return p.sender.producer.Begin()
	})
	if err != nil {
		return err
	}
	p.due, p.aborts = time.Now().Add(p.config.CommitInterval), 0
	p.sender.forgetVerdicts(func(id Partition, offset int64) bool {
		return p.partitions[id] == nil || offset < p.partitions[id].committed
	})
	p.locked(func() {
		for _, l := range p.groups {
			l.unsettled = 0
		}
		for _, b := range p.ready {
			b.owner.unsettled += b.fresh()
		}
	})
	return nil
}

// conclude ends the transaction, one way or the other, ahead of a rebalance.
func (p *poller) conclude() {
	if p.broken || p.stale {
		return
	}
	p.await(p.owned())
	err := p.spoilage()
	if err == nil && !p.all((*partition).idle) {
		err = errRebalanced
	}
	if err == nil {
		err = p.commitTransaction(commitWait)
	}
	if err != nil {
		p.abort(err)
	}
}

// concludeLast ends the last transaction. A run that failed may have left output
// in it whose offsets are not confirmed.
func (p *poller) concludeLast() error {
	err := p.spoilage()
	switch {
	case p.broken || p.stale:
		return nil
	case err == nil && p.all((*partition).whole):
		err = p.commitTransaction(time.Until(p.deadline))
		if err == nil {
			return nil
		}
	}
	abortErr := p.sender.producer.Abort(time.Until(p.deadline) / 2)
	if err != nil {
		return fmt.Errorf("the last transaction failed, so its messages will be read again: %w", err)
	}
	if abortErr != nil {
		p.journal.warn("cannot abort the last transaction; it will time out", abortErr.Error())
	}
	return nil
}

// abort takes back the open transaction, and all work with it.
func (p *poller) abort(cause error) {
	for domain := range p.groups {
		domain.Revoke()
	}
	p.sender.barrier()
	p.locked(func() { p.spoiled = nil })
	p.stale = true
	if p.broken {
		return
	}
	p.journal.warn("transaction aborted; its messages will be read again", cause.Error())
	if !errors.Is(cause, errRebalanced) {
		p.aborts++
	}
	err := p.sender.producer.Abort(requestWait)
	if err == nil {
		err = p.sender.producer.Begin()
	}
	p.broken = err != nil || p.sender.batchesTooLarge()
	if p.sender.takeLearned() {
		p.aborts = 0
	}
	switch fenced := []rd.ErrorCode{rd.ErrFenced, rd.ErrProducerFenced}; {
	case permanent(cause):
		p.end(cause)
	case p.config.namesTransactions() && (is(cause, fenced...) || is(err, fenced...)):
		// To take the id back would only fence its new holder in turn.
		p.end(fmt.Errorf("another process has the same transactional.id, or a transaction outlasted transaction.timeout.ms: %w", cause))
	case p.aborts >= maxAborts:
		p.end(fmt.Errorf("%d transactions in a row failed; if batches are slow, raise the producer's transaction.timeout.ms: %w", p.aborts, cause))
	}
}

// recover opens a transaction and takes the partitions back to the group's offsets.
func (p *poller) recover() error {
	if p.broken {
		if !p.replacing {
			err := p.sender.open(p.alive)
			p.sender.failAll(errDropped)
			if err != nil {
				return err
			}
		}
		err := p.sender.producer.Init(requestWait)
		// A call that has timed out is resumed. Any other failure spends the producer.
		p.replacing = is(err, rd.ErrTimedOut)
		if err == nil {
			err = p.sender.producer.Begin()
		}
		if err != nil {
			return err
		}
		p.broken = false
	}
	ids := p.owned()
	offsets, err := p.groupOffsets(ids)
	if err != nil {
		return err
	}
	// A partition that has given nothing is still at its start, and may be unable to seek.
	var starts []rd.TopicPartition
	before := maps.Clone(p.partitions)
	p.forget(ids)
	p.begin(ids, offsets)
	for id, old := range before {
		part := p.partitions[id]
		if old.stranded {
			// It cannot seek, and is assigned anew.
			part.stranded = part.replaying
		}
		if !part.stranded && (old.heard || part.cursor != old.cursor) {
			starts, part.heard = append(starts, part.start()), true
		}
	}
	if len(starts) > 0 {
		if _, err := offsetsOf(p.consumer.SeekPartitions(starts)); err != nil {
			return err
		}
	}
	p.stale = false
	return nil
}
