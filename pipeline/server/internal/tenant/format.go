package tenant

import (
	"cmp"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// standInFormat is that of a broken stream, which gives no messages.
var standInFormat codecs.Format = json.Format{}

func checkSource(definition spec.Stream) error {
	s := definition.Source
	if connectors.Sources.Of(s.Type).Decoded != nil && !same(definition.Format, spec.Format{}) {
		return apierror.Errorf(apierror.Invalid, "a %s stream takes no format, since its records are not encoded", s.Type)
	}
	if err := cmp.Or(connectors.Check(s), settings.CheckAPI(definition)); err != nil {
		return refusal("", err)
	}
	if definition.Format.Format != "" && !strings.EqualFold(definition.Format.Input, "debezium") {
		return apierror.Errorf(apierror.Invalid, "format: only the type debezium takes envelope")
	}
	return nil
}

func (t *terms) registryOf(format spec.Format) (grant, error) {
	if format.SchemaRegistry == "" {
		return grant{}, nil
	}
	return t.grant(format.SchemaRegistry, connect.Registry)
}

func (set *streamSet) buildFormat(s *stream, files *uploads) (err error) {
	defer set.catchPanic(&err)
	if decoded := s.connector().Decoded; decoded != nil {
		s.format = decoded
		return nil
	}
	defaulted := s.Format
	settings.SetDefaults(&defaulted)
	options := input.Options(defaulted)
	options.ReadFile, options.Spelling, options.Logger = files.read, spec.Spelling, set.logger.With("stream", s.Name)
	g, err := set.terms.Load().registryOf(s.Format)
	if err != nil {
		return err
	}
	if s.Format.SchemaRegistry != "" {
		r, err := connectors.RegistryOptions(g.Connection)
		if err != nil {
			set.logger.Error("cannot use a schema registry", "connection", s.Format.SchemaRegistry, "error", secretsOf(g.Connection).Error(err))
			return apierror.Errorf(apierror.Invalid, "connection %q cannot be used; the server's log tells the admin why", s.Format.SchemaRegistry)
		}
		options.SchemaRegistry, options.RegistryUser, options.RegistryPassword, options.RegistryToken = r.URL, r.User, r.Password, r.Token
		options.RegistryPasswordFile, options.RegistryTokenFile = r.PasswordFile, r.TokenFile
		options.RegistryCA, options.RegistryCert, options.RegistryKey = r.CAFile, r.CertFile, r.KeyFile
	}
	format, err := input.MessageFormat(set.ctx, options.Input, options)
	if err != nil {
		return refusal("format", err)
	}
	if lines, isJSON := format.(json.Format); isJSON && s.Source.Type == connect.File {
		// These messages are the lines of a file, where a stray one is damage.
		lines.Bare = false
		format = lines
	}
	s.format, s.registry = format, g
	return nil
}
