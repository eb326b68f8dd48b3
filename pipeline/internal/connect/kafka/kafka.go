// Package kafka reads and writes Kafka topics, for "sluice stream kafka" and for the server.
//
// A connection has the settings, the log and the secrets. On it, a consumer turns partitions
// into batches, and a producer turns outputs into messages. A [Client] joins the two for a run
// that keeps its offsets in a group, and commits one only when the brokers have confirmed all
// the output of all the messages before it. The server keeps offsets itself, and uses the
// same consumer and producer through the [Connector].
//
// The package needs cgo, and the build tag nokafka leaves it out; see [Available].
package kafka

import (
	"cmp"
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/secret"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Connector declares the server's type kafka.
var Connector = &connect.Connector{
	Type: connect.Kafka, Doc: "A Kafka topic. A connection's address is its brokers, and its settings are properties of librdkafka.",
	CheckConnection: checkConnection, Descriptors: 8,
	SourceKeys: []string{"topic", "from"}, NewInput: newInput,
	SinkKeys: []string{"topic", "route", "key"}, NewOutput: newOutput,
}

// The values of [Config.Scope].
const (
	// PartitionScope gives each partition a window state of its own.
	PartitionScope = "partition"
	// ProcessScope merges all partitions by timestamp, into one state. A member
	// that is not given them all decides nothing.
	ProcessScope = "process"
)

// Config sets up a [Client]. Its caller checks it and gives it its defaults, but for the properties.
// A field with no comment is as in stream.Options.
type Config struct {
	Brokers, GroupID string
	Topics           []string
	Format           codecs.Format
	// Headers, if set, leaves the messages' headers out until they are required.
	Headers *Headers

	// OutputTopic takes the decisions whose labels are not in Routes. Without it they are dropped.
	OutputTopic, DLQTopic string
	Routes                map[string]string
	// SkipBad drops dead letters when there is no DLQTopic. Otherwise the first
	// one stops the run, for a bad record with a [*pipeline.Fault], and stays uncommitted.
	SkipBad bool

	BatchSize                   int
	PollTimeout, CommitInterval time.Duration
	// FlushTimeout bounds the shutdown. Up to 5 s of it also bounds how long a rebalance
	// waits for work under way, which is otherwise done again.
	FlushTimeout time.Duration

	// Commit stores the group's offsets, and ExactlyOnce does so in one transaction with the output.
	Commit, ExactlyOnce bool
	// BeforeCommit makes safe what other sinks have confirmed. Its error ends the run.
	BeforeCommit func() error

	// From is "earliest" or "latest". It, or FromTime if that is set, places a topic with no stored offset.
	From     string
	FromTime time.Time
	// UntilEnd ends the input once the group has reached the offsets at which the
	// partitions ended on Connect. Without Commit only this member's share counts.
	UntilEnd                bool
	MaxMessages, MaxBatches int64

	// Windowed reports whether the rules in force have windows. Any goroutine may call it.
	Windowed func() bool
	// Timed does the same for timers.
	Timed func() bool
	// Scope may be empty unless there are windows and several partitions. Budget limits their states together.
	Scope  string
	Budget *host.Budget

	// ConsumerConf and ProducerConf are properties of librdkafka. Those that would break the guarantees are refused.
	ConsumerConf, ProducerConf map[string]string
	// Secrets are hidden in errors and logs, as are the values of secret properties.
	Secrets secret.Values
	// AWS has the default region and profile of the SASL mechanism AWS_MSK_IAM.
	AWS storage.AWS
	// Logger also gets librdkafka's logs. Nil discards them.
	Logger *slog.Logger
}

// Headers says whether batches need the headers of their messages. librdkafka spends
// about a tenth of a run's time on listing them, even when there are none.
type Headers struct {
	required atomic.Bool
	// lacking counts the batches without headers that are not yet released.
	lacking atomic.Int64
}

// Require has headers read from now on, and waits until no batch without them is left.
func (h *Headers) Require(ctx context.Context) (err error) {
	h.required.Store(true)
	for err == nil && h.lacking.Load() > 0 {
		err = sleep.For(ctx, time.Millisecond)
	}
	return err
}

// Partition names a partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// String returns "topic/number".
func (p Partition) String() string { return p.Topic + "/" + strconv.Itoa(int(p.Number)) }

func (p Partition) compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Number, q.Number))
}

// Status is a client's state and its counts so far. Work that is done again,
// after a rebalance or an aborted transaction, counts again.
type Status struct {
	// Ready says that the client is a member of its group, has restored its
	// windows and has not ended.
	Ready bool
	// Restoring counts the offsets that are yet to be replayed into the windows.
	Restoring int64
	// Lag is how far each assigned partition's end is past what is confirmed.
	Lag map[Partition]int64
	// Messages and Batches count what the runner was given.
	Messages, Batches int64
	// Produced and DeadLetters count the messages that brokers confirmed, and
	// DeliveryErrors those that they did not.
	Produced, DeadLetters, DeliveryErrors int64
	// Commits counts commits of offsets, and Rebalances assignments.
	Commits, Rebalances int64
	// Paused says that reading has stopped because the runner takes no work.
	Paused bool
}
