//go:build cgo && !nokafka

package kafka

import (
	"bytes"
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

// deadLetter is a message for the dead-letter topic.
type deadLetter struct {
	key, value []byte
	// own are the headers that the message came with, and added those that say what happened to it.
	own, added []codecs.Header
}

// sendDeadLetter queues the message of a part, if there is a topic for it and no other part has sent it.
func (s *sender) sendDeadLetter(f *pendingWrite, part int, code string, reason []byte) error {
	to, work, message := s.topics[s.client.config.DLQTopic], f.out.Work, f.out.Parts[part].Message
	if first, sent := f.letters[message]; to == nil || sent && first != part {
		return nil
	}
	if f.letters == nil {
		f.letters = map[int]int{}
	}
	f.letters[message] = part

	it, log, offset := item{part, true}, work.Log(message), work.Chunk.Metadata[message].Offset
	letter, judged := newDeadLetter(work, message, code, reason), s.verdictOn(f, it)
	_ = s.objection(to, letter.key, letter.size()-len(letter.key)) // It brings the topic's settings up to date.
	var spareKey []byte
	if to.needsKey || is(judged.err, rd.ErrInvalidRecord) {
		spareKey = fmt.Appendf(nil, "%s/%d/%d", log.Topic, log.Partition, offset)
	}
	if letter.key == nil {
		letter.key = spareKey
	}
	if !letter.cut(min(letter.size(), to.room)>>judged.halvings, spareKey) {
		text := fmt.Sprintf("topic %q cannot take the dead letter of offset %d, however it is cut; check its max.message.bytes", to.name, offset)
		return rd.NewError(rd.ErrInvalidRecord, text, false)
	}
	metadata := codecs.Metadata{Key: letter.key, Headers: slices.Concat(letter.own, letter.added)}
	err := s.queue(f, func(p *native.Producer) (int, error) {
		if err := p.ProduceOne(to.name, to.partition(letter.key, work, message), letter.value, metadata, f.ticket()|deadBit, part); err != nil {
			return 0, err
		}
		return 1, nil
	})
	if interrupted(err) {
		s.update(f.ticket(), func(f *pendingWrite) { s.sendAgain(f, it, err) })
		return nil
	}
	return undelivered(true, err)
}

func newDeadLetter(work *pipeline.Work, message int, code string, reason []byte) *deadLetter {
	m := work.Chunk.Metadata[message]
	l := &deadLetter{key: m.Key, value: work.Chunk.Messages[message]}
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

// size is at least what the letter takes of an outlet's room.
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
