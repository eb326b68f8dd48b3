//go:build integration && cgo && !nokafka

package kafka_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is a real broker, reached by another client library than the one under test.
type cluster struct {
	*testbed.Kafka
	client *kgo.Client
	admin  *kadm.Client
	topics int
}

func (c *cluster) env() connect.Env {
	return connect.Env{
		Tenant: "shop", Owner: "orders", Prefix: "shop.", NewAllowance: func() connect.Allowance { return new(stingy) },
		Connection: connect.Connection{Name: "main", Address: c.Address},
	}
}

func (c *cluster) topic(t *testing.T, partitions int32) string {
	c.topics++
	name := fmt.Sprint("shop.t", c.topics)
	_, err := c.admin.CreateTopic(t.Context(), partitions, 1, map[string]*string{"retention.ms": new("-1")}, name)
	must(t, err)
	return name
}

func (c *cluster) put(topic string, partition int32, at func(i int) time.Time, messages [][]byte) error {
	records := make([]*kgo.Record, len(messages))
	for i, m := range messages {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Value: m, Timestamp: at(i)}
	}
	return c.client.ProduceSync(context.Background(), records...).FirstErr()
}

func now(int) time.Time { return time.Now() }

func (c *cluster) all(ctx context.Context, topic string) (values [][]byte, _ error) {
	ends, err := c.admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(c.Address), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(20*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for int64(len(values)) < ends[topic][0].Offset && ctx.Err() == nil {
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, r.Value) })
	}
	return values, ctx.Err()
}

func (c *cluster) interrupt() func() {
	c.Kill()
	return c.Start
}

func (c *cluster) open(t *testing.T, env connect.Env, source connect.SourceDefinition, from connect.Position) connect.Reader {
	input, err := kafka.Connector.NewInput(env, source)
	must(t, err)
	input.Demand(connect.Demand{Wanted: true, Windows: true})
	reader, err := input.Open(t.Context(), "", from)
	must(t, err)
	t.Cleanup(func() { must(t, reader.Close()) })
	return reader
}

func next(t *testing.T, reader connect.Reader) *pipeline.Work {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	d, err := reader.Next(ctx)
	must(t, err)
	t.Cleanup(d.Chunk.Release)
	return d
}

func TestKafka(t *testing.T) {
	c := &cluster{Kafka: testbed.StartKafka(t)}
	var err error
	c.client, err = kgo.NewClient(kgo.SeedBrokers(c.Address), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer c.client.Close()
	c.admin = kadm.NewClient(c.client)
	sizes, events := suite.Sizes{Largest: 900 << 10}, slices.Repeat([][]byte{[]byte("{}")}, 3000)

	t.Run("source", func(t *testing.T) {
		suite.Input(t, func(t *testing.T) suite.Source {
			topic := c.topic(t, 1)
			return suite.Source{
				New: func() (connect.Input, error) {
					return kafka.Connector.NewInput(c.env(), connect.SourceDefinition{Topic: topic})
				},
				Put: func(messages [][]byte) error { return c.put(topic, 0, now, messages) }, Binary: true, Sizes: sizes,
			}
		})
	})

	t.Run("a backlog comes in the order of time", func(t *testing.T) {
		topic, start := c.topic(t, 3), time.Now().Add(-time.Hour)
		for partition := range int32(3) {
			step := time.Duration(partition+1) * 70 * time.Millisecond
			must(t, c.put(topic, partition, func(i int) time.Time { return start.Add(time.Duration(i) * step) }, events))
		}
		reader := c.open(t, c.env(), connect.SourceDefinition{Topic: topic}, nil)
		var times []int64
		for len(times) < 3*len(events) {
			for _, m := range next(t, reader).Chunk.Metadata {
				times = append(times, m.Time.UnixMilli())
			}
		}
		if !slices.IsSorted(times) {
			t.Error("a message came before one of an earlier time")
		}
	})

	t.Run("latest, deleted messages and a replaced topic", func(t *testing.T) {
		topic := c.topic(t, 1)
		must(t, c.put(topic, 0, now, events[:10]))
		if start := c.open(t, c.env(), connect.SourceDefinition{Topic: topic, From: "latest"}, nil).Start(); start[0] != 10 {
			t.Errorf("latest starts at %v", start)
		}
		var before kadm.Offsets
		before.AddOffset(topic, 0, 7, -1)
		_, err := c.admin.DeleteRecords(t.Context(), before)
		must(t, err)
		reader := c.open(t, c.env(), connect.SourceDefinition{Topic: topic}, connect.Position{0: 2})
		if gap, rest := next(t, reader), next(t, reader); gap.Gap == nil || gap.Gap.Messages != 5 || gap.Position != 7 || rest.Chunk.Metadata[0].Offset != 7 {
			t.Errorf("got %+v and %+v", gap, rest)
		}
		if _, err := c.open(t, c.env(), connect.SourceDefinition{Topic: topic}, connect.Position{0: 11}).Next(t.Context()); err == nil || !strings.Contains(err.Error(), "replaced") {
			t.Errorf("past the end: %v", err)
		}
	})

	t.Run("the group has the tenant's name, over TLS", func(t *testing.T) {
		topic, env := c.topic(t, 1), c.env()
		authority, err := os.ReadFile(c.Certificate)
		must(t, err)
		env.Connection.Address, env.Connection.Secrets = c.Secure, map[string]string{"sasl.password": testbed.KafkaPassword}
		env.Connection.Settings = map[string]string{
			"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-256", "sasl.username": testbed.KafkaUser, "ssl.ca.pem": string(authority),
		}
		output, err := kafka.Connector.NewOutput(env, connect.SinkDefinition{Topic: topic})
		must(t, err)
		writer, err := output.Open(t.Context())
		must(t, err)
		defer writer.Close()
		confirmed := make(chan error, 1)
		writer.Write(t.Context(), suite.Lines(events[:1]), func(err error) { confirmed <- err })
		must(t, <-confirmed)
		reader := c.open(t, env, connect.SourceDefinition{Topic: topic}, nil)
		must(t, reader.Ack(next(t, reader)))
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
			if offsets, _ := c.admin.FetchOffsets(t.Context(), "sluice.shop.orders"); offsets[topic][0].At == 1 {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("the group has %v", offsets)
			}
		}
	})

	t.Run("sink", func(t *testing.T) {
		suite.Output(t, func(t *testing.T) suite.Destination {
			topic := c.topic(t, 1)
			output, err := kafka.Connector.NewOutput(c.env(), connect.SinkDefinition{Topic: topic})
			must(t, err)
			missing, err := kafka.Connector.NewOutput(c.env(), connect.SinkDefinition{Topic: "shop.missing"})
			must(t, err)
			return suite.Destination{
				Output: output, Unreachable: missing, Interrupt: c.interrupt, Sizes: sizes,
				Received: func() ([][]byte, error) { return c.all(t.Context(), topic) },
			}
		})
	})
}
