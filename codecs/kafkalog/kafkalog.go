// Package kafkalog reads and writes Kafka's storage format: the message sets of
// versions 0 and 1 and the record batches of version 2, in any mixture.
//
// A [Format] replays a broker's segments as a consumer of committed records
// would see them, and hands each payload to another format. It also reads sets
// that have their size before them, as in a produce request. [AppendSet],
// [AppendSizedSet] and [ParseSet] convert between messages and bytes.
package kafkalog

import (
	"context"
	"errors"

	"github.com/sluice-rules/sluice/codecs"
)

// Options are the settings of a [Format].
type Options struct {
	// Payload decodes the value of each record. It is required.
	Payload codecs.Format
}

// Format is a Kafka log with payloads of one format.
//
// Decoding a chunk of a file fills in its Messages and Metadata, which
// Place.Message then indexes and which are valid as long as the batch. In a chunk
// of messages each one is a whole log, and the chunk is left as it is.
type Format struct {
	payload codecs.Format
}

var _ codecs.Format = (*Format)(nil)

// NewFormat returns the format that the options describe.
func NewFormat(opts Options) (*Format, error) {
	if opts.Payload == nil {
		return nil, errors.New("a Kafka log needs the format of its payloads")
	}
	return &Format{payload: opts.Payload}, nil
}

// Open starts to read a log. To learn how a transaction ends it reads ahead in
// file.Random, or else holds back what lies between, on disk if that is much.
func (f *Format) Open(_ context.Context, file codecs.File, opts codecs.ReadOptions) (codecs.Reader, error) {
	return newReader(file, opts), nil
}

// NewDecoder returns a decoder for the chunks of a file and for messages.
func (f *Format) NewDecoder(req codecs.Request) (codecs.Decoder, error) {
	payload, err := f.payload.NewDecoder(req)
	if err != nil {
		return nil, err
	}
	return &decoder{payload: payload}, nil
}

// Sniff reports whether a file that starts with head is a Kafka log. It checks
// the first checksum if head holds all that it covers, and else the header.
func Sniff(head []byte) bool {
	return startsEntry(head) || mayBeSized(head) && startsEntry(head[setSizeBytes:])
}

func startsEntry(head []byte) bool {
	if len(head) <= magicAt || entry(head).offset() < noOffset {
		return false
	}
	e := entry(head)
	size, err := e.size()
	switch {
	case err != nil || e.magic() > 2:
		return false
	case size <= len(e):
		return e[:size].verify() == nil
	case len(e) < batchHeaderBytes:
		return false
	case e.magic() == 2:
		return e.attributes() < 1<<7 && e.compression() <= Zstd && e.count() > 0 && e.count()-1 <= e.int32(lastDeltaAt)
	}
	// The key and the value of a message fill it exactly.
	at := e.keyAt()
	at += 4 + max(e.int32(at), 0)
	return e.attributes() < 1<<4 && at > 0 && at <= len(e)-4 && e.int32(at) == size-at-4
}
