// Package tail follows a file of lines.
package tail

import (
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// NewInput returns the source of a file stream.
func NewInput(connect.Env, spec.Source) (connect.Input, error) { panic("todo") }
