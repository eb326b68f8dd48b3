//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// This file handles the refusals that a topic's settings did not foretell. A broker refuses a
// whole batch, and the producer then takes nothing more, so that no message overtakes it.
// What the refusal shows is noted: that batches must be smaller, that some messages must go
// in smaller groups to find the invalid one, or that one message cannot be taken. The work is then
// done again. Under exactly-once delivery the transaction is aborted and the input read
// anew; otherwise resend gives a new producer what was not delivered.

// timerRefusalLife is how long the refusal of a timer is kept. Its record's offset is long
// committed, and after an abort other commits may come before the timer fires again.
const timerRefusalLife = time.Hour

var errRefused = errors.New("the broker refused a message, which the next attempt leaves out")

func tooLarge(err error) bool { return is(err, rd.ErrMsgSizeTooLarge, rd.ErrRecordListTooLarge) }

// isRefusal reports whether the broker objects to a message itself, or to the size of its batch.
func isRefusal(err error) bool { return err != nil && (tooLarge(err) || is(err, rd.ErrInvalidRecord)) }

// interrupted reports whether a message has failed only because another has.
func interrupted(err error) bool {
	return err != nil && is(err, rd.ErrGaplessGuarantee, rd.ErrInvalidDifferentRecord)
}

// itemID names an item. Under exactly-once delivery it is the same when the input is read
// again, so it counts parts within their message. Otherwise it is within a pending write.
type itemID struct {
	partition Partition
	offset    int64
	item
	// timer is the decision of a timer, since one record can open the waits of several rules.
	timer string
}

// refusal is a broker's last refusal of an item, and how often it is to be halved if it is a dead letter.
type refusal struct {
	err      error
	halvings int
	// group is set for a decision that was in an invalid batch. It is how many such may go in the next.
	group int
	// needsKey says that the topic takes no message without one.
	needsKey bool
	noted    time.Time
}

// idOf needs p.mu.
func (p *producer) idOf(w *pendingWrite, it item) itemID {
	if !p.config.ExactlyOnce {
		return itemID{item: it}
	}
	parts := w.out.Parts
	if w.ordinals == nil {
		w.ordinals = make([]int, len(parts))
		before := -1
		for i, part := range parts {
			if part.IsTimer() {
				continue
			}
			if before >= 0 && part.Message == parts[before].Message {
				w.ordinals[i] = w.ordinals[before] + 1
			}
			before = i
		}
	}
	work, message := w.out.Work, parts[it.part].Message
	log, ordinal := work.Log(message), w.ordinals[it.part]
	if message < 0 {
		// A part that sums up a batch is known by the batch's first message.
		message, ordinal = 0, -1-ordinal
	}
	var timer string
	if opener, isTimer := work.Opener(message); isTimer {
		ordinal, timer = int(opener.Index), parts[it.part].Label
	}
	_, metadata, _ := work.Message(message)
	return itemID{Partition{log.Topic, log.Partition}, metadata.Offset, item{ordinal, it.dead}, timer}
}

// learnFrom reports whether a batch was too large as a whole, and then halves the size of batches.
func (p *producer) learnFrom(batch []native.Report) (split bool) {
	if !slices.ContainsFunc(batch, func(r native.Report) bool { return isRefusal(r.Err) }) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.learned.Store(true)
	if len(batch) == 1 || !tooLarge(batch[0].Err) {
		return false
	}
	bytes := 0
	for _, r := range batch {
		bytes += r.Bytes + recordOverhead
	}
	p.batchBytes = max(min(p.batchBytes, bytes/2, p.openBatchBytes/2), 1)
	return true
}

// namesInvalid reports whether the refusal of a batch shows which of its messages are invalid.
// librdkafka gives the same codes whether a broker names all of them or none. Kafka names
// all only if all lack a key, which its text tells.
func namesInvalid(batch []native.Report) bool {
	return len(batch) == 1 || slices.ContainsFunc(batch, func(r native.Report) bool {
		return interrupted(r.Err) || lacksKey(r)
	})
}

func lacksKey(r native.Report) bool { return strings.Contains(r.Reason, "message without key") }

// noteRefusal takes the refusal of an item, which is one of so many suspects. It needs p.mu.
func (p *producer) noteRefusal(w *pendingWrite, it item, r native.Report, suspects int) {
	id := p.idOf(w, it)
	if suspects > 1 && !it.dead {
		w.refusals[id] = refusal{group: max(min(suspects, cmp.Or(w.refusals[id].group, suspects))/2, 1), noted: time.Now()}
		return
	}
	v := refusal{err: r.Err, halvings: w.refusals[id].halvings, needsKey: lacksKey(r), noted: time.Now()}
	if tooLarge(r.Err) || w.refusals[id].err != nil {
		v.halvings++
	}
	w.refusals[id] = v
}

func (p *producer) refusalOf(w *pendingWrite, it item) refusal {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(w.refusals) == 0 {
		return refusal{}
	}
	return w.refusals[p.idOf(w, it)]
}

// forgetRefusals drops those on messages that will not be read again.
func (p *producer) forgetRefusals(done func(Partition, int64) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.refusals, func(id itemID, v refusal) bool {
		return done(id.partition, id.offset) && (id.timer == "" || time.Since(v.noted) > timerRefusalLife)
	})
}

// batchesTooLarge reports whether the producer must be replaced to make batches that fit.
func (p *producer) batchesTooLarge() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.batchBytes < p.openBatchBytes
}

// sendAgain has an item made once more. It needs p.mu.
func (p *producer) sendAgain(w *pendingWrite, it item, cause error) {
	if p.config.ExactlyOnce {
		w.fail(errRefused)
		return
	}
	w.unsent[it] = true
	if !p.resending {
		p.resending = true
		go p.resend(cause)
	}
}

// resend waits for the last reports of a producer that has stopped, and gives a new one the
// unsent items of all writes, in their first order.
func (p *producer) resend(cause error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	for !p.purge() {
		time.Sleep(time.Millisecond)
	}
	err := cause
	if p.learned.Swap(false) {
		err = p.open(context.Background())
	}
	p.mu.Lock()
	p.resending = false
	writes := slices.SortedFunc(maps.Values(p.writes), func(a, b *pendingWrite) int { return cmp.Compare(a.number, b.number) })
	p.mu.Unlock()
	if err != nil {
		p.failAll(fmt.Errorf("the producer has stopped: %w", err))
		return
	}
	for _, w := range writes {
		var unsent map[item]bool
		p.update(w.ticket(), func(w *pendingWrite) { unsent, w.unsent, w.sealed = w.unsent, map[item]bool{}, len(w.unsent) == 0 })
		if len(unsent) > 0 {
			p.seal(w, p.produce(w, unsent))
		}
	}
}

// purge fails what the producer has yet to send, and reports whether all is reported.
func (p *producer) purge() bool {
	p.queueing.Lock()
	defer p.queueing.Unlock()
	return p.client == nil || p.client.Purge()
}
