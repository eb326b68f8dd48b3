// Package pipeline is the runner that carries events from a source to sinks:
//
//	source -> [ decode -> ordered step -> evaluate -> encode ] x N -> sinks -> ack
//
// Every way of running rules is a [Runner] with another [Source] and other
// [Sink]s. Package input has the sources, package output the sinks, and package
// eval joins them as the command line does.
//
// Where a chunk has Metadata, rules and [Sink.Keep] read each record's message
// by the paths __key, __headers.NAME and __timestamp, which then hide whatever
// the payload has under those names.
package pipeline

import (
	"context"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
)

// Source yields work and hears when it is safe to forget. Next and Ack are each
// called from one goroutine, but not from the same one.
type Source interface {
	// Next waits for work, and returns promptly once ctx ends. The runner owns
	// the work's chunk from then on. After any error the runner finishes the
	// work that it holds; io.EOF makes that a clean end.
	Next(ctx context.Context) (*Work, error)
	// Ack says that every sink has confirmed this work and all that came before
	// it in its domain. The chunk is released when Ack returns.
	Ack(work *Work) error
}

// Work is a chunk of input with what is known about it.
type Work struct {
	// Chunk holds the records.
	Chunk *codecs.Chunk
	// Format decodes the chunk. Decoders are cached by it, so it must be
	// comparable: a pointer, or a struct of plain values.
	Format codecs.Format
	// Origin names the file or topic in reports.
	Origin string
	// Fields are added to each record.
	Fields []Field
	// Partition is that of the topic, when the work comes from Kafka.
	Partition int32
	// Domain orders the work. It must be set.
	Domain *Domain
	// Position is the source's own mark of how far the work reaches.
	Position int64
	// Ends stands in for Partition and Position when the messages come from several partitions,
	// which their Metadata.Log names. It has the offset after the last message of each.
	Ends map[int32]int64
	// Gap, if set, says that messages before these are gone for good. The chunk may then be empty.
	Gap *Gap
	// Replay says that the records were decided before. They only rebuild the
	// domain's state: no sink sees them, and they count in no stats.
	Replay bool
	// DryRun decides the records, but leaves the domain's state and the stats as they are.
	DryRun bool
	// Passage, if set, lets time pass for the domain's timers. The chunk is then empty, and sinks
	// see the work only if a timer fires. See [NewPassage].
	Passage *host.Passage
	// NoTimers drops the timers of the domain uncounted, for a caller that has nowhere to send them.
	NoTimers bool
	// Whole is set in the pieces that the runner makes of work that needs too much memory. Sinks
	// get a batch for each piece, with some of the messages. Only the whole is acknowledged.
	Whole *Work

	// Effect is set by the runner, and may be read in [Source.Ack] or after [Runner.Decide].
	Effect Effect

	openers *openers // of its batch's timers
}

// Gap is a stretch of a source that cannot be read, or that may have held messages.
type Gap struct {
	// From and To are zero unless the source has kept a record of when that was.
	From, To time.Time
	// Messages counts those that are known to be missing.
	Messages int64
	Reason   string
}

// Effect is what a unit of work did to its domain's state.
type Effect struct {
	// Latest and Horizon are those of [host.Result.Span].
	Latest, Horizon int64
	// Journal and Whole are those of [host.Result.Journal], if Config.Journal is set.
	// A journal that is whole and empty says that the state was cleared.
	Journal []byte
	Whole   bool
	// Fired is that of [host.Result.Fired], and Timers counts the decisions of timers.
	Fired  string
	Timers int64
}

// KeepAll stands for the whole record among the paths of [Sink.Keep].
const KeepAll = "*"

// Sink takes decisions or dead letters out of the process, in two halves: its
// encoders run on the workers and must not wait, and Write does the I/O.
type Sink interface {
	// Keep lists the paths of the events that the sink copies.
	Keep() []string
	// NewEncoder returns an encoder for one worker and one rule set. The index
	// of a path in kept is its field number for [codecs.Rows.AppendKept].
	// Workers call it concurrently. rules is nil in a run without rules.
	NewEncoder(rules *host.Ruleset, kept []string) (Encoder, error)
	Writer
}

// Writer is the half of a [Sink] that does the I/O.
type Writer interface {
	// Write is called for every batch, from one goroutine, in input order. It
	// may block. The sink calls confirm once, before or after Write returns and
	// from any goroutine: with nil when the output is safe, or with the error
	// that stops the run. It must do so without waiting for another Write, and
	// promptly once ctx ends. out is valid until then.
	Write(ctx context.Context, out *Output, confirm func(error))
}

// Encoder renders batches for a sink. One goroutine uses it at a time.
type Encoder interface {
	// Encode appends to out.Data and out.Parts, and keeps nothing of the batch.
	Encode(batch *Batch, out *Output) error
}

// Output is one batch, encoded for one sink. The encoder and the sink get the same Output
// for a batch, and its memory is reused once the batch is settled.
type Output struct {
	// Work is what the batch was made from.
	Work *Work
	// Offsets is that of the [Batch].
	Offsets bool
	// Data is the encoded batch.
	Data []byte
	// Limit, unless it is zero, is the length of Data at which an encoder should give up with [ErrOutputTooLarge].
	Limit int
	// Parts cuts Data into pieces, for sinks that route or send them singly.
	Parts []Part
	// Keys, if it is not nil, runs parallel to Parts, with the key that each is to be sent under.
	Keys [][]byte
	// Letters, if it is not nil, runs parallel to Parts, with the dead letter that each spells.
	Letters []DeadLetter
	// Omitted counts the decisions that the encoder's filter left out.
	Omitted int
	// Refused lists, in order, the decisions that the destination can never take. The sink
	// fills it before it confirms the rest, and someone must then keep them as dead letters.
	Refused []Refusal

	// Deliver is for an encoder that makes something other than bytes of a batch. It sets a
	// function that holds what it made, and its sink's Write passes the call on to that.
	Deliver func(ctx context.Context, confirm func(error))
	// Counted, if the encoder or the sink sets it, is called as this batch joins the [Stats]: once
	// every sink has confirmed it and all before it in its domain, and never if it is dropped.
	// Such calls come from one goroutine, and hold up acknowledgements.
	Counted func()
}

// PartData returns the bytes of one of o.Parts.
func (o *Output) PartData(part int) []byte {
	start := 0
	if part > 0 {
		start = o.Parts[part-1].End
	}
	return o.Data[start:o.Parts[part].End]
}

// Key returns the key of one of o.Parts: its own, or else that of its message, or nil.
func (o *Output) Key(part int) []byte {
	if o.Keys != nil {
		return o.Keys[part]
	}
	message := o.Parts[part].Message
	if metadata := o.Work.Chunk.Metadata; message >= 0 && message < len(metadata) {
		return metadata[message].Key
	}
	opener, _ := o.Work.Opener(message)
	return opener.metadata.Key
}

// Part is the piece of Output.Data from the end of the previous part to End.
type Part struct {
	End int
	// Label is the decision that the piece is about.
	Label string
	// Message indexes Work.Chunk.Messages, when the piece stems from one message, and is else -1.
	// That of a timer lies past the chunk's, and [Work.Message] takes both kinds.
	Message int
	// Fault is set if the piece is no decision, but says why that message is a dead letter.
	// It is the first of the message's faults.
	Fault *Fault
}

// SinkRefused is the code of the dead letter of a [Refusal].
const SinkRefused = "SINK_REFUSED"

// Refusal says why a destination can never take one of Output.Parts.
type Refusal struct {
	Part   int
	Reason string
}

// Fault returns a refusal of the output as a fault of the part's message.
func (o *Output) Fault(r Refusal) Fault {
	return Fault{Location: o.Work.locate(codecs.Place{Message: o.Parts[r.Part].Message, Offset: -1}, 0), Code: SinkRefused, Reason: r.Reason}
}

// DeadLetter is a record that got no decision, or whose decision a sink refused.
type DeadLetter struct {
	Fault
	Time time.Time
	// BatchRow is the record's place in its batch.
	BatchRow int64
	// Record is what came in, and Decision what was refused. Either may be nil.
	Record, Decision []byte
	// Truncated says that some of the texts are only their starts.
	Truncated bool
}
