package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const partitions = 4

// broker is Apache Kafka on loopback, pinned to the same cores as the programs.
type broker struct {
	*bench
	address, version string
	server           *process
	client           *kgo.Client
	admin            *kadm.Client
	names            int
	// payments and backlog are topics, which the first case that needs them fills.
	payments, backlog string
}

// kafkaLibraries returns the folder that .ci/install filled, or else fills one.
func (b *bench) kafkaLibraries(ctx context.Context) string {
	if tools := os.Getenv("SLUICE_TOOLS"); tools != "" && !missing(filepath.Join(tools, "kafka.version")) {
		return filepath.Join(tools, "kafka", "libs")
	}
	libs, partial := filepath.Join(b.work, "kafka"), filepath.Join(b.scratch, "libs")
	if !missing(libs) {
		return libs
	}
	log.Print("installing Kafka")
	execute(ctx, "mvn", "-B", "-q", "-f", workload+"kafka.xml", "dependency:copy-dependencies", "-DoutputDirectory="+partial)
	check(os.Rename(partial, libs))
	return libs
}

func (b *bench) startBroker(ctx context.Context) *broker {
	libs := b.kafkaLibraries(ctx)
	jars := must(filepath.Glob(filepath.Join(libs, "kafka-clients-*.jar")))
	if len(jars) != 1 {
		failf("%s does not hold one version of Kafka", libs)
	}
	k := &broker{bench: b, version: strings.TrimSuffix(strings.TrimPrefix(filepath.Base(jars[0]), "kafka-clients-"), ".jar")}
	var controller string
	freeAddresses(&k.address, &controller)
	settings := filepath.Join(b.scratch, "server.properties")
	check(os.WriteFile(settings, fmt.Appendf(nil, `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[1]s
controller.listener.names=CONTROLLER
listeners=CONTROLLER://%[1]s,PLAINTEXT://%[2]s
log.dirs=%[3]s
log.segment.delete.delay.ms=0
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
`, controller, k.address, filepath.Join(b.scratch, "kafka")), 0o600))
	log.Print("starting Kafka")
	java := []string{"java", "-Xms512m", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(libs, "*")}
	execute(ctx, append(java, "kafka.tools.StorageTool", "format", "-t", "c2x1aWNlLWJlbmNobWFyaw", "-c", settings)...)
	k.client = k.connect()
	k.admin = kadm.NewClient(k.client)
	k.server = b.start(ctx, nil, append(java, "kafka.Kafka", settings))
	// Asking for a group's offsets also makes the broker set up its coordinator.
	k.server.until(ctx, func() bool {
		_, err := k.committed(ctx, "none")
		return err == nil
	})
	return k
}

func freeAddresses(addresses ...*string) {
	for _, address := range addresses {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		*address = listener.Addr().String()
	}
}

func (k *broker) connect(options ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(k.address), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.UnknownTopicRetries(-1),
	}, options...)...))
}

// fresh returns a name that no topic or group has.
func (k *broker) fresh() string {
	k.names++
	return fmt.Sprint("bench-", k.names)
}

// newTopic returns once every partition has a leader.
func (k *broker) newTopic(ctx context.Context) string {
	topic := k.fresh()
	must(k.admin.CreateTopic(ctx, partitions, 1, nil, topic))
	k.server.until(ctx, func() bool {
		_, err := k.size(ctx, topic)
		return err == nil
	})
	return topic
}

// fill makes a topic of the values, dealt to the partitions in turn.
func (k *broker) fill(ctx context.Context, values iter.Seq[[]byte], codec kgo.CompressionCodec) string {
	topic := k.newTopic(ctx)
	client := k.connect(kgo.ProducerBatchCompression(codec))
	defer client.Close()
	firstError, n := kgo.AbortingFirstErrPromise(client), 0
	for value := range values {
		if ctx.Err() != nil {
			break
		}
		client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(n % partitions), Value: value}, firstError.Promise())
		n++
	}
	check(cmp.Or(client.Flush(ctx), firstError.Err(), ctx.Err()))
	return topic
}

// size counts the messages in a topic.
func (k *broker) size(ctx context.Context, topic string) (n int, err error) {
	ends, err := k.admin.ListEndOffsets(ctx, topic)
	if err == nil && len(ends[topic]) != partitions {
		err = errors.New("the topic is not ready")
	}
	ends.Each(func(o kadm.ListedOffset) { n += int(o.Offset) })
	return n, cmp.Or(err, ends.Error())
}

// committed counts the messages that a group has committed.
func (k *broker) committed(ctx context.Context, group string) (n int, err error) {
	offsets, err := k.admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return 0, nil
	}
	offsets.Each(func(o kadm.OffsetResponse) { n += int(max(o.At, 0)) })
	return n, cmp.Or(err, offsets.Error())
}

// consume visits the next n records of a client.
func consume(ctx context.Context, client *kgo.Client, n int, visit func(*kgo.Record)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for n > 0 {
		fetches := client.PollRecords(ctx, n)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %d decisions to come: %w", n, err)
		}
		fetches.EachRecord(visit)
		n -= fetches.NumRecords()
	}
	return nil
}
