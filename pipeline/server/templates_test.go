//go:build cgo && !nokafka

package server_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAKafkaSinkFillsItsTopicAndKey(t *testing.T) {
	t.Parallel()
	s, k := startWithKafka(t, 1, "http://unused.invalid", "")
	s.want(202, "PUT "+kafkaTenant+"/jobs/j", `{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"kafka","connection":"k","topic":"to.{d}","key":"{decision}:{amount}"}]}`)
	producer, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.DefaultProduceTopic("in"))
	k.must(err)
	defer producer.Close()
	sent := 0
	send := func(names ...string) {
		var records []*kgo.Record
		for _, name := range names {
			sent++
			records = append(records, kgo.StringRecord(fmt.Sprintf(`{"amount":%d,"d":%q}`, sent, name)))
		}
		k.must(producer.ProduceSync(t.Context(), records...).FirstErr())
		s.await(kafkaTenant+"/jobs/j", hasDecided(int64(sent)))
	}
	send("a")
	k.must(k.CreateTopic("to.a", 1, nil))
	send("a", "b", "a b", "a")
	k.must(k.CreateTopic("to.b", 1, nil))
	send("b", "a")
	for topic, want := range map[string][]string{"to.a": {"APPROVE:2", "APPROVE:5", "APPROVE:7"}, "to.b": {"APPROVE:6"}} {
		if got := k.read(topic, len(want)); !slices.EqualFunc(got, want, func(r *kgo.Record, key string) bool { return string(r.Key) == key }) {
			t.Errorf("%s has %d messages, the first under %s; want %v", topic, len(got), got[0].Key, want)
		}
	}
	has(t, s.get(kafkaTenant+"/jobs/j/dead-letters/log"), `to.a\" does not exist`, `to.b\" does not exist`, "a Kafka topic has")
}
