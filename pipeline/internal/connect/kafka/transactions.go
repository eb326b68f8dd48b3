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

// transactions is the [committer] of exactly-once delivery.
//
// A transaction is always open, and the sink confirms work as soon as it is
// delivered into it, so its size is not bound by the runner's queue. To commit,
// the dispatcher hands over no work until all is acknowledged. The transaction then
// holds just the output of the messages before the confirmed offsets.
//
// After any failure, every epoch ends. The partitions start again from the
// offsets that the group really has, which also settles a commit in doubt.
type transactions struct {
	*member
	due    time.Time
	aborts int
	// stale says that the partitions have yet to go back after an abort, and broken that
	// no transaction is open either. Until both are mended no work is handed over.
	stale, broken bool
	// replacing says that the producer is new, and has yet to fence the old one.
	replacing bool
}

func (*transactions) run() {}

// proceed commits or recovers if it is time.
func (t *transactions) proceed() bool {
	if err := t.sendError(); err != nil {
		t.abort(err)
	}
	switch {
	case t.stale && t.consumer.hasEnded():
		return false
	case t.stale:
		if err := t.recover(); permanent(err) {
			t.consumer.end(err)
		} else if err != nil {
			t.warn("cannot start a new transaction; retrying", err.Error())
			t.sleep(retryPause)
		}
		return false
	case time.Now().Before(t.due) || t.all((*partition).allCommitted):
		return true
	case !t.all((*partition).idle):
		return false
	}
	if err := t.commit(commitWait); err != nil {
		t.abort(err)
	}
	return !t.stale
}

func (t *transactions) sendError() (err error) {
	t.locked(func() { err = t.failedSend })
	return err
}

// flush leaves the commit to proceed, which sees to any work that it puts back.
func (t *transactions) flush() bool {
	t.due = time.Time{}
	return t.all((*partition).allCommitted)
}

// commit needs the sink to be at rest.
func (t *transactions) commit(wait time.Duration) error {
	err := t.commitWith(func(offsets []rd.TopicPartition) error {
		return t.producer.client.Commit(t.consumer.client, offsets, wait)
	})
	if err != nil {
		return err
	}
	t.due, t.aborts = time.Now().Add(t.config.CommitInterval), 0
	t.producer.forgetRefusals(func(id Partition, offset int64) bool {
		return t.partitions[id] == nil || offset < t.partitions[id].committed
	})
	t.locked(func() {
		for _, g := range t.groups {
			g.repeatable = 0
		}
		for _, b := range t.ready {
			t.groups[b.work.Domain].repeatable += b.fresh()
		}
	})
	return nil
}

// beforeRebalance ends the transaction, one way or the other. It holds the work of all partitions.
func (t *transactions) beforeRebalance(_ []Partition, lost bool) {
	err := errRebalanced
	if !lost {
		if t.stale {
			return
		}
		t.awaitIdle(t.consumer.owned())
		if failed := t.sendError(); failed != nil {
			err = failed
		} else if t.all((*partition).idle) {
			err = t.commit(commitWait)
		}
	}
	if err != nil {
		t.abort(err)
	}
}

// last aborts if a run that failed has left output whose offsets are not confirmed.
func (t *transactions) last() error {
	err := t.sendError()
	switch {
	case t.stale:
		return nil
	case err == nil && t.all((*partition).allConfirmed):
		err = t.commit(time.Until(t.deadline()))
		if err == nil {
			return nil
		}
	}
	abortErr := t.producer.client.Abort(time.Until(t.deadline()) / 2)
	if err != nil {
		return fmt.Errorf("the last transaction failed, so its messages will be read again: %w", err)
	}
	if abortErr != nil {
		t.warn("cannot abort the last transaction; it will time out", abortErr.Error())
	}
	return nil
}

// abort takes back the open transaction, and all work with it.
func (t *transactions) abort(cause error) {
	for domain := range t.groups {
		domain.Revoke()
	}
	t.producer.barrier()
	t.locked(func() { t.failedSend = nil })
	t.stale = true
	if t.broken {
		return
	}
	t.warn("transaction aborted; its messages will be read again", cause.Error())
	if !errors.Is(cause, errRebalanced) {
		t.aborts++
	}
	err := t.producer.client.Abort(requestWait)
	t.broken = err != nil || t.producer.batchesTooLarge()
	if t.producer.learned.Swap(false) {
		t.aborts = 0
	}
	switch fenced := []rd.ErrorCode{rd.ErrFenced, rd.ErrProducerFenced}; {
	case permanent(cause):
		t.consumer.end(cause)
	case t.config.namesTransactions() && (is(cause, fenced...) || is(err, fenced...)):
		// To take the id back would only fence its new holder in turn.
		t.consumer.end(fmt.Errorf("another process has the same transactional.id, or a transaction outlasted transaction.timeout.ms: %w", cause))
	case t.aborts >= maxAborts:
		t.consumer.end(fmt.Errorf("%d transactions in a row failed; if batches are slow, raise the producer's transaction.timeout.ms: %w", t.aborts, cause))
	}
}

// replaceProducer opens a transaction on a new producer.
func (t *transactions) replaceProducer() error {
	if !t.replacing {
		err := t.producer.open(t.alive)
		t.producer.failAll(errDropped)
		if err != nil {
			return err
		}
	}
	err := t.producer.client.Init(requestWait)
	// A call that has timed out is resumed. Any other failure spends the producer.
	t.replacing, t.broken = is(err, rd.ErrTimedOut), err != nil
	return err
}

// recover opens a transaction and takes the partitions back to the group's offsets. It seeks, and
// does not assign them anew, which librdkafka would take for the answer to a pending rebalance.
func (t *transactions) recover() error {
	if t.broken {
		if err := t.replaceProducer(); err != nil {
			return err
		}
	}
	ids, before := t.consumer.owned(), maps.Clone(t.partitions)
	stored, err := t.checkpoints(ids)
	if err != nil {
		return err
	}
	t.forget(ids)
	var starts []rd.TopicPartition
	for _, cur := range t.begin(ids, stored) {
		// A partition that is out of range cannot seek. One that has given nothing is still at its start, and may be unable to.
		old := before[cur.id].cursor
		cur.outOfRange = old.outOfRange
		if !cur.outOfRange && (old.heard || cur.offset != old.offset) {
			starts, cur.heard = append(starts, cur.start()), true
		}
	}
	if len(starts) > 0 {
		_, err = offsetsOf(t.consumer.client.SeekPartitions(starts))
	}
	t.stale = err != nil
	return err
}
