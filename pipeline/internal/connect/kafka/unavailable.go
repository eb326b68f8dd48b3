//go:build !cgo || nokafka

package kafka

import (
	"context"
	"errors"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// Available says whether this build can reach Kafka.
const Available = false

var errUnavailable = errors.New("this build has no Kafka client: it was made without cgo or with the nokafka tag; build with CGO_ENABLED=1 and without that tag")

// Client cannot be had in this build. It has the methods of the real one, so that callers compile.
type Client struct{ clientMethods }

type clientMethods interface {
	pipeline.Source
	pipeline.Writer
	Drain()
	Close() error
	Status() Status
	States() []*host.State
	CheckScope() error
}

// Connect says how this build was made.
func Connect(context.Context, Config) (*Client, error) { return nil, errUnavailable }

func checkConnection(connect.Connection) error {
	return apierror.Errorf(apierror.Invalid, "%v", errUnavailable)
}

func newInput(env connect.Env, _ connect.SourceDefinition) (connect.Input, error) {
	return nil, checkConnection(env.Connection)
}

func newOutput(env connect.Env, _ connect.SinkDefinition) (connect.Output, error) {
	return nil, checkConnection(env.Connection)
}
