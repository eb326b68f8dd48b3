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
	conn  *connection
	admin *rd.AdminClient
	// ids has none for a broker older than Kafka 2.8.
	ids    map[string]string
	counts map[string]int32
	// spans has the zero value for a partition that came later, which is so read from its start.
	spans map[Partition]span
	// deleted are earlier ids, which a broker that lags may still give.
	deleted map[string]bool
	// asked is when the last request began, or after a failure when the next is worth its wait.
	asked time.Time
}

// span is a partition as it was on connecting. Placing partitions by it, and not
// when they are assigned, skips nothing that arrives in between.
type span struct {
	// start is where it begins if no offset is stored, and skips says that Config.From chose that.
	start, end int64
	skips      bool
}

func findTopics(ctx context.Context, conn *connection, client *rd.Consumer) (_ *topics, err error) {
	t := &topics{conn: conn, ids: map[string]string{}, counts: map[string]int32{}, spans: map[Partition]span{}, deleted: map[string]bool{}}
	if t.admin, err = rd.NewAdminClientFromConsumer(client); err != nil {
		return nil, err
	}
	for _, topic := range conn.config.Topics {
		if t.counts[topic], err = conn.findTopic(ctx, conn.config.Brokers, "input", topic, t.countPartitions); err != nil {
			return nil, err
		}
	}
	return t, conn.retry(ctx, conn.config.Brokers, t.describe)
}

func (t *topics) countPartitions(topic string, wait time.Duration) (int, error) {
	metadata, err := t.admin.GetMetadata(&topic, false, int(wait.Milliseconds()))
	if err != nil {
		return 0, err
	}
	if found := metadata.Topics[topic]; found.Error.Code() != rd.ErrNoError {
		return 0, found.Error
	}
	return len(metadata.Topics[topic].Partitions), nil
}

// describe asks the brokers. A topic that does not exist stays as it was.
func (t *topics) describe(wait time.Duration) error {
	t.asked = time.Now()
	result, err := t.admin.DescribeTopics(context.Background(), rd.NewTopicCollectionOfTopicNames(t.conn.config.Topics), rd.SetAdminRequestTimeout(wait))
	if err != nil {
		t.asked = time.Now().Add(requestWait)
		return err
	}
	for _, topic := range result.TopicDescriptions {
		id, count := topic.TopicID.String(), int32(len(topic.Partitions))
		if topic.Error.Code() != rd.ErrNoError || t.deleted[id] {
			continue
		}
		if count > t.counts[topic.Name] {
			// This request tells librdkafka itself of the new partitions, sooner than its own would.
			_, _ = t.countPartitions(topic.Name, wait)
		}
		t.counts[topic.Name] = count
		if topic.TopicID.GetMostSignificantBits()|topic.TopicID.GetLeastSignificantBits() == 0 {
			continue
		}
		if old := t.ids[topic.Name]; old != "" && old != id {
			t.conn.config.Logger.Warn("a topic was deleted and created again; the new one is read from its start", "topic", topic.Name)
			t.deleted[old] = true
			maps.DeleteFunc(t.spans, func(id Partition, _ span) bool { return id.Topic == topic.Name })
		}
		t.ids[topic.Name] = id
	}
	return nil
}

// refresh asks the brokers if their last answer is so old. If they give none, reading goes on, and a later answer settles it.
func (t *topics) refresh(age time.Duration) {
	if time.Since(t.asked) < age {
		return
	}
	if err := t.describe(requestWait / 2); err != nil {
		t.conn.config.Logger.Debug("cannot look at the input topics", "error", err.Error())
	}
}

// list lists the partitions of the topics.
func (t *topics) list() (all []Partition) {
	for _, topic := range t.conn.config.Topics {
		for number := range t.counts[topic] {
			all = append(all, Partition{topic, number})
		}
	}
	return all
}

// readSpans finds where the partitions start and end. Config.From does not apply to a topic
// that is resumed, since a partition of it with no stored offset was added or never read.
func (c *consumer) readSpans(ctx context.Context, resumed map[string]bool) error {
	return c.retry(ctx, c.config.Brokers, func(wait time.Duration) error {
		all := c.list()
		ends, err := offsetsAt(c.client, all, rd.OffsetEnd, wait)
		if err != nil {
			return err
		}
		asked := listOf(all, rd.OffsetBeginning)
		for i, id := range all {
			if !resumed[id.Topic] {
				asked[i].Offset = c.config.startOffset()
			}
		}
		starts, err := offsetsOf(c.client.OffsetsForTimes(asked, int(wait.Milliseconds())))
		for i, id := range all {
			s := span{start: starts[id], end: ends[id], skips: asked[i].Offset != rd.OffsetBeginning}
			if s.start < 0 || s.start > s.end {
				s.start = s.end
			}
			c.spans[id] = s
		}
		return err
	})
}

// startOffset is From or FromTime, as Kafka looks it up.
func (c *Config) startOffset() rd.Offset {
	switch {
	case !c.FromTime.IsZero():
		return rd.Offset(max(c.FromTime.UnixMilli(), 0))
	case c.From == latest:
		return rd.OffsetEnd
	}
	return rd.OffsetBeginning
}

// offsetsAt looks up either end of the partitions.
func offsetsAt(client *rd.Consumer, ids []Partition, at rd.Offset, wait time.Duration) (map[Partition]int64, error) {
	return offsetsOf(client.OffsetsForTimes(listOf(ids, at), int(wait.Milliseconds())))
}

func (p Partition) at(offset rd.Offset) rd.TopicPartition {
	return rd.TopicPartition{Topic: &p.Topic, Partition: p.Number, Offset: offset}
}

func idOf(entry rd.TopicPartition) Partition { return Partition{*entry.Topic, entry.Partition} }

func listOf(ids []Partition, offset rd.Offset) []rd.TopicPartition {
	return mapped(ids, func(id Partition) rd.TopicPartition { return id.at(offset) })
}

// offsetsOf takes an answer, which has failed if any of its partitions has.
func offsetsOf(list []rd.TopicPartition, err error) (map[Partition]int64, error) {
	offsets := make(map[Partition]int64, len(list))
	for _, entry := range list {
		offsets[idOf(entry)] = int64(entry.Offset)
		if err == nil && entry.Error != nil {
			err = fmt.Errorf("%s: %w", idOf(entry), entry.Error)
		}
	}
	return offsets, err
}
