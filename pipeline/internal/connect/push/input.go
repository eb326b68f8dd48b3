package push

import "github.com/sluice-rules/sluice/pipeline/internal/connect"

// Connector declares the type http.
var Connector = &connect.Connector{
	Type: connect.HTTP, Doc: "Events that are pushed to the stream.", Descriptors: 1,
	SourceKeys: []string{"max_bytes"}, OpenLogs: func(env connect.Env, _ bool) connect.LoggedInput { return input{Open(env)} },
}

// input is an HTTP stream. It takes in nothing by itself, so it has no faults and nothing to suspend.
type input struct{ *Log }

func (in input) Prepare(_ connect.Env, source connect.SourceDefinition) (apply func(), _ error) {
	return func() { in.SetMaxBytes(source.MaxBytes) }, nil
}

func (input) Suspend() {}

func (input) Fault(string) error { return nil }

func (in input) Logs() []connect.Log { return []connect.Log{in.Log} }

func (in input) Ends(string) connect.Position { return connect.Position{partition: in.End()} }
