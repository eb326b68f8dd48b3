//go:build cgo && !nokafka

package kafka_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

func TestKeysPartitionsAndRoutes(t *testing.T) {
	t.Parallel()
	b := newBed(t, 5)
	_, err := b.admin.CreateTopic(b.Context(), 3, 1, nil, "narrow")
	b.must(err)
	b.config.OutputTopic, b.config.Routes = "narrow", map[string]string{"BLOCK": "other"}
	inputs := map[string]*kgo.Record{}
	for n, r := range numbered(0, 60, 5) {
		if n%2 == 0 {
			r.Key = bytes.Repeat([]byte{byte(n)}, n) // the first is empty, and not null
		}
		inputs[string(r.Value)] = r
		b.put(r)
	}
	b.put(&kgo.Record{Value: []byte(`[{"block":1},{"quiet":1},{"block":2}]`)})
	b.must(b.runToEnd())

	java := kgo.StickyKeyPartitioner(nil).ForTopic("narrow")
	decisions := b.read("narrow")
	for _, got := range decisions {
		in := inputs[string(got.Value)]
		want := in.Partition % 3
		if in.Key != nil {
			want = int32(java.Partition(in, 3))
		}
		if got.Partition != want || !reflect.DeepEqual(got.Key, in.Key) {
			t.Errorf("%s has partition %d and key %#v, want %d and %#v", got.Value, got.Partition, got.Key, want, in.Key)
		}
	}
	if routed := b.read("other"); len(decisions) != 60 || len(routed) != 2 {
		t.Errorf("got %d decisions and %d routed ones", len(decisions), len(routed))
	}
}

func TestDeadLettersKeepTheMessageAndReplay(t *testing.T) {
	inBothModes(t, 2, func(b *bed) {
		own := []kgo.RecordHeader{{Key: "trace", Value: []byte{0, 255}}, {Key: "null"}, {Key: "trace", Value: []byte{}}}
		bad := &kgo.Record{Value: bytes.Repeat([]byte("{\xff\x00"), 40_000), Partition: 1, Headers: own, Timestamp: time.UnixMilli(1_700_000_000_123)}
		b.put(numbered(0, 4, 2)...)
		b.put(bad)
		b.put(numbered(4, 6, 2)...)
		stamp := bad.Timestamp
		check := func(topic, origin, offset string) {
			b.config.Topics, b.config.DLQTopic = []string{origin}, topic
			b.must(b.runToEnd())
			letters := b.read(topic)
			if len(letters) != 1 {
				b.Fatalf("got %d dead letters", len(letters))
			}
			want := own
			for _, h := range [][2]string{
				{"version", "1"}, {"topic", origin}, {"partition", "1"}, {"offset", offset}, {"timestamp", fmt.Sprint(stamp.UnixMilli())},
				{"code", "MALFORMED_JSON"}, {"reason", `{"code":"MALFORMED_JSON","reason":"unreadable"}`},
			} {
				want = append(want, kgo.RecordHeader{Key: "sluice." + h[0], Value: []byte(h[1])})
			}
			got := letters[0]
			if !bytes.Equal(got.Value, bad.Value) || got.Key != nil || got.Partition != 1 || time.Since(got.Timestamp) > time.Hour || !reflect.DeepEqual(got.Headers, want) {
				b.Errorf("got key %q, partition %d, time %v and headers %q", got.Key, got.Partition, got.Timestamp, got.Headers)
			}
			stamp = got.Timestamp
		}
		check("dlq", "in", "2")
		b.wantEvents(0, 6, false)
		b.wantCommitted(7)
		check("other", "dlq", "0")
	})
}

func TestABadMessageStopsTheRunOrIsSkipped(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.config.BatchSize = 10
		b.put(numbered(0, 25, 1)...)
		b.put(&kgo.Record{Value: []byte("{")})
		b.put(numbered(25, 50, 1)...)
		var fault *pipeline.Fault
		err := b.runToEnd()
		b.wantError(err, "in/0: offset 25: MALFORMED_JSON")
		if !errors.As(err, &fault) {
			b.Errorf("%v is not a fault", err)
		}
		b.wantEvents(0, 25, false)
		b.wantCommitted(25)

		b.config.SkipBad = true
		b.must(b.runToEnd())
		b.wantEvents(0, 50, false)
		b.wantCommitted(51)
	})
}

func TestAMessageThatIsTooLargeStopsTheRunAfterThePiecesBeforeIt(t *testing.T) {
	inBothModes(t, 1, func(b *bed) {
		b.memory = host.NewBudget(4 << 20)
		b.put(append(numbered(0, 25, 1), &kgo.Record{Value: []byte("[" + strings.Repeat("{},", 30_000) + "{}]")})...)
		b.wantError(b.runToEnd(), "in/0: offset 25: RECORD_TOO_LARGE")
		b.wantEvents(0, 25, false)
		b.wantCommitted(25)
	})
}
