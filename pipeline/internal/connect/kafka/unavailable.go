//go:build !cgo || nokafka

package kafka

import (
	"context"
	"errors"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// Available says whether this build can reach Kafka.
const Available = false

var errUnavailable = errors.New("this build has no Kafka client: it was made without cgo or with the nokafka tag; build with CGO_ENABLED=1 and without that tag")

// Client cannot be had in this build.
type Client struct{}

// Connect says how this build was made.
func Connect(context.Context, Config) (*Client, error) { return nil, errUnavailable }

// Next fails.
func (*Client) Next(context.Context) (*pipeline.Work, error) { return nil, errUnavailable }

// Ack fails.
func (*Client) Ack(*pipeline.Work) error { return errUnavailable }

// Sink returns nil.
func (*Client) Sink([]string, func(*host.Ruleset, []string) (pipeline.Encoder, error)) pipeline.Sink {
	return nil
}

// Drain does nothing.
func (*Client) Drain() {}

// Close does nothing.
func (*Client) Close() error { return nil }

// Status is empty.
func (*Client) Status() Status { return Status{} }

// States returns none.
func (*Client) States() []*host.State { return nil }

// CheckScope does nothing.
func (*Client) CheckScope() error { return nil }

// CheckProperties says how this build was made.
func CheckProperties(map[string]string) error { return errUnavailable }

// Follower cannot be had in this build.
type Follower struct{}

// Follow says how this build was made.
func Follow(context.Context, Config, map[int32]int64, connect.Allowance) (*Follower, error) {
	return nil, errUnavailable
}

// TopicID is empty.
func (*Follower) TopicID() string { return "" }

// Offsets returns none.
func (*Follower) Offsets() map[int32]int64 { return nil }

// Next fails.
func (*Follower) Next(context.Context, bool) (*pipeline.Work, int64, error) {
	return nil, 0, errUnavailable
}

// Ack does nothing.
func (*Follower) Ack(int32, int64) {}

// Close does nothing.
func (*Follower) Close() error { return nil }

// Writer cannot be had in this build.
type Writer struct{}

// NewWriter says how this build was made.
func NewWriter(context.Context, Config) (*Writer, error) { return nil, errUnavailable }

// Write fails.
func (*Writer) Write(_ context.Context, _ *pipeline.Output, confirm func(error)) {
	confirm(errUnavailable)
}

// Close does nothing.
func (*Writer) Close() error { return nil }
