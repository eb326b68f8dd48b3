// Package connect is the contract between jobs and the world: an [Input] for each
// type of source and an [Output] for each type of sink, in the packages below it.
// What they open are the runner's own [pipeline.Source] and [pipeline.Writer].
//
// A [Connector]'s constructors check a definition and reach nothing. Their errors and logs
// are shown to tenants, so they hold no secret and no path of the host.
package connect

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// Env is what a connector gets beside its own definition.
type Env struct {
	// Tenant goes into every id that a broker sees. Owner names the stream or the sink within it.
	Tenant, Owner string
	// Sink is what messages call a sink, which tells it from the job's others.
	Sink string
	// State is what the connector keeps for the tenant; see Connector.NewState.
	State any
	// Connection is the granted one, with its secrets. Prefix is the grant's: the
	// constructor refuses a topic or a path that could reach outside it.
	Connection Connection
	Prefix     string
	// Dir is the connector's own folder in the data directory. It may not exist yet.
	Dir string
	// Disk is charged for what is kept in Dir.
	Disk Disk
	// Memory, if set, pays for what a reader holds and has not yet delivered.
	Memory *host.Budget
	// NewAllowance counts a Kafka reader against the tenant's buffer.
	NewAllowance func() Allowance
	Logger       *slog.Logger
}

// Disk is a tenant's quota of storage.
type Disk interface {
	// Take reserves bytes, or fails with an error for the tenant.
	Take(bytes int64) error
	// Add counts bytes whatever the quota, such as those found at start-up. A negative number gives some back.
	Add(bytes int64)
}

// Position is the next offset to read in each partition. A source without partitions has only partition 0.
type Position map[int32]int64

// Input is a stream's source. It lives as long as the stream's definition, and is safe for concurrent use.
//
// It can have several readers at once, each from any position that it still holds.
// The one exception is described at Connector.Decoded.
type Input interface {
	// Open starts a reader, or fails if the source cannot be reached. A partition that from
	// lacks starts where the definition says. name is "" for the stream's shared
	// reader, and else the job's. ctx bounds only this call.
	Open(ctx context.Context, name string, from Position) (Reader, error)
	// Demand says what the jobs still need. It is called whenever that changes.
	Demand(Demand)
	// Close frees the input, after its readers. With forget the stream is gone, so
	// what it keeps, here or on a broker, may go too.
	Close(forget bool) error
}

// LoggedInput is an [Input] that writes its messages to durable logs, which its readers read.
// Only one may be open on a folder, so it outlives the changes of its definition and its grant.
type LoggedInput interface {
	Input
	// Prepare checks a source under a grant. apply has the input take in that source's messages.
	Prepare(Env, SourceDefinition) (apply func(), err error)
	// Suspend ends the taking in of messages, until the next apply.
	Suspend()
	// Fault says why a job's log, or with "" any log, takes in no messages, if so.
	Fault(job string) error
	Logs() []Log
}

// Log is a durable log, as backups and recovery see it.
type Log interface {
	// Pause keeps its files as they are until resume is called.
	Pause() (resume func())
	// Damage says why it takes and gives nothing until Recover, or is nil.
	Damage() error
	Recover() error
}

// Appender is an [Input] to which events can be pushed.
type Appender interface {
	// Append adds all of the messages or none, and returns once they are durable.
	Append(ctx context.Context, messages [][]byte) error
}

// Verifier is an [Input] whose folder gives positions their meaning.
type Verifier interface {
	// Expect tells an input that was just made what its jobs, by name, have saved. It so finds out if its folder has lost some of that.
	Expect(jobs map[string]Saved)
}

// Measured is an [Input] that knows how many messages wait.
type Measured interface {
	// Ends returns at once the offset after the last message that is there for a job, in each partition where that is known.
	Ends(job string) Position
}

// Follower is a [Reader] that knows better than [Measured] when it has nothing to give.
type Follower interface {
	// CaughtUp returns at once a recent moment by which Next had returned all that the source then
	// had. It is long past during a backlog or an outage, and may be on the first call.
	CaughtUp() time.Time
}

// Identified is a [Reader] of a topic that can be deleted and created again under its name.
type Identified interface {
	// TopicID tells the topic from its namesakes. It is empty if the broker has no such ids.
	// The reader ends with an error when the topic is replaced.
	TopicID() string
}

// Saved is what a job's checkpoint says of a stream.
type Saved struct {
	Position Position
	// Seen is in checkpoints from before MQTT streams had logs. It identifies the last messages before Position.
	Seen []byte
}

// Furthest returns the highest saved offset of a source without partitions.
func Furthest(jobs map[string]Saved) (offset int64) {
	for _, saved := range jobs {
		offset = max(offset, saved.Position[0])
	}
	return offset
}

// Demand is what a stream's jobs, running or not, need of its source.
type Demand struct {
	// Floor is the least position that is saved for any of them. It is nil when
	// there is no job, or one that has yet to save a position.
	Floor Position
	// Slowest names a job that is at the floor.
	Slowest string
	// Wanted says that some job is expected to run.
	Wanted bool
	// Windows says that some job has windows, so that partitions are to be read in the order of time.
	Windows bool
	// Readers, unless it is nil, has the floor of each reader that may be opened again:
	// that of the name "" if the stream is shared and has a job, and else each job's.
	Readers map[string]Position
}

// Reader gives a source's messages in order.
//
// Next waits for at least one message or a gap, and loses nothing if ctx ends first. It takes
// all that wait in one partition, up to MaxMessages and about MaxBytes. It rides out an
// outage by itself, so an error is the end of the reader. Its work has a Chunk whose Metadata
// has rising offsets, an Origin, a Partition, the Position after the messages, and any Gap.
// Under Demand.Windows it may merge its partitions into one work, which then has Ends and no Gap.
// The caller sets the rest, and releases the chunk, which may be before it calls Ack.
type Reader interface {
	pipeline.Source
	// Start returns where the reader began, in every partition that it knew of then.
	Start() Position
	// Close ends the reader. Its chunks stay valid until they are released.
	Close() error
}

// Ends returns the position after a reader's work, in each partition that it is from.
func Ends(work *pipeline.Work) Position {
	if work.Ends != nil {
		return work.Ends
	}
	return Position{work.Partition: work.Position}
}

// The bounds of a reader's work.
const (
	MaxMessages = 4096
	MaxBytes    = 1 << 20
)

// Output is a sink's destination. It is safe for concurrent use. The job encodes
// its batches, unless it or its writer has the Keep and NewEncoder of a [pipeline.Sink] itself.
type Output interface {
	// Open connects, or fails if the destination cannot be reached or does not exist.
	// ctx bounds only this call. While a job is updated, two writers are open at once.
	Open(ctx context.Context) (Writer, error)
}

// Writer sends each part of an output as one message. A part is a line of JSON with
// its newline, and there is at least one. Where Part.Message is not -1, the key of
// that message of the work's chunk is the part's.
//
// It confirms only what the destination has made safe, keeps the order, and retries a
// passing fault for a while before it fails. A part that the destination can never take
// is no failure: it is listed in Output.Refused.
type Writer interface {
	pipeline.Writer
	// Close is called when every write is settled.
	Close() error
}

// Waiter is a [Writer] that can say why it holds a write back.
type Waiter interface {
	// Obstacle returns the reason at once, or nil.
	Obstacle() error
}
