//go:build cgo && !nokafka

package stream_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/stream"
)

const (
	rulesPath = "../testdata/rules.yaml"
	patience  = 30 * time.Second

	approved = `{"id":1,"amount":25,"card":{"country":"SE"}}`
	blocked  = `{"id":2,"amount":2500,"card":{"country":"NO"}}`
	reviewed = `{"id":3,"amount":30,"card":{"country":"FR"}}`
	broken   = `{"id":4,"amount":`
)

// bed is a broker with topics of one partition, read and written by another
// client library than the one under test.
type bed struct {
	*testing.T
	cluster     *kfake.Cluster
	broker      string
	client      *kgo.Client
	log, stdout text
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "in", "out", "blocked", "dlq", "dlq2"))
	must(t, err)
	t.Cleanup(cluster.Close)
	b := &bed{T: t, cluster: cluster, broker: cluster.ListenAddrs()[0]}
	b.client, err = kgo.NewClient(kgo.SeedBrokers(b.broker))
	must(t, err)
	t.Cleanup(b.client.Close)
	return b
}

func (b *bed) options() stream.Options {
	o := stream.Options{
		Engine:  eval.Engine{Rules: rulesPath, MaxErrorSamples: 16},
		Brokers: b.broker, GroupID: "g", Topics: []string{"in"}, OutputTopic: "out", UntilEnd: true, Stdout: &b.stdout,
		PollTimeout: 50 * time.Millisecond, FlushInterval: 20 * time.Millisecond, FlushTimeout: patience,
		ConsumerConf: map[string]string{"fetch.wait.max.ms": "20"},
	}
	o.Logger = slog.New(slog.NewJSONHandler(&b.log, nil))
	return o
}

// send gives each payload the key k0, k1 and so on.
func (b *bed) send(payloads ...string) {
	var records []*kgo.Record
	for i, payload := range payloads {
		records = append(records, &kgo.Record{Topic: "in", Key: fmt.Appendf(nil, "k%d", i), Value: []byte(payload)})
	}
	b.produce(records...)
}

func (b *bed) produce(records ...*kgo.Record) {
	must(b.T, b.client.ProduceSync(b.Context(), records...).FirstErr())
}

func (b *bed) try(options stream.Options) (*stream.Report, error) {
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	report, err := stream.Run(ctx, options)
	if ctx.Err() != nil {
		b.Fatalf("the run did not end by itself:\n%s", &b.log)
	}
	return report, err
}

func (b *bed) run(options stream.Options) *stream.Report {
	b.Helper()
	report, err := b.try(options)
	must(b.T, err)
	return report
}

// start runs until the function that it returns is called.
func (b *bed) start(options stream.Options) (stop func() (*stream.Report, error)) {
	options.UntilEnd = false
	ctx, cancel := context.WithCancel(b.Context())
	var report *stream.Report
	var err error
	var running sync.WaitGroup
	running.Go(func() { report, err = stream.Run(ctx, options) })
	b.Cleanup(running.Wait)
	return func() (*stream.Report, error) {
		cancel()
		running.Wait()
		return report, err
	}
}

// read returns all that a topic holds, but for transaction markers.
func (b *bed) read(topic string) (records []*kgo.Record) {
	request := kmsg.NewPtrListOffsetsRequest()
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = -1
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	response, err := request.RequestWith(b.Context(), b.client)
	must(b.T, err)
	consumer, err := kgo.NewClient(kgo.SeedBrokers(b.broker), kgo.ConsumeTopics(topic), kgo.KeepControlRecords())
	must(b.T, err)
	defer consumer.Close()
	for next := int64(0); next < response.Topics[0].Partitions[0].Offset; {
		fetches := consumer.PollFetches(b.Context())
		must(b.T, fetches.Err())
		for _, r := range fetches.Records() {
			next = r.Offset + 1
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	return records
}

// pick gives the named keys of each message of a topic, as in "0 BLOCK; 1 -".
func (b *bed) pick(topic string, keys ...string) string {
	var lines []byte
	for _, r := range b.read(topic) {
		lines = append(lines, r.Value...)
	}
	return pick(b.T, string(lines), keys...)
}

func pick(t *testing.T, lines string, keys ...string) string {
	var rows []string
	for line := range strings.Lines(lines) {
		var object map[string]json.RawMessage
		must(t, json.Unmarshal([]byte(line), &object))
		cells := make([]string, len(keys))
		for i, key := range keys {
			cells[i] = strings.Trim(string(object[key]), `"`)
			if object[key] == nil {
				cells[i] = "-"
			}
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return strings.Join(rows, "; ")
}

func (b *bed) await(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("no %s:\n%s", what, &b.log)
		}
	}
}

// awaitLog returns the first line of the log that holds some text.
func (b *bed) awaitLog(part string) (found string) {
	b.Helper()
	b.await(part+" in the log", func() bool {
		for found = range strings.Lines(b.log.String()) {
			if strings.Contains(found, part) {
				return true
			}
		}
		return false
	})
	return found
}

func (b *bed) awaitOutput(n int) {
	b.Helper()
	b.await("output", func() bool { return len(b.read("out")) >= n })
}

// text is a buffer that one goroutine can read while others write.
type text struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (t *text) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.Write(data)
}

func (t *text) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func holds(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("no %q in: %v", part, got)
		}
	}
}
