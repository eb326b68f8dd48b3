// Package input has the sources that read files, folders, S3 objects and pipes, and
// the table of the formats that they know.
package input

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/arrowipc"
	"github.com/sluice-rules/sluice/codecs/avro"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/kafkalog"
	"github.com/sluice-rules/sluice/codecs/parquet"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// The names of the formats.
const (
	jsonName      = "ndjson"
	arrowName     = "arrow-ipc"
	parquetName   = "parquet"
	avroName      = "avro"
	protobufName  = "protobuf"
	delimitedName = "protobuf-delimited"
	debeziumName  = "debezium"
	csvName       = "csv"
	tsvName       = "tsv"
	textName      = "text"
	kafkaLogName  = "kafka-log"
)

// magicBytes is the least on which a magic number is trusted while more may come.
const magicBytes = 8

// format is a row of the table.
type format struct {
	name       string
	aliases    []string
	extensions []string
	// magic, if set, recognises the format for certain from its first bytes.
	magic func(head []byte) bool
}

var formats = []format{
	{name: jsonName, aliases: []string{"jsonl", "json", "json-array"}, extensions: []string{".ndjson", ".jsonl", ".json"}},
	{name: arrowName, aliases: []string{"arrow", "arrow_ipc", "ipc"}, extensions: []string{".arrow", ".arrows", ".ipc", ".feather"}, magic: arrowipc.Sniff},
	{name: parquetName, extensions: []string{".parquet", ".pq"}, magic: parquet.Sniff},
	{name: avroName, extensions: []string{".avro"}, magic: avro.Sniff},
	{name: protobufName, aliases: []string{"proto"}},
	{name: delimitedName},
	{name: debeziumName},
	{name: csvName, extensions: []string{".csv"}},
	{name: tsvName, extensions: []string{".tsv", ".tab"}, magic: csv.IsZeek},
	{name: textName},
	{name: kafkaLogName, magic: kafkalog.Sniff},
}

// choices are the values of Options.Input. A transport's messages cannot be Kafka logs.
var (
	choices = settings.List("formats", choicesWithout(""))
	_       = settings.List("message-formats", choicesWithout(kafkaLogName))
)

func choicesWithout(name string) []string {
	names := []string{Auto}
	for _, f := range formats {
		if f.name != name {
			names = append(names, strings.Join(append([]string{f.name}, f.aliases...), "|"))
		}
	}
	return names
}

// Formats lists the names of the formats that this build reads, with aliases.
func Formats() []string { return strings.Split(strings.Join(choices[1:], "|"), "|") }

// MessageFormat returns the format of that name for a transport that delivers single
// messages. Nothing is detected: with no name, or [Auto], messages are what the
// options' schema, descriptor or registry is for, and otherwise JSON.
func MessageFormat(ctx context.Context, name string, options Options) (codecs.Format, error) {
	options.Input = name
	c, err := newCatalog(options)
	if err != nil {
		return nil, err
	}
	return c.messages(ctx, c.input)
}

func find(fits func(format) bool) string {
	if i := slices.IndexFunc(formats, fits); i >= 0 {
		return formats[i].name
	}
	return ""
}

func byMagic(head []byte) string {
	return find(func(f format) bool { return f.magic != nil && f.magic(head) })
}

// identify returns the format of a file, which is "" when only a registry knows.
func (c *catalog) identify(name string, in *peeker) (string, error) {
	if c.input != "" {
		if c.input != kafkaLogName && segmentName.MatchString(path.Base(name)) && startsKafkaLog(in) {
			return "", fmt.Errorf("it is a Kafka log; name what its messages hold with --format %s, in place of --input", c.input)
		}
		return c.input, nil
	}
	if segmentName.MatchString(path.Base(name)) && len(in.peek(func([]byte) bool { return true })) == 0 {
		return kafkaLogName, nil
	}
	if c.format != "" {
		if startsKafkaLog(in) {
			return kafkaLogName, nil
		}
		return c.format, nil
	}
	// A pipe is read no further than its answer needs, and that answer is the same
	// however the bytes arrive.
	head := in.peek(func(head []byte) bool { return len(head) >= magicBytes && byMagic(head) != "" || opensJSON(head) })
	if found := byMagic(head); found != "" {
		return found, nil
	}
	for _, other := range foreign {
		if bytes.HasPrefix(head, []byte(other.magic)) {
			return "", errors.New("it is " + other.advice)
		}
	}
	extension := extensionOf(name)
	if found := find(func(f format) bool { return slices.Contains(f.extensions, extension) }); found != "" {
		return found, nil
	}
	switch {
	case c.Descriptor != "" || extension == ".pb" || extension == ".binpb":
		return "", fmt.Errorf("Protobuf does not show how it is framed; give --input %s for messages that each follow their length, or --input %s for one message", delimitedName, protobufName) //nolint:staticcheck // It is a name.
	case c.Schema != "":
		return avroName, nil
	case c.SchemaRegistry != "":
		return "", nil
	case c.framing.Framed || opensJSON(head) || isBlank(head):
		return jsonName, nil
	case extension == ".stream" && isBinary(head):
		// Streams from before Arrow 0.15 have no magic bytes.
		return arrowName, nil
	case extension != ".log" && csv.Resembles(head):
		return csvName, nil
	case (extension == ".log" || extension == ".txt") && !isBinary(head):
		return textName, nil
	case in.live:
		return jsonName, nil
	}
	var names []string
	for _, f := range formats {
		names = append(names, f.name)
	}
	return "", errors.New("cannot tell the format; name it with --input (" + strings.Join(names, ", ") + ")")
}

func startsKafkaLog(in *peeker) bool {
	// A Kafka log starts with the high byte of an offset.
	return kafkalog.Sniff(in.peek(func(head []byte) bool { return head[0] != 0 || kafkalog.Sniff(head) }))
}

// foreign lists what people often hand over and no format here reads.
var foreign = []struct{ magic, advice string }{
	{"PK\x03\x04", "a ZIP archive or an Excel workbook; unpack it, or save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file; save the sheet as CSV"},
	{"BZh91AY&SY", "compressed with bzip2; pipe it in through bzcat"},
	{"\xfd7zXZ\x00", "compressed with xz; pipe it in through xzcat"},
	{"\x04\x22\x4d\x18", "compressed with LZ4; pipe it in through lz4cat"},
}

// extensionOf looks under the extension of a compression.
func extensionOf(name string) string {
	name = strings.ToLower(name)
	for _, c := range compressions {
		for _, extension := range c.extensions {
			name = strings.TrimSuffix(name, extension)
		}
	}
	return path.Ext(name)
}

// blank holds the byte order marks too, and the zero halves of UTF-16 characters.
const blank = " \t\r\n\x00\ufeff"

func cutUTF16Mark(head []byte) (rest []byte, found bool) {
	rest, found = bytes.CutPrefix(head, []byte{0xff, 0xfe})
	if found {
		return rest, true
	}
	return bytes.CutPrefix(head, []byte{0xfe, 0xff})
}

func isBinary(head []byte) bool {
	_, wide := cutUTF16Mark(head)
	return !wide && bytes.IndexByte(head, 0) >= 0
}

func isBlank(head []byte) bool {
	text, _ := cutUTF16Mark(head)
	return !isBinary(head) && len(bytes.TrimLeft(text, blank)) == 0
}

// opensJSON accepts text in which some line opens an object or an array of them, so
// that a broken first record does not hide the rest. A log's "[INFO]" is no array.
func opensJSON(head []byte) bool {
	if isBinary(head) {
		return false
	}
	text, _ := cutUTF16Mark(head)
	for more := true; more; _, text, more = bytes.Cut(text, []byte("\n")) {
		text = bytes.TrimLeft(text, blank)
		inner, array := bytes.CutPrefix(text, []byte("["))
		inner = bytes.TrimLeft(inner, blank)
		if len(inner) > 0 && (inner[0] == '{' || array && inner[0] == ']') {
			return true
		}
	}
	return false
}
