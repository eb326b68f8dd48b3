package tenant

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	kafka "github.com/sluice-rules/sluice/pipeline/internal/connect/kafkaconnector"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/mqtt"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/push"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/tail"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

var (
	sourceTypes = []string{connect.Kafka, connect.MQTT, connect.HTTP, connect.File, connect.Memory}
	inputs      = map[string]func(connect.Env, connect.SourceDefinition) (connect.Input, error){
		connect.Kafka: kafka.NewInput, connect.MQTT: mqtt.NewInput, connect.File: tail.NewInput,
	}

	// standInFormat is that of a broken stream, which gives no messages.
	standInFormat codecs.Format = json.Format{}

	// flagWords turns the command line's names of settings into a format's.
	flagWords = strings.NewReplacer("--schema-registry URL", "registry", "--schema-registry", "registry", "--csv-date-order", "date_order", "--csv-", "",
		"--schema", "schema", "--descriptor", "descriptor", "--message", "message", "--framing", "framing", "--op-field", "op_field", "--records", "records", "--format", "type")
)

// setting is a key of a source or a sink, with the types that take it.
type setting struct {
	name  string
	given bool
	types []string
}

// checkSettings refuses what a type would ignore.
func checkSettings(kind string, settings ...setting) error {
	for _, s := range settings {
		if s.given && !slices.Contains(s.types, kind) {
			return apierror.Errorf(apierror.Invalid, "type %s takes no %s", kind, s.name)
		}
	}
	return nil
}

func checkSource(definition spec.Stream) error {
	s := definition.Source
	switch {
	case !slices.Contains(sourceTypes, s.Type):
		return refusal("", suggest.Unknown("type of source", s.Type, sourceTypes))
	case s.From != "" && s.From != "earliest" && s.From != "latest":
		return apierror.Errorf(apierror.Invalid, "from is %.64q; it must be earliest or latest", s.From)
	case s.MaxBytes < 0:
		return apierror.Errorf(apierror.Invalid, "max_bytes cannot be negative")
	case s.Type == connect.Memory && !same(definition.Format, spec.Format{}):
		return apierror.Errorf(apierror.Invalid, "a memory stream takes no format, since its records are not encoded")
	}
	return checkSettings(s.Type,
		setting{"connection", s.Connection != "", []string{connect.Kafka, connect.MQTT, connect.File}},
		setting{"topic", s.Topic != "", []string{connect.Kafka, connect.MQTT, connect.Memory}},
		setting{"path", s.Path != "", []string{connect.File}},
		setting{"qos", s.QoS != nil, []string{connect.MQTT}},
		setting{"from", s.From != "", []string{connect.Kafka, connect.File}},
		setting{"max_bytes", s.MaxBytes != 0, []string{connect.HTTP, connect.MQTT}},
	)
}

func (t *terms) registryOf(format spec.Format) (grant, error) {
	if format.Registry == "" {
		return grant{}, nil
	}
	return t.grant(format.Registry, connect.Registry)
}

func (t *Tenant) buildFormat(s *stream, files *uploads) (err error) {
	defer t.contain(&err)
	if s.Source.Type == connect.Memory {
		s.format = fanout.Decisions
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
		if err := checkRegistry(g.Connection); err != nil {
			t.logger.Error("cannot use a schema registry", "connection", f.Registry, "error", secretsOf(g.Connection).Error(err))
			return apierror.Errorf(apierror.Invalid, "connection %q cannot be used; the server's log tells the admin why", f.Registry)
		}
		r, _ := registryOptions(g.Connection)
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

// feed is a stream's input with its folder.
type feed struct {
	connect.Input
	tenant *Tenant
	// log is the input of an HTTP stream.
	log *push.Log
	// mqtt is that of an MQTT stream.
	mqtt    *mqtt.Input
	dir     string
	account *account
	// retired says that the folder goes when the input is closed.
	retired atomic.Bool
}

// logs returns the durable logs that the input has.
func (f *feed) logs() []*push.Log {
	switch {
	case f.log != nil:
		return []*push.Log{f.log}
	case f.mqtt != nil:
		return f.mqtt.Logs()
	}
	return nil
}

func (f *feed) Close(forget bool) error {
	retired := f.retired.Load()
	err := f.Input.Close(forget || retired || f.tenant.deleted.Load())
	if retired {
		remove(f.dir, f.tenant.logger)
		f.account.settle()
	}
	return err
}

// newFeed returns a feed that lacks its input. It keeps the folder of old, if that has the same id.
func (t *Tenant) newFeed(s, old *stream) *feed {
	f := &feed{tenant: t, dir: filepath.Join(t.dir, "streams", s.ID), account: &account{disk: intakeDisk{&t.disk}}}
	if old != nil && old.input != nil && old.ID == s.ID {
		f.account = old.input.account
	}
	return f
}

// connectStream gives a stream its input and format under the present terms. It
// keeps the input of old, which may be nil, if that would be the same.
func (t *Tenant) connectStream(s, old *stream) (err error) {
	defer t.contain(&err)
	terms, source := t.terms.Load(), s.Source
	registry, err := terms.registryOf(s.Format)
	if err != nil {
		return err
	}
	if s.format == nil || !same(registry, s.registry) || old != nil && old.broken != nil {
		files := t.pinnedUploads(s.Files)
		defer files.release()
		if err := t.buildFormat(s, files); err != nil {
			return err
		}
	}
	var g grant
	if inputs[source.Type] != nil {
		if g, err = terms.grant(source.Connection, source.Type); err != nil {
			return err
		}
	}
	f := t.newFeed(s, old)
	source.MaxBytes = 0
	s.recipe = encode([]any{s.ID, source, g})
	// An HTTP stream keeps its log while it is broken, too.
	if old != nil && old.input != nil && (old.broken == nil && old.recipe == s.recipe || old.ID == s.ID && old.input.log != nil) {
		s.input, s.subscription = old.input, old.subscription
		return nil
	}
	env := t.env(s.Name, g)
	env.Dir, env.Disk, env.Logger = f.dir, f.account, t.logger.With("stream", s.Name)
	switch source.Type {
	case connect.HTTP:
		f.log, err = push.NewInput(env, s.Source)
		f.Input = f.log
	case connect.MQTT:
		s.subscription, err = mqtt.NewSource(env, source)
		if err == nil {
			f = t.mqttFeed(s, old)
		}
	case connect.Memory:
		f.Input, err = t.topics.Input(source.Topic)
	default:
		f.Input, err = inputs[source.Type](env, source)
	}
	if err != nil {
		return terms.refuse("source", err)
	}
	s.input = f
	return nil
}

// mqttFeed keeps the input of old if that has the same folder, since a folder takes one at a time.
func (t *Tenant) mqttFeed(s, old *stream) *feed {
	if old != nil && old.input != nil && old.ID == s.ID {
		return old.input
	}
	f, env := t.newFeed(s, old), t.env(s.Name, grant{})
	env.Dir, env.Disk, env.Logger = f.dir, f.account, t.logger.With("stream", s.Name)
	f.mqtt = mqtt.OpenInput(env, s.Shared)
	f.Input = f.mqtt
	return f
}

// abandon closes the input of a stream that was never installed in the place of old.
func (s *stream) abandon(old *stream) {
	if s.input != nil && (old == nil || old.input != s.input) {
		s.input.retired.Store(old == nil || old.ID != s.ID)
		_ = s.input.Close(false) // It has had no reader.
	}
}

// brokenFeed returns the input of a stream that cannot be read. An open log stays
// so, since its folder takes one at a time; the stream's jobs are stopped.
func (t *Tenant) brokenFeed(s, old *stream) *feed {
	if s.Source.Type == connect.MQTT {
		return t.mqttFeed(s, old)
	}
	if old.input != nil && old.input.log != nil {
		return old.input
	}
	f := t.newFeed(s, old)
	f.Input = unreachable{s.broken, s.Source.Type != connect.Memory}
	return f
}

// unreachable is an input that never opens.
type unreachable struct {
	why     error
	replays bool
}

func (u unreachable) Replays() bool { return u.replays }

func (u unreachable) Open(context.Context, string, connect.Position) (connect.Reader, error) {
	return nil, u.why
}

func (unreachable) Demand(connect.Demand) {}

func (unreachable) Close(bool) error { return nil }
