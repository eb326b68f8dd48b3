//go:build cgo && !nokafka

package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/stream"
)

// read returns the first records of a topic with one partition.
func (k fakeKafka) read(topic string, count int) (records []*kgo.Record) {
	k.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(20*time.Millisecond))
	k.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(k.t.Context(), time.Minute)
	defer cancel()
	for len(records) < count {
		fetched := client.PollFetches(ctx)
		k.must(fetched.Err())
		records = append(records, fetched.Records()...)
	}
	return records
}

func TestABadRecordOfAMemoryStreamIsTheValueOfItsDeadLetter(t *testing.T) {
	t.Parallel()
	s, k := startWithKafka(t, 1, "http://unused.invalid", "")
	k.must(k.CreateTopic("dead", 1, nil))
	s.want(200, "PUT "+kafkaTenant+"/files/second.yaml", `rules: [{id: r, action: block, conditions: {field: event.note, op: gt, value: 1}}]`)
	s.want(200, "PUT "+kafkaTenant+"/streams/m", `{"source":{"type":"memory","topic":"m"}}`)
	s.want(202, "PUT "+kafkaTenant+"/jobs/second", `{"streams":["m"],"rules":"second.yaml","type_mismatch_mode":"dead_letter",
		"sinks":[{"type":"kafka","connection":"k","topic":"dead","dead_letters":true}]}`)
	s.await(kafkaTenant+"/jobs/second", func(s spec.JobStatus) bool { return s.Runtime == spec.Running })
	s.want(202, "PUT "+kafkaTenant+"/jobs/first", `{"streams":["s"],"rules":"r.yaml","sinks":[{"type":"memory","topic":"m","keep":["amount","note"]}]}`)
	k.put(2, 3)
	for n, letter := range k.read("dead", 2) {
		has(t, fmt.Sprintf("%s %s", letter.Value, letter.Headers), fmt.Sprintf(`"event":{"amount":%d,"note":"xxx"}`, n), "{sluice.topic m}", `"field":"event.note"`)
	}
}

func TestALargePushLosesNoBadRecordAndNoRefusedDecision(t *testing.T) {
	t.Parallel()
	s, k := startWithKafka(t, 1, "http://unused.invalid", "")
	k.must(k.CreateTopic("dead", 1, map[string]string{"max.message.bytes": "4000", "cleanup.policy": "compact"}))
	s.want(200, "PUT "+kafkaTenant+"/streams/h", `{"source":{"type":"http"}}`)
	s.want(202, "PUT "+kafkaTenant+"/jobs/j", `{"streams":["h"],"rules":"r.yaml","type_mismatch_mode":"dead_letter","sinks":[
		{"type":"kafka","connection":"k","topic":"small","keep":["note"]},{"type":"kafka","connection":"k","topic":"dead","dead_letters":true}]}`)
	s.await(kafkaTenant+"/jobs/j", func(s spec.JobStatus) bool { return s.Runtime == spec.Running })
	// An array is one message, and the start of this one fills a letter.
	s.want(200, "POST "+kafkaTenant+"/streams/h/events", fmt.Sprintf(`[{"amount":1,"pad":"%8000d"},{"amount":"one"},{"amount":"two"},
		{"amount":2,"note":"%1500s"},{"amount":3,"note":"%1500s"}]`, 0, "three", "four"))
	letters, keys := "", map[string]bool{}
	for _, letter := range k.read("dead", 4) {
		letters += fmt.Sprintf("%s %s\n", letter.Value, letter.Headers)
		keys[string(letter.Key)] = true
	}
	has(t, letters, `{"amount":"one"} [`, `{"amount":"two"} [`, `three"}}`, `four"}}`, `"field":"amount"`, `"value":"decision"`)
	if len(keys) != 4 {
		t.Errorf("compaction would keep only the letters %v", keys)
	}
}

func TestServeAndStreamKafkaAnswerAlike(t *testing.T) {
	t.Parallel()
	const events, cards = 600, 30
	s, k := startWithKafka(t, 4, "http://unused.invalid", "")
	for _, topic := range []string{"served", "served.dead", "streamed", "streamed.dead", "relayed"} {
		k.must(k.CreateTopic(topic, 1, nil))
	}

	// Many messages share a second, and some a millisecond. The last partition stays empty.
	random, at := rand.New(rand.NewPCG(5, 6)), time.Now().Add(-time.Hour).Truncate(time.Second)
	var records []*kgo.Record
	for n := range events {
		at = at.Add(time.Duration(random.IntN(3)) * time.Millisecond)
		value := fmt.Appendf(nil, `{"n":%d,"card":%d}`, n, random.IntN(cards))
		records = append(records, &kgo.Record{Topic: "in", Partition: random.Int32N(3), Timestamp: at, Value: value})
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return 10*a.Timestamp.Compare(b.Timestamp) + int(a.Partition-b.Partition) })
	var want []string
	seen := map[int]int{}
	for _, r := range records {
		var event struct{ N, Card int }
		k.must(json.Unmarshal(r.Value, &event))
		want = append(want, fmt.Sprint(event.N, " ", seen[event.Card] >= 3))
		seen[event.Card]++
	}
	tombstone := &kgo.Record{Topic: "in", Partition: 1, Timestamp: at, Key: []byte("gone")}
	bad := &kgo.Record{Topic: "in", Partition: 2, Timestamp: at, Key: []byte("k"), Value: []byte(`{"n":`), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("7")}}}
	producer, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	k.must(err)
	defer producer.Close()
	k.must(producer.ProduceSync(t.Context(), append(records, tombstone, bad)...).FirstErr())

	const rules = `rules: [{id: often, action: block, conditions: {window: {entity_field: %s, function: count, duration_seconds: 60, op: gte, value: 3}}}]`
	path := filepath.Join(t.TempDir(), "rules.yaml")
	k.must(os.WriteFile(path, fmt.Appendf(nil, rules, "card"), 0o600))
	_, err = stream.Run(t.Context(), stream.Options{
		Engine: eval.Engine{Rules: path}, Brokers: k.ListenAddrs()[0], GroupID: "g", Topics: []string{"in"}, UntilEnd: true, FlushTimeout: time.Minute,
		WindowScope: "process", OutputTopic: "streamed", DLQTopic: "streamed.dead", Keep: []string{"n"},
	})
	k.must(err)

	// A job behind a memory topic gets the events in the same order.
	s.want(200, "PUT "+kafkaTenant+"/files/first.yaml", fmt.Sprintf(rules, "card"))
	s.want(200, "PUT "+kafkaTenant+"/files/second.yaml", fmt.Sprintf(rules, "event.card"))
	s.want(200, "PUT "+kafkaTenant+"/streams/m", `{"source":{"type":"memory","topic":"m"}}`)
	s.want(202, "PUT "+kafkaTenant+"/jobs/second", `{"streams":["m"],"rules":"second.yaml","sinks":[{"type":"kafka","connection":"k","topic":"relayed","keep":["event.n"]}]}`)
	s.await(kafkaTenant+"/jobs/second", func(s spec.JobStatus) bool { return s.Runtime == spec.Running })
	s.want(202, "PUT "+kafkaTenant+"/jobs/first", `{"streams":["s"],"rules":"first.yaml","sinks":[{"type":"kafka","connection":"k","topic":"served","keep":["n"]},
		{"type":"kafka","connection":"k","topic":"served.dead","dead_letters":true},{"type":"memory","topic":"m","keep":["n","card"]}]}`)

	for topic, key := range map[string]string{"streamed": "n", "served": "n", "relayed": "event.n"} {
		var got []string
		for _, r := range k.read(topic, events) {
			var decision struct {
				Matched bool
				Event   map[string]int
			}
			k.must(json.Unmarshal(r.Value, &decision))
			got = append(got, fmt.Sprint(decision.Event[key], " ", decision.Matched))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has\n%v, want\n%v", topic, got, want)
		}
	}
	letter := func(topic string) string {
		r := k.read(topic, 1)[0]
		return fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers)
	}
	has(t, letter("served.dead"), letter("streamed.dead"), `k {"n": [{trace 7} {sluice.version 1} {sluice.topic in} {sluice.partition 2}`)
}
