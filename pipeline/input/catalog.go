package input

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/arrowipc"
	"github.com/sluice-rules/sluice/codecs/avro"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/debezium"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/kafkalog"
	"github.com/sluice-rules/sluice/codecs/parquet"
	"github.com/sluice-rules/sluice/codecs/protobuf"
	"github.com/sluice-rules/sluice/codecs/text"
	"github.com/sluice-rules/sluice/pipeline/internal/schemaregistry"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

const (
	maxSchemaBytes          = 64 << 20
	defaultRegistryPatience = 5 * time.Second

	// avroDebezium is Debezium's format when its envelopes are Avro. Users do not name it.
	avroDebezium = debeziumName + "+" + avroName
)

// catalog builds each format of a run once, since the runner keeps decoders by
// format. One goroutine may use it at a time, but any may call nameOf.
type catalog struct {
	Options
	// input and format are Input and Format, with "" for Auto.
	input, format string
	store         *storage.Store
	framing       confluent.Framing

	built map[string]codecs.Format
	names sync.Map
}

func newCatalog(options Options) (*catalog, error) {
	if err := options.normalize(); err != nil {
		return nil, err
	}
	c := &catalog{Options: options, store: storage.New(options.AWS), built: map[string]codecs.Format{}}
	c.input, c.format = strings.TrimPrefix(options.Input, Auto), strings.TrimPrefix(options.Format, Auto)
	c.framing.Framed = options.Framing == "confluent"
	return c, nil
}

func (c *catalog) nameOf(format codecs.Format) string {
	stored, _ := c.names.Load(format)
	name, _ := stored.(string)
	if r, ok := format.(*registered); ok {
		name = r.name()
	}
	name, _, _ = strings.Cut(name, "+")
	return name
}

// messages is get for single messages, which have no container to describe them.
func (c *catalog) messages(ctx context.Context, name string) (codecs.Format, error) {
	switch {
	case name != "" || c.SchemaRegistry != "":
	case c.Descriptor != "":
		name = protobufName
	case c.Schema != "":
		name = avroName
	default:
		name = jsonName
	}
	if name == kafkaLogName {
		return nil, c.errorf("kafka-log is a format of files, not of messages; {format} names what the messages hold")
	}
	format, err := c.get(ctx, name)
	if plain, isJSON := format.(json.Format); isJSON {
		plain.Bare = true
		return plain, nil
	}
	return format, err
}

// get returns the format of that name. With none, the registry tells.
func (c *catalog) get(ctx context.Context, name string) (codecs.Format, error) {
	if format, ok := c.built[name]; ok {
		return format, nil
	}
	if err := c.connect(); err != nil {
		return nil, err
	}
	format, err := c.build(ctx, name)
	if err != nil {
		return nil, err
	}
	c.built[name] = format
	c.names.Store(format, name)
	return format, nil
}

func (c *catalog) build(ctx context.Context, name string) (codecs.Format, error) {
	if c.Records != "" && c.Records != json.Whole {
		name = cmp.Or(name, jsonName)
		if name != jsonName && name != kafkaLogName {
			return nil, c.errorf("{records} takes events out of JSON, and this input is %s", name)
		}
	}
	switch name {
	case "":
		return c.byRegistry(ctx, map[string]string{avroType: avroName, protobufType: protobufName, jsonType: jsonName})
	case jsonName:
		if c.framing.Enabled() {
			return confluent.Strip(json.Format{Records: c.Records, Spelling: c.Spelling}, c.framing.Registry), nil
		}
		return json.Format{Records: c.Records, Spelling: c.Spelling}, nil
	case avroName:
		return c.avro(ctx)
	case protobufName, delimitedName:
		return c.protobuf(ctx, name == delimitedName)
	case debeziumName:
		switch {
		case c.format == avroName || c.Schema != "" && c.format != jsonName:
			return c.get(ctx, avroDebezium)
		case c.format == jsonName || c.SchemaRegistry == "":
			return c.get(ctx, debeziumName+"+"+jsonName)
		}
		return c.byRegistry(ctx, map[string]string{avroType: avroDebezium, jsonType: debeziumName + "+" + jsonName})
	case debeziumName + "+" + jsonName:
		return debezium.NewFormat(debezium.Options{Spelling: c.Spelling, OpField: c.OpField, Framed: c.framing.Enabled(), Registry: c.framing.Registry})
	case avroDebezium:
		envelopes, err := c.avro(ctx)
		if err != nil {
			return nil, err
		}
		return debezium.NewFormat(debezium.Options{Spelling: c.Spelling, OpField: c.OpField, Avro: envelopes})
	case kafkaLogName:
		inner := c.format
		if inner == kafkaLogName && c.input == "" {
			inner = ""
		}
		payload, err := c.messages(ctx, inner)
		if err != nil {
			return nil, err
		}
		return kafkalog.NewFormat(kafkalog.Options{Payload: payload})
	}
	if c.framing.Enabled() {
		return nil, c.errorf("%s has no Confluent framing; leave out {framing} and {schema_registry}", name)
	}
	return c.unframed(name)
}

func (c *catalog) unframed(name string) (codecs.Format, error) {
	switch name {
	case arrowName:
		validation, err := arrowipc.ParseValidation(c.ArrowValidation)
		return arrowipc.Format{Validation: validation}, err
	case parquetName:
		return parquet.Format{}, nil
	case textName:
		return text.Format{Spelling: c.Spelling}.In(c.CSVEncoding)
	}
	options := csv.Options{
		Separator: c.CSVSeparator, Decimal: c.CSVDecimal, Encoding: c.CSVEncoding, Spelling: c.Spelling,
		HeaderRow: c.CSVHeaderRow, Columns: c.CSVColumns, DateOrder: c.CSVDateOrder, Escape: c.CSVEscape, Totals: c.CSVTotals,
	}
	if name == tsvName {
		options.Separator = cmp.Or(options.Separator, "tab")
	}
	return csv.NewFormat(options)
}

func (c *catalog) avro(ctx context.Context) (*avro.Format, error) {
	options := avro.Options{Framing: c.framing, Spelling: c.Spelling}
	if c.Schema == "" {
		return avro.NewFormat(options)
	}
	var err error
	if options.Schema, err = c.readSchema(ctx, c.Schema); err != nil {
		return nil, c.errorf("cannot read {schema} %s: %w", c.Schema, err)
	}
	format, err := avro.NewFormat(options)
	if err != nil {
		return nil, c.errorf("{schema} %s: %w", c.Schema, err)
	}
	return format, nil
}

func (c *catalog) protobuf(ctx context.Context, delimited bool) (codecs.Format, error) {
	if c.Descriptor == "" && c.SchemaRegistry == "" {
		return nil, c.errorf("reading Protobuf takes its schema: give {descriptor FILE} (a descriptor set or a .proto) and {message NAME}, or {schema_registry URL}")
	}
	return protobuf.NewFormat(protobuf.Options{
		Descriptor: c.Descriptor, Message: c.Message, Delimited: delimited, Framing: c.framing, Spelling: c.Spelling,
		ReadFile: func(path string) ([]byte, error) { return c.readSchema(ctx, path) },
	})
}

func (c *catalog) readSchema(ctx context.Context, name string) ([]byte, error) {
	if c.ReadFile == nil {
		return c.store.ReadFile(ctx, name, maxSchemaBytes)
	}
	data, err := c.ReadFile(name)
	if len(data) > maxSchemaBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxSchemaBytes>>20)
	}
	return data, err
}

// connect makes the registry's client, which sends nothing until it meets an id.
func (c *catalog) connect() error {
	if c.SchemaRegistry == "" || c.framing.Registry != nil {
		return nil
	}
	client, err := schemaregistry.New(schemaregistry.Options{
		URL: c.SchemaRegistry, User: c.RegistryUser, Password: c.RegistryPassword, Token: c.RegistryToken,
		PasswordFile: c.RegistryPasswordFile, TokenFile: c.RegistryTokenFile,
		CAFile: c.RegistryCA, CertFile: c.RegistryCert, KeyFile: c.RegistryKey,
		Patience: cmp.Or(c.RegistryPatience, defaultRegistryPatience), Logger: c.Logger,
	})
	if err == nil {
		c.framing.Registry = client
	}
	return err
}
