package connect

import (
	"context"

	"github.com/sluice-rules/sluice/codecs"
)

// Connector declares a type of source, of sink or of connection, or several of them under
// one name. It is all that the server knows of the type. Each package below this one
// exports one, and package connectors of the server lists them.
type Connector struct {
	// Type is the name in definitions. Doc describes the type in the OpenAPI document, in a sentence.
	Type, Doc string
	// CheckConnection checks the admin's definition. It is nil for a type that needs no connection.
	CheckConnection func(Connection) error
	// Descriptors estimates the files and sockets that one reader or writer holds open.
	Descriptors int
	// NewState, if set, makes Env.State when a tenant is opened, from the tenant's own folder
	// and disk. watch, if it is not nil, runs until the tenant is closed.
	NewState func(Env) (state any, watch func(context.Context))

	// SourceKeys and SinkKeys list the keys of a definition that the type takes beside connection.
	// A key that no connector lists is common to all.
	SourceKeys, SinkKeys []string
	// NewInput checks a source. A type that is a source has either NewInput or OpenLogs.
	NewInput func(Env, SourceDefinition) (Input, error)
	// OpenLogs opens the logs in Env.Dir, for a source that cannot send a message again.
	OpenLogs func(env Env, shared bool) LoggedInput
	// NewOutput checks a sink. It is nil for a type that is no sink. The output is a [VaryingOutput] too.
	NewOutput func(Env, SinkDefinition) (Output, error)

	// Filter is set if a source's topic may hold wildcards. It returns the part that a sink's topic has to match.
	Filter func(source string) string
	// Trial, if set, changes a source so that opening it takes nothing from any other reader.
	Trial func(SourceDefinition) SourceDefinition
	// Subscribes says that messages are kept only while a subscription lasts, which is the
	// stream's if that is shared, and else each job's. So a change of the stream is a gap.
	Subscribes bool
	// Decoded, if set, is the format of a source whose messages are other jobs' batches in memory.
	// Such a source has one reader, which gets again only what it has not acknowledged.
	Decoded codecs.Format
}

// IsSource reports whether a stream can have the type.
func (c *Connector) IsSource() bool { return c.NewInput != nil || c.OpenLogs != nil }

// Local reports whether the type's messages come from within the server, where they were
// counted against the tenant's rate. Its streams are always shared.
func (c *Connector) Local() bool { return c.CheckConnection == nil }

// Input checks a source and makes its input, for a stream that is not shared.
func (c *Connector) Input(env Env, source SourceDefinition) (Input, error) {
	if c.OpenLogs == nil {
		return c.NewInput(env, source)
	}
	input := c.OpenLogs(env, false)
	apply, err := input.Prepare(env, source)
	if err != nil {
		_ = input.Close(false) // It has had no reader.
		return nil, err
	}
	apply()
	return input, nil
}
