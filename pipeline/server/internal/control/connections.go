package control

import (
	"maps"
	"net/url"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/secret"
	"github.com/sluice-rules/sluice/pipeline/registry"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/file"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/mqtt"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect/webhook"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/suggest"
)

var connectionChecks = map[string]func(spec.Connection) error{
	spec.Kafka: kafka.CheckConnection, spec.MQTT: mqtt.CheckConnection, spec.File: file.CheckConnection,
	spec.Webhook: webhook.CheckConnection, spec.Registry: checkRegistry,
}

// Connections lists the connections, without the values of their secrets.
func (s *Server) Connections() []spec.Connection {
	s.mu.RLock()
	defer s.mu.RUnlock()
	connections := byName(s.connections)
	for i := range connections {
		c := &connections[i]
		c.Settings, c.Secrets = maps.Clone(c.Settings), namesOnly(c.Secrets)
	}
	return connections
}

// PutConnection adds or replaces a connection. Its users take up the change.
func (s *Server) PutConnection(c spec.Connection) error {
	var users []*Tenant
	err := s.administer(func() error {
		if err := checkDefinition("connection", c.Name, c); err != nil {
			return err
		}
		if err := gatherSecrets(&c, s.connections[c.Name]); err != nil {
			return err
		}
		check := connectionChecks[c.Type]
		if check == nil {
			return refusal("", suggest.Unknown("type of connection", c.Type, slices.Sorted(maps.Keys(connectionChecks))))
		}
		if err := check(c); err != nil {
			return refusal("", secretsOf(c).Error(err))
		}
		if err := s.store.Write(s.keys.putConnection(c)); err != nil {
			return err
		}
		s.mu.Lock()
		s.connections[c.Name] = c
		s.mu.Unlock()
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
func gatherSecrets(c *spec.Connection, stored spec.Connection) error {
	if address, err := url.Parse(c.Address); err == nil {
		if _, has := address.User.Password(); has {
			return spec.Errorf(spec.Invalid, "the address holds a password; give that under secrets, which are never shown")
		}
	}
	settings, secrets := map[string]string{}, map[string]string{}
	for name, value := range c.Secrets {
		if value == "" {
			value = stored.Secrets[name]
			if value == "" {
				return spec.Errorf(spec.Invalid, "secret %.80q has no value, and none is stored", name)
			}
		}
		secrets[name] = value
	}
	for name, value := range c.Settings {
		if _, twice := secrets[name]; twice {
			return spec.Errorf(spec.Invalid, "%.80q is both a setting and a secret", name)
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

func secretsOf(connections ...spec.Connection) (values secret.Values) {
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
		if _, ok := s.connections[name]; !ok {
			return notFound("connection", name)
		}
		if users := s.usersOf(name); len(users) > 0 {
			return spec.Errorf(spec.Conflict, "connection %q is granted to tenant %q; take the grant away first", name, users[0].name)
		}
		if err := s.store.Write(connectionTable.Delete(name)); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, name)
		return nil
	})
}

func registryOptions(c spec.Connection) (registry.Options, error) {
	o := registry.Options{URL: c.Address}
	fields := map[string]*string{
		"username": &o.User, "password": &o.Password, "token": &o.Token, "password_file": &o.PasswordFile, "token_file": &o.TokenFile,
		"ca_file": &o.CAFile, "cert_file": &o.CertFile, "key_file": &o.KeyFile,
	}
	for _, settings := range []map[string]string{c.Settings, c.Secrets} {
		for name, value := range settings {
			if fields[name] == nil {
				return o, suggest.Unknown("setting of a registry", name, slices.Sorted(maps.Keys(fields)))
			}
			*fields[name] = value
		}
	}
	return o, nil
}

func checkRegistry(c spec.Connection) error {
	options, err := registryOptions(c)
	if err == nil {
		_, err = registry.New(options)
	}
	return err
}
