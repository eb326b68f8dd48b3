// Package webhook is a sink.
package webhook

import (
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// NewOutput returns a sink's destination.
func NewOutput(connect.Env, spec.Sink) (connect.Output, error) { panic("todo") }

// CheckConnection checks the admin's definition.
func CheckConnection(spec.Connection) error { panic("todo") }
