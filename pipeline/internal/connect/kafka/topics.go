//go:build cgo && !nokafka

package kafka

import (
	"context"
	"fmt"
	"maps"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// discoverPace is how often new partitions and topics are looked for while nothing comes.
	discoverPace = 10 * time.Second
	// trustFor is how long a topic's id vouches for the messages that are read. When a topic is
	// created again, librdkafka goes on in the new one at the old offset. But the deletion has failed a fetch,
	// after which it waits for 500 ms, so nothing of the new topic is there within this time.
	trustFor = 400 * time.Millisecond
)

// topics is what the brokers last said of the topics that are read.
type topics struct {
	// ids has none for a broker older than Kafka 2.8.
	ids    map[string]string
	counts map[string]int32
	// deleted are earlier ids, which a broker that lags may still give.
	deleted map[string]bool
	// asked is when the last request began, or after a failure when the next is worth its wait.
	asked time.Time
	// outdated says that the assigned partitions must be given up and taken anew.
	outdated bool
}

// describeInputs brings p.topics up to date. A topic that does not exist stays as it was.
func (p *poller) describeInputs(wait time.Duration) error {
	t := &p.topics
	t.asked = time.Now()
	result, err := p.admin.DescribeTopics(context.Background(), rd.NewTopicCollectionOfTopicNames(p.config.Topics), rd.SetAdminRequestTimeout(wait))
	if err != nil {
		t.asked = time.Now().Add(requestWait)
		return err
	}
	for _, topic := range result.TopicDescriptions {
		id := topic.TopicID.String()
		if topic.Error.Code() != rd.ErrNoError || t.deleted[id] {
			continue
		}
		t.counts[topic.Name] = int32(len(topic.Partitions))
		if topic.TopicID.GetMostSignificantBits()|topic.TopicID.GetLeastSignificantBits() == 0 {
			continue
		}
		if old := t.ids[topic.Name]; old != "" && old != id {
			t.deleted[old] = true
			p.forgetTopic(topic.Name)
		}
		t.ids[topic.Name] = id
	}
	for _, part := range p.partitions {
		t.outdated = t.outdated || t.deleted[part.topicID]
	}
	t.outdated = t.outdated || p.config.GroupID == "" && p.assigned && len(p.inputList()) > len(p.partitions)
	return nil
}

// forgetTopic drops what was known of a topic that has been created again.
func (p *poller) forgetTopic(topic string) {
	p.config.Logger.Warn("a topic was deleted and created again; the new one is read from its start", "topic", topic)
	maps.DeleteFunc(p.spans, func(id Partition, _ span) bool { return id.Topic == topic })
	for number := range p.topics.counts[topic] {
		p.spans[Partition{topic, number}] = span{recreated: true}
	}
	p.inputs.Store(int64(len(p.spans)))
	p.sender.forgetVerdicts(func(id Partition, _ int64) bool { return id.Topic == topic })
}

// outdated reports whether the assigned partitions must be taken anew, by an answer that
// is at most so old. If the brokers give none, reading goes on, and a later answer settles it.
func (p *poller) outdated(age time.Duration) bool {
	if !p.topics.outdated && time.Since(p.topics.asked) >= age {
		if err := p.describeInputs(requestWait / 2); err != nil {
			p.config.Logger.Debug("cannot look at the input topics", "error", err.Error())
		}
	}
	return p.topics.outdated
}

// inputList lists the partitions of the topics.
func (p *poller) inputList() (all []Partition) {
	for _, topic := range p.config.Topics {
		for number := range p.topics.counts[topic] {
			all = append(all, Partition{topic, number})
		}
	}
	return all
}

// join asks the group for partitions, or without a group takes them all.
func (p *poller) join() error {
	if p.config.GroupID != "" {
		return p.consumer.SubscribeTopics(p.config.Topics, p.rebalance)
	}
	all := p.inputList()
	err := p.assign(all)
	// The end of an earlier assignment detaches its partitions, and may come after assign has attached them.
	for _, id := range all {
		if err == nil {
			err = p.attach(id)
		}
	}
	return err
}

// rejoin gives up all partitions, and takes them anew where their positions say.
func (p *poller) rejoin() {
	var err error
	if p.config.GroupID == "" {
		p.revoke(p.owned())
		err = p.consumer.Unassign()
	} else {
		err = p.consumer.Unsubscribe()
	}
	for err == nil && len(p.partitions) > 0 && !p.closing() {
		p.control()
		p.rest()
	}
	p.topics.outdated, p.assigned = false, false
	if err == nil {
		err = p.join()
	}
	if err != nil {
		p.end(fmt.Errorf("taking up a change of the topics: %w", err))
	}
}
