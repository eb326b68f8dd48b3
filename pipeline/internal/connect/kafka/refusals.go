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
// in smaller groups to find the invalid one, or a verdict on a message. The work is then
// done again. Under exactly-once delivery the transaction is aborted and the input read
// anew; otherwise resend gives a new producer what was not delivered.

var errRefused = errors.New("the broker refused a message, which the next attempt sets aside")

func tooLarge(err error) bool { return is(err, rd.ErrMsgSizeTooLarge, rd.ErrRecordListTooLarge) }

// refusal reports whether the broker objects to a message itself, or to the size of its batch.
func refusal(err error) bool { return err != nil && (tooLarge(err) || is(err, rd.ErrInvalidRecord)) }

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
}

// verdict is a broker's last refusal of an item, and how often it is to be halved if it is a dead letter.
type verdict struct {
	err      error
	halvings int
	// group is set for a decision that was in an invalid batch. It is how many such may go in the next.
	group int
	// needsKey says that the topic takes no message without one.
	needsKey bool
}

// idOf needs s.mu.
func (s *sender) idOf(f *pendingWrite, it item) itemID {
	if !s.client.config.ExactlyOnce {
		return itemID{item: it}
	}
	parts := f.out.Parts
	if f.ordinals == nil {
		f.ordinals = make([]int, len(parts))
		for i := 1; i < len(parts); i++ {
			if parts[i].Message == parts[i-1].Message {
				f.ordinals[i] = f.ordinals[i-1] + 1
			}
		}
	}
	work, message := f.out.Work, parts[it.part].Message
	log, ordinal := work.Log(message), f.ordinals[it.part]
	if message < 0 {
		// A part that sums up a batch is known by the batch's first message.
		message, ordinal = 0, -1-ordinal
	}
	return itemID{Partition{log.Topic, log.Partition}, work.Chunk.Metadata[message].Offset, item{ordinal, it.dead}}
}

// learnFrom reports whether a batch was too large as a whole, and then halves the size of
// batches.
func (s *sender) learnFrom(batch []native.Report) (split bool) {
	if !slices.ContainsFunc(batch, func(r native.Report) bool { return refusal(r.Err) }) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.learned = true
	if len(batch) == 1 || !tooLarge(batch[0].Err) {
		return false
	}
	bytes := 0
	for _, r := range batch {
		bytes += r.Bytes + recordOverhead
	}
	s.batchBytes = max(min(s.batchBytes, bytes/2, s.openBatchBytes/2), 1)
	return true
}

// namesCulprits reports whether the refusal of a batch shows which of its messages are invalid.
// librdkafka gives the same codes whether a broker names all of them or none. Kafka names
// all only if all lack a key, which its text tells.
func namesCulprits(batch []native.Report) bool {
	return len(batch) == 1 || slices.ContainsFunc(batch, func(r native.Report) bool {
		return interrupted(r.Err) || lacksKey(r)
	})
}

func lacksKey(r native.Report) bool { return strings.Contains(r.Reason, "message without key") }

// noteVerdict takes the refusal of an item, which is one of so many suspects. It needs s.mu.
func (s *sender) noteVerdict(f *pendingWrite, it item, r native.Report, suspects int) {
	if f.verdicts == nil {
		f.verdicts = map[itemID]verdict{}
	}
	id := s.idOf(f, it)
	if suspects > 1 && !it.dead {
		f.verdicts[id] = verdict{group: max(min(suspects, cmp.Or(f.verdicts[id].group, suspects))/2, 1)}
		return
	}
	v := verdict{err: r.Err, halvings: f.verdicts[id].halvings, needsKey: lacksKey(r)}
	if tooLarge(r.Err) || f.verdicts[id].err != nil {
		v.halvings++
	}
	f.verdicts[id] = v
}

func (s *sender) verdictOn(f *pendingWrite, it item) verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(f.verdicts) == 0 {
		return verdict{}
	}
	return f.verdicts[s.idOf(f, it)]
}

// forgetVerdicts drops those on messages that will not be read again.
func (s *sender) forgetVerdicts(done func(Partition, int64) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.verdicts, func(id itemID, _ verdict) bool { return done(id.partition, id.offset) })
}

// takeLearned reports whether there was a refusal since the last call.
func (s *sender) takeLearned() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	learned := s.learned
	s.learned = false
	return learned
}

// batchesTooLarge reports whether the producer must be replaced to make batches that fit.
func (s *sender) batchesTooLarge() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.batchBytes < s.openBatchBytes
}

// sendAgain has an item made once more. It needs s.mu.
func (s *sender) sendAgain(f *pendingWrite, it item, cause error) {
	if s.client.config.ExactlyOnce {
		f.fail(errRefused)
		return
	}
	if f.unsent == nil {
		f.unsent = map[item]bool{}
	}
	f.unsent[it] = true
	if !s.resending {
		s.resending = true
		go s.resend(cause)
	}
}

// resend waits for the last reports of a producer that has stopped, and gives a new one the
// unsent items of all flights, in their first order.
func (s *sender) resend(cause error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for !s.purge() {
		time.Sleep(time.Millisecond)
	}
	err := cause
	if s.takeLearned() {
		err = s.open(context.Background())
	}
	s.mu.Lock()
	s.resending = false
	flights := slices.SortedFunc(maps.Values(s.flights), func(a, b *pendingWrite) int { return cmp.Compare(a.number, b.number) })
	s.mu.Unlock()
	if err != nil {
		s.failAll(fmt.Errorf("the producer has stopped: %w", err))
		return
	}
	for _, f := range flights {
		var unsent map[item]bool
		s.update(f.ticket(), func(f *pendingWrite) { unsent, f.unsent, f.sealed = f.unsent, nil, len(f.unsent) == 0 })
		if len(unsent) > 0 {
			s.seal(f, s.produce(f, unsent))
		}
	}
}

// purge fails what the producer has yet to send, and reports whether all is reported.
func (s *sender) purge() bool {
	s.gate.Lock()
	defer s.gate.Unlock()
	return s.producer == nil || s.producer.Purge()
}
