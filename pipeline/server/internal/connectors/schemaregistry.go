package connectors

import (
	"maps"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/schemaregistry"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
)

var schemaRegistry = &connect.Connector{
	Type: connect.Registry, Doc: "A schema registry, for a stream's format. Its address is a URL.",
	CheckConnection: func(c connect.Connection) error {
		_, err := RegistryOptions(c)
		return err
	},
}

// RegistryOptions checks a connection to a schema registry, and returns its settings.
func RegistryOptions(c connect.Connection) (schemaregistry.Options, error) {
	o := schemaregistry.Options{URL: c.Address}
	fields := map[string]*string{
		"username": &o.User, "password": &o.Password, "token": &o.Token, "password_file": &o.PasswordFile, "token_file": &o.TokenFile,
		"ca_file": &o.CAFile, "cert_file": &o.CertFile, "key_file": &o.KeyFile,
	}
	for name, value := range c.Properties() {
		if fields[name] == nil {
			return o, suggest.Unknown("setting of a registry", name, slices.Sorted(maps.Keys(fields)))
		}
		*fields[name] = value
	}
	_, err := schemaregistry.New(o)
	return o, err
}
