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
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

const (
	headerPrefix = "sluice."
	// headerOverhead is the most that Kafka's format adds to a header.
	headerOverhead = 6
)

// deadLetter is an input message, with headers that say what happened to it. docs/kafka.md lists those.
type deadLetter struct {
	key, value []byte
	// own are the headers that the message came with, and added those that say what happened to it.
	own, added []codecs.Header
}

// sendDeadLetter queues the message of a part, if there is a topic for it and no other part has sent it.
func (p *producer) sendDeadLetter(w *pendingWrite, part int) error {
	to, work, message := p.topics[p.config.DLQTopic], w.out.Work, w.out.Parts[part].Message
	if first, sent := w.letters[message]; to == nil || sent && first != part {
		return nil
	}
	w.letters[message] = part

	it, log, offset := item{part, true}, work.Log(message), work.Chunk.Metadata[message].Offset
	letter, known := newDeadLetter(w, part), p.refusalOf(w, it)
	_ = p.checkMessage(to, letter.key, letter.size()-len(letter.key)) // It brings the topic's settings up to date.
	var spareKey []byte
	if to.needsKey || is(known.err, rd.ErrInvalidRecord) {
		spareKey = fmt.Appendf(nil, "%s/%d/%d", log.Topic, log.Partition, offset)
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

// newDeadLetter is for a part with a fault, for one that is refused, or for the letter of one that another sink has refused.
func newDeadLetter(w *pendingWrite, part int) *deadLetter {
	out, work, message := w.out, w.out.Work, w.out.Parts[part].Message
	m := work.Chunk.Metadata[message]
	l := &deadLetter{key: m.Key, value: work.Chunk.Messages[message]}
	why := w.refused[part]
	if len(out.Letters) > 0 {
		why = out.Letters[part].Reason
		if l.value == nil {
			// A memory stream's message has no bytes, so its bad record or its refused decision stands in.
			l.value = slices.Concat(out.Letters[part].Record, out.Letters[part].Decision)
		}
	}
	code, reason := pipeline.SinkRefused, out.PartData(part)
	if fault := out.Parts[part].Fault; fault != nil {
		code = fault.Code
	} else {
		reason, _ = json.Marshal(map[string]string{"code": code, "reason": why}) // Text always has a JSON form.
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
