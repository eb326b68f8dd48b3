package input

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/arrowipc"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Auto is the format name that asks for detection.
const Auto = "auto"

// maxBatchSize is a limit that only a slip of the finger passes.
const maxBatchSize = 100_000_000

// Options holds every setting about reading. The zero value detects each input's
// format, and names may be in any case. The tags declare the command line, as in
// eval.Engine.
type Options struct {
	// Input is [Auto] or one of [Formats]. Empty means Auto.
	Input string `flag:"input" key:"input.type" help:"{FORMAT} of the events: auto (the default), ndjson, csv, tsv, text, parquet, arrow-ipc, avro, protobuf, protobuf-delimited, debezium or kafka-log"`
	// Format names the payloads of a Kafka log, or says that Debezium's envelopes
	// are avro. Otherwise it stands in for an Input that names no format.
	Format string `flag:"format" key:"input.format" help:"the {FORMAT} of the payloads in a kafka-log, or of debezium's envelopes; else the same as --input"`
	// BatchSize is the most records in a batch; 0 means 10,000.
	BatchSize int `flag:"batch-size" key:"engine.batch_size" default:"10000" min:"1" help:"at most {N} records in a batch; small batches are slower, large ones take memory"`
	// ArrowValidation is structural (the default), full or trusted.
	ArrowValidation string `flag:"arrow-validation" key:"input.arrow_validation" default:"structural" help:"{LEVEL} of checks on Arrow input: full, structural or trusted; trusted can misread a damaged file"`

	// Schema is the path of an Avro schema. Container files need none.
	Schema string `flag:"schema" key:"input.schema" help:"the Avro schema {FILE} (.avsc); container files need none"`
	// Descriptor is the path of a Protobuf descriptor set or .proto source.
	Descriptor string `flag:"descriptor" key:"input.descriptor" help:"the Protobuf descriptor set or .proto {FILE}"`
	// Message names the Protobuf message type.
	Message string `flag:"message" key:"input.message" help:"the Protobuf message type, by {NAME}"`
	// Records is the path of the events in each JSON object; empty or "." means the object itself.
	Records string `flag:"records" key:"input.records" help:"take the events out of the array at {PATH} in each JSON object, such as Records or data.items"`
	// OpField is the field that takes Debezium's operation; empty means __op.
	OpField string `flag:"op-field" key:"input.op_field" help:"the {FIELD} that holds Debezium's operation (default: __op)"`
	// Framing is none or confluent. Empty means confluent with a registry, else none.
	Framing string `flag:"framing" key:"input.framing" help:"{KIND} of header before each message: none or confluent; a --schema-registry implies confluent"`

	// SchemaRegistry is the URL of a Confluent-compatible schema registry.
	SchemaRegistry string `flag:"schema-registry" key:"schema_registry.url" help:"get the schema of each message from the registry at {URL}"`
	// RegistryUser is the user of basic authentication.
	RegistryUser string `flag:"schema-registry-user" key:"schema_registry.user" env:"SLUICE_SCHEMA_REGISTRY_USER" help:"log in to the registry as {NAME}"`
	// RegistryPassword and RegistryToken have no flag, since other users can read
	// a command line. A file wins over each.
	RegistryPassword string `env:"SLUICE_SCHEMA_REGISTRY_PASSWORD"`
	RegistryToken    string `env:"SLUICE_SCHEMA_REGISTRY_TOKEN"`
	// RegistryPasswordFile is a local file that holds the password.
	RegistryPasswordFile string `flag:"schema-registry-password-file" key:"schema_registry.password_file" help:"read the registry's password from {FILE}, in place of $SLUICE_SCHEMA_REGISTRY_PASSWORD"`
	// RegistryTokenFile is a local file that holds a bearer token.
	RegistryTokenFile string `flag:"schema-registry-token-file" key:"schema_registry.token_file" help:"read the registry's bearer token from {FILE}, in place of $SLUICE_SCHEMA_REGISTRY_TOKEN"`
	// RegistryCA is a local PEM file of the authorities to trust.
	RegistryCA string `flag:"schema-registry-ca" key:"schema_registry.ca" help:"trust the registry by the certificates in this PEM {FILE}"`
	// RegistryCert and RegistryKey are the local PEM files of a client certificate.
	RegistryCert string `flag:"schema-registry-cert" key:"schema_registry.cert" help:"show the registry the client certificate in this PEM {FILE}"`
	RegistryKey  string `flag:"schema-registry-key" key:"schema_registry.key" help:"the PEM {FILE} with the key of --schema-registry-cert"`
	// RegistryPatience is how long an outage of the registry is retried. Zero means
	// 5 seconds, and a negative value means until the context ends.
	RegistryPatience time.Duration

	// CSVSeparator is one character or "tab". Empty detects it.
	CSVSeparator string `flag:"csv-separator" key:"input.csv.separator" help:"the {CHARACTER} between cells, or tab (default: detected)"`
	// CSVDecimal is "." or ",". Empty detects it.
	CSVDecimal string `flag:"csv-decimal" key:"input.csv.decimal" help:"the decimal {MARK}, a point or a comma (default: detected)"`
	// CSVEncoding names the character encoding of CSV and text. Empty means UTF-8, or what a byte order mark says.
	CSVEncoding string `flag:"csv-encoding" key:"input.csv.encoding" help:"the character encoding of CSV and text, by {NAME}, such as windows-1252 (default: UTF-8)"`
	// CSVHeaderRow counts from 1. Zero detects it.
	CSVHeaderRow int `flag:"csv-header-row" key:"input.csv.header_row" help:"the header is in row {N}, from 1 (default: detected)"`
	// CSVColumns names the columns of input that has no header, and of messages.
	CSVColumns []string `flag:"csv-columns" key:"input.csv.columns" split:"," help:"the {NAMES} (a,b,c) of the columns, for input with no header"`
	// CSVDateOrder is dmy or mdy.
	CSVDateOrder string `flag:"csv-date-order" key:"input.csv.date_order" help:"the {ORDER} of dates such as 01/02/2026: dmy or mdy"`
	// CSVEscape is quote, backslash or none. Empty means quote, with stray quotes allowed between tabs.
	CSVEscape string `flag:"csv-escape" key:"input.csv.escape" help:"the {WAY} in which cells hold separators and line breaks: quote, backslash (MySQL, PostgreSQL) or none"`
	// CSVTotals is skip or keep. Empty rejects such a row.
	CSVTotals string `flag:"csv-totals" key:"input.csv.totals" help:"the {ACTION} for a last row that looks like totals: skip or keep (default: it is rejected)"`

	storage.AWS

	// ReadFile, if set, is the only way in which Schema and Descriptor, with its imports, are read.
	ReadFile func(name string) ([]byte, error) `json:"-"`

	// Logger hears of retries. It may be nil.
	Logger *slog.Logger
}

// Check reports a setting that is out of range or names nothing. It reads no file.
func (o *Options) Check() error {
	if o.BatchSize < 0 || o.BatchSize > maxBatchSize {
		return fmt.Errorf("--batch-size is %d; it must be from 1 to %d", o.BatchSize, maxBatchSize)
	}
	for _, name := range []string{o.Input, o.Format} {
		if _, err := named(name); err != nil {
			return err
		}
	}
	if _, err := suggest.Choose("framing", cmp.Or(o.Framing, "none"), []string{"none", "confluent"}); err != nil {
		return err
	}
	if strings.EqualFold(o.Framing, "none") && o.SchemaRegistry != "" {
		return fmt.Errorf("--schema-registry finds schemas by the id in Confluent framing, so it cannot go with --framing %s", o.Framing)
	}
	if strings.Contains(o.Records, "[]") {
		return fmt.Errorf("--records is %q; it takes the path of one array, with no []", o.Records)
	}
	_, err := o.arrowValidation()
	return err
}

func (o *Options) arrowValidation() (arrowipc.Validation, error) {
	return arrowipc.ParseValidation(strings.ToLower(cmp.Or(o.ArrowValidation, "structural")))
}
