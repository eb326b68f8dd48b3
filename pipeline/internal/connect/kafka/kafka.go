// Package kafka is the source and the sink that carry a [pipeline.Runner]'s work
// from topics to topics. An offset is committed only when the brokers have
// confirmed all the output of all the messages before it.
//
// A dead letter is the input message with its key, value, timestamp and headers.
// These headers are added, in place of any whose names start with "sluice.":
//
//	sluice.version    1, the version of this layout
//	sluice.topic      where the message was read
//	sluice.partition
//	sluice.offset
//	sluice.code       the kind of fault, such as MALFORMED_JSON
//	sluice.reason     one line of JSON that describes the fault
//	sluice.truncated  the length that the value had, if the letter was cut to fit its topic
//
// The metadata of a committed offset holds the topic's id, so that a topic that is created
// again is read from its start. Windows are rebuilt by reading again: the metadata also names
// the first offset that they need, and the messages between the two are replayed first.
//
// The package needs cgo, and the build tag nokafka leaves it out; see [Available].
package kafka

import (
	"cmp"
	"log/slog"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// The values of [Config.Scope].
const (
	// PartitionScope gives each partition a window state of its own.
	PartitionScope = "partition"
	// ProcessScope merges all partitions by timestamp, into one state. A member
	// that is not given them all decides nothing.
	ProcessScope = "process"
)

// Config sets up a [Client]. Brokers, Topics and Format are required.
type Config struct {
	// Brokers is a list of host:port, with commas between.
	Brokers string
	// GroupID names the consumer group. Its members share the partitions.
	// Without it the client reads them all, and cannot commit.
	GroupID string
	// Topics are read.
	Topics []string
	// Format decodes the messages.
	Format codecs.Format

	// OutputTopic takes the decisions that have no route. Without it they are dropped.
	OutputTopic string
	// Routes gives the topic for a decision's label.
	Routes map[string]string
	// DLQTopic takes the dead letters: the messages with a bad record, or with a decision
	// that its topic can never take.
	DLQTopic string
	// SkipBad drops dead letters when there is no DLQTopic. Otherwise the first
	// one stops the run, for a bad record with a [*pipeline.Fault], and stays uncommitted.
	SkipBad bool

	// BatchSize is the most messages in a batch, which never waits to fill. The default is 2048.
	BatchSize int
	// PollTimeout bounds one idle wait. The default and the most is 50 ms.
	PollTimeout time.Duration
	// CommitInterval paces commits. Under ExactlyOnce, readers wait this long for
	// a decision. The default is 250 ms.
	CommitInterval time.Duration
	// FlushTimeout bounds Close. Up to 5 s of it also bounds how long a rebalance
	// waits for work under way, which is otherwise done again. The default is 10 s.
	FlushTimeout time.Duration

	// Commit stores the group's offsets. Without it, the next run reads the same messages.
	Commit bool
	// BeforeCommit, if set, makes safe what other sinks have confirmed. Its error ends the run.
	BeforeCommit func() error
	// ExactlyOnce commits output and offsets in one transaction. It needs Commit
	// and a topic to write to.
	ExactlyOnce bool

	// From is "earliest", the default, or "latest". It places the partitions for
	// which the group has no offset.
	From string
	// FromTime, if set, places them at the first message that is not older.
	FromTime time.Time
	// UntilEnd ends the input once the group has reached the offsets at which the
	// partitions ended on Connect. Without Commit only this member's share counts.
	UntilEnd bool
	// MaxMessages and MaxBatches end the input when they are above zero.
	MaxMessages, MaxBatches int64

	// Windowed reports whether the rules in force have windows. Any goroutine may
	// call it. Nil says that they never do.
	Windowed func() bool
	// Scope may be empty unless there are windows and several partitions.
	Scope string
	// Budget limits the window states together.
	Budget *host.Budget

	// ConsumerConf and ProducerConf are properties of librdkafka. Those that would
	// break the guarantees are refused. A producer with no security.protocol or
	// brokers of its own starts from the consumer's security settings.
	//
	// An offset that the broker no longer has stops the run, unless it is not
	// ExactlyOnce and the consumer has auto.offset.reset=earliest.
	ConsumerConf, ProducerConf map[string]string
	// AWS has the default region and profile of the SASL mechanism AWS_MSK_IAM.
	AWS storage.AWS
	// Logger also gets librdkafka's logs. Nil discards them.
	Logger *slog.Logger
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
	// Inputs counts the partitions of the topics, whoever holds them.
	Inputs int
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
