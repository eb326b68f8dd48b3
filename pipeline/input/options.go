package input

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/settings"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Auto is the format name that asks for detection.
const Auto = "auto"

// Options holds every setting about reading, for the commands and for the server's streams.
// The zero value detects each input's format, and names may be in any case. The tags
// describe each setting, as package [settings] explains.
type Options struct {
	Input string `json:"type,omitempty" flag:"input" key:"input.type" enum:"@formats" kind:"input format" help:"{FORMAT} of the events, by default detected: %s"`
	// Format stands in for an Input that names no format.
	Format          string `json:"envelope,omitempty" flag:"format" key:"input.format" enum:"@formats" kind:"input format" help:"the {FORMAT} of the payloads in a kafka-log, or of debezium's envelopes; else the same as --input"`
	BatchSize       int    `json:"-" flag:"batch-size" key:"engine.batch_size" default:"10000" min:"1" max:"100000000" help:"at most {N} records in a batch; small batches are slower, large ones take memory"`
	ArrowValidation string `json:"arrow_validation,omitempty" flag:"arrow-validation" key:"input.arrow_validation" default:"structural" enum:"full,structural,trusted" help:"{LEVEL} of checks on Arrow input: %s; trusted can misread a damaged file"`

	Schema     string `json:"schema,omitempty" flag:"schema" key:"input.schema" help:"the Avro schema {FILE} (.avsc); container files need none"`
	Descriptor string `json:"descriptor,omitempty" flag:"descriptor" key:"input.descriptor" help:"the Protobuf descriptor set or .proto {FILE}"`
	Message    string `json:"message,omitempty" flag:"message" key:"input.message" help:"the Protobuf message type, by {NAME}"`
	// Records is empty or "." for the object itself.
	Records string `json:"records,omitempty" flag:"records" key:"input.records" help:"take the events out of the array in this {FIELD} of each JSON object, such as Records or data.items"`
	OpField string `json:"op_field,omitempty" flag:"op-field" key:"input.op_field" help:"the {FIELD} that holds Debezium's operation (default: __op)"`
	Framing string `json:"framing,omitempty" flag:"framing" key:"input.framing" enum:"none,confluent" help:"{KIND} of header before each message: %s; a schema registry implies confluent"`

	SchemaRegistry string `json:"registry,omitempty" flag:"schema-registry" key:"schema_registry.url" help:"get the schema of each message from the registry at {URL}" doc:"A connection to a schema registry."`
	RegistryUser   string `json:"-" flag:"schema-registry-user" key:"schema_registry.user" env:"SLUICE_SCHEMA_REGISTRY_USER" help:"log in to the registry as {NAME}"`
	// RegistryPassword and RegistryToken have no flag, since other users can read
	// a command line. A file wins over each. The registry's files are all local.
	RegistryPassword     string `json:"-" env:"SLUICE_SCHEMA_REGISTRY_PASSWORD"`
	RegistryToken        string `json:"-" env:"SLUICE_SCHEMA_REGISTRY_TOKEN"`
	RegistryPasswordFile string `json:"-" flag:"schema-registry-password-file" key:"schema_registry.password_file" help:"read the registry's password from {FILE}, in place of $SLUICE_SCHEMA_REGISTRY_PASSWORD"`
	RegistryTokenFile    string `json:"-" flag:"schema-registry-token-file" key:"schema_registry.token_file" help:"read the registry's bearer token from {FILE}, in place of $SLUICE_SCHEMA_REGISTRY_TOKEN"`
	RegistryCA           string `json:"-" flag:"schema-registry-ca" key:"schema_registry.ca" help:"trust the registry by the certificates in this PEM {FILE}"`
	RegistryCert         string `json:"-" flag:"schema-registry-cert" key:"schema_registry.cert" help:"show the registry the client certificate in this PEM {FILE}"`
	RegistryKey          string `json:"-" flag:"schema-registry-key" key:"schema_registry.key" help:"the PEM {FILE} with the key of --schema-registry-cert"`
	// RegistryPatience is how long an outage of the registry is retried. Zero means
	// 5 seconds, and a negative value means until the context ends.
	RegistryPatience time.Duration `json:"-"`

	CSVSeparator string   `json:"separator,omitempty" flag:"csv-separator" key:"input.csv.separator" offer:"tab" help:"the {CHARACTER} between CSV cells, or tab (default: detected)"`
	CSVDecimal   string   `json:"decimal,omitempty" flag:"csv-decimal" key:"input.csv.decimal" help:"the decimal {MARK} of CSV, a point or a comma (default: detected)"`
	CSVEncoding  string   `json:"encoding,omitempty" flag:"csv-encoding" key:"input.csv.encoding" help:"the character encoding of CSV and text, by {NAME}, such as windows-1252 (default: UTF-8)"`
	CSVHeaderRow int      `json:"header_row,omitempty" flag:"csv-header-row" key:"input.csv.header_row" help:"the {ROW} of the CSV header, from 1 (default: detected)"`
	CSVColumns   []string `json:"columns,omitempty" flag:"csv-columns" key:"input.csv.columns" is:"split" help:"the {NAMES} (a,b,c) of the columns, for CSV with no header"`
	CSVDateOrder string   `json:"date_order,omitempty" flag:"csv-date-order" key:"input.csv.date_order" enum:"dmy,mdy" help:"the {ORDER} of CSV dates such as 01/02/2026: %s"`
	// CSVEscape, when empty, is quote with stray quotes allowed between tabs.
	CSVEscape string `json:"escape,omitempty" flag:"csv-escape" key:"input.csv.escape" enum:"quote,backslash,none" help:"the {WAY} in which CSV cells hold separators and line breaks: %s; MySQL and PostgreSQL write backslash"`
	CSVTotals string `json:"totals,omitempty" flag:"csv-totals" key:"input.csv.totals" enum:"skip,keep" help:"the {ACTION} for a last CSV row that looks like totals: %s (default: it is rejected)"`

	storage.AWS `json:"-"`

	// ReadFile, if set, is the only way in which Schema and Descriptor, with its imports, are read.
	ReadFile func(name string) ([]byte, error) `json:"-"`
	// Spelling writes the settings that errors and reasons name. Nil writes flags.
	Spelling *codecs.Spelling `json:"-"`
	// Logger hears of retries. It may be nil.
	Logger *slog.Logger `json:"-"`
}

// Check reports a setting that is out of range or names nothing. It reads no file.
func (o *Options) Check() error {
	checked := *o
	return checked.normalize()
}

// normalize checks the options, gives each choice its main name, and sets Spelling.
func (o *Options) normalize() error {
	o.Spelling = cmp.Or(o.Spelling, settings.Flags)
	if err := settings.Check(o); err != nil {
		return err
	}
	switch {
	case o.Framing == "none" && o.SchemaRegistry != "":
		return o.errorf("{schema_registry} finds schemas by the id in Confluent framing, so it cannot go with {framing none}")
	case strings.Contains(o.Records, "[]"):
		return o.errorf("{records} is %q; it takes the path of one array, with no []", o.Records)
	}
	return nil
}

// errorf is [fmt.Errorf] for a format that names settings by their keys.
func (o *Options) errorf(format string, args ...any) error {
	return fmt.Errorf(o.Spelling.Text(format), args...)
}
