package tenant

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/secret"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// maxProblems bounds the faults that a refusal lists.
const maxProblems = 100

// terms are what the admin allows a tenant. They are replaced, never changed.
type terms struct {
	// Tenant is as the admin gave it, and quotas has the defaults filled in.
	spec.Tenant
	quotas  spec.Quotas
	granted map[string]grant
	// hidden is what the tenant must never read.
	hidden secret.Values
}

type grant struct {
	Connection connect.Connection
	Prefix     string
}

// termsOf is called under admin, or before the server is shared.
func (s *Server) termsOf(definition spec.Tenant) *terms {
	terms := &terms{Tenant: definition, quotas: definition.Quotas, granted: map[string]grant{}}
	settings.SetDefaults(&terms.quotas)
	var connections []connect.Connection
	for _, g := range definition.Grants {
		terms.granted[g.Connection] = grant{s.connections.entries[g.Connection], g.Prefix}
		connections = append(connections, s.connections.entries[g.Connection])
	}
	terms.hidden = secretsOf(connections...)
	terms.hidden.Add(s.dir + "/")
	return terms
}

// grant finds a connection of a type. One that is not granted reads as one that does not exist.
func (t *terms) grant(name, kind string) (grant, error) {
	g, ok := t.granted[name]
	switch {
	case name == "":
		return grant{}, apierror.Errorf(apierror.Invalid, "type %s needs a connection", kind)
	case !ok:
		return grant{}, apierror.Errorf(apierror.Invalid, "the tenant has no connection %.64q; the admin grants connections", name)
	case g.Connection.Type != kind:
		return grant{}, apierror.Errorf(apierror.Invalid, "connection %q is of type %s, not %s", name, g.Connection.Type, kind)
	}
	return g, nil
}

// admit gives a connector the connection that a definition names, if its type needs one.
func (t *terms) admit(env *connect.Env, c *connect.Connector, connection string) error {
	if c.Local() {
		return nil
	}
	g, err := t.grant(connection, c.Type)
	env.Connection, env.Prefix = g.Connection, g.Prefix
	return err
}

// env is what a connector gets of the tenant. It has no connection yet.
func (set *streamSet) env(c *connect.Connector, owner string) connect.Env {
	return connect.Env{
		Tenant: set.name, Owner: owner, State: set.connectorStates[c], Dir: set.dir, Disk: &set.disk,
		Memory: set.memory.events, NewAllowance: set.flow.NewAllowance, Logger: set.logger,
	}
}

// refusal words a fault in a definition, at a place if one is given.
func refusal(place string, err error) *apierror.Error {
	refused := &apierror.Error{Code: apierror.Invalid, Message: err.Error()}
	if known, ok := errors.AsType[*apierror.Error](err); ok {
		refused.Code, refused.Problems = known.Code, known.Problems
	} else if faults, ok := errors.AsType[*host.LoadError](err); ok {
		for _, problem := range faults.Problems[:min(len(faults.Problems), maxProblems)] {
			refused.Problems = append(refused.Problems, problem.String())
		}
		refused.Message = "the rules do not load: " + refused.Problems[0]
		if len(faults.Problems) > 1 {
			refused.Message += fmt.Sprintf(" (and %d more)", len(faults.Problems)-1)
		}
	} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		refused.Message = strings.ReplaceAll(refused.Message, pathErr.Error(), pathErr.Err.Error())
	}
	if place != "" {
		refused.Message = place + ": " + refused.Message
	}
	return refused
}

// refuse is refusal for an error of a connector, which has seen what the tenant may not.
// Nothing is hidden in the tenant's own words, where that would confirm a guess at a secret.
func (t *terms) refuse(place string, err error) error {
	refused := refusal(place, err)
	if _, worded := errors.AsType[*apierror.Error](err); !worded {
		refused.Message = t.hidden.Text(refused.Message)
	}
	return refused
}
