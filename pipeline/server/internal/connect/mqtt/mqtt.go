// Package mqtt reads streams from an MQTT broker and sends decisions to one.
package mqtt

import (
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// CheckConnection checks the admin's definition of a broker.
func CheckConnection(spec.Connection) error { panic("todo") }

// NewInput checks a source.
func NewInput(connect.Env, spec.Source) (connect.Input, error) { panic("todo") }

// NewOutput checks a sink.
func NewOutput(connect.Env, spec.Sink) (connect.Output, error) { panic("todo") }
