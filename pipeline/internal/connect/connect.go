// Package connect is the contract between jobs and the world: an [Input] for each
// kind of source and an [Output] for each kind of sink, in the packages below it.
//
// Their constructors check a definition and reach nothing. Their errors and logs
// are shown to tenants, so they hold no secret and no path of the host.
package connect

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
)

// Env is what a connector gets beside its own definition.
type Env struct {
	// Tenant goes into every id that a broker sees. Owner names the stream or the sink within it.
	Tenant, Owner string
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
	// NewAllowance, if set, counts a Kafka reader against the tenant's buffer.
	NewAllowance func() kafka.Allowance
	Logger       *slog.Logger
}

// Disk is a tenant's quota of storage.
type Disk interface {
	// Take reserves bytes, or fails with an error for the tenant.
	Take(bytes int64) error
	// Add counts bytes whatever the quota, such as those found at start-up. A negative number gives some back.
	Add(bytes int64)
}

// Position is the next offset to read in each lane. A source without partitions
// has the one lane "0".
type Position map[string]int64

// Input is a stream's source. It lives as long as the stream's definition, and is
// safe for concurrent use.
type Input interface {
	// Replays says that it can have several readers at once, each from any position
	// that it still holds. A memory topic cannot: it has one reader, messages that this
	// did not acknowledge come again to the next, and from only says where their numbering goes on.
	Replays() bool
	// Open starts a reader, or fails if the source cannot be reached. A lane that from
	// lacks starts where the definition says. name is "" for the stream's shared
	// reader, and else the job's. ctx bounds only this call.
	Open(ctx context.Context, name string, from Position) (Reader, error)
	// Demand says what the jobs still need. It is called whenever that changes.
	Demand(Demand)
	// Close frees the input, after its readers. With forget the stream is gone, so
	// what it keeps, here or on a broker, may go too.
	Close(forget bool) error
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

// Demand is what a stream's jobs, running or not, need of its source.
type Demand struct {
	// Floor is the least position that is saved for any of them. It is nil when
	// there is no job, or one that has yet to save a position.
	Floor Position
	// Slowest names a job that is at the floor.
	Slowest string
	// Wanted says that some job is expected to run.
	Wanted bool
	// Windows says that some job has windows, so that lanes are to be read in the order of time.
	Windows bool
	// Readers, unless it is nil, has the floor of each reader that may be opened again:
	// that of the name "" if the stream is shared and has a job, and else each job's.
	Readers map[string]Position
}

// Reader gives a source's messages in order. Next and Ack are each called from one
// goroutine, but not from the same one.
type Reader interface {
	// Start returns where the reader began, in every lane that it knew of then.
	Start() Position
	// Next waits for at least one message or a loss, and returns promptly once ctx ends, having
	// lost nothing. It takes all that are waiting, up to MaxMessages and about
	// MaxBytes. It rides out an outage by itself; an error is the end of the reader.
	Next(ctx context.Context) (*Delivery, error)
	// Ack says that a delivery, and each before it, needs no repeating. Its chunk may be released already.
	Ack(*Delivery) error
	// Close ends the reader. Its chunks stay valid until they are released.
	Close() error
}

// The bounds of a delivery.
const (
	MaxMessages = 4096
	MaxBytes    = 1 << 20
)

// Delivery is some messages of one lane.
type Delivery struct {
	// Chunk has Messages, and Metadata whose offsets rise. The caller releases it.
	Chunk *codecs.Chunk
	// Origin is the topic, or whatever else names the source to a tenant.
	Origin    string
	Lane      string
	Partition int32
	// End is the lane's position after these messages.
	End int64
	// Lost, if set, says that messages before these are gone for good, and why.
	// LostMessages is their number, where that is known.
	Lost         string
	LostMessages int64
	// LostFrom and LostTo say when that was, if the source has kept a record of it.
	LostFrom, LostTo time.Time
	// Ranks, from a memory topic, place each message in the series that Sender names.
	// They rise, and a message that comes again has the rank that it had.
	Sender uint64
	Ranks  []Rank
	// Receipt is the reader's own.
	Receipt any
}

// Rank is a record's place in a log that can be read again.
type Rank struct {
	// Offset is that of its message, within which Record counts from 0.
	Offset, Record int64
}

// After reports whether r comes later than other.
func (r Rank) After(other Rank) bool {
	return r.Offset > other.Offset || r.Offset == other.Offset && r.Record > other.Record
}

// Output is a sink's destination. It is safe for concurrent use.
type Output interface {
	// Open connects, or fails if the destination cannot be reached or does not exist.
	// ctx bounds only this call. While a job is updated, two writers are open at once.
	Open(ctx context.Context) (Writer, error)
}

// Writer sends each part of an output as one message. A part is a line of JSON with
// its newline, and there is at least one. Where Part.Message is not -1, the key of
// that message of the work's chunk is the part's.
type Writer interface {
	// Write is that of [pipeline.Sink]. It confirms only what the destination has made
	// safe, keeps the order, and retries a passing fault for a while before it fails.
	// A part that the destination can never take is no failure: it is listed in out.Refused.
	Write(ctx context.Context, out *pipeline.Output, confirm func(error))
	// Close is called when every write is settled.
	Close() error
}

// Waiter is a [Writer] that can say why it holds a write back.
type Waiter interface {
	// Obstacle returns the reason at once, or nil.
	Obstacle() error
}
