//go:build cgo && !nokafka

package kafka

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	// batchOverhead and recordOverhead are the least that Kafka's format adds to keys and values.
	batchOverhead, recordOverhead = 61, 7
	// maxOverhead is more than it adds to one message without headers.
	maxOverhead = 100
	// limitsAge is how old a topic's settings may be when a message is refused on their strength.
	limitsAge = 30 * time.Second
)

// readLimits takes what the producer's own settings say of the size of messages.
func (p *producer) readLimits() {
	numbers := map[string]int{}
	for _, layer := range p.config.producerSettings() {
		for name, value := range layer {
			if strings.HasSuffix(name, "compression.codec") || strings.HasSuffix(name, "compression.type") {
				p.compresses = p.compresses || !strings.EqualFold(value, "none")
			} else if n, err := strconv.Atoi(value); err == nil {
				numbers[name] = n
			}
		}
	}
	p.room = min(numbers["message.max.bytes"], numbers["queue.buffering.max.kbytes"]<<10) - maxOverhead
	p.batchBytes = numbers["batch.size"]
}

// describeTopics reads the topics' settings. Where that is not allowed, refusals show them.
func (p *producer) describeTopics() {
	p.queueing.Lock()
	defer p.queueing.Unlock()
	for _, o := range p.topics {
		o.room, o.needsKey = p.room, false
		if p.client == nil {
			continue
		}
		settings, err := p.client.TopicSettings(o.name, requestWait)
		if err != nil {
			p.config.Logger.Debug("cannot read a topic's settings", "topic", o.name, "error", err.Error())
		}
		o.needsKey = strings.Contains(settings["cleanup.policy"], "compact")
		limit, err := strconv.Atoi(settings["max.message.bytes"])
		if err != nil {
			continue
		}
		if !p.compresses {
			o.room = min(o.room, limit-batchOverhead-recordOverhead)
		}
		p.mu.Lock()
		p.batchBytes = max(min(p.batchBytes, limit), 1)
		p.mu.Unlock()
	}
	p.described = time.Now()
}

func (o *outputTopic) takes(key []byte, valueBytes int) bool {
	return len(key)+valueBytes <= o.room && (key != nil || !o.needsKey)
}

// checkMessage says why a topic can never take a message, if its settings show that.
func (p *producer) checkMessage(o *outputTopic, key []byte, valueBytes int) error {
	if !o.takes(key, valueBytes) && time.Since(p.described) > limitsAge {
		p.describeTopics()
	}
	switch {
	case len(key)+valueBytes > o.room:
		return fmt.Errorf("it is too large for max.message.bytes or the producer's limits, which leave room for %d bytes", o.room)
	case key == nil && o.needsKey:
		return errors.New("it has no key, and the topic is compacted")
	}
	return nil
}
