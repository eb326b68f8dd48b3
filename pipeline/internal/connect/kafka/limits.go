//go:build cgo && !nokafka

package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

const (
	// batchOverhead and recordOverhead are the least that Kafka's format adds to keys and values.
	batchOverhead, recordOverhead = 61, 7
	// maxOverhead is more than it adds to one message without headers.
	maxOverhead = 100
	// limitsAge is how old a topic's settings may be when a message is refused on their strength.
	limitsAge = 30 * time.Second
)

var errNoKey = errors.New("it has no key, and the topic is compacted")

// limits is what the producer's own settings say of the size of messages.
type limits struct {
	// room is the most bytes of a key and a value that librdkafka queues.
	room int
	// compresses says that the broker judges a size that only it knows.
	compresses bool
	// described is when the topics' settings were read.
	described time.Time
}

func limitsOf(settings []native.Setting) (_ limits, batchBytes int) {
	var l limits
	numbers := map[string]int{"batch.size": 1_000_000}
	for _, s := range settings {
		if strings.HasSuffix(s.Name, "compression.codec") || strings.HasSuffix(s.Name, "compression.type") {
			l.compresses = !strings.EqualFold(s.Value, "none")
		} else if n, err := strconv.Atoi(s.Value); err == nil {
			numbers[s.Name] = n
		}
	}
	l.room = min(numbers["message.max.bytes"], numbers["queue.buffering.max.kbytes"]<<10) - maxOverhead
	return l, numbers["batch.size"]
}

// fitTopics reads the topics' settings on Connect, and makes batches that all of them take.
func (s *sender) fitTopics(ctx context.Context) error {
	s.describeTopics()
	if s.batchesTooLarge() {
		return s.open(ctx)
	}
	return nil
}

// describeTopics reads the topics' settings. Where that is not allowed, refusals show them.
func (s *sender) describeTopics() {
	s.gate.Lock()
	defer s.gate.Unlock()
	for _, o := range s.topics {
		o.room, o.needsKey = s.limits.room, false
		if s.producer == nil {
			continue
		}
		settings, err := s.producer.TopicSettings(o.name, requestWait)
		if err != nil {
			s.client.config.Logger.Debug("cannot read a topic's settings", "topic", o.name, "error", err.Error())
		}
		o.needsKey = strings.Contains(settings["cleanup.policy"], "compact")
		limit, err := strconv.Atoi(settings["max.message.bytes"])
		if err != nil {
			continue
		}
		if !s.limits.compresses {
			o.room = min(o.room, limit-batchOverhead-recordOverhead)
		}
		s.mu.Lock()
		s.batchBytes = max(min(s.batchBytes, limit), 1)
		s.mu.Unlock()
	}
	s.limits.described = time.Now()
}

func (o *outlet) takes(key []byte, valueBytes int) bool {
	return len(key)+valueBytes <= o.room && (key != nil || !o.needsKey)
}

// objection says why a topic can never take a message, if its settings show that.
func (s *sender) objection(o *outlet, key []byte, valueBytes int) error {
	if !o.takes(key, valueBytes) && time.Since(s.limits.described) > limitsAge {
		s.describeTopics()
	}
	switch {
	case len(key)+valueBytes > o.room:
		return fmt.Errorf("it is too large for max.message.bytes or the producer's limits, which leave room for %d bytes", o.room)
	case key == nil && o.needsKey:
		return errNoKey
	}
	return nil
}
