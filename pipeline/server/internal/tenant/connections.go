package tenant

import (
	"maps"
	"net/url"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/secret"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
)

// Connections lists the connections, without the values of their secrets.
func (s *Server) Connections() []connect.Connection {
	connections := s.connections.all()
	for i := range connections {
		c := &connections[i]
		c.Settings, c.Secrets = maps.Clone(c.Settings), namesOnly(c.Secrets)
	}
	return connections
}

// PutConnection adds or replaces a connection. Its users take up the change.
func (s *Server) PutConnection(c connect.Connection) error {
	var users []*Tenant
	err := s.administer(func() error {
		if err := checkDefinition("connection", c.Name, c); err != nil {
			return err
		}
		if err := gatherSecrets(&c, s.connections.entries[c.Name]); err != nil {
			return err
		}
		if err := connectors.Check(c); err != nil {
			return err
		}
		if err := connectors.Connections.Of(c.Type).CheckConnection(c); err != nil {
			return refusal("", secretsOf(c).Error(err))
		}
		if err := s.store.Write(s.keys.putConnection(c)); err != nil {
			return err
		}
		s.connections.put(c.Name, c)
		users = s.usersOf(c.Name)
		for _, t := range users {
			t.terms.Store(s.termsOf(t.terms.Load().Tenant))
		}
		return nil
	})
	announce(users)
	return err
}

// gatherSecrets fills in the secrets that are kept, and treats as one any setting
// that is named like a password, so that it is never shown.
func gatherSecrets(c *connect.Connection, stored connect.Connection) error {
	if address, err := url.Parse(c.Address); err == nil {
		if _, has := address.User.Password(); has {
			return apierror.Errorf(apierror.Invalid, "the address holds a password; give that under secrets, which are never shown")
		}
	}
	settings, secrets := map[string]string{}, map[string]string{}
	for name, value := range c.Secrets {
		if value == "" {
			value = stored.Secrets[name]
			if value == "" {
				return apierror.Errorf(apierror.Invalid, "secret %.80q has no value, and none is stored", name)
			}
		}
		secrets[name] = value
	}
	for name, value := range c.Settings {
		if _, twice := secrets[name]; twice {
			return apierror.Errorf(apierror.Invalid, "%.80q is both a setting and a secret", name)
		}
		var found secret.Values
		found.AddSettings(map[string]string{name: value})
		if len(found) > 0 || name == "token" || name == "key" {
			secrets[name] = value
		} else {
			settings[name] = value
		}
	}
	c.Settings, c.Secrets = settings, secrets
	return nil
}

func secretsOf(connections ...connect.Connection) (values secret.Values) {
	for _, c := range connections {
		for _, value := range c.Secrets {
			values.Add(value)
		}
	}
	return values
}

func (s *Server) usersOf(connection string) []*Tenant {
	return slices.DeleteFunc(s.Tenants(), func(t *Tenant) bool {
		_, granted := t.terms.Load().granted[connection]
		return !granted
	})
}

// DeleteConnection removes a connection that is granted to no tenant.
func (s *Server) DeleteConnection(name string) error {
	return s.administer(func() error {
		if _, err := s.connections.get(name); err != nil {
			return err
		}
		if users := s.usersOf(name); len(users) > 0 {
			return apierror.Errorf(apierror.Conflict, "connection %q is granted to tenant %q; take the grant away first", name, users[0].name)
		}
		if err := s.store.Write(connectionTable.Delete(name)); err != nil {
			return err
		}
		s.connections.remove(name)
		return nil
	})
}
