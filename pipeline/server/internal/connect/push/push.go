// Package push keeps the events that are pushed over HTTP in a durable log.
package push

import (
	"context"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Log is the source of an HTTP stream.
type Log struct{ connect.Input }

// NewInput opens the log in env.Dir.
func NewInput(connect.Env, spec.Source) (*Log, error) { panic("todo") }

// Append adds messages, and returns once they are durable.
func (*Log) Append(ctx context.Context, messages [][]byte) error { panic("todo") }

// SetMaxBytes changes how much may wait.
func (*Log) SetMaxBytes(int64) { panic("todo") }
