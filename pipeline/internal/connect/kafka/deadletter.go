//go:build cgo && !nokafka

package kafka

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

const (
	headerPrefix = "sluice."
	// headerOverhead is the most that Kafka's format adds to a header.
	headerOverhead = 6
	// maxReasonBytes bounds each text in the header of the reason.
	maxReasonBytes = 1024
)

// deadLetter is an input message, with headers that say what happened to it. docs/kafka.md lists those.
type deadLetter struct {
	key, value []byte
	// own are the headers that the message came with, and added those that say what happened to it.
	own, added []codecs.Header
}

func fromKafka(work *pipeline.Work) bool { return work.Chunk.Topic != "" }

// sendDeadLetter queues the letter of a part, if there is a topic for it. A message from Kafka gets only one.
func (p *producer) sendDeadLetter(w *pendingWrite, part int) error {
	to, work, message := p.topics[p.config.DLQTopic], w.out.Work, w.out.Parts[part].Message
	if first, sent := w.letters[message]; to == nil || sent && first != part && fromKafka(work) {
		return nil
	}
	w.letters[message] = part

	_, original, _ := work.Message(message)
	it, log, offset := item{part, true}, work.Log(message), original.Offset
	letter, known := newDeadLetter(w, part, to.room), p.refusalOf(w, it)
	_ = p.checkMessage(to, letter.key, letter.size()-len(letter.key)) // It brings the topic's settings up to date.
	var spareKey []byte
	if to.needsKey || is(known.err, rd.ErrInvalidRecord) {
		spareKey = fmt.Appendf(nil, "%s/%d/%d", log.Topic, log.Partition, offset)
		if !fromKafka(work) {
			// Compaction would keep only one of a message's letters.
			spareKey = fmt.Appendf(spareKey, "/%s/%d", w.out.Letters[part].Code, part)
		}
	}
	if letter.key == nil {
		letter.key = spareKey
	}
	if !letter.cut(min(letter.size(), to.room)>>known.halvings, spareKey) {
		text := fmt.Sprintf("topic %q cannot take the dead letter of offset %d, however it is cut; check its max.message.bytes", to.name, offset)
		return rd.NewError(rd.ErrInvalidRecord, text, false)
	}
	metadata := codecs.Metadata{Key: letter.key, Headers: slices.Concat(letter.own, letter.added)}
	err := p.queue(w, func(client *native.Producer) (int, error) {
		if err := client.ProduceOne(to.name, to.partition(letter.key, work, message), letter.value, metadata, w.ticket()|deadBit, part); err != nil {
			return 0, err
		}
		return 1, nil
	})
	if interrupted(err) {
		p.update(w.ticket(), func(w *pendingWrite) { p.sendAgain(w, it, err) })
		return nil
	}
	return undelivered(true, err)
}

// newDeadLetter is for a part with a fault, for one that is refused, or for one of the output's Letters.
func newDeadLetter(w *pendingWrite, part, room int) *deadLetter {
	out, work, message := w.out, w.out.Work, w.out.Parts[part].Message
	value, m, _ := work.Message(message)
	l := &deadLetter{key: m.Key, value: value}
	given := pipeline.DeadLetter{Fault: pipeline.Fault{Code: pipeline.SinkRefused, Reason: w.refused[part]}}
	if len(out.Letters) > 0 {
		given = out.Letters[part]
	} else if out.Parts[part].IsTimer() {
		given.Decision = bytes.TrimSpace(out.PartData(part))
	}
	why := map[string]any{"code": given.Code, "reason": human.Clip(given.Reason, maxReasonBytes)}
	switch {
	case fromKafka(work) && !out.Parts[part].IsTimer():
	case given.Decision == nil:
		l.value, why["field"], why["truncated"] = given.Record, human.Clip(given.Field, maxReasonBytes), given.Truncated
	case given.Record == nil || len(given.Record) > room:
		l.value, why["value"] = given.Decision, "decision"
	}
	code, reason := given.Code, out.PartData(part)
	if fault := out.Parts[part].Fault; fault != nil {
		code = fault.Code
	} else {
		reason, _ = json.Marshal(why) // Text always has a JSON form.
	}
	l.own = slices.DeleteFunc(slices.Clone(m.Headers), func(h codecs.Header) bool { return strings.HasPrefix(h.Name, headerPrefix) })
	// A letter is stamped when it is sent. With its message's time, the topic's
	// retention could delete it at once.
	var stamp string
	if !m.Time.IsZero() {
		stamp = strconv.FormatInt(m.Time.UnixMilli(), 10)
	}
	l.add("version", "1")
	l.add("topic", work.Log(message).Topic)
	l.add("partition", strconv.Itoa(int(work.Log(message).Partition)))
	l.add("offset", strconv.FormatInt(m.Offset, 10))
	l.add("timestamp", stamp)
	l.add("code", code)
	l.add("reason", string(bytes.TrimSpace(reason)))
	return l
}

func (l *deadLetter) add(name, value string) {
	l.added = append(l.added, codecs.Header{Name: headerPrefix + name, Value: []byte(value)})
}

// size is at least what the letter takes of a topic's room.
func (l *deadLetter) size() int {
	size := len(l.key) + len(l.value) + maxOverhead - batchOverhead - recordOverhead
	for _, h := range slices.Concat(l.own, l.added) {
		size += len(h.Name) + len(h.Value) + headerOverhead
	}
	return size
}

// cut makes the letter fit, and reports whether it can. It gives up the end of the value.
// If even all of that is too little, it first gives up the message's headers, then its key
// for spareKey, and then the reason.
func (l *deadLetter) cut(room int, spareKey []byte) bool {
	if l.size() <= room {
		return true
	}
	reason := len(l.added) - 1
	l.add("truncated", strconv.Itoa(len(l.value)))
	excess := func() int { return l.size() - room }
	if excess() > len(l.value) {
		l.own = nil
	}
	if excess() > len(l.value) {
		l.key = spareKey
	}
	if excess() > len(l.value) {
		l.added[reason].Value = []byte("{}")
	}
	kept := len(l.value) - max(excess(), 0)
	l.value = l.value[:max(kept, 0)]
	return kept >= 0
}
