//go:build cgo && !nokafka

package kafka_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
)

const patience, flushTimeout = 30 * time.Second, 10 * time.Second

// bed is a broker with the topics in, out, other and dlq. It is filled and read
// with franz-go, which shares no code with the client under test.
type bed struct {
	*testing.T
	cluster *kfake.Cluster
	client  *kgo.Client
	admin   *kadm.Client
	config  kafka.Config
	memory  *host.Budget
	logs    logBuffer
}

func newBed(t *testing.T, partitions int32, options ...kfake.Opt) *bed {
	t.Helper()
	b := &bed{T: t}
	b.boot(append(options, kfake.SeedTopics(partitions, "in", "out", "other", "dlq"))...)
	b.client = b.connect()
	b.admin = kadm.NewClient(b.client)
	b.config = kafka.Config{
		Brokers: b.cluster.ListenAddrs()[0], GroupID: "g", Topics: []string{"in"}, Format: json.Format{},
		OutputTopic: "out", Commit: true, CommitInterval: 20 * time.Millisecond,
		BatchSize: 2048, PollTimeout: time.Second, FlushTimeout: flushTimeout,
		Windowed: func() bool { return false }, Timed: func() bool { return false }, BeforeCommit: func() error { return nil },
		ConsumerConf: map[string]string{"heartbeat.interval.ms": "50", "fetch.wait.max.ms": "10"},
		ProducerConf: map[string]string{},
		Logger:       slog.New(slog.NewTextHandler(&b.logs, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(b.logs.String())
		}
	})
	return b
}

func (b *bed) boot(options ...kfake.Opt) {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Millisecond))...)
	b.must(err)
	b.cluster = cluster
	b.Cleanup(cluster.Close)
}

// TestMain runs more tests at once than there are cores, as they mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "24"); err != nil {
		panic(err)
	}
	m.Run()
}

func waiting(t *testing.T, tests map[string]func(*testing.T)) {
	t.Parallel()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// inBothModes runs a test under each kind of delivery.
func inBothModes(t *testing.T, partitions int32, test func(*bed)) {
	waiting(t, bothModes("", partitions, test))
}

func bothModes(prefix string, partitions int32, test func(*bed)) map[string]func(*testing.T) {
	return map[string]func(*testing.T){
		prefix + "at-least-once": func(t *testing.T) { test(newBed(t, partitions)) },
		prefix + "exactly-once": func(t *testing.T) {
			b := newBed(t, partitions)
			b.config.ExactlyOnce = true
			test(b)
		},
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (b *bed) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bed) wantError(err error, words ...string) {
	b.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			b.Fatalf("got error %v, want one with %q", err, word)
		}
	}
}

func (b *bed) eventually(what string, holds func() bool) {
	b.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			b.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (b *bed) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.cluster.ListenAddrs()...), kgo.DefaultProduceTopic("in"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.FetchMaxWait(20*time.Millisecond))...)
	b.must(err)
	b.Cleanup(client.Close)
	return client
}

func (b *bed) put(records ...*kgo.Record) {
	b.Helper()
	b.must(b.client.ProduceSync(b.Context(), records...).FirstErr())
}

func event(n int) string { return fmt.Sprintf(`{"n":%d}`, n) }

// numbered deals the events from first up to end over the partitions.
func numbered(first, end, partitions int) []*kgo.Record {
	var records []*kgo.Record
	for n := first; n < end; n++ {
		records = append(records, &kgo.Record{Value: []byte(event(n)), Partition: int32(n % partitions)})
	}
	return records
}

// read returns the committed records of a topic, in order within each partition.
func (b *bed) read(topic string) []*kgo.Record {
	b.Helper()
	ends, err := b.admin.ListCommittedOffsets(b.Context(), topic)
	b.must(err)
	left := map[int32]int64{}
	ends.Each(func(o kadm.ListedOffset) {
		if o.Offset > 0 {
			left[o.Partition] = o.Offset
		}
	})
	reader := b.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	var records []*kgo.Record
	for len(left) > 0 {
		fetches := reader.PollFetches(ctx)
		b.must(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= left[r.Partition] {
				delete(left, r.Partition)
			}
		})
	}
	return records
}

// wantEvents checks that out has the numbered events from first up to end, each
// partition's in order, and each once unless repeats are allowed.
func (b *bed) wantEvents(first, end int, repeats bool) {
	b.Helper()
	seen, last := map[int]bool{}, map[int32]int{}
	for _, r := range b.read("out") {
		n, err := strconv.Atoi(strings.Trim(string(r.Value), `{"n:}`))
		b.must(err)
		switch {
		case seen[n] && repeats:
		case seen[n], n < first, n >= end, n < last[r.Partition]:
			b.Fatalf("event %d is repeated, unwanted or out of order, at offset %d of partition %d", n, r.Offset, r.Partition)
		default:
			seen[n], last[r.Partition] = true, n
		}
	}
	if len(seen) != end-first {
		b.Fatalf("got %d events, want %d", len(seen), end-first)
	}
}

// committed is the sum of the group's offsets.
func (b *bed) committed() (sum int64) {
	offsets, _ := b.admin.FetchOffsets(b.Context(), "g")
	offsets.Each(func(o kadm.OffsetResponse) { sum += max(o.At, 0) })
	return sum
}

func (b *bed) wantCommitted(want int64) {
	b.Helper()
	if got := b.committed(); got != want {
		b.Fatalf("the committed offsets add up to %d, want %d", got, want)
	}
}

// echo makes each record its own decision. One that holds "quiet" has none, and
// one that holds "block" is labelled so.
type echo struct{}

type echoSink struct{ pipeline.Writer }

func (echoSink) Keep() []string { return nil }

func (echoSink) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return echo{}, nil }

func (echo) Encode(batch *pipeline.Batch, out *pipeline.Output) error {
	for _, span := range batch.Spans {
		for row := span.Start; row < span.End; row++ {
			raw, label := batch.Rows.Raw(row), "APPROVE"
			if bytes.Contains(raw, []byte("quiet")) {
				continue
			}
			if bytes.Contains(raw, []byte("block")) {
				label = "BLOCK"
			}
			out.Data = append(out.Data, raw...)
			out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Label: label, Message: batch.Rows.Place(row).Message})
		}
	}
	for _, fault := range batch.Faults {
		out.Data = fmt.Appendf(out.Data, "{\"code\":%q,\"reason\":\"unreadable\"}\n", fault.Code)
		out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Message: fault.Message, Fault: &pipeline.Fault{Location: fault.Location, Code: fault.Code, Reason: "unreadable"}})
	}
	return nil
}

// valve is a sink ahead of Kafka's that holds every batch until it is opened.
type valve struct {
	reached, open chan struct{}
	once          sync.Once
}

func newValve() *valve { return &valve{reached: make(chan struct{}), open: make(chan struct{})} }

func (*valve) Keep() []string { return nil }

func (*valve) NewEncoder(*host.Ruleset, []string) (pipeline.Encoder, error) { return echo{}, nil }

func (v *valve) Write(ctx context.Context, _ *pipeline.Output, confirm func(error)) {
	v.once.Do(func() { close(v.reached) })
	select {
	case <-v.open:
		confirm(nil)
	case <-ctx.Done():
		confirm(ctx.Err())
	}
}

// member is a run under way.
type member struct {
	*kafka.Client
	cancel context.CancelFunc
	// wait returns the errors of the run and of Close.
	wait func() error
}

func (b *bed) start(sinks ...pipeline.Sink) *member {
	b.Helper()
	config := b.config
	config.ConsumerConf = maps.Clone(config.ConsumerConf)
	client, err := kafka.Connect(b.Context(), config)
	b.must(err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	done := make(chan error, 1)
	go func() {
		runner := pipeline.NewRunner(pipeline.Config{Sinks: append(sinks, echoSink{client}), QueueDepth: 4, Memory: b.memory})
		done <- errors.Join(runner.Run(ctx, client), client.Close(), runner.Close())
	}()
	m := &member{Client: client, cancel: cancel, wait: sync.OnceValue(func() error { return <-done })}
	b.Cleanup(func() {
		cancel()
		_ = m.wait()
	})
	return m
}

func (m *member) finish() error {
	m.Drain()
	return m.wait()
}

// runToEnd reads what is there now.
func (b *bed) runToEnd() error {
	b.Helper()
	b.config.UntilEnd = true
	defer func() { b.config.UntilEnd = false }()
	return b.start().wait()
}
