//go:build cgo && !nokafka

package kafka_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// recreate replaces a topic by an empty one, with settings given as names and values in turn.
func (b *bed) recreate(topic string, partitions int32, settings ...string) {
	b.Helper()
	configs := map[string]string{}
	for pair := range slices.Chunk(settings, 2) {
		configs[pair[0]] = pair[1]
	}
	b.must(b.cluster.DeleteTopic(topic))
	b.must(b.cluster.CreateTopic(topic, partitions, configs))
	b.client.PurgeTopicsFromClient(topic)
}

func header(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// whetherOrNotSettingsShow runs a test under each kind of delivery, with and without the right to read the topics' settings.
func whetherOrNotSettingsShow(t *testing.T, partitions int32, test func(b *bed, shown bool)) {
	tests := bothModes("shown/", partitions, func(b *bed) { test(b, true) })
	maps.Copy(tests, bothModes("hidden/", partitions, func(b *bed) {
		b.refuse(kmsg.DescribeConfigs, "", kerr.TopicAuthorizationFailed, -1)
		test(b, false)
	}))
	waiting(t, tests)
}

func TestBatchesFitAndADecisionThatIsTooLargeBecomesADeadLetter(t *testing.T) {
	whetherOrNotSettingsShow(t, 2, func(b *bed, shown bool) {
		b.recreate("out", 2, "max.message.bytes", "3000")
		b.config.DLQTopic, b.config.BatchSize = "dlq", 500
		large := fmt.Sprintf(`{"pad":"%4000d"}`, 1)
		b.put(numbered(0, 700, 2)...)
		b.put(&kgo.Record{Value: []byte(large + "\n" + event(700) + "\n" + large)})
		b.put(numbered(701, 1400, 2)...)
		b.config.UntilEnd = true
		m := b.start()
		b.must(m.wait())

		b.wantEvents(0, 1400, false)
		b.wantCommitted(1400)
		letters := b.read("dlq")
		if len(letters) != 1 || header(letters[0], "sluice.code") != "SINK_REFUSED" || header(letters[0], "sluice.offset") != "350" || len(letters[0].Value) < 8000 {
			b.Fatalf("got the dead letters %v", letters)
		}
		if shown && (m.Status().Produced != 1400 || strings.Contains(b.logs.String(), "aborted")) {
			b.Errorf("work was done twice: %+v", m.Status())
		}
	})
}

func TestADeadLetterIsCutToFit(t *testing.T) {
	whetherOrNotSettingsShow(t, 1, func(b *bed, _ bool) {
		b.recreate("dlq", 1, "max.message.bytes", "2000")
		b.config.DLQTopic = "dlq"
		long := bytes.Repeat([]byte("junk"), 1500)
		b.put(&kgo.Record{Value: long, Key: []byte("k")}, &kgo.Record{Value: []byte("{")},
			&kgo.Record{Value: []byte("{"), Key: long, Headers: []kgo.RecordHeader{{Key: "h", Value: long}}})
		b.put(numbered(0, 5, 1)...)
		b.must(b.runToEnd())
		b.wantEvents(0, 5, false)
		b.wantCommitted(8)
		var got []string
		for _, r := range b.read("dlq") {
			got = append(got, fmt.Sprintf("%s %s %s %.8s", header(r, "sluice.offset"), header(r, "sluice.truncated"), r.Key, r.Value))
		}
		if want := []string{"0 6000 k junkjunk", "1   {", "2 1  {"}; !slices.Equal(got, want) {
			b.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestADecisionWithNoKeyForACompactedTopicBecomesADeadLetter(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.recreate("out", 1, "cleanup.policy", "compact")
		b.recreate("dlq", 1, "cleanup.policy", "compact")
		b.put(&kgo.Record{Value: []byte(event(0)), Key: []byte("a")}, &kgo.Record{Value: []byte(event(-1))}, &kgo.Record{Value: []byte(event(1)), Key: []byte("b")})
		b.wantError(b.runToEnd(), "offset 1", "no key", "name a dead-letter topic")
		if got := b.committed(); got > 1 {
			b.Fatalf("committed %d", got)
		}

		b.config.DLQTopic = "dlq"
		b.must(b.runToEnd())
		b.wantEvents(0, 2, false)
		if letters := b.read("dlq"); len(letters) != 1 || string(letters[0].Key) != "in/0/1" {
			b.Errorf("got the dead letters %v", letters)
		}
	})
}

func TestADecisionThatTheBrokerCallsInvalidBecomesADeadLetter(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.config.DLQTopic, b.config.Routes = "dlq", map[string]string{"BLOCK": "other"}
		b.put(numbered(0, 1, 1)[0], &kgo.Record{Value: []byte(`{"block":1}`)}, numbered(1, 2, 1)[0])
		b.refuse(kmsg.Produce, "other", kerr.InvalidRecord, -1)
		b.must(b.runToEnd())
		b.wantEvents(0, 2, false)
		b.wantCommitted(3)
		if letters := b.read("dlq"); len(letters) != 1 || !strings.Contains(header(letters[0], "sluice.reason"), "validate record") {
			b.Errorf("got the dead letters %v", letters)
		}
	})
}

// callInvalid has the broker refuse each batch for the topic out that holds a text. With a reason,
// it names all the batch's records, and otherwise none. It returns the count of refusals.
func (b *bed) callInvalid(text, reason string) *atomic.Int64 {
	var refusals atomic.Int64
	b.cluster.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		request := r.(*kmsg.ProduceRequest)
		topic, records := request.Topics[0], request.Topics[0].Partitions[0].Records
		var batch kmsg.RecordBatch
		if topic.Topic != "out" || !bytes.Contains(records, []byte(text)) || batch.ReadFrom(records) != nil {
			return nil, nil, false
		}
		refusals.Add(1)
		answer := kmsg.NewProduceResponseTopicPartition()
		answer.ErrorCode = kerr.InvalidRecord.Code
		for i := int32(0); reason != "" && i < batch.NumRecords; i++ {
			answer.ErrorRecords = append(answer.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: i, ErrorMessage: &reason})
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{answer}}}
		return response, nil, true
	})
	return &refusals
}

func TestABatchThatIsInvalidAsAWholeIsSplit(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.config.DLQTopic = "dlq"
		b.put(slices.Insert(numbered(0, 12, 1), 5, &kgo.Record{Value: []byte(event(-1))})...)
		b.callInvalid(event(-1), "")
		b.must(b.runToEnd())
		b.wantEvents(0, 12, false)
		b.wantCommitted(13)
		if letters := b.read("dlq"); len(letters) != 1 || string(letters[0].Value) != event(-1) {
			b.Errorf("got the dead letters %v", letters)
		}
	})
}

func TestABatchWithNoKeyAtAllIsNotSplit(t *testing.T) {
	b := newBed(t, 1)
	b.config.DLQTopic = "dlq"
	b.put(numbered(0, 100, 1)...)
	refusals := b.callInvalid("", "Compacted topic cannot accept message without key in topic partition out-0")
	b.must(b.runToEnd())
	if letters := b.read("dlq"); len(letters) != 100 || refusals.Load() >= 100 {
		t.Errorf("got %d dead letters after %d refusals", len(letters), refusals.Load())
	}
}
