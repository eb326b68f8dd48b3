package tenant

import (
	"errors"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

var (
	// standInFormat is that of a broken stream, which gives no messages.
	standInFormat codecs.Format = json.Format{}

	// flagWords turns the command line's names of settings into a format's.
	flagWords = strings.NewReplacer("--schema-registry URL", "registry", "--schema-registry", "registry", "--csv-date-order", "date_order", "--csv-", "",
		"--schema", "schema", "--descriptor", "descriptor", "--message", "message", "--framing", "framing", "--op-field", "op_field", "--records", "records", "--format", "type")
)

func checkSource(definition spec.Stream) error {
	s := definition.Source
	switch {
	case s.From != "" && s.From != "earliest" && s.From != "latest":
		return apierror.Errorf(apierror.Invalid, "from is %.64q; it must be earliest or latest", s.From)
	case s.MaxBytes < 0:
		return apierror.Errorf(apierror.Invalid, "max_bytes cannot be negative")
	case connectors.Sources.Of(s.Type).Decoded != nil && !same(definition.Format, spec.Format{}):
		return apierror.Errorf(apierror.Invalid, "a %s stream takes no format, since its records are not encoded", s.Type)
	}
	return connectors.Check(s)
}

func (t *terms) registryOf(format spec.Format) (grant, error) {
	if format.Registry == "" {
		return grant{}, nil
	}
	return t.grant(format.Registry, connect.Registry)
}

func (t *Tenant) buildFormat(s *stream, files *uploads) (err error) {
	defer t.contain(&err)
	if decoded := s.connector().Decoded; decoded != nil {
		s.format = decoded
		return nil
	}
	f := s.Format
	options := input.Options{
		Schema: f.Schema, Descriptor: f.Descriptor, Message: f.Message, Framing: f.Framing, Records: f.Records, OpField: f.OpField,
		CSVColumns: f.Columns, CSVEncoding: f.Encoding, CSVSeparator: f.Separator, CSVDecimal: f.Decimal, CSVDateOrder: f.DateOrder, CSVEscape: f.Escape, CSVTotals: f.Totals,
		ReadFile: files.read, ArrowValidation: "full", Logger: t.logger.With("stream", s.Name),
	}
	g, err := t.terms.Load().registryOf(f)
	if err != nil {
		return err
	}
	if f.Registry != "" {
		r, err := connectors.RegistryOptions(g.Connection)
		if err != nil {
			t.logger.Error("cannot use a schema registry", "connection", f.Registry, "error", secretsOf(g.Connection).Error(err))
			return apierror.Errorf(apierror.Invalid, "connection %q cannot be used; the server's log tells the admin why", f.Registry)
		}
		options.SchemaRegistry, options.RegistryUser, options.RegistryPassword, options.RegistryToken = r.URL, r.User, r.Password, r.Token
		options.RegistryPasswordFile, options.RegistryTokenFile = r.PasswordFile, r.TokenFile
		options.RegistryCA, options.RegistryCert, options.RegistryKey = r.CAFile, r.CertFile, r.KeyFile
	}
	format, err := input.MessageFormat(t.ctx, f.Type, options)
	if err != nil {
		return refusal("format", errors.New(flagWords.Replace(err.Error())))
	}
	s.format, s.registry = format, g
	return nil
}
