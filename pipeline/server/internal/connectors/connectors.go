// Package connectors lists the types of source, sink and connection. The checks of a
// definition and its description in the OpenAPI document derive from that list.
package connectors

import (
	"reflect"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/file"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/mqtt"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/push"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/tail"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/webhook"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// All has a line for each connector.
var All = []*connect.Connector{
	kafka.Connector,
	mqtt.Connector,
	push.Connector,
	webhook.Connector,
	tail.Connector,
	file.Connector,
	fanout.Connector,
	schemaRegistry,
}

// Role is the connectors that one kind of definition can name.
type Role struct {
	noun       string
	connectors []*connect.Connector
	// takers has the types that take a key, for each key that not all of them take.
	takers map[string][]string
}

// The roles.
var (
	Sources     = newRole("source", func(c *connect.Connector) (bool, []string) { return c.IsSource(), c.SourceKeys })
	Sinks       = newRole("sink", func(c *connect.Connector) (bool, []string) { return c.NewOutput != nil, c.SinkKeys })
	Connections = newRole("connection", func(c *connect.Connector) (bool, []string) { return !c.Local(), nil })

	roles = map[reflect.Type]*Role{
		reflect.TypeFor[connect.SourceDefinition](): Sources,
		reflect.TypeFor[connect.SinkDefinition]():   Sinks,
		reflect.TypeFor[connect.Connection]():       Connections,
	}
)

func newRole(noun string, plays func(*connect.Connector) (_ bool, keys []string)) *Role {
	r := &Role{noun: noun, takers: map[string][]string{}}
	for _, c := range All {
		ok, keys := plays(c)
		if !ok || slices.Contains(r.Types(), c.Type) {
			continue
		}
		r.connectors = append(r.connectors, c)
		if !c.Local() {
			r.takers["connection"] = append(r.takers["connection"], c.Type)
		}
		for _, key := range keys {
			r.takers[key] = append(r.takers[key], c.Type)
		}
	}
	settings.List(noun+"s", r.Types())
	return r
}

// Types lists the role's types.
func (r *Role) Types() (types []string) {
	for _, c := range r.connectors {
		types = append(types, c.Type)
	}
	return types
}

// Of returns the connector of a type. That of an unknown one declares nothing.
func (r *Role) Of(name string) *connect.Connector {
	for _, c := range r.connectors {
		if c.Type == name {
			return c
		}
	}
	return &connect.Connector{Type: name}
}

// Check refuses a source, a sink or a connection of an unknown type, or with a key that its type would ignore.
func Check(definition any) error {
	value := reflect.ValueOf(definition)
	r, name := roles[value.Type()], value.FieldByName("Type").String()
	if !slices.Contains(r.Types(), name) {
		return apierror.Errorf(apierror.Invalid, "%v", suggest.Unknown("type of "+r.noun, name, r.Types()))
	}
	for _, field := range settings.InAPI(value.Type()) {
		if takers := r.takers[field.APIKey]; takers != nil && !slices.Contains(takers, name) && !value.FieldByIndex(field.Index).IsZero() {
			return apierror.Errorf(apierror.Invalid, "type %s takes no %s", name, field.APIKey)
		}
	}
	return nil
}

// Describe returns what the connectors add to the description of a definition's key.
func Describe(definition reflect.Type, key string) string {
	switch r := roles[definition]; {
	case r != nil && key == "type":
		var docs []string
		for _, c := range r.connectors {
			docs = append(docs, c.Type+": "+c.Doc)
		}
		return strings.Join(docs, "\n\n")
	case r != nil && r.takers[key] != nil:
		return "For " + strings.Join(r.takers[key], ", ") + "."
	}
	return ""
}
