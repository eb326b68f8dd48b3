package file

import (
	"io"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
)

// Kept holds a job's dead letters.
type Kept struct{ connect.Output }

// NewKept returns the dead letters in env.Dir.
func NewKept(env connect.Env) *Kept { panic("todo") }

// Reader returns the lines kept so far.
func (*Kept) Reader() (io.ReadCloser, error) { panic("todo") }

// Clear deletes them.
func (*Kept) Clear() error { panic("todo") }
